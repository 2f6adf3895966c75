//! A power cut that follows another fault, with or without a start in between.

use super::bad_disk::creation_of;
use crate::broker::Broker;
use crate::record::BatchBuilder;
use crate::sim::Sim;
use crate::sim::client::{At, batch_of, produce_request};
use crate::storage::{Access, DiskFault, FileSystem};
use crate::types::ErrorCode;

const A: At<'_> = ("a", 0);
const METADATA_DIRECTORY: &str = "/data/__cluster_metadata-0";
const METADATA_SEGMENT: &str = "/data/__cluster_metadata-0/00000000000000000000.log";
const REFUSED: &str = "refused";

fn start(seed: u64, settings: &[(&str, &str)]) -> Sim {
    let sim = Sim::with_seed(seed, settings);
    sim.create_topic("a", 1, &[]);
    sim
}

fn inject(sim: &mut Sim, trouble: DiskFault) {
    sim.file_system.inject(trouble, sim.rng.fork());
}

fn send(sim: &Sim, value: &str) {
    let batch = batch_of(BatchBuilder::new(sim.now()), &[value]);
    sim.send(9, produce_request(None, A, batch.to_bytes()));
}

fn kill(sim: &mut Sim) {
    sim.advance(0);
    sim.file_system.heal();
    sim.crash();
}

/// A write that got no answer, or an error, may have been stored or not.
fn acknowledged(sim: &Sim) -> Vec<String> {
    let mut values = sim.read_committed(A);
    values.retain(|value| !value.starts_with(REFUSED));
    values
}

#[test]
fn a_topic_created_again_adopts_no_directory_that_lost_its_id() {
    for seed in 0..40 {
        let mut sim = start(seed, &[("klamm.durability", "process")]);
        sim.produce_values(A, &["old"]);
        let first_life = sim.broker.metadata().topic("a").unwrap().id;
        // Each record is written, and the directory's rename after it fails.
        inject(&mut sim, DiskFault::FailedWrite { after: 1 });
        sim.delete_topic("a");
        inject(&mut sim, DiskFault::Halt { after: 1 });
        sim.send(7, creation_of("a"));
        sim.advance(0);
        sim.file_system.heal();
        // The kernel happens to write these back before the old directory's files.
        for path in ["/data", METADATA_DIRECTORY, METADATA_SEGMENT] {
            let file = sim.file_system.open(path.as_ref(), Access::Read).unwrap();
            file.sync().unwrap();
        }
        sim.cut_power();
        assert_ne!(sim.broker.metadata().topic("a").unwrap().id, first_life);
        assert_eq!(sim.read_committed(A), [""; 0], "seed {seed}");
    }
}

#[test]
fn a_log_that_was_synced_outlives_its_id_file() {
    let mut sim = start(0, &[]);
    sim.produce_values(A, &["kept"]);
    sim.stop();
    let id_file = "/data/a-0/partition.metadata".as_ref();
    sim.file_system.remove_file(id_file).unwrap();
    sim.crash();
    sim.cut_power();
    assert_eq!(sim.read_committed(A), ["kept"]);
}

/// Returns after a start that finds nothing to replay, and so nothing to sync.
fn killed_while_undoing_a_write(seed: u64) -> Sim {
    let mut sim = start(seed, &[("log.roll.ms", "1000")]);
    sim.produce_values(A, &["first"]);
    sim.stop();
    sim.crash();
    let after = 2 + seed as u32 % 2;
    inject(&mut sim, DiskFault::FullDisk { percent: 100 });
    inject(&mut sim, DiskFault::Halt { after });
    (0..8).for_each(|_| send(&sim, REFUSED));
    kill(&mut sim);
    sim
}

#[test]
fn an_undone_write_survives_no_kill_roll_and_power_cut() {
    for seed in 0..120 {
        let mut sim = killed_while_undoing_a_write(seed);
        sim.advance(2000);
        // The roll may be cut short too, and the start after it may record later offsets as synced.
        let after = seed as u32 / 2 % 8;
        inject(&mut sim, DiskFault::Halt { after });
        send(&sim, REFUSED);
        match seed % 3 {
            0 => kill(&mut sim),
            _ => sim.advance(0),
        }
        sim.cut_power();
        sim.produce_values(A, &["second"]);
        assert_eq!(acknowledged(&sim), ["first", "second"], "seed {seed}");
    }
}

#[test]
fn an_undone_write_does_not_take_the_place_of_a_journaled_one() {
    for seed in 0..120 {
        let mut sim = killed_while_undoing_a_write(seed);
        sim.produce_values(A, &["second"]);
        sim.cut_power();
        assert_eq!(acknowledged(&sim), ["first", "second"], "seed {seed}");
    }
}

#[test]
fn a_start_after_a_failed_sync_does_not_trust_the_page_cache() {
    for seed in 0..20 {
        let mut sim = start(seed, &[]);
        sim.produce_values(A, &["in place"]);
        sim.produce_values(A, &["journaled"]);
        inject(&mut sim, DiskFault::FailedSync { after: 0 });
        let bulk = REFUSED.repeat(10_000);
        let batch = batch_of(BatchBuilder::new(sim.now()), &[&bulk]);
        assert_eq!(sim.produce(A, &batch), Err(ErrorCode::KAFKA_STORAGE_ERROR));
        kill(&mut sim);
        sim.produce_values(A, &["later"]);
        sim.cut_power();
        let values = ["in place", "journaled", "later"];
        assert_eq!(acknowledged(&sim), values, "seed {seed}");
    }
}

#[test]
fn a_logs_first_sync_may_fail_at_any_file() {
    for seed in 0..40 {
        let mut sim = start(seed, &[]);
        let after = seed as u32 % 4;
        inject(&mut sim, DiskFault::FailedSync { after });
        send(&sim, REFUSED);
        kill(&mut sim);
        sim.produce_values(A, &["later"]);
        sim.cut_power();
        assert_eq!(acknowledged(&sim), ["later"], "seed {seed}");
    }
}
