//! The long polls that wait for a partition to show more.

use std::sync::Weak;

use tokio::sync::Notify;

use crate::types::Isolation;

/// The offset whose move a poll waits for.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Until {
    HighWatermark,
    LastStableOffset,
}

/// Each is woken once. A poll that has ended leaves a dead reference, which is swept up later.
#[derive(Default)]
pub struct FetchWaiters {
    consumers: Vec<(Until, Weak<Notify>)>,
    /// They wait for the log's end to move.
    followers: Vec<((), Weak<Notify>)>,
}

impl FetchWaiters {
    pub fn add(&mut self, isolation: Isolation, waiter: Weak<Notify>) {
        let until = match isolation {
            Isolation::ReadUncommitted => Until::HighWatermark,
            Isolation::ReadCommitted => Until::LastStableOffset,
        };
        push(&mut self.consumers, until, waiter);
    }

    pub fn add_follower(&mut self, wants_high_watermark: bool, waiter: Weak<Notify>) {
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
}

fn push<T>(waiters: &mut Vec<(T, Weak<Notify>)>, until: T, waiter: Weak<Notify>) {
    if waiters.len() == waiters.capacity() {
        waiters.retain(|(_, waiter)| waiter.strong_count() > 0);
    }
    waiters.push((until, waiter));
}

fn wake<T>(woken: impl Iterator<Item = (T, Weak<Notify>)>) {
    for waiter in woken.filter_map(|(_, waiter)| waiter.upgrade()) {
        waiter.notify_one();
    }
}
