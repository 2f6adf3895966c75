//! Files as Kafka leaves them, and as it needs them back.

use super::*;
use crate::broker::Broker;
use crate::partition::{Assignment, Flush, Reconfigure};
use crate::storage::DiskFault;
use crate::types::LeaderEpoch;

const EPOCHS: &str = "/data/a-0/leader-epoch-checkpoint";

fn segment(offset: i64, extension: &str) -> String {
    format!("{DIRECTORY}/{offset:020}.{extension}")
}

fn pad(sim: &Sim, path: &str) {
    let file = sim.file_system.open(path.as_ref(), Access::Write).unwrap();
    file.truncate(3 << 20).unwrap();
}

fn put_in_epoch(sim: &Sim, epoch: i32) {
    let topic = sim.broker.metadata().topic(A.0).unwrap().clone();
    let change = Reconfigure(Assignment {
        leader_epoch: LeaderEpoch(epoch),
        ..Assignment::all_of(&topic, 1).next().unwrap()
    });
    (sim.broker).ask_partition(topic.partition_id(0).unwrap(), change);
    put(sim, &["a=1"]);
}

fn epochs(sim: &Sim) -> String {
    String::from_utf8(read_file(sim, EPOCHS)).unwrap()
}

#[test]
fn a_new_epoch_is_added_to_kafkas_file() {
    let mut sim = start(&[]);
    put_in_epoch(&sim, 0);
    // Kafka also lists an epoch in which nothing was written.
    write_file(&sim, EPOCHS, b"0\n2\n0 0\n2 1\n");
    sim.crash();
    [4, 4, 6].into_iter().for_each(|it| put_in_epoch(&sim, it));
    assert_eq!(epochs(&sim), "0\n3\n0 0\n4 1\n6 3\n");
}

#[test]
fn a_file_of_epochs_that_is_behind_ahead_torn_or_missing_is_mended() {
    let found: [Option<&[u8]>; 5] = [
        Some(b"0\n1\n0 0\n"),
        Some(b"0\n4\n0 0\n2 1\n5 3\n7 9\n"),
        Some(b"0\n3\n0 0\n2"),
        Some(b""),
        None,
    ];
    for text in found {
        let mut sim = start(&[TINY_SEGMENTS]);
        [0, 2, 2, 5]
            .into_iter()
            .for_each(|it| put_in_epoch(&sim, it));
        sim.stop();
        let written = epochs(&sim);
        assert_eq!(written, "0\n3\n0 0\n2 1\n5 3\n");
        match text {
            Some(text) => write_file(&sim, EPOCHS, text),
            None => sim.file_system.remove_file(EPOCHS.as_ref()).unwrap(),
        }
        sim.crash();
        sim.stop();
        assert_eq!(epochs(&sim), written);
    }
}

#[test]
fn a_full_disk_only_puts_off_the_file_of_epochs() {
    let mut sim = start(&[TINY_SEGMENTS]);
    [0, 0].into_iter().for_each(|it| put_in_epoch(&sim, it));
    sim.stop();
    sim.file_system.remove_file(EPOCHS.as_ref()).unwrap();
    sim.crash();
    (sim.file_system).inject(DiskFault::FullDisk { percent: 100 }, sim.rng.fork());
    let id = sim.broker.metadata().topic(A.0).unwrap().partition_id(0);
    let flushed = (sim.broker).ask_partition(id.unwrap(), Flush { replay_bytes: 0 });
    assert_eq!(sim.wait(sim.scheduler.spawn(flushed)), Ok(()));
    sim.file_system.heal();
    sim.produce_values(A, &["a"]);
    sim.stop();
    assert_eq!(epochs(&sim), "0\n1\n0 0\n");
}

#[test]
fn preallocated_zeros_are_dropped_and_not_kept_aside() {
    for padded in 0..3 {
        let mut sim = start(&[TINY_SEGMENTS]);
        for record in ["a=1", "b=2", "c=3"] {
            put(&sim, &[record]);
        }
        sim.stop();
        let whole = read_file(&sim, segment(padded, "log"));
        for extension in ["log", "index", "timeindex"] {
            pad(&sim, &segment(padded, extension));
        }
        sim.crash();
        assert_eq!(read_file(&sim, segment(padded, "log")), whole);
        assert_eq!(offsets_of(&sim, ".cut"), [0; 0]);
        put(&sim, &["d=4"]);
        assert_eq!(layout(&sim), "0:a=1 1:b=2 2:c=3 3:d=4");
    }
}

#[test]
fn a_torn_batch_before_preallocated_zeros_is_kept_aside() {
    let mut sim = start(&[]);
    put(&sim, &["a=1"]);
    let (path, torn) = (segment(0, "log"), [7; 30]);
    write_file(&sim, &path, &[&read_file(&sim, &path)[..], &torn].concat());
    pad(&sim, &path);
    sim.crash();
    assert!(read_file(&sim, segment(1, "1.cut")).starts_with(&torn));
    assert_eq!(layout(&sim), "0:a=1");
}

#[test]
fn zeros_in_place_of_synced_records_are_damage() {
    let mut sim = start(&[]);
    put(&sim, &["a=1"]);
    sim.stop();
    write_file(&sim, segment(0, "log"), &[0; 200]);
    sim.file_system
        .remove_file(segment(1, "snapshot").as_ref())
        .unwrap();
    sim.crash();
    let fetched = sim.fetch(A, 0, ReadUncommitted);
    assert_eq!(fetched.error_code, ErrorCode::KAFKA_STORAGE_ERROR);
    assert_eq!(read_file(&sim, segment(0, "log")), [0; 200]);
}
