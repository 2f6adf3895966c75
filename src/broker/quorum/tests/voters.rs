//! Adding and removing voters.

use super::{LONG_MS, Nodes, combined};
use crate::broker::Broker;
use crate::protocol::messages::add_raft_voter::AddRaftVoterRequest;
use crate::protocol::messages::remove_raft_voter::RemoveRaftVoterRequest;
use crate::sim::host::Layout;
use crate::sim::platform::CONTROLLER_PORT;
use crate::types::{ErrorCode, Uuid};

fn directory_of(nodes: &Nodes, id: i32) -> Uuid {
    nodes.controller(id).quorum().unwrap().own.directory_id
}

fn add(nodes: &Nodes, voter_id: i32, voter_directory_id: Uuid) -> ErrorCode {
    let request = AddRaftVoterRequest {
        timeout_ms: 3000,
        voter_id,
        voter_directory_id,
        ..Default::default()
    };
    nodes.call_active(1, request).error_code
}

fn remove(nodes: &Nodes, voter_id: i32, voter_directory_id: Uuid) -> ErrorCode {
    let request = RemoveRaftVoterRequest {
        cluster_id: None,
        voter_id,
        voter_directory_id,
    };
    nodes.call_active(0, request).error_code
}

fn by_bootstrap_servers(count: i32) -> Layout {
    Layout {
        lists_voters: false,
        ..combined(count)
    }
}

#[test]
fn a_new_controller_observes_until_it_is_added_and_can_then_take_over() {
    let mut nodes = Nodes::started(&by_bootstrap_servers(1), &[]);
    nodes.create("a", &[1]);
    // Its settings name only the first controller.
    let with_broker = Layout {
        brokers: vec![4],
        ..by_bootstrap_servers(1)
    };
    nodes.add(&with_broker, 4, &[]);
    nodes.start(&[4]);
    for id in [2, 3] {
        nodes.add(&by_bootstrap_servers(3), id, &[]);
        nodes.start(&[id]);
        nodes.scheduler.advance(LONG_MS);
        assert_eq!(nodes.voters(), Vec::from_iter(1..id));
        assert_eq!(add(&nodes, id, directory_of(&nodes, id)), ErrorCode::NONE);
    }
    nodes.until(|| nodes.voters() == [1, 2, 3]);
    nodes.scheduler.advance(1000);
    nodes[1].kill();
    nodes.create("b", &[4, 2, 3]);
    assert!(nodes.knows(3, "a") && nodes.knows(3, "b"));
}

#[test]
fn with_auto_join_a_new_controller_asks_for_its_own_vote() {
    let mut nodes = Nodes::started(&by_bootstrap_servers(1), &[]);
    nodes.add(
        &by_bootstrap_servers(2),
        2,
        &[("controller.quorum.auto.join.enable", "true")],
    );
    nodes.start(&[2]);
    nodes.until(|| nodes.voters() == [1, 2]);
}

#[test]
fn the_active_controller_can_be_removed() {
    let nodes = Nodes::started(&by_bootstrap_servers(3), &[]);
    let active = nodes.active_id();
    assert_eq!(
        remove(&nodes, active, directory_of(&nodes, active)),
        ErrorCode::NONE
    );
    // It leads for a moment longer.
    let (voter_id, at) = (nodes.others(active)[0], (active, CONTROLLER_PORT));
    let next = RemoveRaftVoterRequest {
        cluster_id: None,
        voter_id,
        voter_directory_id: directory_of(&nodes, voter_id),
    };
    assert_eq!(
        nodes.call(at, 0, next).error_code,
        ErrorCode::NOT_LEADER_OR_FOLLOWER
    );
    nodes.until(|| nodes.active().is_some_and(|it| it.1 != active));
    nodes.create("a", &[active]);
    assert_eq!(nodes.voters(), nodes.others(active));
}

#[test]
fn a_change_that_cannot_be_made_is_refused_with_kafkas_code() {
    let nodes = Nodes::started(&combined(3), &[]);
    let others = nodes.others(nodes.active_id());
    let [stays, dies] = [0, 1].map(|it| (others[it], directory_of(&nodes, others[it])));
    assert_eq!(add(&nodes, stays.0, stays.1), ErrorCode::DUPLICATE_VOTER);
    assert_eq!(add(&nodes, 9, stays.1), ErrorCode::REQUEST_TIMED_OUT);
    assert_eq!(remove(&nodes, stays.0, dies.1), ErrorCode::VOTER_NOT_FOUND);
    nodes[dies.0].kill();
    assert_eq!(remove(&nodes, stays.0, stays.1), ErrorCode::INVALID_REQUEST);
    assert_eq!(remove(&nodes, dies.0, dies.1), ErrorCode::NONE);
    nodes.create("a", &[stays.0]);
}

#[test]
fn kraft_version_1_has_the_log_name_voters_that_were_only_listed() {
    use crate::protocol::messages::update_features::*;
    let nodes = Nodes::started(&combined(3), &[]);
    let named = || nodes[1].broker().unwrap().metadata().voters().len();
    let update = |max_version_level, upgrade_type| {
        let mut request = UpdateFeaturesRequest::default();
        request.feature_updates.resize_with(1, Default::default);
        let update = &mut request.feature_updates[0];
        update.feature = "kraft.version".into();
        (update.max_version_level, update.upgrade_type) = (max_version_level, upgrade_type);
        nodes.call_active(2, request).error_code
    };
    assert_eq!(named(), 0);
    assert_eq!(update(1, 1), ErrorCode::NONE);
    nodes.until(|| named() == 3);
    assert_eq!(update(0, 2), ErrorCode::INVALID_UPDATE_VERSION);
    nodes.create("a", &[1, 2, 3]);
}
