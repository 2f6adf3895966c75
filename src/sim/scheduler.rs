//! Runs tasks on one thread, in an order that a seed decides, against a virtual clock.

use std::cell::{Cell, RefCell};
use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;
use std::sync::Arc;
use std::task::{Context, Wake, Waker};

use futures_util::FutureExt;
use futures_util::future::{LocalBoxFuture, OptionFuture};
use parking_lot::Mutex;
use tokio::sync::oneshot;

use crate::types::Timestamp;

/// A request that takes longer than this, in virtual time, is stuck.
const PATIENCE_MS: i64 = 600_000;

/// One process's hold on the scheduler.
pub struct Scheduler {
    shared: Rc<Shared>,
    process: Rc<Process>,
}

#[derive(Default)]
struct Process {
    pace: Cell<Pace>,
}

struct Shared {
    now: Cell<Timestamp>,
    rng: RefCell<fastrand::Rng>,
    last_id: Cell<u64>,
    turn: Cell<u64>,
    tasks: RefCell<BTreeMap<u64, Task>>,
    woken: Arc<Mutex<BTreeSet<u64>>>,
    timers: RefCell<BTreeMap<(Timestamp, u64), oneshot::Sender<()>>>,
}

/// How slow the broker's machine is. By default nothing takes any time.
#[derive(Clone, Copy, Debug, Default)]
pub struct Pace {
    /// The longest that a sync, or other work on a pool, takes.
    pub work_max_ms: i64,
    /// The share of the broker's turns that are put off, as when a thread loses its core.
    pub stall_percent: u8,
    pub stall_max_ms: i64,
}

struct Task {
    future: LocalBoxFuture<'static, ()>,
    waker: Waker,
    /// `None` if it is no part of a broker, and outlives a crash.
    process: Option<Rc<Process>>,
}

struct TaskWaker(u64, Arc<Mutex<BTreeSet<u64>>>);

impl Wake for TaskWaker {
    fn wake(self: Arc<Self>) {
        self.1.lock().insert(self.0);
    }
}

impl Scheduler {
    pub fn new(now: Timestamp, rng: fastrand::Rng) -> Rc<Self> {
        let shared = Rc::new(Shared {
            now: now.into(),
            rng: rng.into(),
            last_id: Cell::new(0),
            turn: Cell::new(0),
            tasks: RefCell::default(),
            woken: Arc::default(),
            timers: RefCell::default(),
        });
        let process = Rc::default();
        Rc::new(Self { shared, process })
    }

    /// It has the same clock and takes turns with this one, but has its own pace and dies alone.
    pub fn new_process(&self) -> Rc<Self> {
        let (shared, process) = (self.shared.clone(), Rc::default());
        Rc::new(Self { shared, process })
    }

    pub fn now(&self) -> Timestamp {
        self.shared.now.get()
    }

    /// Rises with every step, so it orders what happens within one millisecond.
    pub fn turn(&self) -> u64 {
        self.shared.turn.get()
    }

    pub fn set_pace(&self, pace: Pace) {
        self.process.pace.set(pace);
    }

    /// Lets the time pass that one piece of slow work takes.
    pub fn work(&self) -> impl Future + use<> {
        let max_ms = Some(self.process.pace.get().work_max_ms).filter(|it| *it > 0);
        let done = max_ms.map(|max_ms| self.now() + self.shared.rng.borrow_mut().i64(0..=max_ms));
        OptionFuture::from(done.map(|time| self.sleep_until(time)))
    }

    fn next_id(&self) -> u64 {
        self.shared.last_id.set(self.shared.last_id.get() + 1);
        self.shared.last_id.get()
    }

