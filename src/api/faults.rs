//! The points at which fault rules fire.

use std::time::Duration;

use super::{Api, Broker, Context, Environment};
use crate::events::{Event, FaultHit};
use crate::faults::{Action, Point, Rule, Subject};
use crate::types::ErrorCode;

const ACTOR: &str = "faults";

/// How a rule ends a request.
enum Cut {
    Error(ErrorCode),
    Disconnect(String),
}

/// Returns once every rule at this point of the coordinator has let the transaction pass.
pub async fn pass(broker: &impl Broker, point: Point, subject: Option<&Subject>) {
    if let Some(subject) = subject {
        // A rule that cuts is accepted only at the points of a request.
        let _ = run_rules(broker, point, subject).await;
    }
}

/// Rules take turns, so one that is added during a pause still acts on this hit.
async fn run_rules(broker: &impl Broker, point: Point, subject: &Subject) -> Result<(), Cut> {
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
            Action::Error(code) => return Err(Cut::Error(code)),
            Action::Disconnect => {
                return Err(Cut::Disconnect(format!("fault rule {last_id} says so")));
            }
        }
    }
}

/// A request that some rule may fire on.
pub struct Watched<R> {
    /// A copy, from which an error can be made after the request itself has been served.
    request: R,
    subject: Subject,
}

/// What takes the place of a request's own outcome: a reply, or the reason to close.
pub type Replacement<Response> = Result<Response, String>;

impl<R: Api> Watched<R> {
    pub fn if_armed(broker: &impl Broker, request: &R, context: &Context) -> Option<Box<Self>> {
        let api = R::KEY;
        broker.environment().faults.watches_api(api).then(|| {
            let image = broker.metadata();
            let name_of = |id| image.topic_by_id(id).map(|topic| topic.name.clone());
            Box::new(Self {
                subject: Subject::of_request(api, &request.to_json(context.version), &name_of),
                request: request.clone(),
            })
        })
    }

    pub async fn at(
        watched: Option<&Self>,
        point: Point,
        broker: &impl Broker,
        context: &Context,
    ) -> Option<Replacement<R::Response>> {
        let Self { request, subject } = watched?;
        // Boxed, so that the futures of requests that nobody watches stay small.
        Some(
            match Box::pin(run_rules(broker, point, subject)).await.err()? {
                Cut::Error(code) => Ok(request.refuse(context, code)),
                Cut::Disconnect(reason) => Err(reason),
            },
        )
    }
}
