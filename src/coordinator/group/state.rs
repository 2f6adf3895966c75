//! One group: its members, under either protocol, and its offsets, which outlast both.

use super::classic::Classic;
use super::consumer::Consumer;
use super::offsets::Offsets;
use super::records::Record;
use super::step::{Step, not_found};
use super::unserved::Unserved;
use crate::types::{ApiError, ApiResult, Timestamp};

#[derive(Default)]
pub struct Group {
    pub membership: Membership,
    pub offsets: Offsets,
    /// Its entry among the coordinator's deadlines.
    pub scheduled: Option<Timestamp>,
}

pub enum Membership {
    /// Also a group that only stores offsets.
    Classic(Classic),
    /// KIP-848.
    Consumer(Consumer),
    Unserved(Unserved),
}

impl Default for Membership {
    fn default() -> Self {
        Self::Classic(Classic::default())
    }
}

impl Membership {
    /// As ListGroups names it.
    pub fn group_type(&self) -> &'static str {
        match self {
            Self::Classic(_) => "classic",
            Self::Consumer(_) => "consumer",
            Self::Unserved(unserved) => unserved.group_type.name(),
        }
    }

    /// For a request that is meant for another type of group.
    pub fn wrong_type(&self, step: &Step) -> ApiError {
        let (group_id, group_type) = (step.group_id, self.group_type());
        not_found(format!("group {group_id} uses the {group_type} protocol"))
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
        let is_stored = match &self.membership {
            Membership::Classic(classic) => classic.is_stored(),
            Membership::Consumer(_) | Membership::Unserved(_) => true,
        };
        !is_stored && self.offsets.is_empty()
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

    pub fn check_has_offsets(&self, step: &Step) -> ApiResult<()> {
        match &self.membership {
            Membership::Unserved(unserved) => unserved.check_has_offsets(step),
            _ => Ok(()),
        }
    }

    pub fn has_members(&self) -> bool {
        match &self.membership {
            Membership::Classic(classic) => classic.has_members(),
            Membership::Consumer(consumer) => consumer.has_members(),
            Membership::Unserved(unserved) => unserved.has_members(),
        }
    }

    pub fn is_subscribed_to(&self, topic: &str) -> bool {
        match &self.membership {
            Membership::Classic(classic) => classic.is_subscribed_to(topic),
            Membership::Consumer(consumer) => consumer.is_subscribed_to(topic),
            Membership::Unserved(unserved) => unserved.has_members(),
        }
    }

    /// Deletes all but the offsets from a group that has no members.
    pub fn dissolve(&mut self, step: &mut Step) {
        match std::mem::take(&mut self.membership) {
            Membership::Classic(_) => step.write(Record::Classic(None)),
            Membership::Consumer(consumer) => consumer.write_tombstones(step),
            Membership::Unserved(unserved) => unserved.write_tombstones(step),
        }
    }

    pub fn next_deadline(&self) -> Option<Timestamp> {
        match &self.membership {
            Membership::Classic(classic) => classic.next_deadline(),
            Membership::Consumer(consumer) => consumer.next_deadline(),
            Membership::Unserved(unserved) => unserved.sessions_end,
        }
    }

    pub fn on_deadline(&mut self, step: &mut Step) {
        match &mut self.membership {
            Membership::Classic(classic) => classic.on_deadline(step),
            Membership::Consumer(consumer) => consumer.on_deadline(step),
            Membership::Unserved(unserved) => unserved.sessions_end = None,
        }
    }
}
