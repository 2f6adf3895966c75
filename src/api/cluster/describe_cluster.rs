//! DescribeCluster v0-2: the brokers, and one of them as the controller. On a controller's
//! listener: the voters, and the one that is active.

use std::ops::RangeInclusive;

use crate::api::common::operations_if;
use crate::api::nodes::{Node, Nodes};
use crate::api::quorum::quorum_of;
use crate::api::{Api, Context, Listeners};
use crate::broker::Broker;
use crate::protocol::messages::describe_cluster::{
    DescribeClusterBroker, DescribeClusterRequest, DescribeClusterResponse,
};
use crate::security::Target;
use crate::types::{ApiError, ApiResult, ErrorCode, Operation};

const BROKER_ENDPOINT: i8 = 1;
const CONTROLLER_ENDPOINT: i8 = 2;

impl Api for DescribeClusterRequest {
    const VERSIONS: RangeInclusive<i16> = 0..=2;
    const LISTENERS: Listeners = Listeners::Both;

    async fn serve(self, broker: &impl Broker, context: &Context) -> DescribeClusterResponse {
        if !broker.config().is_broker() {
            return describe_controllers(&self, broker, context).unwrap_or_else(failed);
        }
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
            other => failed(unknown_endpoint(other)),
        }
    }

    fn refuse(&self, _: &Context, code: ErrorCode) -> DescribeClusterResponse {
        failed(code.into())
    }
}

fn describe_controllers(
    request: &DescribeClusterRequest,
    node: &impl Broker,
    context: &Context,
) -> ApiResult<DescribeClusterResponse> {
    context.access.require(Operation::Alter, Target::Cluster)?;
    match request.endpoint_type {
        CONTROLLER_ENDPOINT => {}
        BROKER_ENDPOINT => {
            let reason = "this listener is a controller's, not a broker's";
            return Err(ErrorCode::MISMATCHED_ENDPOINT_TYPE.because(reason));
        }
        other => return Err(unknown_endpoint(other)),
    }
    let (quorum, cluster_id) = (quorum_of(node)?, node.environment().cluster_id());
    if cluster_id.is_empty() {
        return Err(ErrorCode::NOT_CONTROLLER.because("this controller has yet to find its quorum"));
    }
    let controllers = quorum.voters().into_iter().map(|it| DescribeClusterBroker {
        broker_id: it.key.node_id,
        host: it.host,
        port: it.port.into(),
        ..Default::default()
    });
    Ok(DescribeClusterResponse {
        endpoint_type: CONTROLLER_ENDPOINT,
        cluster_id,
        controller_id: quorum.leader().map_or(-1, |it| it.key.node_id),
        brokers: controllers.collect(),
        cluster_authorized_operations: operations_if(
            request.include_cluster_authorized_operations,
            &context.access,
            Target::Cluster,
        ),
        ..DescribeClusterResponse::default()
    })
}

fn unknown_endpoint(kind: i8) -> ApiError {
    ErrorCode::UNSUPPORTED_ENDPOINT_TYPE.because(format!("there is no endpoint of type {kind}"))
}

fn failed(refusal: ApiError) -> DescribeClusterResponse {
    DescribeClusterResponse {
        error_code: refusal.code,
        error_message: refusal.reason,
        ..DescribeClusterResponse::default()
    }
}
