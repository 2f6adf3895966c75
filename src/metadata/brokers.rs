//! The brokers that have registered with the controller.

use std::ops::RangeInclusive;

use super::records::{BrokerRegistrationChangeRecord, RegisterBrokerRecord};
use crate::protocol::messages::broker_registration::BrokerEndpoint;
use crate::types::Uuid;

/// A broker's record, with all later changes applied to it.
pub type BrokerRegistration = RegisterBrokerRecord;

impl BrokerRegistration {
    pub(super) fn apply(&mut self, change: &BrokerRegistrationChangeRecord) {
        if change.fenced != 0 {
            self.fenced = change.fenced > 0;
        }
        self.in_controlled_shutdown |= change.in_controlled_shutdown > 0;
        if !change.log_dirs.is_empty() {
            self.log_dirs.clone_from(&change.log_dirs);
        }
        if change.cordoned_log_dirs.is_some() {
            self.cordoned_log_dirs.clone_from(&change.cordoned_log_dirs);
        }
    }

    /// Whether none of its directories takes a new replica.
    pub fn is_cordoned(&self) -> bool {
        let cordoned = self.cordoned_log_dirs.as_deref().unwrap_or_default();
        !self.log_dirs.is_empty() && self.log_dirs.iter().all(|it| cordoned.contains(it))
    }

    /// Where a new replica goes. A broker with several directories says later which it chose.
    pub fn default_directory(&self) -> Uuid {
        match self.log_dirs[..] {
            [] => Uuid::ZERO,
            [only] => only,
            _ => Uuid::UNASSIGNED_DIRECTORY,
        }
    }

    /// A feature that it does not list must be off.
    pub fn supported_levels(&self, feature: &str) -> RangeInclusive<i16> {
        let listed = self.features.iter().find(|it| &*it.name == feature);
        listed.map_or(0..=0, |it| {
            it.min_supported_version..=it.max_supported_version
        })
    }

    /// Whether it may join an ISR.
    pub fn is_active(&self) -> bool {
        !self.fenced && !self.in_controlled_shutdown
    }

    pub fn endpoint(&self, listener: &str) -> Option<&BrokerEndpoint> {
        self.end_points.iter().find(|it| &*it.name == listener)
    }

    /// A broker from before directories had ids lists none.
    pub fn has_online_directory(&self, id: Uuid) -> bool {
        id != Uuid::LOST_DIRECTORY
            && (!id.is_directory() || self.log_dirs.is_empty() || self.log_dirs.contains(&id))
    }
}
