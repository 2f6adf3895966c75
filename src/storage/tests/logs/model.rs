//! Random histories against a model, while the broker dies in the middle of its tasks.

use std::collections::{BTreeMap, BTreeSet};

use fastrand::Rng;

use super::*;
use crate::broker::recover;
use crate::events::Events;
use crate::sim::client::{TIMEOUT_MS, delivered, fetch_request};
use crate::storage::{Disk, DiskFault};
use crate::types::Isolation::ReadCommitted;
use crate::types::TxnResult;

const SEEDS: u64 = 40;
const STEPS: usize = 60;
const DELETE_RETENTION_MS: i64 = 500;
const LEFTOVERS: [&str; 3] = [".cleaned", ".swap", ".deleted"];

#[derive(Clone, Copy, Debug, PartialEq)]
enum Fate {
    /// In the open transaction of this writer.
    Open(usize),
    Committed,
    Aborted,
}

#[derive(Debug)]
struct Written {
    key: u8,
    /// Empty for a tombstone.
    value: String,
    fate: Fate,
    time: Timestamp,
}

struct World {
    sim: Sim,
    rng: Rng,
    writers: Vec<Writer>,
    history: BTreeMap<i64, Written>,
    start: i64,
    /// Producer state outlives deleted records only in snapshots, so a run loses one or the other.
    deletes_records: bool,
    leftovers_seen: BTreeSet<&'static str>,
}

impl World {
    fn new(seed: u64) -> Self {
        let mut rng = Rng::with_seed(seed);
        let key_map = (
            "log.cleaner.dedupe.buffer.size",
            ["1", "10000"][rng.usize(..2)],
        );
        let sim = Sim::with_seed(seed, &[&EAGER[..], &[key_map]].concat());
        let settings = [
            ("cleanup.policy", "compact,delete"),
            ("internal.segment.bytes", &rng.u32(150..600).to_string()),
            ("index.interval.bytes", &rng.u32(..200).to_string()),
            ("min.cleanable.dirty.ratio", &(rng.f64() / 2.0).to_string()),
            ("max.compaction.lag.ms", &rng.u32(1..2000).to_string()),
            ("delete.retention.ms", &DELETE_RETENTION_MS.to_string()),
        ];
        sim.create_topic(A.0, 1, &settings);
        let protocols = [TxnProtocol::V1, TxnProtocol::V2].into_iter().cycle();
        let writer = |(id, protocol)| sim.writer(id, protocol);
        Self {
            writers: ["one", "two", "three"]
                .into_iter()
                .zip(protocols)
                .map(writer)
                .collect(),
            deletes_records: rng.bool(),
            sim,
            rng,
            history: BTreeMap::new(),
            start: 0,
            leftovers_seen: BTreeSet::new(),
        }
    }

    fn step(&mut self) {
        let writer = self.rng.usize(..self.writers.len());
        match self.rng.u8(..20) {
            0..5 => self.write(Fate::Committed),
            5..9 => self.write(Fate::Open(writer)),
            9..14 => self.end_transactions(|it, _| it == writer),
            14..17 => self.die(),
            17 => self.run_short(),
            18 => settle(&self.sim),
            _ if self.deletes_records => {
                let offset = self.rng.i64(0..=bounds(&self.sim).1 / 2);
                self.start = self.start.max(offset);
                assert_eq!(delete_records(&self.sim, A, offset), Ok(self.start));
            }
            _ => restart_without_caches(&mut self.sim),
        }
        let cutoff = self.sim.now() - i64::from(TIMEOUT_MS / 2);
        self.end_transactions(|_, written| written < cutoff);
        self.sim.advance(0);
    }

    fn write(&mut self, fate: Fate) {
        let (time, mut written, mut records) = (self.sim.now(), Vec::new(), Vec::new());
        for _ in 0..self.rng.u8(1..4) {
            let key = self.rng.u8(..10);
            let value = (self.rng.u8(..4) > 0).then(|| self.rng.u32(..).to_string());
            records.push(
                value
                    .as_ref()
                    .map_or(key.to_string(), |it| format!("{key}={it}")),
            );
            let value = value.unwrap_or_default();
            written.push(Written {
                key,
                value,
                fate,
                time,
            });
        }
        let records: Vec<_> = records.iter().map(String::as_str).collect();
        let base = match fate {
            Fate::Open(writer) => {
                put_in_transaction(&self.sim, &mut self.writers[writer], &records)
            }
            _ => put(&self.sim, &records),
        };
        self.history.extend((base.0..).zip(written));
    }

    fn end_transactions(&mut self, is_due: impl Fn(usize, Timestamp) -> bool) {
        for (index, writer) in self.writers.iter_mut().enumerate() {
            let open = self.history.values_mut();
            let open: Vec<_> = open.filter(|it| it.fate == Fate::Open(index)).collect();
            if open.iter().any(|it| is_due(index, it.time)) {
                let commits = self.rng.u8(..3) > 0;
                (writer.end(&self.sim, TxnResult::from_committed(commits))).unwrap();
                let fate = if commits {
                    Fate::Committed
                } else {
                    Fate::Aborted
                };
                open.into_iter().for_each(|it| it.fate = fate);
            }
        }
    }

