//! Runs tasks on one thread, in an order that a seed decides, against a virtual clock.

use std::cell::{Cell, RefCell};
use std::collections::{BTreeMap, HashMap};
use std::pin::Pin;
use std::rc::{Rc, Weak};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::task::{Context, Poll, Wake, Waker};

use foldhash::fast::FixedState;
use futures_util::FutureExt;
use futures_util::future::{LocalBoxFuture, OptionFuture};
use parking_lot::Mutex;
use tokio::sync::oneshot;

use crate::events::set_thread_node;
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
    /// Marks its lines in the log.
    node_id: Option<i32>,
    pace: Cell<Pace>,
    clock: Cell<Clock>,
    /// Set while it is frozen: the tasks that have missed a turn.
    frozen: RefCell<Option<Vec<Waker>>>,
}

/// How a process's clock differs from the true one.
#[derive(Clone, Copy, Debug, Default)]
pub struct Clock {
    pub drift_per_mille: i64,
    /// Only the time of day has it, so no timer that is running notices a jump.
    pub offset_ms: i64,
}

struct Shared {
    start: Timestamp,
    /// The process of the task that is being polled.
    running: RefCell<Option<Rc<Process>>>,
    now: Cell<Timestamp>,
    rng: RefCell<fastrand::Rng>,
    last_id: Cell<u64>,
    turn: Cell<u64>,
    tasks: RefCell<HashMap<u64, Task, FixedState>>,
    woken: Arc<Mutex<Vec<u64>>>,
    timers: RefCell<BTreeMap<TimerKey, oneshot::Sender<()>>>,
}

type TimerKey = (Timestamp, u64);

/// Most timers are limits that are never reached, so one that is dropped is taken out.
struct Timer {
    fired: oneshot::Receiver<()>,
    key: TimerKey,
    shared: Weak<Shared>,
}

impl Future for Timer {
    type Output = ();

    fn poll(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<()> {
        self.fired.poll_unpin(context).map(drop)
    }
}

impl Drop for Timer {
    fn drop(&mut self) {
        if let Some(shared) = self.shared.upgrade() {
            shared.timers.borrow_mut().remove(&self.key);
        }
    }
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
    state: Arc<TaskWaker>,
    /// `None` if it is no part of a broker, and outlives a crash.
    process: Option<Rc<Process>>,
}

struct TaskWaker {
    id: u64,
    is_woken: AtomicBool,
    woken: Arc<Mutex<Vec<u64>>>,
}

impl Wake for TaskWaker {
    fn wake(self: Arc<Self>) {
        self.wake_by_ref();
    }

