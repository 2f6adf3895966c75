use crate::protocol::{NEVER_FLEXIBLE, request, wire};
use crate::types::{ErrorCode, Text};

request!(OffsetDelete: OffsetDeleteRequest => OffsetDeleteResponse, flexible since NEVER_FLEXIBLE);

wire! {
    pub struct OffsetDeleteRequest {
        group_id: Text,
        topics: Vec<OffsetDeleteRequestTopic>,
    }

    pub struct OffsetDeleteRequestTopic {
        name: Text,
        partitions: Vec<OffsetDeleteRequestPartition>,
    }

    pub struct OffsetDeleteRequestPartition {
        partition_index: i32,
    }

    pub struct OffsetDeleteResponse {
        error_code: ErrorCode,
        throttle_time_ms: i32,
        topics: Vec<OffsetDeleteResponseTopic>,
    }

    pub struct OffsetDeleteResponseTopic {
        name: Text,
        partitions: Vec<OffsetDeleteResponsePartition>,
    }

    pub struct OffsetDeleteResponsePartition {
        partition_index: i32,
        error_code: ErrorCode,
    }
}
