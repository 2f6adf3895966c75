//! The five things that can be done with a share group's state in a partition.
//!
//! Two epochs fence writers: the partition's leader epoch, and the state epoch, which rises when an
//! administrator resets the offsets.

use super::batches::combine;
use super::records::{Record, ShareKey, Snapshot, Update};
use super::shard::{ShareContext, ShareCoordinator, ShareShard, State};
use crate::protocol::messages::{
    delete_share_group_state as delete, initialize_share_group_state as initialize,
    read_share_group_state as read, read_share_group_state_summary as summary,
    write_share_group_state as write,
};
use crate::types::{ApiResult, ErrorCode, Handle, LeaderEpoch, Offset, Reply, Timestamp};

/// On one broker.
const STATES_MAX: usize = 1_000_000;

/// `D` is what a request has for one partition.
#[derive(Clone, Debug, serde::Serialize)]
pub struct StateRequest<D>(pub ShareKey, pub D);

type InitializeState = StateRequest<initialize::PartitionData>;
type ReadState = StateRequest<read::PartitionData>;
type WriteState = StateRequest<write::PartitionData>;
type ReadStateSummary = StateRequest<summary::PartitionData>;
type DeleteState = StateRequest<delete::PartitionData>;

impl ShareCoordinator {
    fn answer<T: Send + 'static>(
        &mut self,
        key: &ShareKey,
        epochs: &[i32],
        (reply, now): (Reply<T>, Timestamp),
        operation: impl FnOnce(&mut ShareShard, &mut ShareContext) -> ApiResult<T>,
    ) {
        self.execute(
            self.partition_for(&key.to_string()),
            reply,
            now,
            |shard, context| {
                if key.partition.index < 0 || epochs.iter().any(|it| *it < 0) {
                    return Err(
                        ErrorCode::INVALID_REQUEST.because("a partition or an epoch is negative")
                    );
                }
                operation(shard, context)
            },
        );
    }
}

fn check_exists(key: &ShareKey, context: &ShareContext) -> ApiResult<()> {
    let partition = context.image.partition(key.partition);
    partition
        .map(drop)
        .ok_or(ErrorCode::UNKNOWN_TOPIC_OR_PARTITION.into())
}

fn check_state_epoch(state: &State, epoch: i32) -> ApiResult<()> {
    match state.snapshot.state_epoch > epoch {
        true => Err(ErrorCode::FENCED_STATE_EPOCH.because("the group's offsets have been reset")),
        false => Ok(()),
    }
}

fn done(key: &ShareKey) -> write::PartitionResult {
    write::PartitionResult {
        partition: key.partition.index,
        ..Default::default()
    }
}

impl ShareShard {
    fn state_for(&self, key: &ShareKey, leader_epoch: LeaderEpoch) -> ApiResult<&State> {
        let state = self.states.get(key).ok_or_else(|| {
            ErrorCode::INVALID_REQUEST.because("the group has not been assigned this partition")
        })?;
        match state.snapshot.leader_epoch > leader_epoch {
            true => {
                Err(ErrorCode::FENCED_LEADER_EPOCH.because("a later leader has read the state"))
            }
            false => Ok(state),
        }
    }

    fn update(&mut self, key: &ShareKey, update: Update, context: &mut ShareContext) {
        let state = &self.states[key];
        let record = match state.update_count < context.config.share_updates_per_snapshot {
            true => Record::Update(update),
            false => renewed(state.after(update), context.now),
        };
        self.write([(key.clone(), record)], context);
    }
}

fn renewed(snapshot: Snapshot, now: Timestamp) -> Record {
    Record::Snapshot(Snapshot {
        snapshot_epoch: snapshot.snapshot_epoch.saturating_add(1),
        create_timestamp: now,
        write_timestamp: now,
        ..snapshot
    })
}

impl Handle<InitializeState> for ShareCoordinator {
    type Output = write::PartitionResult;

    fn handle(
        &mut self,
        StateRequest(key, asked): InitializeState,
        reply: Reply<Self::Output>,
        now: Timestamp,
    ) {
        self.answer(
            &key,
            &[asked.state_epoch],
            (reply, now),
            |shard, context| {
                let old = shard.states.get(&key);
                old.map_or(Ok(()), |it| check_state_epoch(it, asked.state_epoch))?;
                check_exists(&key, context)?;
                // A late copy of the first request must not make the group skip to the log's end again.
                let is_repeat = |it: &State| it.snapshot.state_epoch == asked.state_epoch;
                if asked.start_offset == Offset::NONE && old.is_some_and(is_repeat) {
                    return Ok(done(&key));
                } else if old.is_none()
                    && context.other_key_count + shard.states.len() >= STATES_MAX
                {
                    let reason =
                        format!("this broker has {STATES_MAX} states of share groups already");
                    return Err(ErrorCode::POLICY_VIOLATION.because(reason));
                }
                let snapshot = Snapshot {
                    snapshot_epoch: old.map_or(-1, |it| it.snapshot.snapshot_epoch),
                    state_epoch: asked.state_epoch,
                    leader_epoch: LeaderEpoch(0),
                    start_offset: asked.start_offset,
                    delivery_complete_count: if asked.start_offset == Offset::NONE {
                        -1
                    } else {
                        0
                    },
                    ..Snapshot::default()
                };
                shard.write([(key.clone(), renewed(snapshot, now))], context);
                Ok(done(&key))
            },
        );
    }
}

