//! Reads a view log and tells what became of each batch. This blocks on the disk.

use std::collections::HashMap;
use std::ops::Range;

use actix_web::web;

use super::problem::{Checked, Problem};
use super::views::{Lag, Record};
use crate::partition::RecordsView;
use crate::record::{Batch, BatchHeader};
use crate::storage::{AbortedTxn, StorageError};
use crate::types::{Offset, ProducerId, TxnResult};

/// Of a larger batch, keys and values are not shown.
const PREVIEWED_BATCH_MAX_BYTES: usize = 4 << 20;
const PREVIEW_MAX_BYTES: usize = 120;

#[derive(Clone, Copy, PartialEq)]
enum Fate {
    /// Written outside any transaction.
    Plain,
    Committed,
    Aborted,
    Open,
    Marker,
}

struct Judge {
    /// In order of offset.
    aborted: HashMap<ProducerId, Vec<AbortedTxn>>,
    open_since: HashMap<ProducerId, Offset>,
}

impl Judge {
    fn new(view: &RecordsView) -> Self {
        let mut aborted: HashMap<_, Vec<_>> = HashMap::new();
        for range in &view.aborted {
            aborted.entry(range.producer_id).or_default().push(*range);
        }
        let open = view.open.iter();
        let open_since = open
            .map(|it| (it.producer_id, it.current_txn_first_offset))
            .collect();
        Self {
            aborted,
            open_since,
        }
    }

    fn fate(&self, header: &BatchHeader) -> Fate {
        let (id, offset) = (header.producer.id, header.base_offset);
        let aborted = self.aborted.get(&id).map_or(&[][..], Vec::as_slice);
        let next_abort = aborted.get(aborted.partition_point(|it| it.last_offset < offset));
        if header.is_control() {
            Fate::Marker
        } else if !header.is_transactional() {
            Fate::Plain
        } else if next_abort.is_some_and(|it| it.first_offset <= offset) {
            Fate::Aborted
        } else if self.open_since.get(&id).is_some_and(|it| *it <= offset) {
            Fate::Open
        } else {
            Fate::Committed
        }
    }
}

/// Runs one of this file's functions away from the listener's thread.
pub async fn read<T: Send + 'static>(
    work: impl FnOnce() -> Result<T, StorageError> + Send + 'static,
) -> Checked<T> {
    let outcome = web::block(work).await.map_err(Problem::unavailable)?;
    outcome.map_err(Problem::unavailable)
}

fn overlap(header: &BatchHeader, offsets: &Range<Offset>) -> Range<Offset> {
    header.base_offset.max(offsets.start)..header.next_offset().min(offsets.end)
}

/// Splits the offsets from `position` to the high watermark, by the headers of at most `batches_max` batches.
pub fn split_lag(
    mut view: RecordsView,
    position: Offset,
    batches_max: usize,
) -> Result<Lag, StorageError> {
    let (judge, offsets) = (Judge::new(&view), view.offsets.clone());
    let mut lag = Lag {
        total: (offsets.end - position).max(0),
        ..Lag::default()
    };
    let mut batches_left = batches_max;
    for cursor in &mut view.cursors {
        let stopped_at = cursor.seek(|_, header| {
            let within = overlap(header, &offsets);
            if header.base_offset >= offsets.end || batches_left == 0 {
                return true;
            }
            batches_left -= usize::from(!within.is_empty());
            *match judge.fate(header) {
                Fate::Marker => &mut lag.markers,
                Fate::Aborted => &mut lag.aborted,
                _ if header.base_offset >= view.last_stable_offset => &mut lag.held_back,
                _ => &mut lag.readable,
            } += (within.end - within.start).clamp(0, header.record_count.max(0).into());
            false
        })?;
        if let Some(header) = stopped_at {
            lag.uncounted = (offsets.end - header.base_offset.max(offsets.start)).max(0);
            break;
        }
    }
    lag.removed =
        lag.total - lag.readable - lag.markers - lag.aborted - lag.held_back - lag.uncounted;
    Ok(lag)
}

pub fn records(mut view: RecordsView) -> Result<Vec<Record>, StorageError> {
    let (judge, offsets) = (Judge::new(&view), view.offsets.clone());
    let mut records = Vec::new();
    for cursor in &mut view.cursors {
        cursor.seek(|_, header| header.last_offset() >= offsets.start)?;
        while let Some(batch) = cursor.next_batch()?
            && batch.header.base_offset < offsets.end
        {
            let within = overlap(&batch.header, &offsets);
            records.extend(records_of(&batch, judge.fate(&batch.header), within));
        }
    }
    Ok(records)
}

fn records_of(batch: &Batch, fate: Fate, offsets: Range<Offset>) -> Vec<Record> {
    let header = &batch.header;
    let name = match (fate, batch.marker()) {
        (Fate::Plain, _) => "plain",
        (Fate::Committed, _) => "committed",
        (Fate::Aborted, _) => "aborted",
        (Fate::Open, _) => "open",
        (Fate::Marker, Some((TxnResult::Abort, _))) => "abort-marker",
        (Fate::Marker, _) => "commit-marker",
    };
    let bare = |offset: i64| Record {
        offset,
        fate: name.into(),
        producer_id: header.has_producer().then_some(header.producer.id.0),
        leader_epoch: header.leader_epoch.0,
        ..Record::default()
    };
    let data = batch.decompress(PREVIEWED_BATCH_MAX_BYTES);
    let Some(data) = data.ok().filter(|_| fate != Fate::Marker) else {
        return (offsets.start.0..offsets.end.0).map(bare).collect();
    };
    let readable = data.records().map_while(Result::ok);
    let wanted = readable.filter(|record| offsets.contains(&record.offset));
    let shown = wanted.map(|record| Record {
        key: record.key.map(preview),
        value: record.value.map(preview),
        ..bare(record.offset.0)
    });
    shown.collect()
}

fn preview(bytes: &[u8]) -> String {
    match bytes.split_at_checked(PREVIEW_MAX_BYTES) {
        Some((start, [_, ..])) => format!("{}…", String::from_utf8_lossy(start)),
        _ => String::from_utf8_lossy(bytes).into(),
    }
}