    /// Dies after a random number of disk calls, and perhaps again while recovering from that.
    fn die(&mut self) {
        self.halt_after(90);
        settle(&self.sim);
        self.sim.file_system.heal();
        let is_left = |suffix: &&str| !offsets_of(&self.sim, suffix).is_empty();
        self.leftovers_seen
            .extend(LEFTOVERS.into_iter().filter(is_left));
        self.sim.scheduler.kill();
        while self.rng.bool() {
            if self.rng.bool() {
                self.sim.file_system = self.sim.file_system.after_power_cut(&mut self.rng);
            }
            self.halt_after(20);
            let (sim, rng) = (&self.sim, self.rng.fork());
            let disk = Disk::new(sim.file_system.clone(), 4);
            let _ = recover(sim.config.clone(), disk, Events::default(), rng, sim.now());
            sim.file_system.heal();
        }
        match self.rng.bool() {
            true => self.sim.cut_power(),
            false => self.sim.crash(),
        }
    }

    fn halt_after(&mut self, calls_max: u32) {
        let after = self.rng.u32(..calls_max);
        (self.sim.file_system).inject(DiskFault::Halt { after }, self.rng.fork());
    }

    /// Service must return with no restart.
    fn run_short(&mut self) {
        let percent = self.rng.u8(1..30);
        let shortage = match self.rng.bool() {
            true => DiskFault::FullDisk { percent },
            false => DiskFault::NoDescriptors { percent },
        };
        self.sim.file_system.inject(shortage, self.rng.fork());
        settle(&self.sim);
        self.sim.file_system.heal();
        settle(&self.sim);
    }

    /// Reads in small pieces, so that many fetches begin within a transaction.
    fn read_committed(&self, stable: i64) -> BTreeMap<i64, String> {
        let (mut position, mut found) = (self.start, BTreeMap::new());
        while position < stable {
            let mut request = fetch_request(&[(A, position)], ReadCommitted);
            request.max_bytes = 200;
            let data = self
                .sim
                .call(12, request)
                .responses
                .remove(0)
                .partitions
                .remove(0);
            let records = delivered(&data)
                .into_iter()
                .map(|(at, value)| (at.0, value));
            found.extend(records.filter(|(at, _)| *at >= position));
            position = (batches(&data).last().expect("progress"))
                .header
                .next_offset()
                .0;
        }
        found
    }

    fn check(&self) {
        let (start, end) = bounds(&self.sim);
        let mut open = self
            .history
            .iter()
            .filter(|it| matches!(it.1.fate, Fate::Open(_)));
        let stable = open.next().map_or(end, |(offset, _)| *offset).max(start);
        let listed = self.sim.list_offset(A, Timestamp(-1), ReadCommitted).offset;
        assert_eq!((start, listed.0), (self.start, stable));

        let read = self.read_committed(stable);
        for (offset, value) in &read {
            let written = &self.history[offset];
            assert_eq!(
                (written.fate, &written.value),
                (Fate::Committed, value),
                "at {offset}"
            );
        }
        let committed =
            || (self.history.range(start..stable)).filter(|it| it.1.fate == Fate::Committed);
        for (offset, gone) in committed().filter(|(offset, _)| !read.contains_key(offset)) {
            let mut of_key = committed().filter(|it| it.1.key == gone.key).map(|it| it.0);
            let is_replaced = of_key.clone().any(|later| later > offset);
            let is_spent_tombstone = gone.value.is_empty()
                && self.sim.now() >= gone.time + DELETE_RETENTION_MS
                && !of_key.any(|earlier| read.contains_key(earlier));
            assert!(
                is_replaced || is_spent_tombstone,
                "{gone:?} at {offset} is lost"
            );
        }
        let present = self.present_offsets();
        let untouched = self
            .history
            .range(stable..)
            .all(|it| present.contains(it.0));
        assert!(untouched, "a record past the last stable offset is lost");
    }

    fn present_offsets(&self) -> BTreeSet<i64> {
        let data = stored(&self.sim)
            .into_iter()
            .filter(|it| !it.header.is_control());
        let offsets = data.flat_map(|batch| records_of(&batch)).map(|it| it.0.0);
        offsets.filter(|offset| *offset >= self.start).collect()
    }

    /// Once the trouble ends, compaction finishes its work.
    fn finish(&mut self) {
        self.end_transactions(|_, _| true);
        set(&self.sim, "max.compaction.lag.ms", "1");
        settle(&self.sim);
        self.check();
        let mut keys = BTreeSet::new();
        for offset in self.present_offsets() {
            let written = &self.history[&offset];
            let is_needed = written.fate == Fate::Committed && keys.insert(written.key);
            assert!(is_needed, "{written:?} at {offset} should be gone");
        }
        self.sim.crash();
        for suffix in LEFTOVERS {
            assert_eq!(offsets_of(&self.sim, suffix), [0; 0], "{suffix}");
        }
    }
}

/// `COMPACTION_SEEDS` asks for a longer run.
#[test]
fn compaction_keeps_what_the_model_says_whenever_the_broker_dies() {
    let seeds = std::env::var("COMPACTION_SEEDS").map_or(SEEDS, |it| it.parse().unwrap());
    let mut leftovers_seen = BTreeSet::new();
    for seed in 0..seeds {
        println!("seed {seed}");
        let mut world = World::new(seed);
        for step in 0..STEPS {
            world.step();
            if step % 3 == 0 {
                world.check();
            }
        }
        world.finish();
        leftovers_seen.append(&mut world.leftovers_seen);
    }
    assert_eq!(
        leftovers_seen,
        LEFTOVERS.into(),
        "too few deaths fell within a swap"
    );
}
