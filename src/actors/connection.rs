//! The connection actor: decodes frames, starts their handlers, and replies in request order.
//!
//! Requests take turns, except that a Produce may start while earlier ones wait for their syncs.
//!
//! No other actor sends it anything. Its messages are its client's frames, each of them an `Arrival`:
//!
//! - `Request`: a Kafka request, which goes to its handler in `api`.
//! - `Step`: a step of SASL that succeeded, with its reply.
//! - `Failed`: a step of SASL that failed, after which the connection is closed.

use std::io::ErrorKind;
use std::net::SocketAddr;
use std::pin::pin;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use actix::{Actor, ActorContext, ActorFutureExt, AsyncContext, Context, WrapFuture};
use actix_rt::time::{Instant, sleep_until, timeout};
use futures_util::future::{LocalBoxFuture, OptionFuture, ready};
use futures_util::stream::FuturesOrdered;
use futures_util::{FutureExt, StreamExt};
use tokio::io::{AsyncRead, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::sync::OwnedSemaphorePermit;
use tokio_rustls::TlsAcceptor;
use tracing::{Instrument, debug, debug_span, warn};

use super::broker::ActorBroker;
use super::connection_error::{Closing, ConnectionError};
use super::connection_input::{Received, milliseconds, requests};
use super::tls_halves::{Half, Lender};
use crate::api::{Endpoint, Incoming, Response, Session, Started};
use crate::broker::Broker;
use crate::broker::quorum::on_connection_closed;
use crate::config::SaslSettings;
use crate::events::{Origin, RequestId};
use crate::network::{ConnectionLimits, Output, write_frames};
use crate::protocol::Encoded;
use crate::security::{ConnectionPermit, KeySet, Sasl, Tls, random_nonce};
use crate::types::Principal;

const ACTOR: &str = "connection";
/// How many Produce requests of one connection may wait for a sync.
const COMMITTING_MAX: usize = 64;
/// After this long, a connection lets all others that are ready go first.
const TURN: Duration = Duration::from_millis(1);
/// A client that has stopped sending may only have closed its own half, as `nc` does.
const HALF_CLOSED_LIMIT: Duration = Duration::from_secs(30);

/// What a listener asks of a client, and tells it.
#[derive(Clone)]
pub struct ListenerContext {
    pub advertised: Endpoint,
    pub tls: Option<Tls>,
    pub sasl: Option<Arc<SaslSettings>>,
    pub keys: Option<KeySet>,
    /// Counts the connection against the limits of its address and its listener.
    pub _permit: Rc<ConnectionPermit>,
}

#[derive(Clone)]
struct Connection {
    id: u64,
    peer: SocketAddr,
    listener: ListenerContext,
    broker: ActorBroker,
    limits: ConnectionLimits,
}

pub struct ConnectionActor {
    connection: Connection,
    socket: Option<TcpStream>,
    /// Counts this connection against `max.connections` for as long as the actor lives.
    _slot: OwnedSemaphorePermit,
}

impl ConnectionActor {
    pub fn new(
        id: u64,
        (socket, peer): (TcpStream, SocketAddr),
        listener: ListenerContext,
        broker: ActorBroker,
        limits: ConnectionLimits,
        slot: OwnedSemaphorePermit,
    ) -> Self {
        Self {
            connection: Connection {
                id,
                peer,
                listener,
                broker,
                limits,
            },
            socket: Some(socket),
            _slot: slot,
        }
    }
}

impl Actor for ConnectionActor {
    type Context = Context<Self>;

    fn started(&mut self, context: &mut Context<Self>) {
        let Some(socket) = self.socket.take() else {
            return;
        };
        let connection = self.connection.clone();
        let (id, peer) = (connection.id, connection.peer);
        debug!(
            actor = ACTOR,
            connection = id,
            "opened connection {id} from {peer}"
        );
        let serving = async move {
            let served = connection
                .limits
                .stopping
                .run_until_cancelled(connection.run(socket));
            let closing = served.await;
            if closing.is_some() {
                on_connection_closed(&connection.broker, peer);
                (connection.broker).with_share_sessions(|it, left| *left = it.close_all_of(peer));
            }
            match closing.unwrap_or(Closing::Normally("the broker is stopping")) {
                Closing::Normally(why) => {
                    debug!(
                        actor = ACTOR,
                        connection = id,
                        "closed connection {id}: {why}"
                    );
                }
                Closing::Because(why) => warn!(
                    actor = ACTOR,
                    event = "connection.closed",
                    connection = id,
                    "closed connection {id} from {peer}: {why}"
                ),
            }
        };
        context.spawn(
            serving
                .into_actor(self)
                .map(|(), _, context| context.stop()),
        );
    }
}

impl Connection {
    async fn run(&self, socket: TcpStream) -> Closing {
        match &self.listener.tls {
            // Boxed, so that a plaintext connection sets no room aside for it.
            Some(tls) => Box::pin(self.run_tls(socket, tls)).await,
            None => {
                let (reader, writer) = socket.into_split();
                let writer = &mut Half::new(writer, None);
                let closing = self.serve((reader, None), writer, Principal::default());
                let closing = closing.await;
                // Closing a socket costs more than a request, and a client may leave thousands at once.
                self.broker.turns().take().await;
                closing
            }
        }
    }

    async fn run_tls(&self, socket: TcpStream, tls: &Tls) -> Closing {
        let handshake = TlsAcceptor::from(tls.server.clone()).accept(socket);
        let limit = milliseconds(self.broker.config().handshake_timeout_ms.into());
        let stream = match timeout(limit, handshake).await {
            Ok(Ok(stream)) => stream,
            Ok(Err(error)) if error.kind() == ErrorKind::InvalidData => {
                return Closing::Because(ConnectionError::TlsHandshake(error));
            }
            Ok(Err(_)) => return Closing::Normally("the client left"),
            Err(_) => return Closing::too_slow("TLS"),
        };
        let principal = tls.principal(stream.get_ref().1.peer_certificates());
        let (reader, writer) = tokio::io::split(stream);
        let lender = self.broker.workers().map(Lender::new);
        let (reader, mut writer) = ((reader, lender.clone()), Half::new(writer, lender));
        let closing = match principal {
            Ok(principal) => self.serve(reader, &mut writer, principal).await,
            Err(reason) => Closing::Because(ConnectionError::Certificate(reason)),
        };
        self.broker.turns().take().await;
        // Says goodbye if that needs no waiting.
        let _ = writer
            .into_inner()
            .map(|mut it| it.shutdown().now_or_never());
        closing
    }

    fn session(&self, principal: Principal) -> Session {
        let (sasl, keys) = (self.listener.sasl.clone(), self.listener.keys.clone());
        Session {
            peer: self.peer,
            advertised: self.listener.advertised.clone(),
            principal,
            sasl: sasl.map(|settings| Box::new(Sasl::new(settings, keys, random_nonce))),
            mute: Default::default(),
        }
    }

    async fn serve(
        &self,
        reader: (impl AsyncRead + Unpin + Send + 'static, Option<Lender>),
        writer: &mut Half<impl Output>,
        principal: Principal,
    ) -> Closing {
        let mut requests = pin!(requests(
            reader,
            self.session(principal),
            &self.broker,
            &self.limits
        ));
        // A request moves through these three in turn.
        let mut next: Option<Received> = None;
        let mut starting: Option<LocalBoxFuture<'_, Started>> = None;
        let mut replies = FuturesOrdered::<LocalBoxFuture<'_, Response>>::new();
        // Set when no more requests will come. Those that came are still answered.
        let mut closing = None;
        let idle_limit = milliseconds(self.broker.config().connections_max_idle_ms);
        let mut last_reply = Instant::now();
        let mut idle = pin!(sleep_until(last_reply + idle_limit));

        let mut turn_began = last_reply;
        loop {
            // With requests that are there already, nothing else would make it give way.
            if next.is_some() && starting.is_none() && turn_began.elapsed() > TURN {
                tokio::task::yield_now().await;
                turn_began = Instant::now();
            }
            let has_turn =
                |(it, _): &mut Received| match it.request().is_some_and(Incoming::may_overlap) {
                    true => replies.len() < COMMITTING_MAX,
                    false => replies.is_empty(),
                };
            if starting.is_none() {
                starting = next.take_if(has_turn).map(|it| self.start(it));
            }
            if let Some(closing) = closing.take_if(|_| starting.is_none() && replies.is_empty()) {
                return closing;
            }
            tokio::select! {
                biased;
                Some(started) = OptionFuture::from(starting.as_mut()) => {
                    starting = None;
                    replies.push_back(match started {
                        Started::Done(response) => Box::pin(ready(response)),
                        Started::Committing(response) => response,
                    });
                }
                Some(first) = replies.next() => {
                    let ready_too = std::iter::from_fn(|| replies.next().now_or_never().flatten());
                    let responses = std::iter::once(first).chain(ready_too).collect();
                    if let Err(closing) = send(writer, responses, idle_limit).await {
                        return closing;
                    }
                    last_reply = Instant::now();
                }
                Some(received) = requests.next(), if next.is_none() && closing.is_none() => {
                    match received {
                        Ok(received) => next = Some(received),
                        Err(reason) => {
                            closing = Some(reason);
                            idle.as_mut().reset(Instant::now() + HALF_CLOSED_LIMIT);
                        }
                    }
                }
                // Moving the timer for every request would cost more than letting it fire early.
                () = &mut idle => match closing.take() {
                    Some(closing) => return closing,
                    None if last_reply.elapsed() >= idle_limit => {
                        return Closing::Normally("it was idle for connections.max.idle.ms");
                    }
                    None => idle.as_mut().reset(last_reply + idle_limit),
                },
            }
        }
    }

    fn start(&self, (arrival, budget): Received) -> LocalBoxFuture<'_, Started> {
        let correlation_id = arrival.request().map(Incoming::correlation_id);
        let starting = Box::pin(async move {
            let started = arrival.start(&self.broker).await;
            drop(budget);
            started
        });
        match self.broker.environment().events.reports_messages() {
            true => as_request(self.id, correlation_id, starting),
            false => starting,
        }
    }
}

/// Names the request in every message and every debug line that it causes.
#[cold]
fn as_request(
    connection: u64,
    correlation_id: Option<i32>,
    starting: LocalBoxFuture<'_, Started>,
) -> LocalBoxFuture<'_, Started> {
    let span = debug_span!("request", connection, correlation_id);
    let request = correlation_id.map(|correlation_id| RequestId {
        connection,
        correlation_id,
    });
    let origin = Origin {
        request,
        ..Origin::of(format!("{ACTOR}/{connection}"))
    };
    let starting = starting.map(|started| match started {
        Started::Committing(response) => {
            Started::Committing(Origin::current().around(Box::pin(response.in_current_span())))
        }
        started => started,
    });
    origin.around(Box::pin(starting.instrument(span)))
}