    /// The task runs whether or not its output is awaited.
    pub fn spawn<T: 'static>(
        &self,
        task: impl Future<Output = T> + 'static,
    ) -> oneshot::Receiver<T> {
        self.add(task, Some(self.process.clone()))
    }

    /// For a client, which `kill` spares.
    pub fn spawn_outside<T: 'static>(
        &self,
        task: impl Future<Output = T> + 'static,
    ) -> oneshot::Receiver<T> {
        self.add(task, None)
    }

    fn add<T: 'static>(
        &self,
        task: impl Future<Output = T> + 'static,
        process: Option<Rc<Process>>,
    ) -> oneshot::Receiver<T> {
        let (sender, output) = oneshot::channel();
        let future = task.map(|output| drop(sender.send(output))).boxed_local();
        let id = self.next_id();
        let waker = Waker::from(Arc::new(TaskWaker(id, self.shared.woken.clone())));
        waker.wake_by_ref();
        let task = Task {
            future,
            waker,
            process,
        };
        self.shared.tasks.borrow_mut().insert(id, task);
        output
    }

    pub fn sleep_until(&self, time: Timestamp) -> impl Future<Output = ()> + use<> {
        let (sender, fired) = oneshot::channel();
        self.shared
            .timers
            .borrow_mut()
            .insert((time, self.next_id()), sender);
        fired.map(drop)
    }

    /// Polls one of the tasks that are ready. False if none is.
    pub fn step(&self) -> bool {
        let mut woken = self.shared.woken.lock();
        let Some(id) = self.shared.rng.borrow_mut().choice(woken.iter().copied()) else {
            return false;
        };
        woken.remove(&id);
        drop(woken);
        self.shared.turn.set(self.turn() + 1);
        let Some(mut task) = self.shared.tasks.borrow_mut().remove(&id) else {
            return true;
        };
        let mut context = Context::from_waker(&task.waker);
        if (task.process.as_ref()).is_some_and(|it| self.stalls(it.pace.get(), &task.waker))
            || task.future.poll_unpin(&mut context).is_pending()
        {
            self.shared.tasks.borrow_mut().insert(id, task);
        }
        true
    }

    /// Whether a task loses this turn. If so, it is woken again later.
    fn stalls(&self, pace: Pace, waker: &Waker) -> bool {
        let mut rng = self.shared.rng.borrow_mut();
        let stalls = pace.stall_percent > 0 && rng.u8(..100) < pace.stall_percent;
        if stalls {
            let over = self.sleep_until(self.now() + rng.i64(0..=pace.stall_max_ms));
            let waker = waker.clone();
            self.spawn_outside(over.map(|()| waker.wake()));
        }
        stalls
    }

    /// Moves the clock to the next timer and fires it, or to `limit` if that comes first, and says which.
    pub fn fire_next_timer(&self, limit: Timestamp) -> bool {
        let mut timers = self.shared.timers.borrow_mut();
        let Some(timer) = timers.first_entry().filter(|it| it.key().0 <= limit) else {
            self.shared.now.set(self.now().max(limit));
            return false;
        };
        self.shared.now.set(self.now().max(timer.key().0));
        let _ = timer.remove().send(());
        true
    }

    pub fn advance(&self, duration_ms: i64) {
        let limit = self.now() + duration_ms;
        while self.step() || self.fire_next_timer(limit) {}
    }

    /// Runs only until `output` is there, so a broker may be left in the middle of its work.
    pub fn wait<T>(&self, mut output: oneshot::Receiver<T>) -> T {
        let limit = self.now() + PATIENCE_MS;
        loop {
            if let Ok(output) = output.try_recv() {
                return output;
            }
            assert!(self.step() || self.fire_next_timer(limit), "no answer came");
        }
    }

    /// Drops this process's tasks, as its death would.
    pub fn kill(&self) {
        let mut tasks = self.shared.tasks.take();
        let is_own = |process: &Rc<Process>| Rc::ptr_eq(process, &self.process);
        tasks.retain(|_, task| !task.process.as_ref().is_some_and(is_own));
        self.shared.tasks.borrow_mut().append(&mut tasks);
    }

    /// Drops every task. Tasks hold their scheduler, so nothing is freed without this.
    pub fn clear(&self) {
        drop(self.shared.tasks.take());
    }
}
