//! Finds batches in a log by offset or by time, and the aborted transactions among them.

use std::ops::Range;

use super::segment::{Segment, Slice};
use super::{AbortedTxn, Cursor, Log, Result};
use crate::record::{Batch, BatchHeader};
use crate::types::{Offset, Timestamp};

/// A batch's segment, its position there, and its header.
type Located<'a> = (&'a Segment, u64, BatchHeader);

impl Log {
    pub(super) fn segments_from(&self, offset: Offset) -> &[Segment] {
        segments_from(&self.segments, offset)
    }

    /// Compaction leaves gaps, so the batch may begin after `offset`, and in a later segment.
    fn locate(&self, offset: Offset) -> Result<Option<Located<'_>>> {
        for segment in self.segments_from(offset) {
            if let Some((position, header)) = segment.locate(offset)? {
                return Ok(Some((segment, position, header)));
            }
        }
        Ok(None)
    }

    /// KafkaJS and kafka-go fetch from their last record for ever if a reply has only batches that
    /// compaction emptied. So such a read begins at the next batch with records, if there is one.
    fn locate_for_read(
        &self,
        offsets: &Range<Offset>,
        max_bytes: usize,
    ) -> Result<Option<Located<'_>>> {
        let found = self.locate(offsets.start)?;
        let Some((own, start, _)) = found.filter(|it| it.2.record_count == 0) else {
            return Ok(found);
        };
        for (index, segment) in self.segments_from(own.base_offset).iter().enumerate() {
            let mut cursor = segment.cursor_at(if index == 0 { start } else { 0 });
            let Some(next) = cursor.seek(|_, header| header.record_count > 0)? else {
                continue;
            };
            let next_end = cursor.position() + next.size_bytes as u64;
            let is_reached = index == 0 && next_end - start <= max_bytes as u64;
            return Ok(match is_reached || next.base_offset >= offsets.end {
                true => found,
                false => Some((segment, cursor.position(), next)),
            });
        }
        Ok(found)
    }

    /// The header of the first batch that ends at or after `offset`.
    pub fn header_at(&self, offset: Offset) -> Result<Option<BatchHeader>> {
        Ok(self.locate(offset)?.map(|(_, _, header)| header))
    }

    /// Up to `max_bytes` from one segment, or the first batch if that is more. `offsets` must end
    /// between two batches. With `aborted`, also lists the aborted transactions that overlap the slice.
    pub fn read(
        &self,
        offsets: Range<Offset>,
        max_bytes: usize,
        aborted: Option<&mut Vec<AbortedTxn>>,
    ) -> Result<Option<Slice>> {
        if offsets.is_empty() {
            return Ok(None);
        }
        let found = self.locate_for_read(&offsets, max_bytes)?;
        self.read_at(found, offsets, max_bytes, aborted)
    }

    /// As `read`, to the log's end. No batch is passed over, since an empty one may be all that is
    /// left of a producer's state.
    pub fn read_for_replica(&self, from: Offset, max_bytes: usize) -> Result<Option<Slice>> {
        match from < self.end_offset {
            true => self.read_at(self.locate(from)?, from..self.end_offset, max_bytes, None),
            false => Ok(None),
        }
    }

    fn read_at(
        &self,
        found: Option<Located<'_>>,
        offsets: Range<Offset>,
        max_bytes: usize,
        aborted: Option<&mut Vec<AbortedTxn>>,
    ) -> Result<Option<Slice>> {
        let Some((segment, start, first)) = found.filter(|it| it.2.base_offset < offsets.end)
        else {
            return Ok(None);
        };
        let later = self.segments_from(segment.base_offset).get(1);
        let segment_end = later.map_or(self.end_offset, |later| later.base_offset);
        let mut end = segment.size_bytes;
        if offsets.end < segment_end {
            end = segment.locate(offsets.end)?.map_or(end, |(at, _)| at);
        }
        let size = ((end - start) as usize).min(max_bytes.max(first.size_bytes));

        if let Some(aborted) = aborted
            && self.has_aborts_from(offsets.start)
        {
            let mut read_until = offsets.end.min(segment_end);
            let cut = start + size as u64;
            if cut < end {
                let unread = segment.cursor_near_byte(cut)?.seek(|at, _| at >= cut)?;
                read_until = unread.map_or(read_until, |header| header.base_offset);
            }
            *aborted = aborted_within(&self.segments, offsets.start..read_until)?;
        }
        Ok(Some(segment.slice(start, size, &first)))
    }

    /// Of the first batch of `slice`, and of the others that it has whole and that begin before `end`.
    pub fn headers_in(&self, slice: &Slice, end: Offset) -> Result<Vec<BatchHeader>> {
        let (mut headers, range) = (Vec::new(), &slice.range);
        let segment = &self.segments_from(slice.first_batch_offset)[0];
        segment.cursor_at(range.position).seek(|position, header| {
            let is_cut = position - range.position + header.size_bytes as u64 > range.size as u64;
            let is_beyond = !headers.is_empty() && (is_cut || header.base_offset >= end);
            headers.extend((!is_beyond).then_some(*header));
            is_beyond
        })?;
        Ok(headers)
    }

    fn has_aborts_from(&self, offset: Offset) -> bool {
        let mut newest_first = self.segments_from(offset).iter().rev();
        let last = newest_first.find_map(|segment| segment.aborts.last());
        last.is_some_and(|aborted| aborted.last_offset >= offset)
    }

    pub fn aborted_within(&self, offsets: Range<Offset>) -> Result<Vec<AbortedTxn>> {
        aborted_within(&self.segments, offsets)
    }

    pub fn max_timestamp(&self) -> Timestamp {
        let segments = self.segments_from(self.start_offset());
        let timestamps = segments.iter().map(Segment::max_timestamp);
        timestamps.max().unwrap_or(Timestamp::NONE)
    }

    /// The first batch that ends at or after `from` and has a record at or after `timestamp`.
    pub fn batch_at_time(&self, timestamp: Timestamp, from: Offset) -> Result<Option<Batch>> {
        let segments = self.segments_from(from).iter();
        for segment in segments.filter(|segment| segment.max_timestamp() >= timestamp) {
            let earlier = segment.times.floor(|entry| entry.timestamp < timestamp)?;
            let start = earlier.map_or(from, |entry| entry.offset.max(from));
            let mut cursor = segment.cursor_near(start)?;
            let found = cursor.seek(|_, header| {
                header.max_timestamp >= timestamp
                    && header.last_offset() >= from
                    && header.record_count > 0
            })?;
            if found.is_some() {
                return cursor.next_batch();
            }
        }
        Ok(None)
    }

    /// A cursor over each segment that has a record after the log's start.
    pub fn cursors(&self) -> Vec<Cursor> {
        let segments = self.segments_from(self.start_offset());
        segments.iter().map(|it| it.cursor_at(0)).collect()
    }

    /// Cursors over the rest of the log, the first at most one index interval before `offset`.
    pub fn cursors_from(&self, offset: Offset) -> Result<Vec<Cursor>> {
        let segments = self.segments_from(offset).iter();
        segments.map(|it| it.cursor_near(offset)).collect()
    }

    /// Cursors over the rest of the log, the first about `distance_bytes` before `offset`.
    pub fn cursors_before(&self, offset: Offset, distance_bytes: u64) -> Result<Vec<Cursor>> {
        let Some((found, position, _)) = self.locate(offset)? else {
            return Ok(Vec::new());
        };
        let mut cursors = Vec::new();
        let mut left = distance_bytes + (found.size_bytes - position);
        let newest_first = self.segments.iter().rev();
        for segment in newest_first.skip_while(|it| it.base_offset > found.base_offset) {
            cursors.push(segment.cursor_near_byte(segment.size_bytes.saturating_sub(left))?);
            left = left.saturating_sub(segment.size_bytes);
            if left == 0 {
                break;
            }
        }
        cursors.reverse();
        Ok(cursors)
    }
}

/// The segments from the one that would hold `offset`.
pub(super) fn segments_from(segments: &[Segment], offset: Offset) -> &[Segment] {
    let after = segments.partition_point(|it| it.base_offset <= offset);
    &segments[after.saturating_sub(1)..]
}

/// The aborted transactions that overlap `offsets`, in the order of their markers.
pub(super) fn aborted_within(
    segments: &[Segment],
    offsets: Range<Offset>,
) -> Result<Vec<AbortedTxn>> {
    let mut found = Vec::new();
    for segment in segments_from(segments, offsets.start) {
        let first = match segment.base_offset < offsets.start {
            true => (segment.aborts).count_before(|it| it.last_offset < offsets.start)?,
            false => 0,
        };
        if !(segment.abort_blocks).search((&segment.aborts, first), &offsets, &mut found)? {
            break;
        }
    }
    Ok(found)
}
