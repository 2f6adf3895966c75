use super::describe_quorum::Listener;
use crate::protocol::{request, wire};
use crate::types::{ErrorCode, Text, Uuid};

request!(AddRaftVoter: AddRaftVoterRequest => AddRaftVoterResponse, flexible since 0);

wire! {
    pub struct AddRaftVoterRequest {
        cluster_id: Option<Text>,
        timeout_ms: i32,
        voter_id: i32,
        voter_directory_id: Uuid,
        listeners: Vec<Listener>,
        ack_when_committed: bool [since 1] = true,
    }

    pub struct AddRaftVoterResponse {
        throttle_time_ms: i32,
        error_code: ErrorCode,
        error_message: Option<Text>,
    }
}
