//! Why a log directory cannot be used.

use std::io;
use std::path::PathBuf;

use crate::storage::StorageError;
use crate::storage::identity::IdentityError;
use crate::types::Text;

/// One line that names the setting at fault and the cure.
#[derive(Debug, thiserror::Error)]
#[error("{setting}: {source}")]
pub struct OpenError {
    setting: &'static str,
    source: DirectoryError,
}

#[derive(Debug, thiserror::Error)]
pub(super) enum DirectoryError {
    #[error(transparent)]
    NoAbsolutePath(io::Error),
    #[error(transparent)]
    Unreadable(StorageError),
    #[error("{0}; choose a directory that this user can write to")]
    Unwritable(StorageError),
    #[error("{0} is in use by another broker; stop that one or choose another directory")]
    InUse(PathBuf),
    #[error(transparent)]
    Identity(#[from] IdentityError),
    #[error(
        "{0} holds partitions but no meta.properties; restore that file or choose an empty \
         directory"
    )]
    Unformatted(PathBuf),
    #[error(
        "{path} belongs to cluster {found}, and the directory before it to {expected}; list only \
         one cluster's directories"
    )]
    OtherCluster {
        path: PathBuf,
        found: Text,
        expected: Text,
    },
    #[error(
        "{0} belongs to a member of a cluster; name its controllers in \
         controller.quorum.bootstrap.servers, with process.roles as it was, or choose another directory"
    )]
    OfMember(PathBuf),
    #[error("{name} is in both {one} and {two}; move one of them away")]
    DuplicatePartition {
        name: Text,
        one: PathBuf,
        two: PathBuf,
    },
    #[error("{0} is malformed; restore or remove it")]
    Malformed(PathBuf),
}

impl DirectoryError {
    /// A directory that takes no topics is there for the metadata log alone.
    pub(super) fn with_setting(self, takes_topics: bool) -> OpenError {
        let setting = match takes_topics {
            true => "log.dirs",
            false => "metadata.log.dir",
        };
        OpenError {
            setting,
            source: self,
        }
    }
}
