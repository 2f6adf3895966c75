//! Who is at work on the actors' thread, and for which request: the sender of any message sent now.
//!
//! Nothing here is touched unless messages are reported.

use std::cell::RefCell;
use std::fmt;

use futures_util::future::LocalBoxFuture;

use crate::types::Text;

thread_local!(static CURRENT: RefCell<Option<Origin>> = const { RefCell::new(None) });

#[derive(Clone, Copy, Debug)]
pub struct RequestId {
    pub connection: u64,
    pub correlation_id: i32,
}

impl fmt::Display for RequestId {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{}/{}", self.connection, self.correlation_id)
    }
}

#[derive(Clone, Debug)]
pub struct Origin {
    pub actor: Text,
    /// `None` for what a timer began, and for work that requests share.
    pub request: Option<RequestId>,
    pub transactional_id: Option<Text>,
}

/// Puts the earlier origin back when it is dropped.
#[must_use]
pub struct Entered(Option<Origin>);

impl Drop for Entered {
    fn drop(&mut self) {
        CURRENT.set(self.0.take());
    }
}

impl Origin {
    /// An actor that acts of its own accord.
    pub fn of(actor: impl Into<Text>) -> Self {
        Self {
            actor: actor.into(),
            request: None,
            transactional_id: None,
        }
    }

    /// Outside any task it is the broker itself, as it starts and stops.
    pub fn current() -> Self {
        (CURRENT.with_borrow(Clone::clone)).unwrap_or_else(|| Self::of("broker"))
    }

    /// From here on, the current task works for this transaction.
    pub fn set_transactional_id(id: &Text) {
        CURRENT.with_borrow_mut(|current| {
            if let Some(origin) = current {
                origin.transactional_id = Some(id.clone());
            }
        });
    }

    pub fn enter(self) -> Entered {
        Entered(CURRENT.replace(Some(self)))
    }

    /// Makes this the origin whenever `task` runs.
    pub fn around<'a, T: 'a>(mut self, mut task: LocalBoxFuture<'a, T>) -> LocalBoxFuture<'a, T> {
        Box::pin(std::future::poll_fn(move |context| {
            let _entered = self.clone().enter();
            let poll = task.as_mut().poll(context);
            self = Self::current();
            poll
        }))
    }
}
