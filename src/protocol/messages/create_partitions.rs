use crate::protocol::{request, wire};
use crate::types::{ErrorCode, Text};

request!(CreatePartitions: CreatePartitionsRequest => CreatePartitionsResponse, flexible since 2);

wire! {
    pub struct CreatePartitionsRequest {
        topics: Vec<CreatePartitionsTopic>,
        timeout_ms: i32,
        validate_only: bool,
    }

    pub struct CreatePartitionsTopic {
        name: Text,
        count: i32,
        assignments: Option<Vec<CreatePartitionsAssignment>>,
    }

    pub struct CreatePartitionsAssignment {
        broker_ids: Vec<i32>,
    }

    pub struct CreatePartitionsResponse {
        throttle_time_ms: i32,
        results: Vec<CreatePartitionsTopicResult>,
    }

    pub struct CreatePartitionsTopicResult {
        name: Text,
        error_code: ErrorCode,
        error_message: Option<Text>,
    }
}
