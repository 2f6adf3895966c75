//! Shortages, and crashes at awkward moments.

use std::io::IoSlice;

use crate::coordinator::group::tests::offset_requests::{commit, send_offset, stable_offset};
use crate::protocol::messages::create_topics::*;
use crate::protocol::messages::delete_topics::*;
use crate::record::BatchBuilder;
use crate::sim::Sim;
use crate::sim::client::{At, batch_of};
use crate::storage::{Access, DiskFault, FileSystem};
use crate::types::{ErrorCode, TxnProtocol, TxnResult};

const A: At<'_> = ("a", 0);
const SHORTAGES: [DiskFault; 2] = [
    DiskFault::FullDisk { percent: 100 },
    DiskFault::NoDescriptors { percent: 100 },
];

fn start(seed: u64) -> Sim {
    let sim = Sim::with_seed(seed, &[("offsets.topic.num.partitions", "1")]);
    sim.create_topic("a", 1, &[]);
    sim
}

fn inject(sim: &Sim, trouble: DiskFault) {
    sim.file_system.inject(trouble, fastrand::Rng::with_seed(0));
}

pub fn creation_of(name: &str) -> CreateTopicsRequest {
    CreateTopicsRequest {
        topics: vec![CreatableTopic {
            name: name.into(),
            num_partitions: 1,
            replication_factor: 1,
            ..Default::default()
        }],
        ..Default::default()
    }
}

#[test]
fn a_topic_created_during_a_shortage_serves_once_that_is_over() {
    for shortage in SHORTAGES {
        let sim = start(0);
        inject(&sim, shortage);
        let created = sim.send(7, creation_of("b"));
        sim.advance(1000);
        sim.file_system.heal();
        let result = sim.wait(created).unwrap().topics.remove(0);
        assert_eq!(result.error_code, ErrorCode::NONE, "{shortage:?}");
        sim.advance(1000);
        sim.produce_values(("b", 0), &["first"]);
    }
}

#[test]
fn groups_serve_again_after_a_full_disk() {
    let sim = start(0);
    let mut writer = sim.writer("tx", TxnProtocol::V2);
    send_offset(&sim, &writer, 1);
    writer.end(&sim, TxnResult::Commit).unwrap();
    inject(&sim, DiskFault::FullDisk { percent: 100 });
    sim.advance(1000);
    sim.file_system.heal();
    sim.advance(1000);
    assert_eq!(stable_offset(&sim), Ok(1));
    assert_eq!(commit(&sim, 9, &[A], 2), [ErrorCode::NONE]);
}

#[test]
fn a_topic_created_again_inherits_nothing_wherever_the_broker_dies() {
    for seed in 0..200 {
        let mut sim = start(seed);
        sim.produce_values(A, &["old"]);
        sim.stop();
        sim.crash();
        inject(
            &sim,
            DiskFault::Halt {
                after: seed as u32 % 25,
            },
        );
        let deletion = DeleteTopicsRequest {
            topic_names: vec!["a".into()],
            ..Default::default()
        };
        sim.send(5, deletion.clone());
        sim.advance(0);
        let is_deleted = !sim.file_system.is_halted();
        sim.send(7, creation_of("a"));
        sim.advance(0);
        sim.cut_power();

        if !is_deleted {
            sim.call(5, deletion);
        }
        sim.call(7, creation_of("a"));
        sim.produce_values(A, &["new"]);
        assert_eq!(sim.read_committed(A), ["new"], "seed {seed}");
    }
}

#[test]
fn zeros_in_the_transaction_index_abort_nothing() {
    let mut sim = start(0);
    let mut writer = sim.writer("tx", TxnProtocol::V1);
    writer.write(&sim, A, "committed").unwrap();
    writer.end(&sim, TxnResult::Commit).unwrap();
    sim.advance(0);
    sim.stop();
    // As if the file had grown by an entry whose bytes never reached the disk.
    let path = "/data/a-0/00000000000000000000.txnindex".as_ref();
    let index = sim.file_system.open(path, Access::Write).unwrap();
    (index.write_all_at(&mut [IoSlice::new(&[0; 34])], 0)).unwrap();
    sim.crash();
    assert_eq!(sim.read_committed(A), ["committed"]);
}

#[test]
fn a_write_that_was_undone_stays_out_of_a_closed_segment() {
    for seed in 0..40 {
        let mut sim = Sim::with_seed(seed, &[("log.roll.ms", "1000")]);
        sim.create_topic("a", 1, &[]);
        sim.produce_values(A, &["first"]);
        // Its snapshot spares the roll a sync of the segment.
        sim.stop();
        sim.crash();
        let full = DiskFault::FullDisk { percent: 100 };
        (sim.file_system).inject(full, fastrand::Rng::with_seed(seed));
        let batch = batch_of(BatchBuilder::new(sim.now()), &["refused"]);
        assert_eq!(sim.produce(A, &batch), Err(ErrorCode::KAFKA_STORAGE_ERROR));
        sim.file_system.heal();
        sim.advance(2000);
        sim.produce_values(A, &["second"]);
        sim.cut_power();
        assert_eq!(sim.read_committed(A), ["first", "second"], "seed {seed}");
    }
}
