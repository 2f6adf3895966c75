use crate::protocol::{request, wire};
use crate::types::{ErrorCode, LeaderEpoch, Offset, Text, TopicId};

request!(WriteShareGroupState: WriteShareGroupStateRequest => WriteShareGroupStateResponse, flexible since 0);

wire! {
    pub struct WriteShareGroupStateRequest {
        group_id: Text,
        topics: Vec<TopicData>,
    }

    pub struct TopicData {
        topic_id: TopicId,
        partitions: Vec<PartitionData>,
    }

    pub struct PartitionData {
        partition: i32,
        state_epoch: i32,
        leader_epoch: LeaderEpoch,
        start_offset: Offset,
        delivery_complete_count: i32 [since 1] = -1,
        state_batches: Vec<StateBatch>,
    }

    pub struct StateBatch {
        first_offset: Offset,
        last_offset: Offset,
        delivery_state: i8,
        delivery_count: i16,
    }

    pub struct WriteShareGroupStateResponse {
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
    }
}
