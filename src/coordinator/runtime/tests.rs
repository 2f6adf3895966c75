//! Shards that are dropped and loaded again while a transaction commits, on a simulated broker.

use crate::broker::Broker;
use crate::coordinator::group::tests::offset_requests::{commit, send_offset, stable_offset};
use crate::protocol::messages::list_groups::ListGroupsRequest;
use crate::sim::Sim;
use crate::sim::client::{At, Writer, batches};
use crate::types::TxnProtocol::{V1, V2};
use crate::types::{ErrorCode, Isolation, TxnProtocol, TxnResult, internal};

const ALL: [At<'_>; 2] = [("a", 0), ("a", 1)];
const POINTS: [&str; 4] = [
    "before-prepare",
    "after-prepare",
    "after-marker",
    "before-complete",
];

/// A transaction with two records and an offset is ready to commit.
fn start(seed: u64, protocol: TxnProtocol) -> (Sim, Writer) {
    let settings = [
        ("offsets.topic.num.partitions", "1"),
        ("klamm.faults.enable", "true"),
    ];
    let sim = Sim::with_seed(seed, &settings);
    sim.create_topic("a", 2, &[]);
    let mut writer = sim.writer("tx", protocol);
    ALL.into_iter()
        .for_each(|at| _ = writer.write(&sim, at, "first").unwrap());
    send_offset(&sim, &writer, 7);
    (sim, writer)
}

/// As a client does after an error that it may retry.
fn finish_commit(sim: &Sim, writer: &mut Writer) {
    sim.advance(1000);
    writer.end(sim, TxnResult::Commit).unwrap();
    ALL.into_iter()
        .for_each(|at| assert_eq!(sim.read_committed(at), ["first"]));
    assert_eq!(stable_offset(sim), Ok(7));
}

#[test]
fn a_commit_survives_the_loss_of_either_shard_at_any_moment() {
    for seed in 0..120 {
        let protocol = [V1, V2][seed as usize % 2];
        let topic = [internal::TRANSACTIONS, internal::OFFSETS][seed as usize / 2 % 2];
        let (sim, mut writer) = start(seed, protocol);
        let pending = sim.send(writer.version(4, 5), writer.end_request(TxnResult::Commit));
        (0..seed / 4).for_each(|_| _ = sim.step());
        sim.change_leader((topic, 0), None);
        sim.change_leader((topic, 0), Some(1));
        let code = sim.wait(pending).unwrap().error_code;
        assert!(
            [ErrorCode::NONE, ErrorCode::NOT_COORDINATOR].contains(&code),
            "{code}"
        );
        finish_commit(&sim, &mut writer);
    }
}

#[test]
fn what_a_dropped_shard_had_under_way_cannot_reach_the_next_transaction() {
    for (point, protocol) in POINTS.into_iter().flat_map(|it| [(it, V1), (it, V2)]) {
        let (sim, mut writer) = start(0, protocol);
        let faults = &sim.broker.environment().faults;
        faults
            .add(format!("{point} pause take=1").parse().unwrap())
            .unwrap();
        sim.send(writer.version(4, 5), writer.end_request(TxnResult::Commit));
        sim.advance(0);
        sim.change_leader((internal::TRANSACTIONS, 0), None);
        assert_eq!(
            writer.end(&sim, TxnResult::Commit),
            Err(ErrorCode::NOT_COORDINATOR)
        );
        sim.change_leader((internal::TRANSACTIONS, 0), Some(1));
        finish_commit(&sim, &mut writer);

        writer.write(&sim, ALL[1], "second").unwrap();
        assert_eq!(faults.release(None).len(), 1, "{point}");
        assert!(!sim.is_stable(ALL[1]), "{point}");
        let mut sim = sim;
        sim.crash();
        writer.end(&sim, TxnResult::Abort).unwrap();
        assert_eq!(sim.read_committed(ALL[1]), ["first"], "{point}");
    }
}

#[test]
fn the_coordinator_epoch_is_the_leader_epoch() {
    let (sim, mut writer) = start(0, V2);
    sim.change_leader((internal::TRANSACTIONS, 0), None);
    sim.change_leader((internal::TRANSACTIONS, 0), Some(1));
    finish_commit(&sim, &mut writer);
    let marker = batches(&sim.fetch(ALL[0], 1, Isolation::ReadUncommitted))[0].marker();
    assert_eq!(marker, Some((TxnResult::Commit, 2)));
}

#[test]
fn a_node_knows_only_the_groups_whose_partition_it_leads() {
    let (sim, _) = start(0, V2);
    let listed = || sim.call(5, ListGroupsRequest::default()).groups.len();
    sim.change_leader((internal::OFFSETS, 0), None);
    assert_eq!(commit(&sim, 9, &ALL[..1], 1), [ErrorCode::NOT_COORDINATOR]);
    assert_eq!(listed(), 0);
    sim.change_leader((internal::OFFSETS, 0), Some(1));
    assert_eq!(listed(), 1);
    assert_eq!(stable_offset(&sim), Err(ErrorCode::UNSTABLE_OFFSET_COMMIT));
}
