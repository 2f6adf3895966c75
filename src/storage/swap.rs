//! Puts one cleaned segment in the place of several old ones, by Kafka's steps and file names.
//!
//! | Files | After a crash |
//! | --- | --- |
//! | Some `.cleaned` | The old segments stand, and the new one is discarded |
//! | A `.log.swap`, and no `.cleaned` | The new segment replaces those that begin within it |
//! | Only indexes as `.swap` | They belong to the new segment, which is in place |
//! | `.deleted` | They are removed |

use std::collections::BTreeSet;
use std::path::Path;
use std::sync::Arc;

use super::disk::Directory;
use super::names::{self, CLEANED, DELETED, SWAP};
use super::segment::Segment;
use super::{Cursor, Disk, Result};
use crate::types::Offset;

/// The files of `new` are synced and end in `.cleaned`. Afterwards those of `old` end in `.deleted`.
/// Readers of either follow the renames.
///
/// A power cut may keep any of the changes since the directory's last sync, hence one for each step.
/// Recovery cannot tell that `new` replaces the segments past `new_end`, of which nothing was kept.
/// They go oldest first, so that no record outlives the marker or tombstone that follows it.
pub fn swap(new: &Segment, new_end: Offset, old: &[Segment], directory: &Directory) -> Result<()> {
    let (within, past) = old.split_at(old.partition_point(|it| it.base_offset < new_end));
    let mut steps = vec![
        (new.files().to_vec(), SWAP),
        (within.iter().flat_map(Segment::files).collect(), DELETED),
    ];
    steps.extend(past.iter().map(|it| (it.files().to_vec(), DELETED)));
    steps.extend([(vec![&new.file], ""), (new.index_files().to_vec(), "")]);
    directory.sync()?;
    for (files, suffix) in steps {
        files.iter().try_for_each(|file| file.set_suffix(suffix))?;
        directory.sync()?;
    }
    Ok(())
}

/// Finishes or discards what a crash interrupted, and returns the names of the directory's files.
/// A crash in here is survived in the same way.
pub fn recover(disk: &Arc<Disk>, directory: &Path) -> Result<Vec<String>> {
    let listing = disk.list(directory)?;
    let files: BTreeSet<_> = listing.iter().filter_map(|it| names::parse(it)).collect();
    let with_suffix = |suffix: &'static str| {
        let files = files.iter();
        files.filter_map(move |(base, kind)| Some((*base, kind.strip_suffix(suffix)?)))
    };
    if [CLEANED, SWAP, DELETED].map(|it| with_suffix(it).count()) == [0; 3] {
        return Ok(listing);
    }
    let path =
        |base, kind: &str, suffix: &str| names::path(directory, base, &[kind, suffix].concat());

    // Kafka may split a segment in several, which count only once all of them are renamed.
    let unfinished_from = with_suffix(CLEANED).map(|(base, _)| base).min();
    let (whole, discarded): (Vec<_>, Vec<_>) = with_suffix(SWAP).partition(|&(base, kind)| {
        let has_new_log = files.contains(&(base, "log.swap"));
        unfinished_from.is_none_or(|from| base < from)
            && (has_new_log || !files.contains(&(base, kind)))
    });
    let (logs, indexes): (Vec<_>, Vec<_>) = whole.iter().partition(|(_, it)| *it == names::LOG);

    let mut doomed: Vec<_> = (discarded.iter().map(|&(at, it)| path(at, it, SWAP))).collect();
    for &(base, kind) in &logs {
        let end = end_of(disk, &path(base, kind, SWAP))?.max(base + 1);
        let within = files.range((base, "")..(end, ""));
        let is_replaced = |(at, kind): &&(Offset, &str)| {
            *kind == names::LOG
                || names::INDEXES.contains(kind)
                || *kind == names::SNAPSHOT && *at > base
        };
        doomed.extend(within.filter(is_replaced).map(|&(at, it)| path(at, it, "")));
    }
    doomed.iter().try_for_each(|path| disk.remove_file(path))?;
    disk.sync(directory)?;
    for step in [logs, indexes] {
        for (base, kind) in step {
            disk.rename(&path(base, kind, SWAP), &path(base, kind, ""))?;
        }
        disk.sync(directory)?;
    }
    for suffix in [CLEANED, DELETED] {
        with_suffix(suffix).try_for_each(|(at, it)| disk.remove_file(&path(at, it, suffix)))?;
    }
    disk.sync(directory)?;
    disk.list(directory)
}

/// Verifies every batch, since the segments that the file replaces are about to go.
fn end_of(disk: &Arc<Disk>, path: &Path) -> Result<Offset> {
    let mut cursor = Cursor::new(disk.file(path.to_owned()), 0..disk.size(path)?);
    let mut end = Offset(0);
    while let Some(batch) = cursor.next_batch()? {
        end = batch.header.next_offset();
    }
    Ok(end)
}
