//! Retention, compaction and DeleteRecords, where replicas are not all equally far.

use super::*;
use crate::broker::Broker;
use crate::partition::AppendAsFollower;
use crate::protocol::messages::delete_records::*;
use crate::sim::client::{Writer, produce_request, unless_error};
use crate::types::Isolation::ReadUncommitted;
use crate::types::TxnResult::{Abort, Commit};
use crate::types::{ErrorCode, Offset, TxnProtocol};

/// Each write begins a segment, and the cleaner takes what it may at once.
fn start_compacted(replicas: &[i32]) -> Cluster {
    let cluster = Cluster::new(&[("log.cleaner.backoff.ms", "100")]);
    let settings = [
        ("cleanup.policy", "compact"),
        ("segment.ms", "1"),
        ("min.cleanable.dirty.ratio", "0"),
        ("delete.retention.ms", "100"),
    ];
    cluster.create_topic("a", &[replicas], &settings);
    cluster
}

fn keyed(builder: BatchBuilder, key: &str, value: Option<&str>) -> Batch {
    let mut builder = builder;
    builder.push(Some(key.as_bytes()), value.map(str::as_bytes));
    builder.finish()
}

/// The cleaner has had a pass when this returns.
fn put(cluster: &Cluster, leader: i32, key: &str, value: Option<&str>) {
    let batch = keyed(BatchBuilder::new(cluster.scheduler.now()), key, value);
    cluster[leader].produce(A, &batch).unwrap();
    cluster.advance(150);
}

/// For longer than `delete.retention.ms`, and with several passes of the cleaner.
fn keep_busy(cluster: &Cluster, leader: i32) {
    (0..5).for_each(|_| put(cluster, leader, "busy", Some("busy")));
}

/// Broker 1 coordinates it and leads `A`.
fn begin_transaction(cluster: &Cluster, id: &str, value: &str) -> Writer {
    let writer = cluster.writer(id, TxnProtocol::V2);
    let builder = BatchBuilder::new(cluster.scheduler.now()).producer(writer.producer, 0);
    let batch = keyed(builder.transactional(), value, Some(value)).to_bytes();
    let request = produce_request(Some(&writer.id), A, batch);
    assert_eq!(
        cluster[1].produce_at(12, request).error_code,
        ErrorCode::NONE
    );
    cluster.advance(10);
    writer
}

fn without_busy(mut values: Vec<String>) -> Vec<String> {
    values.retain(|it| it != "busy");
    values
}

pub(super) fn delete_records(
    cluster: &Cluster,
    leader: i32,
    offset: i64,
) -> Result<i64, ErrorCode> {
    let partitions = vec![DeleteRecordsPartition {
        partition_index: 0,
        offset: Offset(offset),
    }];
    let request = DeleteRecordsRequest {
        topics: vec![DeleteRecordsTopic {
            name: "a".into(),
            partitions,
        }],
        timeout_ms: 1000,
    };
    let result = cluster[leader]
        .call(2, request)
        .topics
        .remove(0)
        .partitions
        .remove(0);
    unless_error(result.error_code, result.low_watermark.0)
}

/// KAFKA-5634.
#[test]
fn retention_stays_below_the_watermark() {
    let settings = [
        ("log.initial.task.delay.ms", "0"),
        ("log.retention.check.interval.ms", "200"),
        ("log.retention.ms", "1000"),
        ("log.roll.ms", "1"),
    ];
    let cluster = start(&[1, 2, 3], &settings);
    cluster.isolate(3);
    for value in ["b", "c"] {
        cluster.write_to_leader(1, A, &[value]);
        cluster.advance(10);
    }
    cluster.settle();
    assert_eq!([cluster.log(1, A), cluster.log(2, A)], [["b", "c"]; 2]);
    assert_eq!(
        delete_records(&cluster, 1, 2),
        Err(ErrorCode::OFFSET_OUT_OF_RANGE)
    );
    cluster.links.heal_all();
    cluster.settle();
    cluster.assert_replicated(A, &[]);
}

/// KAFKA-5634. Otherwise a record that is later aborted or truncated could replace one that stays.
#[test]
fn compaction_stays_below_the_last_stable_offset() {
    let cluster = start_compacted(&[1, 2]);
    put(&cluster, 1, "k", Some("first"));
    let mut writer = begin_transaction(&cluster, "tx", "open");
    put(&cluster, 1, "k", Some("second"));
    keep_busy(&cluster, 1);
    for id in [1, 2] {
        assert_eq!(
            without_busy(cluster.log(id, A)),
            ["first", "open", "second"]
        );
    }
    writer.end(&cluster[1], Commit).unwrap();
    keep_busy(&cluster, 1);
    assert_eq!(
        without_busy(cluster.log(2, A)),
        ["open", "second", "Commit"]
    );

    cluster.links.cut(2, 1);
    for value in ["third", "fourth", "fifth"] {
        cluster.begin_write(
            1,
            A,
            &keyed(BatchBuilder::new(cluster.scheduler.now()), "k", Some(value)),
        );
        cluster.advance(150);
    }
    assert_eq!(
        without_busy(cluster.log(1, A)),
        ["open", "second", "Commit", "third", "fourth", "fifth"]
    );
}

