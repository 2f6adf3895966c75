//! More members and groups than one turn of the coordinator deals with.

use super::group_requests::{join_request, sync_request};
use super::offset_requests::commit_as;
use crate::broker::Broker;
use crate::coordinator::group::{ManyReplies, ReadOffsets};
use crate::protocol::messages::list_groups::ListGroupsRequest;
use crate::sim::Sim;
use crate::types::ErrorCode;

const GROUPS: usize = 200;

fn with_groups(settings: &[(&str, &str)]) -> Sim {
    let sim = Sim::new(&[&[("offsets.topic.num.partitions", "1")], settings].concat());
    sim.create_topic("doomed", 1, &[]);
    sim.create_topic("kept", 1, &[]);
    for number in 0..GROUPS {
        let codes = commit_as(
            &sim,
            &format!("g{number:03}"),
            9,
            &[("doomed", 0), ("kept", 0)],
            7,
        );
        assert_eq!(codes, [ErrorCode::NONE; 2]);
    }
    sim
}

fn topics_of(sim: &Sim, number: usize) -> Vec<String> {
    let read = ReadOffsets {
        group_id: format!("g{number:03}").into(),
        claim: None,
        partitions: None,
    };
    let offsets = sim.run(sim.broker.ask_group_coordinator(read)).unwrap();
    (offsets.committed.keys())
        .map(|it| it.topic.to_string())
        .collect()
}

#[test]
fn no_group_shows_an_offset_of_a_deleted_topic_even_before_its_turn() {
    let sim = with_groups(&[]);
    sim.delete_topic("doomed");
    sim.create_topic("doomed", 1, &[]);
    assert_eq!(topics_of(&sim, GROUPS - 1), ["kept"]);
    commit_as(&sim, "g150", 9, &[("doomed", 0)], 1);
    sim.advance(1000);
    for number in (0..GROUPS).filter(|it| *it != 150) {
        assert_eq!(topics_of(&sim, number), ["kept"]);
    }
    assert_eq!(topics_of(&sim, 150), ["doomed", "kept"]);
    sim.delete_topic("doomed");
    sim.advance(1000);
    assert_eq!(topics_of(&sim, 150), ["kept"]);
}

#[test]
fn one_check_expires_every_group() {
    let sim = with_groups(&[
        ("offsets.retention.minutes", "1"),
        ("offsets.retention.check.interval.ms", "100000"),
    ]);
    let count = || sim.call(5, ListGroupsRequest::default()).groups.len();
    sim.advance(90_000);
    assert_eq!(count(), GROUPS);
    sim.advance(20_000);
    assert_eq!(count(), 0);
}

#[test]
fn every_member_of_a_large_classic_group_gets_its_assignment() {
    let sim = Sim::new(&[]);
    let ids = Vec::from_iter(
        (0..3 * ManyReplies::PER_TURN).map(|_| sim.call(7, join_request("")).member_id),
    );
    let joining = Vec::from_iter(ids.iter().map(|id| sim.send(7, join_request(id))));
    let mut joined = Vec::from_iter(joining.into_iter().map(|it| sim.wait(it).unwrap()));
    joined.sort_by_key(|it| it.members.len());
    let leader = joined.pop().unwrap();
    assert_eq!((leader.generation_id, leader.members.len()), (1, ids.len()));

    let syncing = Vec::from_iter(joined.iter().map(|it| sim.send(5, sync_request(it))));
    sim.advance(0);
    sim.call(5, sync_request(&leader));
    for (member, synced) in joined.iter().zip(syncing) {
        assert_eq!(
            sim.wait(synced).unwrap().assignment,
            member.member_id.as_bytes()
        );
    }
}
