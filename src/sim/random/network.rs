//! Carries requests and replies as bytes, and delays, loses and repeats them.

use std::cell::Cell;
use std::rc::Rc;

use bytes::Bytes;

use super::history::{NEVER, Span};
use super::world::World;
use crate::protocol::{Request, decode_response, encode_request};
use crate::sim::scheduler::Scheduler;
use crate::types::ErrorCode;

const ATTEMPTS: u32 = 8;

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

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Mishap {
    RequestLost,
    /// Its sender gives up before it arrives.
    RequestLate,
    RequestRepeated,
    /// Its sender gives up while it is being served.
    Abandoned,
    ReplyLost,
    ReplyLate,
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
    pub async fn insist<R: Request>(
        self: &Rc<Self>,
        version: i16,
        request: &R,
        flight: Rc<Flight>,
        mut code_of: impl FnMut(&R::Response) -> ErrorCode,
    ) -> Option<R::Response> {
        for attempt in 0..ATTEMPTS {
            if let Some(response) = self.call(version, request, flight.clone()).await {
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
    pub async fn call<R: Request>(
        self: &Rc<Self>,
        version: i16,
        request: &R,
        flight: Rc<Flight>,
    ) -> Option<R::Response> {
        use Mishap::*;
        let mishaps = [
            RequestLost,
            RequestLate,
            RequestRepeated,
            Abandoned,
            ReplyLost,
            ReplyLate,
        ];
        let is_unlucky = self.mishap_percent.get().is_some_and(|it| self.chance(it));
        let mishap = is_unlucky.then(|| self.pick(&mishaps));
        let sent = self.turn();
        self.note(format_args!(
            "send v{version}, mishap {mishap:?}: {request:?}"
        ));
        let frame = encode_request(request, version, 0, "sim").into_bytes();
        let frame = frame.expect("a request holds no file").slice(4..);

        if let Some(stray @ (RequestLate | RequestRepeated | Abandoned)) = mishap {
            let delay_max_ms = if stray == Abandoned {
                0
            } else {
                self.pick(&[5, 20, 100])
            };
            let (world, frame, flight) = (self.clone(), frame.clone(), flight.clone());
            self.stray_requests.update(|count| count + 1);
            self.scheduler.spawn_outside(async move {
                world.sleep(0..=delay_max_ms).await;
                world.note(format_args!(
                    "a stray copy of turn {sent}'s request arrives"
                ));
                world.deliver(frame).await;
                world.stray_requests.update(|count| count - 1);
                drop(flight);
            });
        }
        self.travel().await;
        if matches!(mishap, Some(RequestLost | RequestLate | Abandoned)) {
            return None;
        }
        let reply = self.deliver(frame).await?;
        match mishap {
            Some(ReplyLost) => return None,
            Some(ReplyLate) => self.sleep(0..50).await,
            _ => self.travel().await,
        }
        let (_, response) = decode_response::<R>(reply, version).expect("a well-formed reply");
        self.note(format_args!("reply to turn {sent}: {response:?}"));
        Some(response)
    }

    async fn travel(&self) {
        if self.mishap_percent.get().is_some() {
            self.sleep(0..=2).await;
        }
    }

    async fn deliver(&self, frame: Bytes) -> Option<Bytes> {
        let broker = self.broker.borrow().clone()?;
        self.scheduler.spawn(broker.serve(frame)).await.ok()?
    }
}