async fn send(
    writer: &mut Half<impl Output>,
    responses: Vec<Response>,
    limit: Duration,
) -> Result<(), Closing> {
    let mut frames = Vec::with_capacity(responses.len());
    let mut outcome = Ok(());
    for response in responses {
        match response {
            Response::Frame(frame) => frames.push(frame),
            Response::Nothing => {}
            Response::Close(reason) => {
                outcome = Err(Closing::Because(reason.into()));
                break;
            }
            Response::Last(frame, reason) => {
                frames.push(frame);
                outcome = Err(Closing::Because(reason.into()));
                break;
            }
        }
    }
    let written = async {
        match writer.is_lent_for(frames.iter().map(Encoded::size_bytes).sum()) {
            true => {
                let write = |mut it| async move { (write_frames(&mut it, frames).await, it) };
                Box::pin(writer.lend(write)).await
            }
            false => write_frames(writer.once_free().await, frames).await,
        }
    };
    match timeout(limit, written).await {
        Ok(Ok(())) => outcome,
        Ok(Err(error))
            if matches!(
                error.kind(),
                ErrorKind::BrokenPipe | ErrorKind::ConnectionReset
            ) =>
        {
            Err(Closing::Normally("the client left"))
        }
        Ok(Err(error)) => Err(Closing::Because(ConnectionError::Write(error))),
        Err(_) => Err(Closing::Because(ConnectionError::ReplyUnread)),
    }
}
