//! Leader epochs. Each batch carries its own, so an epoch's start is stored by its first write.
//!
//! Compaction can remove that batch, so a lone broker's log gets `leader-epoch-checkpoint` when it
//! first rolls; Kafka adds the epochs of a last segment by itself. A member of a cluster is asked
//! about epochs with every fetch, and keeps them from the start.

use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use super::{Disk, Log, Result, checkpoint, names};
use crate::record::BatchHeader;
use crate::types::{LeaderEpoch, Offset};

type Epochs = Vec<(LeaderEpoch, Offset)>;

/// What a sync is to write.
pub struct EpochsFile {
    path: PathBuf,
    text: String,
    is_written: AtomicBool,
}

impl EpochsFile {
    /// A shortage leaves it to a later sync, since retention may be waiting for this one.
    pub fn write(&self, disk: &Disk) -> Result<()> {
        match disk.put(&self.path, self.text.as_bytes()) {
            Err(error) if error.is_shortage() => Ok(()),
            written => written.map(|()| self.is_written.store(true, Relaxed)),
        }
    }

    pub fn is_written(&self) -> bool {
        self.is_written.load(Relaxed)
    }
}

impl Log {
    /// The last epoch up to `asked` that has a batch, and where it ends.
    pub fn end_of_epoch(&self, asked: LeaderEpoch) -> Result<(LeaderEpoch, Offset)> {
        let Some(epochs) = &self.epochs else {
            return self.search_end_of_epoch(asked);
        };
        let written = &epochs[..epochs.partition_point(|it| it.1 < self.end_offset)];
        let (up_to, later) = written.split_at(written.partition_point(|it| it.0 <= asked));
        let end = later.first().map_or(self.end_offset, |it| it.1);
        Ok(match up_to.last().filter(|_| end > self.start_offset()) {
            Some((epoch, _)) => (*epoch, end),
            None => (asked, end.max(self.start_offset())),
        })
    }

    /// The epoch in which the log ends. `NONE` if it shows no record.
    pub fn last_epoch(&self) -> Result<LeaderEpoch> {
        let end = self.end_offset;
        Ok(match &self.epochs {
            _ if self.start_offset() == end => None,
            Some(epochs) => epochs.iter().rfind(|it| it.1 < end).map(|it| it.0),
            None => self.header_at(end - 1)?.map(|it| it.leader_epoch),
        }
        .unwrap_or(LeaderEpoch::NONE))
    }

    /// Epochs only rise along a log.
    fn search_end_of_epoch(&self, asked: LeaderEpoch) -> Result<(LeaderEpoch, Offset)> {
        let (mut low, mut high, mut epoch) = (self.start_offset(), self.end_offset, asked);
        while low < high {
            let middle = low + (high - low) / 2;
            match self.header_at(middle)? {
                Some(header) if header.leader_epoch <= asked => {
                    (low, epoch) = (header.next_offset(), header.leader_epoch);
                }
                _ => high = middle,
            }
        }
        Ok((epoch, low))
    }

    /// From now on the file is kept. If it disagrees with the log, the next sync mends it.
    pub(super) fn track_epochs(&mut self) -> Result<()> {
        if self.epochs.is_some() {
            return Ok(());
        }
        let bytes = self.disk.read(&self.directory.join(names::LEADER_EPOCHS))?;
        let found = (bytes.as_ref()).and_then(|it| decode(&String::from_utf8_lossy(it)));
        let mut epochs = found.clone().unwrap_or_default();
        epochs.retain(|(_, start)| *start <= self.end_offset);
        // A crash may have kept the file from following a truncation.
        while let Some(&(epoch, start)) = epochs.last()
            && (self.header_at(start)?).is_some_and(|it| it.leader_epoch < epoch)
        {
            epochs.pop();
        }

        let newest = self
            .header_at(self.end_offset - 1)?
            .map(|it| it.leader_epoch);
        loop {
            let known = epochs.last().map_or(LeaderEpoch::NONE, |it| it.0);
            if newest.is_some_and(|it| it <= known) {
                break;
            }
            let next = self.header_at(self.search_end_of_epoch(known)?.1)?;
            match next.filter(|it| it.leader_epoch > known) {
                Some(header) => begin(&mut epochs, &header),
                None => break,
            }
        }
        if found.as_ref() != Some(&epochs) && (bytes.is_some() || self.size_bytes() > 0) {
            self.owe_epochs(&epochs);
            self.owed.is_urgent = true;
        }
        self.epochs = Some(epochs);
        Ok(())
    }

    /// The file follows with the sync of that batch. Until then recovery finds the epoch in the log.
    pub(super) fn note_epoch(&mut self, appended: &BatchHeader) {
        let is_new = |it: &mut Epochs| it.last().is_none_or(|it| it.0 != appended.leader_epoch);
        if let Some(mut epochs) = self.epochs.take_if(is_new) {
            begin(&mut epochs, appended);
            self.owe_epochs(&epochs);
            self.epochs = Some(epochs);
        }
    }

    fn owe_epochs(&mut self, epochs: &Epochs) {
        let lines = epochs
            .iter()
            .map(|(epoch, start)| format!("{epoch} {start}"));
        self.owed.epochs = Some(Arc::new(EpochsFile {
            path: self.directory.join(names::LEADER_EPOCHS),
            text: checkpoint::encode_lines(lines),
            is_written: AtomicBool::new(false),
        }));
        self.owed.cover_directory(self.directory.clone());
    }
}

/// Kafka needs both numbers to rise, so an epoch in which nothing was written gives way.
fn begin(epochs: &mut Epochs, first: &BatchHeader) {
    epochs.retain(|&(epoch, start)| epoch <= first.leader_epoch && start < first.base_offset);
    if epochs.last().is_none_or(|it| it.0 < first.leader_epoch) {
        epochs.push((first.leader_epoch, first.base_offset));
    }
}

fn decode(text: &str) -> Option<Epochs> {
    checkpoint::decode_lines(text, |line| {
        let (epoch, start) = line.split_once(' ')?;
        Some((
            LeaderEpoch(epoch.parse().ok()?),
            Offset(start.parse().ok()?),
        ))
    })
}
