//! One member, and its way from the work that it has to that of its target.

use std::cmp::Ordering;
use std::collections::{BTreeMap, BTreeSet};

use crate::types::{ApiResult, ErrorCode, Timestamp};

/// `D` is what it says of itself, and `W` a piece of work: a partition, or a task.
pub struct Member<D, W> {
    pub details: D,
    pub current: Current<W>,
    pub timers: Timers,
}

#[derive(Clone, Copy, Default)]
pub struct Timers {
    pub expires_at: Timestamp,
    /// When it must have given up `Current::revoking`.
    pub revoke_by: Option<Timestamp>,
    /// When a member of the classic protocol must have sent its next JoinGroup or SyncGroup.
    pub answer_by: Option<Timestamp>,
}

impl Timers {
    pub fn deadline(&self) -> Timestamp {
        let others = self.revoke_by.into_iter().chain(self.answer_by);
        others.fold(self.expires_at, Timestamp::min)
    }
}

/// Each piece of work comes with the epoch at which the member got it.
#[derive(Clone, PartialEq, Eq)]
pub struct Current<W> {
    pub epoch: i32,
    pub previous_epoch: i32,
    pub progress: Progress,
    pub assigned: BTreeMap<W, i32>,
    pub revoking: BTreeMap<W, i32>,
}

/// The discriminants are the ones that the log stores.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Progress {
    Stable = 0,
    /// It stays at its epoch until it reports that it has let go.
    Revoking = 1,
    /// Some of its target is still held by others.
    Waiting = 2,
}

impl Progress {
    pub fn from_stored(state: i8) -> Self {
        match state {
            0 => Self::Stable,
            2 => Self::Waiting,
            _ => Self::Revoking,
        }
    }
}

impl<W: Clone + Ord> Current<W> {
    /// It has had all of `work` since `epoch`.
    pub fn stable(epoch: i32, work: impl IntoIterator<Item = W>) -> Self {
        Self {
            epoch,
            previous_epoch: epoch,
            progress: Progress::Stable,
            assigned: work.into_iter().map(|it| (it, epoch.max(0))).collect(),
            revoking: BTreeMap::new(),
        }
    }

    pub fn held(&self) -> impl Iterator<Item = &W> {
        self.assigned.keys().chain(self.revoking.keys())
    }

    /// An older epoch will do for work that the member has held ever since (KIP-1251).
    pub fn may_commit(&self, claimed: i32, mut work: impl Iterator<Item = Option<W>>) -> bool {
        let since = |it: W| self.assigned.get(&it).or(self.revoking.get(&it));
        let has_held = |it: Option<W>| it.and_then(since).is_some_and(|it| *it <= claimed);
        claimed == self.epoch || claimed < self.epoch && work.all(has_held)
    }

    /// The previous epoch is accepted from a member that may only have lost the last reply.
    pub fn check_epoch(&self, claimed: i32, owned: Option<&BTreeSet<W>>) -> ApiResult<()> {
        let is_assigned = |work| self.assigned.contains_key(work);
        let is_retry = || {
            claimed == self.previous_epoch && owned.is_some_and(|all| all.iter().all(is_assigned))
        };
        let relation = match claimed.cmp(&self.epoch) {
            Ordering::Greater => "greater",
            Ordering::Less if !is_retry() => "smaller",
            _ => return Ok(()),
        };
        Err(ErrorCode::FENCED_MEMBER_EPOCH.because(format!(
            "member epoch {claimed} is {relation} than the coordinator's {}; the member must join again",
            self.epoch
        )))
    }

    /// The next step towards `target`, if one is due. `owned` is what the member reports, if anything.
    pub fn advance(
        &self,
        target_epoch: i32,
        target: &BTreeSet<W>,
        owned: Option<&BTreeSet<W>>,
        is_held_by_another: impl Fn(&W) -> bool,
    ) -> Option<Self> {
        let owns_any = |work: &BTreeMap<W, i32>| {
            (work.keys()).any(|it| owned.is_none_or(|owned| owned.contains(it)))
        };
        match self.progress {
            Progress::Stable if self.epoch == target_epoch => return None,
            Progress::Revoking if owns_any(&self.revoking) => return None,
            _ => {}
        }
        let (assigned, revoking) =
            (self.assigned.clone().into_iter()).partition(|(work, _)| target.contains(work));
        let mut next = Self {
            progress: Progress::Revoking,
            assigned,
            revoking,
            ..*self
        };
        if !owns_any(&next.revoking) {
            next.revoking.clear();
            next.progress = Progress::Stable;
            if self.epoch != target_epoch {
                (next.previous_epoch, next.epoch) = (self.epoch, target_epoch);
            }
            for work in target.iter().filter(|it| !self.assigned.contains_key(it)) {
                match is_held_by_another(work) {
                    true => next.progress = Progress::Waiting,
                    false => drop(next.assigned.insert(work.clone(), target_epoch)),
                }
            }
        }
        (next != *self).then_some(next)
    }
}
