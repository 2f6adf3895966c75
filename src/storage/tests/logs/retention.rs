//! Retention and DeleteRecords.

use super::*;
use crate::broker::Broker;
use crate::partition::{self, Append, ApplyRetention, Fetch, Trim};
use crate::record::Record;
use crate::sim::client::{batch_of, fetch_request};
use crate::types::Isolation::ReadCommitted;
use crate::types::{
    LeaderEpoch, PartitionId, Producer, ProducerEpoch, ProducerId, TopicPartition, TxnResult,
};

fn partition_id(sim: &Sim) -> PartitionId {
    let name = TopicPartition::new(A.0, A.1);
    sim.broker.metadata().partition_id(&name).unwrap()
}

#[test]
fn the_first_check_waits_for_the_initial_delay() {
    let mut sim = Sim::new(&[]);
    sim.create_topic("a", 1, &[]);
    let ancient = batch_of(BatchBuilder::new(Timestamp(1_726_000_000_000)), &["old"]);
    sim.produce(A, &ancient).unwrap();
    sim.crash();
    sim.advance(29_999);
    assert_eq!(bounds(&sim), (0, 1));
    sim.advance(1);
    assert_eq!(bounds(&sim), (1, 1));
}

#[test]
fn an_expired_last_segment_is_rolled_and_offsets_go_on() {
    let mut sim = start(&[("retention.ms", "1000")]);
    put(&sim, &["a=1", "b=1"]);
    sim.advance(1000);
    assert_eq!(bounds(&sim), (0, 2));
    settle(&sim);
    let left = ["00000000000000000002.log", "00000000000000000002.snapshot"];
    assert_eq!(
        files_in(&sim, DIRECTORY),
        [
            left[0],
            left[1],
            "leader-epoch-checkpoint",
            "partition.metadata"
        ]
    );
    let fetched = sim.fetch(A, 1, ReadUncommitted);
    assert_eq!(fetched.error_code, ErrorCode::OFFSET_OUT_OF_RANGE);
    sim.cut_power();
    assert_eq!(put(&sim, &["c=1"]), Offset(2));
    assert_eq!(layout(&sim), "2:c=1");
}

#[test]
fn a_young_segment_keeps_the_old_ones_after_it() {
    let sim = start(&[TINY_SEGMENTS, ("retention.ms", "5000")]);
    for age_ms in [9000, 0, 9000] {
        let batch = keyed(BatchBuilder::new(sim.now() - age_ms), &["k=v"]);
        sim.produce(A, &batch).unwrap();
    }
    settle(&sim);
    assert_eq!(bounds(&sim), (1, 3));
}

#[test]
fn records_with_no_timestamp_are_not_taken_for_ancient() {
    let sim = start(&[]);
    let batch = keyed(BatchBuilder::new(Timestamp::NONE), &["k=v"]);
    sim.produce(A, &batch).unwrap();
    settle(&sim);
    assert_eq!(bounds(&sim), (0, 1));
}

#[test]
fn retention_never_passes_the_high_watermark() {
    let sim = start(&[("retention.bytes", "0")]);
    let id = partition_id(&sim);
    let batch = keyed(BatchBuilder::new(sim.now()), &["k=v"]);
    // All three are handled before the sync's completion, which joins the mailbox after them.
    let broker = &sim.broker;
    broker.ask_partition(
        id,
        Append::of_coordinator(batch, crate::types::LeaderEpoch(0)),
    );
    broker.ask_partition(id, ApplyRetention);
    let mut refused = broker.ask_partition(id, partition::DeleteRecords(Some(Offset(1))));
    sim.advance(0);
    let refusal = refused.peek().unwrap().unwrap_err();
    assert_eq!(refusal.code, ErrorCode::OFFSET_OUT_OF_RANGE);
    assert_eq!(bounds(&sim), (0, 1));
    settle(&sim);
    assert_eq!(bounds(&sim), (1, 1));
}

