//! Who holds which record of a share group, and why a record has come again.

use futures_util::future::join_all;
use serde::{Deserialize, Serialize};

use super::Inspector;
use super::problem::Checked;
use super::questions::Question;
use super::views::{SharePartition, SharedRecords};
use crate::broker::Broker;
use crate::partition::{DescribeShare, RecordState, ReturnCause, Run};
use crate::types::{PartitionId, Text, Timestamp};

/// In one node's answer, and for one partition.
const PARTITIONS_MAX: usize = 200;
const RUNS_MAX: usize = 20;

/// Only a leader knows, and only while members read from it.
#[derive(Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct AskShares {
    pub topic: Option<Text>,
    pub group: Option<Text>,
}

impl Question for AskShares {
    const NAME: &str = "shares";
    type Answer = Vec<SharePartition>;

    async fn answer(self, inspector: &Inspector) -> Checked<Self::Answer> {
        Ok((inspector.remote)
            .run(async move |broker| {
                let image = broker.metadata();
                let topic = self.topic.map(|name| image.topic(&name).map(|it| it.id));
                let is_wanted = |(group, id): &&(Text, PartitionId)| {
                    self.group.as_ref().is_none_or(|it| it == group)
                        && topic.is_none_or(|it| it == Some(id.topic))
                };
                let read = broker.with_share_sessions(|it, _| {
                    Vec::from_iter(
                        it.partitions()
                            .filter(is_wanted)
                            .take(PARTITIONS_MAX)
                            .cloned(),
                    )
                });
                let described = join_all(
                    read.into_iter()
                        .map(|(group, id)| describe(broker, group, id)),
                );
                described.await.into_iter().flatten().collect()
            })
            .await)
    }
}

impl Inspector {
    pub async fn shares(&self, asked: AskShares) -> Checked<Vec<SharePartition>> {
        let given = self.ask_all(asked).await.given()?;
        let mut all = Vec::from_iter(given.into_iter().flat_map(|it| it.1));
        all.sort_by_cached_key(|it| (it.group.clone(), it.topic.clone(), it.partition));
        Ok(all)
    }
}

async fn describe(broker: &impl Broker, group: Text, id: PartitionId) -> Option<SharePartition> {
    let share = broker
        .ask_partition(id, DescribeShare(group.clone()))
        .await
        .ok()??;
    let mut runs = share
        .runs
        .iter()
        .filter_map(|it| explain(it, share.delivery_limit, broker.now()));
    Some(SharePartition {
        group: group.to_string(),
        topic: broker.metadata().topic_by_id(id.topic)?.name.to_string(),
        partition: id.index,
        start_offset: share.start_offset.0,
        is_full: share.is_full,
        records: runs.by_ref().take(RUNS_MAX).collect(),
        left_out: runs.count(),
    })
}

/// `None` for records that are done.
fn explain(run: &Run, delivery_limit: i32, now: Timestamp) -> Option<SharedRecords> {
    let holder = match &run.state {
        RecordState::Acquired(member, until) => Some((member.to_string(), (*until - now).max(0))),
        RecordState::Available => None,
        RecordState::Acknowledged | RecordState::Archived => return None,
    };
    let (count, has_returned) = (
        run.delivery_count,
        run.delivery_count > i16::from(holder.is_some()),
    );
    let state = match &holder {
        Some((member, left_ms)) => format!(
            "held by {member} for {} s more, in delivery {count} of {delivery_limit}",
            left_ms / 1000
        ),
        None => format!("free for any member, after {count} of {delivery_limit} deliveries"),
    };
    let cause = match &run.returned {
        Some((member, ReturnCause::Released)) => format!("; {member} released them"),
        Some((member, ReturnCause::LockExpired)) => format!("; the lock of {member} ran out"),
        Some((member, ReturnCause::SessionEnded)) => {
            format!("; the share session of {member} ended before it acknowledged them")
        }
        None if has_returned => {
            "; they were given back before this leader read the group's state".into()
        }
        None => String::new(),
    };
    let (member_id, lock_left_ms) = holder.unzip();
    Some(SharedRecords {
        first_offset: run.offsets.start.0,
        last_offset: run.offsets.end.0 - 1,
        member_id,
        lock_left_ms,
        delivery_count: count,
        returned_by: run.returned.as_ref().map(|it| it.0.to_string()),
        return_cause: run.returned.as_ref().map(|it| format!("{:?}", it.1)),
        detail: state + &cause,
    })
}
