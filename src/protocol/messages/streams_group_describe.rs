use super::streams_group_heartbeat::{Endpoint, KeyValue, TaskIds, TaskOffset, TopicInfo};
use crate::protocol::{request, wire};
use crate::types::{ErrorCode, Text};

request!(StreamsGroupDescribe: StreamsGroupDescribeRequest => StreamsGroupDescribeResponse, flexible since 0);

wire! {
    pub struct StreamsGroupDescribeRequest {
        group_ids: Vec<Text>,
        include_authorized_operations: bool,
        include_topology_description: bool [since 1],
    }

    pub struct StreamsGroupDescribeResponse {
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
        topology: Option<Topology>,
        members: Vec<Member>,
        authorized_operations: i32 = i32::MIN,
        topology_description: Option<TopologyDescription> [since 1],
        topology_description_status: i8 [since 1],
        assignor_name: Option<Text> [since 1],
    }

    pub struct Topology {
        epoch: i32,
        subtopologies: Option<Vec<Subtopology>>,
    }

    pub struct Subtopology {
        subtopology_id: Text,
        source_topics: Vec<Text>,
        repartition_sink_topics: Vec<Text>,
        state_changelog_topics: Vec<TopicInfo>,
        repartition_source_topics: Vec<TopicInfo>,
    }

    pub struct Member {
        member_id: Text,
        member_epoch: i32,
        instance_id: Option<Text>,
        rack_id: Option<Text>,
        client_id: Text,
        client_host: Text,
        topology_epoch: i32,
        process_id: Text,
        user_endpoint: Option<Endpoint>,
        client_tags: Vec<KeyValue>,
        task_offsets: Vec<TaskOffset>,
        task_end_offsets: Vec<TaskOffset>,
        assignment: Assignment,
        target_assignment: Assignment,
        is_classic: bool,
    }

    pub struct Assignment {
        active_tasks: Vec<TaskIds>,
        standby_tasks: Vec<TaskIds>,
        warmup_tasks: Vec<TaskIds>,
    }

    pub struct TopologyDescription {
        subtopologies: Vec<DescribedSubtopology>,
        global_stores: Vec<GlobalStore>,
    }

    pub struct DescribedSubtopology {
        subtopology_id: Text,
        nodes: Vec<Node>,
    }

    pub struct GlobalStore {
        source: Node,
        processor: Node,
    }

    pub struct Node {
        name: Text,
        node_type: i8,
        source_topics: Vec<Text>,
        sink_topic: Option<Text>,
        stores: Vec<Text>,
        successors: Vec<Text>,
    }
}
