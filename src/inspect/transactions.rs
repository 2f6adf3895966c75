//! Lists, shows and aborts transactions.

use std::cmp::Reverse;

use futures_util::future::join_all;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::problem::{Checked, Problem};
use super::questions::Question;
use super::replicas::{Joined, Local};
use super::story::Cursor;
use super::views::{Role, Step, Transaction, TransactionDetail, Unreachable};
use super::{Inspector, steps};
use crate::actors::system_time;
use crate::broker::{Broker, ask_txn_coordinator_with_retry};
use crate::coordinator::transaction::{
    AbortTransaction, AwaitCompletion, DescribeTransaction, ListTransactions, TRANSITIONS,
    TxnDescription,
};
use crate::metadata::MetadataImage;
use crate::partition::ViewRecords;
use crate::types::{ApiError, ErrorCode, Text, TopicPartition, TxnState, internal};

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

/// The ids that a node coordinates, in any of these states.
#[derive(Clone, Serialize, Deserialize)]
pub struct AskTransactions(Vec<String>);

impl Question for AskTransactions {
    const NAME: &str = "transactions";
    type Answer = Vec<Transaction>;

    async fn answer(self, inspector: &Inspector) -> Checked<Vec<Transaction>> {
        let mut states = TxnState::ALL.to_vec();
        states.retain(|state| self.0.iter().any(|it| it == state.name()));
        let described = inspector.described(&states).await?;
        let image = inspector.remote.run(async |broker| broker.metadata()).await;
        Ok(described
            .iter()
            .map(|it| inspector.view(it, &image))
            .collect())
    }
}

#[derive(Clone, Serialize, Deserialize)]
pub struct AskTransaction(Text);

impl Question for AskTransaction {
    const NAME: &str = "transaction";
    /// With the partitions that, for all the coordinator knows, have no marker yet.
    type Answer = (Transaction, Vec<String>);

    async fn answer(self, inspector: &Inspector) -> Checked<Self::Answer> {
        let asked = DescribeTransaction(self.0.clone());
        let described = (inspector.remote)
            .run(async |broker| (broker.ask_txn_coordinator(asked).await, broker.metadata()));
        let (described, image) = described.await;
        let described = described.map_err(|it| problem_with(&self.0, it))?;
        let unmarked = described.unmarked.as_ref().unwrap_or(&described.partitions);
        let unmarked = unmarked.iter().map(ToString::to_string).collect();
        Ok((inspector.view(&described, &image), unmarked))
    }
}

/// Whether a producer has records and no marker in each of these partitions.
#[derive(Clone, Serialize, Deserialize)]
pub struct AskHolds {
    producer_id: i64,
    partitions: Vec<String>,
}

impl Question for AskHolds {
    const NAME: &str = "holds";
    type Answer = Vec<Option<Local<bool>>>;

    async fn answer(self, inspector: &Inspector) -> Checked<Self::Answer> {
        let holds = inspector.remote.run(async move |broker| {
            let (image, node) = (broker.metadata(), broker.config().node_id);
            let local = async |name: &String| {
                let name = TopicPartition::from_directory_name(name)?;
                let (topic, id) = (image.topic(&name.topic)?, image.partition_id(&name)?);
                let is_held = async {
                    let view = broker.ask_partition(id, ViewRecords::Last(0)).await;
                    let open = view.map_err(Problem::unavailable)?.open;
                    Ok(open.iter().any(|it| it.producer_id.0 == self.producer_id))
                };
                Local::of(topic, name.index, node, is_held).await
            };
            join_all(self.partitions.iter().map(local)).await
        });
        Ok(holds.await)
    }
}

#[derive(Clone, Serialize, Deserialize)]
pub struct AskAbort(Text);

impl Question for AskAbort {
    const NAME: &str = "abort";
    type Answer = Transaction;

    async fn answer(self, inspector: &Inspector) -> Checked<Transaction> {
        let asked = self.0.clone();
        let aborted = inspector.remote.run(async move |broker| {
            crate::events::Origin::set_transactional_id(&asked);
            ask_txn_coordinator_with_retry(broker, Some(&asked), AbortTransaction(asked.clone()))
                .await?;
            let settled = broker.ask_txn_coordinator(AwaitCompletion(asked.clone()));
            broker.within(ABORT_LIMIT_MS, settled).await;
            let described = broker
                .ask_txn_coordinator(DescribeTransaction(asked))
                .await?;
            Ok((described, broker.metadata()))
        });
        let (described, image) = aborted.await.map_err(|it| problem_with(&self.0, it))?;
        Ok(inspector.view(&described, &image))
    }
}

/// A coordinator that is cut off still answers for the ids that it has lost.
fn epoch_of(it: &Transaction) -> Option<i32> {
    it.coordinator.map(|it| it.epoch)
}

impl Inspector {
    /// Of this node alone.
    pub async fn described(&self, states: &[TxnState]) -> Checked<Vec<TxnDescription>> {
        let list = ListTransactions {
            states: states.to_vec(),
        };
        let listed = self
            .remote
            .run(async |broker| broker.ask_txn_coordinator(list).await);
        listed.await.map_err(Problem::unavailable)
    }

    /// In order of id.
    pub async fn transactions(&self, states: &[TxnState]) -> Checked<Vec<Transaction>> {
        let names = |all: &[TxnState]| Vec::from_iter(all.iter().map(ToString::to_string));
        // The new coordinator's word is needed for each id, in whichever state it has that.
        let asked = if self.peers.is_member {
            &TxnState::ALL
        } else {
            states
        };
        let given = self.ask_all(AskTransactions(names(asked))).await.given()?;
        let mut all = Vec::from_iter(given.into_iter().flat_map(|(_, it)| it));
        all.sort_by_cached_key(|it| (it.transactional_id.clone(), Reverse(epoch_of(it))));
        all.dedup_by(|one, other| one.transactional_id == other.transactional_id);
        all.retain(|it| states.iter().any(|state| state.name() == it.state));
        Ok(all)
    }

