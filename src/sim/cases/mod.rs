//! Protocol behaviour, tested through the wire format on a simulated broker.

mod access;
mod bad_disk;
mod compound_faults;
mod describing;
mod directories;
mod ending;
mod faults;
mod full_disk;
mod groups;
mod journal;
mod limits;
mod logs;
mod metadata_log;
pub mod offsets;
mod producing;
mod reading;
mod recovery;
mod settings;
mod topics;
mod versions;