/// It also fences the leaders before the one that asks.
impl Handle<ReadState> for ShareCoordinator {
    type Output = read::PartitionResult;

    fn handle(
        &mut self,
        StateRequest(key, asked): ReadState,
        reply: Reply<Self::Output>,
        now: Timestamp,
    ) {
        self.answer(
            &key,
            &[asked.leader_epoch.0],
            (reply, now),
            |shard, context| {
                let stored = shard.state_for(&key, asked.leader_epoch)?.snapshot.clone();
                check_exists(&key, context)?;
                if stored.leader_epoch != asked.leader_epoch {
                    let update = Update {
                        snapshot_epoch: stored.snapshot_epoch,
                        leader_epoch: asked.leader_epoch,
                        start_offset: stored.start_offset,
                        delivery_complete_count: stored.delivery_complete_count,
                        state_batches: Vec::new(),
                    };
                    shard.update(&key, update, context);
                }
                Ok(read::PartitionResult {
                    partition: asked.partition,
                    state_epoch: stored.state_epoch,
                    start_offset: stored.start_offset,
                    state_batches: stored.state_batches,
                    ..Default::default()
                })
            },
        );
    }
}

impl Handle<WriteState> for ShareCoordinator {
    type Output = write::PartitionResult;

    fn handle(
        &mut self,
        StateRequest(key, asked): WriteState,
        reply: Reply<Self::Output>,
        now: Timestamp,
    ) {
        let epochs = [asked.leader_epoch.0, asked.state_epoch];
        self.answer(&key, &epochs, (reply, now), |shard, context| {
            let state = shard.state_for(&key, asked.leader_epoch)?;
            check_state_epoch(state, asked.state_epoch)?;
            check_exists(&key, context)?;
            let stored = &state.snapshot;
            // The count belongs to its start offset, and rises while that stays.
            let (start_offset, delivery_complete_count) = Ord::max(
                (asked.start_offset, asked.delivery_complete_count),
                (stored.start_offset, stored.delivery_complete_count),
            );
            let update = Update {
                snapshot_epoch: stored.snapshot_epoch,
                leader_epoch: stored.leader_epoch,
                start_offset,
                delivery_complete_count,
                state_batches: combine(asked.state_batches.iter(), start_offset),
            };
            shard.update(&key, update, context);
            Ok(done(&key))
        });
    }
}

impl Handle<ReadStateSummary> for ShareCoordinator {
    type Output = summary::PartitionResult;

    fn handle(
        &mut self,
        StateRequest(key, _): ReadStateSummary,
        reply: Reply<Self::Output>,
        now: Timestamp,
    ) {
        self.answer(&key, &[], (reply, now), |shard, context| {
            check_exists(&key, context)?;
            let mut result = summary::PartitionResult {
                partition: key.partition.index,
                start_offset: Offset::NONE,
                ..Default::default()
            };
            if let Some(State { snapshot, .. }) = shard.states.get(&key) {
                (result.state_epoch, result.leader_epoch) =
                    (snapshot.state_epoch, snapshot.leader_epoch);
                result.start_offset = snapshot.start_offset;
                result.delivery_complete_count = snapshot.delivery_complete_count;
            }
            Ok(result)
        });
    }
}

impl Handle<DeleteState> for ShareCoordinator {
    type Output = write::PartitionResult;

    fn handle(
        &mut self,
        StateRequest(key, _): DeleteState,
        reply: Reply<Self::Output>,
        now: Timestamp,
    ) {
        self.answer(&key, &[], (reply, now), |shard, context| {
            check_exists(&key, context)?;
            if shard.states.contains_key(&key) {
                shard.write([(key.clone(), Record::Tombstone)], context);
            }
            Ok(done(&key))
        });
    }
}

/// Writes every state of a partition of the log afresh, so that all earlier records can be deleted.
/// Answered with false if so few have come since the last time that it does not pay.
#[derive(Debug, serde::Serialize)]
pub struct SnapshotAll(pub i32);

impl Handle<SnapshotAll> for ShareCoordinator {
    type Output = bool;

    fn handle(&mut self, SnapshotAll(partition): SnapshotAll, reply: Reply<bool>, now: Timestamp) {
        self.execute(partition, reply, now, |shard, context| {
            let pays = shard.record_count > 2 * shard.states.len();
            if pays {
                let states = shard.states.iter();
                let records =
                    states.map(|(key, it)| (key.clone(), renewed(it.snapshot.clone(), now)));
                shard.write(Vec::from_iter(records), context);
                shard.record_count = shard.states.len();
            }
            Ok(pays)
        });
    }
}
