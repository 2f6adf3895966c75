use crate::protocol::{request, wire};
use crate::types::{ErrorCode, Text};

request!(DescribeLogDirs: DescribeLogDirsRequest => DescribeLogDirsResponse, flexible since 2);

wire! {
    pub struct DescribeLogDirsRequest {
        topics: Option<Vec<DescribableLogDirTopic>>,
    }

    pub struct DescribableLogDirTopic {
        topic: Text,
        partitions: Vec<i32>,
    }

    pub struct DescribeLogDirsResponse {
        throttle_time_ms: i32,
        error_code: ErrorCode [since 3],
        results: Vec<DescribeLogDirsResult>,
    }

    pub struct DescribeLogDirsResult {
        error_code: ErrorCode,
        log_dir: Text,
        topics: Vec<DescribeLogDirsTopic>,
        total_bytes: i64 [since 4] = -1,
        usable_bytes: i64 [since 4] = -1,
        is_cordoned: bool [since 5],
    }

    pub struct DescribeLogDirsTopic {
        name: Text,
        partitions: Vec<DescribeLogDirsPartition>,
    }

    pub struct DescribeLogDirsPartition {
        partition_index: i32,
        partition_size: i64,
        offset_lag: i64,
        is_future_key: bool,
    }
}
