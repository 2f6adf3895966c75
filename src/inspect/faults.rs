//! Adds, lists, releases and clears fault rules.

use serde_json::{Map, Value};

use super::Inspector;
use super::problem::{Checked, Problem};
use super::views::{Fault, Pause};
use crate::actors::system_time;
use crate::faults::{Held, Rule, RuleId, RuleStatus};

impl Inspector {
    pub fn fault_rules(&self, id: Option<RuleId>) -> Checked<Vec<Fault>> {
        self.faults.check_enabled().map_err(Problem::forbidden)?;
        let mut rules = self.faults.list();
        rules.retain(|rule| id.is_none_or(|id| rule.id == id));
        match id {
            Some(id) if rules.is_empty() => {
                Err(Problem::not_found(format!("there is no rule {id}")))
            }
            _ => Ok(rules.iter().map(fault).collect()),
        }
    }

    /// Besides `point` and `action`, the fields are the keys of a rule.
    pub fn add_fault(&self, fields: &Map<String, Value>) -> Checked<Fault> {
        self.faults.check_enabled().map_err(Problem::forbidden)?;
        let text = |value: &Value| value.as_str().map_or_else(|| value.to_string(), Into::into);
        let given = fields.iter().filter(|(_, value)| !value.is_null());
        let mut options: Vec<_> = given
            .map(|(key, value)| (key.replace('_', "-"), text(value)))
            .collect();
        let mut take = |name| {
            let position = options.iter().position(|(key, _)| key == name);
            let missing = || Problem::bad_request(format!("a rule needs the field {name}"));
            Ok(options.remove(position.ok_or_else(missing)?).1)
        };
        let (point, action): (String, String) = (take("point")?, take("action")?);
        let options = options.iter().map(|(key, value)| (&**key, &**value));
        let rule = Rule::new(&point, &action, options).map_err(Problem::bad_request)?;
        let id = self.faults.add(rule).map_err(Problem::conflict)?;
        Ok(self.fault_rules(Some(id))?.remove(0))
    }

    pub fn release_faults(&self, id: Option<RuleId>, only: Option<&str>) -> Checked<Vec<Pause>> {
        self.fault_rules(id)?;
        let released = match only {
            Some(transactional_id) => self.faults.release_only(id, transactional_id),
            None => self.faults.release(id),
        };
        Ok(released.iter().map(pause).collect())
    }

    /// Returns the rules as they last were.
    pub fn clear_faults(&self, id: Option<RuleId>, only: Option<&str>) -> Checked<Vec<Fault>> {
        let rules = self.fault_rules(id)?;
        match only {
            Some(transactional_id) => self.faults.clear_only(id, transactional_id),
            None => self.faults.clear(id),
        }
        Ok(rules)
    }

    pub fn pause_of(&self, transactional_id: &str) -> Option<Pause> {
        self.faults.holding(transactional_id).as_ref().map(pause)
    }
}

fn fault(status: &RuleStatus) -> Fault {
    let rule = &status.rule;
    Fault {
        id: status.id,
        rule: rule.to_string(),
        point: rule.point.name().into(),
        action: rule.action.name().into(),
        transactional_id: rule.transactional_id.as_deref().map(Into::into),
        hits: status.hits,
        fired: status.fired,
        left: rule.take.map(|take| take - status.fired),
        holds: status.held.iter().map(pause).collect(),
        cleared_for: status.cleared_for.iter().map(ToString::to_string).collect(),
    }
}

fn pause(held: &Held) -> Pause {
    let subject = &held.subject;
    Pause {
        rule: held.rule_id,
        point: held.point.name().into(),
        transactional_id: subject.transactional_ids.first().map(|id| id.to_string()),
        api: subject.api.map(|api| api.to_string()),
        partition: subject.marked_at(held.point).map(|it| it.to_string()),
        age_ms: (system_time() - held.since).max(0),
    }
}
