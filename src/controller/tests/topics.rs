//! Finding, creating, growing and deleting topics, and what one node says about its cluster.

use crate::broker::Broker;
use crate::protocol::messages::alter_partition_reassignments::*;
use crate::protocol::messages::create_partitions::*;
use crate::protocol::messages::create_topics::*;
use crate::protocol::messages::delete_topics::*;
use crate::protocol::messages::describe_acls::DescribeAclsRequest;
use crate::protocol::messages::describe_cluster::DescribeClusterRequest;
use crate::protocol::messages::describe_quorum::{DescribeQuorumRequest, PartitionData, TopicData};
use crate::protocol::messages::describe_topic_partitions::*;
use crate::protocol::messages::elect_leaders::{ElectLeadersRequest, TopicPartitions};
use crate::protocol::messages::find_coordinator::FindCoordinatorRequest;
use crate::protocol::messages::metadata::*;
use crate::sim::Sim;
use crate::types::{ErrorCode, Offset, Text, TopicId, Uuid, internal};

const UNKNOWN_ID: TopicId = TopicId(Uuid(u128::MAX));

fn with_topics(topics: &[(&str, i32)]) -> Sim {
    let sim = Sim::new(&[]);
    for (name, count) in topics {
        sim.create_topic(name, *count, &[]);
    }
    sim
}

fn id_of(sim: &Sim, name: &str) -> TopicId {
    sim.broker.metadata().topic(name).unwrap().id
}

fn metadata_of(names: &[&str], allow_auto_topic_creation: bool) -> MetadataRequest {
    let topic = |name: &&str| MetadataRequestTopic {
        name: Some((*name).into()),
        topic_id: TopicId::ZERO,
    };
    MetadataRequest {
        topics: Some(names.iter().map(topic).collect()),
        allow_auto_topic_creation,
        ..Default::default()
    }
}

/// Each topic's error and partition count.
fn listed(sim: &Sim, version: i16, request: MetadataRequest) -> Vec<(ErrorCode, usize)> {
    let topics = sim.call(version, request).topics.into_iter();
    topics
        .map(|topic| (topic.error_code, topic.partitions.len()))
        .collect()
}

#[test]
fn an_empty_list_means_every_topic_only_in_version_0() {
    let sim = with_topics(&[("a", 2)]);
    let all = [(ErrorCode::NONE, 2)];
    assert_eq!(listed(&sim, 0, metadata_of(&[], true)), all);
    assert_eq!(listed(&sim, 1, metadata_of(&[], true)), []);
    assert_eq!(listed(&sim, 1, MetadataRequest::default()), all);
}

#[test]
fn asking_creates_a_topic_if_client_and_broker_both_allow_it() {
    let unknown = [(ErrorCode::UNKNOWN_TOPIC_OR_PARTITION, 0)];
    let closed = Sim::new(&[("auto.create.topics.enable", "false")]);
    assert_eq!(listed(&closed, 12, metadata_of(&["a"], true)), unknown);

    let sim = Sim::new(&[("num.partitions", "3")]);
    assert_eq!(listed(&sim, 12, metadata_of(&["a"], false)), unknown);
    let expected = [
        (ErrorCode::NONE, 3),
        (ErrorCode::INVALID_TOPIC_EXCEPTION, 0),
    ];
    assert_eq!(
        listed(&sim, 12, metadata_of(&["a", "a/b", "a"], true)),
        expected
    );
    assert_eq!(sim.produce_values(("a", 2), &["at once"]), Offset(0));
}

#[test]
fn racing_clients_all_find_the_one_topic_that_they_create() {
    for seed in 0..10 {
        let sim = Sim::with_seed(seed, &[]);
        let asked = [(); 4].map(|()| sim.send(12, metadata_of(&["a"], true)));
        let ids = asked.map(|pending| sim.wait(pending).unwrap().topics[0].topic_id);
        assert_eq!(ids, [id_of(&sim, "a"); 4], "seed {seed}");
    }
}

#[test]
fn topics_are_found_by_id_from_version_12() {
    let sim = with_topics(&[("a", 2)]);
    let by_id = |topic_id| MetadataRequestTopic {
        topic_id,
        name: None,
    };
    let request = MetadataRequest {
        topics: Some([id_of(&sim, "a"), UNKNOWN_ID].map(by_id).into()),
        ..Default::default()
    };
    assert_eq!(
        listed(&sim, 12, request.clone()),
        [(ErrorCode::NONE, 2), (ErrorCode::UNKNOWN_TOPIC_ID, 0)]
    );
    assert_eq!(
        listed(&sim, 11, request),
        [(ErrorCode::INVALID_REQUEST, 0); 2]
    );
}

