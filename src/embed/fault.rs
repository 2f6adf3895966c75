//! A test's hold on one fault rule.

use std::fmt;
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::Error;
use super::run::Run;
use super::witness::{Seen, Witness};
use crate::faults::{Action, Faults, Rule, RuleError, RuleId};

const LOOK_EVERY: Duration = Duration::from_millis(1);

/// A rule from [`Broker::add_fault`](super::Broker::add_fault). Dropping it leaves the rule in place.
#[derive(Clone)]
pub struct Fault {
    id: RuleId,
    rule: Rule,
    faults: Arc<Faults>,
    witness: Arc<Witness>,
}

#[derive(Debug, thiserror::Error)]
pub(super) enum AddError {
    #[error(transparent)]
    Rule(#[from] RuleError),
    #[error("the broker is down; restart it first")]
    BrokerDown,
}

impl Fault {
    pub(super) fn add(text: &str, run: &Run) -> Result<Self, AddError> {
        let rule: Rule = text.parse()?;
        if run.witness.is_down() {
            return Err(AddError::BrokerDown);
        }
        Ok(Self {
            id: run.faults.add(rule.clone())?,
            rule,
            faults: run.faults.clone(),
            witness: run.witness.clone(),
        })
    }

    /// Blocks until the rule has fired at least once and, if it is a `crash`, the broker is down.
    /// It fails after `timeout`, or if the broker goes down first.
    ///
    /// In async code use [`fired`](Self::fired), which lets the client's task run meanwhile.
    pub fn wait(&self, timeout: Duration) -> Result<(), Error> {
        let started = Instant::now();
        loop {
            if let Some(outcome) = self.outcome(&self.witness.seen.borrow()) {
                return outcome;
            }
            if started.elapsed() >= timeout {
                let timeout = humantime::format_duration(timeout);
                return Err(self.did_not_fire(format_args!("within {timeout}")));
            }
            std::thread::sleep(LOOK_EVERY);
        }
    }

    /// As [`wait`](Self::wait), for any async runtime. It has no timeout of its own.
    pub async fn fired(&self) -> Result<(), Error> {
        let mut seen = self.witness.seen.subscribe();
        loop {
            if let Some(outcome) = self.outcome(&seen.borrow_and_update()) {
                return outcome;
            }
            seen.changed().await.expect("`self` holds the sender");
        }
    }

    /// How often the rule has fired so far.
    pub fn times_fired(&self) -> u64 {
        self.witness.seen.borrow().times_fired(self.id)
    }

    /// Lets go of what the rule has paused so far, so wait for it first. The rule stays.
    pub fn release(&self) {
        self.faults.release(Some(self.id));
    }

    /// Removes the rule, and lets go of what it has paused.
    pub fn remove(self) {
        self.faults.clear(Some(self.id));
    }

    /// `None` while there is something to wait for.
    fn outcome(&self, seen: &Seen) -> Option<Result<(), Error>> {
        match (seen.times_fired(self.id), seen.is_down) {
            (0, false) => None,
            (0, true) => Some(Err(self.did_not_fire("before the broker went down"))),
            (_, false) if self.rule.action == Action::Crash => None,
            _ => Some(Ok(())),
        }
    }

    fn did_not_fire(&self, when: impl fmt::Display) -> Error {
        let rule = self.rule.to_string();
        Error::new(format!("the fault rule {rule:?} did not fire {when}"))
    }
}

impl fmt::Debug for Fault {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        (formatter.debug_struct("Fault"))
            .field("rule", &self.rule.to_string())
            .field("times_fired", &self.times_fired())
            .finish_non_exhaustive()
    }
}
