//! How the runtime drives a shard of the transaction coordinator.

use std::sync::Arc;

use super::state::{ACTOR, Shared, TxnContext, TxnEffect, TxnShard};
use super::state_log::PendingTransition;
use crate::config::Config;
use crate::coordinator::runtime::{ReplayError, Shard};
use crate::events::Events;
use crate::record::Batch;
use crate::types::{ApiResult, Timestamp, internal};

/// The time for which Kafka's clients wait for a reply.
const WRITE_TIMEOUT_MS: i64 = 30_000;

impl Shard for TxnShard {
    const ACTOR: &str = ACTOR;
    const TOPIC: &str = internal::TRANSACTIONS;
    const APPLIES_BEFORE_COMMIT: bool = false;

    type Shared = Shared;
    /// `None` for a record that only confirms the leadership.
    type Pending = Option<PendingTransition>;
    type Effect = TxnEffect;

    fn new(_: &Arc<Config>, events: &Events, _: &mut Shared) -> Self {
        Self {
            entries: Default::default(),
            deadlines: Default::default(),
            events: events.clone(),
        }
    }

    fn replay(&mut self, batch: &Batch) -> Result<(), ReplayError> {
        self.replay_batch(batch)
    }

    fn on_loaded(&mut self, context: &mut TxnContext) {
        self.resume_transactions(context);
    }

    fn on_written(
        &mut self,
        transition: Option<PendingTransition>,
        outcome: &ApiResult<()>,
        context: &mut TxnContext,
    ) {
        if let Some(transition) = transition {
            self.end_transition(transition, outcome, context);
        }
    }

    fn write_timeout_ms(_: &Config) -> i64 {
        WRITE_TIMEOUT_MS
    }

    fn next_deadline(&self) -> Option<Timestamp> {
        self.deadlines.first().map(|(time, _)| *time)
    }

    fn on_deadline(&mut self, context: &mut TxnContext) {
        self.run_timers(context);
    }

    fn key_count(&self) -> usize {
        self.entries.len()
    }
}
