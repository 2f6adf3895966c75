//! DescribeCluster v0-2: one broker, which is also the controller.

use std::ops::RangeInclusive;

use super::common::advertised;
use crate::api::common::operations_if;
use crate::api::{Api, Context};
use crate::broker::Broker;
use crate::protocol::messages::describe_cluster::{
    DescribeClusterBroker, DescribeClusterRequest, DescribeClusterResponse,
};
use crate::security::Target;
use crate::types::{ApiError, ErrorCode, Text};

const BROKER_ENDPOINT: i8 = 1;
const CONTROLLER_ENDPOINT: i8 = 2;

impl Api for DescribeClusterRequest {
    const VERSIONS: RangeInclusive<i16> = 0..=2;

    async fn serve(self, broker: &impl Broker, context: &Context) -> DescribeClusterResponse {
        let config = broker.config();
        let address = advertised(broker, context);
        match self.endpoint_type {
            BROKER_ENDPOINT => DescribeClusterResponse {
                cluster_id: broker.environment().cluster_id.clone(),
                controller_id: config.node_id,
                brokers: vec![DescribeClusterBroker {
                    broker_id: config.node_id,
                    host: address.host,
                    port: address.port.into(),
                    rack: config.broker_rack.as_deref().map(Text::from),
                    is_fenced: false,
                }],
                cluster_authorized_operations: operations_if(
                    self.include_cluster_authorized_operations,
                    &context.access,
                    Target::Cluster,
                ),
                ..DescribeClusterResponse::default()
            },
            CONTROLLER_ENDPOINT => failed(
                ErrorCode::MISMATCHED_ENDPOINT_TYPE
                    .because("this listener is a broker's, not a controller's"),
            ),
            other => {
                let reason = format!("there is no endpoint of type {other}");
                failed(ErrorCode::UNSUPPORTED_ENDPOINT_TYPE.because(reason))
            }
        }
    }

    fn refuse(&self, _: &Context, code: ErrorCode) -> DescribeClusterResponse {
        failed(code.into())
    }
}

fn failed(refusal: ApiError) -> DescribeClusterResponse {
    DescribeClusterResponse {
        error_code: refusal.code,
        error_message: refusal.reason,
        ..DescribeClusterResponse::default()
    }
}
