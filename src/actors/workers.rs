//! The threads that take decompression and TLS off the actors' thread.

use std::collections::VecDeque;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::Arc;
use std::task::{Context, Poll, Wake, Waker};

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

    /// A worker has `task` only while that can go on, so a slow client holds none.
    pub async fn drive<T: Send + 'static>(
        &self,
        task: impl Future<Output = T> + Send + 'static,
    ) -> T {
        let (mut task, woken) = (Box::pin(task), Arc::<Woken>::default());
        loop {
            let waker = Waker::from(woken.clone());
            let poll = move || (task.as_mut().poll(&mut Context::from_waker(&waker)), task);
            task = match self.run(poll).await {
                (Poll::Ready(output), _) => return output,
                (Poll::Pending, task) => task,
            };
            woken.0.notified().await;
        }
    }
}

/// One half of a connection. With workers, they have it while much passes through it.
pub struct Half<T> {
    /// `None` only while a worker has it.
    half: Option<T>,
    workers: Option<Workers>,
}

impl<T: Send + 'static> Half<T> {
    /// Less is encrypted or decrypted sooner than another thread is woken.
    const LENT_MIN_BYTES: usize = 128 << 10;

    pub fn new(half: T, workers: Option<Workers>) -> Self {
        let half = Some(half);
        Self { half, workers }
    }

    pub fn here(&mut self) -> &mut T {
        (self.half.as_mut()).expect("a connection is closed if it gives up on a worker")
    }

    /// `None` if it was left with a worker.
    pub fn into_inner(self) -> Option<T> {
        self.half
    }

    pub fn is_lent_for(&self, size_bytes: usize) -> bool {
        self.workers.is_some() && size_bytes >= Self::LENT_MIN_BYTES
    }

    /// `work` must give the half back.
    pub async fn lend<O: Send + 'static, F>(&mut self, work: impl FnOnce(T) -> F) -> O
    where
        F: Future<Output = (O, T)> + Send + 'static,
    {
        let (half, workers) = self
            .half
            .take()
            .zip(self.workers.as_ref())
            .expect("it can be lent");
        let (output, half) = workers.drive(work(half)).await;
        self.half = Some(half);
        output
    }
}
