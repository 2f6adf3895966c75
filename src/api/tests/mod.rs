//! Cases that go through the wire format, on a simulated broker.

mod access;
mod describing;
mod limits;
mod partition_faults;
mod shares;
mod versions;
