//! A test's hold on one fault rule.

use std::fmt;
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::Error;
use super::run::poll;
use super::witness::{Seen, Witness};
use crate::faults::{Action, Faults, Rule, RuleError, RuleId};

/// A rule from [`Broker::add_fault`](super::Broker::add_fault) or
/// [`Cluster::add_fault`](super::Cluster::add_fault). Dropping it leaves the rule in place.
#[derive(Clone)]
pub struct Fault {
    id: RuleId,
    rule: Rule,
    faults: Arc<Faults>,
    witness: Arc<Witness>,
}

#[derive(Debug, thiserror::Error)]
enum AddError {
    #[error(transparent)]
    Rule(#[from] RuleError),
    #[error("the broker is down; restart it first")]
    BrokerDown,
}

impl Fault {
    pub(super) fn add(
        text: &str,
        faults: &Arc<Faults>,
        witness: &Arc<Witness>,
    ) -> Result<Self, Error> {
        let add = || {
            let rule: Rule = text.parse()?;
            if witness.is_down() {
                return Err(AddError::BrokerDown);
            }
            Ok(Self {
                id: faults.add(rule.clone())?,
                rule,
                faults: faults.clone(),
                witness: witness.clone(),
            })
        };
        add().map_err(|problem| Error::new(format!("the fault rule {text:?}: {problem}")))
    }

    /// Blocks until the rule has fired at least once and, if it is a `crash`, the broker is down.
    /// It fails after `timeout`, or if the broker goes down first.
    ///
    /// In async code use [`fired`](Self::fired), which lets the client's task run meanwhile.
    pub fn wait(&self, timeout: Duration) -> Result<(), Error> {
        let started = Instant::now();
        poll(|| {
            self.outcome(&self.witness.seen.borrow()).or_else(|| {
                let when = format_args!("within {}", humantime::format_duration(timeout));
                (started.elapsed() >= timeout).then(|| Err(self.did_not_fire(when)))
            })
        })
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
            _ if self.rule.action == Action::Crash && seen.is_crashing => None,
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
