//! `klamm produce`.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::io::{self, IsTerminal, Write};
use std::time::Duration;

use clap::builder::NonEmptyStringValueParser;
use tokio_util::sync::CancellationToken;

use super::format::{Draft, Literal};
use super::input::{find, read_lines};
use crate::events::escape;
use crate::record::{Compression, encode_headers};
use crate::tools::cli::inspect::print;
use crate::tools::client::{
    ClusterArguments, Failure, Partitioner, TransactionArguments, TxnProducer, parse_compression,
    partitions_in,
};
use crate::tools::running::{counted, warn};
use crate::types::{ErrorCode, Text, TopicPartition, TxnResult};

/// Half of what a topic takes by default.
const BATCH_MAX_BYTES: usize = 512 << 10;
/// Of the input that has arrived, this much is sent together.
const ROUND_MAX_BYTES: usize = 4 << 20;
/// Markers that take longer are held up, as by a fault rule.
const MARKERS_LIMIT: Duration = Duration::from_secs(5);

#[derive(clap::Args)]
pub struct Arguments {
    topic: Text,
    /// Gives every record this key
    #[arg(short, long)]
    key: Option<String>,
    /// What comes before this in a line is the record's key
    #[arg(short = 'K', long, value_name = "TEXT", value_parser = Literal::parse)]
    key_separator: Option<Literal>,
    /// Gives every record this header; may be given many times
    #[arg(short = 'H', long = "header", value_name = "KEY=VALUE", value_parser = parse_header)]
    headers: Vec<(String, String)>,
    /// Sends every record to this partition [default: by its key, as the Java client does]
    #[arg(short, long, allow_negative_numbers = true)]
    partition: Option<i32>,
    /// Sends each record that has no key to the next partition, from 0
    #[arg(long, conflicts_with = "partition")]
    round_robin: bool,
    /// Sends an empty value as null, which deletes its key from a compacted topic
    #[arg(short = 'Z', long)]
    tombstone: bool,
    /// Ends a record with this and not with a line, and takes all other bytes as they are
    #[arg(short = 'D', long, value_name = "TEXT", value_parser = Literal::parse)]
    delimiter: Option<Literal>,
    /// Reads each line as a record of `klamm consume --json`
    #[arg(short = 'J', long, conflicts_with = "key_separator")]
    json: bool,
    /// none, gzip, snappy, lz4 or zstd
    #[arg(short = 'z', long, value_name = "CODEC", default_value = "none", value_parser = parse_compression)]
    compression: Compression,
    /// Prints each record's partition and offset [default: only if you type the input]
    #[arg(short, long)]
    verbose: bool,
    /// Prints only errors
    #[arg(short, long, conflicts_with = "verbose")]
    quiet: bool,
    /// Makes all records one transaction, which the end of the input commits and Ctrl-C aborts
    #[arg(long, value_name = "ID", value_parser = NonEmptyStringValueParser::new())]
    transactional_id: Option<String>,
    /// Aborts the transaction at the end of the input
    #[arg(long, requires = "transactional_id")]
    abort: bool,
    #[command(flatten)]
    transaction: TransactionArguments,
    #[command(flatten)]
    cluster: ClusterArguments,
}

/// kcat writes `=`, and rpk `:`.
fn parse_header(text: &str) -> Result<(String, String), &'static str> {
    let pair = text.split_once('=').or(text.split_once(':'));
    let (key, value) = pair.ok_or("write it as KEY=VALUE")?;
    Ok((key.into(), value.into()))
}

pub async fn run(arguments: &Arguments, stop: &CancellationToken) -> Result<(), Failure> {
    let started = stop.run_until_cancelled(Sender::start(arguments)).await;
    let mut sender = started.ok_or(Failure::Interrupted)??;
    let outcome = sender.send_input(stop).await;
    if !sender.producer.is_transactional() || !sender.has_begun {
        if outcome.is_ok() || sender.sent > 0 {
            sender.report("sent", "");
        }
        return outcome;
    }
    let result = TxnResult::from_committed(outcome.is_ok() && !arguments.abort);
    let ended = sender.end(result).await;
    outcome.and(ended)
}

