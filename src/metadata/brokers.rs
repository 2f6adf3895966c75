//! The brokers that have registered with the controller.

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
