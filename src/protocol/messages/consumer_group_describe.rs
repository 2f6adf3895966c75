use crate::protocol::{request, wire};
use crate::types::{ErrorCode, Text, TopicId};

request!(ConsumerGroupDescribe: ConsumerGroupDescribeRequest => ConsumerGroupDescribeResponse, flexible since 0);

// The values of `member_type`.
pub const CLASSIC_MEMBER: i8 = 0;
pub const CONSUMER_MEMBER: i8 = 1;

wire! {
    pub struct ConsumerGroupDescribeRequest {
        group_ids: Vec<Text>,
        include_authorized_operations: bool,
    }

    pub struct ConsumerGroupDescribeResponse {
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
        instance_id: Option<Text>,
        rack_id: Option<Text>,
        member_epoch: i32,
        client_id: Text,
        client_host: Text,
        subscribed_topic_names: Vec<Text>,
        subscribed_topic_regex: Option<Text>,
        assignment: Assignment,
        target_assignment: Assignment,
        member_type: i8 [since 1] = -1,
    }

    pub struct Assignment {
        topic_partitions: Vec<TopicPartitions>,
    }

    pub struct TopicPartitions {
        topic_id: TopicId,
        topic_name: Text,
        partitions: Vec<i32>,
    }
}
