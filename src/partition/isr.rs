//! The leader's view of the in-sync replicas, and the high watermark that follows from it.
//!
//! Only the controller changes the ISR. The leader proposes one change at a time, with
//! AlterPartition, and until it knows the outcome it waits for the old and the new members alike.

use super::info::PartitionInfo;
use super::replica::Replica;
use crate::types::{ErrorCode, LeaderEpoch, Offset, Timestamp};

const RETRY_MS: i64 = 100;
/// The high watermark waits this long for a follower that is nearly in sync. Under steady writes
/// it could otherwise never be reached.
const JOIN_WAIT_MS: i64 = 1000;

#[derive(Clone, Debug, PartialEq, serde::Serialize)]
pub struct IsrProposal {
    pub leader_epoch: LeaderEpoch,
    /// Of the state that it is to replace.
    pub partition_epoch: i32,
    /// Each with the broker epoch of its last fetch, so that a replica is not admitted on the
    /// strength of a log that it has since lost.
    pub isr: Vec<(i32, i64)>,
}

/// The completion of `Effect::AlterPartition`.
#[derive(Debug, serde::Serialize)]
pub struct PartitionAltered {
    pub proposal: IsrProposal,
    /// The ISR and its partition epoch.
    pub outcome: Result<(Vec<i32>, i32), ErrorCode>,
}

#[derive(Default)]
pub(super) struct Isr {
    leader_epoch: LeaderEpoch,
    /// The log's end when this leader epoch began.
    pub epoch_start: Offset,
    /// As the controller has it.
    committed: Vec<i32>,
    partition_epoch: i32,
    is_recovering: bool,
    pub followers: Vec<Replica>,
    /// The controller may have accepted it.
    proposal: Option<IsrProposal>,
    is_in_flight: bool,
    /// Nothing is sent to the controller before this.
    retry_at: Option<Timestamp>,
    deadline: Option<Timestamp>,
}

impl Isr {
    /// The members of the ISR get a full `replica.lag.time.max.ms` in which to show up.
    pub fn new(log_end: Offset, info: &PartitionInfo, now: Timestamp) -> Self {
        let mut isr = Self {
            leader_epoch: info.assignment.leader_epoch,
            epoch_start: log_end,
            partition_epoch: i32::MIN,
            ..Self::default()
        };
        isr.follow_metadata(info, now);
        isr
    }

    /// The controller's answers can be ahead of the metadata, so an older ISR is ignored.
    pub fn follow_metadata(&mut self, info: &PartitionInfo, now: Timestamp) {
        let (partition, node_id) = (&info.assignment.registration, info.broker_config.node_id);
        (self.followers).retain(|it| partition.replicas.contains(&it.id));
        for &id in partition.replicas.iter().filter(|it| **it != node_id) {
            if self.follower(id).is_none() {
                let is_in_sync = partition.isr.contains(&id);
                let caught_up_at = if is_in_sync { now } else { Timestamp(0) };
                self.followers.push(Replica::new(id, caught_up_at));
            }
        }
        if partition.partition_epoch > self.partition_epoch {
            self.commit(partition.isr.clone(), partition.partition_epoch);
            self.is_recovering = partition.is_recovering();
        }
    }

    /// The controller refuses whatever was proposed against an earlier partition epoch.
    fn commit(&mut self, isr: Vec<i32>, partition_epoch: i32) {
        for left in (self.followers.iter_mut()).filter(|it| !isr.contains(&it.id)) {
            left.is_eligible = false;
        }
        (self.committed, self.partition_epoch) = (isr, partition_epoch);
        (self.proposal, self.is_in_flight, self.retry_at) = (None, false, None);
    }

    pub fn follower(&mut self, id: i32) -> Option<&mut Replica> {
        self.followers.iter_mut().find(|it| it.id == id)
    }

    pub fn contains(&self, id: i32) -> bool {
        self.committed.contains(&id)
    }

    /// How many replicas are in sync and how many must be, if they are too few.
    pub fn shortfall(&self, info: &PartitionInfo) -> Option<(usize, usize)> {
        let assignment = &info.assignment;
        let min = (assignment.registration).min_isr(assignment.config.min_insync_replicas);
        (self.committed.len() < min).then_some((self.committed.len(), min))
    }

    /// The followers that are in the ISR, may be by now, or are about to be.
    pub fn awaited(&self, now: Timestamp) -> impl Iterator<Item = &Replica> {
        self.followers.iter().filter(move |it| {
            let mut proposed = self.proposal.iter().flat_map(|it| &it.isr);
            self.contains(it.id)
                || proposed.any(|(id, _)| *id == it.id)
                || it.is_eligible && now < it.caught_up_at + JOIN_WAIT_MS
        })
    }

    /// A record is committed once every in-sync replica has stored it. Below the minimum ISR nothing
    /// is, which is what lets the controller elect a replica that has left (KIP-966).
    pub fn high_watermark(
        &self,
        stored_here: Offset,
        info: &PartitionInfo,
        now: Timestamp,
    ) -> Option<Offset> {
        let ends = self.awaited(now).map(|it| it.log_end);
        (self.shortfall(info).is_none()).then(|| ends.fold(stored_here, Offset::min))
    }

