//! Writes that wait out a shortage of space or descriptors, in order.
//!
//! The controller and the group coordinator change their state first and write afterwards, so a
//! refused write would leave them ahead of their logs until a restart.

use std::collections::VecDeque;

use super::commit::{SHORTAGE_RETRY_MS, Waiting};
use super::{Append, Appended, Partition, WriteTxnMarker};
use crate::types::{ErrorCode, Handle, Marker, Offset, Refusal, Reply, Timestamp};

/// Beyond this many, a write is refused after all.
const HELD_MAX: usize = 100_000;

/// A write that is not refused for a shortage, and is answered once it is committed.
#[derive(Debug)]
pub struct Patiently<M>(pub M);

#[derive(Default)]
pub(super) struct Holding {
    writes: VecDeque<Held>,
    pub retry_at: Option<Timestamp>,
}

enum Held {
    Append(Append, Reply<Appended>),
    Marker(Marker, Reply<Offset>),
}

impl Handle<Patiently<Append>> for Partition {
    type Output = Appended;

    fn handle(&mut self, append: Patiently<Append>, reply: Reply<Appended>, now: Timestamp) {
        self.hold(Held::Append(append.0, reply), now);
    }
}

impl Handle<Patiently<WriteTxnMarker>> for Partition {
    type Output = Offset;

    fn handle(&mut self, write: Patiently<WriteTxnMarker>, reply: Reply<Offset>, now: Timestamp) {
        self.hold(Held::Marker(write.0.0, reply), now);
    }
}

impl Held {
    fn refuse(self, refusal: Refusal) {
        match self {
            Self::Append(_, reply) => reply.send(Err(refusal)),
            Self::Marker(_, reply) => reply.send(Err(refusal)),
        }
    }
}

impl Partition {
    fn hold(&mut self, write: Held, now: Timestamp) {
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
            match self.attempt(write, now) {
                Ok(waiting) => self.wait(waiting),
                // Any other storage error has taken the partition offline.
                Err((write, refusal))
                    if refusal.code == ErrorCode::KAFKA_STORAGE_ERROR && self.log.is_ok() =>
                {
                    self.holding.writes.push_front(*write);
                    self.holding.retry_at = Some(now + SHORTAGE_RETRY_MS);
                }
                Err((write, refusal)) => write.refuse(refusal),
            }
        }
    }

    fn attempt(&mut self, write: Held, now: Timestamp) -> Result<Waiting, (Box<Held>, Refusal)> {
        match write {
            Held::Append(append, reply) => match self.append(append.clone(), now) {
                Ok((appended, last_offset)) => Ok(Waiting::Append {
                    last_offset,
                    appended,
                    reply,
                }),
                Err(refusal) => Err((Held::Append(append, reply).into(), refusal)),
            },
            Held::Marker(marker, reply) => match self.write_marker(&marker, now) {
                Ok(header) => Ok(Waiting::Marker {
                    offset: header.base_offset,
                    marker,
                    reply,
                }),
                Err(refusal) => Err((Held::Marker(marker, reply).into(), refusal)),
            },
        }
    }
}