#[test]
fn pages_of_any_size_list_every_partition_once() {
    let sim = with_topics(&[("c", 2), ("a", 3), ("b", 1)]);
    for limit in -1..=7 {
        let mut request = DescribeTopicPartitionsRequest {
            response_partition_limit: limit,
            ..Default::default()
        };
        let mut pages = Vec::new();
        loop {
            let response = sim.call(0, request.clone());
            let page = response.topics.iter().flat_map(|topic| {
                let (name, partitions) = (topic.name.as_ref().unwrap(), topic.partitions.iter());
                partitions.map(move |partition| format!("{name}{}", partition.partition_index))
            });
            pages.push(page.collect::<Vec<_>>());
            request.cursor = response.next_cursor;
            if request.cursor.is_none() {
                break;
            }
        }
        let all = ["a0", "a1", "a2", "b0", "c0", "c1"];
        assert_eq!(pages, all.chunks(limit.max(1) as usize).collect::<Vec<_>>());
    }
}

#[test]
fn a_cursor_must_point_into_the_request() {
    let sim = with_topics(&[("a", 1)]);
    let code = |topic_name: &str, partition_index| {
        let request = DescribeTopicPartitionsRequest {
            topics: vec![TopicRequest { name: "a".into() }],
            cursor: Some(Cursor {
                topic_name: topic_name.into(),
                partition_index,
            }),
            ..Default::default()
        };
        sim.call(0, request).topics[0].error_code
    };
    assert_eq!(code("a", i32::MAX), ErrorCode::NONE);
    assert_eq!(code("a", -1), ErrorCode::INVALID_REQUEST);
    assert_eq!(code("b", 0), ErrorCode::INVALID_REQUEST);
}

#[test]
fn a_name_given_twice_is_not_created_and_the_others_are() {
    let sim = Sim::new(&[]);
    let topic = |name: &str| CreatableTopic {
        name: name.into(),
        num_partitions: -1,
        replication_factor: -1,
        ..Default::default()
    };
    let request = CreateTopicsRequest {
        topics: ["a", "b", "a"].map(topic).into(),
        ..Default::default()
    };
    let results = sim.call(7, request).topics;
    let codes: Vec<_> = results
        .iter()
        .map(|result| (&*result.name, result.error_code))
        .collect();
    assert_eq!(
        codes,
        [("b", ErrorCode::NONE), ("a", ErrorCode::INVALID_REQUEST)]
    );
    assert_eq!(results[0].topic_id, id_of(&sim, "b"));
    assert!(sim.broker.metadata().topic("a").is_none());
}

#[test]
fn a_topic_is_deleted_only_if_it_is_named_once() {
    let sim = with_topics(&[("a", 1)]);
    let id = id_of(&sim, "a");
    let delete = |topics: &[(Option<&str>, TopicId)]| -> Vec<ErrorCode> {
        let topic = |&(name, topic_id): &(Option<&str>, _)| DeleteTopicState {
            name: name.map(Text::from),
            topic_id,
        };
        let request = DeleteTopicsRequest {
            topics: topics.iter().map(topic).collect(),
            ..Default::default()
        };
        sim.call(6, request)
            .responses
            .iter()
            .map(|it| it.error_code)
            .collect()
    };
    let (by_name, by_id) = ((Some("a"), TopicId::ZERO), (None, id));
    let unclear: [&[_]; 5] = [
        &[by_name, by_name],
        &[by_id, by_id],
        &[by_name, by_id],
        &[(Some("a"), id)],
        &[(None, TopicId::ZERO)],
    ];
    for topics in unclear {
        assert_eq!(delete(topics), [ErrorCode::INVALID_REQUEST], "{topics:?}");
    }
    assert_eq!(delete(&[by_id]), [ErrorCode::NONE]);
    assert_eq!(delete(&[by_id]), [ErrorCode::UNKNOWN_TOPIC_ID]);
    assert_eq!(delete(&[by_name]), [ErrorCode::UNKNOWN_TOPIC_OR_PARTITION]);
}

#[test]
fn deletion_can_be_turned_off() {
    let sim = Sim::new(&[("delete.topic.enable", "false")]);
    sim.create_topic("a", 1, &[]);
    let request = DeleteTopicsRequest {
        topic_names: vec!["a".into()],
        ..Default::default()
    };
    let code = |version| sim.call(version, request.clone()).responses[0].error_code;
    assert_eq!(
        [code(2), code(3)],
        [
            ErrorCode::INVALID_REQUEST,
            ErrorCode::TOPIC_DELETION_DISABLED
        ]
    );
}

