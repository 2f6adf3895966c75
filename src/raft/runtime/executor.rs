//! What runs openraft's tasks. openraft asks for them through functions that take no `self`, so
//! each thread has one executor.

use std::cell::RefCell;
use std::ops::{Add, AddAssign, Sub, SubAssign};
use std::rc::Rc;
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::LocalBoxFuture;
use tokio::sync::oneshot;

pub trait Executor {
    fn spawn(&self, task: LocalBoxFuture<'static, ()>);

    /// Since a fixed moment, by a clock that is never set.
    fn elapsed(&self) -> Duration;

    fn sleep(&self, duration: Duration) -> LocalBoxFuture<'static, ()>;

    /// Runs work that waits for a disk, or takes long.
    fn offload(&self, work: Box<dyn FnOnce() + Send>);

    fn rng(&self) -> fastrand::Rng;
}

thread_local! {
    static EXECUTOR: RefCell<Option<Rc<dyn Executor>>> = const { RefCell::new(None) };
}

pub fn install(executor: Rc<dyn Executor>) {
    EXECUTOR.set(Some(executor));
}

pub(super) fn executor() -> Rc<dyn Executor> {
    let installed = EXECUTOR.with_borrow(Clone::clone);
    installed.expect("a controller installs one as it starts")
}

/// The task runs whether or not its output is awaited.
pub fn spawn<T: 'static>(task: impl Future<Output = T> + 'static) -> oneshot::Receiver<T> {
    let (sender, output) = oneshot::channel();
    executor().spawn(task.map(|it| drop(sender.send(it))).boxed_local());
    output
}

pub fn sleep(duration: Duration) -> LocalBoxFuture<'static, ()> {
    executor().sleep(duration)
}

pub async fn offload<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> T {
    let (sender, output) = oneshot::channel();
    executor().offload(Box::new(move || drop(sender.send(work()))));
    match output.await {
        Ok(output) => output,
        // The executor is shutting down, and is about to drop this task too.
        Err(_) => std::future::pending().await,
    }
}

/// In microseconds. It is signed, because openraft goes back from the present.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Instant(i64);

pub fn now() -> Instant {
    Instant(0) + executor().elapsed()
}

pub fn elapsed_ms(since: Instant) -> i64 {
    (now() - since).as_millis() as i64
}

impl openraft::Instant for Instant {
    fn now() -> Self {
        now()
    }
}

fn microseconds(duration: Duration) -> i64 {
    duration.as_micros().try_into().unwrap_or(i64::MAX)
}

impl Add<Duration> for Instant {
    type Output = Self;

    fn add(self, duration: Duration) -> Self {
        Self(self.0.saturating_add(microseconds(duration)))
    }
}

impl Sub<Duration> for Instant {
    type Output = Self;

    fn sub(self, duration: Duration) -> Self {
        Self(self.0.saturating_sub(microseconds(duration)))
    }
}

impl Sub for Instant {
    type Output = Duration;

    fn sub(self, earlier: Self) -> Duration {
        Duration::from_micros(self.0.saturating_sub(earlier.0).max(0) as u64)
    }
}

impl AddAssign<Duration> for Instant {
    fn add_assign(&mut self, duration: Duration) {
        *self = *self + duration;
    }
}

impl SubAssign<Duration> for Instant {
    fn sub_assign(&mut self, duration: Duration) {
        *self = *self - duration;
    }
}
