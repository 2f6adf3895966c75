//! What the active controller knows of brokers besides their records. A successor starts afresh.

use std::collections::BTreeMap;

use crate::types::{Offset, Timestamp};

/// While a broker has one, no other process can take its id.
pub(super) struct Session {
    pub expires_at: Timestamp,
    /// How far it has applied the metadata log.
    pub metadata_offset: Offset,
    /// If it is stopping: the offset of the record that took its last partition away.
    pub shutdown_offset: Option<Offset>,
    /// One of its connections has closed since its last heartbeat.
    pub is_disconnected: bool,
    pub probing: Probing,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Probing {
    Idle,
    Running,
    /// The probe that is running may have looked too early.
    RunningAndDue,
}

/// By node id.
#[derive(Default)]
pub(super) struct Sessions(BTreeMap<i32, Session>);

impl Sessions {
    /// Starts a session, or prolongs one.
    pub fn renew(&mut self, id: i32, expires_at: Timestamp) -> &mut Session {
        let session = self.0.entry(id).or_insert(Session {
            expires_at,
            metadata_offset: Offset::NONE,
            shutdown_offset: None,
            is_disconnected: false,
            probing: Probing::Idle,
        });
        (session.expires_at, session.is_disconnected) = (expires_at, false);
        session
    }

    pub fn prolong_all(&mut self, until: Timestamp) {
        (self.0.values_mut()).for_each(|it| it.expires_at = it.expires_at.max(until));
    }

    pub fn get(&self, id: i32) -> Option<&Session> {
        self.0.get(&id)
    }

    pub fn get_mut(&mut self, id: i32) -> Option<&mut Session> {
        self.0.get_mut(&id)
    }

    pub fn end(&mut self, id: i32) {
        self.0.remove(&id);
    }

    /// The time, and whose session it is.
    pub fn first_to_expire(&self) -> Option<(Timestamp, i32)> {
        self.0.iter().map(|(id, it)| (it.expires_at, *id)).min()
    }
}
