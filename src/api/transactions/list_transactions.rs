//! ListTransactions: the transactional ids that pass all of a request's filters.

use std::collections::BTreeSet;
use std::ops::RangeInclusive;

use crate::api::{Api, Context};
use crate::broker::Broker;
use crate::coordinator::transaction::{ListTransactions, TxnDescription};
use crate::protocol::messages::list_transactions::*;
use crate::security::{Access, Target};
use crate::types::{ApiResult, ErrorCode, Operation, Pattern, Text, Timestamp, TxnState};

/// A state that Kafka passes through in memory. It is a valid filter that matches nothing.
const PREPARE_EPOCH_FENCE: &str = "PrepareEpochFence";

impl Api for ListTransactionsRequest {
    const VERSIONS: RangeInclusive<i16> = 0..=2;

    async fn serve(self, broker: &impl Broker, context: &Context) -> ListTransactionsResponse {
        let is_known = |name: &str| {
            name == PREPARE_EPOCH_FENCE || TxnState::ALL.iter().any(|it| it.name() == name)
        };
        let unknown = self.state_filters.iter().filter(|name| !is_known(name));
        let unknown: BTreeSet<Text> = unknown.cloned().collect();
        match list(broker, &self, &context.access).await {
            Ok(transaction_states) => ListTransactionsResponse {
                unknown_state_filters: unknown.into_iter().collect(),
                transaction_states,
                ..Default::default()
            },
            Err(refusal) => self.refuse(context, refusal.code),
        }
    }

    fn refuse(&self, _: &Context, error_code: ErrorCode) -> ListTransactionsResponse {
        ListTransactionsResponse {
            error_code,
            ..Default::default()
        }
    }
}

async fn list(
    broker: &impl Broker,
    request: &ListTransactionsRequest,
    access: &Access,
) -> ApiResult<Vec<TransactionState>> {
    let names = &request.state_filters;
    let is_wanted =
        |it: &TxnState| names.is_empty() || names.iter().any(|name| **name == *it.name());
    let states = TxnState::ALL.into_iter().filter(is_wanted).collect();
    let mut listed = broker
        .ask_txn_coordinator(ListTransactions { states })
        .await?;
    listed.retain(|it| {
        access.allows(
            Operation::Describe,
            Target::TransactionalId(&it.transactional_id),
        )
    });
    // A client's pattern may be slow to match.
    let (request, now) = (request.clone(), broker.now());
    broker.compute(move || filter(listed, &request, now)).await
}

fn filter(
    listed: Vec<TxnDescription>,
    request: &ListTransactionsRequest,
    now: Timestamp,
) -> ApiResult<Vec<TransactionState>> {
    let pattern = request.transactional_id_pattern.as_deref();
    let ids = listed.iter().map(|it| &*it.transactional_id);
    let pattern = (pattern.filter(|it| !it.is_empty())).map(|it| Pattern::for_names(it, ids));
    let mut pattern = (pattern.transpose()).or(Err(ErrorCode::INVALID_REGULAR_EXPRESSION))?;
    let producer_ids: BTreeSet<_> = request.producer_id_filters.iter().collect();
    let passes = |it: &TxnDescription| {
        (producer_ids.is_empty() || producer_ids.contains(&it.producer.id))
            && (request.duration_filter < 0 || now - it.started > request.duration_filter)
            && (pattern.as_mut()).is_none_or(|pattern| pattern.matches(&it.transactional_id))
    };
    let state = |it: TxnDescription| TransactionState {
        transactional_id: it.transactional_id,
        producer_id: it.producer.id,
        transaction_state: it.state.name().into(),
    };
    Ok(listed.into_iter().filter(passes).map(state).collect())
}
