//! What a connection remembers between requests: who its client is, or how far it has got with SASL.
//!
//! Frames pass through here in the order in which they came, so each request carries the principal
//! that was proved before it.

use std::net::SocketAddr;
use std::time::Duration;

use bytes::Bytes;

use super::close_reason::CloseReason;
use super::{Incoming, Response, Started};
use crate::api::Endpoint;
use crate::api::meter::Mute;
use crate::broker::Broker;
use crate::protocol::messages::sasl_authenticate::*;
use crate::protocol::messages::sasl_handshake::*;
use crate::protocol::{Encoded, encode_response, encode_token};
use crate::security::{Failure, Route, Sasl};
use crate::types::{Principal, Text};

pub struct Session {
    pub peer: SocketAddr,
    pub advertised: Endpoint,
    /// As the transport gives it. On a SASL listener it does not count.
    pub principal: Principal,
    pub sasl: Option<Box<Sasl>>,
    pub mute: Mute,
}

#[expect(
    clippy::large_enum_variant,
    reason = "a box would cost every request an allocation"
)]
pub enum Arrival {
    Request(Incoming),
    /// A step of SASL, which has been taken already.
    Step(Encoded),
    /// The last one, with a reply where the protocol has a way to give one.
    Failed(Option<Encoded>, Failure),
}

impl Session {
    /// The largest frame to take while the client has still to authenticate.
    pub fn frame_limit_bytes(&self) -> Option<usize> {
        self.sasl.as_ref()?.frame_limit_bytes()
    }

    pub fn receive(&mut self, frame: Bytes, broker: &impl Broker) -> Result<Arrival, CloseReason> {
        let accept = |frame| {
            let request = Incoming::accept(frame, self.peer, &self.advertised, broker.config());
            request.map(|it| it.muted_by(&self.mute))
        };
        let Some(sasl) = &mut self.sasl else {
            return Ok(Arrival::Request(accept(frame)?.sent_by(&self.principal)));
        };
        if sasl.awaits_raw_token() {
            return Ok(
                match sasl.token(&frame, &broker.metadata().credentials, broker.now()) {
                    Ok(token) => Arrival::Step(encode_token(token.as_bytes())),
                    Err(failure) => Arrival::Failed(None, failure),
                },
            );
        }
        let request = accept(frame)?;
        match sasl.route(request.key(), broker.now())? {
            Route::Handshake => handshake(sasl, request),
            Route::Token => authenticate(sasl, request, broker),
            Route::Handler => Ok(Arrival::Request(match sasl.principal() {
                Some(principal) => request.sent_by(principal),
                None => request,
            })),
        }
    }
}

fn handshake(sasl: &mut Sasl, request: Incoming) -> Result<Arrival, CloseReason> {
    let id = request.correlation_id();
    let (request, context) = request.decode::<SaslHandshakeRequest>()?;
    let failure = sasl
        .handshake(&request.mechanism, context.version == 0)
        .err();
    let response = SaslHandshakeResponse {
        error_code: failure.as_ref().map(Failure::code).unwrap_or_default(),
        mechanisms: match failure {
            Some(Failure::OutOfTurn(_)) => Vec::new(),
            _ => sasl.mechanisms(),
        },
    };
    let reply = encode_response::<SaslHandshakeRequest>(&response, context.version, id);
    Ok(Arrival::after(reply, failure))
}

fn authenticate(
    sasl: &mut Sasl,
    request: Incoming,
    broker: &impl Broker,
) -> Result<Arrival, CloseReason> {
    let (id, now) = (request.correlation_id(), broker.now());
    let (request, context) = request.decode::<SaslAuthenticateRequest>()?;
    let outcome = sasl.token(&request.auth_bytes, &broker.metadata().credentials, now);
    let response = match &outcome {
        Ok(token) => SaslAuthenticateResponse {
            error_message: Some(Text::default()),
            auth_bytes: token.clone().into(),
            session_lifetime_ms: sasl.lifetime_ms(now),
            ..Default::default()
        },
        Err(failure) => SaslAuthenticateResponse {
            error_code: failure.code(),
            error_message: Some(failure.message().into()),
            ..Default::default()
        },
    };
    let reply = encode_response::<SaslAuthenticateRequest>(&response, context.version, id);
    Ok(Arrival::after(reply, outcome.err()))
}

impl Arrival {
    fn after(reply: Encoded, failure: Option<Failure>) -> Self {
        match failure {
            Some(failure) => Self::Failed(Some(reply), failure),
            None => Self::Step(reply),
        }
    }

    pub fn request(&self) -> Option<&Incoming> {
        match self {
            Self::Request(request) => Some(request),
            _ => None,
        }
    }

    pub async fn start(self, broker: &impl Broker) -> Started {
        match self {
            Self::Request(request) => request.start(broker).await,
            Self::Step(reply) => Started::Done(Response::Frame(reply)),
            Self::Failed(reply, failure) => {
                let delay_ms = broker.config().connection_failed_authentication_delay_ms;
                broker.sleep(Duration::from_millis(delay_ms as u64)).await;
                Started::Done(match reply {
                    Some(reply) => Response::Last(reply, failure.into()),
                    None => Response::Close(failure.into()),
                })
            }
        }
    }
}
