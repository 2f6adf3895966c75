//! Carries requests and replies as bytes, and delays, loses and repeats them.

use std::cell::Cell;
use std::rc::Rc;

use bytes::Bytes;
use futures_util::future::OptionFuture;
use tokio::sync::oneshot;

use super::coverage;
use super::history::{NEVER, Span};
use super::routing::Routed;
use super::world::World;
use crate::protocol::messages::broker_registration::BrokerRegistrationRequest;
use crate::protocol::messages::write_txn_markers::WriteTxnMarkersRequest;
use crate::protocol::{Request, decode_response, encode_request};
use crate::sim::host::Host;
use crate::sim::links::{Link, Mishap, Mishaps, request_in};
use crate::sim::scheduler::Scheduler;
use crate::types::{ApiKey, ErrorCode, Producer};

const ATTEMPTS: usize = 8;
/// A node of a cluster may be frozen, or wait for one that is.
const REQUEST_TIMEOUT_MS: i64 = 1200;

/// A client does not repeat a request that gets one of these.
const FINAL_ERRORS: [ErrorCode; 5] = [
    ErrorCode::PRODUCER_FENCED,
    ErrorCode::INVALID_PRODUCER_EPOCH,
    ErrorCode::INVALID_PRODUCER_ID_MAPPING,
    ErrorCode::INVALID_TXN_STATE,
    ErrorCode::TRANSACTION_ABORTABLE,
];

/// Held by a request's sender and by each copy of it. The last to let go ends its span.
pub struct Flight {
    pub span: Span,
    scheduler: Rc<Scheduler>,
}

impl Drop for Flight {
    fn drop(&mut self) {
        self.span.ended.set(self.scheduler.turn());
    }
}

impl World {
    pub fn flight(&self) -> Rc<Flight> {
        let span = Span {
            began: self.turn(),
            ended: Rc::new(Cell::new(NEVER)),
        };
        let scheduler = self.scheduler.clone();
        Rc::new(Flight { span, scheduler })
    }

    /// Repeats a request until `code_of` finds no error in its reply, or there is no point.
    pub async fn insist<R: Routed>(
        self: &Rc<Self>,
        version: i16,
        request: &R,
        flight: Rc<Flight>,
        mut code_of: impl FnMut(&R::Response) -> ErrorCode,
    ) -> Option<R::Response> {
        // Each attempt goes to the leader of one of its partitions.
        let rounds = if self.is_lone() {
            1
        } else {
            request.targets().len().max(1)
        };
        for index in 0..ATTEMPTS * rounds {
            let (attempt, host) = (index / rounds, self.route(request, index));
            if let Some(response) = self.call_at(host, version, request, flight.clone()).await {
                match code_of(&response) {
                    ErrorCode::NONE => return Some(response),
                    code if FINAL_ERRORS.contains(&code) => return None,
                    _ => {}
                }
            }
            // Once the faults have stopped, giving up fails the run. So the last attempt outwaits
            // any slow sync, however short the random pauses were.
            let is_patient = attempt + 2 == ATTEMPTS && self.mishap_percent.get().is_none();
            let shortest_ms = if is_patient { 1 << attempt } else { 0 };
            self.sleep(shortest_ms..=2 << attempt).await;
        }
        None
    }

    /// One attempt, on a connection of its own.
    pub async fn call<R: Routed>(
        self: &Rc<Self>,
        version: i16,
        request: &R,
        flight: Rc<Flight>,
    ) -> Option<R::Response> {
        (self.call_at(self.route(request, 0), version, request, flight)).await
    }

