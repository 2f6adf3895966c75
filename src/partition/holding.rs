//! Writes that wait out a shortage of space or descriptors, in order.
//!
//! The controller and the group coordinator change their state first and write afterwards, so a
//! refused write would leave them ahead of their logs until a restart.

use std::collections::VecDeque;

use super::commit::SHORTAGE_RETRY_MS;
use super::writing::Write;
use super::{Append, Appended, Partition, WriteTxnMarker};
use crate::types::{ErrorCode, Handle, Reply, Timestamp};

/// Beyond this many, a write is refused after all.
const HELD_MAX: usize = 100_000;

/// A coordinator's write that is not refused for a shortage.
#[derive(Debug)]
pub struct RetryOnNoSpace<M>(pub M);

#[derive(Default)]
pub(super) struct Holding {
    writes: VecDeque<Write>,
    pub retry_at: Option<Timestamp>,
}

impl Holding {
    pub fn is_empty(&self) -> bool {
        self.writes.is_empty()
    }
}

impl Handle<RetryOnNoSpace<Append>> for Partition {
    type Output = Appended;

    fn handle(&mut self, append: RetryOnNoSpace<Append>, reply: Reply<Appended>, now: Timestamp) {
        self.hold(Write::of_append(append.0, reply), now);
    }
}

impl Handle<RetryOnNoSpace<WriteTxnMarker>> for Partition {
    type Output = ();

    fn handle(&mut self, write: RetryOnNoSpace<WriteTxnMarker>, reply: Reply<()>, now: Timestamp) {
        self.hold(Write::of_marker(write.0, reply, now), now);
    }
}

impl Partition {
    fn hold(&mut self, write: Write, now: Timestamp) {
        if self.holding.writes.len() >= HELD_MAX {
            let reason = "too many writes wait for disk space or descriptors";
            return write.refuse(ErrorCode::KAFKA_STORAGE_ERROR.because(reason));
        }
        self.holding.writes.push_back(write);
        self.write_held(now);
        self.commit(now);
    }

    pub(super) fn write_held(&mut self, now: Timestamp) {
        self.holding.retry_at.take_if(|time| *time <= now);
        while self.holding.retry_at.is_none()
            && let Some(write) = self.holding.writes.pop_front()
        {
            let (write, refusal) = match self.check(&write, now) {
                Err(refusal) => (write, refusal),
                // A coordinator's batch has no sequence, so it is never a duplicate.
                Ok(_) => {
                    self.gathered.push(write);
                    match self.try_write_gathered(now) {
                        Ok(()) => continue,
                        Err(refusal) => (self.gathered.pop().expect("it stays gathered"), refusal),
                    }
                }
            };
            // Any other storage error has taken the partition offline.
            if refusal.code == ErrorCode::KAFKA_STORAGE_ERROR && self.log.is_ok() {
                self.holding.writes.push_front(write);
                self.holding.retry_at = Some(now + SHORTAGE_RETRY_MS);
            } else {
                write.refuse(refusal);
            }
        }
    }
}
