//! DescribeCluster v0-2: the brokers, and one of them as the controller.

use std::ops::RangeInclusive;

use crate::api::common::operations_if;
use crate::api::nodes::{Node, Nodes};
use crate::api::{Api, Context};
use crate::broker::Broker;
use crate::protocol::messages::describe_cluster::{
    DescribeClusterBroker, DescribeClusterRequest, DescribeClusterResponse,
};
use crate::security::Target;
use crate::types::{ApiError, ErrorCode};

const BROKER_ENDPOINT: i8 = 1;
const CONTROLLER_ENDPOINT: i8 = 2;

impl Api for DescribeClusterRequest {
    const VERSIONS: RangeInclusive<i16> = 0..=2;

    async fn serve(self, broker: &impl Broker, context: &Context) -> DescribeClusterResponse {
        let nodes = Nodes::new(broker, context);
        let listed = nodes.all().into_iter();
        let listed = listed.filter(|it| self.include_fenced_brokers || !it.is_fenced);
        let describe = |node: Node| DescribeClusterBroker {
            broker_id: node.id,
            host: node.host,
            port: node.port,
            rack: node.rack,
            is_fenced: node.is_fenced,
        };
        match self.endpoint_type {
            BROKER_ENDPOINT => DescribeClusterResponse {
                cluster_id: broker.environment().cluster_id(),
                controller_id: nodes.controller_id(broker.config().node_id),
                brokers: listed.map(describe).collect(),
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
