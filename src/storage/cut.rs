//! Ends a segment at its last good batch, when a log is opened.

use std::io::IoSlice;
use std::ops::Range;
use std::path::PathBuf;

use super::disk::{COPY_BYTES, SharedFile};
use super::{Log, Result, StorageError, names};
use crate::types::Offset;

impl Log {
    /// Ends the last segment where it was replayed to, and drops those at `later_bases`. What goes is
    /// kept in files whose names end in `.cut`, unless it is only zeros, as in a preallocated segment.
    pub(super) fn cut(&mut self, damage: &StorageError, later_bases: &[Offset]) -> Result<()> {
        for base in later_bases.iter().rev() {
            let path = names::path(&self.directory, *base, names::LOG);
            self.disk.rename(&path, &self.unused_name(*base))?;
        }
        let active = self.active();
        let (file, kept_bytes) = (active.file.clone(), active.size_bytes);
        let aside = self.disk.file(self.unused_name(self.end_offset));
        let has_copied = copy_sparsely(&file, kept_bytes..self.disk.size(file.path())?, &aside)?;
        let has_kept = has_copied || !later_bases.is_empty();
        if has_kept {
            self.disk.sync(&self.directory)?;
        }
        file.cut_back(kept_bytes)?;
        file.sync()?;
        if has_kept {
            tracing::warn!(
                actor = "recovery",
                event = "log.cut",
                offset = self.end_offset.0,
                "{damage}. No sync on record covers that, so it is taken for a torn write: the \
                 segment now ends at offset {}, and the rest is kept beside it in *.cut files",
                self.end_offset,
            );
        }
        Ok(())
    }

    /// For a last segment that was closed with no sync on record since. A power cut may have brought
    /// back some of a write that was undone, and after a kill it still could.
    pub(super) fn finish_roll(&mut self) -> Result<()> {
        let end = self.end_offset;
        let Some(closed) = self.segments.last_mut() else {
            return Ok(());
        };
        let mut cursor = closed.cursor_near(end)?;
        // Kafka's compaction may have removed the last batch.
        if let Some(last) = cursor.seek(|_, header| header.next_offset() >= end)? {
            let whole_bytes = cursor.position() + last.size_bytes as u64;
            if whole_bytes < closed.size_bytes {
                closed.adopt(whole_bytes);
                let damage = (closed.cursor_at(whole_bytes)).damage("bytes follow its last batch");
                return self.cut(&damage, &[]);
            }
        }
        closed.file.sync()
    }

    fn unused_name(&self, offset: Offset) -> PathBuf {
        let name = |attempt| names::path(&self.directory, offset, &format!("{attempt}.cut"));
        let unused = (1..).map(name).find(|path| self.disk.size(path).is_err());
        unused.expect("the candidates never end")
    }
}

/// Zeros take no space in the copy, and holes no time. Returns false, and makes no file, if that is all.
fn copy_sparsely(file: &SharedFile, bytes: Range<u64>, copy: &SharedFile) -> Result<bool> {
    let (mut next, mut has_copied) = (bytes.start, false);
    while let Some(start) = file.skip_hole(next)?.filter(|it| *it < bytes.end) {
        let read = file.read(start, COPY_BYTES.min(bytes.end - start) as usize)?;
        if read.iter().any(|byte| *byte != 0) {
            copy.append(start - bytes.start, &mut [IoSlice::new(&read)])?;
            has_copied = true;
        }
        next = start + read.len() as u64;
    }
    if has_copied {
        copy.truncate(bytes.end - bytes.start)?;
        copy.sync()?;
    }
    Ok(has_copied)
}
