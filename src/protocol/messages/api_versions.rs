use crate::protocol::{request, wire};
use crate::types::{ErrorCode, Text};

request!(ApiVersions: ApiVersionsRequest => ApiVersionsResponse, flexible since 3);

wire! {
    pub struct ApiVersionsRequest {
        client_software_name: Text [since 3],
        client_software_version: Text [since 3],
        cluster_id: Option<Text> [since 5],
        node_id: i32 [since 5] = -1,
    }

    pub struct ApiVersionsResponse {
        error_code: ErrorCode,
        api_keys: Vec<ApiVersion>,
        throttle_time_ms: i32 [since 1],
        supported_features: Vec<SupportedFeatureKey> [since 3, tag 0],
        finalized_features_epoch: i64 [since 3, tag 1] = -1,
        finalized_features: Vec<FinalizedFeatureKey> [since 3, tag 2],
        zk_migration_ready: bool [since 3, tag 3],
    }

    pub struct ApiVersion {
        api_key: i16,
        min_version: i16,
        max_version: i16,
    }

    pub struct SupportedFeatureKey {
        name: Text,
        min_version: i16,
        max_version: i16,
    }

    pub struct FinalizedFeatureKey {
        name: Text,
        max_version_level: i16,
        min_version_level: i16,
    }
}
