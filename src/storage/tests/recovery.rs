//! What a start makes of logs that a crash, a disk or a person has harmed.

use std::io::IoSlice;
use std::path::{Path, PathBuf};

use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use crate::record::BatchBuilder;
use crate::sim::Sim;
use crate::sim::client::{At, batch_of, produce_request};
use crate::storage::{Access, FileSystem};
use crate::types::Isolation::ReadUncommitted;
use crate::types::{ErrorCode, Offset, TxnProtocol, TxnResult};

const A: At<'_> = ("a", 0);
const DIRECTORY: &str = "/data/a-0";
const FIRST_SEGMENT: &str = "/data/a-0/00000000000000000000.log";

fn start(seed: u64, settings: &[(&str, &str)]) -> Sim {
    let sim = Sim::with_seed(seed, settings);
    sim.create_topic("a", 2, &[("segment.bytes", "1048576")]);
    sim
}

fn files_ending(sim: &Sim, suffix: &str) -> Vec<PathBuf> {
    let names = sim
        .file_system
        .list(DIRECTORY.as_ref())
        .unwrap()
        .into_iter();
    let matching = names.filter(|name| name.ends_with(suffix));
    matching
        .map(|name| Path::new(DIRECTORY).join(name))
        .collect()
}

fn read(sim: &Sim, path: impl AsRef<Path>) -> Vec<u8> {
    let file = sim.file_system.open(path.as_ref(), Access::Read).unwrap();
    let mut bytes = vec![0; file.size().unwrap() as usize];
    file.read_exact_at(&mut bytes, 0).unwrap();
    bytes
}

fn edit(sim: &Sim, path: impl AsRef<Path>, change: impl FnOnce(&mut Vec<u8>)) -> Vec<u8> {
    let mut bytes = read(sim, &path);
    change(&mut bytes);
    let file = sim.file_system.open(path.as_ref(), Access::Write).unwrap();
    file.truncate(0).unwrap();
    file.write_all_at(&mut [IoSlice::new(&bytes)], 0).unwrap();
    bytes
}

#[test]
fn a_torn_tail_is_cut_and_kept_aside() {
    // The journal would give back a write that was acknowledged.
    let mut sim = start(0, &[("klamm.journal.bytes", "0")]);
    sim.produce_values(A, &["whole"]);
    let whole_bytes = read(&sim, FIRST_SEGMENT).len();
    sim.produce_values(A, &["torn"]);
    let torn = edit(&sim, FIRST_SEGMENT, |bytes| bytes.truncate(bytes.len() - 3));
    sim.crash();
    assert_eq!(
        read(&sim, &files_ending(&sim, ".cut")[0]),
        torn[whole_bytes..]
    );
    assert_eq!(sim.produce_values(A, &["next"]), Offset(1));
    assert_eq!(sim.read_committed(A), ["whole", "next"]);
}

#[test]
fn damage_in_the_middle_takes_one_partition_offline_and_destroys_nothing() {
    // A small log is verified at the start, and a large one when it is read.
    for value_bytes in [10, 100_000] {
        let mut sim = start(0, &[]);
        for _ in 0..3 {
            sim.produce_values(A, &[&"x".repeat(value_bytes)]);
        }
        let mut writer = sim.writer("tx", TxnProtocol::V1);
        writer.write(&sim, A, "open").unwrap();
        sim.stop();
        let flip = |bytes: &mut Vec<u8>| bytes[2 * value_bytes + 120] ^= 1;
        let damaged = edit(&sim, FIRST_SEGMENT, flip);
        sim.crash();

        assert_eq!(
            sim.fetch(A, 0, ReadUncommitted).error_code,
            ErrorCode::KAFKA_STORAGE_ERROR
        );
        let batch = batch_of(BatchBuilder::new(sim.now()), &["refused"]);
        assert_eq!(sim.produce(A, &batch), Err(ErrorCode::KAFKA_STORAGE_ERROR));
        assert_eq!(sim.produce(("a", 1), &batch), Ok(Offset(0)));
        writer.end(&sim, TxnResult::Commit).unwrap();
        sim.advance(5000);
        assert_eq!(read(&sim, FIRST_SEGMENT), damaged);

        // The marker was owed all along, and lands once the file is mended.
        edit(&sim, FIRST_SEGMENT, flip);
        sim.crash();
        assert_eq!(sim.read_committed(A).last().unwrap(), "open");
    }
}

#[test]
fn without_its_recovery_point_a_damaged_log_is_cut_and_served() {
    let mut sim = start(0, &[]);
    for value in ["first", "damaged", "last"] {
        sim.produce_values(A, &[value]);
    }
    sim.stop();
    edit(&sim, FIRST_SEGMENT, |bytes| bytes[140] ^= 1);
    let checkpoint = "/data/recovery-point-offset-checkpoint";
    sim.file_system.remove_file(checkpoint.as_ref()).unwrap();
    sim.crash();
    assert_eq!(sim.read_committed(A), ["first"]);
    assert_eq!(files_ending(&sim, ".cut").len(), 1);
}

