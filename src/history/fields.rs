//! The fields of one line of a history file.

use serde_json::{Map, Value};

use super::names::Line;
use crate::types::{Isolation, Offset, Text, TopicPartition};

/// Any line may have these, for the people who read it.
const IGNORED: [&str; 2] = ["time", "note"];
const SHOWN_MAX_CHARS: usize = 80;

#[derive(Debug, thiserror::Error)]
pub enum Problem {
    #[error("it is not UTF-8, nor UTF-16 with a byte order mark")]
    Encoding,
    #[error("it is not one whole JSON object: {cause} at column {column}")]
    Json { cause: String, column: usize },
    #[error("it is not a JSON object; a history has one object on each line")]
    NoObject,
    #[error("{0:?} is missing")]
    Missing(&'static str),
    #[error("{0:?} is {1}, and must be {2}")]
    Wrong(&'static str, String, &'static str),
    #[error("this type of line has no field {0}; anything of your own can go into \"note\"")]
    Unknown(String),
    #[error("no earlier line sends {0}; lines must be in the order of time")]
    NotSent(String),
    #[error("{0} was sent on line {1}; every send needs a value of its own")]
    SentTwice(String, Line),
    #[error("{0} was read on line {1}, before this send; lines must be in the order of time")]
    ReadEarlier(String, Line),
    #[error("the send of {0} was answered on line {1}")]
    AnsweredTwice(String, Line),
    #[error("{0} was closed on line {1}; every transaction needs a name of its own")]
    Closed(String, Line),
    #[error("no earlier \"commit\" line names {0}")]
    NoCommit(String),
    #[error("{0} was read to its \"end\" on line {1}, and nothing may be sent to it after that")]
    SentAfterEnd(TopicPartition, Line),
    #[error("\"copy_of\" needs a \"transaction\"")]
    CopyWithoutTransaction,
    #[error("a history has at most {} lines", u32::MAX)]
    TooLong,
}

/// As JSON, and cut short.
pub fn quoted(value: impl Into<Value>) -> String {
    let text = value.into().to_string();
    match text.char_indices().nth(SHOWN_MAX_CHARS) {
        Some((end, _)) => format!("{}…", &text[..end]),
        None => text,
    }
}

/// Each field is taken out as it is read, so that a misspelt one is left over.
pub struct Fields(Map<String, Value>);

impl Fields {
    pub fn parse(line: &str) -> Result<Self, Problem> {
        match serde_json::from_str(line) {
            Ok(Value::Object(fields)) => Ok(Self(fields)),
            Ok(_) => Err(Problem::NoObject),
            Err(error) => {
                let (text, column) = (error.to_string(), error.column());
                let cause = text.split(" at line ").next().unwrap_or_default().into();
                Err(Problem::Json { cause, column })
            }
        }
    }

    fn take<T>(
        &mut self,
        field: &'static str,
        expected: &'static str,
        read: impl FnOnce(&Value) -> Option<T>,
    ) -> Result<Option<T>, Problem> {
        let value = self.0.swap_remove(field).filter(|it| !it.is_null());
        let read = |it| read(&it).ok_or_else(|| Problem::Wrong(field, quoted(it), expected));
        value.map(read).transpose()
    }

    /// 17 and "17" are one name, since a consumer sees only the bytes of a value.
    pub fn optional_name(&mut self, field: &'static str) -> Result<Option<Text>, Problem> {
        self.take(field, "a string or a whole number", |value| match value {
            Value::String(text) => Some(text.as_str().into()),
            Value::Number(number) if !number.is_f64() => Some(number.to_string().into()),
            _ => None,
        })
    }

    pub fn name(&mut self, field: &'static str) -> Result<Text, Problem> {
        self.optional_name(field)?.ok_or(Problem::Missing(field))
    }

    fn number<T: TryFrom<i64>>(&mut self, field: &'static str) -> Result<T, Problem> {
        let read = |it: &Value| it.as_i64().filter(|it| *it >= 0)?.try_into().ok();
        (self.take(field, "a whole number from 0", read)?).ok_or(Problem::Missing(field))
    }

    pub fn offset(&mut self, field: &'static str) -> Result<Offset, Problem> {
        self.number(field).map(Offset)
    }

    /// Clients give a negative offset where they know none.
    pub fn optional_offset(&mut self) -> Result<Option<Offset>, Problem> {
        let number = self.take("offset", "a whole number", Value::as_i64)?;
        Ok(number.filter(|it| *it >= 0).map(Offset))
    }

    pub fn partition(&mut self) -> Result<TopicPartition, Problem> {
        let topic = self.name("topic")?;
        Ok(TopicPartition::new(topic, self.number("partition")?))
    }

    pub fn isolation(&mut self) -> Result<Isolation, Problem> {
        let read = |value: &Value| {
            let mut levels = [Isolation::ReadCommitted, Isolation::ReadUncommitted].into_iter();
            let text = value.as_str()?;
            levels.find(|it| it.to_string().eq_ignore_ascii_case(text))
        };
        let level = self.take("isolation", "read_committed or read_uncommitted", read)?;
        Ok(level.unwrap_or(Isolation::ReadCommitted))
    }

    pub fn finish(self) -> Result<(), Problem> {
        match self.0.keys().find(|it| !IGNORED.contains(&it.as_str())) {
            Some(field) => Err(Problem::Unknown(quoted(field.as_str()))),
            None => Ok(()),
        }
    }
}
