//! The points before and after a request, at which fault rules fire.

use super::by_partition::{Fail, Failure};
use super::close_reason::CloseReason;
use crate::api::{Api, Context};
use crate::broker::{Broker, Interruption, run_fault_rules};
use crate::faults::{Point, Rule, Subject};
use crate::types::{ErrorCode, Text};

/// A request that some rule may fire on.
pub struct Watched<R: Api> {
    /// A copy, from which an error can be made after the request itself has been served.
    request: R,
    subject: Subject,
    /// `None` if the API can fail only as a whole.
    fail: Option<Fail<R>>,
    failures: Vec<Failure>,
}

/// A reply, or the reason to close in its place.
pub type Outcome<Response> = Result<Response, CloseReason>;

impl<R: Api> Watched<R> {
    pub fn if_armed(
        broker: &impl Broker,
        request: &R,
        context: &Context,
        fail: Option<Fail<R>>,
    ) -> Option<Box<Self>> {
        let api = R::KEY;
        broker.environment().faults.watches_api(api).then(|| {
            let image = broker.metadata();
            let name_of = |id| image.topic_by_id(id).map(|topic| topic.name.clone());
            Box::new(Self {
                subject: Subject::of_request(api, &request.to_json(context.version), &name_of),
                request: request.clone(),
                fail,
                failures: Vec::new(),
            })
        })
    }

    /// Takes the partitions that fail out of `request`. Returns its outcome if it is not to be served.
    pub async fn before(
        watched: Option<&mut Self>,
        request: &mut R,
        broker: &impl Broker,
        context: &Context,
    ) -> Option<Outcome<R::Response>> {
        let watched = watched?;
        // Boxed, so that the futures of requests that nobody watches stay small.
        let passing = Box::pin(watched.pass(Point::BeforeRequest, broker, context));
        if let Some(outcome) = passing.await {
            return Some(outcome);
        }
        let fail = watched.fail.filter(|_| !watched.failures.is_empty())?;
        let mut unserved = request.refuse(context, ErrorCode::NONE);
        for failure in &watched.failures {
            fail(request, &mut unserved, failure);
        }
        // Even with no partitions, a request could begin a transaction or create a group.
        watched.fails_every_partition().then_some(Ok(unserved))
    }

    pub async fn after(
        watched: Option<&mut Self>,
        response: R::Response,
        broker: &impl Broker,
        context: &Context,
    ) -> Outcome<R::Response> {
        let Some(watched) = watched else {
            return Ok(response);
        };
        let outcome = Box::pin(watched.pass(Point::AfterRequest, broker, context)).await;
        outcome.unwrap_or_else(|| Ok(watched.with_failures(response)))
    }

    /// Notes the partitions that rules fail. Returns an outcome if one ends the whole request.
    async fn pass(
        &mut self,
        point: Point,
        broker: &impl Broker,
        context: &Context,
    ) -> Option<Outcome<R::Response>> {
        let fails_in_part = |rule: &Rule, code| {
            let Some(topic) = rule.topic.clone().filter(|_| self.fail.is_some()) else {
                return false;
            };
            self.failures.push(Failure {
                topic_id: broker.metadata().topic(&topic).map(|it| it.id),
                topic,
                partition: rule.partition,
                code,
            });
            true
        };
        let passed = run_fault_rules(broker, point, &self.subject, fails_in_part).await;
        Some(match passed.err()? {
            Interruption::Error(code) => Ok(self.request.refuse(context, code)),
            Interruption::Disconnect { rule_id } => Err(CloseReason::Fault(rule_id)),
        })
    }

    fn fails_every_partition(&self) -> bool {
        let fails = |(topic, index): (&Text, i32)| {
            (self.failures.iter()).any(|it| it.topic == *topic && it.covers(index))
        };
        let places = self.subject.places.iter();
        let mut partitions =
            (places.filter_map(|(topic, index)| Some((topic, (*index)?)))).peekable();
        partitions.peek().is_some() && partitions.all(fails)
    }

    fn with_failures(&mut self, mut response: R::Response) -> R::Response {
        if let Some(fail) = self.fail {
            for failure in &self.failures {
                fail(&mut self.request, &mut response, failure);
            }
        }
        response
    }
}
