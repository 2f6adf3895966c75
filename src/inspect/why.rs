//! Why a reader of a topic is where it is: who holds it back, and what its lag is made of.

use std::collections::{BTreeMap, HashMap, HashSet};

use futures_util::{StreamExt, stream};
use serde::{Deserialize, Serialize};

use super::problem::{Checked, Problem};
use super::questions::Question;
use super::replicas::{Joined, Local};
use super::shares::AskShares;
use super::transactions::UNFINISHED;
use super::views::{Holder, PartitionWhy, Transaction, Why};
use super::{Inspector, fates};
use crate::broker::Broker;
use crate::coordinator::group::{GroupOffsets, ReadOffsets};
use crate::metadata::Topic;
use crate::partition::ViewRecords;
use crate::types::{ErrorCode, Offset, ProducerId, Text, TxnState, internal};

/// How many batch headers one answer reads, shared among the partitions.
const SCANNED_BATCHES_MAX: usize = 1_000_000;
/// Each holder lists all the partitions of its transaction, so an answer would grow with their square.
/// Beyond this many names, only a transaction's first holder does.
const LISTED_PARTITIONS_MAX: usize = 100_000;
/// So many partitions share each hop to the actors' thread and back.
const ASKED_AT_ONCE: usize = 64;

#[derive(Clone, Serialize, Deserialize)]
pub struct AskOffsets {
    group_id: Text,
    topic: Text,
}

/// A group's offsets in one topic, by partition.
#[derive(Default, Serialize, Deserialize)]
pub struct Offsets {
    /// `None` if there is no coordinator's log, so that no group has committed anything.
    coordinator_epoch: Option<i32>,
    committed: BTreeMap<i32, i64>,
    pending: BTreeMap<i32, Vec<Holder>>,
}

impl Question for AskOffsets {
    const NAME: &str = "offsets";
    type Answer = Offsets;

    async fn answer(self, inspector: &Inspector) -> Checked<Offsets> {
        let message = ReadOffsets {
            group_id: self.group_id,
            claim: None,
            partitions: None,
        };
        let read = inspector.remote.run(async |broker| {
            let image = broker.metadata();
            match image.partition_for(internal::OFFSETS, &message.group_id) {
                Some(it) if it.leader != broker.config().node_id => {
                    let reason = format!("ask broker {}, which coordinates the group", it.leader);
                    Err(ErrorCode::NOT_COORDINATOR.because(reason))
                }
                Some(it) => Ok((
                    Some(it.leader_epoch.0),
                    broker.ask_group_coordinator(message).await?,
                )),
                None => Ok((None, GroupOffsets::default())),
            }
        });
        let (coordinator_epoch, all) = read.await.map_err(Problem::unavailable)?;
        let committed = all
            .committed
            .iter()
            .filter(|(name, it)| name.topic == self.topic && it.offset.0 >= 0);
        let pending = all
            .pending
            .iter()
            .filter(|(name, _)| name.topic == self.topic);
        let holders = |all: &BTreeMap<_, _>| {
            all.iter()
                .map(|(id, offset)| inspector.holder(*id, *offset))
                .collect()
        };
        Ok(Offsets {
            coordinator_epoch,
            committed: committed
                .map(|(name, it)| (name.index, it.offset.0))
                .collect(),
            pending: pending
                .map(|(name, it)| (name.index, holders(it)))
                .collect(),
        })
    }
}

/// What each replica says, which leaves out all that only coordinators know.
#[derive(Clone, Serialize, Deserialize)]
pub struct AskLag {
    topic: Text,
    committed: BTreeMap<i32, i64>,
}

impl Question for AskLag {
    const NAME: &str = "lag";
    type Answer = Vec<Option<Local<PartitionWhy>>>;

    async fn answer(self, inspector: &Inspector) -> Checked<Self::Answer> {
        let topic = inspector.topic(self.topic).await?;
        let locals = (0..topic.partition_count()).map(|index| {
            let explained = inspector.explain(&topic, index, self.committed.get(&index).copied());
            Local::of(&topic, index, inspector.peers.node_id, explained)
        });
        Ok(stream::iter(locals).buffered(ASKED_AT_ONCE).collect().await)
    }
}

