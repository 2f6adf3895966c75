//! The messages by which handlers create, reset, list and delete a share group's states.

use super::Share;
use super::states::Initialization;
use crate::coordinator::group::GroupCoordinator;
use crate::coordinator::group::modern::Protocol;
use crate::coordinator::group::modern::partitions::named;
use crate::coordinator::group::state::{Group, Membership};
use crate::coordinator::group::step::Step;
use crate::protocol::messages::consumer_group_describe::TopicPartitions;
use crate::types::{
    ApiResult, ErrorCode, Handle, Offset, PartitionId, Reply, Text, Timestamp, TopicId,
};

impl Group {
    pub fn share(&mut self, step: &Step) -> ApiResult<&mut Share> {
        self.check_exists(step)?;
        match &mut self.membership {
            Membership::Share(share) => Ok(share),
            other => Err(other.wrong_type(step)),
        }
    }

    pub(super) fn share_or_new(&mut self, step: &mut Step) -> ApiResult<&mut Share> {
        if self.is_vacant() {
            step.admit_group()?;
            let share = Share::default();
            step.write(share.own.epoch_record(Some(share.epoch)));
            self.membership = Membership::Share(share.into());
        }
        self.share(step)
    }
}

impl Share {
    fn check_empty(&mut self) -> ApiResult<&mut Self> {
        match self.has_members() {
            true => Err(ErrorCode::NON_EMPTY_GROUP.because("stop the group's members first")),
            false => Ok(self),
        }
    }

    /// For a group that is to be deleted.
    pub fn begin_deletion(&mut self, step: &mut Step) -> Vec<PartitionId> {
        self.own.states.begin_deletion(None, step)
    }
}

/// What a handler has done at the share coordinator.
#[derive(Debug, Default, serde::Serialize)]
pub struct ShareStatesChanged {
    pub group_id: Text,
    pub initialized: Vec<PartitionId>,
    /// The next heartbeat tries these again.
    pub failed: Vec<PartitionId>,
    pub deleted: Vec<TopicId>,
}

impl Handle<ShareStatesChanged> for GroupCoordinator {
    type Output = ();

    fn handle(&mut self, changed: ShareStatesChanged, reply: Reply<()>, now: Timestamp) {
        self.answer(&changed.group_id, reply, now, |group, step| {
            let states = &mut group.share(step)?.own.states;
            for partition in &changed.initialized {
                if states.initializing.remove(partition).is_some() {
                    states.initialized.insert(*partition);
                }
            }
            for partition in &changed.failed {
                match states.initialized.contains(partition) {
                    true => _ = states.initializing.remove(partition),
                    false => {
                        _ = states
                            .initializing
                            .entry(*partition)
                            .and_modify(|it| *it = now)
                    }
                }
            }
            states.deleting.retain(|it| !changed.deleted.contains(it));
            states.store(step);
            Ok(())
        });
    }
}

/// Answered with the state epoch under which to store these offsets. The group need not exist.
#[derive(Debug, serde::Serialize)]
pub struct ResetShareOffsets(pub Text, pub Vec<(PartitionId, Offset)>);

impl Handle<ResetShareOffsets> for GroupCoordinator {
    type Output = Initialization;

    fn handle(&mut self, reset: ResetShareOffsets, reply: Reply<Initialization>, now: Timestamp) {
        let ResetShareOffsets(group_id, partitions) = reset;
        self.answer(&group_id, reply, now, |group, step| {
            let share = group.share_or_new(step)?.check_empty()?;
            share.own.states.begin(&partitions, step);
            let state_epoch = share.epoch;
            Ok(Initialization {
                state_epoch,
                partitions,
            })
        });
    }
}

/// Answered with the partitions of these topics whose states must be deleted.
#[derive(Debug, serde::Serialize)]
pub struct DeleteShareOffsets(pub Text, pub Vec<TopicId>);

impl Handle<DeleteShareOffsets> for GroupCoordinator {
    type Output = Vec<PartitionId>;

    fn handle(&mut self, delete: DeleteShareOffsets, reply: Reply<Self::Output>, now: Timestamp) {
        self.answer(&delete.0, reply, now, |group, step| {
            let states = &mut group.share(step)?.check_empty()?.own.states;
            Ok(states.begin_deletion(Some(&delete.1), step))
        });
    }
}

/// Answered with the partitions that have a state: none, if it is no share group.
#[derive(Debug, serde::Serialize)]
pub struct ListSharePartitions(pub Text);

impl Handle<ListSharePartitions> for GroupCoordinator {
    type Output = Vec<TopicPartitions>;

    fn handle(&mut self, list: ListSharePartitions, reply: Reply<Self::Output>, now: Timestamp) {
        self.answer(&list.0, reply, now, |group, step| {
            let initialized = group
                .share(step)
                .into_iter()
                .flat_map(|it| &it.own.states.initialized);
            Ok(named(initialized, step.image).topic_partitions)
        });
    }
}
