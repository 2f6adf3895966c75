use crate::protocol::{request, wire};
use crate::types::{ErrorCode, LeaderEpoch, Offset, Text, TopicId};

request!(ReadShareGroupStateSummary: ReadShareGroupStateSummaryRequest => ReadShareGroupStateSummaryResponse, flexible since 0);

wire! {
    pub struct ReadShareGroupStateSummaryRequest {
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

    pub struct ReadShareGroupStateSummaryResponse {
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
        leader_epoch: LeaderEpoch = LeaderEpoch(0),
        start_offset: Offset,
        delivery_complete_count: i32 [since 1] = -1,
    }
}