#[test]
fn an_index_that_a_start_has_shortened_survives_a_power_cut() {
    for seed in 0..30 {
        let mut sim = start(seed, &[]);
        let mut writer = sim.writer("tx", TxnProtocol::V2);
        writer.write(&sim, A, "aborted").unwrap();
        writer.end(&sim, TxnResult::Abort).unwrap();
        sim.stop();
        edit(&sim, &files_ending(&sim, ".txnindex")[0], |bytes| {
            bytes.extend([0; 7])
        });
        sim.crash();
        sim.cut_power();
        assert_eq!(sim.read_committed(A), [""; 0], "seed {seed}");
    }
}

#[test]
fn a_topic_created_again_inherits_nothing() {
    for seed in 0..20 {
        let mut sim = start(seed, &[]);
        sim.produce_values(A, &["old", "older"]);
        sim.stop();
        sim.crash();
        sim.delete_topic("a");
        sim.create_topic("a", 1, &[]);
        sim.produce_values(A, &["new"]);
        sim.cut_power();
        assert_eq!(sim.read_committed(A), ["new"], "seed {seed}");
    }
}

#[test]
fn new_partitions_spread_over_the_log_directories() {
    let mut sim = start(0, &[("log.dirs", "/one,/two")]);
    sim.produce_values(A, &["here"]);
    sim.produce_values(("a", 1), &["there"]);
    sim.cut_power();
    for directory in ["/one", "/two"] {
        let names = sim.file_system.list(directory.as_ref()).unwrap();
        assert_eq!(names.iter().filter(|it| it.starts_with("a-")).count(), 1);
    }
    assert_eq!(sim.read_committed(("a", 1)), ["there"]);
}

#[derive(Clone, Debug)]
enum Step {
    Produce(usize),
    Transact(usize, TxnResult),
    /// Leaves a write in flight, unacknowledged, when the power goes.
    CutPower(usize),
    Crash,
    Stop,
    /// After a clean stop, removes or garbles the n-th cache file.
    Spoil(usize, bool),
}

fn step() -> impl Strategy<Value = Step> {
    let size = prop_oneof![1..5000_usize, 200_000..500_000_usize];
    prop_oneof![
        3 => size.clone().prop_map(Step::Produce),
        4 => (size, any::<bool>()).prop_map(|(size, it)| Step::Transact(size, TxnResult::from_committed(it))),
        2 => (0..30_usize).prop_map(Step::CutPower),
        1 => Just(Step::Crash),
        1 => Just(Step::Stop),
        2 => (any::<usize>(), any::<bool>()).prop_map(|(nth, removes)| Step::Spoil(nth, removes)),
    ]
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 48,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn what_was_acknowledged_survives(seed: u64, steps in prop::collection::vec(step(), 1..30)) {
        let mut sim = start(seed, &[]);
        let mut writer = sim.writer("tx", TxnProtocol::V2);
        let mut expected = Vec::new();
        for (index, step) in steps.into_iter().enumerate() {
            let value = |size: usize| format!("{index}{}", " ".repeat(size));
            match step {
                Step::Produce(size) => {
                    sim.produce_values(A, &[&value(size)]);
                    expected.push(index.to_string());
                }
                Step::Transact(size, result) => {
                    writer.write(&sim, A, &value(size)).unwrap();
                    writer.end(&sim, result).unwrap();
                    expected.extend((result == TxnResult::Commit).then(|| index.to_string()));
                }
                Step::CutPower(turns) => {
                    let batch = batch_of(BatchBuilder::new(sim.now()), &[&" ".repeat(400_000)]);
                    sim.send(9, produce_request(None, A, batch.to_bytes()));
                    (0..turns).for_each(|_| _ = sim.step());
                    sim.cut_power();
                }
                Step::Crash => sim.crash(),
                Step::Stop => {
                    sim.stop();
                    sim.cut_power();
                }
                Step::Spoil(nth, removes) => {
                    sim.stop();
                    let caches = [files_ending(&sim, "index"), files_ending(&sim, "snapshot")].concat();
                    match caches.get(nth % caches.len().max(1)) {
                        Some(path) if removes => sim.file_system.remove_file(path).unwrap(),
                        Some(path) => drop(edit(&sim, path, |bytes| bytes.extend([0; 7]))),
                        None => {}
                    }
                    sim.crash();
                }
            }
        }
        let values = sim.read_committed(A);
        let numbers = values.iter().map(|it| it.trim_end()).filter(|it| !it.is_empty());
        prop_assert_eq!(numbers.collect::<Vec<_>>(), expected);
        prop_assert!(sim.is_stable(A));
    }
}
