//! Writes that stand in a partition's mailbox together.

use std::sync::Arc;

use parking_lot::Mutex;

use crate::broker::Broker;
use crate::partition::{Acks, Append, Appended, DescribePartition, Origin};
use crate::record::{Batch, BatchBuilder};
use crate::sim::Sim;
use crate::sim::client::{At, batch_of};
use crate::storage::{DiskFault, FileSystem};
use crate::types::{
    Answer, ErrorCode, Offset, PartitionId, Producer, ProducerEpoch, ProducerId, TopicPartition,
};

const A: At<'_> = ("a", 0);

/// Producers 0, 1 and 2 have written sequence 0.
fn start(settings: &[(&str, &str)]) -> Sim {
    let sim = Sim::new(settings);
    sim.create_topic("a", 1, &[]);
    for producer in 0..3 {
        sim.produce(A, &sequenced(&sim, producer, 0)).unwrap();
    }
    sim.advance(0);
    sim
}

fn sequenced(sim: &Sim, producer: i64, sequence: i32) -> Batch {
    let builder = BatchBuilder::new(sim.now());
    let builder = builder.producer(
        Producer::new(ProducerId(producer), ProducerEpoch(0)),
        sequence,
    );
    batch_of(builder, &[&format!("{producer}.{sequence}")])
}

fn id_of(sim: &Sim, topic: &str) -> PartitionId {
    let name = TopicPartition::new(topic, 0);
    sim.broker.metadata().partition_id(&name).unwrap()
}

fn post(sim: &Sim, topic: &str, batch: Batch) -> Answer<Appended> {
    let append = Append {
        batch,
        origin: Origin::Client,
        acks: Acks::All,
        defers_sync: false,
        guard: None,
    };
    sim.broker.ask_partition(id_of(sim, topic), append)
}

/// Each write is a producer and a sequence.
fn together(sim: &Sim, writes: &[(i64, i32)]) -> Vec<Result<i64, ErrorCode>> {
    let post = |(producer, sequence): &_| post(sim, "a", sequenced(sim, *producer, *sequence));
    let answers = Vec::from_iter(writes.iter().map(post));
    sim.advance(100);
    let outcomes = answers.into_iter().map(|mut it| it.peek().unwrap());
    (outcomes.map(|it| it.map(|it| it.base_offset.0).map_err(|it| it.code))).collect()
}

#[test]
fn they_share_a_system_call_and_survive_a_power_cut() {
    let mut sim = start(&[]);
    let trace = Arc::new(Mutex::new(String::new()));
    sim.file_system.trace_into(Some(trace.clone()));
    assert_eq!(together(&sim, &[(2, 1), (0, 1), (1, 1)]), [3, 4, 5].map(Ok));
    assert_eq!(trace.lock().matches("Write /data/a-0/").count(), 1);
    sim.cut_power();
    assert_eq!(sim.read_committed(A)[3..], ["2.1", "0.1", "1.1"]);
}

#[test]
fn each_is_checked_against_those_before_it() {
    let sim = start(&[("klamm.max.partition.producers", "4")]);
    let repeating = [(0, 1), (1, 1), (0, 1), (0, 2), (0, 4)];
    let gap = Err(ErrorCode::OUT_OF_ORDER_SEQUENCE_NUMBER);
    assert_eq!(
        together(&sim, &repeating),
        [Ok(3), Ok(4), Ok(3), Ok(5), gap]
    );
    let too_many = Err(ErrorCode::POLICY_VIOLATION);
    assert_eq!(together(&sim, &[(3, 0), (4, 0)]), [Ok(6), too_many]);
}

#[test]
fn a_full_disk_refuses_them_all_and_changes_nothing() {
    let sim = start(&[]);
    let writes = [(0, 1), (1, 1), (2, 1)];
    let full = DiskFault::FullDisk { percent: 100 };
    sim.file_system.inject(full, fastrand::Rng::with_seed(0));
    assert_eq!(
        together(&sim, &writes),
        [Err(ErrorCode::KAFKA_STORAGE_ERROR); 3]
    );
    sim.file_system.heal();
    assert_eq!(together(&sim, &writes), [3, 4, 5].map(Ok));
    assert_eq!(sim.read_committed(A)[3..], ["0.1", "1.1", "2.1"]);
}

#[test]
fn no_other_message_overtakes_them() {
    let sim = start(&[]);
    post(&sim, "a", sequenced(&sim, 0, 1));
    let mut described = sim
        .broker
        .ask_partition(id_of(&sim, "a"), DescribePartition);
    sim.advance(0);
    assert_eq!(described.peek().unwrap().unwrap().log_end_offset, Offset(4));
}

#[test]
fn segments_end_where_they_would_for_one_write_at_a_time() {
    let sim = Sim::new(&[]);
    let batch = batch_of(BatchBuilder::new(sim.now()), &[&"x".repeat(10_000)]);
    for topic in ["apart", "together"] {
        sim.create_topic(topic, 1, &[("segment.bytes", "1048576")]);
    }
    for _ in 0..250 {
        sim.produce(("apart", 0), &batch).unwrap();
    }
    for _ in 0..250 {
        post(&sim, "together", batch.clone());
    }
    sim.advance(100);
    let segments = |directory: &str| {
        let mut names = sim.file_system.list(directory.as_ref()).unwrap();
        names.retain(|name| name.ends_with(".log"));
        names
    };
    assert_eq!(segments("/data/apart-0").len(), 3);
    assert_eq!(segments("/data/together-0"), segments("/data/apart-0"));
    assert_eq!(sim.read_committed(("together", 0)).len(), 250);
}
