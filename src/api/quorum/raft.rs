//! The requests between Klamm's controllers, each in version 0.

use std::ops::RangeInclusive;

use super::common::quorum_of;
use crate::api::{Api, Context, Listeners};
use crate::broker::Broker;
use crate::broker::quorum::{
    Caller, admit, answer_append, answer_snapshot, answer_transfer, answer_vote,
};
use crate::protocol::messages::raft::*;
use crate::security::Target;
use crate::types::{ApiResult, ErrorCode, Operation};

/// They differ only in how they are answered.
macro_rules! between_controllers {
    ($($request:ident => |$asked:pat_param, $node:ident, $quorum:ident, $context:pat_param| $answer:expr;)*) => {$(
        impl Api for $request {
            const VERSIONS: RangeInclusive<i16> = 0..=0;
            const LISTENERS: Listeners = Listeners::Controller;

            fn authorize(&self, context: &Context) -> ApiResult<()> {
                context.access.require(Operation::ClusterAction, Target::Cluster)
            }

            async fn serve(self, $node: &impl Broker, context: &Context) -> Self::Response {
                let answer: ApiResult<_> = async {
                    let ($asked, $quorum, $context) = (self, quorum_of($node)?, context);
                    $answer
                }
                .await;
                answer.unwrap_or_else(|error| Self::default().refuse(context, error.code))
            }

            #[allow(clippy::needless_update)]
            fn refuse(&self, _: &Context, error_code: ErrorCode) -> Self::Response {
                Self::Response { error_code, ..Default::default() }
            }
        }
    )*};
}

between_controllers! {
    RaftStatusRequest => |_, node, quorum, _| Ok(quorum.status());
    RaftVoteRequest => |request, node, quorum, _| answer_vote(quorum, request).await;
    RaftSnapshotRequest => |request, node, quorum, _| answer_snapshot(quorum, request).await;
    RaftTransferRequest => |request, node, quorum, _| answer_transfer(quorum, request).await;
    RaftAppendRequest => |request, node, quorum, context| {
        quorum.note_caller(context.client.address, Caller::Leader);
        answer_append(quorum, request).await
    };
    RaftJoinRequest => |request, node, quorum, _| {
        let refusal = admit(node, quorum, request).await.err();
        Ok(RaftJoinResponse {
            error_code: refusal.as_ref().map(|it| it.code).unwrap_or_default(),
            error_message: refusal.and_then(|it| it.reason),
            leader: quorum.leader().unwrap_or_default(),
        })
    };
}
