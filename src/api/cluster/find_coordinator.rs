//! FindCoordinator v0-6: always this broker.
//!
//! The first request creates the coordinator's topic and waits for it. Kafka answers
//! COORDINATOR_NOT_AVAILABLE meanwhile, and the client sleeps before it asks again.

use std::ops::RangeInclusive;

use super::common::advertised;
use crate::api::{Api, Context};
use crate::broker::Broker;
use crate::broker::topic_creation::ensure_internal_topic;
use crate::protocol::messages::find_coordinator::{
    Coordinator, FindCoordinatorRequest, FindCoordinatorResponse,
};
use crate::security::Target;
use crate::types::{ApiError, ErrorCode, Operation, Text, internal};

const GROUP: i8 = 0;
const TRANSACTION: i8 = 1;
const BATCHED_SINCE: i16 = 4;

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
            _ => Ok(()),
        };
        let keys = match context.version {
            BATCHED_SINCE.. => &self.coordinator_keys,
            _ => std::slice::from_ref(&self.key),
        };
        let verdicts: Vec<_> = keys.iter().map(require).collect();
        // So that a stranger creates no topic.
        if verdicts.iter().all(Result::is_err) {
            let denial = verdicts.into_iter().find_map(Result::err);
            return response(keys, denial.map(nobody).unwrap_or_default());
        }
        let outcome = match self.key_type {
            GROUP => ensure_internal_topic(broker, internal::OFFSETS).await,
            TRANSACTION => ensure_internal_topic(broker, internal::TRANSACTIONS).await,
            _ => Err(ErrorCode::INVALID_REQUEST
                .because("Only groups and transactions have a coordinator.")),
        };
        let address = advertised(broker, context);
        let coordinator = outcome.map_or_else(nobody, |()| Coordinator {
            node_id: broker.config().node_id,
            host: address.host,
            port: address.port.into(),
            ..Coordinator::default()
        });
        let mut response = response(keys, coordinator);
        for (coordinator, verdict) in response.coordinators.iter_mut().zip(verdicts) {
            if let Err(denial) = verdict {
                *coordinator = Coordinator {
                    key: coordinator.key.clone(),
                    ..nobody(denial)
                };
            }
        }
        response
    }

    fn refuse(&self, _: &Context, code: ErrorCode) -> FindCoordinatorResponse {
        response(&self.coordinator_keys, nobody(code.into()))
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
fn response(keys: &[Text], coordinator: Coordinator) -> FindCoordinatorResponse {
    let message = coordinator.error_message.clone();
    let for_key = |key: &Text| Coordinator {
        key: key.clone(),
        error_message: Some(message.clone().unwrap_or_default()),
        ..coordinator.clone()
    };
    FindCoordinatorResponse {
        throttle_time_ms: 0,
        coordinators: keys.iter().map(for_key).collect(),
        error_code: coordinator.error_code,
        error_message: message.or_else(|| coordinator.error_code.name().map(Text::from)),
        node_id: coordinator.node_id,
        host: coordinator.host,
        port: coordinator.port,
    }
}
