//! Consumer groups of both protocols, in every version and across power cuts.

use bytes::Bytes;

use crate::api::Api;
use crate::broker::Broker;
use crate::protocol::messages::consumer_group_describe::ConsumerGroupDescribeRequest;
use crate::protocol::messages::consumer_group_heartbeat::*;
use crate::protocol::messages::delete_groups::DeleteGroupsRequest;
use crate::protocol::messages::describe_groups::DescribeGroupsRequest;
use crate::protocol::messages::heartbeat::HeartbeatRequest;
use crate::protocol::messages::join_group::*;
use crate::protocol::messages::leave_group::{LeaveGroupRequest, MemberIdentity};
use crate::protocol::messages::list_groups::ListGroupsRequest;
use crate::protocol::messages::sync_group::*;
use crate::sim::Sim;
use crate::types::{ErrorCode, Text};

pub const GROUP: &str = "g";

pub fn join_request(member_id: &str) -> JoinGroupRequest {
    JoinGroupRequest {
        group_id: GROUP.into(),
        session_timeout_ms: 30_000,
        rebalance_timeout_ms: 60_000,
        member_id: member_id.into(),
        protocol_type: "consumer".into(),
        protocols: vec![JoinGroupRequestProtocol {
            name: "range".into(),
            metadata: "topics".into(),
        }],
        ..Default::default()
    }
}

/// The leader assigns each member its own id.
pub fn sync_request(joined: &JoinGroupResponse) -> SyncGroupRequest {
    let assign = |member: &JoinGroupResponseMember| SyncGroupRequestAssignment {
        member_id: member.member_id.clone(),
        assignment: Bytes::from(member.member_id.to_string()),
    };
    SyncGroupRequest {
        group_id: GROUP.into(),
        generation_id: joined.generation_id,
        member_id: joined.member_id.clone(),
        group_instance_id: None,
        protocol_type: Some("consumer".into()),
        protocol_name: Some("range".into()),
        assignments: joined.members.iter().map(assign).collect(),
    }
}

fn heartbeat(sim: &Sim, version: i16, joined: &JoinGroupResponse) -> ErrorCode {
    let request = HeartbeatRequest {
        group_id: GROUP.into(),
        generation_id: joined.generation_id,
        member_id: joined.member_id.clone(),
        group_instance_id: None,
    };
    sim.call(version, request).error_code
}

/// Newer versions are told their id first.
fn first_id(sim: &Sim, version: i16) -> Text {
    if version < 4 {
        return Text::default();
    }
    let response = sim.call(version, join_request(""));
    assert_eq!(response.error_code, ErrorCode::MEMBER_ID_REQUIRED);
    assert_eq!(response.protocol_name.is_none(), version >= 7);
    response.member_id
}

fn nearest<R: Api>(version: i16) -> i16 {
    version.min(*R::VERSIONS.end())
}

#[test]
fn a_classic_group_lives_its_life_in_every_version() {
    for version in JoinGroupRequest::VERSIONS {
        let mut sim = Sim::with_seed(version as u64, &[]);
        let (sync, beat) = (
            nearest::<SyncGroupRequest>(version),
            nearest::<HeartbeatRequest>(version),
        );
        let first = sim.call(version, join_request(&first_id(&sim, version)));
        sim.call(sync, sync_request(&first));

        let second = sim.send(version, join_request(&first_id(&sim, version)));
        sim.advance(0);
        assert_eq!(
            heartbeat(&sim, beat, &first),
            ErrorCode::REBALANCE_IN_PROGRESS
        );
        let first = sim.call(version, join_request(&first.member_id));
        let second = sim.wait(second).unwrap();
        assert_eq!((first.generation_id, first.members.len()), (2, 2));
        assert_eq!(
            (&second.leader, second.members.len()),
            (&first.member_id, 0)
        );
        let synced = sim.send(sync, sync_request(&second));
        sim.send(sync, sync_request(&first));
        assert_eq!(sim.wait(synced).unwrap().assignment, *second.member_id);

        sim.cut_power();
        let describe = DescribeGroupsRequest {
            groups: vec![GROUP.into()],
            include_authorized_operations: false,
        };
        let describe = |sim: &Sim| {
            let mut response =
                sim.call(nearest::<DescribeGroupsRequest>(version), describe.clone());
            response.groups.remove(0)
        };
        let group = describe(&sim);
        assert_eq!((&*group.group_state, group.members.len()), ("Stable", 2));
        assert_eq!(&*group.members[0].client_host, "/127.0.0.1");
        assert_eq!(heartbeat(&sim, beat, &second), ErrorCode::NONE);

        for member_id in [first.member_id, second.member_id] {
            let leave = LeaveGroupRequest {
                group_id: GROUP.into(),
                member_id: member_id.clone(),
                members: vec![MemberIdentity {
                    member_id,
                    ..Default::default()
                }],
            };
            let codes = [(); 2].map(|()| {
                let left = sim.call(nearest::<LeaveGroupRequest>(version), leave.clone());
                left.members
                    .first()
                    .map_or(left.error_code, |m| m.error_code)
            });
            assert_eq!(codes, [ErrorCode::NONE, ErrorCode::UNKNOWN_MEMBER_ID]);
        }
        let listed = sim.call(
            nearest::<ListGroupsRequest>(version),
            ListGroupsRequest::default(),
        );
        assert_eq!(&*listed.groups[0].protocol_type, "consumer");
        let delete = DeleteGroupsRequest {
            groups_names: vec![GROUP.into()],
        };
        let deleted = sim.call(nearest::<DeleteGroupsRequest>(version), delete);
        assert_eq!(deleted.results[0].error_code, ErrorCode::NONE);

        sim.cut_power();
        let group = describe(&sim);
        assert_eq!(
            (&*group.group_state, group.error_code.is_error()),
            ("Dead", version >= 6)
        );
    }
}

