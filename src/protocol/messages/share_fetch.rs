use super::fetch::NodeEndpoint;
use super::share_acknowledge::{AcknowledgeTopic, LeaderIdAndEpoch};
use crate::protocol::{Records, request, wire};
use crate::types::{ErrorCode, Offset, Text, TopicId};

request!(ShareFetch: ShareFetchRequest => ShareFetchResponse, flexible since 0);

wire! {
    pub struct ShareFetchRequest {
        group_id: Option<Text>,
        member_id: Option<Text>,
        share_session_epoch: i32,
        max_wait_ms: i32,
        min_bytes: i32,
        max_bytes: i32 = i32::MAX,
        max_records: i32,
        batch_size: i32,
        share_acquire_mode: i8 [since 2],
        is_renew_ack: bool [since 2],
        topics: Vec<AcknowledgeTopic>,
        forgotten_topics_data: Vec<ForgottenTopic>,
    }

    pub struct ForgottenTopic {
        topic_id: TopicId,
        partitions: Vec<i32>,
    }

    pub struct ShareFetchResponse {
        throttle_time_ms: i32,
        error_code: ErrorCode,
        error_message: Option<Text>,
        acquisition_lock_timeout_ms: i32,
        responses: Vec<ShareFetchableTopicResponse>,
        node_endpoints: Vec<NodeEndpoint>,
    }

    pub struct ShareFetchableTopicResponse {
        topic_id: TopicId,
        partitions: Vec<PartitionData>,
    }

    pub struct PartitionData {
        partition_index: i32,
        error_code: ErrorCode,
        error_message: Option<Text>,
        acknowledge_error_code: ErrorCode,
        acknowledge_error_message: Option<Text>,
        current_leader: LeaderIdAndEpoch,
        records: Records,
        acquired_records: Vec<AcquiredRecords>,
    }

    pub struct AcquiredRecords {
        first_offset: Offset,
        last_offset: Offset,
        delivery_count: i16,
    }
}
