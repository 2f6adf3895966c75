//! What the coordinator does unasked: time out, expire, and try again. Each id has one deadline.

use super::TxnCoordinator;
use super::logging::Proposal;
use crate::events::Cause;
use crate::types::{Text, Timestamp, TxnState};

const RETRY_MS: i64 = 200;

impl TxnCoordinator {
    pub(super) fn set_deadline(&mut self, id: &Text, deadline: Option<Timestamp>) {
        let Some(entry) = self.entries.get_mut(id) else {
            return;
        };
        if let Some(old) = std::mem::replace(&mut entry.deadline, deadline) {
            self.deadlines.remove(&(old, id.clone()));
        }
        self.deadlines.extend(deadline.map(|new| (new, id.clone())));
    }

    pub(super) fn retry_later(&mut self, id: &Text, now: Timestamp) {
        self.set_deadline(id, Some(now + RETRY_MS));
    }

    pub(super) fn start_timer(&mut self, id: &Text) {
        self.set_deadline(id, self.due_at(id));
    }

    /// When an open transaction times out, or an idle id expires.
    fn due_at(&self, id: &Text) -> Option<Timestamp> {
        let transaction = &self.entries.get(id)?.transaction;
        Some(match transaction.state {
            TxnState::Ongoing => transaction.times_out_at(),
            _ => transaction.updated + self.config.transactional_id_expiration_ms.into(),
        })
    }

    pub(super) fn run_timers(&mut self, now: Timestamp) {
        while let Some((_, id)) = self.deadlines.first().filter(|it| it.0 <= now).cloned() {
            self.set_deadline(&id, None);
            let current = self.entries[&id].transaction.clone();
            if current.prepared().is_some() {
                self.continue_phase_two(&id, false, now);
            } else if self.due_at(&id) > Some(now) {
                self.start_timer(&id);
            } else if current.state != TxnState::Ongoing {
                let dead = current.moved_to(TxnState::Dead, now);
                self.propose(&id, Proposal::unasked(dead, Cause::Expired), now);
            } else if let Ok(abort) = self.forced_abort(&current, now) {
                self.propose(&id, Proposal::unasked(abort, Cause::Timeout), now);
            } else {
                self.retry_later(&id, now);
            }
        }
    }
}
