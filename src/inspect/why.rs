//! Why a reader of a topic is where it is: who holds it back, and what its lag is made of.

use std::ops::Range;
use std::sync::Arc;

use actix_web::web;

use super::problem::{Checked, Problem};
use super::transactions::UNFINISHED;
use super::views::{Holder, PartitionWhy, Strip, Why};
use super::{Inspector, fates};
use crate::broker::Broker;
use crate::coordinator::group::{GroupOffsets, ReadOffsets};
use crate::coordinator::transaction::TxnDescription;
use crate::metadata::Topic;
use crate::partition::{RecordsView, ViewRecords};
use crate::storage::StorageError;
use crate::types::{ErrorCode, Offset, ProducerId, Text, TopicPartition, TxnState, internal};

/// How many batch headers one answer reads, shared among the partitions.
const SCANNED_BATCHES_MAX: usize = 1_000_000;

impl Inspector {
    pub async fn why(&self, topic: Text, group: Option<Text>) -> Checked<Why> {
        let topic = self.topic(topic).await?;
        let offsets = match &group {
            Some(group) => self.offsets_of(group.clone()).await?,
            None => GroupOffsets::default(),
        };
        let mut partitions = Vec::new();
        let mut unfinished = self.described(&UNFINISHED).await?;
        let (node_id, in_cluster) = self
            .remote
            .run(async |broker| (broker.config().node_id, broker.member().is_some()))
            .await;
        for (index, registration) in (0..).zip(&topic.partitions) {
            if !registration.replicas.contains(&node_id) {
                partitions.push(PartitionWhy {
                    partition: index,
                    status: "elsewhere".into(),
                    error: Some(format!(
                        "ask one of the brokers {:?}",
                        registration.replicas
                    )),
                    ..PartitionWhy::default()
                });
                continue;
            }
            let explained = self.explain(&topic, index, &offsets, &mut unfinished).await;
            partitions.push(explained.unwrap_or_else(|problem| PartitionWhy {
                partition: index,
                status: "offline".into(),
                error: Some(problem.to_string()),
                ..PartitionWhy::default()
            }));
        }
        Ok(Why {
            topic: topic.name.to_string(),
            group: group.as_deref().map(Into::into),
            partitions,
            in_cluster,
        })
    }

    async fn explain(
        &self,
        topic: &Topic,
        index: i32,
        offsets: &GroupOffsets,
        unfinished: &mut Vec<TxnDescription>,
    ) -> Checked<PartitionWhy> {
        let name = TopicPartition::new(topic.name.clone(), index);
        let committed = offsets
            .committed
            .get(&name)
            .map(|it| it.offset)
            .filter(|it| it.0 >= 0);
        let view = self
            .view_records(
                topic,
                index,
                ViewRecords::From(committed.unwrap_or_default()),
            )
            .await?;
        let open: Vec<_> = (view.open.iter())
            .map(|it| (it.producer_id, it.current_txn_first_offset))
            .collect();
        let pending = offsets.pending.get(&name).into_iter().flatten();
        let pending: Vec<_> = pending.map(|(id, offset)| (*id, *offset)).collect();

        // A transaction that began after the list was made must not be taken for one that hangs.
        let is_listed = |id| unfinished.iter().any(|it| it.producer.id == id);
        if !open.iter().chain(&pending).all(|(id, _)| is_listed(*id)) {
            *unfinished = self.described(&TxnState::ALL).await?;
        }
        let holder = |&(id, offset): &(ProducerId, Offset)| Holder {
            producer_id: id.0,
            offset: offset.0,
            transaction: (unfinished.iter().find(|it| it.producer.id == id))
                .map(|it| self.view(it)),
        };
        let released_by = unfinished.iter().find(|it| {
            matches!(it.state, TxnState::PrepareCommit | TxnState::PrepareAbort)
                && it.partitions.contains(&name)
                && open.iter().all(|(id, _)| *id != it.producer.id)
        });
        let status = match (open.is_empty(), released_by) {
            (false, _) => "held",
            (true, Some(_)) => "released",
            (true, None) => "free",
        };
        let position = committed.unwrap_or(view.log_start_offset);
        let batches_max = SCANNED_BATCHES_MAX / topic.partition_count() as usize;
        Ok(PartitionWhy {
            partition: index,
            status: status.into(),
            error: None,
            log_start_offset: view.log_start_offset.0,
            last_stable_offset: view.last_stable_offset.0,
            high_watermark: view.offsets.end.0,
            committed_offset: committed.map(|it| it.0),
            held_by: open.iter().map(holder).collect(),
            released_by: released_by.map(|it| it.transactional_id.to_string()),
            pending_offsets: pending.iter().map(holder).collect(),
            lag: read(move || fates::split_lag(view, position, batches_max)).await?,
        })
    }

