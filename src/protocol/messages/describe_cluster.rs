use crate::protocol::{request, wire};
use crate::types::{ErrorCode, Text};

request!(DescribeCluster: DescribeClusterRequest => DescribeClusterResponse, flexible since 0);

wire! {
    pub struct DescribeClusterRequest {
        include_cluster_authorized_operations: bool,
        endpoint_type: i8 [since 1] = 1,
        include_fenced_brokers: bool [since 2],
    }

    pub struct DescribeClusterResponse {
        throttle_time_ms: i32,
        error_code: ErrorCode,
        error_message: Option<Text>,
        endpoint_type: i8 [since 1] = 1,
        cluster_id: Text,
        controller_id: i32 = -1,
        brokers: Vec<DescribeClusterBroker>,
        cluster_authorized_operations: i32 = i32::MIN,
    }

    pub struct DescribeClusterBroker {
        broker_id: i32,
        host: Text,
        port: i32,
        rack: Option<Text>,
        is_fenced: bool [since 2],
    }
}
