//! Tells a disk that is missing from one that is new, and a partition that is lost from one whose
//! directory a crash kept from being made.

use std::path::{Path, PathBuf};

use super::inventory::Listed;
use super::{LogDirectory, Store, metadata_partition};
use crate::storage::{Result, identity};
use crate::types::{Offset, PartitionId, TopicPartition, Uuid};

/// An operator makes this file, and one start uses it up. A setting would also excuse the next loss.
pub const ACCEPT_LOSS: &str = "klamm.accept-loss";
const NAMED_MAX: usize = 20;

/// A partition that the metadata log knows.
pub struct Expected {
    pub name: TopicPartition,
    pub id: PartitionId,
    /// The offset of the batch that created it, or `NONE` if a snapshot has it.
    pub created_at: Offset,
    /// Only Kafka records this.
    pub directory_id: Option<Uuid>,
}

#[derive(Debug, thiserror::Error)]
#[error(
    "{missing}, and held {held}. Mount or restore what is missing, and list it. If it is lost for \
     good, create the empty file {} to start without it",
    consent.display()
)]
pub struct Loss {
    missing: String,
    held: String,
    consent: PathBuf,
}

impl Store {
    /// `expected` is in order of name, and may be left empty if each partition has a directory.
    pub fn check_for_loss(&self, expected: &[Expected]) -> Result<(), Loss> {
        let Some(loss) = self.find_loss(expected) else {
            return Ok(());
        };
        if !self.directories.iter().any(|it| it.accepts_loss) {
            return Err(loss);
        }
        let Loss { missing, held, .. } = loss;
        tracing::warn!(
            actor = "storage",
            event = "storage.lost",
            "{missing}, and held {held}. The broker starts without that, as {ACCEPT_LOSS} asks"
        );
        Ok(())
    }

    /// Uses up the operator's consent.
    pub fn end_accepting_loss(&self) -> Result<()> {
        for directory in self.directories.iter().filter(|it| it.accepts_loss) {
            self.disk.remove_file(&directory.path.join(ACCEPT_LOSS))?;
            self.disk.sync(&directory.path)?;
        }
        Ok(())
    }

    pub fn has_directory_for(&self, partition: &TopicPartition) -> bool {
        self.partitions.lock().contains_key(partition)
    }

    fn find_loss(&self, expected: &[Expected]) -> Option<Loss> {
        let listed = self
            .inventory()
            .iter()
            .flat_map(|it| &it.directories)
            .collect::<Vec<_>>();
        let is_gone = |listed: &&Listed| !self.directories.iter().any(|it| listed.is(it));
        let gone = Vec::from_iter(listed.into_iter().filter(is_gone));
        let absent = expected
            .iter()
            .filter(|it| !self.has_directory_for(&it.name));
        let absent = Vec::from_iter(absent);
        let mut elsewhere = absent.iter().filter_map(|it| it.directory_id);
        let elsewhere = elsewhere.find(|id| !self.has_directory_with(*id));

        let mut held = Vec::new();
        if self.lacks_metadata_log() {
            held.push("the metadata log, without which no topic is known".to_owned());
        }
        // Its partitions may have been moved out after a power cut.
        if absent.is_empty() && gone.iter().any(|it| it.has_journal) {
            held.push("the journal, which may have the only copy of recent writes".to_owned());
        }
        let is_unexplained =
            || !self.is_member && self.inventory().is_none() && self.once_existed(expected);
        if !absent.is_empty() && (!gone.is_empty() || elsewhere.is_some() || is_unexplained()) {
            held.push(enumerate(&absent));
        }
        let formatted = self.directories.iter().find(|it| it.identity.is_some());
        let home = &formatted.unwrap_or(&self.directories[0]).path;
        (!held.is_empty()).then(|| Loss {
            missing: self.describe_missing(&gone, elsewhere),
            held: held.join(", and "),
            consent: home.join(ACCEPT_LOSS),
        })
    }

    fn has_directory_with(&self, id: Uuid) -> bool {
        let mut identities = self.directories.iter().flat_map(|it| &it.identity);
        identities.any(|it| it.directory_id == Some(id))
    }

    fn unformatted(&self) -> impl Iterator<Item = &LogDirectory> {
        self.directories.iter().filter(|it| it.identity.is_none())
    }

    fn lacks_metadata_log(&self) -> bool {
        let is_left_out = self.directories[self.metadata_directory].identity.is_none()
            && self.unformatted().count() < self.directories.len();
        !self.is_member
            && !self.has_directory_for(&metadata_partition())
            && (is_left_out || self.inventory().is_some() || !self.partitions.lock().is_empty())
    }

    /// Without an inventory: whether a partition with no directory seems to have had one elsewhere.
    fn once_existed(&self, expected: &[Expected]) -> bool {
        let has_unformatted = self.unformatted().next().is_some();
        let metadata = self.partitions.lock().get(&metadata_partition()).cloned();
        let checkpointed = metadata.map_or(Offset(0), |it| it.progress.recovery_point.get());
        // Directories are made in the order of their records, and within one commit of their names.
        let mut newest_made = Offset::NONE;
        expected.iter().rev().any(|it| {
            if self.has_directory_for(&it.name) {
                let found = identity::read_topic_id(&self.disk, &self.place(&it.name).0);
                if found.is_ok_and(|found| found == Some(it.id.topic)) {
                    newest_made = newest_made.max(it.created_at);
                }
                return false;
            }
            let was_made = has_unformatted
                || it.created_at < checkpointed
                || it.created_at <= newest_made
                || !self.backlog.lock().of(it.id).is_empty();
            // A directory that is here knows it, so it was removed on its own.
            was_made && it.directory_id.is_none() && !self.is_checkpointed(&it.name)
        })
    }

    fn describe_missing(&self, gone: &[&Listed], elsewhere: Option<Uuid>) -> String {
        let describe = |path: &Path| {
            let state = match self.directories.iter().find(|it| it.path == path) {
                None => "is no longer listed",
                Some(found) if found.identity.is_none() => "is empty or missing",
                Some(_) => "has been formatted anew",
            };
            format!("{} {state}", path.display())
        };
        let mut parts = Vec::from_iter(gone.iter().map(|it| describe(it.path.as_ref())));
        if parts.is_empty() {
            parts.extend(self.unformatted().map(|it| describe(&it.path)));
        }
        let inventory = self.inventory().map_or(&[][..], |it| &it.directories);
        match (elsewhere, inventory.iter().find(|it| it.has_metadata_log)) {
            _ if !parts.is_empty() => parts.join(" and "),
            (Some(id), _) => format!("the directory with directory.id={id} is not listed"),
            (None, Some(home)) => format!("{}/{} is missing", home.path, metadata_partition()),
            (None, None) => "a directory seems to be left out".to_owned(),
        }
    }
}

/// Users' topics come before the internal ones, whose partitions are many.
fn enumerate(partitions: &[&Expected]) -> String {
    let mut names = Vec::from_iter(partitions.iter().map(|it| it.name.to_string()));
    names.sort_by_key(|name| name.starts_with("__"));
    let more = names.split_off(NAMED_MAX.min(names.len())).len();
    match more {
        0 => names.join(", "),
        _ => format!("{} and {more} more partitions", names.join(", ")),
    }
}
