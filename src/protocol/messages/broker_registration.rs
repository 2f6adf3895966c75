use crate::protocol::{request, wire};
use crate::types::{ErrorCode, Text, Uuid};

request!(BrokerRegistration: BrokerRegistrationRequest => BrokerRegistrationResponse, flexible since 0);

wire! {
    pub struct BrokerRegistrationRequest {
        broker_id: i32,
        cluster_id: Text,
        incarnation_id: Uuid,
        listeners: Vec<BrokerEndpoint>,
        features: Vec<BrokerFeature>,
        rack: Option<Text>,
        is_migrating_zk_broker: bool [since 1],
        log_dirs: Vec<Uuid> [since 2],
        previous_broker_epoch: i64 [since 3] = -1,
    }

    pub struct BrokerEndpoint {
        name: Text,
        host: Text,
        port: u16,
        security_protocol: i16,
    }

    pub struct BrokerFeature {
        name: Text,
        min_supported_version: i16,
        max_supported_version: i16,
    }

    pub struct BrokerRegistrationResponse {
        throttle_time_ms: i32,
        error_code: ErrorCode,
        broker_epoch: i64 = -1,
    }
}
