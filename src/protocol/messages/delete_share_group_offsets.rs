use crate::protocol::{request, wire};
use crate::types::{ErrorCode, Text, TopicId};

request!(DeleteShareGroupOffsets: DeleteShareGroupOffsetsRequest => DeleteShareGroupOffsetsResponse, flexible since 0);

wire! {
    pub struct DeleteShareGroupOffsetsRequest {
        group_id: Text,
        topics: Vec<RequestTopic>,
    }

    pub struct RequestTopic {
        topic_name: Text,
    }

    pub struct DeleteShareGroupOffsetsResponse {
        throttle_time_ms: i32,
        error_code: ErrorCode,
        error_message: Option<Text>,
        responses: Vec<ResponseTopic>,
    }

    pub struct ResponseTopic {
        topic_name: Text,
        topic_id: TopicId,
        error_code: ErrorCode,
        error_message: Option<Text>,
    }
}
