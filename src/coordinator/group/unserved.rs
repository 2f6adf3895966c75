//! A share or streams group that Kafka stored. Klamm serves neither, but keeps its id taken: Kafka
//! cannot load a log in which one id stands for groups of two types.

use std::collections::BTreeSet;

use super::records::{Record, UnservedKey, UnservedType};
use super::step::{Step, not_found};
use crate::types::{ApiResult, Timestamp};

/// Kafka's default for both types.
const SESSION_TIMEOUT_MS: i64 = 45_000;

pub struct Unserved {
    pub group_type: UnservedType,
    keys: BTreeSet<UnservedKey>,
    /// When the sessions of the stored members, who cannot heartbeat here, run out.
    pub sessions_end: Option<Timestamp>,
}

impl Unserved {
    pub fn new(key: UnservedKey) -> Self {
        Self {
            group_type: key.group_type(),
            keys: BTreeSet::from([key]),
            sessions_end: None,
        }
    }

    pub fn replay(&mut self, key: UnservedKey, has_value: bool) {
        match has_value {
            true => self.keys.insert(key),
            false => self.keys.remove(&key),
        };
    }

    pub fn resume(&mut self, step: &Step) {
        let has_members = self.keys.iter().any(|key| key.member_id.is_some());
        self.sessions_end = has_members.then_some(step.now + SESSION_TIMEOUT_MS);
    }

    pub fn has_members(&self) -> bool {
        self.sessions_end.is_some()
    }

    pub fn state(&self) -> &'static str {
        match self.has_members() {
            true => "Stable",
            false => "Empty",
        }
    }

    /// A streams group commits offsets as consumers do. A share group's progress is in another log.
    pub fn check_has_offsets(&self, step: &Step) -> ApiResult<()> {
        match self.group_type {
            UnservedType::Streams => Ok(()),
            UnservedType::Share => Err(not_found(format!(
                "group {} is a share group, which only Kafka can change",
                step.group_id
            ))),
        }
    }

    /// As in Kafka, an application may go from the streams protocol back to the classic one.
    pub fn yields_to_classic(&self) -> bool {
        self.group_type == UnservedType::Streams && !self.has_members()
    }

    /// Kafka needs assignments to go before their members, and the group's own record last.
    pub fn write_tombstones(self, step: &mut Step) {
        for key in self.keys.into_iter().rev() {
            step.write(Record::Unserved(key, None));
        }
    }
}
