//! FindCoordinator v0-6: the leader of the partition that holds the group, the transactional
//! id or the state of a share group.
//!
//! The first request creates the coordinator's topic and waits for it. Kafka answers
//! COORDINATOR_NOT_AVAILABLE meanwhile, and the client sleeps before it asks again.

use std::ops::RangeInclusive;

use crate::api::nodes::Nodes;
use crate::api::{Api, Context};
use crate::broker::Broker;
use crate::broker::topic_creation::ensure_internal_topic;
use crate::coordinator::share::ShareKey;
use crate::protocol::messages::find_coordinator::{
    Coordinator, FindCoordinatorRequest, FindCoordinatorResponse,
};
use crate::security::Target;
use crate::types::{ApiError, ApiResult, ErrorCode, Operation, Text, internal};

const GROUP: i8 = 0;
const TRANSACTION: i8 = 1;
const SHARE: i8 = 2;
const BATCHED_SINCE: i16 = 4;
const SHARE_SINCE: i16 = 6;

impl Api for FindCoordinatorRequest {
    const VERSIONS: RangeInclusive<i16> = 0..=6;

    async fn serve(self, broker: &impl Broker, context: &Context) -> FindCoordinatorResponse {
        let require = |key: &Text| match self.key_type {
            GROUP => context
                .access
                .require(Operation::Describe, Target::Group(key)),
            TRANSACTION => {
                (context.access).require(Operation::Describe, Target::TransactionalId(key))
            }
            SHARE if context.version >= SHARE_SINCE => {
                (context.access).require(Operation::ClusterAction, Target::Cluster)?;
                let malformed = || {
                    ErrorCode::INVALID_REQUEST.because("a share key is GROUP:TOPIC_ID:PARTITION")
                };
                ShareKey::parse(key).map(drop).ok_or_else(malformed)
            }
            _ => Ok(()),
        };
        let keys = match context.version {
            BATCHED_SINCE.. => &self.coordinator_keys,
            _ => std::slice::from_ref(&self.key),
        };
        let verdicts: Vec<_> = keys.iter().map(require).collect();
        let topic =
            match self.key_type {
                GROUP => Ok(internal::OFFSETS),
                TRANSACTION => Ok(internal::TRANSACTIONS),
                SHARE if context.version >= SHARE_SINCE => Ok(internal::SHARE_STATE),
                _ => Err(ErrorCode::INVALID_REQUEST
                    .because("this version has no such type of coordinator")),
            };
        let ensured = match topic {
            // So that a stranger creates no topic.
            Ok(topic) if verdicts.iter().any(Result::is_ok) => {
                ensure_internal_topic(broker, topic).await
            }
            _ => Ok(()),
        };
        let nodes = Nodes::new(broker, context);
        let find = |(key, verdict): (&Text, ApiResult<()>)| {
            let topic = verdict.and(ensured.clone()).and(topic.clone())?;
            let leader =
                (nodes.image.partition_for(topic, key)).and_then(|it| nodes.live(it.leader));
            let leader = leader.ok_or(ErrorCode::COORDINATOR_NOT_AVAILABLE)?;
            Ok(Coordinator {
                node_id: leader.id,
                host: leader.host,
                port: leader.port,
                ..Coordinator::default()
            })
        };
        let found = keys.iter().zip(verdicts).map(find);
        response(keys, found.map(|it| it.unwrap_or_else(nobody)))
    }

    fn refuse(&self, _: &Context, code: ErrorCode) -> FindCoordinatorResponse {
        response(
            &self.coordinator_keys,
            std::iter::repeat(nobody(code.into())),
        )
    }
}

fn nobody(refusal: ApiError) -> Coordinator {
    Coordinator {
        node_id: -1,
        port: -1,
        error_code: refusal.code,
        error_message: refusal.reason,
        ..Coordinator::default()
    }
}

/// Fills in both shapes: one coordinator until v3, and one for each key from v4.
fn response(keys: &[Text], found: impl Iterator<Item = Coordinator>) -> FindCoordinatorResponse {
    let mut found = found.peekable();
    let coordinator = found.peek().cloned().unwrap_or_default();
    let message = coordinator.error_message.clone();
    let for_key = |(key, found): (&Text, Coordinator)| Coordinator {
        key: key.clone(),
        error_message: Some(found.error_message.clone().unwrap_or_default()),
        ..found
    };
    FindCoordinatorResponse {
        throttle_time_ms: 0,
        coordinators: keys.iter().zip(found).map(for_key).collect(),
        error_code: coordinator.error_code,
        error_message: message.or_else(|| coordinator.error_code.name().map(Text::from)),
        node_id: coordinator.node_id,
        host: coordinator.host,
        port: coordinator.port,
    }
}