    fn wake_by_ref(self: &Arc<Self>) {
        if !self.is_woken.swap(true, Relaxed) {
            self.woken.lock().push(self.id);
        }
    }
}

impl Scheduler {
    pub fn new(now: Timestamp, rng: fastrand::Rng) -> Rc<Self> {
        let shared = Rc::new(Shared {
            start: now,
            running: RefCell::default(),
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

    /// It takes turns with this one, but has its own pace and clock, and dies alone.
    pub fn new_process(&self, node_id: i32) -> Rc<Self> {
        let process = Rc::new(Process {
            node_id: Some(node_id),
            ..Default::default()
        });
        let shared = self.shared.clone();
        Rc::new(Self { shared, process })
    }

    /// That of the process whose task is being polled, or else this one.
    pub fn of_running_task(&self) -> Self {
        let running = self.shared.running.borrow().clone();
        Self {
            shared: self.shared.clone(),
            process: running.unwrap_or_else(|| self.process.clone()),
        }
    }

    pub fn fork_rng(&self) -> fastrand::Rng {
        self.shared.rng.borrow_mut().fork()
    }

    pub fn clock(&self) -> &Cell<Clock> {
        &self.process.clock
    }

    /// Since the scheduler was made, by a clock that drifts but never jumps.
    pub fn elapsed_ms(&self) -> i64 {
        let rate = 1000 + self.process.clock.get().drift_per_mille;
        (self.shared.now.get() - self.shared.start) * rate / 1000
    }

    pub fn now(&self) -> Timestamp {
        self.shared.start + self.elapsed_ms() + self.process.clock.get().offset_ms
    }

    /// As SIGSTOP and SIGCONT.
    pub fn set_frozen(&self, is_frozen: bool) {
        let missed = self.process.frozen.replace(is_frozen.then(Vec::new));
        missed.into_iter().flatten().for_each(Waker::wake);
    }

    /// Rises with every step, so it orders what happens within one millisecond.
    pub fn turn(&self) -> u64 {
        self.shared.turn.get()
    }

    pub fn set_pace(&self, pace: Pace) {
        self.process.pace.set(pace);
    }

    /// The node whose task has had the last turn.
    pub fn last_node(&self) -> Option<i32> {
        self.shared.running.borrow().as_ref()?.node_id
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
        let state = Arc::new(TaskWaker {
            id,
            is_woken: false.into(),
            woken: self.shared.woken.clone(),
        });
        let waker = Waker::from(state.clone());
        waker.wake_by_ref();
        let task = Task {
            future,
            waker,
            state,
            process,
        };
        self.shared.tasks.borrow_mut().insert(id, task);
        output
    }

    pub fn sleep_until(&self, time: Timestamp) -> impl Future<Output = ()> + use<> {
        let (clock, start) = (self.process.clock.get(), self.shared.start);
        let own_ms = i128::from(time.0) - i128::from(start.0 + clock.offset_ms);
        let true_ms = -(-own_ms * 1000).div_euclid(i128::from(1000 + clock.drift_per_mille));
        let time = Timestamp((i128::from(start.0) + true_ms).clamp(0, i64::MAX.into()) as i64);
        let ((sender, fired), key) = (oneshot::channel(), (time, self.next_id()));
        self.shared.timers.borrow_mut().insert(key, sender);
        let shared = Rc::downgrade(&self.shared);
        Timer { fired, key, shared }
    }

    /// Polls one of the tasks that are ready. False if none is.
    pub fn step(&self) -> bool {
        let mut woken = self.shared.woken.lock();
        let Some(index) = self.shared.rng.borrow_mut().choice(0..woken.len()) else {
            return false;
        };
        let id = woken.swap_remove(index);
        drop(woken);
        self.shared.turn.set(self.turn() + 1);
        let Some(mut task) = self.shared.tasks.borrow_mut().remove(&id) else {
            return true;
        };
        task.state.is_woken.store(false, Relaxed);
        set_thread_node(task.process.as_ref().and_then(|it| it.node_id));
        self.shared.running.replace(task.process.clone());
        let mut context = Context::from_waker(&task.waker);
        if (task.process.as_ref()).is_some_and(|it| self.stalls(it, &task.waker))
            || task.future.poll_unpin(&mut context).is_pending()
        {
            self.shared.tasks.borrow_mut().insert(id, task);
        }
        true
    }

    /// Whether a task loses this turn. If so, it is woken again later.
    fn stalls(&self, process: &Process, waker: &Waker) -> bool {
        if let Some(missed) = &mut *process.frozen.borrow_mut() {
            missed.push(waker.clone());
            return true;
        }
        let (pace, mut rng) = (process.pace.get(), self.shared.rng.borrow_mut());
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
            self.shared.now.update(|now| now.max(limit));
            return false;
        };
        self.shared.now.update(|now| now.max(timer.key().0));
        let _ = timer.remove().send(());
        true
    }

    pub fn advance(&self, duration_ms: i64) {
        let limit = self.shared.now.get() + duration_ms;
        while self.step() || self.fire_next_timer(limit) {}
    }

    /// Runs only until `output` is there, so a broker may be left in the middle of its work.
    pub fn wait<T>(&self, mut output: oneshot::Receiver<T>) -> T {
        let limit = self.shared.now.get() + PATIENCE_MS;
        loop {
            if let Ok(output) = output.try_recv() {
                return output;
            }
            assert!(self.step() || self.fire_next_timer(limit), "no answer came");
        }
    }

    /// Drops this process's tasks, as its death would.
    pub fn kill(&self) {
        self.set_frozen(false);
        let is_own = |process: &Rc<Process>| Rc::ptr_eq(process, &self.process);
        let mut tasks = self.shared.tasks.borrow_mut();
        let own = tasks.extract_if(|_, task| task.process.as_ref().is_some_and(is_own));
        // What a task wakes as it is dropped must come in the same order on every machine.
        let own = BTreeMap::from_iter(own);
        drop(tasks);
        drop(own);
    }

    /// Drops every task. Tasks hold their scheduler, so nothing is freed without this.
    pub fn clear(&self) {
        // A connection that is dropped starts a task, to tell its other end.
        while !self.shared.tasks.take().is_empty() {}
    }
}
