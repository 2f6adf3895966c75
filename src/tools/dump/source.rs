//! Finds the logs that a path stands for.

use std::fs;
use std::path::{Path, PathBuf};

use crate::storage::{BEHIND_FILE_NAME, read_log_starts};
use crate::types::{Offset, TopicPartition, internal};

/// Files beside a segment that hold no batches.
const OTHER_EXTENSIONS: &[&str] = &[
    "index",
    "timeindex",
    "txnindex",
    "snapshot",
    "metadata",
    "properties",
];

/// Whose records a log holds.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Content {
    Users,
    Transactions,
    Offsets,
    ShareState,
    Metadata,
}

pub struct Segment {
    pub path: PathBuf,
    /// As it was found. What a running broker adds later is left out.
    pub size: u64,
    /// The others are read only for their markers.
    pub is_shown: bool,
}

pub struct Log {
    pub name: String,
    pub content: Content,
    /// Records before it are deleted, though a segment may still hold them.
    pub start: Offset,
    pub segments: Vec<Segment>,
}

#[derive(Debug, thiserror::Error)]
pub enum FindError {
    #[error("{}: {}", .0.display(), .1)]
    Unreadable(PathBuf, std::io::Error),
    #[error("{}: this file holds no batches; name a .log file, or its directory", .0.display())]
    NoBatches(PathBuf),
    #[error("{}: there are no segments here or one level down", .0.display())]
    NoSegments(PathBuf),
}

pub fn find(given: &Path) -> Result<Vec<Log>, FindError> {
    let unreadable = |error| FindError::Unreadable(given.into(), error);
    let path = given.canonicalize().map_err(unreadable)?;
    if !path.is_dir() {
        let log = of_file(&path);
        return log
            .map(|log| vec![log])
            .ok_or_else(|| FindError::NoBatches(given.into()));
    }
    let mut children = list(&path).map_err(unreadable)?;
    if children.iter().any(|child| is_segment(child)) {
        return Ok(of_directory(&path));
    }
    children.sort_by_key(|child| TopicPartition::from_directory_name(&name_of(child)));
    let logs: Vec<_> = children.iter().flat_map(|it| of_directory(it)).collect();
    match logs.is_empty() {
        true => Err(FindError::NoSegments(given.into())),
        false => Ok(logs),
    }
}

/// The journal whose batches the segments may still lack, if it lies beside `logs`.
pub fn journal_ahead_of(logs: &[Log]) -> Option<PathBuf> {
    let segment = &logs.first()?.segments.first()?.path;
    let journal = segment.parent()?.with_file_name(BEHIND_FILE_NAME);
    journal.exists().then_some(journal)
}

fn list(directory: &Path) -> std::io::Result<Vec<PathBuf>> {
    let entries = fs::read_dir(directory)?.map(|entry| Ok(entry?.path()));
    let mut paths = entries.collect::<std::io::Result<Vec<_>>>()?;
    paths.sort();
    Ok(paths)
}

pub fn name_of(path: &Path) -> String {
    (path.file_name().unwrap_or_default().to_string_lossy()).into_owned()
}

fn is_segment(path: &Path) -> bool {
    let name = name_of(path);
    let digits = name.strip_suffix(".log").unwrap_or_default();
    digits.len() == 20 && digits.bytes().all(|byte| byte.is_ascii_digit())
}

fn is_metadata_snapshot(path: &Path) -> bool {
    path.extension().is_some_and(|it| it == "checkpoint")
}

/// `None` for what is not a regular file, or has just been deleted.
fn segment(path: &Path, is_shown: bool) -> Option<Segment> {
    let size = path.metadata().ok().filter(fs::Metadata::is_file)?.len();
    Some(Segment {
        path: path.to_owned(),
        size,
        is_shown,
    })
}

fn log_in(directory: &Path, segments: Vec<Segment>) -> Log {
    let name = name_of(directory);
    let partition = TopicPartition::from_directory_name(&name);
    let content = match partition.as_ref().map(|it| &*it.topic) {
        Some(internal::TRANSACTIONS) => Content::Transactions,
        Some(internal::OFFSETS) => Content::Offsets,
        Some(internal::SHARE_STATE) => Content::ShareState,
        Some(internal::METADATA) => Content::Metadata,
        _ => Content::Users,
    };
    let mut starts = directory.parent().into_iter().flat_map(read_log_starts);
    let start = starts.find(|(named, _)| Some(named) == partition.as_ref());
    Log {
        name,
        content,
        start: start.map_or(Offset(0), |(_, offset)| offset),
        segments,
    }
}

fn of_directory(directory: &Path) -> Vec<Log> {
    let files = match list(directory) {
        Ok(files) => files,
        Err(_) if !directory.is_dir() => return Vec::new(),
        // Opening it as a segment fails too, and is reported in its place.
        Err(_) => {
            let unreadable = Segment {
                path: directory.to_owned(),
                size: 1,
                is_shown: true,
            };
            return vec![log_in(directory, vec![unreadable])];
        }
    };
    let snapshots = files.iter().filter(|it| is_metadata_snapshot(it));
    let mut logs: Vec<_> = snapshots.filter_map(|it| of_file(it)).collect();
    let segments = files.iter().filter(|it| is_segment(it));
    let segments: Vec<_> = segments.filter_map(|it| segment(it, true)).collect();
    if !segments.is_empty() {
        logs.push(log_in(directory, segments));
    }
    logs
}

fn of_file(path: &Path) -> Option<Log> {
    if OTHER_EXTENSIONS.contains(&path.extension()?.to_str()?) {
        return None;
    }
    let (directory, mut segments) = (path.parent()?, vec![segment(path, true)?]);
    if is_metadata_snapshot(path) {
        return Some(Log {
            name: format!("{} snapshot", internal::METADATA),
            content: Content::Metadata,
            start: Offset(0),
            segments,
        });
    }
    if is_segment(path) {
        let files = list(directory).unwrap_or_default();
        let later = files.iter().filter(|it| is_segment(it) && *it > path);
        segments.extend(later.filter_map(|it| segment(it, false)));
    }
    Some(log_in(directory, segments))
}
