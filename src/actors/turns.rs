//! Lets connections that become ready by the thousand go on a few at a time. Whatever is ready runs
//! in the order in which it was woken, so another client would wait for all of them.

use std::pin::pin;
use std::sync::Arc;
use std::task::{Context, Poll, Waker};

use tokio::sync::mpsc::{UnboundedSender, unbounded_channel};
use tokio::sync::oneshot;

use super::workers::Woken;

/// About a millisecond of work.
const AT_ONCE: usize = 32;

/// A turn is not held, so a connection that is stuck keeps no other from its own.
pub struct Turns(UnboundedSender<oneshot::Sender<()>>);

impl Turns {
    pub fn start() -> Self {
        let (sender, mut waiting) = unbounded_channel::<oneshot::Sender<()>>();
        actix_rt::spawn(async move {
            let mut next = Vec::new();
            while waiting.recv_many(&mut next, AT_ONCE).await > 0 {
                next.drain(..).for_each(|it| _ = it.send(()));
                // The runtime looks at the sockets before it comes back.
                tokio::task::yield_now().await;
            }
        });
        Self(sender)
    }

    pub async fn take(&self) {
        let (sender, turn) = oneshot::channel();
        // Both fail only as the runtime shuts down.
        let _ = self.0.send(sender);
        let _ = turn.await;
    }

    /// Each time that `task` can go on, it first takes a turn.
    pub async fn drive<T>(&self, task: impl Future<Output = T>) -> T {
        let (mut task, woken) = (pin!(task), Arc::<Woken>::default());
        let waker = Waker::from(woken.clone());
        loop {
            if let Poll::Ready(output) = task.as_mut().poll(&mut Context::from_waker(&waker)) {
                return output;
            }
            woken.0.notified().await;
            self.take().await;
        }
    }
}

#[cfg(test)]
mod tests {
    use std::cell::Cell;
    use std::rc::Rc;

    use futures_util::FutureExt;

    use super::*;

    #[test]
    fn a_crowd_lets_others_go_first_and_those_that_are_stuck_hold_up_nobody() {
        const CROWD: usize = 100 * AT_ONCE;
        actix_rt::System::new().block_on(async {
            let (turns, served) = (Rc::new(Turns::start()), Rc::new(Cell::new(0)));
            let mut stuck = Vec::from_iter((0..2 * AT_ONCE).map(|_| Box::pin(turns.take())));
            assert!(stuck.iter_mut().all(|it| it.now_or_never().is_none()));

            let (go, started) = tokio::sync::watch::channel(());
            let crowd = Vec::from_iter((0..CROWD).map(|_| {
                let (turns, served, mut started) = (turns.clone(), served.clone(), started.clone());
                actix_rt::spawn(async move {
                    turns.drive(started.changed()).await.unwrap();
                    served.set(served.get() + 1);
                })
            }));
            actix_rt::spawn(async {}).await.unwrap();
            go.send(()).unwrap();
            for _ in 0..3 {
                actix_rt::spawn(async {}).await.unwrap();
            }
            assert!(served.get() < CROWD / 10, "{}", served.get());
            futures_util::future::join_all(crowd).await;
            assert_eq!(served.get(), CROWD);
        });
    }
}
