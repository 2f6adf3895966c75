//! Fault rules, and what they hold at the moment. `api/dispatch/faults.rs` asks here at each point
//! and carries out the answer. The faults of whole nodes and of links are in `control`.

pub mod control;
mod error;
mod links;
mod rule;
mod subject;

use std::collections::BTreeSet;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

pub use error::{RuleError, SettingError};
pub use links::{Link, LinkFault, Links};
use parking_lot::Mutex;
pub use rule::{Action, Point, Rule};
pub use subject::Subject;
use tokio::sync::oneshot;

use crate::config::Config;
use crate::types::{ApiKey, Text, Timestamp};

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
    /// The transactional ids that the rule no longer matches.
    cleared_for: BTreeSet<Text>,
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
    pub cleared_for: BTreeSet<Text>,
}

/// A rule that has fired. Its action is for the caller to carry out.
pub struct Firing {
    pub id: RuleId,
    pub rule: Rule,
    /// Ends when a pause is released.
    pub released: oneshot::Receiver<()>,
}

impl Held {
    fn is_of(&self, transactional_id: &str) -> bool {
        (self.subject.transactional_ids.iter()).any(|id| **id == *transactional_id)
    }
}

impl Table {
    /// One rule's entry, or every entry.
    fn chosen(&mut self, id: Option<RuleId>) -> impl Iterator<Item = &mut Entry> {
        (self.entries.iter_mut()).filter(move |entry| id.is_none_or(|id| entry.id == id))
    }
}

impl Entry {
    fn matches(&self, point: Point, subject: &Subject) -> bool {
        let is_cleared = |id| self.cleared_for.contains(id);
        self.rule.matches(point, subject) && !subject.transactional_ids.iter().any(is_cleared)
    }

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
                cleared_for: BTreeSet::new(),
            });
            Ok(table.last_id)
        })
    }

    pub fn is_armed(&self) -> bool {
        self.is_armed.load(Relaxed)
    }

    pub fn watches_api(&self, api: ApiKey) -> bool {
        self.any_live(|Entry { rule, .. }| {
            rule.point.is_of_request() && rule.api.is_none_or(|it| it == api)
        })
    }

    pub fn could_fire(&self, point: Point, subject: &Subject) -> bool {
        self.any_live(|entry| entry.matches(point, subject))
    }

    fn any_live(&self, test: impl Fn(&Entry) -> bool) -> bool {
        self.is_armed() && (self.table.lock().entries.iter()).any(|it| it.is_live() && test(it))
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
                it.is_live() && is_wanted(it.id, &it.rule) && it.matches(point, subject)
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
        self.release_if(id, |_| true)
    }

    /// The same for one transaction. All others stay where they are.
    pub fn release_only(&self, id: Option<RuleId>, transactional_id: &str) -> Vec<Held> {
        self.release_if(id, |held| held.is_of(transactional_id))
    }

    fn release_if(&self, id: Option<RuleId>, test: impl Fn(&Held) -> bool) -> Vec<Held> {
        let mut table = self.table.lock();
        let held = (table.chosen(id)).flat_map(|entry| entry.held.extract_if(.., |it| test(&it.0)));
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

    /// Lets one transaction go on, and keeps the rules from its id. They stay for all others.
    pub fn clear_only(&self, id: Option<RuleId>, transactional_id: &str) {
        for entry in self.table.lock().chosen(id) {
            entry.cleared_for.insert(transactional_id.into());
        }
        self.release_only(id, transactional_id);
    }

    pub fn list(&self) -> Vec<RuleStatus> {
        let status = |entry: &Entry| RuleStatus {
            id: entry.id,
            rule: entry.rule.clone(),
            hits: entry.hits,
            fired: entry.fired(),
            held: entry.held().cloned().collect(),
            cleared_for: entry.cleared_for.clone(),
        };
        self.table.lock().entries.iter().map(status).collect()
    }

    pub fn holding(&self, transactional_id: &str) -> Option<Held> {
        let table = self.table.lock();
        table
            .entries
            .iter()
            .flat_map(Entry::held)
            .find(|held| held.is_of(transactional_id))
            .cloned()
    }

    fn change<T>(&self, change: impl FnOnce(&mut Table) -> T) -> T {
        let mut table = self.table.lock();
        let output = change(&mut table);
        (self.is_armed).store(table.entries.iter().any(Entry::is_live), Relaxed);
        output
    }
}
