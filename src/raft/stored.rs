//! What the file of a Raft log holds, and how its frames add up to that.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use bytes::Bytes;

use super::codec::{self, Malformed};
use super::types::{
    Checkpoint, Entry, LogId, Membership, Snapshot, SnapshotMeta, StoredMembership, Vote,
};
use crate::protocol::messages::raft::{self as wire, Replica, ReplicaKey};
use crate::protocol::{Layout, Reader, Wire, Writer, wire};
use crate::storage::{RaftFile, StorageError};
use crate::types::Text;

const VERSION: i16 = 1;

wire! {
    /// The first frame. Each later one is a list of changes.
    pub struct Start {
        version: i16,
        cluster_id: Text,
        key: ReplicaKey,
        snapshot: wire::Snapshot,
        change: Change,
    }

    pub struct Change {
        vote: wire::Vote,
        committed_id: wire::LogId,
        /// The entries after this one are replaced.
        previous_id: wire::LogId,
        entries: Vec<wire::Entry>,
    }
}

#[derive(Debug, thiserror::Error)]
pub enum StoredError {
    #[error(transparent)]
    Storage(StorageError),
    #[error(
        "{0}; restore nothing, but remove that file. This controller then copies the log from the \
         others, if a majority of them still has it"
    )]
    Damaged(String),
    #[error("a newer release wrote {0}; start that one")]
    Newer(PathBuf),
}

impl From<StorageError> for StoredError {
    fn from(error: StorageError) -> Self {
        match error {
            StorageError::Damaged { .. } => Self::Damaged(error.to_string()),
            _ => Self::Storage(error),
        }
    }
}

pub struct Stored {
    pub cluster_id: Text,
    pub key: ReplicaKey,
    pub(super) vote: Vote,
    /// It is written only along with something else, so it may be behind.
    pub(super) committed_id: Option<LogId>,
    pub(super) snapshot: Option<Snapshot>,
    /// In memory, some that the snapshot covers are kept too.
    pub(super) entries: BTreeMap<u64, Entry>,
    pub(super) purged_id: Option<LogId>,
}

impl Stored {
    /// For a controller that joins a quorum.
    pub fn empty(cluster_id: Text, key: ReplicaKey) -> Self {
        Self {
            cluster_id,
            key,
            vote: Vote::new(0, key),
            committed_id: None,
            snapshot: None,
            entries: BTreeMap::new(),
            purged_id: None,
        }
    }

    /// For the first voter of a new quorum. Its first term lies above every epoch of `checkpoint`.
    pub fn first(
        cluster_id: Text,
        key: ReplicaKey,
        replicas: Vec<Replica>,
        checkpoint: Checkpoint,
    ) -> Self {
        let term = checkpoint.id.epoch.0.max(0);
        let id = Some(LogId::new_term_index(term, 0));
        let replicas = BTreeMap::from_iter(replicas.into_iter().map(|it| (it.key, it)));
        let membership = Membership::new(vec![BTreeSet::from([key])], replicas);
        let membership = membership.expect("the first voter is one of the replicas");
        let meta = SnapshotMeta {
            last_log_id: id,
            last_membership: StoredMembership::new(id, membership),
        };
        let snapshot = checkpoint;
        Self {
            vote: Vote::new(term, key),
            snapshot: Some(Snapshot { meta, snapshot }),
            purged_id: id,
            ..Self::empty(cluster_id, key)
        }
    }

    /// `None` if there is no such file.
    pub fn recover(file: &mut RaftFile) -> Result<Option<Self>, StoredError> {
        let Some(frames) = file.recover()? else {
            return Ok(None);
        };
        if !frames[0].starts_with(&VERSION.to_be_bytes()) {
            return Err(StoredError::Newer(file.path()));
        }
        let damaged =
            |error| StoredError::Damaged(format!("in {}, {error}", file.path().display()));
        Self::replay(&frames).map(Some).map_err(damaged)
    }

    fn replay(frames: &[Bytes]) -> Result<Self, Malformed> {
        let start: Start = decode(&frames[0])?;
        let mut stored = Self::empty(start.cluster_id, start.key);
        if start.snapshot != wire::Snapshot::default() {
            let vote = codec::read_vote(&start.change.vote)?;
            stored.snapshot = Some(codec::read_snapshot(start.snapshot, &vote)?);
            stored.purged_id = stored.snapshot_id();
        }
        stored.apply(start.change)?;
        for frame in &frames[1..] {
            let changes: Vec<Change> = decode(frame)?;
            changes.into_iter().try_for_each(|it| stored.apply(it))?;
        }
        // A commit can be known before the entries up to it are in the file.
        let is_here =
            |id: &LogId| (stored.entries.get(&id.index)).is_some_and(|it| it.log_id == *id);
        stored.committed_id = stored.committed_id.filter(is_here).or(stored.purged_id);
        Ok(stored)
    }

    fn apply(&mut self, change: Change) -> Result<(), Malformed> {
        self.vote = codec::read_vote(&change.vote)?;
        self.committed_id = codec::read_id(&change.committed_id)?;
        let previous_id = codec::read_id(&change.previous_id)?;
        self.truncate_after(previous_id);
        if !change.entries.is_empty() && previous_id != self.last_id() {
            return Err(Malformed("the order of the entries"));
        }
        let entries = codec::read_entries(change.entries, previous_id, &self.vote)?;
        (self.entries).extend(entries.into_iter().map(|it| (it.log_id.index, it)));
        Ok(())
    }

    pub(super) fn snapshot_id(&self) -> Option<LogId> {
        self.snapshot.as_ref()?.meta.last_log_id
    }

    pub(super) fn last_id(&self) -> Option<LogId> {
        let last = self.entries.last_key_value().map(|(_, it)| it.log_id);
        last.or(self.purged_id)
    }

    pub(super) fn truncate_after(&mut self, id: Option<LogId>) {
        self.entries.split_off(&next_index(id));
    }

    /// What brings a file that is right up to `previous_id` up to date.
    pub(super) fn change_after(&self, previous_id: Option<LogId>) -> Change {
        let entries = self.entries.range(next_index(previous_id)..);
        Change {
            vote: codec::write_vote(&self.vote),
            committed_id: codec::write_id(self.committed_id),
            previous_id: codec::write_id(previous_id),
            entries: entries.map(|(_, it)| codec::write_entry(it)).collect(),
        }
    }

    /// All of it, as the first frame of a file.
    pub fn first_frame(&self) -> Bytes {
        let snapshot = self.snapshot.as_ref().map(codec::write_snapshot);
        encode(&Start {
            version: VERSION,
            cluster_id: self.cluster_id.clone(),
            key: self.key,
            snapshot: snapshot.unwrap_or_default(),
            change: self.change_after(self.snapshot_id()),
        })
    }
}

pub(super) fn next_index(id: Option<LogId>) -> u64 {
    id.map_or(0, |it| it.index + 1)
}

pub(super) fn encode(value: &impl Wire) -> Bytes {
    let mut writer = Writer::new(Layout::new(0, 0));
    writer.write(value);
    writer.into_plain_bytes()
}

fn decode<T: Wire>(frame: &Bytes) -> Result<T, Malformed> {
    let mut reader = Reader::new(frame.clone(), Layout::new(0, 0), usize::MAX);
    reader.read().or(Err(Malformed("a frame")))
}
