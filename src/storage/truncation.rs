//! Changes a follower's log by other means than an append. No sync or task may be running, and the
//! log must then be opened again, which rebuilds its indexes and producer state.

use super::{Log, Result, Store, names};
use crate::types::Offset;

impl Log {
    /// Durably removes the batch that holds `offset`, and all later ones.
    ///
    /// A crash or an error in here leaves a log that ends somewhere between its old end and its new.
    pub fn truncate(mut self, offset: Offset, store: &Store) -> Result<()> {
        // From here on the log must stand without the journal, which would bring the batches back.
        self.sync_job().run()?;
        self.progress.recovery_point.set(self.end_offset);
        store.forget_journaled(&[self.id])?;

        let index = self.segments.len() - self.segments_from(offset).len();
        let last = &self.segments[index];
        let kept_bytes = last.locate(offset)?.map_or(last.size_bytes, |it| it.0);
        let mut end = last.base_offset;
        let mut cursor = last.cursor_near_byte(kept_bytes.saturating_sub(1))?;
        cursor.seek(|position, header| {
            if position < kept_bytes {
                end = header.next_offset();
            }
            position >= kept_bytes
        })?;

        // First goes whatever says that the log reaches further, or it would count as damaged.
        let progress = &self.progress;
        for checkpointed in [
            &progress.recovery_point,
            &progress.log_start,
            &progress.cleaned,
            &progress.high_watermark,
        ] {
            checkpointed.set(checkpointed.get().min(end));
        }
        store.checkpoint()?;
        let directory = self.disk.directory(&self.directory)?;
        for name in self.disk.list(&self.directory)? {
            if names::parse(&name).is_some_and(|it| it.1 == names::SNAPSHOT && it.0 > end) {
                self.disk.remove_file(&self.directory.join(name))?;
            }
        }
        directory.sync()?;

        // Newest first and each durably, so that a power cut leaves no hole in the log.
        for segment in self.segments[index + 1..].iter().rev() {
            segment.file.remove()?;
            directory.sync()?;
        }
        last.file.cut_back(kept_bytes)?;
        last.file.sync()
    }

    /// Durably removes every batch and all producer state. Whatever interrupts it, the log keeps its end.
    pub fn clear(mut self, store: &Store) -> Result<()> {
        let end = self.end_offset;
        self.sync_job().run()?;
        self.progress.recovery_point.set(end);
        store.forget_journaled(&[self.id])?;
        (self.disk).write(&names::path(&self.directory, end, names::LOG), &[])?;

        // First goes what was derived from the batches, since only they show that this is unfinished.
        let directory = self.disk.directory(&self.directory)?;
        for name in self.disk.list(&self.directory)? {
            let is_snapshot = names::parse(&name).is_some_and(|it| it.1 == names::SNAPSHOT);
            if is_snapshot || name == names::LEADER_EPOCHS {
                self.disk.remove_file(&self.directory.join(name))?;
            }
        }
        directory.sync()?;
        for segment in self.segments.iter().filter(|it| it.base_offset < end) {
            segment.file.remove()?;
            directory.sync()?;
        }
        Ok(())
    }

    /// Whether a batch that ends at `offset` can follow. An index counts from its segment's start in
    /// 32 bits, and compaction can leave a wider gap than that.
    pub fn can_reach(&self, offset: Offset) -> bool {
        offset - self.end_offset <= i32::MAX.into()
    }

    /// Starts a segment at `offset`, which is beyond the log's end.
    pub fn skip_to(mut self, offset: Offset, store: &Store) -> Result<()> {
        self.sync_job().run()?;
        (self.disk).write(&names::path(&self.directory, offset, names::LOG), &[])?;
        self.disk.sync(&self.directory)?;
        // Otherwise recovery would take the gap for a lost tail.
        self.progress.recovery_point.set(offset);
        store.checkpoint()
    }
}
