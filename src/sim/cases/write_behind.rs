//! `process` mode's wide transactions, which reach the journal before the segments.

use std::sync::Arc;

use parking_lot::Mutex;

use crate::sim::Sim;
use crate::sim::client::{At, Writer};
use crate::storage::{FileSystem, Trouble};
use crate::types::{ErrorCode, Isolation, Timestamp, TxnProtocol, TxnResult};

const JOURNAL: &str = "/data/klamm.journal.behind";
const LAG_MS: i64 = 100;
const PARTITIONS: usize = 4;
const ALL: [At<'_>; PARTITIONS] = [("a", 0), ("a", 1), ("a", 2), ("a", 3)];
const ACCEPTED: [ErrorCode; PARTITIONS] = [ErrorCode::NONE; PARTITIONS];

/// Every segment has the record "first", since an empty file has no block for a tail to stay in.
fn start(settings: &[(&str, &str)]) -> (Sim, Writer) {
    let defaults = [
        ("klamm.durability", "process"),
        ("klamm.write.behind.min.partitions", "4"),
    ];
    let sim = Sim::new(&[&defaults, settings].concat());
    create_topic(&sim);
    let writer = sim.writer("shop", TxnProtocol::V2);
    (sim, writer)
}

fn create_topic(sim: &Sim) {
    sim.create_topic("a", PARTITIONS as i32, &[]);
    for at in ALL {
        sim.produce_values(at, &["first"]);
    }
}

/// One request, with the first batch of a transaction for each of `places`.
fn write(sim: &Sim, writer: &Writer, places: &[At<'_>], value: &str) -> Vec<ErrorCode> {
    let mut requests = (places.iter()).map(|at| writer.produce_request(sim, *at, value));
    let mut request = requests.next().unwrap();
    (request.topic_data).extend(requests.flat_map(|it| it.topic_data));
    let topics = sim.call(12, request).responses;
    let results = topics.iter().flat_map(|it| &it.partition_responses);
    results.map(|it| it.error_code).collect()
}

fn commit(sim: &Sim, writer: &mut Writer, value: &str) {
    assert_eq!(write(sim, writer, &ALL, value), ACCEPTED);
    writer.end(sim, TxnResult::Commit).unwrap();
    sim.advance(0);
}

fn has_journal(sim: &Sim) -> bool {
    sim.file_system.size(JOURNAL.as_ref()).is_ok()
}

/// How many writes the topic's segments got, and how many the journal.
fn writes_during(sim: &Sim, work: impl FnOnce()) -> (usize, usize) {
    let trace = Arc::new(Mutex::new(String::new()));
    sim.file_system.trace_into(Some(trace.clone()));
    work();
    let count = |path| trace.lock().matches(&format!("Write {path}")).count();
    (count("/data/a-"), count(JOURNAL))
}

fn assert_all_hold(sim: &Sim, values: &[&str]) {
    for at in ALL {
        assert!(sim.is_stable(at));
        assert_eq!(sim.read_committed(at), values);
    }
}

fn afflict(sim: &Sim, trouble: Trouble) {
    (sim.file_system).afflict(trouble, fastrand::Rng::with_seed(0));
}

#[test]
fn data_and_markers_take_one_write_each_and_the_segments_follow() {
    let (mut sim, mut writer) = start(&[]);
    for value in ["second", "third"] {
        let writes = writes_during(&sim, || commit(&sim, &mut writer, value));
        assert_eq!(writes, (0, 2));
    }
    assert_eq!(writes_during(&sim, || sim.advance(LAG_MS)), (PARTITIONS, 0));
    assert!(!has_journal(&sim));
    sim.crash();
    assert_all_hold(&sim, &["first", "second", "third"]);
}

#[test]
fn other_writes_go_straight_to_their_segments() {
    let is_through = |sim: &Sim, writer: &mut Writer| {
        let writes = writes_during(sim, || commit(sim, writer, "second"));
        writes.0 >= 2 * PARTITIONS && writes.1 == 0
    };
    for setting in [
        ("klamm.durability", "sync"),
        ("klamm.write.behind.min.partitions", "5"),
        ("klamm.write.behind.ms", "0"),
        ("klamm.journal.bytes", "0"),
        (
            "klamm.faults.rules",
            "before-prepare pause transactional-id=other",
        ),
    ] {
        let (sim, mut writer) = start(&[("klamm.faults.enable", "true"), setting]);
        assert!(is_through(&sim, &mut writer), "{setting:?}");
    }
    let (sim, _) = start(&[("klamm.write.behind.min.partitions", "1")]);
    let plain = || _ = sim.produce_values(ALL[0], &["plain"]);
    assert_eq!(writes_during(&sim, plain), (1, 0));
}

#[test]
fn a_start_after_a_kill_restores_the_segments() {
    let (mut sim, mut writer) = start(&[]);
    commit(&sim, &mut writer, "second");
    assert_eq!(write(&sim, &writer, &ALL, "third"), ACCEPTED);
    assert!(has_journal(&sim));
    sim.crash();
    assert!(!has_journal(&sim));
    writer.end(&sim, TxnResult::Commit).unwrap();
    assert_all_hold(&sim, &["first", "second", "third"]);
}

#[test]
fn a_clean_stop_leaves_the_segments_whole() {
    let (mut sim, mut writer) = start(&[]);
    commit(&sim, &mut writer, "second");
    sim.stop();
    assert!(!has_journal(&sim));
    sim.cut_power();
    assert_all_hold(&sim, &["first", "second"]);
}

#[test]
fn a_reader_or_another_write_brings_its_segment_up_to_date() {
    let (sim, mut writer) = start(&[]);
    commit(&sim, &mut writer, "second");
    let read = || assert_eq!(sim.read_committed(ALL[0]), ["first", "second"]);
    assert_eq!(writes_during(&sim, read), (1, 0));
    let plain = || _ = sim.produce_values(ALL[1], &["plain"]);
    assert_eq!(writes_during(&sim, plain), (1, 0));
    assert_eq!(sim.read_committed(ALL[1]), ["first", "second", "plain"]);
    let end = || _ = sim.list_offset(ALL[2], Timestamp(-1), Isolation::ReadUncommitted);
    assert_eq!(writes_during(&sim, end), (1, 0));
}

#[test]
fn a_repeated_batch_is_answered_only_once_the_original_is_written() {
    let (sim, writer) = start(&[]);
    assert_eq!(write(&sim, &writer, &ALL, "second"), ACCEPTED);
    let repeat = || assert_eq!(write(&sim, &writer, &ALL[..1], "second"), ACCEPTED[..1]);
    assert_eq!(writes_during(&sim, repeat), (1, 0));
}

#[test]
fn a_batch_that_needs_a_new_block_meets_a_full_disk_itself() {
    let (sim, mut writer) = start(&[]);
    assert_eq!(write(&sim, &writer, &ALL, "second"), ACCEPTED);
    writer.sequences = ALL.iter().map(|it| ((it.0.into(), it.1), 1)).collect();
    afflict(&sim, Trouble::FullDisk { percent: 100 });
    let refused = [ErrorCode::KAFKA_STORAGE_ERROR; PARTITIONS];
    assert_eq!(write(&sim, &writer, &ALL, &"x".repeat(4096)), refused);
    sim.file_system.heal();
    writer.end(&sim, TxnResult::Commit).unwrap();
    assert_all_hold(&sim, &["first", "second"]);
}

#[test]
fn the_segments_stand_in_for_a_journal_that_cannot_be_written() {
    let (mut sim, mut writer) = start(&[]);
    // The coordinator's record comes first.
    afflict(&sim, Trouble::FailedWrite { after: 1 });
    let writes = writes_during(&sim, || {
        assert_eq!(write(&sim, &writer, &ALL, "second"), ACCEPTED);
    });
    assert_eq!(writes, (PARTITIONS, 0));
    sim.crash();
    writer.end(&sim, TxnResult::Commit).unwrap();
    assert_all_hold(&sim, &["first", "second"]);
}

#[test]
fn a_write_that_reaches_no_file_is_refused_and_its_retry_is_stored_once() {
    let (mut sim, mut writer) = start(&[]);
    assert_eq!(write(&sim, &writer, &ALL, "second"), ACCEPTED);
    writer.sequences = ALL.iter().map(|it| ((it.0.into(), it.1), 1)).collect();
    afflict(&sim, Trouble::FullDisk { percent: 100 });
    let refused = [ErrorCode::KAFKA_STORAGE_ERROR; PARTITIONS];
    assert_eq!(write(&sim, &writer, &ALL, "third"), refused);
    sim.file_system.heal();
    assert_eq!(write(&sim, &writer, &ALL, "third"), ACCEPTED);
    sim.crash();
    writer.end(&sim, TxnResult::Commit).unwrap();
    assert_all_hold(&sim, &["first", "second", "third"]);
}

#[test]
fn the_journal_stays_while_a_segment_cannot_catch_up() {
    let (sim, mut writer) = start(&[]);
    commit(&sim, &mut writer, "second");
    afflict(&sim, Trouble::FullDisk { percent: 100 });
    sim.advance(3 * LAG_MS);
    assert!(has_journal(&sim));
    sim.file_system.heal();
    assert_eq!(writes_during(&sim, || sim.advance(LAG_MS)), (PARTITIONS, 0));
    assert!(!has_journal(&sim));
}

#[test]
fn the_journal_keeps_the_tail_of_a_partition_that_goes_offline() {
    let (mut sim, mut writer) = start(&[]);
    commit(&sim, &mut writer, "second");
    afflict(&sim, Trouble::FailedWrite { after: 0 });
    let fetched = sim.fetch(ALL[0], 0, Isolation::ReadCommitted);
    assert_eq!(fetched.error_code, ErrorCode::KAFKA_STORAGE_ERROR);
    sim.advance(LAG_MS);
    sim.stop();
    assert!(has_journal(&sim));
    sim.crash();
    assert_all_hold(&sim, &["first", "second"]);
}

#[test]
fn a_topic_made_anew_gets_nothing_of_the_deleted_one() {
    for is_killed in [false, true] {
        let (mut sim, mut writer) = start(&[]);
        commit(&sim, &mut writer, "second");
        sim.delete_topic("a");
        create_topic(&sim);
        match is_killed {
            true => sim.crash(),
            false => sim.advance(LAG_MS),
        }
        assert!(!has_journal(&sim));
        assert_all_hold(&sim, &["first"]);
    }
}

#[test]
fn the_journal_stays_within_its_size() {
    let (mut sim, mut writer) = start(&[("klamm.journal.bytes", "1000")]);
    for value in ["second", "third", "fourth"] {
        commit(&sim, &mut writer, value);
    }
    assert!(sim.file_system.size(JOURNAL.as_ref()).unwrap() <= 1000);
    sim.crash();
    assert_all_hold(&sim, &["first", "second", "third", "fourth"]);
}

#[test]
fn a_power_cut_may_take_the_last_writes_but_leaves_no_gap() {
    let values = ["first", "second", "third"].map(String::from);
    for seed in 0..20 {
        let (mut sim, _) = start(&[]);
        sim.stop();
        sim.crash();
        let mut writer = sim.writer("shop", TxnProtocol::V2);
        for value in &values[1..] {
            commit(&sim, &mut writer, value);
        }
        sim.rng = fastrand::Rng::with_seed(seed);
        sim.cut_power();
        for at in ALL {
            let found = sim.read_from(at, 0, Isolation::ReadUncommitted);
            assert!(!found.is_empty() && values.starts_with(&found), "{found:?}");
        }
    }
}

#[test]
fn a_segment_catches_up_before_it_is_closed() {
    let (mut sim, mut writer) = start(&[("log.roll.ms", "10")]);
    commit(&sim, &mut writer, "second");
    sim.advance(20);
    commit(&sim, &mut writer, "third");
    let files = sim.file_system.list("/data/a-0".as_ref()).unwrap();
    assert_eq!(files.iter().filter(|it| it.ends_with(".log")).count(), 2);
    sim.crash();
    assert_all_hold(&sim, &["first", "second", "third"]);
}
