use crate::protocol::{request, wire};
use crate::types::{ErrorCode, Text, Uuid};

request!(RemoveRaftVoter: RemoveRaftVoterRequest => RemoveRaftVoterResponse, flexible since 0);

wire! {
    pub struct RemoveRaftVoterRequest {
        cluster_id: Option<Text>,
        voter_id: i32,
        voter_directory_id: Uuid,
    }

    pub struct RemoveRaftVoterResponse {
        throttle_time_ms: i32,
        error_code: ErrorCode,
        error_message: Option<Text>,
    }
}
