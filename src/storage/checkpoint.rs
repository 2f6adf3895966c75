//! Kafka's checkpoint files: one offset for each partition of a log directory.

use std::path::Path;
use std::sync::atomic::{AtomicBool, AtomicI64, Ordering::Relaxed};

use crate::types::{Offset, TopicPartition};

#[derive(Default)]
pub struct SharedOffset(AtomicI64);

impl SharedOffset {
    pub fn get(&self) -> Offset {
        Offset(self.0.load(Relaxed))
    }

    pub fn set(&self, offset: Offset) {
        self.0.store(offset.0, Relaxed);
    }
}

/// A log sets these as it goes, and the store writes them down, with no message between the two.
#[derive(Default)]
pub struct CheckpointOffsets {
    /// Everything before this offset has been synced.
    pub recovery_point: SharedOffset,
    pub log_start: SharedOffset,
    /// What the store has last written down of it.
    pub stored_log_start: SharedOffset,
    /// Everything before this offset has been compacted.
    pub cleaned: SharedOffset,
    /// Everything before this offset is committed. Only a member of a cluster keeps it.
    pub high_watermark: SharedOffset,
    /// The file of recovery points was missing, so an offset of 0 does not mean that the log is new.
    pub is_unknown: AtomicBool,
}

pub struct Checkpoint {
    pub file_name: &'static str,
    pub offset: fn(&CheckpointOffsets) -> &SharedOffset,
}

pub const RECOVERY_POINTS: &str = "recovery-point-offset-checkpoint";
const LOG_STARTS: &str = "log-start-offset-checkpoint";

/// To a lone broker all of a log is committed, so it leaves the last of these alone.
pub fn checkpoints(is_member: bool) -> &'static [Checkpoint] {
    &CHECKPOINTS[..CHECKPOINTS.len() - usize::from(!is_member)]
}

const CHECKPOINTS: [Checkpoint; 4] = [
    Checkpoint {
        file_name: RECOVERY_POINTS,
        offset: |progress| &progress.recovery_point,
    },
    Checkpoint {
        file_name: LOG_STARTS,
        offset: |progress| &progress.log_start,
    },
    Checkpoint {
        file_name: "cleaner-offset-checkpoint",
        offset: |progress| &progress.cleaned,
    },
    Checkpoint {
        file_name: "replication-offset-checkpoint",
        offset: |progress| &progress.high_watermark,
    },
];

/// Leaves out offset 0, which is the default, so that a new topic changes no file.
pub fn encode<'a>(entries: impl Iterator<Item = (&'a TopicPartition, Offset)>) -> String {
    let entries = entries.filter(|(_, offset)| offset.0 > 0);
    encode_lines(entries.map(|(it, offset)| format!("{} {} {offset}", it.topic, it.index)))
}

pub fn decode(text: &str) -> Option<Vec<(TopicPartition, Offset)>> {
    decode_lines(text, |line| {
        let mut words = line.split_whitespace();
        let partition = TopicPartition::new(words.next()?, words.next()?.parse().ok()?);
        Some((partition, Offset(words.next()?.parse().ok()?)))
    })
}

/// Every checkpoint file has a version, a count, and a line for each entry.
pub fn encode_lines(entries: impl Iterator<Item = String>) -> String {
    let lines = Vec::from_iter(entries.map(|line| line + "\n"));
    format!("0\n{}\n{}", lines.len(), lines.concat())
}

/// Kafka creates these files empty.
pub fn decode_lines<T>(text: &str, entry: impl Fn(&str) -> Option<T>) -> Option<Vec<T>> {
    let mut lines = text.lines();
    let (version, count) = (lines.next().unwrap_or("0"), lines.next().unwrap_or("0"));
    let entries: Vec<_> = lines.map(entry).collect::<Option<_>>()?;
    (version == "0" && count.parse() == Ok(entries.len())).then_some(entries)
}

/// For tools that look at a log directory from outside. An unreadable file counts as empty.
pub fn read_log_starts(log_directory: &Path) -> Vec<(TopicPartition, Offset)> {
    let text = std::fs::read_to_string(log_directory.join(LOG_STARTS));
    text.ok().and_then(|it| decode(&it)).unwrap_or_default()
}
