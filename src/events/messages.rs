//! A message between actors, or the reply to one, and its line in the log.

use std::fmt::Write;
use std::time::{Duration, Instant};

use serde::Serialize;
use serde_json::{Map, Value};
use tracing::Level;

use super::origin::{Origin, RequestId};
use super::output::ALWAYS;
use crate::types::Text;

/// Of one list, in JSON and in words.
const ITEMS_MAX: usize = 1000;
const WORDED_ITEMS_MAX: usize = 8;

#[derive(Clone, Debug)]
pub struct ActorMessage {
    pub from: Text,
    pub to: Text,
    /// A reply has the name of its message.
    pub name: Text,
    pub request: Option<RequestId>,
    pub transactional_id: Option<Text>,
    pub instant: Instant,
    /// Set for a reply: the time since its message.
    pub duration: Option<Duration>,
    /// The name of the error that a reply carries.
    pub error: Option<String>,
    /// As text, which is quick to make and small to keep. `fields` reads it.
    pub json: String,
}

impl ActorMessage {
    /// A message that the current origin sends now.
    pub fn new(to: Text, name: &str) -> Self {
        let origin = Origin::current();
        Self {
            from: origin.actor,
            to,
            name: without_paths(name).into(),
            request: origin.request,
            transactional_id: origin.transactional_id,
            instant: Instant::now(),
            duration: None,
            error: None,
            json: String::new(),
        }
    }

    pub fn reply(self, error: Option<String>) -> Self {
        Self {
            from: self.to,
            to: self.from,
            duration: Some(self.instant.elapsed()),
            error,
            ..self
        }
    }

    /// The origin of whatever the receiver sends because of this message.
    pub fn receiver(&self) -> Origin {
        Origin {
            actor: self.to.clone(),
            request: self.request,
            transactional_id: self.transactional_id.clone(),
        }
    }

    /// Always an object. A message that is a single value has it under `value`.
    pub fn fields(&self) -> Map<String, Value> {
        match tidy(serde_json::from_str(&self.json).unwrap_or_default()) {
            Value::Object(fields) => fields,
            Value::Null => Map::new(),
            value => Map::from_iter([("value".to_owned(), value)]),
        }
    }

    /// Such as `EndTxn`, and for its reply `EndTxn ok` or `EndTxn PRODUCER_FENCED`.
    pub fn title(&self) -> String {
        match self.duration {
            None => self.name.to_string(),
            Some(_) => format!("{} {}", self.name, self.error.as_deref().unwrap_or("ok")),
        }
    }

    pub fn duration_ms(&self) -> Option<f64> {
        self.duration.map(|it| it.as_micros() as f64 / 1000.0)
    }
}

pub fn json_of(fields: &impl Serialize) -> String {
    serde_json::to_string(fields).unwrap_or_else(|error| Value::from(error.to_string()).to_string())
}

/// `a::B<c::D>` gives `B<D>`.
fn without_paths(name: &str) -> String {
    let parts = name.split_inclusive(['<', ',']);
    parts.filter_map(|it| it.rsplit("::").next()).collect()
}

/// Takes the wrappers off results, and cuts long lists.
fn tidy(value: Value) -> Value {
    match value {
        Value::Array(items) => {
            let more = items.len().saturating_sub(ITEMS_MAX);
            let rest = (more > 0).then(|| format!("and {more} more").into());
            let kept = items.into_iter().take(ITEMS_MAX).map(tidy);
            kept.chain(rest).collect()
        }
        Value::Object(mut fields) => match fields.remove("Ok").or_else(|| fields.remove("Err")) {
            Some(Value::Null) => "ok".into(),
            Some(outcome) => tidy(outcome),
            None => (fields.into_iter().map(|(key, it)| (key, tidy(it)))).collect(),
        },
        value => value,
    }
}

/// `key=value` for each field that is not null.
pub fn worded<'a>(fields: impl IntoIterator<Item = (&'a String, &'a Value)>) -> String {
    let mut text = String::new();
    for (key, value) in fields.into_iter().filter(|(_, it)| !it.is_null()) {
        let space = if text.is_empty() { "" } else { " " };
        let _ = write!(text, "{space}{key}={}", word(value));
    }
    text
}

fn word(value: &Value) -> String {
    let is_bare = |it: char| it.is_alphanumeric() || "-_./:".contains(it);
    match value {
        Value::Object(fields) => format!("{{{}}}", worded(fields)),
        Value::Array(items) => {
            let mut words = Vec::from_iter(items.iter().take(WORDED_ITEMS_MAX).map(word));
            words.extend((items.len() > WORDED_ITEMS_MAX).then(|| "…".into()));
            format!("[{}]", words.join(", "))
        }
        Value::String(text) if !text.is_empty() && text.chars().all(is_bare) => text.clone(),
        value => value.to_string(),
    }
}

/// Whoever asks for the messages by name gets them at any `RUST_LOG`.
pub(super) fn tell(message: &ActorMessage, level: Level) {
    let fields = message.fields();
    let (event, arrow) = match message.duration {
        None => ("actor.message", "→"),
        Some(_) => ("actor.reply", "⇢"),
    };
    let request_id = message.request.map(|it| it.to_string());
    let cause = request_id.as_ref().map(|id| format!("[request {id}]"));
    let parts = [message.title(), worded(&fields), cause.unwrap_or_default()];
    let words = Vec::from_iter(parts.into_iter().filter(|it| !it.is_empty())).join(" ");
    macro_rules! line {
        ($target:expr, $level:expr) => {
            tracing::event!(
                target: $target,
                $level,
                actor = &*message.from,
                event,
                from = &*message.from,
                to = &*message.to,
                name = &*message.name,
                request_id,
                transactional_id = message.transactional_id.as_deref(),
                error = message.error,
                duration_us = message.duration.map(|it| it.as_micros() as u64),
                fields = json_of(&fields),
                "{arrow} {}: {words}",
                message.to,
            )
        };
    }
    match level {
        Level::INFO => line!(ALWAYS, Level::INFO),
        _ => line!(DEBUG_TARGET, Level::DEBUG),
    }
}

/// Apart from `klamm::events`, whose debug level adds only a transaction's appends.
pub(super) const DEBUG_TARGET: &str = "klamm::actors::machine";
