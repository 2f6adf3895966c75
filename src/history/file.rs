//! Reads a history in the format of `docs/histories.md`, one JSON object a line.

use std::collections::HashMap;
use std::hash::Hash;

use super::checker::Checker;
use super::fields::{Fields, Problem, quoted};
use super::log::{End, Read, Write};
use super::names::{ClientNumber, Line, Names, PartitionNumber, RecordNumber, TxnNumber};
use super::violation::Verdict;
use crate::types::{Text, TopicPartition, TxnResult};

const TYPES: &str =
    "send, ack, refused, commit, committed, aborted, read, seek, rebalance, end, crash or note";

#[derive(Debug, thiserror::Error)]
pub enum FileError {
    #[error("line {0}: {1}")]
    AtLine(usize, Problem),
    #[error("no line sends a record, so there is nothing to check")]
    Empty,
}

impl FileError {
    /// For a text in which the decoder has replaced what it could not read.
    pub fn undecodable(text: &str) -> Self {
        let mut lines = text.lines();
        let index = lines.position(|it| it.contains(char::REPLACEMENT_CHARACTER));
        Self::AtLine(index.unwrap_or(0) + 1, Problem::Encoding)
    }
}

pub fn check_lines(text: &str) -> Result<Verdict, FileError> {
    let mut reader = Reader::default();
    for (number, text) in (1..).zip(text.lines()) {
        // Files that were joined may each have brought a byte order mark.
        let text = text.trim_start_matches('\u{feff}');
        if !text.trim().is_empty() {
            let line = u32::try_from(number).ok().and_then(Line::new);
            (line.ok_or(Problem::TooLong))
                .and_then(|line| reader.take(line, Fields::parse(text)?))
                .map_err(|problem| FileError::AtLine(number, problem))?;
        }
    }
    let verdict = reader.checker.finish(&reader.tables);
    match reader.sent.is_empty() && verdict.violations.is_empty() {
        true => Err(FileError::Empty),
        false => Ok(verdict),
    }
}

/// Numbers names from 0, as they come.
struct Numbering<T> {
    numbers: HashMap<T, u32>,
    names: Vec<T>,
}

impl<T> Default for Numbering<T> {
    fn default() -> Self {
        let (numbers, names) = Default::default();
        Self { numbers, names }
    }
}

impl<T: Clone + Eq + Hash> Numbering<T> {
    fn number(&mut self, name: T) -> u32 {
        *self.numbers.entry(name).or_insert_with_key(|name| {
            self.names.push(name.clone());
            self.names.len() as u32 - 1
        })
    }
}

#[derive(Default)]
struct Tables {
    clients: Numbering<Text>,
    partitions: Numbering<TopicPartition>,
    transactions: Numbering<Text>,
    /// By partition and write.
    values: Vec<Vec<Text>>,
}

fn value_named(value: &str) -> String {
    format!("value {}", quoted(value))
}

impl Names for Tables {
    fn client(&self, client: ClientNumber) -> String {
        format!("client {}", quoted(&*self.clients.names[client.0 as usize]))
    }

    fn partition(&self, partition: PartitionNumber) -> String {
        self.partitions.names[partition.0 as usize].to_string()
    }

    fn transaction(&self, transaction: TxnNumber) -> String {
        let name = &self.transactions.names[transaction.0 as usize];
        format!("transaction {}", quoted(&**name))
    }

    fn record(&self, record: RecordNumber) -> String {
        value_named(&self.values[record.partition.0 as usize][record.write as usize])
    }
}

struct Sent {
    record: RecordNumber,
    line: Line,
    answered: Option<Line>,
}

#[derive(Clone, Copy, Default)]
struct Closing {
    commit: Option<Line>,
    result: Option<(Line, TxnResult)>,
}

/// It refuses a history that contradicts itself, for which no broker is to blame.
#[derive(Default)]
struct Reader {
    checker: Checker,
    tables: Tables,
    destinations: Numbering<Text>,
    sent: HashMap<Text, Sent>,
    read_unsent: HashMap<Text, Line>,
    closings: Vec<Closing>,
    ends: HashMap<TopicPartition, Line>,
}

impl Reader {
    fn take(&mut self, line: Line, mut fields: Fields) -> Result<(), Problem> {
        match &*fields.name("type")? {
            "send" => self.send(line, &mut fields)?,
            "ack" => {
                let record = self.answer(line, &mut fields)?;
                (self.checker).acknowledge(line, record, 1, fields.optional_offset()?);
            }
            "refused" => {
                let record = self.answer(line, &mut fields)?;
                self.checker.refuse(line, record);
            }
            "commit" => self.commit(line, &mut fields)?,
            "committed" => self.conclude(line, &mut fields, TxnResult::Commit)?,
            "aborted" => self.conclude(line, &mut fields, TxnResult::Abort)?,
            "read" => self.read(line, &mut fields)?,
            "seek" => {
                let client = self.client(&mut fields)?;
                let partition = self.partition(fields.partition()?);
                (self.checker).seek(line, partition, client, fields.optional_offset()?);
            }
            "rebalance" => {
                let client = self.client(&mut fields)?;
                self.checker.rebalance(line, client);
            }
            "end" => self.end(line, &mut fields)?,
            "crash" => {
                let node = quoted(&*fields.name("node")?);
                (self.checker).crash(line, format!("node {node} ended by itself"));
            }
            "note" => {}
            other => return Err(Problem::Wrong("type", quoted(other), TYPES)),
        }
        fields.finish()
    }

