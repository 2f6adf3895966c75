//! Whole processes on the simulator, with the default timeouts. Times are virtual.

mod failover;
mod founding;
mod log;
mod voters;

use crate::sim::nodes::{LONG_MS, Nodes, combined};
