//! Reports what passes through an actor's mailbox, and the replies.

use std::any::type_name;

use serde::Serialize;
use serde_json::json;
use tracing::Span;

use super::clock::system_time;
use crate::events::{ActorMessage, Events, Origin, json_of};
use crate::types::{ApiError, Reply, Text};

/// An actor has one only while messages are reported.
pub struct Reporter {
    pub actor: Text,
    pub events: Events,
}

/// What a reported message takes along to its receiver.
pub struct Delivery {
    pub origin: Origin,
    pub span: Span,
}

impl Reporter {
    #[cold]
    pub fn report<M: Serialize, T: Serialize>(
        &self,
        message: &M,
        reply: &mut Reply<T>,
    ) -> Box<Delivery> {
        let sent = ActorMessage::new(self.actor.clone(), type_name::<M>());
        let (origin, span) = (sent.receiver(), Span::current());
        (self.events).report_message(sent.clone(), &|| json_of(message), system_time());
        let (events, request) = (self.events.clone(), span.clone());
        reply.observe(move |outcome| {
            let _request = request.enter();
            match outcome {
                Ok(output) => report_reply(&events, sent, None, &|| json_of(output)),
                Err(error) => {
                    let reason = || json_of(&json!({ "reason": error.reason }));
                    report_reply(&events, sent, Some(error), &reason);
                }
            }
        });
        Box::new(Delivery { origin, span })
    }
}

fn report_reply(
    events: &Events,
    sent: ActorMessage,
    error: Option<&ApiError>,
    fields: &dyn Fn() -> String,
) {
    let reply = sent.reply(error.map(|it| it.code.to_string()));
    events.report_message(reply, fields, system_time());
}
