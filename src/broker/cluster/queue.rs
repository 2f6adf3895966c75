//! Work that waits for the task which sends it. What gathers during one request shares the next.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use tokio::sync::Notify;

/// Bounds a request, and the time for which its peer is busy with it.
const BATCH_MAX: usize = 1000;

pub struct Queue<T> {
    items: RefCell<Vec<T>>,
    filled: Notify,
}

impl<T> Default for Queue<T> {
    fn default() -> Self {
        Self {
            items: RefCell::default(),
            filled: Notify::new(),
        }
    }
}

impl<T> Queue<T> {
    pub fn push(&self, item: T) {
        self.items.borrow_mut().push(item);
        self.filled.notify_one();
    }

    pub async fn until_filled(&self) {
        while self.items.borrow().is_empty() {
            self.filled.notified().await;
        }
    }

    pub fn take_all(&self) -> Vec<T> {
        self.items.take()
    }

    /// `gather` runs once there is an item.
    ///
    /// A reply tells its results apart by `key`, so of two items with one key the later waits.
    pub async fn next_batch<K: Ord>(
        &self,
        gather: impl Future<Output = ()>,
        key: impl Fn(&T) -> K,
    ) -> Vec<T> {
        self.until_filled().await;
        gather.await;
        let mut keys = BTreeSet::new();
        let fits = |item: &mut T| keys.len() < BATCH_MAX && keys.insert(key(item));
        self.items.borrow_mut().extract_if(.., fits).collect()
    }
}

/// One for each broker, by node id.
pub struct Queues<T>(RefCell<BTreeMap<i32, Rc<Queue<T>>>>);

impl<T> Default for Queues<T> {
    fn default() -> Self {
        Self(RefCell::default())
    }
}

impl<T> Queues<T> {
    /// `serve` starts the task for a broker's queue, when that is first used.
    pub fn push(&self, node_id: i32, item: T, serve: impl FnOnce(Rc<Queue<T>>)) {
        let mut queues = self.0.borrow_mut();
        let queue = queues.entry(node_id).or_insert_with(|| {
            let queue = Rc::<Queue<T>>::default();
            serve(queue.clone());
            queue
        });
        queue.push(item);
    }
}
