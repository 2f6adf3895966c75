//! Single requests to other brokers, on connections that are used again.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::rc::Rc;

use tokio::sync::Semaphore;

use super::connection::NodeConnection;
use super::network::Network;

/// To one broker. So many of its shards can be writing for this one at once.
const CONNECTIONS_MAX: usize = 8;

pub(super) struct Pool<N: Network> {
    pub turns: Semaphore,
    pub idle: RefCell<Vec<NodeConnection<N>>>,
}

/// By node id.
pub(super) struct Pools<N: Network>(RefCell<BTreeMap<i32, Rc<Pool<N>>>>);

impl<N: Network> Pools<N> {
    pub fn new() -> Self {
        Self(RefCell::default())
    }

    pub fn of(&self, node_id: i32) -> Rc<Pool<N>> {
        let new = || Pool {
            turns: Semaphore::new(CONNECTIONS_MAX),
            idle: RefCell::default(),
        };
        (self
            .0
            .borrow_mut()
            .entry(node_id)
            .or_insert_with(|| new().into()))
        .clone()
    }
}
