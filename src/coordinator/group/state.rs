//! One group: its members, under any protocol, and its offsets, which outlast them.

use super::classic::Classic;
use super::consumer::Consumer;
use super::offsets::Offsets;
use super::records::{GroupType, Record};
use super::share::Share;
use super::step::{Step, not_found};
use super::streams::Streams;
use crate::types::{ApiError, ApiResult, Timestamp};

#[derive(Default)]
pub struct Group {
    pub membership: Membership,
    pub offsets: Offsets,
    /// Its entry among the coordinator's deadlines.
    pub scheduled: Option<Timestamp>,
}

/// Most groups only store offsets, so the others are boxed.
pub enum Membership {
    /// Also a group that only stores offsets.
    Classic(Box<Classic>),
    /// KIP-848.
    Consumer(Box<Consumer>),
    Share(Box<Share>),
    Streams(Box<Streams>),
}

/// Runs the same code on a group of any type.
macro_rules! of_any_type {
    ($membership:expr, $it:ident => $code:expr) => {
        match $membership {
            Membership::Classic($it) => $code,
            Membership::Consumer($it) => $code,
            Membership::Share($it) => $code,
            Membership::Streams($it) => $code,
        }
    };
}

impl Default for Membership {
    fn default() -> Self {
        Self::Classic(Box::default())
    }
}

impl Membership {
    pub fn of_type(group_type: GroupType) -> Self {
        match group_type {
            GroupType::Classic => Self::default(),
            GroupType::Consumer => Self::Consumer(Box::default()),
            GroupType::Share => Self::Share(Box::default()),
            GroupType::Streams => Self::Streams(Box::default()),
        }
    }

    /// With its name in ListGroups.
    pub fn group_type(&self) -> (GroupType, &'static str) {
        match self {
            Self::Classic(_) => (GroupType::Classic, "classic"),
            Self::Consumer(_) => (GroupType::Consumer, "consumer"),
            Self::Share(_) => (GroupType::Share, "share"),
            Self::Streams(_) => (GroupType::Streams, "streams"),
        }
    }

    /// For a request that is meant for another type of group.
    pub fn wrong_type(&self, step: &Step) -> ApiError {
        let (group_id, (_, group_type)) = (step.group_id, self.group_type());
        not_found(format!("group {group_id} uses the {group_type} protocol"))
    }

    pub fn replay(&mut self, record: Record) {
        of_any_type!(self, it => it.replay(record));
    }
}

impl Group {
    pub fn consumer(&mut self, step: &Step) -> ApiResult<&mut Consumer> {
        match &mut self.membership {
            Membership::Consumer(consumer) => Ok(consumer),
            other => Err(other.wrong_type(step)),
        }
    }

    /// A group with no record in the log does not exist.
    pub fn is_vacant(&self) -> bool {
        matches!(&self.membership, Membership::Classic(it) if !it.is_stored())
            && self.offsets.is_empty()
    }

    pub fn check_exists(&self, step: &Step) -> ApiResult<()> {
        match self.is_vacant() {
            true => Err(not_found(format!("there is no group {}", step.group_id))),
            false => Ok(()),
        }
    }

    pub fn check_admitted(&self, step: &Step) -> ApiResult<()> {
        match self.is_vacant() {
            true => step.admit_group(),
            false => Ok(()),
        }
    }

    /// A share group's progress is in another log.
    pub fn check_has_offsets(&self, step: &Step) -> ApiResult<()> {
        match &self.membership {
            Membership::Share(_) => Err(self.membership.wrong_type(step)),
            _ => Ok(()),
        }
    }

    pub fn has_members(&self) -> bool {
        of_any_type!(&self.membership, it => it.has_members())
    }

    pub fn is_subscribed_to(&self, topic: &str) -> bool {
        match &self.membership {
            Membership::Classic(classic) => classic.is_subscribed_to(topic),
            Membership::Consumer(consumer) => consumer.is_subscribed_to(topic),
            Membership::Streams(streams) => streams.is_subscribed_to(topic),
            Membership::Share(_) => false,
        }
    }

    /// Deletes all but the offsets.
    pub fn dissolve(&mut self, step: &mut Step) {
        of_any_type!(std::mem::take(&mut self.membership), it => it.dissolve(step));
    }

    /// Ends the replay. Every member gets a whole session in which to return.
    pub fn resume(&mut self, step: &mut Step) {
        of_any_type!(&mut self.membership, it => it.resume(step));
    }

    pub fn next_deadline(&self) -> Option<Timestamp> {
        of_any_type!(&self.membership, it => it.next_deadline())
    }

    pub fn on_deadline(&mut self, step: &mut Step) {
        of_any_type!(&mut self.membership, it => it.on_deadline(step));
    }
}
