//! What the coordinator does of its own accord: time out, expire, and try again. Each id has one deadline.

use super::end::forced_abort;
use super::metadata::TransactionMetadata;
use super::state::{TxnContext, TxnShard};
use super::state_log::PendingTransition;
use crate::config::Config;
use crate::events::Cause;
use crate::types::{Text, Timestamp, TxnState};

const RETRY_MS: i64 = 200;

impl TxnShard {
    pub(super) fn set_deadline(&mut self, id: &Text, deadline: Option<Timestamp>) {
        if let Some(old) = std::mem::replace(&mut self.entry(id).deadline, deadline) {
            self.deadlines.remove(&(old, id.clone()));
        }
        self.deadlines.extend(deadline.map(|new| (new, id.clone())));
    }

    pub(super) fn retry_later(&mut self, id: &Text, now: Timestamp) {
        self.set_deadline(id, Some(now + RETRY_MS));
    }

    pub(super) fn start_timer(&mut self, id: &Text, context: &TxnContext) {
        let deadline = expires_at(&self.entry(id).metadata, context.config);
        self.set_deadline(id, Some(deadline));
    }

    pub(super) fn run_timers(&mut self, context: &mut TxnContext) {
        let now = context.now;
        while let Some((_, id)) = self.deadlines.first().filter(|it| it.0 <= now).cloned() {
            self.set_deadline(&id, None);
            let current = self.entry(&id).metadata.clone();
            if current.prepared().is_some() {
                self.send_markers(&id, context);
            } else if expires_at(&current, context.config) > now {
                self.start_timer(&id, context);
            } else if current.state != TxnState::Ongoing {
                let dead = current.moved_to(TxnState::Dead, now);
                self.begin_transition(PendingTransition::new(&id, dead, Cause::Expired), context);
            } else if let Ok(abort) = forced_abort(&current, context) {
                self.begin_transition(PendingTransition::new(&id, abort, Cause::Timeout), context);
            } else {
                self.retry_later(&id, now);
            }
        }
    }
}

/// When an open transaction times out, or an idle id expires.
fn expires_at(metadata: &TransactionMetadata, config: &Config) -> Timestamp {
    match metadata.state {
        TxnState::Ongoing => metadata.times_out_at(),
        _ => metadata.updated + config.transactional_id_expiration_ms.into(),
    }
}
