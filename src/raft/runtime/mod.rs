//! Gives openraft its tasks, its time and its random numbers, from the actors or the simulator.

mod channels;
mod executor;
mod watch;

use std::convert::Infallible;
use std::pin::Pin;
use std::task::{Context, Poll};
use std::time::Duration;

pub use executor::{Executor, Instant, elapsed_ms, install, now, offload, sleep, spawn};
use futures_util::FutureExt;
use futures_util::future::LocalBoxFuture;
use tokio::sync::oneshot;

use self::executor::executor;

#[derive(Debug)]
pub struct Runtime;

impl openraft::AsyncRuntime for Runtime {
    type JoinError = oneshot::error::RecvError;
    type JoinHandle<T: 'static> = oneshot::Receiver<T>;
    type Sleep = LocalBoxFuture<'static, ()>;
    type Instant = Instant;
    type TimeoutError = Elapsed;
    type Timeout<R, T: Future<Output = R>> = Timeout<T>;
    type ThreadLocalRng = Random;
    type Mpsc = channels::Mpsc;
    type Watch = watch::Watch;
    type Oneshot = channels::Oneshot;
    type Mutex<T: 'static> = channels::Mutex<T>;

    fn spawn<T: Future<Output: 'static> + 'static>(future: T) -> Self::JoinHandle<T::Output> {
        spawn(future)
    }

    fn sleep(duration: Duration) -> Self::Sleep {
        sleep(duration)
    }

    fn sleep_until(deadline: Instant) -> Self::Sleep {
        sleep(deadline - now())
    }

    fn timeout<R, F: Future<Output = R>>(duration: Duration, future: F) -> Timeout<F> {
        Timeout(Box::pin(future), sleep(duration))
    }

    fn timeout_at<R, F: Future<Output = R>>(deadline: Instant, future: F) -> Timeout<F> {
        Self::timeout(deadline - now(), future)
    }

    /// A panic ends the process.
    fn is_panic(_: &Self::JoinError) -> bool {
        false
    }

    fn thread_rng() -> Random {
        Random(executor().rng())
    }

    fn new(_: usize) -> Self {
        Self
    }

    fn block_on<F: Future<Output = T>, T>(&mut self, _: F) -> T {
        unreachable!("only openraft's own tests start a runtime")
    }
}

#[derive(Debug, thiserror::Error)]
#[error("the time is up")]
pub struct Elapsed;

pub struct Timeout<F>(Pin<Box<F>>, LocalBoxFuture<'static, ()>);

impl<F: Future> Future for Timeout<F> {
    type Output = Result<F::Output, Elapsed>;

    fn poll(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Self::Output> {
        match self.0.poll_unpin(context) {
            Poll::Ready(output) => Poll::Ready(Ok(output)),
            Poll::Pending => self.1.poll_unpin(context).map(|()| Err(Elapsed)),
        }
    }
}

pub struct Random(fastrand::Rng);

impl rand::TryRng for Random {
    type Error = Infallible;

    fn try_next_u32(&mut self) -> Result<u32, Infallible> {
        Ok(self.0.u32(..))
    }

    fn try_next_u64(&mut self) -> Result<u64, Infallible> {
        Ok(self.0.u64(..))
    }

    fn try_fill_bytes(&mut self, bytes: &mut [u8]) -> Result<(), Infallible> {
        self.0.fill(bytes);
        Ok(())
    }
}
