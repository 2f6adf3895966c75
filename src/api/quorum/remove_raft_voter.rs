//! RemoveRaftVoter v0.

use std::ops::RangeInclusive;

use super::common::{check_cluster_id, quorum_of};
use crate::api::{Api, Context, Listeners};
use crate::broker::Broker;
use crate::broker::quorum::remove_voter;
use crate::protocol::messages::remove_raft_voter::{
    RemoveRaftVoterRequest, RemoveRaftVoterResponse,
};
use crate::security::Target;
use crate::types::{ApiError, ApiResult, ErrorCode, Operation};

/// The request names no limit.
const WAIT_MS: i64 = 10_000;

impl Api for RemoveRaftVoterRequest {
    const VERSIONS: RangeInclusive<i16> = 0..=0;
    const IS_FOR_CONTROLLER: bool = true;
    const LISTENERS: Listeners = Listeners::Cluster;

    fn authorize(&self, context: &Context) -> ApiResult<()> {
        context.access.require(Operation::Alter, Target::Cluster)
    }

    async fn serve(self, node: &impl Broker, _: &Context) -> RemoveRaftVoterResponse {
        let remove = async {
            let quorum = quorum_of(node)?;
            check_cluster_id(node, self.cluster_id.as_ref())?;
            remove_voter(
                node,
                quorum,
                (self.voter_id, self.voter_directory_id),
                WAIT_MS,
            )
            .await
        };
        remove.await.map_or_else(failed, |()| Default::default())
    }

    fn refuse(&self, context: &Context, code: ErrorCode) -> RemoveRaftVoterResponse {
        failed(context.refusal(code))
    }
}

fn failed(error: ApiError) -> RemoveRaftVoterResponse {
    RemoveRaftVoterResponse {
        error_code: error.code,
        error_message: error.reason,
        ..Default::default()
    }
}