    pub async fn call_at<R: Request>(
        self: &Rc<Self>,
        host: Rc<Host>,
        version: i16,
        request: &R,
        flight: Rc<Flight>,
    ) -> Option<R::Response> {
        use Mishap::*;
        let (mishap, delay_ms) = self.mishap(self.mishap_percent.get().unwrap_or(0)).unzip();
        let (sent, id, delay_ms) = (self.turn(), host.id, delay_ms.unwrap_or(0));
        self.note(format_args!(
            "send v{version} to {id}, mishap {mishap:?}: {request:?}"
        ));
        let frame = encode_request(request, version, 0, "sim").into_bytes();
        let frame = frame.expect("a request holds no file").slice(4..);
        if let Some(RequestLate | RequestRepeated | Abandoned) = mishap {
            self.deliver(host.clone(), frame.clone(), flight.clone(), Some(delay_ms));
        }
        self.travel().await;
        if matches!(mishap, Some(RequestLost | RequestLate | Abandoned)) {
            return None;
        }
        let reply = tokio::select! {
            biased;
            reply = self.deliver(host, frame, flight, None) => reply.ok()??,
            () = self.sleep_ms(REQUEST_TIMEOUT_MS), if !self.is_lone() => return None,
        };
        match mishap {
            Some(ReplyLost) => return None,
            Some(ReplyLate) => self.sleep_ms(delay_ms).await,
            _ => self.travel().await,
        }
        let (_, response) = decode_response::<R>(reply, version).expect("a well-formed reply");
        self.note(format_args!("reply to turn {sent}: {response:?}"));
        Some(response)
    }

    async fn travel(&self) {
        if self.mishap_percent.get().is_some() {
            let latency_ms = self.below(3) as i64;
            self.sleep_ms(latency_ms).await;
        }
    }

    /// It is served whether or not anybody waits for the reply.
    fn deliver(
        self: &Rc<Self>,
        host: Rc<Host>,
        frame: Bytes,
        flight: Rc<Flight>,
        delay_ms: Option<i64>,
    ) -> oneshot::Receiver<Option<Bytes>> {
        let world = self.clone();
        self.open_requests.update(|count| count + 1);
        self.scheduler.spawn_outside(async move {
            if let Some(delay_ms) = delay_ms {
                world.sleep_ms(delay_ms).await;
                let began = flight.span.began;
                world.note(format_args!(
                    "a stray copy of turn {began}'s request arrives"
                ));
            }
            let served = host
                .broker()
                .map(|it| host.scheduler.spawn(it.serve(frame)));
            let reply = OptionFuture::from(served).await;
            world.open_requests.update(|count| count - 1);
            drop(flight);
            reply?.ok()?
        })
    }

    fn mishap(&self, percent: u8) -> Option<(Mishap, i64)> {
        use Mishap::*;
        let all = [
            RequestLost,
            RequestLate,
            RequestRepeated,
            Abandoned,
            ReplyLost,
            ReplyLate,
        ];
        let mishap = self.chance(percent).then(|| self.pick(&all))?;
        coverage::count(format_args!("{mishap:?}"));
        let delay_max_ms = match mishap {
            Abandoned => 0,
            _ => self.pick(&[5, 20, 100]) * self.time_scale(),
        };
        Some((mishap, self.rng.borrow_mut().i64(0..=delay_max_ms)))
    }
}

impl Mishaps for World {
    /// Nodes call each other far more often than clients do, and a lost request costs a timeout.
    fn choose(&self, (from, to): Link, key: ApiKey) -> Option<(Mishap, i64)> {
        let percent = self.mishap_percent.get().filter(|_| from != to);
        let mishap = self.mishap(percent.unwrap_or(0) / 5);
        self.note(format_args!(
            "{from} sends {key} to {to}, mishap {mishap:?}"
        ));
        if matches!(
            key,
            ApiKey::FetchSnapshot | ApiKey::RaftSnapshot | ApiKey::RaftTransfer
        ) {
            coverage::count(key);
        }
        mishap
    }

    fn note_stray(&self, key: ApiKey, request: Bytes) {
        if key == ApiKey::BrokerRegistration {
            let id = request_in::<BrokerRegistrationRequest>(request).broker_id;
            self.history.borrow_mut().stray_registrations.push(id);
        } else if key == ApiKey::WriteTxnMarkers {
            let markers = request_in::<WriteTxnMarkersRequest>(request)
                .markers
                .into_iter();
            let strays = markers.map(|it| {
                (
                    Producer::new(it.producer_id, it.producer_epoch),
                    self.turn(),
                )
            });
            self.history.borrow_mut().stray_markers.extend(strays);
        }
    }
}
