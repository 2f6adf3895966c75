//! Cases that go through the wire format, on a simulated broker.

mod bad_disk;
mod compound_faults;
mod directories;
mod full_disk;
mod journal;
mod logs;
mod recovery;