#[test]
fn answered_changes_survive_a_power_cut() {
    for seed in 0..10 {
        let mut sim = Sim::with_seed(seed, &[]);
        sim.create_topic("a", 1, &[]);
        sim.produce_values(("a", 0), &["of the old topic"]);
        sim.delete_topic("a");
        sim.create_topic("a", 1, &[]);
        let topics = vec![CreatePartitionsTopic {
            name: "a".into(),
            count: 3,
            assignments: None,
        }];
        let request = CreatePartitionsRequest {
            topics,
            ..Default::default()
        };
        assert_eq!(sim.call(3, request).results[0].error_code, ErrorCode::NONE);
        sim.cut_power();
        for index in 0..3 {
            assert_eq!(sim.produce_values(("a", index), &["first"]), Offset(0));
        }
    }
}

#[test]
fn the_first_answer_names_the_coordinator() {
    let sim = Sim::new(&[("offsets.topic.num.partitions", "2")]);
    let old = sim.call(0, FindCoordinatorRequest::default());
    assert_eq!(
        (old.error_code, old.node_id, &*old.host),
        (ErrorCode::NONE, 1, "broker")
    );
    let find = |key_type| {
        let request = FindCoordinatorRequest {
            key_type,
            coordinator_keys: vec!["x".into(), "y".into()],
            ..Default::default()
        };
        let last = sim.call(6, request).coordinators.remove(1);
        (last.key, last.error_code, last.node_id)
    };
    assert_eq!(find(1), ("y".into(), ErrorCode::NONE, 1));
    assert_eq!(find(2), ("y".into(), ErrorCode::INVALID_REQUEST, -1));

    let image = sim.broker.metadata();
    for (name, count) in [(internal::OFFSETS, 2), (internal::TRANSACTIONS, 1)] {
        let topic = image.topic(name).unwrap();
        assert_eq!(topic.partition_count(), count);
        assert!(topic.config.cleanup_policy.compact && !topic.config.cleanup_policy.delete);
    }
}

#[test]
fn the_cluster_is_this_node() {
    let sim = Sim::new(&[("node.id", "7")]);
    sim.create_topic("a", 1, &[]);
    let cluster = sim.call(2, DescribeClusterRequest::default());
    assert_eq!(
        (cluster.controller_id, cluster.brokers[0].broker_id),
        (7, 7)
    );
    assert_eq!(cluster.cluster_id, sim.broker.environment().cluster_id());

    let topics = vec![TopicData {
        topic_name: internal::METADATA.into(),
        partitions: vec![PartitionData::default()],
    }];
    let quorum = &sim.call(2, DescribeQuorumRequest { topics }).topics[0].partitions[0];
    assert_eq!(
        (quorum.leader_id, quorum.high_watermark),
        (7, sim.broker.metadata().offset + 1)
    );
    assert_eq!(
        sim.call(3, DescribeAclsRequest::default()).error_code,
        ErrorCode::SECURITY_DISABLED
    );
}

#[test]
fn no_partition_can_move() {
    let sim = with_topics(&[("a", 1)]);
    let topic_partitions = Some(vec![TopicPartitions {
        topic: "a".into(),
        partitions: vec![0, 1],
    }]);
    let response = sim.call(
        2,
        ElectLeadersRequest {
            topic_partitions,
            ..Default::default()
        },
    );
    let results = &response.replica_election_results[0].partition_result;
    assert_eq!(results[0].error_code, ErrorCode::ELECTION_NOT_NEEDED);
    assert_eq!(results[1].error_code, ErrorCode::UNKNOWN_TOPIC_OR_PARTITION);

    let reassign = |replicas| {
        let partitions = vec![ReassignablePartition {
            partition_index: 0,
            replicas,
        }];
        let topics = vec![ReassignableTopic {
            name: "a".into(),
            partitions,
        }];
        let request = AlterPartitionReassignmentsRequest {
            topics,
            ..Default::default()
        };
        sim.call(1, request).responses[0].partitions[0].error_code
    };
    assert_eq!(reassign(Some(vec![1])), ErrorCode::NONE);
    assert_eq!(
        reassign(Some(vec![2])),
        ErrorCode::INVALID_REPLICA_ASSIGNMENT
    );
    assert_eq!(reassign(None), ErrorCode::NO_REASSIGNMENT_IN_PROGRESS);
}

#[test]
fn a_new_topic_takes_no_records_from_a_directory_that_lost_its_id() {
    use crate::storage::FileSystem;

    let mut sim = with_topics(&[("a", 1)]);
    sim.produce_values(("a", 0), &["old"]);
    let (home, left) = ("/data/a-0".as_ref(), "/data/b-0".as_ref());
    sim.stop();
    sim.file_system.rename(home, left).unwrap();
    let id = "/data/b-0/partition.metadata".as_ref();
    sim.file_system.remove_file(id).unwrap();
    sim.crash();
    sim.create_topic("b", 1, &[]);
    assert!(sim.read_committed(("b", 0)).is_empty());
}
