//! Carries out the fault rules that fire at a point.

use std::time::Duration;

use super::environment::Environment;
use super::node::Broker;
use crate::events::{Event, FaultHit};
use crate::faults::{Action, Point, Rule, RuleId, Subject};
use crate::types::ErrorCode;

const ACTOR: &str = "faults";

/// How a rule ends a request.
pub enum Interruption {
    Error(ErrorCode),
    Disconnect { rule_id: RuleId },
}

/// Returns once every rule at this point of the coordinator has let the transaction pass.
pub(super) async fn pass_fault_point(broker: &impl Broker, point: Point, subject: &Subject) {
    // A rule that interrupts is accepted only at the points of a request.
    let _ = run_fault_rules(broker, point, subject, |_, _| false).await;
}

/// Rules take turns, so one that is added during a pause still acts on this hit. An error
/// ends the request and the turns, unless `fails_in_part` takes it.
pub async fn run_fault_rules(
    broker: &impl Broker,
    point: Point,
    subject: &Subject,
    mut fails_in_part: impl FnMut(&Rule, ErrorCode) -> bool,
) -> Result<(), Interruption> {
    let Environment { faults, events, .. } = broker.environment();
    let (mut last_id, mut has_paused) = (0, false);
    loop {
        let is_wanted =
            |id, rule: &Rule| id > last_id && !(has_paused && rule.action == Action::Pause);
        let Some(firing) = faults.hit(point, subject, broker.now(), is_wanted) else {
            return Ok(());
        };
        last_id = firing.id;
        let hit = FaultHit {
            rule_id: firing.id,
            rule: firing.rule.to_string().into(),
            point: point.name(),
            action: firing.rule.action.name(),
            transactional_id: subject.transactional_ids.first().cloned(),
            partition: subject.marked_at(point),
        };
        events.report(ACTOR, Event::FaultFired(hit.clone()), broker.now());
        match firing.rule.action {
            Action::Pause => {
                has_paused = true;
                let _ = firing.released.await;
                events.report(ACTOR, Event::FaultReleased(hit), broker.now());
            }
            Action::Delay { ms } => broker.sleep(Duration::from_millis(ms.into())).await,
            Action::Crash => broker.crash().await,
            Action::Error(code) if fails_in_part(&firing.rule, code) => {}
            Action::Error(code) => return Err(Interruption::Error(code)),
            Action::Disconnect => {
                return Err(Interruption::Disconnect { rule_id: last_id });
            }
        }
    }
}
