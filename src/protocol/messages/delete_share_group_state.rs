pub use super::write_share_group_state::{PartitionResult, TopicResult};
use crate::protocol::{request, wire};
use crate::types::{Text, TopicId};

request!(DeleteShareGroupState: DeleteShareGroupStateRequest => DeleteShareGroupStateResponse, flexible since 0);

wire! {
    pub struct DeleteShareGroupStateRequest {
        group_id: Text,
        topics: Vec<TopicData>,
    }

    pub struct TopicData {
        topic_id: TopicId,
        partitions: Vec<PartitionData>,
    }

    pub struct PartitionData {
        partition: i32,
    }

    pub struct DeleteShareGroupStateResponse {
        results: Vec<TopicResult>,
    }
}
