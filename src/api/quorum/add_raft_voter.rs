//! AddRaftVoter v0-1: gives a vote to a controller that runs as an observer. It is called at the
//! address that it gave when it joined, whatever the request lists.

use std::ops::RangeInclusive;

use super::common::{check_cluster_id, quorum_of};
use crate::api::{Api, Context, Listeners};
use crate::broker::Broker;
use crate::broker::quorum::add_voter;
use crate::protocol::messages::add_raft_voter::{AddRaftVoterRequest, AddRaftVoterResponse};
use crate::security::Target;
use crate::types::{ApiError, ApiResult, ErrorCode, Operation, Uuid};

/// The client must learn the reason before it, or a broker in between, gives up.
const WAIT_MAX_MS: i32 = 10_000;

impl Api for AddRaftVoterRequest {
    const VERSIONS: RangeInclusive<i16> = 0..=1;
    const IS_FOR_CONTROLLER: bool = true;
    const LISTENERS: Listeners = Listeners::Cluster;

    fn authorize(&self, context: &Context) -> ApiResult<()> {
        context.access.require(Operation::Alter, Target::Cluster)
    }

    async fn serve(self, node: &impl Broker, _: &Context) -> AddRaftVoterResponse {
        let add = async {
            let quorum = quorum_of(node)?;
            check_cluster_id(node, self.cluster_id.as_ref())?;
            if self.voter_id < 0 || self.voter_directory_id == Uuid::ZERO {
                let reason = "a voter needs a node id and a directory id";
                return Err(ErrorCode::INVALID_REQUEST.because(reason));
            }
            let limit_ms = (self.timeout_ms / 10 * 9).min(WAIT_MAX_MS).into();
            add_voter(
                node,
                quorum,
                (self.voter_id, self.voter_directory_id),
                limit_ms,
            )
            .await
        };
        add.await.map_or_else(failed, |()| Default::default())
    }

    fn timeout_ms(&self) -> Option<i32> {
        Some(self.timeout_ms)
    }

    fn refuse(&self, context: &Context, code: ErrorCode) -> AddRaftVoterResponse {
        failed(context.refusal(code))
    }
}

fn failed(error: ApiError) -> AddRaftVoterResponse {
    AddRaftVoterResponse {
        error_code: error.code,
        error_message: error.reason,
        ..Default::default()
    }
}