    fn client(&mut self, fields: &mut Fields) -> Result<ClientNumber, Problem> {
        let name = fields.name("client")?;
        Ok(ClientNumber(self.tables.clients.number(name)))
    }

    fn partition(&mut self, name: TopicPartition) -> PartitionNumber {
        let tables = &mut self.tables;
        let number = tables.partitions.number(name);
        (tables.values).resize_with(tables.partitions.names.len(), Vec::new);
        PartitionNumber(number)
    }

    fn transaction(&mut self, name: Text) -> TxnNumber {
        let number = self.tables.transactions.number(name);
        if number as usize == self.closings.len() {
            self.closings.push(Closing::default());
            self.checker.begin();
        }
        TxnNumber(number)
    }

    fn optional_transaction(&mut self, fields: &mut Fields) -> Result<Option<TxnNumber>, Problem> {
        let name = fields.optional_name("transaction")?;
        let Some(number) = name.map(|it| self.transaction(it)) else {
            return Ok(None);
        };
        let Closing { commit, result } = self.closings[number.0 as usize];
        match commit.or(result.map(|it| it.0)) {
            Some(line) => Err(Problem::Closed(self.tables.transaction(number), line)),
            None => Ok(Some(number)),
        }
    }

    fn sent(&mut self, value: &str) -> Result<&mut Sent, Problem> {
        (self.sent.get_mut(value)).ok_or_else(|| Problem::NotSent(value_named(value)))
    }

    fn send(&mut self, line: Line, fields: &mut Fields) -> Result<(), Problem> {
        let (name, value) = (fields.partition()?, fields.name("value")?);
        if let Some(earlier) = self.sent.get(&value) {
            return Err(Problem::SentTwice(value_named(&value), earlier.line));
        }
        if let Some(read) = self.read_unsent.get(&value) {
            return Err(Problem::ReadEarlier(value_named(&value), *read));
        }
        if let Some(end) = self.ends.get(&name) {
            return Err(Problem::SentAfterEnd(name, *end));
        }
        let write = Write {
            client: self.client(fields)?,
            transaction: self.optional_transaction(fields)?,
            count: 1,
        };
        if let Some(source) = fields.optional_name("copy_of")? {
            let transaction = write.transaction.ok_or(Problem::CopyWithoutTransaction)?;
            let source = self.sent(&source)?.record;
            let destination = self.destinations.number(name.topic.clone());
            self.checker.copy(line, source, transaction, destination);
        }
        let partition = self.partition(name);
        self.tables.values[partition.0 as usize].push(value.clone());
        let sent = Sent {
            record: self.checker.send(line, partition, write),
            line,
            answered: None,
        };
        self.sent.insert(value, sent);
        Ok(())
    }

    fn answer(&mut self, line: Line, fields: &mut Fields) -> Result<RecordNumber, Problem> {
        let value = fields.name("value")?;
        let sent = self.sent(&value)?;
        match sent.answered.replace(line) {
            Some(earlier) => Err(Problem::AnsweredTwice(value_named(&value), earlier)),
            None => Ok(sent.record),
        }
    }

    fn commit(&mut self, line: Line, fields: &mut Fields) -> Result<(), Problem> {
        let number = self.transaction(fields.name("transaction")?);
        let closing = &mut self.closings[number.0 as usize];
        if let Some((earlier, _)) = closing.result {
            return Err(Problem::Closed(self.tables.transaction(number), earlier));
        }
        closing.commit.get_or_insert(line);
        self.checker.ask_commit(line, number);
        Ok(())
    }

    fn conclude(
        &mut self,
        line: Line,
        fields: &mut Fields,
        result: TxnResult,
    ) -> Result<(), Problem> {
        let number = self.transaction(fields.name("transaction")?);
        let closing = &mut self.closings[number.0 as usize];
        if let Some((earlier, _)) = closing.result.replace((line, result)) {
            return Err(Problem::Closed(self.tables.transaction(number), earlier));
        }
        if result == TxnResult::Commit && closing.commit.is_none() {
            return Err(Problem::NoCommit(self.tables.transaction(number)));
        }
        self.checker.conclude(line, number, result);
        Ok(())
    }

    fn read(&mut self, line: Line, fields: &mut Fields) -> Result<(), Problem> {
        let (partition, value) = (self.partition(fields.partition()?), fields.name("value")?);
        let read = Read {
            client: self.client(fields)?,
            isolation: fields.isolation()?,
            transaction: self.optional_transaction(fields)?,
            offset: fields.offset("offset")?,
            record: self.sent.get(&value).map(|it| it.record),
        };
        if read.record.is_none() {
            self.read_unsent.entry(value).or_insert(line);
        }
        self.checker.read(line, partition, read);
        Ok(())
    }

    fn end(&mut self, line: Line, fields: &mut Fields) -> Result<(), Problem> {
        let name = fields.partition()?;
        let end = End {
            client: self.client(fields)?,
            isolation: fields.isolation()?,
            last_stable_offset: fields.offset("last_stable_offset")?,
            high_watermark: fields.offset("high_watermark")?,
        };
        self.ends.entry(name.clone()).or_insert(line);
        let partition = self.partition(name);
        self.checker.end(line, partition, end);
        Ok(())
    }
}
