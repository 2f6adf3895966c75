//! Cases that go through the wire format, on a simulated broker.

mod ending;
mod failover;
mod fault_points;