    async fn ask_coordinator(
        &self,
        id: &Text,
    ) -> (Checked<(Transaction, Vec<String>)>, Vec<Unreachable>) {
        let mut answers = self.ask_all(AskTransaction(id.clone())).await;
        let newest = answers.given().map(|given| {
            let newest = given.into_iter().max_by_key(|(_, it)| epoch_of(&it.0));
            newest.map(|(_, it)| it).unwrap_or_default()
        });
        let newest = newest.map_err(|Problem(status, cause)| {
            let absent = answers.unreachable.iter();
            let absent =
                absent.map(|it| format!("; node {} cannot be reached: {}", it.node, it.cause));
            Problem(status, cause + &String::from_iter(absent))
        });
        (newest, answers.unreachable)
    }

    pub async fn transaction(&self, id: Text) -> Checked<TransactionDetail> {
        let (described, mut unreachable) = self.ask_coordinator(&id).await;
        let (timeline, cursor) = match self.peers.is_member {
            true => {
                let story = self.story(Some(&id), &Cursor::default(), false).await;
                unreachable.extend(story.unreachable);
                unreachable.sort_by_key(|it| it.node);
                unreachable.dedup_by_key(|it| it.node);
                (story.steps, Some(story.cursor))
            }
            false => {
                let entries = self.timeline.after(0, Some(&id));
                (entries.iter().map(steps::step).collect(), None)
            }
        };
        let (mut transaction, unmarked) = match described {
            Err(problem) if !self.peers.is_member => return Err(problem),
            Err(problem) => last_known(&id, &timeline).ok_or(problem)?,
            Ok(described) => described,
        };
        // A coordinator that has taken over has not heard from the client yet.
        let by_client = timeline
            .iter()
            .rev()
            .filter(|it| it.fields["cause"] != "AddPartitionsToTxn");
        let mut clients = by_client.filter_map(|it| it.fields["client"].as_str());
        transaction.client = transaction.client.or_else(|| Some(clients.next()?.into()));
        Ok(TransactionDetail {
            holds: self.held_by(&transaction, &unmarked).await?,
            transaction,
            epochs: steps::epoch_changes(&timeline),
            timeline,
            cursor,
            unreachable,
        })
    }

    /// The partitions themselves know best which of them still wait for a marker.
    async fn held_by(&self, it: &Transaction, unmarked: &[String]) -> Checked<Vec<String>> {
        if it.partitions.is_empty() {
            return Ok(Vec::new());
        }
        let asked = AskHolds {
            producer_id: it.producer_id,
            partitions: it.partitions.clone(),
        };
        let joined = Joined::each(self.ask_all(asked).await.given()?);
        let held = it
            .partitions
            .iter()
            .zip(joined)
            .filter_map(|(name, joined)| {
                let best = joined?.replicas.into_iter().next();
                // It is offline or out of reach, so the coordinator's word has to do.
                let is_held = best
                    .and_then(|it| it.2.ok())
                    .unwrap_or_else(|| unmarked.contains(name));
                is_held.then(|| name.clone())
            });
        Ok(held.collect())
    }

    pub async fn abort(&self, id: Text) -> Checked<Transaction> {
        let coordinator = match self.peers.is_member {
            true => self.ask_coordinator(&id).await.0?.0.coordinator,
            false => None,
        };
        let node = coordinator.map_or(self.peers.node_id, |it| it.node);
        let lost = |cause| {
            Problem::unavailable(format!(
                "its coordinator, node {node}, cannot be reached: {cause}"
            ))
        };
        self.ask(node, AskAbort(id)).await.map_err(lost)?
    }

    fn view(&self, described: &TxnDescription, image: &MetadataImage) -> Transaction {
        let (id, state) = (&*described.transactional_id, described.state);
        let age_ms = (system_time() - described.started).max(0);
        let time_left_ms = (i64::from(described.timeout_ms) - age_ms).max(0);
        let (client, active_at) = self.timeline.last_seen(id);
        let shard = image.partition_for(internal::TRANSACTIONS, id);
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
            lacks_partitions: false,
            partitions: described
                .partitions
                .iter()
                .map(ToString::to_string)
                .collect(),
            paused: self.pause_of(id),
            coordinator: shard.filter(|_| self.peers.is_member).map(|it| Role {
                node: self.peers.node_id,
                // It may not have let go of the shard yet.
                epoch: it.leader_epoch.0 - i32::from(it.leader != self.peers.node_id),
            }),
        }
    }
}

/// What the story tells of an id that no coordinator answers for. `None` if it is unknown or has expired.
fn last_known(id: &str, story: &[Step]) -> Option<(Transaction, Vec<String>)> {
    let mut it = Transaction {
        transactional_id: id.into(),
        state: "Unknown".into(),
        producer_id: -1,
        producer_epoch: -1,
        active_at_ms: Some(story.last()?.time_ms),
        ..Transaction::default()
    };
    for step in story {
        let number = |name: &str| step.fields[name].as_i64();
        if let Some(state) = &step.state {
            it.state.clone_from(state);
            it.partitions.extend_from_slice(&step.added);
            it.partitions
                .retain(|_| UNFINISHED.iter().any(|it| it.name() == state));
        }
        if step.state.is_some() || (step.kind == "append" && it.state == "Unknown") {
            it.producer_id = number("producer_id")?;
            it.producer_epoch = number("producer_epoch")? as i16;
        }
    }
    let unmarked = it.partitions.clone();
    (it.state != TxnState::Dead.name()).then_some((it, unmarked))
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