#[test]
fn deleted_records_stay_deleted_after_a_power_cut() {
    for seed in 0..10 {
        let mut sim = Sim::with_seed(seed, &EAGER);
        sim.create_topic("a", 1, &[TINY_SEGMENTS]);
        for records in [["a=1", "b=1"], ["c=1", "d=1"], ["e=1", "f=1"]] {
            put(&sim, &records);
        }
        assert_eq!(delete_records(&sim, A, 3), Ok(3));
        sim.cut_power();
        assert_eq!(bounds(&sim), (3, 6));
        assert_eq!(
            sim.list_offset(A, Timestamp(0), ReadCommitted).offset,
            Offset(3)
        );
        settle(&sim);
        assert_eq!(offsets_of(&sim, ".log"), [2, 4]);
        assert_eq!(bounds(&sim), (3, 6));
    }
}

#[test]
fn delete_records_answers_as_kafka_does() {
    let sim = start(&[]);
    sim.create_topic("compacted", 1, &[("cleanup.policy", "compact")]);
    sim.writer("tx", TxnProtocol::V2);
    put(&sim, &["a=1", "b=1", "c=1"]);
    for (at, offset, answer) in [
        (A, 2, Ok(2)),
        (A, 1, Ok(2)),
        (A, 4, Err(ErrorCode::OFFSET_OUT_OF_RANGE)),
        (A, -2, Err(ErrorCode::OFFSET_OUT_OF_RANGE)),
        (A, -1, Ok(3)),
        (("a", 1), 0, Err(ErrorCode::UNKNOWN_TOPIC_OR_PARTITION)),
        (("compacted", 0), 0, Err(ErrorCode::POLICY_VIOLATION)),
        (
            ("__transaction_state", 0),
            0,
            Err(ErrorCode::INVALID_TOPIC_EXCEPTION),
        ),
    ] {
        assert_eq!(delete_records(&sim, at, offset), answer, "{at:?} {offset}");
    }
}

#[test]
fn a_start_beyond_a_lost_tail_hides_no_later_record() {
    let mut sim = start(&[]);
    put(&sim, &["a=1"]);
    write_file(&sim, "/data/log-start-offset-checkpoint", b"0\n1\na 0 5\n");
    sim.crash();
    put(&sim, &["b=1"]);
    assert_eq!(layout(&sim), "1:b=1");
}

#[test]
fn a_producer_continues_after_its_records_were_deleted() {
    for seed in 0..10 {
        let mut sim = Sim::with_seed(seed, &EAGER);
        sim.create_topic("a", 1, &[]);
        let send = |sim: &Sim, sequence| {
            let producer = Producer::new(ProducerId(7), ProducerEpoch(0));
            let builder = BatchBuilder::new(sim.now()).producer(producer, sequence);
            sim.produce(A, &keyed(builder, &["k=v"]))
        };
        assert_eq!(
            [send(&sim, 0), send(&sim, 1)],
            [Ok(Offset(0)), Ok(Offset(1))]
        );
        delete_records(&sim, A, -1).unwrap();
        settle(&sim);
        assert_eq!(offsets_of(&sim, ".log"), [2]);
        sim.cut_power();
        assert_eq!(send(&sim, 1), Ok(Offset(1)));
        assert_eq!(send(&sim, 5), Err(ErrorCode::OUT_OF_ORDER_SEQUENCE_NUMBER));
        assert_eq!(send(&sim, 2), Ok(Offset(2)));
    }
}

#[test]
fn a_transaction_whose_first_records_were_deleted_still_aborts() {
    let mut sim = start(&[TINY_SEGMENTS]);
    let mut writer = sim.writer("tx", TxnProtocol::V2);
    put_in_transaction(&sim, &mut writer, &["a=1"]);
    put_in_transaction(&sim, &mut writer, &["b=1"]);
    put(&sim, &["c=plain"]);
    delete_records(&sim, A, 1).unwrap();
    settle(&sim);
    sim.cut_power();
    assert_eq!(sim.fetch(A, 1, ReadCommitted).last_stable_offset, Offset(1));
    writer.end(&sim, TxnResult::Abort).unwrap();
    assert_eq!(sim.read_from(A, 1, ReadCommitted), ["plain"]);
}

