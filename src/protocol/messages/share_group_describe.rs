use super::consumer_group_describe::Assignment;
use crate::protocol::{request, wire};
use crate::types::{ErrorCode, Text};

request!(ShareGroupDescribe: ShareGroupDescribeRequest => ShareGroupDescribeResponse, flexible since 0);

wire! {
    pub struct ShareGroupDescribeRequest {
        group_ids: Vec<Text>,
        include_authorized_operations: bool,
    }

    pub struct ShareGroupDescribeResponse {
        throttle_time_ms: i32,
        groups: Vec<DescribedGroup>,
    }

    pub struct DescribedGroup {
        error_code: ErrorCode,
        error_message: Option<Text>,
        group_id: Text,
        group_state: Text,
        group_epoch: i32,
        assignment_epoch: i32,
        assignor_name: Text,
        members: Vec<Member>,
        authorized_operations: i32 = i32::MIN,
    }

    pub struct Member {
        member_id: Text,
        rack_id: Option<Text>,
        member_epoch: i32,
        client_id: Text,
        client_host: Text,
        subscribed_topic_names: Vec<Text>,
        assignment: Assignment,
    }
}