    /// Where the log begins on every replica that may be elected. Below the minimum ISR that
    /// includes those that have left it.
    pub fn low_watermark(
        &self,
        start_here: Offset,
        info: &PartitionInfo,
        now: Timestamp,
    ) -> Offset {
        let lower = |start: Offset, replica: &Replica| start.min(replica.log_start);
        match self.shortfall(info) {
            Some(_) => self.followers.iter().fold(start_here, lower),
            None => self.awaited(now).fold(start_here, lower),
        }
    }

    /// Follows every input: proposes the change that is due, if there is one.
    pub fn review(
        &mut self,
        log_end: Offset,
        high_watermark: Offset,
        info: &PartitionInfo,
        now: Timestamp,
    ) {
        self.retry_at.take_if(|it| *it <= now);
        (self.followers.iter_mut()).for_each(|it| it.note_leader_end(log_end));
        let lag_ms = info.broker_config.replica_lag_time_max_ms;
        if self.proposal.is_none() && self.retry_at.is_none() {
            self.propose(log_end, high_watermark.max(self.epoch_start), info, now);
        }
        let ends = self.awaited(now).filter_map(|it| {
            let is_in_sync = self.contains(it.id);
            it.falls_behind_at(log_end, if is_in_sync { lag_ms } else { JOIN_WAIT_MS })
        });
        self.deadline = ends.chain(self.retry_at).filter(|it| *it > now).min();
    }

    /// A follower that joins must have all that is committed. A new leader's high watermark may be
    /// behind that, so `needed` is no earlier than its epoch's start.
    fn propose(&mut self, log_end: Offset, needed: Offset, info: &PartitionInfo, now: Timestamp) {
        let lag_ms = info.broker_config.replica_lag_time_max_ms;
        let lags = |it: &Replica| (it.falls_behind_at(log_end, lag_ms)).is_some_and(|at| at <= now);
        let belongs = |it: &&Replica| match self.contains(it.id) {
            true => !lags(it),
            false => it.is_eligible && it.log_end >= needed && !lags(it),
        };
        let changes = |it: &&Replica| belongs(it) != self.contains(it.id);
        if !self.is_recovering && !self.followers.iter().any(|it| changes(&it)) {
            return;
        }
        for replica in self.followers.iter().filter(changes) {
            tell_of_proposal(replica, belongs(&replica), log_end, info, now);
        }
        let followers = self.followers.iter().filter(belongs);
        let mut isr = vec![(info.broker_config.node_id, -1)];
        isr.extend(followers.map(|it| (it.id, it.broker_epoch)));
        // Tools show the ISR in the order of joining.
        isr.sort_by_key(|(id, _)| {
            (self.committed.iter().position(|it| it == id)).unwrap_or(usize::MAX)
        });
        self.proposal = Some(IsrProposal {
            leader_epoch: self.leader_epoch,
            partition_epoch: self.partition_epoch,
            isr,
        });
    }

    /// Every proposal also says that the leader has recovered.
    pub fn next_request(&mut self) -> Option<IsrProposal> {
        let is_due = !self.is_in_flight && self.retry_at.is_none();
        let proposal = self.proposal.as_ref().filter(|_| is_due)?;
        self.is_in_flight = true;
        Some(proposal.clone())
    }

    pub fn take_answer(&mut self, altered: PartitionAltered, now: Timestamp) {
        if self.proposal.as_ref() != Some(&altered.proposal) {
            return;
        }
        match altered.outcome {
            Ok((isr, partition_epoch)) => {
                self.commit(isr, partition_epoch.max(self.partition_epoch));
                self.is_recovering = false;
            }
            // The controller has changed nothing.
            Err(ErrorCode::INELIGIBLE_REPLICA | ErrorCode::OPERATION_NOT_ATTEMPTED) => {
                self.commit(self.committed.clone(), self.partition_epoch);
                self.retry_at = Some(now + RETRY_MS);
            }
            // The partition has changed, perhaps by an earlier attempt. The metadata will tell.
            Err(
                ErrorCode::INVALID_UPDATE_VERSION
                | ErrorCode::FENCED_LEADER_EPOCH
                | ErrorCode::NEW_LEADER_ELECTED
                | ErrorCode::UNKNOWN_TOPIC_ID
                | ErrorCode::UNKNOWN_TOPIC_OR_PARTITION,
            ) => {}
            Err(_) => (self.is_in_flight, self.retry_at) = (false, Some(now + RETRY_MS)),
        }
    }

    pub fn next_deadline(&self) -> Option<Timestamp> {
        self.deadline
    }
}

fn tell_of_proposal(
    replica: &Replica,
    joins: bool,
    log_end: Offset,
    info: &PartitionInfo,
    now: Timestamp,
) {
    let (id, end, lag_ms) = (replica.id, replica.log_end, now - replica.caught_up_at);
    let line = match joins {
        true => format!("add broker {id} to the ISR: it has caught up to offset {end}"),
        false if end == Offset::NONE => {
            format!("drop broker {id} from the ISR: it has not fetched for {lag_ms} ms")
        }
        false => format!(
            "drop broker {id} from the ISR: it is at offset {end} of {log_end}, and last caught up \
             {lag_ms} ms ago"
        ),
    };
    let (actor, event) = (&info.actor, "isr.proposed");
    tracing::info!(actor, event, broker = id, "asks the controller to {line}");
}
