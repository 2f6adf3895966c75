//! The names of the files in a partition's directory.

use std::path::{Path, PathBuf};

use crate::types::Offset;

pub const LOG: &str = "log";
pub const OFFSET_INDEX: &str = "index";
pub const TIME_INDEX: &str = "timeindex";
pub const TXN_INDEX: &str = "txnindex";
pub const INDEXES: [&str; 3] = [OFFSET_INDEX, TIME_INDEX, TXN_INDEX];
pub const SNAPSHOT: &str = "snapshot";
pub const PARTITION_METADATA: &str = "partition.metadata";
pub const LEADER_EPOCHS: &str = "leader-epoch-checkpoint";
/// What a file's name ends in until it is whole and synced.
pub const DRAFT: &str = ".tmp";

/// What a segment's names end in on its way in, and on its way out. `swap.rs` has the steps.
pub const CLEANED: &str = ".cleaned";
pub const SWAP: &str = ".swap";
pub const DELETED: &str = ".deleted";

pub fn path(directory: &Path, offset: Offset, extension: &str) -> PathBuf {
    directory.join(format!("{:020}.{extension}", offset.0))
}

/// The offset and the extension in a name such as `00000000000000000042.log`.
pub fn parse(name: &str) -> Option<(Offset, &str)> {
    let (digits, extension) = name.split_once('.')?;
    let offset = digits.parse().ok().filter(|_| digits.len() == 20)?;
    Some((Offset(offset), extension))
}
