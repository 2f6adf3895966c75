//! A partition that loses its leadership, is truncated while the broker runs, and leads again.

use crate::broker::Broker;
use crate::partition::{DescribePartition, FetchPosition, Truncate};
use crate::record::{Batch, BatchBuilder};
use crate::sim::Sim;
use crate::sim::client::{At, batch_of};
use crate::storage::DiskFault;
use crate::types::{
    Answer, ErrorCode, LeaderEpoch, Offset, Producer, ProducerEpoch, ProducerId, TxnProtocol,
    TxnResult,
};

const A: At<'_> = ("a", 0);
const OTHER: At<'_> = ("a", 1);
const OLD: [&str; 6] = ["0", "1", "2", "3", "4", "5"];

fn sequenced(sim: &Sim, sequence: i32, value: &str) -> Batch {
    let producer = Producer::new(ProducerId(500), ProducerEpoch(0));
    batch_of(
        BatchBuilder::new(sim.now()).producer(producer, sequence),
        &[value],
    )
}

/// By the seed, the records are only in the journal or also in segments, snapshots and checkpoints.
fn start(seed: u64) -> Sim {
    let settings = [
        ("log.roll.ms", ["15", "600000"][seed as usize % 2]),
        (
            "log.flush.offset.checkpoint.interval.ms",
            ["25", "600000"][seed as usize / 2 % 2],
        ),
        (
            "klamm.journal.bytes",
            ["800", "100000"][seed as usize / 4 % 2],
        ),
    ];
    let sim = Sim::with_seed(seed, &settings);
    sim.create_topic("a", 2, &[]);
    for (sequence, value) in (0..).zip(OLD) {
        sim.produce(A, &sequenced(&sim, sequence, value)).unwrap();
        sim.produce_values(OTHER, &[value]);
        sim.advance(10);
    }
    sim.change_leader(A, None);
    sim
}

fn truncate(sim: &Sim, offset: i64) -> Answer<FetchPosition> {
    let leader_epoch = sim.broker.metadata().topic("a").unwrap().partitions[0].leader_epoch;
    let truncate = Truncate {
        leader_epoch,
        shared_epoch: LeaderEpoch(0),
        offset: Offset(offset),
    };
    sim.broker.ask_partition(sim.partition_id(A), truncate)
}

#[test]
fn a_power_cut_brings_no_truncated_batch_back() {
    for seed in 0..112 {
        let (mut sim, kept) = (start(seed), seed as usize / 8 % 7);
        let has_cut = sim.run(truncate(&sim, kept as i64)).is_ok();
        assert_eq!(has_cut, kept < OLD.len());
        let mut expected = OLD[..kept].to_vec();
        if seed >= 56 {
            sim.change_leader(A, Some(1));
            assert_eq!(sim.produce_values(A, &["new"]), Offset(kept as i64));
            expected.push("new");
        }
        sim.cut_power();
        assert_eq!(sim.read_committed(A), expected, "seed {seed}");
        assert_eq!(sim.read_committed(OTHER), OLD, "seed {seed}");
    }
}

#[test]
fn a_power_cut_in_mid_truncation_takes_nothing_that_was_to_stay() {
    for seed in 0..320 {
        let mut sim = start(seed);
        let after = seed as u32 / 8;
        (sim.file_system).inject(DiskFault::Halt { after }, fastrand::Rng::with_seed(seed));
        let is_done = sim.run(truncate(&sim, 3)).is_ok();
        sim.cut_power();
        let found = sim.read_committed(A);
        assert!(
            found == OLD[..found.len()] && found.len() >= 3,
            "seed {seed}: {found:?}"
        );
        assert!(!is_done || found.len() == 3, "seed {seed}: {found:?}");
    }
}

#[test]
fn producer_state_is_that_of_the_batches_that_remain() {
    for seed in 0..8 {
        let sim = start(seed);
        sim.run(truncate(&sim, 3)).unwrap();
        sim.change_leader(A, Some(1));
        let produce = |sequence| sim.produce(A, &sequenced(&sim, sequence, "again"));
        assert_eq!(produce(6), Err(ErrorCode::OUT_OF_ORDER_SEQUENCE_NUMBER));
        assert_eq!([produce(2), produce(3)], [Ok(Offset(2)), Ok(Offset(3))]);
        assert_eq!(sim.read_committed(A), ["0", "1", "2", "again"]);
    }
}

#[test]
fn a_transaction_whose_marker_is_truncated_is_open_again() {
    let sim = Sim::new(&[]);
    sim.create_topic("a", 1, &[]);
    sim.produce_values(A, &["before"]);
    let mut writer = sim.writer("tx", TxnProtocol::V1);
    writer.write(&sim, A, "aborted").unwrap();
    writer.end(&sim, TxnResult::Abort).unwrap();
    assert!(sim.is_stable(A));
    sim.change_leader(A, None);
    sim.run(truncate(&sim, 2)).unwrap();
    let described = sim.run(
        sim.broker
            .ask_partition(sim.partition_id(A), DescribePartition),
    );
    let offsets = described.map(|it| [it.last_stable_offset, it.high_watermark, it.log_end_offset]);
    assert_eq!(offsets, Ok([1, 2, 2].map(Offset)));

    sim.change_leader(A, Some(1));
    writer.write(&sim, A, "second").unwrap();
    writer.end(&sim, TxnResult::Commit).unwrap();
    assert_eq!(sim.read_committed(A), ["before", "aborted", "second"]);
}

#[test]
fn only_the_leader_takes_writes_and_only_a_follower_is_truncated() {
    let sim = start(0);
    let not_leader = ErrorCode::NOT_LEADER_OR_FOLLOWER;
    assert_eq!(sim.produce(A, &sequenced(&sim, 6, "6")), Err(not_leader));
    let stale = Truncate {
        leader_epoch: LeaderEpoch(0),
        shared_epoch: LeaderEpoch(0),
        offset: Offset(0),
    };
    let stale = sim.run(sim.broker.ask_partition(sim.partition_id(A), stale));
    sim.change_leader(A, Some(1));
    for refused in [stale, sim.run(truncate(&sim, 0))] {
        assert_eq!(refused, Err(ErrorCode::FENCED_LEADER_EPOCH.into()));
    }
    assert_eq!(sim.read_committed(A), OLD);
}
