//! A watch channel that wakes its receivers in the order in which they began to wait. tokio's picks
//! an order at random, so a seed would not repeat a run.

use std::cell::{Cell, Ref, RefCell};
use std::rc::Rc;

use openraft::async_runtime::watch::{self as traits, RecvError, SendError};
use tokio::sync::Notify;

pub struct Watch;

struct Shared<T> {
    value: RefCell<T>,
    version: Cell<u64>,
    sender_count: Cell<usize>,
    changed: Notify,
}

pub struct Sender<T>(Rc<Shared<T>>);

pub struct Receiver<T> {
    shared: Rc<Shared<T>>,
    seen_version: u64,
}

impl traits::Watch for Watch {
    type Sender<T> = Sender<T>;
    type Receiver<T> = Receiver<T>;
    type Ref<'a, T: 'a> = Ref<'a, T>;

    fn channel<T>(value: T) -> (Sender<T>, Receiver<T>) {
        let sender = Sender(Rc::new(Shared {
            value: value.into(),
            version: Cell::new(0),
            sender_count: Cell::new(1),
            changed: Notify::new(),
        }));
        let receiver = traits::WatchSender::subscribe(&sender);
        (sender, receiver)
    }
}

impl<T> Clone for Sender<T> {
    fn clone(&self) -> Self {
        self.0.sender_count.update(|it| it + 1);
        Self(self.0.clone())
    }
}

impl<T> Drop for Sender<T> {
    fn drop(&mut self) {
        self.0.sender_count.update(|it| it - 1);
        self.0.changed.notify_waiters();
    }
}

impl<T> traits::WatchSender<Watch, T> for Sender<T> {
    fn send(&self, value: T) -> Result<(), SendError<T>> {
        if Rc::strong_count(&self.0) == self.0.sender_count.get() {
            return Err(SendError(value));
        }
        self.send_if_modified(|it| {
            *it = value;
            true
        });
        Ok(())
    }

    fn send_if_modified<F: FnOnce(&mut T) -> bool>(&self, modify: F) -> bool {
        let is_modified = modify(&mut self.0.value.borrow_mut());
        if is_modified {
            self.0.version.update(|it| it + 1);
            self.0.changed.notify_waiters();
        }
        is_modified
    }

    fn borrow_watched(&self) -> Ref<'_, T> {
        self.0.value.borrow()
    }

    fn subscribe(&self) -> Receiver<T> {
        Receiver {
            shared: self.0.clone(),
            seen_version: self.0.version.get(),
        }
    }
}

impl<T> Clone for Receiver<T> {
    fn clone(&self) -> Self {
        Self {
            shared: self.shared.clone(),
            seen_version: self.seen_version,
        }
    }
}

impl<T> traits::WatchReceiver<Watch, T> for Receiver<T> {
    async fn changed(&mut self) -> Result<(), RecvError> {
        while self.shared.version.get() == self.seen_version {
            if self.shared.sender_count.get() == 0 {
                return Err(RecvError(()));
            }
            self.shared.changed.notified().await;
        }
        self.seen_version = self.shared.version.get();
        Ok(())
    }

    fn borrow_watched(&self) -> Ref<'_, T> {
        self.shared.value.borrow()
    }

    fn borrow_and_update(&mut self) -> Ref<'_, T> {
        self.seen_version = self.shared.version.get();
        self.shared.value.borrow()
    }
}
