//! The points before and after a request, at which fault rules fire.

use super::close_reason::CloseReason;
use crate::api::{Api, Context};
use crate::broker::{Broker, Interruption, run_fault_rules};
use crate::faults::{Point, Subject};

/// A request that some rule may fire on.
pub struct Watched<R> {
    /// A copy, from which an error can be made after the request itself has been served.
    request: R,
    subject: Subject,
}

/// What takes the place of a request's own outcome: a reply, or the reason to close.
pub type Replacement<Response> = Result<Response, CloseReason>;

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
            match Box::pin(run_fault_rules(broker, point, subject))
                .await
                .err()?
            {
                Interruption::Error(code) => Ok(request.refuse(context, code)),
                Interruption::Disconnect { rule_id } => Err(CloseReason::Fault(rule_id)),
            },
        )
    }
}