struct Sender<'a> {
    arguments: &'a Arguments,
    producer: TxnProducer,
    partitions: Vec<TopicPartition>,
    partitioner: Partitioner,
    is_verbose: bool,
    /// Shrinks if the topic's limit is lower.
    batch_max_bytes: usize,
    /// Each record with its line.
    queues: BTreeMap<TopicPartition, VecDeque<(u64, Draft)>>,
    lines_read: u64,
    has_begun: bool,
    sent: usize,
    written_to: BTreeSet<TopicPartition>,
}

impl<'a> Sender<'a> {
    async fn start(arguments: &'a Arguments) -> Result<Self, Failure> {
        let client = arguments.cluster.connect().await?;
        let partitions = partitions_in(&client.topic(&arguments.topic).await?);
        let count = partitions.len();
        Failure::check_partition(&arguments.topic, arguments.partition.unwrap_or(0), count)?;
        let is_typed = io::stdin().is_terminal();
        let id = arguments.transactional_id.as_deref().unwrap_or_default();
        let mut producer = arguments.transaction.producer(client, id, is_typed)?;
        producer.compression = arguments.compression;
        producer.init().await?;
        if is_typed && !arguments.quiet {
            warn(match (producer.is_transactional(), arguments.abort) {
                (true, false) => "type a record on each line; Ctrl-D commits, and Ctrl-C aborts",
                _ => "type a record on each line; Ctrl-D ends",
            });
        }
        Ok(Self {
            arguments,
            producer,
            partitions,
            partitioner: match arguments.round_robin {
                true => Partitioner::round_robin(count),
                false => Partitioner::sticky(count),
            },
            is_verbose: arguments.verbose || is_typed && !arguments.quiet,
            batch_max_bytes: BATCH_MAX_BYTES,
            queues: BTreeMap::new(),
            lines_read: 0,
            has_begun: false,
            sent: 0,
            written_to: BTreeSet::new(),
        })
    }

    async fn send_input(&mut self, stop: &CancellationToken) -> Result<(), Failure> {
        let mut input = read_lines(self.arguments.delimiter.clone().map(|it| it.0))?;
        loop {
            let mut next = stop.run_until_cancelled(input.recv()).await.flatten();
            if next.is_none() {
                // Ctrl-C also ends the program before this one, which must not pass for a whole input.
                tokio::time::sleep(Duration::from_millis(1)).await;
                return (!stop.is_cancelled())
                    .then_some(())
                    .ok_or(Failure::Interrupted);
            }
            let mut queue_arrived = || {
                let mut size_bytes = 0;
                while let Some(lines) = next.take() {
                    let line = self.lines_read + 1;
                    let unreadable = |error: io::Error| Failure::Input {
                        line,
                        problem: error.to_string(),
                    };
                    for line in lines.map_err(unreadable)? {
                        size_bytes += self.queue(line)?;
                    }
                    next = (size_bytes < ROUND_MAX_BYTES)
                        .then(|| input.try_recv().ok())
                        .flatten();
                }
                Ok::<_, Failure>(())
            };
            let queued = queue_arrived();
            // What came before a bad line is sent, however the input was cut into reads.
            while !self.queues.is_empty() {
                self.send_round().await?;
            }
            queued?;
        }
    }

    /// Returns the record's size.
    fn queue(&mut self, text: Vec<u8>) -> Result<usize, Failure> {
        self.lines_read += 1;
        let (arguments, line) = (self.arguments, self.lines_read);
        if line == 1 && arguments.delimiter.is_none() && text.contains(&b'\r') {
            warn(r"a carriage return alone ends no line, unless you give --delimiter '\r'");
        }
        let bad_line = |problem| Failure::Input { line, problem };
        let mut draft = match arguments.json {
            true if text.trim_ascii().is_empty() => return Ok(0),
            true => Draft::from_json(&text, &arguments.headers).map_err(bad_line)?,
            false => self.draft(text),
        };
        draft.key = (draft.key).or_else(|| arguments.key.clone().map(Into::into));
        draft
            .value
            .take_if(|it| arguments.tombstone && it.is_empty());
        let size_bytes = draft.size_bytes();
        let chosen = arguments.partition.or(draft.partition);
        let index =
            chosen.unwrap_or_else(|| self.partitioner.choose(draft.key.as_deref(), size_bytes));
        let Some(partition) = self.partitions.get(index as usize) else {
            return Err(bad_line(format!(
                "{} has no partition {index}",
                arguments.topic
            )));
        };
        self.queues
            .entry(partition.clone())
            .or_default()
            .push_back((line, draft));
        Ok(size_bytes)
    }

