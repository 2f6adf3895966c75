//! In a large group, newcomers share an assignment.

use super::Do::*;
use super::{Bench, Do, Who};
use crate::protocol::messages::streams_group_heartbeat::*;
use crate::sim::Sim;
use crate::types::ErrorCode;

fn member(number: usize) -> Who {
    format!("m{number:03}").leak()
}

/// Members 0 to 39 have joined a group at epoch 41, and the first has all 4 partitions.
fn with_forty(script: &[(Do, &str)]) -> Bench {
    let mut bench = Bench::new(&[]);
    (0..40).for_each(|it| _ = bench.perform(Subscribe(member(it), "t")));
    bench.perform(Poll("m039"));
    for (action, expected) in script {
        assert_eq!(bench.perform(*action).join("; "), *expected, "{action:?}");
    }
    bench
}

#[test]
fn newcomers_wait_until_they_are_many_or_any_member_is_heard_from() {
    with_forty(&[
        (Subscribe("a", "t"), "a at 41 has []"),
        (Subscribe("b", "t"), "b at 41 has []"),
        (Subscribe("c", "t"), "c at 44 has []"),
        (Subscribe("d", "t"), "d at 44 has []"),
        (List, "consumer Assigning"),
        (Restart, ""),
        (Poll("m030"), "m030 at 45"),
        (Subscribe("e", "t"), "e at 45 has []"),
        (Poll("e"), "e at 46"),
    ]);
}

#[test]
fn a_newcomer_is_assigned_at_once_after_any_other_change() {
    with_forty(&[
        (PollAt("m000", -1), "m000 at -1"),
        (Subscribe("a", "t"), "a at 43 has [t0]"),
        (Subscribe("b", "t"), "b at 43 has []"),
        (PollAt("b", -1), "b at -1"),
        (Subscribe("c", "t"), "c at 46 has []"),
    ]);
}

#[test]
fn a_classic_newcomer_never_waits() {
    let mut bench = with_forty(&[]);
    bench.perform(Join("a"));
    assert_eq!(bench.perform(List), ["consumer Reconciling"]);
}

#[test]
fn ten_times_the_joins_take_far_fewer_than_ten_times_the_assignments() {
    let sim = Sim::new(&[("group.streams.initial.rebalance.delay.ms", "0")]);
    sim.create_topic("t", 4, &[]);
    let subtopology = Subtopology {
        subtopology_id: "0".into(),
        source_topics: vec!["t".into()],
        ..Default::default()
    };
    let join = |number| {
        let request = StreamsGroupHeartbeatRequest {
            group_id: "g".into(),
            member_id: member(number).into(),
            process_id: Some(member(number).into()),
            rebalance_timeout_ms: 30_000,
            topology: Some(Topology {
                epoch: 0,
                subtopologies: vec![subtopology.clone()],
            }),
            active_tasks: Some(Vec::new()),
            standby_tasks: Some(Vec::new()),
            warmup_tasks: Some(Vec::new()),
            ..Default::default()
        };
        let response = sim.call(1, request);
        assert_eq!(response.error_code, ErrorCode::NONE);
        response.member_epoch
    };
    let mut epochs = Vec::from_iter((0..160).map(join));
    assert_eq!(epochs[..16], Vec::from_iter(2..18));
    epochs.dedup();
    assert!(epochs.len() < 50, "{epochs:?}");
}