    /// The last `count` offsets of a partition.
    pub async fn strip(&self, topic: Text, index: i32, count: u16) -> Checked<Strip> {
        let wanted = ViewRecords::Last(count.into());
        self.read_strip(topic, index, wanted, None).await
    }

    pub async fn strip_of(
        &self,
        topic: Text,
        index: i32,
        offsets: Range<Offset>,
    ) -> Checked<Strip> {
        let wanted = ViewRecords::From(offsets.start);
        (self.read_strip(topic, index, wanted, Some(offsets.end))).await
    }

    async fn read_strip(
        &self,
        topic: Text,
        index: i32,
        wanted: ViewRecords,
        end: Option<Offset>,
    ) -> Checked<Strip> {
        let topic = self.topic(topic).await?;
        let mut view = self.view_records(&topic, index, wanted).await?;
        let high_watermark = view.offsets.end;
        view.offsets.end = end.map_or(high_watermark, |end| end.min(high_watermark));
        Ok(Strip {
            partition: TopicPartition::new(topic.name.clone(), index).to_string(),
            log_start_offset: view.log_start_offset.0,
            last_stable_offset: view.last_stable_offset.0,
            high_watermark: high_watermark.0,
            records: read(|| fates::records(view)).await?,
        })
    }

    async fn topic(&self, name: Text) -> Checked<Arc<Topic>> {
        let image = self.remote.run(async |broker| broker.metadata()).await;
        let unknown = || Problem::not_found(format!("there is no topic {name:?}"));
        image.topic(&name).cloned().ok_or_else(unknown)
    }

    async fn view_records(
        &self,
        topic: &Topic,
        index: i32,
        wanted: ViewRecords,
    ) -> Checked<RecordsView> {
        let unknown = || Problem::not_found(format!("{} has no partition {index}", topic.name));
        let id = topic.partition_id(index).ok_or_else(unknown)?;
        let view = self
            .remote
            .run(async move |broker| broker.ask_partition(id, wanted).await);
        view.await.map_err(Problem::unavailable)
    }

    async fn offsets_of(&self, group_id: Text) -> Checked<GroupOffsets> {
        let message = ReadOffsets {
            group_id,
            claim: None,
            partitions: None,
        };
        let read = self.remote.run(async |broker| {
            let image = broker.metadata();
            match image.partition_for(internal::OFFSETS, &message.group_id) {
                Some(it) if it.leader != broker.config().node_id => {
                    let reason = format!("ask broker {}, which coordinates the group", it.leader);
                    Err(ErrorCode::NOT_COORDINATOR.because(reason))
                }
                Some(_) => broker.ask_group_coordinator(message).await,
                // Without a coordinator's log, no group has committed anything.
                None => Ok(GroupOffsets::default()),
            }
        });
        read.await.map_err(Problem::unavailable)
    }
}

async fn read<T: Send + 'static>(
    work: impl FnOnce() -> Result<T, StorageError> + Send + 'static,
) -> Checked<T> {
    let outcome = web::block(work).await.map_err(Problem::unavailable)?;
    outcome.map_err(Problem::unavailable)
}
