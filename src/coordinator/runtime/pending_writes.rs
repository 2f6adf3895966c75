//! A shard's writes that are not yet committed, and the replies that wait for them.

use std::collections::VecDeque;

use crate::types::{ApiError, ApiResult, Reply, Timestamp};

/// Is called with the outcome of the write that it waited for.
pub type DeferredReply = Box<dyn FnOnce(ApiResult<()>) + Send>;

pub fn defer<T: Send + 'static>(reply: Reply<T>, outcome: ApiResult<T>) -> DeferredReply {
    Box::new(|written| reply.send(written.and(outcome)))
}

pub(super) struct PendingWrite<P> {
    pub sequence: u64,
    /// What the shard wants back when the write has ended.
    pub pending: P,
    pub times_out_at: Timestamp,
    /// A fault rule may hold it, and then for as long as its user wants.
    pub is_exempt_from_timeout: bool,
    pub outcome: Option<ApiResult<()>>,
    /// Of the operation that wrote it.
    pub replies: Vec<DeferredReply>,
    /// Of later operations that wrote nothing, but may have read what this one changed.
    pub readers: Vec<DeferredReply>,
}

impl<P> PendingWrite<P> {
    pub fn fail_replies(&mut self, error: &ApiError) {
        for reply in self.replies.drain(..).chain(self.readers.drain(..)) {
            reply(Err(error.clone()));
        }
    }
}

/// Oldest first.
pub(super) struct PendingWrites<P> {
    writes: VecDeque<PendingWrite<P>>,
    /// So many of the oldest have timed out. They may still be committed.
    overdue_count: usize,
}

impl<P> Default for PendingWrites<P> {
    fn default() -> Self {
        Self {
            writes: VecDeque::new(),
            overdue_count: 0,
        }
    }
}

impl<P> PendingWrites<P> {
    pub fn push(&mut self, write: PendingWrite<P>) {
        self.writes.push_back(write);
    }

    pub fn last(&mut self) -> Option<&mut PendingWrite<P>> {
        self.writes.back_mut()
    }

    pub fn is_any_overdue(&self) -> bool {
        self.overdue_count > 0
    }

    pub fn next_timeout(&self) -> Option<Timestamp> {
        Some(self.writes.get(self.overdue_count)?.times_out_at)
    }

    pub fn time_out(&mut self, now: Timestamp, error: impl Fn() -> ApiError) {
        while self.next_timeout().is_some_and(|it| it <= now) {
            let write = &mut self.writes[self.overdue_count];
            if !write.is_exempt_from_timeout {
                write.fail_replies(&error());
            }
            self.overdue_count += 1;
        }
    }

    /// Returns the write's position, unless it belongs to a shard that has been dropped.
    pub fn set_outcome(&mut self, sequence: u64, outcome: ApiResult<()>) -> Option<usize> {
        let found = self
            .writes
            .binary_search_by_key(&sequence, |it| it.sequence);
        let position = found.ok()?;
        self.writes[position].outcome = Some(outcome);
        Some(position)
    }

    pub fn take_if_ended(&mut self, position: usize) -> Option<(PendingWrite<P>, ApiResult<()>)> {
        let outcome = self.writes.get_mut(position)?.outcome.take()?;
        self.overdue_count -= usize::from(position < self.overdue_count);
        Some((self.writes.remove(position)?, outcome))
    }

    pub fn fail_all(mut self, error: &ApiError) {
        (self.writes.iter_mut()).for_each(|write| write.fail_replies(error));
    }
}
