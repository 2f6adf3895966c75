//! The reading half of a connection: from its bytes to its requests, within their limits.

use std::time::Duration;

use actix_rt::time::{Instant, timeout};
use bytes::Bytes;
use futures_util::{Stream, StreamExt, stream};
use tokio::io::AsyncRead;
use tokio::sync::OwnedSemaphorePermit;
use tokio_util::codec::FramedRead;

use super::broker::ActorBroker;
use super::connection_error::{Closing, ConnectionError};
use super::tls_halves::{Half, Lender};
use crate::api::{Arrival, Incoming, Session};
use crate::broker::Broker;
use crate::network::{ConnectionLimits, Frame, FrameCodec, FrameError};

/// A request with the share of the byte budget that its frame holds.
pub type Received = (Arrival, Option<OwnedSemaphorePermit>);

struct Input<'a, R> {
    frames: Half<FramedRead<R, FrameCodec>>,
    session: Session,
    /// Set while the client is authenticating.
    sasl_deadline: Option<Instant>,
    /// It is a classic group's member, and in a rebalance all of those send together.
    reads_in_turn: bool,
    broker: &'a ActorBroker,
    limits: &'a ConnectionLimits,
}

/// A stream, because that keeps a half-read frame when another branch of the actor's loop runs.
pub fn requests<'a>(
    (reader, lender): (impl AsyncRead + Unpin + Send + 'static, Option<Lender>),
    session: Session,
    broker: &'a ActorBroker,
    limits: &'a ConnectionLimits,
) -> impl Stream<Item = Result<Received, Closing>> + 'a {
    let max_bytes = broker.config().socket_request_max_bytes as usize;
    let codec = FrameCodec::new(max_bytes, limits.buffers.clone());
    let input = Input {
        frames: Half::new(FramedRead::new(reader, codec), lender),
        session,
        sasl_deadline: None,
        reads_in_turn: false,
        broker,
        limits,
    };
    stream::unfold(Box::new(input), |mut input| async {
        Some((input.receive().await, input))
    })
}

impl<R: AsyncRead + Unpin + Send + 'static> Input<'_, R> {
    async fn receive(&mut self) -> Result<Received, Closing> {
        let unauthenticated_max_bytes = self.session.frame_limit_bytes();
        self.frames.here().decoder_mut().unauthenticated_max_bytes = unauthenticated_max_bytes;
        let (frame, budget) = if unauthenticated_max_bytes.is_none() {
            self.sasl_deadline = None;
            match self.reads_in_turn {
                true => Box::pin(self.broker.turns().drive(self.read_frame())).await?,
                false => self.read_frame().await?,
            }
        } else {
            let now = Instant::now();
            let limit = milliseconds(self.broker.config().handshake_timeout_ms.into());
            let deadline = *self.sasl_deadline.get_or_insert(now + limit);
            let reading = Box::pin(timeout(deadline - now, self.read_frame()));
            reading.await.map_err(|_| Closing::too_slow("SASL"))??
        };
        let arrival = self.session.receive(frame, self.broker);
        let arrival = arrival.map_err(|reason| Closing::Because(reason.into()))?;
        self.reads_in_turn = arrival.request().is_some_and(Incoming::may_rebalance);
        Ok((arrival, budget))
    }

    /// A frame that has begun reserves its whole size and has a deadline, so half-sent ones cannot deadlock.
    async fn read_frame(&mut self) -> Result<(Bytes, Option<OwnedSemaphorePermit>), Closing> {
        let mut frame = self.frames.here().next().await;
        let mut budget = None;
        if let Some(Ok(Frame::Announced(size))) = frame {
            let limit_ms = self.broker.config().request_receive_timeout_ms;
            let mut has_room = false;
            let receive = async {
                budget = self.limits.reserve(size).await;
                has_room = true;
                match self.frames.is_lent_for(size) {
                    true => Box::pin(self.frames.lend(StreamExt::into_future)).await,
                    false => self.frames.here().next().await,
                }
            };
            frame = timeout(milliseconds(limit_ms.into()), receive)
                .await
                .map_err(|_| {
                    Closing::Because(match has_room {
                        true => ConnectionError::FrameTimedOut(size),
                        false => ConnectionError::NoRoomForFrame(size),
                    })
                })?;
        }
        match frame {
            Some(Ok(Frame::Whole(frame))) => Ok((frame, budget)),
            Some(Ok(Frame::Announced(_))) => unreachable!("a frame is announced once"),
            Some(Err(FrameError::Io(_))) | None => Err(Closing::Normally("the client left")),
            Some(Err(error)) => Err(Closing::Because(error.into())),
        }
    }
}

/// A negative limit is none.
pub fn milliseconds(limit_ms: i64) -> Duration {
    const YEAR_MS: u64 = 365 * 24 * 3600 * 1000;
    Duration::from_millis(u64::try_from(limit_ms).map_or(YEAR_MS, |it| it.min(YEAR_MS)))
}
