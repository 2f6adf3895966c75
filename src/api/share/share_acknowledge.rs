//! ShareAcknowledge v1-2. The reply comes once the share coordinator has stored what it says.

use std::ops::RangeInclusive;

use super::members::{acknowledge, authorize, current_leader, session_key};
use crate::api::common::{by_topic_id, error_fields};
use crate::api::nodes::{Node, Nodes};
use crate::api::{Api, Context};
use crate::broker::Broker;
use crate::broker::share_sessions::{CLOSING_EPOCH, OPENING_EPOCH};
use crate::protocol::messages::share_acknowledge::*;
use crate::types::{ApiError, ApiResult, ErrorCode};

impl Api for ShareAcknowledgeRequest {
    const VERSIONS: RangeInclusive<i16> = 1..=2;

    fn authorize(&self, context: &Context) -> ApiResult<()> {
        authorize(&self.group_id, context)
    }

    async fn serve(self, broker: &impl Broker, context: &Context) -> Self::Response {
        respond(self, broker, context).await.unwrap_or_else(refused)
    }

    fn refuse(&self, context: &Context, code: ErrorCode) -> Self::Response {
        refused(context.refusal(code))
    }
}

async fn respond(
    request: ShareAcknowledgeRequest,
    broker: &impl Broker,
    context: &Context,
) -> ApiResult<ShareAcknowledgeResponse> {
    let (key, epoch) = (
        session_key(&request.group_id, &request.member_id, broker)?,
        request.share_session_epoch,
    );
    if epoch == OPENING_EPOCH {
        return Err(ErrorCode::INVALID_SHARE_SESSION_EPOCH.because("only a fetch opens a session"));
    }
    broker.with_share_sessions(|it, _| it.resume(&key, epoch))?;
    let outcomes = acknowledge(&request.topics, request.is_renew_ack, &key, broker, context).await;
    if epoch == CLOSING_EPOCH {
        broker.with_share_sessions(|it, left| *left = it.close(&key));
    }
    let (nodes, mut endpoints) = (Nodes::new(broker, context), Vec::new());
    let partitions = outcomes.into_iter().map(|(id, outcome)| {
        let (error_code, error_message) = error_fields(&outcome);
        let data = PartitionData {
            partition_index: id.index,
            error_code,
            error_message,
            current_leader: current_leader(&nodes, id, error_code, &mut endpoints),
        };
        (id, data)
    });
    Ok(ShareAcknowledgeResponse {
        acquisition_lock_timeout_ms: nodes.image.group_config(&key.0).record_lock_duration_ms,
        responses: by_topic_id(partitions, |topic_id, partitions| {
            ShareAcknowledgeTopicResponse {
                topic_id,
                partitions,
            }
        }),
        node_endpoints: endpoints.into_iter().map(Node::into_endpoint).collect(),
        ..Default::default()
    })
}

fn refused(refusal: ApiError) -> ShareAcknowledgeResponse {
    ShareAcknowledgeResponse {
        error_code: refusal.code,
        error_message: refusal.reason,
        ..Default::default()
    }
}
