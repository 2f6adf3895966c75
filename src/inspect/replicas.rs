//! Each replica of a partition, with the end of its log.

use std::collections::HashMap;

use futures_util::future::join_all;
use serde::{Deserialize, Serialize};

use super::problem::Checked;
use super::questions::Question;
use super::strips::RECORDS_MAX;
use super::views::{Dropped, Placement, Replica, Replicas, Strip};
use super::{Inspector, fates};
use crate::broker::Broker;
use crate::events::{Change, ClusterEvent, Event};
use crate::metadata::records::NO_LEADER;
use crate::metadata::{PartitionRegistration, Topic};
use crate::partition::ViewRecords;
use crate::types::TopicPartition;

pub fn placement_of(topic: &Topic, partition: &PartitionRegistration) -> Placement {
    Placement {
        leader: (partition.leader != NO_LEADER).then_some(partition.leader),
        leader_epoch: partition.leader_epoch.0,
        partition_epoch: partition.partition_epoch,
        nodes: partition.replicas.clone(),
        isr: partition.isr.clone(),
        min_isr: partition.min_isr(topic.config.min_insync_replicas),
    }
}

/// What one node says of a partition.
#[derive(Serialize, Deserialize)]
pub struct Local<T> {
    pub placement: Placement,
    /// `None` if the node has no replica. The error is why that cannot be read.
    pub replica: Option<Result<T, String>>,
}

impl<T> Local<T> {
    pub async fn of(
        topic: &Topic,
        index: i32,
        node: i32,
        read: impl Future<Output = Checked<T>>,
    ) -> Option<Self> {
        let it = topic.partition(index)?;
        let placement = placement_of(topic, it);
        let replica = match it.replicas.contains(&node) {
            true => Some(read.await.map_err(|it| it.to_string())),
            false => None,
        };
        Some(Self { placement, replica })
    }
}

/// What all nodes say of a partition.
pub struct Joined<T> {
    /// A node that is cut off may still take itself for the leader, so this is the newest.
    pub placement: Placement,
    /// By node: the leader's first, then those in sync. Each has its node's own placement.
    pub replicas: Vec<(i32, Placement, Result<T, String>)>,
}

impl<T> Joined<T> {
    pub fn of(answers: Vec<(i32, Local<T>)>) -> Option<Self> {
        let placements = answers.iter().map(|(_, it)| &it.placement);
        let placement = placements
            .max_by_key(|it| (it.partition_epoch, it.leader_epoch))?
            .clone();
        let held = answers
            .into_iter()
            .filter(|(node, _)| placement.nodes.contains(node));
        let mut replicas =
            Vec::from_iter(held.filter_map(|(node, it)| Some((node, it.placement, it.replica?))));
        replicas.sort_by_key(|(node, _, replica)| {
            (
                replica.is_err(),
                placement.leader != Some(*node),
                !placement.isr.contains(node),
            )
        });
        Some(Self {
            placement,
            replicas,
        })
    }

    /// Each answer has an item for each of the partitions that were asked for.
    pub fn each(answers: Vec<(i32, Vec<Option<Local<T>>>)>) -> Vec<Option<Self>> {
        let mut by_partition = Vec::<Vec<_>>::new();
        for (node, locals) in answers {
            by_partition.resize_with(by_partition.len().max(locals.len()), Vec::new);
            for (answers, local) in by_partition.iter_mut().zip(locals) {
                answers.extend(local.map(|it| (node, it)));
            }
        }
        by_partition.into_iter().map(Self::of).collect()
    }
}

/// The last `count` offsets of each partition.
#[derive(Clone, Serialize, Deserialize)]
pub struct AskReplicas {
    pub partitions: Vec<String>,
    pub count: u16,
}

impl AskReplicas {
    pub const PARTITIONS_MAX: usize = 64;
}

impl Question for AskReplicas {
    const NAME: &str = "replicas";
    type Answer = Vec<Option<Local<Replica>>>;

    async fn answer(self, inspector: &Inspector) -> Checked<Self::Answer> {
        let image = &inspector.remote.run(async |broker| broker.metadata()).await;
        let (dropped, node) = (&inspector.truncations(), inspector.peers.node_id);
        let wanted = ViewRecords::Tail(self.count.min(RECORDS_MAX).into());
        let local = async |name: &String| {
            let name = TopicPartition::from_directory_name(name)?;
            let topic = image.topic(&name.topic)?;
            let read = async {
                let view = inspector.view_records(topic, name.index, wanted).await?;
                Ok(Replica {
                    log_start_offset: view.log_start_offset.0,
                    last_stable_offset: view.last_stable_offset.0,
                    high_watermark: view.high_watermark.0,
                    log_end_offset: view.log_end_offset.0,
                    dropped: dropped.get(&name).cloned(),
                    records: fates::read(|| fates::records(view)).await?,
                    ..Replica::default()
                })
            };
            Local::of(topic, name.index, node, read).await
        };
        Ok(join_all(self.partitions.iter().take(Self::PARTITIONS_MAX).map(local)).await)
    }
}

impl Inspector {
    /// The last of each replica here.
    fn truncations(&self) -> HashMap<TopicPartition, Dropped> {
        let mut all = HashMap::new();
        for entry in self.timeline.changes() {
            if let Event::Cluster(ClusterEvent::Changed(it)) = &entry.event
                && let Change::Truncation {
                    offset,
                    log_end_offset,
                    high_watermark,
                } = it.change
            {
                let dropped = Dropped {
                    first_offset: offset.0,
                    last_offset: log_end_offset.0 - 1,
                    high_watermark: high_watermark.0,
                    cause: it.cause.clone(),
                };
                all.insert(it.partition.clone(), dropped);
            }
        }
        all
    }

