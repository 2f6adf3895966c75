//! Fault rules at each point, with each action and filter.

use crate::broker::Broker;
use crate::sim::Sim;
use crate::sim::client::{At, Writer, fetch_request};
use crate::types::Isolation::ReadUncommitted;
use crate::types::TxnResult::Commit;
use crate::types::{ErrorCode, Timestamp, TxnProtocol};

const ALL: [At<'_>; 3] = [("a", 0), ("a", 1), ("a", 2)];

fn start(rules: &str) -> Sim {
    let sim = Sim::new(&[
        ("klamm.faults.enable", "true"),
        ("klamm.faults.rules", rules),
    ]);
    sim.create_topic("a", 3, &[]);
    sim.create_topic("b", 1, &[]);
    sim
}

fn add(sim: &Sim, rule: &str) {
    let faults = &sim.broker.environment().faults;
    faults.add(rule.parse().unwrap()).unwrap();
}

fn release(sim: &Sim) -> usize {
    sim.advance(0);
    sim.broker.environment().faults.release(None).len()
}

fn write_everywhere(sim: &Sim) -> Writer {
    let mut writer = sim.writer("tx", TxnProtocol::V2);
    for at in ALL {
        writer.write(sim, at, "x").unwrap();
    }
    writer
}

fn stable(sim: &Sim) -> [bool; 3] {
    ALL.map(|at| sim.is_stable(at))
}

#[test]
fn a_commit_can_be_stepped_through() {
    let sim = start(
        "before-prepare pause; after-prepare pause; after-marker pause take=all; before-complete pause",
    );
    let writer = write_everywhere(&sim);
    let mut ending = sim.send(5, writer.end_request(Commit));
    sim.advance(0);
    assert!(ending.try_recv().is_err());
    assert_eq!(release(&sim), 1);
    assert_eq!(sim.wait(ending).unwrap().error_code, ErrorCode::NONE);
    for released in [0, 1, 2, 3, 3] {
        assert_eq!(stable(&sim), [0, 1, 2].map(|index| index < released));
        assert_eq!(release(&sim), 1);
    }
    assert_eq!(release(&sim), 0);
}

#[test]
fn a_pause_holds_one_transaction_alone() {
    let sim = start("after-prepare pause transactional-id=tx take=all");
    write_everywhere(&sim).end(&sim, Commit).unwrap();
    let mut other = sim.writer("other", TxnProtocol::V2);
    for value in ["1", "2"] {
        other.write(&sim, ("b", 0), value).unwrap();
        other.end(&sim, Commit).unwrap();
    }
    assert_eq!(sim.read_committed(("b", 0)), ["1", "2"]);
    assert_eq!(stable(&sim), [false; 3]);
}

#[test]
fn markers_are_chosen_by_count_or_by_partition() {
    for filter in ["skip=1", "topic=a partition=1"] {
        let sim = start(&format!(
            "after-marker pause topic=b; after-marker pause {filter}"
        ));
        write_everywhere(&sim).end(&sim, Commit).unwrap();
        assert_eq!(stable(&sim), [true, true, false]);
    }
}

#[test]
fn a_crash_between_markers_is_made_good_by_the_next_start() {
    let mut sim = start("");
    add(&sim, "after-marker pause");
    write_everywhere(&sim).end(&sim, Commit).unwrap();
    assert_eq!(stable(&sim), [true, false, false]);
    add(&sim, "after-marker crash");
    release(&sim);
    sim.advance(0);
    assert!(sim.broker.has_crashed());
    sim.crash();
    assert_eq!(ALL.map(|at| sim.read_committed(at)), [["x"]; 3]);
}

#[test]
fn a_resumed_transaction_does_not_pass_after_prepare_again() {
    let mut sim = start("after-prepare pause");
    write_everywhere(&sim).end(&sim, Commit).unwrap();
    sim.crash();
    assert_eq!(stable(&sim), [true; 3]);
}

#[test]
fn a_delay_ends_by_itself() {
    let sim = start("after-prepare delay ms=500 topic=a");
    write_everywhere(&sim).end(&sim, Commit).unwrap();
    sim.advance(499);
    assert_eq!(stable(&sim), [false; 3]);
    sim.advance(1);
    assert_eq!(stable(&sim), [true; 3]);
}

#[test]
fn only_an_error_after_the_request_leaves_its_effect() {
    for (point, stored) in [("before-request", 0), ("after-request", 1)] {
        let sim = start(&format!(
            "{point} error code=REQUEST_TIMED_OUT api=Produce topic=a partition=1"
        ));
        let mut writer = sim.writer("tx", TxnProtocol::V2);
        writer.write(&sim, ALL[0], "x").unwrap();
        assert_eq!(
            writer.write(&sim, ALL[1], "x"),
            Err(ErrorCode::REQUEST_TIMED_OUT)
        );
        assert_eq!(sim.read_from(ALL[1], 0, ReadUncommitted).len(), stored);
        writer.write(&sim, ALL[1], "x").unwrap();
        assert_eq!(sim.read_from(ALL[1], 0, ReadUncommitted), ["x"]);
    }
}

#[test]
fn a_disconnect_after_the_request_loses_only_the_reply() {
    let sim = start("after-request disconnect api=EndTxn transactional-id=tx");
    let mut writer = write_everywhere(&sim);
    assert!(sim.wait(sim.send(5, writer.end_request(Commit))).is_none());
    assert_eq!(stable(&sim), [true; 3]);
    assert_eq!(writer.end(&sim, Commit), Ok(()));
}

#[test]
fn a_topic_is_recognised_by_its_id() {
    let sim = start("before-request error code=6 api=Fetch topic=b take=all");
    let error_of = |name| {
        let mut request = fetch_request(&[((name, 0), 0)], ReadUncommitted);
        request.topics[0].topic_id = sim.broker.metadata().topic(name).unwrap().id;
        sim.call(16, request).responses[0].partitions[0].error_code
    };
    assert_eq!(["a", "b"].map(error_of), [ErrorCode::NONE, ErrorCode(6)]);
}

#[test]
fn writes_that_are_held_together_are_added_by_one_record() {
    let sim = start("before-complete delay ms=20");
    let mut writer = write_everywhere(&sim);
    writer.end(&sim, Commit).unwrap();
    let log_end = || {
        sim.list_offset(("__transaction_state", 0), Timestamp(-1), ReadUncommitted)
            .offset
    };
    let prepared = log_end();
    for write in ALL.map(|at| sim.send(12, writer.produce_request(&sim, at, "y"))) {
        let written = &sim.wait(write).unwrap().responses[0].partition_responses[0];
        assert_eq!(written.error_code, ErrorCode::NONE);
    }
    assert_eq!(log_end() - prepared, 2, "CompleteCommit and Ongoing");
    writer.end(&sim, Commit).unwrap();
    sim.advance(0);
    assert_eq!(ALL.map(|at| sim.read_committed(at)), [["x", "y"]; 3]);
}
