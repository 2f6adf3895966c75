//! Logs on disk, in Kafka's own format.
//!
//! Only `.log` files hold facts. A producer snapshot at offset N is written after the log and its
//! indexes are synced up to N, so it covers them, and recovery replays from the newest one.

mod abort_blocks;
mod checkpoint;
mod cleaner;
mod cursor;
mod cut;
mod disk;
mod epochs;
mod error;
mod file_system;
mod identity;
mod index;
mod journal;
mod log;
#[cfg(any(test, fuzzing))]
mod memory;
mod metadata_log;
mod names;
mod raft_file;
mod reading;
mod recovery;
mod reserve;
mod retention;
mod segment;
mod snapshot;
mod store;
mod swap;
mod sync;
mod task;
#[cfg(test)]
mod tests;
mod truncation;

pub use checkpoint::read_log_starts;
pub use cleaner::{CleanerConfig, Cleaning, LogToClean};
pub use cursor::Cursor;
pub use disk::Disk;
pub use error::StorageError;
pub use file_system::OsFileSystem;
#[cfg(any(test, fuzzing))]
pub use file_system::{Access, FileSystem};
pub use index::AbortedTxn;
pub use journal::BEHIND_FILE_NAME;
pub use log::Log;
#[cfg(test)]
pub use memory::DiskFault;
#[cfg(any(test, fuzzing))]
pub use memory::MemoryFileSystem;
pub use metadata_log::MetadataLog;
pub use raft_file::RaftFile;
pub use recovery::Replayer;
pub use retention::Removal;
pub use segment::Slice;
pub use snapshot::ProducerEntry;
pub use store::{DirectoryDescription, Expected, Loss, OpenError, Store};
pub use sync::SyncJob;
pub use task::{LogTask, LogTaskError};

type Result<T, E = StorageError> = std::result::Result<T, E>;
