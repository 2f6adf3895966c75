//! The threads that take decompression and TLS off the actors' thread.

use std::collections::VecDeque;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::Arc;
use std::task::Wake;

use parking_lot::Mutex;
use tokio::sync::{Notify, oneshot};

/// Runs so many pieces of work at once, on threads of the pool. Each takes the next piece itself,
/// since waiting to be handed one would leave it idle for a fifth of the time.
#[derive(Clone)]
pub struct Workers(Arc<Mutex<Queue>>);

struct Queue {
    waiting: VecDeque<Box<dyn FnOnce() + Send>>,
    idle_count: usize,
}

/// A waker for a task that is polled by hand.
#[derive(Default)]
pub(super) struct Woken(pub Notify);

impl Wake for Woken {
    fn wake(self: Arc<Self>) {
        self.0.notify_one();
    }
}

impl Workers {
    pub fn new(count: usize) -> Self {
        Self(Arc::new(Mutex::new(Queue {
            waiting: VecDeque::new(),
            idle_count: count,
        })))
    }

    /// If the future is dropped before a worker is free, the work is not done.
    pub fn run<T: Send + 'static, W: FnOnce() -> T + Send + 'static>(
        &self,
        work: W,
    ) -> impl Future<Output = T> + use<T, W> {
        let (sender, outcome) = oneshot::channel();
        let mut queue = self.0.lock();
        queue.waiting.push_back(Box::new(move || {
            if !sender.is_closed() {
                let _ = sender.send(catch_unwind(AssertUnwindSafe(work)));
            }
        }));
        if queue.idle_count > 0 {
            queue.idle_count -= 1;
            drop(queue);
            let workers = self.clone();
            actix_rt::task::spawn_blocking(move || {
                std::iter::from_fn(|| workers.next()).for_each(|work| work());
            });
        }
        async move {
            match outcome.await {
                Ok(outcome) => outcome.unwrap_or_else(|panic| resume_unwind(panic)),
                // The runtime is shutting down, and is about to drop this task too.
                Err(_) => std::future::pending().await,
            }
        }
    }

    fn next(&self) -> Option<Box<dyn FnOnce() + Send>> {
        let mut queue = self.0.lock();
        let next = queue.waiting.pop_front();
        queue.idle_count += usize::from(next.is_none());
        next
    }
}
