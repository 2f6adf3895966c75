//! Runs tasks on one thread, in an order that a seed decides, against a virtual clock.

use std::cell::{Cell, RefCell};
use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;
use std::sync::Arc;
use std::task::{Context, Wake, Waker};

use futures_util::FutureExt;
use futures_util::future::LocalBoxFuture;
use parking_lot::Mutex;
use tokio::sync::oneshot;

use crate::types::Timestamp;

pub struct Scheduler {
    now: Cell<Timestamp>,
    rng: RefCell<fastrand::Rng>,
    last_id: Cell<u64>,
    tasks: RefCell<BTreeMap<u64, (LocalBoxFuture<'static, ()>, Waker)>>,
    woken: Arc<Mutex<BTreeSet<u64>>>,
    timers: RefCell<BTreeMap<(Timestamp, u64), oneshot::Sender<()>>>,
}

struct TaskWaker(u64, Arc<Mutex<BTreeSet<u64>>>);

impl Wake for TaskWaker {
    fn wake(self: Arc<Self>) {
        self.1.lock().insert(self.0);
    }
}

impl Scheduler {
    pub fn new(now: Timestamp, rng: fastrand::Rng) -> Rc<Self> {
        Rc::new(Self {
            now: now.into(),
            rng: rng.into(),
            last_id: Cell::new(0),
            tasks: RefCell::default(),
            woken: Arc::default(),
            timers: RefCell::default(),
        })
    }

    pub fn now(&self) -> Timestamp {
        self.now.get()
    }

    fn next_id(&self) -> u64 {
        self.last_id.set(self.last_id.get() + 1);
        self.last_id.get()
    }

    /// The task runs whether or not its output is awaited.
    pub fn spawn<T: 'static>(
        &self,
        task: impl Future<Output = T> + 'static,
    ) -> oneshot::Receiver<T> {
        let (sender, output) = oneshot::channel();
        let task = task.map(|output| drop(sender.send(output))).boxed_local();
        let id = self.next_id();
        let waker = Waker::from(Arc::new(TaskWaker(id, self.woken.clone())));
        waker.wake_by_ref();
        self.tasks.borrow_mut().insert(id, (task, waker));
        output
    }

    pub fn sleep_until(&self, time: Timestamp) -> impl Future<Output = ()> + use<> {
        let (sender, fired) = oneshot::channel();
        self.timers
            .borrow_mut()
            .insert((time, self.next_id()), sender);
        fired.map(drop)
    }

    /// Polls one of the tasks that are ready. False if none is.
    pub fn step(&self) -> bool {
        let mut woken = self.woken.lock();
        let Some(id) = self.rng.borrow_mut().choice(woken.iter().copied()) else {
            return false;
        };
        woken.remove(&id);
        drop(woken);
        let task = self.tasks.borrow_mut().remove(&id);
        if let Some((mut task, waker)) = task
            && task
                .poll_unpin(&mut Context::from_waker(&waker))
                .is_pending()
        {
            self.tasks.borrow_mut().insert(id, (task, waker));
        }
        true
    }

    /// Moves the clock to the next timer and fires it, or to `limit` if that comes first, and says which.
    pub fn fire_next_timer(&self, limit: Timestamp) -> bool {
        let mut timers = self.timers.borrow_mut();
        let Some(timer) = timers.first_entry().filter(|it| it.key().0 <= limit) else {
            self.now.set(self.now().max(limit));
            return false;
        };
        self.now.set(self.now().max(timer.key().0));
        let _ = timer.remove().send(());
        true
    }

    /// Drops every task, as the death of the process would.
    pub fn kill(&self) {
        drop(self.tasks.take());
    }
}
