use crate::protocol::{request, wire};
use crate::types::{ErrorCode, Text, TopicId};

request!(DeleteTopics: DeleteTopicsRequest => DeleteTopicsResponse, flexible since 4);

wire! {
    pub struct DeleteTopicsRequest {
        topics: Vec<DeleteTopicState> [since 6],
        topic_names: Vec<Text> [until 5],
        timeout_ms: i32,
    }

    pub struct DeleteTopicState {
        name: Option<Text>,
        topic_id: TopicId,
    }

    pub struct DeleteTopicsResponse {
        throttle_time_ms: i32,
        responses: Vec<DeletableTopicResult>,
    }

    pub struct DeletableTopicResult {
        name: Option<Text> [null_since 6],
        topic_id: TopicId [since 6],
        error_code: ErrorCode,
        error_message: Option<Text> [since 5],
    }
}
