//! The contract between a state machine and whatever drives it: an actor, or a test.
//!
//! A message and the time go in. Replies, effects and one next deadline come out.

use std::fmt;
use std::pin::Pin;
use std::task::{Context, Poll};

use tokio::sync::oneshot;

use super::{ApiResult, ErrorCode, Timestamp};

pub trait Machine: 'static {
    type Effect;

    /// The `actor` of this machine's log lines.
    fn name(&self) -> &str;

    /// The driver drains these after every input and starts them in this order.
    fn next_effect(&mut self) -> Option<Self::Effect>;

    /// When the driver should call `on_deadline`. Asked after every input, so it must be cheap.
    fn next_deadline(&self) -> Option<Timestamp> {
        None
    }

    fn on_deadline(&mut self, _now: Timestamp) {}

    /// Writes at one go what messages in a row have left pending.
    fn write_pending(&mut self, _now: Timestamp) {}
}

/// One typed message that a machine accepts.
pub trait Handle<Message>: Machine {
    type Output: serde::Serialize + Send + 'static;

    /// Whether `handle` copes with writes that are still pending.
    const ALLOWS_PENDING_WRITES: bool = false;

    /// Answers at once, or keeps `reply` until an effect has completed.
    fn handle(&mut self, message: Message, reply: Reply<Self::Output>, now: Timestamp);

    /// What a driver calls. A write stays pending only while the next message is in the mailbox already.
    fn receive(
        &mut self,
        message: Message,
        reply: Reply<Self::Output>,
        more_follow: bool,
        now: Timestamp,
    ) {
        if !Self::ALLOWS_PENDING_WRITES {
            self.write_pending(now);
        }
        self.handle(message, reply, now);
        if !more_follow {
            self.write_pending(now);
        }
    }
}

/// The way back to the sender of a message.
pub struct Reply<T> {
    sender: oneshot::Sender<ApiResult<T>>,
    observer: Option<ReplyObserver<T>>,
}

type ReplyObserver<T> = Box<dyn FnOnce(&ApiResult<T>) + Send + Sync>;

impl<T> fmt::Debug for Reply<T> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("Reply")
    }
}

impl<T> Reply<T> {
    /// If the reply is dropped unsent, as when its actor is gone, the answer is the error `if_dropped`.
    pub fn channel(if_dropped: ErrorCode) -> (Self, Answer<T>) {
        let (sender, receiver) = oneshot::channel();
        let answer = Answer {
            receiver,
            if_dropped,
        };
        let observer = None;
        (Self { sender, observer }, answer)
    }

    /// `observer` sees the outcome as it is sent, unless nobody waits for it.
    pub fn observe(&mut self, observer: impl FnOnce(&ApiResult<T>) + Send + Sync + 'static) {
        self.observer = Some(Box::new(observer));
    }

    pub fn send(self, outcome: ApiResult<T>) {
        if let Some(observer) = self.observer
            && !self.sender.is_closed()
        {
            observer(&outcome);
        }
        // A sender that stopped listening changes nothing: the work is done.
        let _ = self.sender.send(outcome);
    }

    pub fn ok(self, value: T) {
        self.send(Ok(value));
    }

    /// Whether the sender has dropped its `Answer`.
    pub fn is_abandoned(&self) -> bool {
        self.sender.is_closed()
    }
}

/// The future reply to a message that is already in its mailbox. Dropping it cancels nothing.
#[derive(Debug)]
pub struct Answer<T> {
    receiver: oneshot::Receiver<ApiResult<T>>,
    if_dropped: ErrorCode,
}

impl<T> Answer<T> {
    /// For a message that has no mailbox to go to.
    pub fn error(code: ErrorCode) -> Self {
        Reply::channel(code).1
    }
}

impl<T> Future for Answer<T> {
    type Output = ApiResult<T>;

    fn poll(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<ApiResult<T>> {
        let received = Pin::new(&mut self.receiver).poll(context);
        received.map(|sent| sent.unwrap_or_else(|_| Err(self.if_dropped.into())))
    }
}

#[cfg(test)]
impl<T> Answer<T> {
    /// The outcome, if the machine has replied by now.
    pub fn peek(&mut self) -> Option<ApiResult<T>> {
        let mut context = Context::from_waker(std::task::Waker::noop());
        match Pin::new(self).poll(&mut context) {
            Poll::Ready(outcome) => Some(outcome),
            Poll::Pending => None,
        }
    }
}