pub fn subscribe_request(member_id: &str, topic: &str) -> ConsumerGroupHeartbeatRequest {
    ConsumerGroupHeartbeatRequest {
        group_id: GROUP.into(),
        member_id: member_id.into(),
        rebalance_timeout_ms: 60_000,
        subscribed_topic_names: Some(vec![topic.into()]),
        topic_partitions: Some(Vec::new()),
        ..Default::default()
    }
}

#[test]
fn a_consumer_group_hands_over_a_partition_with_a_power_cut_at_every_step() {
    // Version 0 lets the coordinator choose the ids.
    for (version, ids) in [(0, ["", ""]), (1, ["one", "two"])] {
        let mut sim = Sim::new(&[]);
        sim.create_topic("a", 2, &[]);
        let topic_id = sim.broker.metadata().topic("a").unwrap().id;
        let [one, two] = ids.map(|id| {
            sim.call(version, subscribe_request(id, "a"))
                .member_id
                .unwrap()
        });
        let mut beat = |member_id: &Text, member_epoch, owned: &[i32]| {
            sim.cut_power();
            let partitions = owned.to_vec();
            let request = ConsumerGroupHeartbeatRequest {
                member_epoch,
                topic_partitions: Some(vec![TopicPartitions {
                    topic_id,
                    partitions,
                }]),
                ..subscribe_request(member_id, "a")
            };
            let response = sim.call(version, request);
            let topics = response.assignment.unwrap().topic_partitions.into_iter();
            (
                response.member_epoch,
                topics.flat_map(|topic| topic.partitions).collect(),
            )
        };
        assert_eq!(beat(&one, 2, &[0, 1]), (2, vec![0]));
        assert_eq!(beat(&two, 3, &[]), (3, vec![]));
        assert_eq!(beat(&one, 2, &[0]), (3, vec![0]));
        assert_eq!(beat(&one, 2, &[0]), (3, vec![0]), "its reply was lost");
        assert_eq!(beat(&two, 3, &[]), (3, vec![1]));

        let describe = ConsumerGroupDescribeRequest {
            group_ids: vec![GROUP.into()],
            include_authorized_operations: false,
        };
        let group = sim.call(version, describe).groups.remove(0);
        assert_eq!((&*group.group_state, group.group_epoch), ("Stable", 3));
        let count = |state: &str, kind: &str| {
            let request = ListGroupsRequest {
                states_filter: vec![state.into()],
                types_filter: vec![kind.into()],
            };
            sim.call(5, request).groups.len()
        };
        assert_eq!(
            [
                count("STABLE", "Consumer"),
                count("Empty", "consumer"),
                count("Stable", "classic")
            ],
            [1, 0, 0]
        );
    }
}

#[test]
fn a_group_larger_than_a_segment_is_stored() {
    let mut sim = Sim::new(&[("offsets.topic.segment.bytes", "1048576")]);
    let joined = sim.call(3, join_request(""));
    let mut request = sync_request(&joined);
    request.assignments[0].assignment = vec![7; 1 << 20].into();
    assert_eq!(sim.call(3, request).error_code, ErrorCode::NONE);
    sim.cut_power();
    assert_eq!(sim.call(3, sync_request(&joined)).assignment.len(), 1 << 20);
}