impl Inspector {
    pub async fn why(&self, topic: Text, group: Option<Text>) -> Checked<Why> {
        let in_cluster = self.peers.is_member;
        let (mut offsets, group_error) = match self.offsets_of(group.clone(), &topic).await {
            Ok(offsets) => (offsets, None),
            Err(problem) if in_cluster => (Offsets::default(), Some(problem.to_string())),
            Err(problem) => return Err(problem),
        };
        let shares = self
            .shares(AskShares {
                topic: Some(topic.clone()),
                group: group.clone(),
            })
            .await?;
        if group.is_some() {
            (offsets.committed).extend(shares.iter().map(|it| (it.partition, it.start_offset)));
        }
        let mut known = self.transactions(&UNFINISHED).await?;
        let asked = AskLag {
            topic: topic.clone(),
            committed: offsets.committed,
        };
        let mut answers = self.ask_all(asked).await;
        let joined = (0..).zip(Joined::each(answers.given()?));
        let mut partitions = Vec::from_iter(joined.filter_map(|(partition, joined)| {
            Some(PartitionWhy {
                partition,
                pending_offsets: offsets.pending.remove(&partition).unwrap_or_default(),
                ..best_account(joined?, in_cluster)
            })
        }));

        // A transaction that began after the list was made must not be taken for one that hangs.
        let mut holders = partitions
            .iter()
            .flat_map(|it| it.held_by.iter().chain(&it.pending_offsets));
        let listed: HashSet<_> = known.iter().map(|it| it.producer_id).collect();
        if !holders.all(|holder| listed.contains(&holder.producer_id)) {
            known = self.transactions(&TxnState::ALL).await?;
        }
        name_holders(&mut partitions, &topic, &known);
        Ok(Why {
            topic: topic.to_string(),
            group: group.as_deref().map(Into::into),
            partitions,
            in_cluster,
            group_error,
            unreachable: answers.unreachable,
            shares,
        })
    }

    fn holder(&self, producer: ProducerId, offset: Offset) -> Holder {
        Holder {
            producer_id: producer.0,
            offset: offset.0,
            transaction: None,
            transactional_id: self.timeline.id_of(producer).as_deref().map(Into::into),
        }
    }

    async fn offsets_of(&self, group: Option<Text>, topic: &Text) -> Checked<Offsets> {
        let Some(group_id) = group else {
            return Ok(Offsets::default());
        };
        let topic = topic.clone();
        let given = self.ask_all(AskOffsets { group_id, topic }).await.given()?;
        let newest = given.into_iter().max_by_key(|(_, it)| it.coordinator_epoch);
        Ok(newest.map(|(_, it)| it).unwrap_or_default())
    }

    async fn explain(
        &self,
        topic: &Topic,
        index: i32,
        committed: Option<i64>,
    ) -> Checked<PartitionWhy> {
        let wanted = ViewRecords::From(Offset(committed.unwrap_or(0)));
        let view = self.view_records(topic, index, wanted).await?;
        let position = committed.map_or(view.log_start_offset, Offset);
        let batches_max = SCANNED_BATCHES_MAX / topic.partition_count() as usize;
        let open = view.open.iter();
        Ok(PartitionWhy {
            log_start_offset: view.log_start_offset.0,
            last_stable_offset: view.last_stable_offset.0,
            high_watermark: view.high_watermark.0,
            log_end_offset: view.log_end_offset.0,
            committed_offset: committed,
            held_by: open
                .map(|it| self.holder(it.producer_id, it.current_txn_first_offset))
                .collect(),
            lag: fates::read(move || fates::split_lag(view, position, batches_max)).await?,
            ..PartitionWhy::default()
        })
    }
}

fn best_account(joined: Joined<PartitionWhy>, in_cluster: bool) -> PartitionWhy {
    let failed = |status: &str, error| PartitionWhy {
        status: status.into(),
        error: Some(error),
        ..PartitionWhy::default()
    };
    let (node, account) = match joined.replicas.into_iter().next() {
        Some((node, _, account)) => (
            Some(node),
            account.unwrap_or_else(|it| failed("offline", it)),
        ),
        None => {
            let cure = format!("ask one of the brokers {:?}", joined.placement.nodes);
            (None, failed("elsewhere", cure))
        }
    };
    PartitionWhy {
        node: node.filter(|_| in_cluster),
        placement: in_cluster.then_some(joined.placement),
        ..account
    }
}

fn name_holders(partitions: &mut [PartitionWhy], topic: &str, known: &[Transaction]) {
    let mut by_producer: HashMap<_, _> = known
        .iter()
        .map(|it| (it.producer_id, it.clone()))
        .collect();
    let mut listed_count = 0;
    let mut prepared = HashMap::<&str, Vec<_>>::new();
    for transaction in known.iter().filter(|it| it.state.starts_with("Prepare")) {
        (transaction.partitions.iter())
            .for_each(|it| prepared.entry(it).or_default().push(transaction));
    }
    for partition in partitions {
        for holder in (partition.held_by.iter_mut()).chain(&mut partition.pending_offsets) {
            holder.transaction = by_producer.get_mut(&holder.producer_id).map(|it| {
                let shown = it.clone();
                listed_count += it.partitions.len();
                if listed_count > LISTED_PARTITIONS_MAX {
                    (it.partitions, it.lacks_partitions) = (Vec::new(), true);
                }
                shown
            });
        }
        if partition.error.is_none() {
            let here = prepared.get(&*format!("{topic}-{}", partition.partition));
            set_status(partition, here.map_or(&[], Vec::as_slice));
        }
    }
}

fn set_status(partition: &mut PartitionWhy, prepared: &[&Transaction]) {
    let released_by = (prepared.iter())
        .find(|it| (partition.held_by.iter()).all(|holder| holder.producer_id != it.producer_id));
    partition.released_by = released_by.map(|it| it.transactional_id.clone());
    let status = match (partition.held_by.is_empty(), released_by) {
        (false, _) => "held",
        (true, Some(_)) => "released",
        (true, None) => "free",
    };
    partition.status = status.into();
}