#[test]
fn the_last_stable_offset_never_falls_below_the_start() {
    let sim = start(&[]);
    let mut writer = sim.writer("tx", TxnProtocol::V2);
    put_in_transaction(&sim, &mut writer, &["a=1", "b=1", "c=1"]);
    delete_records(&sim, A, 2).unwrap();
    let end = sim.list_offset(A, Timestamp(-1), ReadCommitted).offset;
    assert_eq!(end, Offset(2));
    let data = sim.fetch(A, end.0, ReadCommitted);
    assert_eq!(
        (data.error_code, data.last_stable_offset),
        (ErrorCode::NONE, end)
    );
    assert_eq!(data.records.size(), 0);
}

#[test]
fn a_search_by_time_goes_on_past_a_batch_whose_match_was_deleted() {
    let sim = start(&[]);
    let base = sim.now() - 1000;
    for times in [[90, 10], [20, 30], [40, 60]] {
        let mut builder = BatchBuilder::new(base);
        for (offset, time) in (0..).zip(times) {
            builder.push_record(&Record {
                offset: Offset(offset),
                timestamp: base + time,
                key: None,
                value: None,
                headers: &[0],
            });
        }
        sim.produce(A, &builder.finish()).unwrap();
    }
    delete_records(&sim, A, 1).unwrap();
    let find = |timestamp| sim.list_offset(A, timestamp, ReadCommitted).offset.0;
    assert_eq!([0, 15, 50, 61].map(|it| find(base + it)), [1, 2, 5, -1]);
    assert_eq!(find(Timestamp(-3)), 0);
}

#[test]
fn a_parked_reader_learns_at_its_deadline_that_its_records_are_gone() {
    let sim = start(&[]);
    put(&sim, &["a=1"]);
    let mut request = fetch_request(&[(A, 0)], ReadUncommitted);
    (request.min_bytes, request.max_wait_ms) = (1 << 20, 60_000);
    let (poll, began) = (sim.send(12, request), sim.now());
    sim.advance(0);
    delete_records(&sim, A, 1).unwrap();
    let data = sim
        .wait(poll)
        .unwrap()
        .responses
        .remove(0)
        .partitions
        .remove(0);
    assert_eq!(
        (data.error_code, sim.now()),
        (ErrorCode::OFFSET_OUT_OF_RANGE, began + 60_000)
    );
}

#[test]
fn a_reply_on_its_way_outlives_its_file() {
    for policy in [&[("retention.ms", "1")][..], &ALWAYS_COMPACT] {
        let sim = start(policy);
        put(&sim, &["a=1", "a=2"]);
        let before = read_file(&sim, "/data/a-0/00000000000000000000.log");
        let id = partition_id(&sim);
        let fetch = Fetch {
            offset: Offset(0),
            max_bytes: usize::MAX,
            isolation: ReadUncommitted,
            leader_epoch: LeaderEpoch::NONE,
            source: crate::partition::ReadFrom::Leader,
            last_fetched_epoch: LeaderEpoch::NONE,
            waiter: None,
            held_at: None,
        };
        let mut fetched = sim.broker.ask_partition(id, fetch);
        settle(&sim);
        assert!(!layout(&sim).contains("a=1"));
        let range = fetched.peek().unwrap().unwrap().slice.unwrap().range;
        assert_eq!(range.read().unwrap(), before);
    }
}

#[test]
fn a_trim_removes_whole_segments_whatever_the_policy() {
    let mut sim = start(&[TINY_SEGMENTS, ("cleanup.policy", "")]);
    for records in [["a=1", "b=1"], ["c=1", "d=1"], ["e=1", "f=1"]] {
        put(&sim, &records);
    }
    let id = partition_id(&sim);
    sim.broker.ask_partition(id, Trim(Offset(3)));
    sim.advance(0);
    sim.cut_power();
    assert_eq!(
        (bounds(&sim), offsets_of(&sim, ".log")),
        ((2, 6), vec![2, 4])
    );
}
