//! Carries out at the share coordinator what the group coordinator has decided.

use std::collections::{BTreeMap, BTreeSet};

use futures_util::{StreamExt, stream};

use crate::broker::Broker;
use crate::broker::share_state::ask_share_state;
use crate::coordinator::group::{Initialization, ShareStatesChanged};
use crate::coordinator::share::ShareKey;
use crate::protocol::messages::{
    delete_share_group_state, initialize_share_group_state, read_share_group_state_summary,
};
use crate::types::{ApiError, ApiResult, LeaderEpoch, Offset, PartitionId, Text, TopicId};

const AT_ONCE: usize = 256;

/// The outputs are in order.
pub async fn run_all<F: Future>(futures: impl IntoIterator<Item = F>) -> Vec<F::Output> {
    stream::iter(futures).buffered(AT_ONCE).collect().await
}

pub fn key_of(group_id: &Text, partition: PartitionId) -> ShareKey {
    let group_id = group_id.clone();
    ShareKey {
        group_id,
        partition,
    }
}

async fn summary(
    group_id: &Text,
    id: PartitionId,
    broker: &impl Broker,
) -> ApiResult<read_share_group_state_summary::PartitionResult> {
    let data = read_share_group_state_summary::PartitionData {
        partition: id.index,
        leader_epoch: LeaderEpoch(0),
    };
    ask_share_state(broker, key_of(group_id, id), data).await
}

async fn has_state(group_id: &Text, id: PartitionId, broker: &impl Broker) -> ApiResult<bool> {
    let state = summary(group_id, id, broker).await?;
    Ok(state.state_epoch > 0 || state.start_offset >= Offset(0))
}

/// Returns the failures.
pub async fn initialize(
    group_id: &Text,
    wanted: Initialization,
    is_reset: bool,
    broker: &impl Broker,
) -> ApiResult<BTreeMap<PartitionId, ApiError>> {
    let state_epoch = wanted.state_epoch;
    let asked = wanted
        .partitions
        .iter()
        .map(|&(id, start_offset)| async move {
            // An earlier attempt may have succeeded, and never have been reported.
            match has_state(group_id, id, broker).await {
                Ok(true) if !is_reset => return None,
                Ok(_) => {}
                Err(error) => return Some((id, error)),
            }
            let data = initialize_share_group_state::PartitionData {
                partition: id.index,
                state_epoch,
                start_offset,
            };
            Some((
                id,
                ask_share_state(broker, key_of(group_id, id), data)
                    .await
                    .err()?,
            ))
        });
    let failures = BTreeMap::from_iter(run_all(asked).await.into_iter().flatten());
    let (failed, initialized) = wanted
        .partitions
        .iter()
        .map(|it| it.0)
        .partition(|it| failures.contains_key(it));
    if !wanted.partitions.is_empty() {
        let changed = ShareStatesChanged {
            group_id: group_id.clone(),
            initialized,
            failed,
            deleted: Vec::new(),
        };
        broker.ask_group_coordinator(changed).await?;
    }
    Ok(failures)
}

/// Returns the failures.
pub async fn delete(
    group_id: &Text,
    partitions: &[PartitionId],
    broker: &impl Broker,
) -> ApiResult<BTreeMap<TopicId, ApiError>> {
    let asked = partitions.iter().map(|&id| async move {
        let data = delete_share_group_state::PartitionData {
            partition: id.index,
        };
        Some((
            id.topic,
            ask_share_state(broker, key_of(group_id, id), data)
                .await
                .err()?,
        ))
    });
    let failures = BTreeMap::from_iter(run_all(asked).await.into_iter().flatten());
    let deleted = BTreeSet::from_iter(
        partitions
            .iter()
            .map(|it| it.topic)
            .filter(|it| !failures.contains_key(it)),
    );
    if !deleted.is_empty() {
        let changed = ShareStatesChanged {
            group_id: group_id.clone(),
            deleted: Vec::from_iter(deleted),
            ..Default::default()
        };
        broker.ask_group_coordinator(changed).await?;
    }
    Ok(failures)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::sim::Sim;

    #[test]
    fn a_retried_creation_keeps_the_state_and_a_reset_replaces_it() {
        let sim = Sim::new(&[]);
        sim.create_topic("a", 1, &[]);
        let topic = sim.broker.metadata().topic("a").unwrap().id;
        let id = PartitionId { topic, index: 0 };
        let start_offset_after = |state_epoch, start_offset, is_reset| {
            let (broker, group_id) = (sim.broker.clone(), Text::from("queue"));
            let wanted = Initialization {
                state_epoch,
                partitions: vec![(id, Offset(start_offset))],
            };
            sim.run(async move {
                // The group does not exist, so its coordinator never hears of the outcome.
                _ = initialize(&group_id, wanted, is_reset, &broker).await;
                summary(&group_id, id, &broker).await.unwrap().start_offset
            })
        };
        assert_eq!(start_offset_after(1, 5, false), Offset(5));
        assert_eq!(start_offset_after(2, -1, false), Offset(5));
        assert_eq!(start_offset_after(3, 2, true), Offset(2));
    }
}
