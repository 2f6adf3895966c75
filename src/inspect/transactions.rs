//! Lists, shows and aborts transactions.

use futures_util::future::join_all;
use serde_json::{Value, json};

use super::problem::{Checked, Problem};
use super::views::{Transaction, TransactionDetail};
use super::{Inspector, steps};
use crate::actors::{ActorBroker, system_time};
use crate::broker::{Broker, ask_txn_coordinator_with_retry};
use crate::coordinator::transaction::{
    AbortTransaction, AwaitCompletion, DescribeTransaction, ListTransactions, TRANSITIONS,
    TxnDescription,
};
use crate::partition::ViewRecords;
use crate::types::{ApiError, ErrorCode, Text, TopicPartition, TxnState};

/// How long an abort waits for its markers before it answers with the state that it has reached.
const ABORT_LIMIT_MS: i64 = 2000;

pub const UNFINISHED: [TxnState; 3] = [
    TxnState::Ongoing,
    TxnState::PrepareCommit,
    TxnState::PrepareAbort,
];

/// The coordinator's own table, for the page's diagram.
pub fn state_machine() -> Value {
    let transitions = TRANSITIONS.iter().flat_map(|rule| {
        let causes: Vec<_> = rule.causes.iter().map(|cause| cause.name()).collect();
        (rule.from.iter()).map(move |from| json!({ "from": from, "to": rule.to, "causes": causes }))
    });
    json!({ "states": TxnState::ALL, "transitions": transitions.collect::<Vec<_>>() })
}

impl Inspector {
    pub async fn described(&self, states: &[TxnState]) -> Checked<Vec<TxnDescription>> {
        let list = ListTransactions {
            states: states.to_vec(),
        };
        let listed = self
            .remote
            .run(async |broker| broker.ask_txn_coordinator(list).await);
        listed.await.map_err(Problem::unavailable)
    }

    pub async fn transaction(&self, id: Text) -> Checked<TransactionDetail> {
        let asked = id.clone();
        let described = self.remote.run(async |broker| {
            let described = broker
                .ask_txn_coordinator(DescribeTransaction(asked))
                .await?;
            let holds = held_by(broker, &described).await;
            Ok((described, holds))
        });
        let (described, holds) = described.await.map_err(|it| problem_with(&id, it))?;
        let entries = self.timeline.after(0, Some(&id));
        Ok(TransactionDetail {
            transaction: self.view(&described),
            holds: holds.iter().map(ToString::to_string).collect(),
            epochs: entries
                .iter()
                .filter_map(|it| steps::epoch_change(it))
                .collect(),
            timeline: entries.iter().map(|it| steps::step(it)).collect(),
        })
    }

    pub async fn abort(&self, id: Text) -> Checked<Transaction> {
        let asked = id.clone();
        let aborted = self.remote.run(async move |broker| {
            crate::events::Origin::set_transactional_id(&asked);
            ask_txn_coordinator_with_retry(broker, Some(&asked), AbortTransaction(asked.clone()))
                .await?;
            let settled = broker.ask_txn_coordinator(AwaitCompletion(asked.clone()));
            broker.within(ABORT_LIMIT_MS, settled).await;
            broker.ask_txn_coordinator(DescribeTransaction(asked)).await
        });
        Ok(self.view(&aborted.await.map_err(|it| problem_with(&id, it))?))
    }

    pub fn view(&self, described: &TxnDescription) -> Transaction {
        let (id, state) = (&*described.transactional_id, described.state);
        let age_ms = (system_time() - described.started).max(0);
        let time_left_ms = (i64::from(described.timeout_ms) - age_ms).max(0);
        let (client, active_at) = self.timeline.last_seen(id);
        Transaction {
            transactional_id: id.into(),
            state: state.to_string(),
            producer_id: described.producer.id.0,
            producer_epoch: described.producer.epoch.0,
            client: client.map(|it| it.to_string()),
            timeout_ms: described.timeout_ms,
            age_ms: UNFINISHED.contains(&state).then_some(age_ms),
            time_left_ms: (state == TxnState::Ongoing).then_some(time_left_ms),
            active_at_ms: active_at.map(|it| it.0),
            partitions: described
                .partitions
                .iter()
                .map(ToString::to_string)
                .collect(),
            paused: self.pause_of(id),
        }
    }
}

/// The partitions themselves know best which of them still wait for a marker.
async fn held_by(broker: &ActorBroker, described: &TxnDescription) -> Vec<TopicPartition> {
    let image = &broker.metadata();
    let held = join_all(described.partitions.iter().map(|partition| async move {
        let view = broker.ask_partition(image.partition_id(partition)?, ViewRecords::Last(0));
        let is_held = match view.await {
            Ok(view) => (view.open.iter()).any(|it| it.producer_id == described.producer.id),
            // It is offline or on another node, so the coordinator's word has to do.
            Err(_) => (described.unmarked.as_ref()).is_none_or(|it| it.contains(partition)),
        };
        is_held.then(|| partition.clone())
    }))
    .await;
    held.into_iter().flatten().collect()
}

fn problem_with(id: &str, refusal: ApiError) -> Problem {
    match (refusal.code, &refusal.reason) {
        // Without a coordinator's log, no id has ever been used.
        (ErrorCode::TRANSACTIONAL_ID_NOT_FOUND | ErrorCode::NOT_COORDINATOR, _) => {
            Problem::not_found(format!("there is no transactional id {id:?}"))
        }
        (ErrorCode::INVALID_REQUEST, Some(reason)) => Problem::bad_request(reason),
        (ErrorCode::INVALID_TXN_STATE, Some(reason)) => {
            Problem::conflict(format!("{id:?} cannot be aborted: {reason}"))
        }
        (ErrorCode::CONCURRENT_TRANSACTIONS, _) => Problem::conflict(format!(
            "{id:?} is in the middle of a change, or paused there by a fault rule; try again"
        )),
        _ => Problem::unavailable(refusal),
    }
}
