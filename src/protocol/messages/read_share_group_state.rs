use super::write_share_group_state::StateBatch;
use crate::protocol::{request, wire};
use crate::types::{ErrorCode, LeaderEpoch, Offset, Text, TopicId};

request!(ReadShareGroupState: ReadShareGroupStateRequest => ReadShareGroupStateResponse, flexible since 0);

wire! {
    pub struct ReadShareGroupStateRequest {
        group_id: Text,
        topics: Vec<TopicData>,
    }

    pub struct TopicData {
        topic_id: TopicId,
        partitions: Vec<PartitionData>,
    }

    pub struct PartitionData {
        partition: i32,
        leader_epoch: LeaderEpoch,
    }

    pub struct ReadShareGroupStateResponse {
        results: Vec<TopicResult>,
    }

    pub struct TopicResult {
        topic_id: TopicId,
        partitions: Vec<PartitionResult>,
    }

    pub struct PartitionResult {
        partition: i32,
        error_code: ErrorCode,
        error_message: Option<Text>,
        state_epoch: i32,
        start_offset: Offset,
        state_batches: Vec<StateBatch>,
    }
}
