//! Fault rules, and what they hold at the moment. `api/dispatch/faults.rs` asks here at each point
//! and carries out the answer.

mod error;
mod rule;
mod subject;

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

pub use error::{RuleError, SettingError};
use parking_lot::Mutex;
pub use rule::{Action, Point, Rule};
pub use subject::Subject;
use tokio::sync::oneshot;

use crate::config::Config;
use crate::types::{ApiKey, Timestamp};

const RULES_MAX: usize = 256;

pub type RuleId = u64;

pub struct Faults {
    is_enabled: bool,
    /// Whether any rule can still fire. Without one, a point costs the reading of this flag.
    is_armed: AtomicBool,
    table: Mutex<Table>,
}

#[derive(Default)]
struct Table {
    last_id: RuleId,
    entries: Vec<Entry>,
}

struct Entry {
    id: RuleId,
    rule: Rule,
    hits: u64,
    /// Dropping a sender lets what it holds go on.
    held: Vec<(Held, oneshot::Sender<()>)>,
}

/// Something that a rule has paused.
#[derive(Clone, Debug)]
pub struct Held {
    pub rule_id: RuleId,
    pub point: Point,
    pub subject: Subject,
    pub since: Timestamp,
}

pub struct RuleStatus {
    pub id: RuleId,
    pub rule: Rule,
    pub hits: u64,
    pub fired: u64,
    pub held: Vec<Held>,
}

/// A rule that has fired. Its action is for the caller to carry out.
pub struct Firing {
    pub id: RuleId,
    pub rule: Rule,
    /// Ends when a pause is released.
    pub released: oneshot::Receiver<()>,
}

impl Entry {
    fn fired(&self) -> u64 {
        self.hits.saturating_sub(self.rule.skip)
    }

    /// A request whose connection has closed is held no longer.
    fn held(&self) -> impl Iterator<Item = &Held> {
        let waiting = self.held.iter().filter(|(_, release)| !release.is_closed());
        waiting.map(|(held, _)| held)
    }

    fn is_live(&self) -> bool {
        self.rule.take.is_none_or(|take| self.fired() < take)
    }
}

impl Faults {
    pub fn new(config: &Config) -> Result<Self, SettingError> {
        let faults = Self {
            is_enabled: config.faults_enable,
            is_armed: AtomicBool::new(false),
            table: Mutex::default(),
        };
        let texts = config.faults_rules.split(';').map(str::trim);
        for text in texts.filter(|text| !text.is_empty()) {
            let added = text.parse().and_then(|rule| faults.add(rule));
            added.map_err(|cause| SettingError {
                text: text.into(),
                cause,
            })?;
        }
        Ok(faults)
    }

    pub fn check_enabled(&self) -> Result<(), RuleError> {
        self.is_enabled.then_some(()).ok_or(RuleError::Disabled)
    }

    pub fn add(&self, rule: Rule) -> Result<RuleId, RuleError> {
        self.check_enabled()?;
        self.change(|table| {
            if table.entries.len() >= RULES_MAX {
                return Err(RuleError::TooMany(RULES_MAX));
            }
            table.last_id += 1;
            table.entries.push(Entry {
                id: table.last_id,
                rule,
                hits: 0,
                held: Vec::new(),
            });
            Ok(table.last_id)
        })
    }

    pub fn is_armed(&self) -> bool {
        self.is_armed.load(Relaxed)
    }

    pub fn watches_api(&self, api: ApiKey) -> bool {
        self.any_live(|rule| rule.point.is_of_request() && rule.api.is_none_or(|it| it == api))
    }

    pub fn could_fire(&self, point: Point, subject: &Subject) -> bool {
        self.any_live(|rule| rule.matches(point, subject))
    }

    fn any_live(&self, test: impl Fn(&Rule) -> bool) -> bool {
        self.is_armed()
            && (self.table.lock().entries.iter()).any(|it| it.is_live() && test(&it.rule))
    }

    /// Counts a hit for each matching rule that `is_wanted`, in order, up to the first that fires.
    pub fn hit(
        &self,
        point: Point,
        subject: &Subject,
        now: Timestamp,
        is_wanted: impl Fn(RuleId, &Rule) -> bool,
    ) -> Option<Firing> {
        self.change(|table| {
            let mut matching = table.entries.iter_mut().filter(|it| {
                it.is_live() && is_wanted(it.id, &it.rule) && it.rule.matches(point, subject)
            });
            let entry = matching.find_map(|entry| {
                entry.hits += 1;
                (entry.fired() > 0).then_some(entry)
            })?;
            let (release, released) = oneshot::channel();
            if entry.rule.action == Action::Pause {
                let held = Held {
                    rule_id: entry.id,
                    point,
                    subject: subject.clone(),
                    since: now,
                };
                entry.held.retain(|(_, release)| !release.is_closed());
                entry.held.push((held, release));
            }
            Some(Firing {
                id: entry.id,
                rule: entry.rule.clone(),
                released,
            })
        })
    }

    /// Lets go of what one rule holds, or every rule. The rules stay.
    pub fn release(&self, id: Option<RuleId>) -> Vec<Held> {
        let mut table = self.table.lock();
        let chosen = (table.entries.iter_mut()).filter(|entry| id.is_none_or(|id| entry.id == id));
        let held = chosen.flat_map(|entry| entry.held.drain(..));
        held.filter_map(|(held, release)| release.send(()).ok().map(|()| held))
            .collect()
    }

    /// Removes one rule, or every rule, and lets go of what it holds.
    pub fn clear(&self, id: Option<RuleId>) {
        self.change(|table| {
            table
                .entries
                .retain(|entry| id.is_some_and(|id| entry.id != id))
        });
    }

    pub fn list(&self) -> Vec<RuleStatus> {
        let status = |entry: &Entry| RuleStatus {
            id: entry.id,
            rule: entry.rule.clone(),
            hits: entry.hits,
            fired: entry.fired(),
            held: entry.held().cloned().collect(),
        };
        self.table.lock().entries.iter().map(status).collect()
    }

    pub fn holding(&self, transactional_id: &str) -> Option<Held> {
        let table = self.table.lock();
        let is_of_id = |held: &&Held| {
            (held.subject.transactional_ids.iter()).any(|id| **id == *transactional_id)
        };
        table
            .entries
            .iter()
            .flat_map(Entry::held)
            .find(is_of_id)
            .cloned()
    }

    fn change<T>(&self, change: impl FnOnce(&mut Table) -> T) -> T {
        let mut table = self.table.lock();
        let output = change(&mut table);
        (self.is_armed).store(table.entries.iter().any(Entry::is_live), Relaxed);
        output
    }
}