#[test]
fn a_marker_or_tombstone_is_kept_until_every_replica_has_it() {
    let cluster = start_compacted(&[1, 2, 3]);
    put(&cluster, 1, "k", Some("deleted"));
    let mut writer = begin_transaction(&cluster, "tx", "aborted");
    leave_behind(&cluster, 3);
    writer.end(&cluster[1], Abort).unwrap();
    put(&cluster, 1, "k", None);
    keep_busy(&cluster, 1);
    // A follower may lead next, so it keeps them too.
    for id in [1, 2] {
        assert_eq!(without_busy(cluster.log(id, A)), ["Abort", "null"]);
    }
    cluster.elect(A, 2);
    cluster.links.heal_all();
    cluster.settle();
    assert_eq!(cluster.isr(A), [1, 2, 3]);
    cluster.elect(A, 3);
    cluster.settle();
    assert!(cluster[3].is_stable(A));
    assert_eq!(without_busy(cluster[3].read_committed(A)), [""]);

    keep_busy(&cluster, 3);
    for id in [1, 2, 3] {
        assert_eq!(without_busy(cluster.log(id, A)), [""; 0], "on broker {id}");
    }
}

/// KAFKA-6003.
#[test]
fn a_follower_checks_no_sequences_and_keeps_the_gaps_that_compaction_left() {
    let mut cluster = start_compacted(&[1, 2]);
    let batch = |cluster: &Cluster, sequence: i32| {
        let builder = BatchBuilder::new(cluster.scheduler.now()).producer(PRODUCER, sequence);
        keyed(
            builder,
            ["kept", "replaced"][usize::from(sequence > 0)],
            Some(&sequence.to_string()),
        )
    };
    cluster[1].produce(A, &batch(&cluster, 0)).unwrap();
    leave_behind(&cluster, 2);
    for sequence in 1..6 {
        cluster[1].produce(A, &batch(&cluster, sequence)).unwrap();
        cluster.advance(150);
    }
    assert_eq!(cluster.log(1, A), ["0", "4", "5"]);
    cluster.links.heal_all();
    cluster.settle();
    cluster.assert_replicated(A, &["0", "4", "5"]);

    cluster.cut_power(2);
    cluster.fence_and_start(2);
    cluster.settle();
    cluster.elect(A, 2);
    let offsets = [5, 6].map(|it| cluster[2].produce(A, &batch(&cluster, it)));
    assert_eq!(offsets, [Ok(Offset(5)), Ok(Offset(6))]);
}

#[test]
fn a_follower_crosses_a_gap_wider_than_a_segment_can_index() {
    const FAR: i64 = 3 << 30;
    let mut cluster = start_compacted(&[1, 2, 3]);
    put(&cluster, 1, "first", Some("first"));
    cluster.elect(A, 1);
    cluster.isolate(1);
    // Broker 2 is given what a leader with a long life would have, since no test can write that much.
    for (offset, value) in [(1, "replaced"), (FAR, "far")] {
        cluster.advance(10);
        let mut batch = keyed(BatchBuilder::new(cluster.scheduler.now()), "k", Some(value));
        (batch.header.base_offset, batch.header.leader_epoch) =
            (Offset(offset), leader_epoch(&cluster));
        let append = AppendAsFollower {
            leader_epoch: leader_epoch(&cluster),
            records: batch.to_bytes(),
            high_watermark: Offset(0),
            log_start_offset: Offset(0),
        };
        let id = cluster[2].partition_id(A);
        cluster[2]
            .run(cluster[2].broker.ask_partition(id, append))
            .unwrap();
    }
    cluster.isolate(3);
    cluster.controller.reassign(A, &[2, 3]);
    leave_behind(&cluster, 3);
    // The gap now also holds the start of a leader epoch.
    put(&cluster, 2, "last", Some("last"));
    assert_eq!(cluster.log(2, A), ["first", "far", "last"]);

    cluster.links.heal_all();
    cluster.settle();
    cluster.assert_replicated(A, &["first", "far", "last"]);
    cluster.cut_power(3);
    cluster.fence_and_start(3);
    cluster.settle();
    assert_eq!(
        cluster[3].read_from(A, 0, ReadUncommitted),
        ["first", "far", "last"]
    );
    assert_eq!(high_watermark(&cluster, 3), FAR + 2);
}

