//! What the controller of a quorum needs of the log directories.

use super::Store;
use crate::storage::RaftFile;
use crate::types::Uuid;

impl Store {
    pub fn raft_file(&self) -> RaftFile {
        RaftFile::new(&self.disk, &self.directories[self.metadata_directory].path)
    }

    /// Its own, or the one that formatting will give it.
    pub fn metadata_directory_id(&self) -> Uuid {
        self.directories[self.metadata_directory].id
    }

    /// Whether a broker or a controller of a cluster was the last to run here.
    pub fn was_member(&self) -> bool {
        self.inventory().is_some_and(|it| it.is_member)
            || self.directories.iter().any(|it| it.has_raft_log)
    }
}
