use super::fetch::NodeEndpoint;
use crate::protocol::{request, wire};
use crate::types::{ErrorCode, LeaderEpoch, Offset, Text, TopicId};

request!(ShareAcknowledge: ShareAcknowledgeRequest => ShareAcknowledgeResponse, flexible since 0);

wire! {
    pub struct ShareAcknowledgeRequest {
        group_id: Option<Text>,
        member_id: Option<Text>,
        share_session_epoch: i32,
        is_renew_ack: bool [since 2],
        topics: Vec<AcknowledgeTopic>,
    }

    pub struct AcknowledgeTopic {
        topic_id: TopicId,
        partitions: Vec<AcknowledgePartition>,
    }

    pub struct AcknowledgePartition {
        partition_index: i32,
        acknowledgement_batches: Vec<AcknowledgementBatch>,
    }

    pub struct AcknowledgementBatch {
        first_offset: Offset,
        last_offset: Offset,
        acknowledge_types: Vec<i8>,
    }

    pub struct ShareAcknowledgeResponse {
        throttle_time_ms: i32,
        error_code: ErrorCode,
        error_message: Option<Text>,
        acquisition_lock_timeout_ms: i32 [since 2],
        responses: Vec<ShareAcknowledgeTopicResponse>,
        node_endpoints: Vec<NodeEndpoint>,
    }

    pub struct ShareAcknowledgeTopicResponse {
        topic_id: TopicId,
        partitions: Vec<PartitionData>,
    }

    pub struct PartitionData {
        partition_index: i32,
        error_code: ErrorCode,
        error_message: Option<Text>,
        current_leader: LeaderIdAndEpoch,
    }

    pub struct LeaderIdAndEpoch {
        leader_id: i32,
        leader_epoch: LeaderEpoch = LeaderEpoch(0),
    }
}