#[test]
fn a_follower_behind_the_leaders_log_start_starts_over_there_even_in_mid_batch() {
    for start_offset in [3, 4] {
        let mut cluster = start(&[1, 2], &[]);
        leave_behind(&cluster, 2);
        cluster[1].produce_values(A, &["1", "2"]);
        cluster[1].produce_values(A, &["3", "4"]);
        assert_eq!(delete_records(&cluster, 1, start_offset), Ok(start_offset));
        cluster.links.heal_all();
        cluster.settle();
        assert_eq!(
            (cluster.isr(A), cluster.log(2, A)),
            (vec![1, 2], vec!["3".into(), "4".into()])
        );
        assert_eq!(
            cluster.describe(2, A).log_start_offset,
            Offset(start_offset)
        );

        cluster.cut_power(2);
        cluster.fence_and_start(2);
        cluster.settle();
        cluster.elect(A, 2);
        assert_eq!(cluster[2].produce_values(A, &["5"]), Offset(5));
        assert_eq!(cluster[2].read_from(A, 4, ReadUncommitted), ["4", "5"]);
    }
}

#[test]
fn delete_records_waits_for_the_followers() {
    let cluster = start(&[1, 2, 3], &[]);
    cluster[1].produce_values(A, &["b"]);
    cluster.isolate(3);
    assert_eq!(
        delete_records(&cluster, 1, 1),
        Err(ErrorCode::REQUEST_TIMED_OUT)
    );
    cluster.links.heal_all();
    assert_eq!(delete_records(&cluster, 1, 2), Ok(2));
    assert_eq!(
        [1, 2, 3].map(|id| cluster.describe(id, A).log_start_offset),
        [Offset(2); 3]
    );
}

#[test]
fn below_the_minimum_isr_delete_records_waits_for_a_replica_that_has_left() {
    let cluster = Cluster::new(&[]);
    cluster.create_topic("a", &[&[1, 2]], &[("min.insync.replicas", "2")]);
    cluster[1].produce_values(A, &["a"]);
    leave_behind(&cluster, 2);
    assert_eq!(
        delete_records(&cluster, 1, 1),
        Err(ErrorCode::REQUEST_TIMED_OUT)
    );
    cluster.links.heal_all();
    cluster.settle();
    assert_eq!(delete_records(&cluster, 1, 1), Ok(1));
    assert_eq!(cluster.describe(2, A).log_start_offset, Offset(1));
}

#[test]
fn an_end_that_was_never_committed_goes_though_retention_has_removed_what_took_its_place() {
    let cluster = start(&[1, 2], &[]);
    cluster.isolate(1);
    let builder = BatchBuilder::new(cluster.scheduler.now()).producer(PRODUCER, 0);
    drop(cluster.begin_write(1, A, &keyed(builder, "lost", Some("lost"))));
    cluster.controller.fence(1);
    cluster.settle();
    cluster[2].produce_values(A, &["b"]);
    assert_eq!(delete_records(&cluster, 2, 2), Ok(2));
    cluster.links.heal_all();
    cluster.settle();
    cluster.elect(A, 1);
    // Broker 1 must not take it for a duplicate.
    let again = cluster[1].produce(A, &sequenced(&cluster, 0, "c"));
    assert_eq!(again, Ok(Offset(2)));
}

#[test]
fn an_end_that_was_never_committed_goes_though_compaction_has_removed_what_took_its_place() {
    let cluster = start_compacted(&[1, 2, 3]);
    put(&cluster, 1, "a", Some("a"));
    leave_behind(&cluster, 3);
    cluster.isolate(1);
    let lost = keyed(
        BatchBuilder::new(cluster.scheduler.now()),
        "lost",
        Some("lost"),
    );
    drop(cluster.begin_write(1, A, &lost));
    cluster.controller.fence(1);
    cluster.settle();
    keep_busy(&cluster, 2);
    // Broker 3 gets a log in which the second epoch begins later than it did.
    cluster.links.heal(2, 3);
    cluster.links.heal(3, 2);
    cluster.settle();
    cluster.elect(A, 3);
    cluster.links.heal_all();
    cluster.settle();
    assert_eq!(without_busy(cluster.log(1, A)), ["a"]);
}

#[test]
fn deleted_records_stay_deleted_on_a_follower_that_is_killed() {
    let mut cluster = start(&[1, 2], &[]);
    cluster[1].produce_values(A, &["b"]);
    assert_eq!(delete_records(&cluster, 1, 1), Ok(1));
    cluster.kill(2);
    cluster.isolate(1);
    cluster.fence_and_start(2);
    assert_eq!(cluster.describe(2, A).log_start_offset, Offset(1));
}