    /// As in kcat, a line without the separator has no key.
    fn draft(&self, mut value: Vec<u8>) -> Draft {
        let separator = self.arguments.key_separator.as_ref();
        let key = separator.and_then(|Literal(separator)| {
            let length = find(&value, separator)?;
            Some(
                value
                    .drain(..length + separator.len())
                    .take(length)
                    .collect(),
            )
        });
        let headers = self.arguments.headers.iter();
        Draft {
            partition: None,
            key,
            value: Some(value),
            headers: encode_headers(headers.map(|(key, value)| (&**key, Some(value.as_bytes())))),
        }
    }

    /// Sends one batch to each partition that has records waiting.
    async fn send_round(&mut self) -> Result<(), Failure> {
        let partitions = Vec::from_iter(self.queues.keys().cloned());
        self.producer.prepare_writes(&partitions).await?;
        self.has_begun = true;
        let writes = Vec::from_iter(self.queues.iter().map(|(partition, queue)| {
            self.producer.batch(partition, |batch| {
                let mut size_bytes = 0;
                for (place, (_, it)) in queue.iter().enumerate() {
                    size_bytes += it.size_bytes();
                    if place > 0 && size_bytes > self.batch_max_bytes {
                        break;
                    }
                    batch.push_with_headers(it.key.as_deref(), it.value.as_deref(), &it.headers);
                }
            })
        }));
        let mut outcomes = self.producer.send_each(&writes).await?;
        let (mut stored, mut failure, limit_bytes) = (Vec::new(), None, self.batch_max_bytes);
        for write @ (partition, batch) in &writes {
            let count = batch.header.record_count as usize;
            let queue = self.queues.entry(partition.clone()).or_default();
            match outcomes
                .remove(partition)
                .expect("each write has an outcome")
            {
                Ok(offset) => {
                    let lines = queue.drain(..count).zip(0..);
                    stored
                        .extend(lines.map(|((line, _), place)| (line, partition, offset + place)));
                    self.written_to.insert(partition.clone());
                }
                Err(refusal) if count > 1 && is_about_size(refusal.code) => {
                    self.producer.take_back(write);
                    self.batch_max_bytes = limit_bytes / 2;
                }
                Err(refusal) => {
                    let more = if count > 1 { " and those after it" } else { "" };
                    let action = format!("send line {}{more} to {partition}", queue[0].0);
                    failure = Failure::check(action, refusal.code, refusal.reason).err();
                }
            }
        }
        self.queues.retain(|_, queue| !queue.is_empty());
        self.sent += stored.len();
        if self.is_verbose {
            stored.sort();
            let lines = stored
                .iter()
                .map(|(_, partition, offset)| format!("{partition} offset {offset}\n"));
            // With input left unsent, a closed pipe cannot count as success.
            let written = io::stdout().write_all(lines.collect::<String>().as_bytes());
            written.or(Err(Failure::Interrupted))?;
        }
        failure.map_or(Ok(()), Err)
    }

    async fn end(&mut self, result: TxnResult) -> Result<(), Failure> {
        self.producer.end(result).await?;
        let id = &self.producer.transactional_id;
        let markers = self.producer.client.await_markers(id);
        if tokio::time::timeout(MARKERS_LIMIT, markers).await.is_err() {
            warn("the outcome is decided, but readers still wait for its markers");
        }
        let verb = match result {
            TxnResult::Commit => "committed",
            TxnResult::Abort => "aborted",
        };
        self.report(verb, &format!(" as {id}"));
        Ok(())
    }

    fn report(&self, verb: &str, ending: &str) {
        let places = Vec::from_iter(self.written_to.iter().map(ToString::to_string));
        let places = match places.is_empty() {
            true => self.arguments.topic.to_string(),
            false => print::list(&places),
        };
        let line = format!(
            "{verb} {} to {places}{ending}",
            counted(self.sent, "record")
        );
        if !self.arguments.quiet {
            // The work is done, whether or not anyone reads of it.
            let _ = writeln!(io::stdout(), "{}", escape(line));
        }
    }
}

fn is_about_size(code: ErrorCode) -> bool {
    [
        ErrorCode::MESSAGE_TOO_LARGE,
        ErrorCode::RECORD_LIST_TOO_LARGE,
    ]
    .contains(&code)
}
