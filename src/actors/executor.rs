//! Runs openraft's tasks beside the actors.

use std::time::{Duration, Instant};

use futures_util::future::LocalBoxFuture;

use crate::raft::Executor;

pub struct ActorExecutor {
    pub started: Instant,
}

impl Executor for ActorExecutor {
    fn spawn(&self, task: LocalBoxFuture<'static, ()>) {
        actix_rt::spawn(task);
    }

    fn elapsed(&self) -> Duration {
        self.started.elapsed()
    }

    fn sleep(&self, duration: Duration) -> LocalBoxFuture<'static, ()> {
        Box::pin(actix_rt::time::sleep(duration))
    }

    fn offload(&self, work: Box<dyn FnOnce() + Send>) {
        actix_rt::task::spawn_blocking(work);
    }

    fn rng(&self) -> fastrand::Rng {
        fastrand::Rng::new()
    }
}
