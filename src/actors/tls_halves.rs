//! Lends the reading or the writing half of a TLS connection to a worker, while much passes through it.

use std::sync::Arc;
use std::task::{Context, Poll, Waker};

use tokio::sync::Mutex;

use super::workers::{Woken, Workers};

/// Both halves of one connection have a clone.
#[derive(Clone)]
pub struct Lender {
    workers: Workers,
    /// Locked while a worker has either half. The two share a lock that blocks, and a worker that
    /// takes it again and again would stop the actors' thread for a whole frame.
    is_lent: Arc<Mutex<()>>,
}

impl Lender {
    pub fn new(workers: Workers) -> Self {
        let is_lent = Arc::default();
        Self { workers, is_lent }
    }

    /// A worker has `task` only while that can go on, so a slow client holds none.
    async fn drive<T: Send + 'static>(&self, task: impl Future<Output = T> + Send + 'static) -> T {
        let (mut task, woken) = (Box::pin(task), Arc::<Woken>::default());
        loop {
            let (waker, lent) = (
                Waker::from(woken.clone()),
                self.is_lent.clone().lock_owned().await,
            );
            let poll = move || {
                let _lent = lent;
                (task.as_mut().poll(&mut Context::from_waker(&waker)), task)
            };
            task = match self.workers.run(poll).await {
                (Poll::Ready(output), _) => return output,
                (Poll::Pending, task) => task,
            };
            woken.0.notified().await;
        }
    }
}

/// One half of a connection. Without a lender, it stays on the actors' thread.
pub struct Half<T> {
    /// `None` only while a worker has it.
    half: Option<T>,
    lender: Option<Lender>,
}

impl<T: Send + 'static> Half<T> {
    /// Less is encrypted or decrypted sooner than another thread is woken.
    const LENT_MIN_BYTES: usize = 128 << 10;

    pub fn new(half: T, lender: Option<Lender>) -> Self {
        let half = Some(half);
        Self { half, lender }
    }

    pub fn here(&mut self) -> &mut T {
        (self.half.as_mut()).expect("a connection is closed if it gives up on a worker")
    }

    /// As `here`, where a worker may have the other half.
    pub async fn once_free(&mut self) -> &mut T {
        if let Some(lender) = &self.lender {
            drop(lender.is_lent.lock().await);
        }
        self.here()
    }

    /// `None` if it was left with a worker.
    pub fn into_inner(self) -> Option<T> {
        self.half
    }

    pub fn is_lent_for(&self, size_bytes: usize) -> bool {
        self.lender.is_some() && size_bytes >= Self::LENT_MIN_BYTES
    }

    /// `work` must give the half back.
    pub async fn lend<O: Send + 'static, F>(&mut self, work: impl FnOnce(T) -> F) -> O
    where
        F: Future<Output = (O, T)> + Send + 'static,
    {
        let (half, lender) = (self.half.take().zip(self.lender.as_ref())).expect("it can be lent");
        let (output, half) = lender.drive(work(half)).await;
        self.half = Some(half);
        output
    }
}

#[cfg(test)]
mod tests {
    use std::pin::pin;
    use std::sync::mpsc;

    use futures_util::FutureExt;

    use super::*;

    #[test]
    fn one_half_waits_without_blocking_while_a_worker_has_the_other() {
        actix_rt::System::new().block_on(async {
            let lender = Some(Lender::new(Workers::new(2)));
            let (mut reader, mut writer) = (Half::new((), lender.clone()), Half::new((), lender));
            let (finish, finished) = mpsc::channel();
            let mut reading = pin!(reader.lend(|()| async move { (finished.recv(), ()) }));
            assert!(reading.as_mut().now_or_never().is_none());
            assert!(writer.once_free().now_or_never().is_none());

            // A connection that sends a reply does not poll its reader meanwhile.
            finish.send(7).unwrap();
            writer.once_free().await;
            assert_eq!(reading.await, Ok(7));
        });
    }
}
