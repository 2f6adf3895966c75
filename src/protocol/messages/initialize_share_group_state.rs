pub use super::write_share_group_state::{PartitionResult, TopicResult};
use crate::protocol::{request, wire};
use crate::types::{Offset, Text, TopicId};

request!(InitializeShareGroupState: InitializeShareGroupStateRequest => InitializeShareGroupStateResponse, flexible since 0);

wire! {
    pub struct InitializeShareGroupStateRequest {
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
        start_offset: Offset,
    }

    pub struct InitializeShareGroupStateResponse {
        results: Vec<TopicResult>,
    }
}
