//! The life cycle of logs: retention, deleted records and compaction.

mod compaction;
mod internal;
mod kafka_files;
mod leftovers;
mod model;
mod patterns;
mod retention;
mod settings;

use std::io::IoSlice;
use std::path::Path;

use crate::metadata::Resource;
use crate::protocol::messages::delete_records::*;
use crate::record::{Batch, BatchBuilder};
use crate::sim::Sim;
use crate::sim::client::{At, Writer, batches, produce_request};
use crate::storage::{Access, FileSystem};
use crate::types::Isolation::ReadUncommitted;
use crate::types::{ErrorCode, Offset, Timestamp, TxnProtocol};

const A: At<'_> = ("a", 0);
const DIRECTORY: &str = "/data/a-0";
const CHECK_MS: i64 = 100;
/// Retention and compaction come round well within a transaction's timeout.
const EAGER: [(&str, &str); 3] = [
    ("log.initial.task.delay.ms", "100"),
    ("log.retention.check.interval.ms", "100"),
    ("log.cleaner.backoff.ms", "100"),
];
/// Everything that was written is compacted by the second check after it.
const ALWAYS_COMPACT: [(&str, &str); 2] = [
    ("cleanup.policy", "compact"),
    ("max.compaction.lag.ms", "1"),
];
/// Each of these tests' batches then fills a segment.
const TINY_SEGMENTS: (&str, &str) = ("internal.segment.bytes", "120");

fn start(topic_settings: &[(&str, &str)]) -> Sim {
    let sim = Sim::new(&EAGER);
    sim.create_topic(A.0, 1, topic_settings);
    sim
}

fn set(sim: &Sim, key: &str, value: &str) {
    crate::controller::tests::settings::set(sim, (Resource::TOPIC, A.0), key, value);
}

/// Lets retention and compaction do what is due.
fn settle(sim: &Sim) {
    sim.advance(3 * CHECK_MS);
}

/// A record is `key=value`, or a bare key for a tombstone.
fn keyed(mut builder: BatchBuilder, records: &[&str]) -> Batch {
    for record in records {
        let (key, value) = record.split_once('=').unzip();
        let key = key.unwrap_or(record);
        builder.push(Some(key.as_bytes()), value.map(str::as_bytes));
    }
    builder.finish()
}

fn put(sim: &Sim, records: &[&str]) -> Offset {
    let batch = keyed(BatchBuilder::new(sim.now()), records);
    sim.produce(A, &batch).unwrap()
}

fn put_in_transaction(sim: &Sim, writer: &mut Writer, records: &[&str]) -> Offset {
    if writer.protocol == TxnProtocol::V1 {
        assert_eq!(writer.add_at(sim, 3, A), ErrorCode::NONE);
    }
    let version = writer.version(10, 12);
    let sequence = writer.sequences.entry((A.0.into(), A.1)).or_default();
    let builder = BatchBuilder::new(sim.now()).producer(writer.producer, *sequence);
    *sequence += records.len() as i32;
    let batch = keyed(builder.transactional(), records);
    let result = sim.produce_at(
        version,
        produce_request(Some(&writer.id), A, batch.to_bytes()),
    );
    assert_eq!(result.error_code, ErrorCode::NONE);
    result.base_offset
}

fn delete_records(
    sim: &Sim,
    (topic, partition_index): At<'_>,
    offset: i64,
) -> Result<i64, ErrorCode> {
    let partitions = vec![DeleteRecordsPartition {
        partition_index,
        offset: Offset(offset),
    }];
    let name = topic.into();
    let request = DeleteRecordsRequest {
        topics: vec![DeleteRecordsTopic { name, partitions }],
        timeout_ms: 1000,
    };
    match sim.call(2, request).topics.remove(0).partitions.remove(0) {
        result if result.error_code.is_error() => Err(result.error_code),
        result => Ok(result.low_watermark.0),
    }
}

/// The log's start and its high watermark.
fn bounds(sim: &Sim) -> (i64, i64) {
    let offset = |which| {
        sim.list_offset(A, Timestamp(which), ReadUncommitted)
            .offset
            .0
    };
    (offset(-2), offset(-1))
}

/// Fetches the whole log, and checks that a reader's position reaches its end.
fn stored(sim: &Sim) -> Vec<Batch> {
    let ((mut position, end), mut found) = (bounds(sim), Vec::<Batch>::new());
    while position < end {
        found.extend(batches(&sim.fetch(A, position, ReadUncommitted)));
        let next = found.last().map_or(0, |last| last.header.next_offset().0);
        assert!(next > position, "a reader is stuck at offset {position}");
        position = next;
    }
    found
}

/// Each record as `offset:key=value`, each marker as `offset:COMMIT`, each empty batch as `offset:-`.
fn layout(sim: &Sim) -> String {
    let mut words = Vec::new();
    for batch in stored(sim) {
        batch.verify().unwrap();
        let offset = batch.header.base_offset;
        match batch.marker() {
            Some((result, _)) => words.push(format!("{offset}:{result}")),
            None if batch.header.record_count == 0 => words.push(format!("{offset}:-")),
            None => words.extend(
                records_of(&batch)
                    .iter()
                    .map(|(at, it)| format!("{at}:{it}")),
            ),
        }
    }
    words.join(" ")
}

/// In the form that `keyed` takes.
fn records_of(batch: &Batch) -> Vec<(Offset, String)> {
    let text = |bytes| String::from_utf8_lossy(bytes).into_owned();
    let data = batch.decompress(usize::MAX).unwrap();
    let records = data.records().map(Result::unwrap).map(|record| {
        let parts = [Some(record.key.unwrap_or_default()), record.value];
        let parts: Vec<_> = parts.into_iter().flatten().map(text).collect();
        (record.offset, parts.join("="))
    });
    records.collect()
}

fn files_in(sim: &Sim, directory: &str) -> Vec<String> {
    let mut names = sim.file_system.list(directory.as_ref()).unwrap();
    names.sort();
    names
}

/// The offsets in the names of the partition's files that end in `suffix`.
fn offsets_of(sim: &Sim, suffix: &str) -> Vec<i64> {
    let names = files_in(sim, DIRECTORY);
    let stems = names.iter().filter_map(|name| name.strip_suffix(suffix));
    stems.map(|stem| stem[..20].parse().unwrap()).collect()
}

fn read_file(sim: &Sim, path: impl AsRef<Path>) -> Vec<u8> {
    let file = sim.file_system.open(path.as_ref(), Access::Read).unwrap();
    let mut bytes = vec![0; file.size().unwrap() as usize];
    file.read_exact_at(&mut bytes, 0).unwrap();
    bytes
}

fn write_file(sim: &Sim, path: impl AsRef<Path>, bytes: &[u8]) {
    let file = sim.file_system.open(path.as_ref(), Access::Write).unwrap();
    file.truncate(0).unwrap();
    file.write_all_at(&mut [IoSlice::new(bytes)], 0).unwrap();
}

/// Restarts with every index and producer snapshot gone, so that only the records speak.
fn restart_without_caches(sim: &mut Sim) {
    sim.stop();
    for name in files_in(sim, DIRECTORY) {
        if name.ends_with("index") || name.ends_with(".snapshot") {
            let path = Path::new(DIRECTORY).join(name);
            sim.file_system.remove_file(&path).unwrap();
        }
    }
    sim.crash();
}
