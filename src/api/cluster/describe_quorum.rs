//! DescribeQuorum v0-2. A lone broker is a quorum of one, which has no controller listener.

use std::ops::RangeInclusive;

use crate::api::{Api, Context};
use crate::broker::Broker;
use crate::broker::cluster::Network;
use crate::broker::quorum::{Progress, Quorum, describe};
use crate::protocol::messages::describe_quorum::{
    DescribeQuorumRequest, DescribeQuorumResponse, Listener, Node, PartitionData,
    PartitionDataResult, ReplicaState, TopicData, TopicDataResult,
};
use crate::security::Target;
use crate::types::{ApiResult, ErrorCode, Operation, Text, Timestamp, internal};

impl Api for DescribeQuorumRequest {
    const VERSIONS: RangeInclusive<i16> = 0..=2;
    const IS_FOR_CONTROLLER: bool = true;

    fn authorize(&self, context: &Context) -> ApiResult<()> {
        context.access.require(Operation::Describe, Target::Cluster)
    }

    async fn serve(self, broker: &impl Broker, _: &Context) -> DescribeQuorumResponse {
        let is_metadata_log = |topic: &TopicData| {
            &*topic.topic_name == internal::METADATA
                && topic.partitions == [PartitionData { partition_index: 0 }]
        };
        if !matches!(&self.topics[..], [topic] if is_metadata_log(topic)) {
            return response(&self.topics, |partition| PartitionDataResult {
                partition_index: partition.partition_index,
                error_code: ErrorCode::UNKNOWN_TOPIC_OR_PARTITION,
                error_message: Some("only the metadata log has a quorum".into()),
                ..PartitionDataResult::default()
            });
        }
        if let Some(quorum) = broker.quorum() {
            return describe_quorum(&self.topics, quorum, broker.now());
        }
        let (image, node_id, now) = (broker.metadata(), broker.config().node_id, broker.now());
        let quorum = |_: &PartitionData| PartitionDataResult {
            error_message: Some(Text::default()),
            leader_id: node_id,
            leader_epoch: image.log_epoch,
            high_watermark: image.offset + 1,
            current_voters: vec![ReplicaState {
                replica_id: node_id,
                log_end_offset: image.offset + 1,
                last_fetch_timestamp: now,
                last_caught_up_timestamp: now,
                ..ReplicaState::default()
            }],
            ..PartitionDataResult::default()
        };
        DescribeQuorumResponse {
            nodes: vec![Node {
                node_id,
                listeners: Vec::new(),
            }],
            ..response(&self.topics, quorum)
        }
    }

    fn refuse(&self, context: &Context, error_code: ErrorCode) -> DescribeQuorumResponse {
        DescribeQuorumResponse {
            error_code,
            error_message: context.cause.clone(),
            ..DescribeQuorumResponse::default()
        }
    }
}

fn describe_quorum(
    topics: &[TopicData],
    quorum: &Quorum<impl Network>,
    now: Timestamp,
) -> DescribeQuorumResponse {
    let Some(leader_epoch) = quorum.active_epoch() else {
        return response(topics, |_| PartitionDataResult {
            error_code: ErrorCode::NOT_LEADER_OR_FOLLOWER,
            error_message: Some("this controller is not the active one".into()),
            ..PartitionDataResult::default()
        });
    };
    let Progress { voters, observers } = describe(quorum, now);
    let partition = |_: &PartitionData| PartitionDataResult {
        error_message: Some(Text::default()),
        leader_id: quorum.own.key.node_id,
        leader_epoch,
        high_watermark: quorum.applied.end_offset(),
        current_voters: voters.clone(),
        observers: observers.clone(),
        ..PartitionDataResult::default()
    };
    let nodes = quorum.voters().into_iter().map(|it| Node {
        node_id: it.key.node_id,
        listeners: vec![Listener {
            name: it.listener,
            host: it.host,
            port: it.port,
        }],
    });
    DescribeQuorumResponse {
        nodes: nodes.collect(),
        ..response(topics, partition)
    }
}

fn response(
    topics: &[TopicData],
    answer: impl Fn(&PartitionData) -> PartitionDataResult,
) -> DescribeQuorumResponse {
    let topic = |topic: &TopicData| TopicDataResult {
        topic_name: topic.topic_name.clone(),
        partitions: topic.partitions.iter().map(&answer).collect(),
    };
    DescribeQuorumResponse {
        error_message: Some(Text::default()),
        topics: topics.iter().map(topic).collect(),
        ..DescribeQuorumResponse::default()
    }
}
