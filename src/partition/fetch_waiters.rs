//! The long polls and fetch sessions that wait for a partition to show more.

use std::sync::atomic::{AtomicI64, Ordering};
use std::sync::{Arc, Weak};

use parking_lot::Mutex;
use tokio::sync::Notify;

use crate::types::{Isolation, Offset, Timestamp};

/// Tells a reader of many partitions which of them to read again.
#[derive(Debug, Default)]
pub struct Watch {
    woken: Mutex<Vec<u64>>,
    pub changed: Notify,
    fetched_at: AtomicI64,
}

impl Watch {
    /// `slot` is how the reader knows the partition. Dropping the result ends the wait.
    pub fn waiter(self: &Arc<Self>, slot: u64) -> Arc<Waiter> {
        let watch = self.clone();
        Arc::new(Waiter { watch, slot })
    }

    pub fn take_woken(&self) -> Vec<u64> {
        std::mem::take(&mut self.woken.lock())
    }

    /// A fetch also stands for the partitions that it has no cause to read.
    pub fn note_fetch(&self, now: Timestamp) {
        self.fetched_at.store(now.0, Ordering::Relaxed);
    }

    pub fn fetched_at(&self) -> Timestamp {
        Timestamp(self.fetched_at.load(Ordering::Relaxed))
    }
}

#[derive(Debug)]
pub struct Waiter {
    pub(super) watch: Arc<Watch>,
    slot: u64,
}

/// The offset whose move a poll waits for.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Until {
    HighWatermark,
    LastStableOffset,
}

/// Each is woken once. A wait that has ended leaves a dead reference, which is swept up later.
#[derive(Default)]
pub struct FetchWaiters {
    consumers: Vec<(Until, Weak<Waiter>)>,
    /// They wait for the log's end to move.
    followers: Vec<((), Weak<Waiter>)>,
    /// How far the followers have been called to fetch.
    replicated_until: Offset,
    log_start: Offset,
}

impl FetchWaiters {
    pub fn add(&mut self, isolation: Isolation, waiter: Weak<Waiter>) {
        let until = match isolation {
            Isolation::ReadUncommitted => Until::HighWatermark,
            Isolation::ReadCommitted => Until::LastStableOffset,
        };
        push(&mut self.consumers, until, waiter);
    }

    pub fn add_follower(&mut self, wants_high_watermark: bool, waiter: Weak<Waiter>) {
        if wants_high_watermark {
            self.add(Isolation::ReadUncommitted, waiter.clone());
        }
        push(&mut self.followers, (), waiter);
    }

    pub fn wake_all(&mut self) {
        self.wake_up_to(Until::LastStableOffset);
        self.wake_followers();
    }

    pub fn wake_up_to(&mut self, moved: Until) {
        wake(self.consumers.extract_if(.., |(until, _)| *until <= moved));
    }

    pub fn wake_followers(&mut self) {
        wake(self.followers.drain(..));
    }

    /// Wakes the followers if they are to fetch further than before.
    pub fn replicate_until(&mut self, offset: Offset) {
        if std::mem::replace(&mut self.replicated_until, offset) < offset {
            self.wake_followers();
        }
    }

    /// If it has moved, offsets may be out of range, and the last stable offset may have moved too.
    pub fn note_log_start(&mut self, offset: Offset) {
        if std::mem::replace(&mut self.log_start, offset) != offset {
            self.wake_all();
        }
    }
}

/// Those that wait learn why the log is no longer served.
impl Drop for FetchWaiters {
    fn drop(&mut self) {
        self.wake_all();
    }
}

fn push<T>(waiters: &mut Vec<(T, Weak<Waiter>)>, until: T, waiter: Weak<Waiter>) {
    if waiters.len() == waiters.capacity() {
        waiters.retain(|(_, waiter)| waiter.strong_count() > 0);
    }
    waiters.push((until, waiter));
}

fn wake<T>(woken: impl Iterator<Item = (T, Weak<Waiter>)>) {
    for waiter in woken.filter_map(|(_, waiter)| waiter.upgrade()) {
        waiter.watch.woken.lock().push(waiter.slot);
        waiter.watch.changed.notify_one();
    }
}
