//! Reports the requests that make up a transaction, and their replies, to the timeline.

use crate::api::{Api, Context};
use crate::broker::Broker;
use crate::events::{Event, Exchange};

const ACTOR: &str = "connection";

/// `None` if nobody observes, or if the request is not part of a transaction.
pub fn report_request<R: Api>(
    broker: &impl Broker,
    request: &R,
    context: &Context,
    correlation_id: i32,
) -> Option<Exchange> {
    let events = &broker.environment().events;
    events.observer()?.count_request(R::KEY);
    let exchange = Exchange {
        transactional_id: request
            .transactional_id()
            .filter(|id| !id.is_empty())?
            .clone(),
        api: R::KEY,
        version: context.version,
        correlation_id,
        client: context.client.clone(),
        result: request.txn_result(),
        partitions: request.written_partitions(broker),
    };
    events.report(ACTOR, Event::Request(exchange.clone()), broker.now());
    Some(exchange)
}

/// Without a response, the connection is closed in its place.
pub fn report_reply<R: Api>(
    broker: &impl Broker,
    exchange: Option<Exchange>,
    response: Option<&R::Response>,
) {
    if let Some(exchange) = exchange {
        let code = response.map(R::first_error);
        let event = Event::Reply { exchange, code };
        (broker.environment().events).report(ACTOR, event, broker.now());
    }
}
