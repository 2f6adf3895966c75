//! What can go wrong below a log.

use std::io;
use std::path::{Path, PathBuf};

use rustix::io::Errno;

use crate::types::{ApiError, ErrorCode};

#[derive(Debug, thiserror::Error)]
pub enum StorageError {
    #[error("cannot {action} {}: {source}", path.display())]
    Io {
        action: &'static str,
        path: PathBuf,
        source: io::Error,
    },
    /// After this the kernel may have dropped the unsynced bytes, so a second try would prove nothing.
    #[error("cannot sync {}: {source}", path.display())]
    Sync { path: PathBuf, source: io::Error },
    #[error("{} is damaged at byte {position}: {cause}", path.display())]
    Damaged {
        path: PathBuf,
        position: u64,
        cause: String,
    },
}

crate::types::serialize_as_text!("{}": StorageError);

impl StorageError {
    /// Whether the machine merely ran out of space or descriptors, and the log is as it was.
    pub fn is_shortage(&self) -> bool {
        let Self::Io { source, .. } = self else {
            return false;
        };
        let shortages = [Errno::NOSPC, Errno::DQUOT, Errno::MFILE, Errno::NFILE];
        Errno::from_io_error(source).is_some_and(|errno| shortages.contains(&errno))
    }

    /// The file that found no space, if that is what went wrong.
    pub(super) fn full_disk_path(&self) -> Option<&Path> {
        let Self::Io { path, source, .. } = self else {
            return None;
        };
        matches!(
            Errno::from_io_error(source),
            Some(Errno::NOSPC | Errno::DQUOT)
        )
        .then_some(path)
    }

    pub fn is_not_found(&self) -> bool {
        matches!(self, Self::Io { source, .. } if source.kind() == io::ErrorKind::NotFound)
    }
}

impl From<&StorageError> for ApiError {
    fn from(error: &StorageError) -> Self {
        ErrorCode::KAFKA_STORAGE_ERROR.because(error.to_string())
    }
}

pub(super) trait During<T> {
    /// Names what was being done, and to which file.
    fn during(self, action: &'static str, path: &Path) -> super::Result<T>;

    fn syncing(self, path: &Path) -> super::Result<T>;
}

impl<T> During<T> for io::Result<T> {
    fn during(self, action: &'static str, path: &Path) -> super::Result<T> {
        self.map_err(|source| StorageError::Io {
            action,
            path: path.to_owned(),
            source,
        })
    }

    fn syncing(self, path: &Path) -> super::Result<T> {
        self.map_err(|source| StorageError::Sync {
            path: path.to_owned(),
            source,
        })
    }
}
