//! The connection actor: decodes frames, starts their handlers, and replies in request order.
//!
//! Requests take turns, except that a Produce may start while earlier ones wait for their syncs.

use std::io::ErrorKind;
use std::net::SocketAddr;
use std::pin::pin;
use std::time::Duration;

use actix::{Actor, ActorContext, ActorFutureExt, AsyncContext, Context, WrapFuture};
use actix_rt::time::{Instant, sleep_until, timeout};
use bytes::Bytes;
use futures_util::future::{LocalBoxFuture, OptionFuture, ready};
use futures_util::stream::FuturesOrdered;
use futures_util::{FutureExt, Stream, StreamExt, stream};
use tokio::net::TcpStream;
use tokio::net::tcp::{ReadHalf, WriteHalf};
use tokio::sync::OwnedSemaphorePermit;
use tokio_util::codec::FramedRead;
use tracing::{Instrument, debug, debug_span, warn};

use super::codec::{Frame, FrameCodec, FrameError};
use super::output::write_frames;
use super::{ActorBroker, ConnectionLimits};
use crate::api::{Broker, Endpoint, Incoming, Response, Started};

const ACTOR: &str = "connection";
/// How many Produce requests of one connection may wait for a sync.
const COMMITTING_MAX: usize = 64;
/// A client that has stopped sending may only have closed its own half, as `nc` does.
const HALF_CLOSED_LIMIT: Duration = Duration::from_secs(30);

#[derive(Clone)]
struct Connection {
    id: u64,
    peer: SocketAddr,
    advertised: Endpoint,
    broker: ActorBroker,
    limits: ConnectionLimits,
}

pub struct ConnectionActor {
    connection: Connection,
    socket: Option<TcpStream>,
    /// Counts this connection against `max.connections` for as long as the actor lives.
    _slot: OwnedSemaphorePermit,
}

enum Closing {
    Normally(&'static str),
    /// For a reason that the operator should see.
    Because(String),
}

impl ConnectionActor {
    pub fn new(
        id: u64,
        (socket, peer): (TcpStream, SocketAddr),
        advertised: Endpoint,
        broker: ActorBroker,
        limits: ConnectionLimits,
        slot: OwnedSemaphorePermit,
    ) -> Self {
        Self {
            connection: Connection {
                id,
                peer,
                advertised,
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
        let Some(mut socket) = self.socket.take() else {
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
                .run_until_cancelled(connection.serve(&mut socket));
            match served
                .await
                .unwrap_or(Closing::Normally("the broker is stopping"))
            {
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

/// A request with the share of the byte budget that its frame holds.
type Received = (Incoming, Option<OwnedSemaphorePermit>);

impl Connection {
    async fn serve(&self, socket: &mut TcpStream) -> Closing {
        let (reader, mut writer) = socket.split();
        let mut requests = pin!(self.requests(reader));
        // A request moves through these three in turn.
        let mut next: Option<Received> = None;
        let mut starting: Option<LocalBoxFuture<'_, Started>> = None;
        let mut replies = FuturesOrdered::<LocalBoxFuture<'_, Response>>::new();
        // Set when no more requests will come. Those that came are still answered.
        let mut closing = None;
        let idle_limit = milliseconds(self.broker.config().connections_max_idle_ms);
        let mut last_reply = Instant::now();
        let mut idle = pin!(sleep_until(last_reply + idle_limit));

        loop {
            let has_turn = |(request, _): &mut Received| match request.may_overlap() {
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
                    if let Err(closing) = send(&mut writer, responses, idle_limit).await {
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

    fn start(&self, (request, budget): Received) -> LocalBoxFuture<'_, Started> {
        let correlation_id = request.correlation_id();
        let span = debug_span!("request", connection = self.id, correlation_id);
        Box::pin(async move {
            let started = request.start(&self.broker).instrument(span.clone()).await;
            drop(budget);
            match started {
                Started::Committing(response) if !span.is_disabled() => {
                    Started::Committing(Box::pin(response.instrument(span)))
                }
                started => started,
            }
        })
    }

    /// A stream, because that keeps a half-read frame when another branch of the loop runs.
    fn requests(&self, reader: ReadHalf<'_>) -> impl Stream<Item = Result<Received, Closing>> {
        let config = self.broker.config();
        let codec = FrameCodec::new(config.socket_request_max_bytes as usize);
        stream::unfold(
            FramedRead::new(reader, codec),
            move |mut frames| async move {
                let received = self
                    .read_frame(&mut frames)
                    .await
                    .and_then(|(frame, budget)| {
                        let request = Incoming::accept(frame, self.peer, &self.advertised, config);
                        Ok((request.map_err(Closing::Because)?, budget))
                    });
                Some((received, frames))
            },
        )
    }

    /// A frame that has begun reserves its whole size and has a deadline, so half-sent ones cannot deadlock.
    async fn read_frame(
        &self,
        frames: &mut FramedRead<ReadHalf<'_>, FrameCodec>,
    ) -> Result<(Bytes, Option<OwnedSemaphorePermit>), Closing> {
        let mut frame = frames.next().await;
        let mut budget = None;
        if let Some(Ok(Frame::Announced(size))) = frame {
            let limit_ms = self.broker.config().request_receive_timeout_ms;
            let mut has_room = false;
            let receive = async {
                budget = self.limits.reserve(size).await;
                has_room = true;

                frames.next().await
            };
            frame = timeout(milliseconds(limit_ms.into()), receive)
                .await
                .map_err(|_| {
                    let cause = match has_room {
                        true => "did not arrive",
                        false => "found no room in queued.max.request.bytes",
                    };
                    Closing::Because(format!(
                        "a frame of {size} bytes {cause} within klamm.request.receive.timeout.ms"
                    ))
                })?;
        }
        match frame {
            Some(Ok(Frame::Whole(frame))) => Ok((frame, budget)),
            Some(Ok(Frame::Announced(_))) => unreachable!("a frame is announced once"),
            Some(Err(FrameError::Io(_))) | None => Err(Closing::Normally("the client left")),
            Some(Err(error)) => Err(Closing::Because(error.to_string())),
        }
    }
}

async fn send(
    writer: &mut WriteHalf<'_>,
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
                outcome = Err(Closing::Because(reason));
                break;
            }
        }
    }
    match timeout(limit, write_frames(writer, frames)).await {
        Ok(Ok(())) => outcome,
        Ok(Err(error))
            if matches!(
                error.kind(),
                ErrorKind::BrokenPipe | ErrorKind::ConnectionReset
            ) =>
        {
            Err(Closing::Normally("the client left"))
        }
        Ok(Err(error)) => Err(Closing::Because(format!(
            "a reply could not be sent: {error}"
        ))),
        Err(_) => Err(Closing::Because(
            "it read no reply for connections.max.idle.ms".into(),
        )),
    }
}

/// A negative limit is none.
fn milliseconds(limit_ms: i64) -> Duration {
    const YEAR_MS: u64 = 365 * 24 * 3600 * 1000;
    Duration::from_millis(u64::try_from(limit_ms).map_or(YEAR_MS, |it| it.min(YEAR_MS)))
}
