//! A thread for the partition actors of each log directory. A write to a disk that hangs blocks its
//! thread, and so holds up only the partitions that are on that disk.

use actix_rt::{Arbiter, ArbiterHandle};

use crate::events::{set_thread_node, thread_node};

pub struct DirectoryThreads(Vec<Arbiter>);

impl DirectoryThreads {
    pub fn start(count: usize) -> Self {
        let node = thread_node();
        let start = |_| {
            let arbiter = Arbiter::new();
            arbiter.spawn_fn(move || set_thread_node(node));
            arbiter
        };
        Self((0..count).map(start).collect())
    }

    pub fn of(&self, directory: usize) -> Option<ArbiterHandle> {
        self.0.get(directory).map(Arbiter::handle)
    }
}

/// A broker that shares its process must leave nothing that writes to its directories.
impl Drop for DirectoryThreads {
    fn drop(&mut self) {
        self.0.iter().for_each(|it| _ = it.stop());
        self.0.drain(..).for_each(|it| _ = it.join());
    }
}
