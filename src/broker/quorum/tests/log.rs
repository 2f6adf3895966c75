//! The metadata log as the quorum keeps and serves it.

use bytes::Bytes;

use super::{Nodes, combined};
use crate::broker::Broker;
use crate::protocol::messages::fetch::*;
use crate::protocol::messages::raft::*;
use crate::sim::platform::CONTROLLER_PORT;
use crate::storage::FileSystem;
use crate::types::{ErrorCode, LeaderEpoch, Offset, TopicId};

const SMALL_LOG: [(&str, &str); 1] = [("metadata.log.max.record.bytes.between.snapshots", "2000")];

#[test]
fn snapshots_bound_the_log_and_bring_a_node_that_was_away_up_to_date() {
    let nodes = Nodes::started(&combined(3), &SMALL_LOG);
    let active = nodes.active_id();
    let away = nodes.others(active)[0];
    nodes[away].kill();
    let setting = |index: usize| {
        use crate::protocol::messages::incremental_alter_configs::*;
        let resources = vec![AlterConfigsResource {
            resource_type: crate::metadata::Resource::TOPIC,
            resource_name: "a".into(),
            configs: vec![AlterableConfig {
                name: "retention.ms".into(),
                value: Some(index.to_string().into()),
                ..Default::default()
            }],
        }];
        IncrementalAlterConfigsRequest {
            resources,
            validate_only: false,
        }
    };
    nodes.create("a", &[active]);
    let largest_over = |indexes: std::ops::Range<usize>| {
        let sizes = indexes.map(|index| {
            let response = nodes.call_active(1, setting(index));
            assert_eq!(response.responses[0].error_code, ErrorCode::NONE);
            nodes[active]
                .disk
                .borrow()
                .size("/data/klamm.raft".as_ref())
                .unwrap()
        });
        sizes.max().unwrap()
    };
    let (first, later) = (largest_over(1000..1150), largest_over(1150..1450));
    assert!(later < first * 5 / 4, "{first} bytes, then {later}");

    nodes.start(&[away]);
    let end = nodes.controller(active).metadata().offset;
    nodes.until(|| nodes.controller(away).metadata().offset >= end);
    nodes.hosts.values().for_each(|it| it.cut_power());
    nodes.start(&[1, 2, 3]);
    for id in [1, 2, 3] {
        let image = nodes[id].broker().unwrap().metadata();
        assert_eq!(image.topic("a").unwrap().config.retention_ms, 1449);
    }
}

fn fetch(nodes: &Nodes, id: i32, wanted: FetchPartition) -> PartitionData {
    let topics = vec![FetchTopic {
        topic_id: TopicId::METADATA,
        partitions: vec![wanted],
        ..Default::default()
    }];
    let request = FetchRequest {
        topics,
        ..Default::default()
    };
    let mut response = nodes.call((id, CONTROLLER_PORT), 17, request);
    response.responses.remove(0).partitions.remove(0)
}

#[test]
fn a_fetch_is_refused_or_sent_on_as_by_kafkas_controller() {
    let nodes = Nodes::started(&combined(3), &[]);
    let (epoch, active) = nodes.active().unwrap();
    let follower = nodes.others(active)[0];
    let at = |current_leader_epoch, offset, last_fetched_epoch| FetchPartition {
        current_leader_epoch: LeaderEpoch(current_leader_epoch),
        fetch_offset: Offset(offset),
        last_fetched_epoch,
        ..Default::default()
    };
    for (id, wanted, code) in [
        (active, at(epoch.0, 0, 0), ErrorCode::NONE),
        (active, at(-1, 0, 0), ErrorCode::INVALID_REQUEST),
        (
            active,
            at(epoch.0 - 1, 0, 0),
            ErrorCode::FENCED_LEADER_EPOCH,
        ),
        (
            active,
            at(epoch.0 + 1, 0, 0),
            ErrorCode::UNKNOWN_LEADER_EPOCH,
        ),
        (
            follower,
            at(epoch.0, 0, 0),
            ErrorCode::NOT_LEADER_OR_FOLLOWER,
        ),
    ] {
        let data = fetch(&nodes, id, wanted);
        assert_eq!(
            (data.error_code, data.current_leader.leader_id),
            (code, active)
        );
        assert_eq!(data.records.size() > 0, code == ErrorCode::NONE);
    }
    let data = fetch(&nodes, active, at(epoch.0, 1 << 20, epoch.0));
    assert_eq!(data.diverging_epoch.end_offset, data.high_watermark);
}

#[test]
fn a_peers_request_that_makes_no_sense_is_refused_and_changes_nothing() {
    let nodes = Nodes::started(&combined(3), &[]);
    let before = nodes.active();
    let (epoch, active) = before.unwrap();
    let follower = nodes.others(active)[0];
    let key_of = |id| nodes.controller(id).quorum().unwrap().own.key;
    let sound = RaftAppendRequest {
        target: Target {
            cluster_id: nodes.controller(active).environment().cluster_id(),
            key: key_of(follower),
        },
        vote: Vote {
            term: epoch.0,
            candidate: key_of(active),
            is_granted_by_majority: true,
        },
        ..Default::default()
    };
    let entry = |term, index, batch: &'static [u8]| Entry {
        id: LogId { term, index },
        batch: Bytes::from_static(batch),
        ..Default::default()
    };
    let spoilers: [&dyn Fn(&mut RaftAppendRequest); 7] = [
        &|it| it.target.cluster_id = "other".into(),
        &|it| it.target.key = key_of(active),
        &|it| it.vote.candidate = key_of(follower),
        &|it| it.vote.is_granted_by_majority = false,
        &|it| it.entries = vec![entry(epoch.0, 7, b"")],
        &|it| it.entries = vec![entry(epoch.0 + 1, 0, b"")],
        &|it| it.entries = vec![entry(epoch.0, 0, b"no batch")],
    ];
    let send = |request: RaftAppendRequest| {
        nodes
            .call((follower, CONTROLLER_PORT), 0, request)
            .error_code
    };
    assert_eq!(send(sound.clone()), ErrorCode::NONE);
    for (index, spoil) in spoilers.iter().enumerate() {
        let mut request = sound.clone();
        spoil(&mut request);
        assert!(send(request).is_error(), "case {index}");
    }
    nodes.create("a", &[follower]);
    assert!(nodes.knows(follower, "a"));
    assert_eq!(nodes.active(), before);
}
