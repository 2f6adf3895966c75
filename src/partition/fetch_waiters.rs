//! The long polls that wait for a partition to show more.

use std::sync::Weak;

use tokio::sync::Notify;

use crate::types::Isolation;

/// Each is woken once. A poll that has ended leaves a dead reference, which is swept up later.
#[derive(Default)]
pub struct FetchWaiters(Vec<(Isolation, Weak<Notify>)>);

impl FetchWaiters {
    pub fn add(&mut self, isolation: Isolation, waiter: Weak<Notify>) {
        if self.0.len() == self.0.capacity() {
            self.0.retain(|(_, waiter)| waiter.strong_count() > 0);
        }
        self.0.push((isolation, waiter));
    }

    pub fn wake_all(&mut self) {
        self.wake(|_| true);
    }

    pub fn wake_read_uncommitted(&mut self) {
        self.wake(|isolation| isolation == Isolation::ReadUncommitted);
    }

    fn wake(&mut self, concerns: impl Fn(Isolation) -> bool) {
        let woken = self.0.extract_if(.., |(isolation, _)| concerns(*isolation));
        for waiter in woken.filter_map(|(_, waiter)| waiter.upgrade()) {
            waiter.notify_one();
        }
    }
}
