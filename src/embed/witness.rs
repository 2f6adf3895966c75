//! What a run leaves for its owner to read: the timeline, which rules have fired, and its end.

use std::collections::HashMap;

use tokio::sync::watch;

use super::Step;
use crate::events::{ActorMessage, Event, Observer};
use crate::faults::{Action, RuleId};
use crate::inspect::Timeline;
use crate::types::{ApiKey, Timestamp};

#[derive(Default)]
pub struct Witness {
    pub timeline: Timeline,
    pub seen: watch::Sender<Seen>,
    outlasts_runs: bool,
}

#[derive(Default)]
pub struct Seen {
    firings: HashMap<RuleId, u64>,
    /// A `crash` rule has fired, and its broker is not yet down.
    pub is_crashing: bool,
    /// Nothing more will be seen.
    pub is_down: bool,
}

impl Seen {
    pub fn times_fired(&self, rule: RuleId) -> u64 {
        self.firings.get(&rule).copied().unwrap_or(0)
    }
}

impl Witness {
    /// One that watches all the lives of all nodes.
    pub fn of_cluster() -> Self {
        Self {
            outlasts_runs: true,
            ..Self::default()
        }
    }

    pub fn note_end(&self) {
        (self.seen).send_modify(|seen| {
            seen.is_crashing = false;
            seen.is_down |= !self.outlasts_runs;
        });
    }

    pub fn note_down(&self) {
        self.seen.send_modify(|seen| seen.is_down = true);
    }

    pub fn steps(&self, transactional_id: &str) -> Vec<Step> {
        let entries = self.timeline.after(0, Some(transactional_id));
        let steps = entries.iter().map(crate::inspect::step);
        steps.map(Step::new).collect()
    }

    /// In a cluster each node has its own.
    fn own_timeline(&self) -> Option<&Timeline> {
        (!self.outlasts_runs).then_some(&self.timeline)
    }

    pub fn is_down(&self) -> bool {
        self.seen.borrow().is_down
    }
}

impl Observer for Witness {
    fn observe(&self, actor: &str, event: &Event, now: Timestamp) {
        // First, so that whoever learns of a firing finds it in the timeline.
        (self.own_timeline().iter()).for_each(|it| it.observe(actor, event, now));
        if let Event::FaultFired(hit) = event {
            self.seen.send_modify(|seen| {
                *seen.firings.entry(hit.rule_id).or_default() += 1;
                seen.is_crashing |= hit.action == Action::Crash.name();
            });
        }
    }

    fn observe_message(&self, message: &ActorMessage, now: Timestamp) {
        (self.own_timeline().iter()).for_each(|it| it.observe_message(message, now));
    }

    fn count_request(&self, _: ApiKey) {}
}
