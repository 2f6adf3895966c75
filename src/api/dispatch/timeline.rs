//! Reports requests and their replies: to a transaction's timeline, as messages between a client and
//! its connection, and as refusals of admin requests.

use std::sync::Arc;

use serde_json::{Value, json};

use super::refusals::log_admin_refusal;
use crate::api::{Api, Context};
use crate::broker::Broker;
use crate::events::{ActorMessage, Event, Exchange, Origin};
use crate::protocol::{Wire, summary};
use crate::types::ApiKey;

const ACTOR: &str = "connection";

/// What has been reported of a request, and so will be of its reply.
pub struct Reported {
    exchange: Option<Arc<Exchange>>,
    message: Option<Box<ActorMessage>>,
}

pub fn report_request<R: Api>(
    broker: &impl Broker,
    request: &R,
    context: &Context,
    correlation_id: i32,
) -> Reported {
    let events = &broker.environment().events;
    let id = || request.transactional_id().filter(|id| !id.is_empty());
    let exchange = events.observer().and_then(|observer| {
        observer.count_request(R::KEY);
        Some(Arc::new(Exchange {
            transactional_id: id()?.clone(),
            api: R::KEY,
            version: context.version,
            correlation_id,
            client: context.client.clone(),
            result: request.txn_result(),
            partitions: request.written_partitions(broker),
        }))
    });
    if let Some(exchange) = &exchange {
        events.report(ACTOR, Event::Request(exchange.clone()), broker.now());
    }
    let message = events.reports_messages().then(|| {
        id().inspect(|id| Origin::set_transactional_id(id));
        let body = || summary(request, context.version);
        report_arrival(broker, R::KEY, context, &body)
    });
    Reported { exchange, message }
}

#[cold]
fn report_arrival(
    broker: &impl Broker,
    key: ApiKey,
    context: &Context,
    body: &dyn Fn() -> Value,
) -> Box<ActorMessage> {
    let message = ActorMessage {
        from: "client".into(),
        ..ActorMessage::new(Origin::current().actor, key.name())
    };
    let fields = || {
        let mut fields = json!({ "version": context.version, "client": context.client });
        if let (Value::Object(fields), Value::Object(body)) = (&mut fields, public(key, body)) {
            fields.extend(body);
        }
        fields.to_string()
    };
    (broker.environment().events).report_message(message.clone(), &fields, broker.now());
    Box::new(message)
}

/// Without a response, the connection is closed in its place.
pub fn report_reply<R: Api>(
    broker: &impl Broker,
    reported: Reported,
    context: &Context,
    response: Option<&R::Response>,
) {
    let events = &broker.environment().events;
    if let Some(exchange) = reported.exchange {
        let code = response.map(R::first_error);
        events.report(ACTOR, Event::Reply { exchange, code }, broker.now());
    }
    if let Some(response) = response {
        log_admin_refusal::<R>(response, context);
    }
    if let Some(message) = reported.message {
        let error = match response {
            Some(response) => response.any_error().map(|it| it.to_string()),
            None => Some("reply lost".into()),
        };
        let body = || response.map_or(Value::Null, |it| summary(it, context.version));
        let fields = || public(R::KEY, &body).to_string();
        events.report_message(message.reply(error), &fields, broker.now());
    }
}

impl Reported {
    /// A reply that is not sent is no message.
    pub fn expecting(self, expects_reply: bool) -> Self {
        let message = self.message.filter(|_| expects_reply);
        Self { message, ..self }
    }
}

fn public(key: ApiKey, body: &dyn Fn() -> Value) -> Value {
    match may_hold_secrets(key) {
        true => Value::Null,
        false => body(),
    }
}

pub fn may_hold_secrets(key: ApiKey) -> bool {
    matches!(
        key,
        ApiKey::SaslAuthenticate
            | ApiKey::AlterUserScramCredentials
            | ApiKey::AlterConfigs
            | ApiKey::IncrementalAlterConfigs
    )
}
