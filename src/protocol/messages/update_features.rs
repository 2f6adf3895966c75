use crate::protocol::{request, wire};
use crate::types::{ErrorCode, Text};

request!(UpdateFeatures: UpdateFeaturesRequest => UpdateFeaturesResponse, flexible since 0);

wire! {
    pub struct UpdateFeaturesRequest {
        timeout_ms: i32 = 60000,
        feature_updates: Vec<FeatureUpdateKey>,
        validate_only: bool [since 1],
    }

    pub struct FeatureUpdateKey {
        feature: Text,
        max_version_level: i16,
        allow_downgrade: bool [until 0],
        upgrade_type: i8 [since 1] = 1,
    }

    pub struct UpdateFeaturesResponse {
        throttle_time_ms: i32,
        error_code: ErrorCode,
        error_message: Option<Text>,
        results: Vec<UpdatableFeatureResult> [until 1],
    }

    pub struct UpdatableFeatureResult {
        feature: Text,
        error_code: ErrorCode,
        error_message: Option<Text>,
    }
}
