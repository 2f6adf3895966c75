//! How soon a node that has gone is replaced, and that one which has not is left alone.

use super::{LONG_MS, Nodes, combined};
use crate::broker::Broker;
use crate::sim::links::Trouble;
use crate::sim::scheduler::Pace;
use crate::types::ErrorCode;

/// The active controller leads topic `a`. Returns it, and another node.
fn three() -> (Nodes, i32, i32) {
    let nodes = Nodes::started(&combined(3), &[]);
    let active = nodes.active_id();
    let others = nodes.others(active);
    nodes.create("a", &[active, others[0], others[1]]);
    assert_eq!(nodes.write(active, "a"), Ok(0));
    // Heartbeats have gone over every connection.
    nodes.scheduler.advance(3000);
    (nodes, active, others[0])
}

#[test]
fn a_killed_active_controller_and_its_broker_are_replaced_without_a_timeout() {
    let (nodes, active, next) = three();
    nodes[active].kill();
    let took_ms = nodes.until(|| nodes.leader_seen_by(next, "a") == Some(next));
    assert!(took_ms < 200, "{took_ms} ms");
    nodes.scheduler.advance(20);
    assert_eq!(nodes.write(next, "a"), Ok(1));
}

#[test]
fn a_request_sent_during_an_election_is_carried_out_once() {
    for wait_ms in (0..60).step_by(4) {
        let (nodes, active, next) = three();
        nodes[active].kill();
        nodes.scheduler.advance(wait_ms);
        nodes.create("b", &[next]);
    }
}

#[test]
fn a_machine_that_falls_silent_is_replaced_after_the_timeouts() {
    let (nodes, active, next) = three();
    nodes[active].cut_power();
    let took_ms = nodes.until(|| nodes.active().is_some());
    assert!((2000..=5000).contains(&took_ms), "{took_ms} ms");
    let took_ms = nodes.until(|| nodes.leader_seen_by(next, "a") == Some(next));
    assert!((9000..10_500).contains(&took_ms), "{took_ms} ms");
}

#[test]
fn a_stop_hands_over_the_partitions_and_then_the_quorum() {
    let (nodes, active, next) = three();
    let host = nodes[active].clone();
    let stopped = nodes
        .scheduler
        .spawn_outside(async move { host.stop().await });
    nodes.scheduler.wait(stopped);
    assert_eq!(nodes.leader_seen_by(next, "a"), Some(next));
    assert!(nodes.until(|| nodes.active().is_some()) < 30);
}

#[test]
fn connections_that_break_bring_no_election_and_fence_nobody() {
    let (nodes, active, other) = three();
    let before = (nodes.active(), nodes.controller(active).metadata().offset);
    for (from, to) in [(active, other), (other, active)] {
        nodes.links.disturb(from, to, None, Trouble::Cut);
        nodes.scheduler.advance(700);
        nodes.links.heal_all();
        nodes.scheduler.advance(LONG_MS);
    }
    assert_eq!(
        (nodes.active(), nodes.controller(active).metadata().offset),
        before
    );
}

#[test]
fn a_voter_that_was_cut_off_or_restarted_comes_back_without_an_election() {
    let (nodes, _, other) = three();
    let before = nodes.active();
    for id in nodes.others(other) {
        nodes.links.block(id, other);
        nodes.links.block(other, id);
    }
    nodes.scheduler.advance(LONG_MS);
    nodes.links.heal_all();
    nodes.scheduler.advance(LONG_MS);
    nodes[other].kill();
    nodes.start(&[other]);
    nodes.scheduler.advance(LONG_MS);
    assert_eq!(nodes.active(), before);
}

#[test]
fn slow_disks_do_not_make_one_election_overtake_another() {
    let (nodes, active, _) = three();
    let (epoch, _) = nodes.active().unwrap();
    let pace = Pace {
        work_max_ms: 100,
        ..Pace::default()
    };
    nodes
        .hosts
        .values()
        .for_each(|it| it.scheduler.set_pace(pace));
    nodes[active].kill();
    assert!(nodes.until(|| nodes.active().is_some()) < 1500);
    assert!(
        nodes.active().unwrap().0.0 <= epoch.0 + 3,
        "{:?}",
        nodes.active()
    );
}

#[test]
fn with_no_majority_leaders_serve_and_admin_requests_fail_in_their_own_time() {
    let nodes = Nodes::started(&combined(3), &[]);
    let active = nodes.active_id();
    nodes.create("a", &[active]);
    nodes
        .others(active)
        .into_iter()
        .for_each(|id| nodes[id].cut_power());
    nodes.scheduler.advance(LONG_MS);
    assert_eq!(nodes.active(), None);
    assert_eq!(nodes.write(active, "a"), Ok(0));

    let began = nodes.scheduler.now();
    let refusal = nodes.try_to_create("b", &[active]);
    assert!(nodes.scheduler.now() - began < 10_000);
    assert_eq!(refusal.error_code, ErrorCode::REQUEST_TIMED_OUT);
    assert!(
        refusal
            .error_message
            .unwrap()
            .contains("majority of its voters")
    );

    nodes.start(&nodes.others(active)[..1]);
    nodes.create("b", &[active]);
}