    /// Partitions that do not exist are left out.
    pub async fn replicas(&self, asked: AskReplicas) -> Checked<Vec<Replicas>> {
        let mut answers = self.ask_all(asked.clone()).await;
        let joined = Joined::each(answers.given()?);
        let absence = |node| {
            let cause = answers.unreachable.iter().find(|it| it.node == node);
            cause.map_or("it has no such replica yet".into(), |it| {
                format!("it cannot be reached: {}", it.cause)
            })
        };
        let named = asked.partitions.into_iter().zip(joined);
        Ok(named
            .filter_map(|(name, it)| Some(compare(name, it?, absence)))
            .collect())
    }
}

/// In the order of the assignment, so that each keeps its place through a failover.
fn compare(
    partition: String,
    joined: Joined<Replica>,
    absence: impl Fn(i32) -> String,
) -> Replicas {
    let Joined {
        placement,
        replicas: mut found,
    } = joined;
    let replica_on = |&node: &i32| {
        let position = found.iter().position(|it| it.0 == node);
        let (believed, replica) = match position.map(|it| found.swap_remove(it)) {
            Some((_, believed, replica)) => (believed, replica),
            None => (Placement::default(), Err(absence(node))),
        };
        let failed = |error| Replica {
            error: Some(error),
            ..Replica::default()
        };
        Replica {
            node,
            leads_in_epoch: (believed.leader == Some(node)).then_some(believed.leader_epoch),
            ..replica.unwrap_or_else(failed)
        }
    };
    let mut replicas = Vec::from_iter(placement.nodes.iter().map(replica_on));
    let leads =
        |it: &&Replica| it.error.is_none() && it.leads_in_epoch == Some(placement.leader_epoch);
    if let Some(leader) = replicas.iter().find(leads).cloned() {
        for follower in replicas.iter_mut().filter(|it| it.node != leader.node) {
            follower.diverges_at = divergence(follower, &leader, placement.leader_epoch);
        }
    }
    Replicas {
        partition,
        placement,
        replicas,
    }
}

/// Two logs agree where they have the same leader epoch at an offset. A follower that was asked
/// later than its leader may be ahead of it, but only in the present epoch.
fn divergence(follower: &Replica, leader: &Replica, leader_epoch: i32) -> Option<i64> {
    let epochs =
        HashMap::<_, _>::from_iter(leader.records.iter().map(|it| (it.offset, it.leader_epoch)));
    let first = follower
        .records
        .iter()
        .find(|it| match epochs.get(&it.offset) {
            Some(epoch) => *epoch != it.leader_epoch,
            None => it.offset >= leader.log_end_offset && it.leader_epoch < leader_epoch,
        });
    first.map(|it| it.offset)
}

/// The committed records of the leader, or else of the replica that is furthest.
pub fn strip_of(it: &Replicas) -> Option<Strip> {
    let readable = it.replicas.iter().filter(|it| it.error.is_none());
    let best = readable.max_by_key(|replica| {
        (
            it.placement.leader == Some(replica.node),
            replica.high_watermark,
        )
    })?;
    let committed = best
        .records
        .iter()
        .filter(|it| it.offset < best.high_watermark);
    Some(Strip {
        partition: it.partition.clone(),
        log_start_offset: best.log_start_offset,
        last_stable_offset: best.last_stable_offset,
        high_watermark: best.high_watermark,
        records: committed.cloned().collect(),
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::inspect::views::Record;

    /// `epochs` has the leader epoch of each offset.
    fn local(
        node: i32,
        (leader, leader_epoch): (i32, i32),
        epochs: &[i32],
    ) -> (i32, Local<Replica>) {
        let record = |(offset, &leader_epoch)| Record {
            offset,
            leader_epoch,
            ..Record::default()
        };
        let replica = Replica {
            log_end_offset: epochs.len() as i64,
            records: (0..).zip(epochs).map(record).collect(),
            ..Replica::default()
        };
        let placement = Placement {
            leader: Some(leader),
            leader_epoch,
            partition_epoch: leader_epoch,
            nodes: vec![1, 2, 3, 4],
            ..Placement::default()
        };
        (
            node,
            Local {
                placement,
                replica: Some(Ok(replica)),
            },
        )
    }

    #[test]
    fn a_tail_diverges_where_the_newest_leader_has_another_epoch_or_nothing() {
        for (zombie, leader, expected) in [
            (&[0, 0, 0][..], &[0, 1, 1][..], Some(1)),
            (&[0, 0, 0], &[0, 0], Some(2)),
            (&[0], &[0, 0, 1], None),
        ] {
            let ahead = [leader, &[1]].concat();
            let answers = vec![
                local(1, (1, 0), zombie),
                local(2, (2, 1), leader),
                local(3, (2, 1), &ahead),
            ];
            let it = compare("a-0".into(), Joined::of(answers).unwrap(), |_| {
                "away".into()
            });
            assert_eq!(it.placement.leader, Some(2));
            let facts = it
                .replicas
                .iter()
                .map(|it| (it.leads_in_epoch, it.diverges_at, it.error.as_deref()));
            assert_eq!(
                Vec::from_iter(facts),
                [
                    (Some(0), expected, None),
                    (Some(1), None, None),
                    (None, None, None),
                    (None, None, Some("away"))
                ]
            );
        }
    }
}
