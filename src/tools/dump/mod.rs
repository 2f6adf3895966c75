//! `klamm dump`: reads logs offline, Klamm's or Kafka's. It opens files for reading alone, and takes
//! no lock, so it is safe beside a running broker.
//!
//! A log is read twice: once for its markers, which decide each record's fate, and once to show it.

mod fate;
mod line;
mod scan;
mod source;
#[cfg(test)]
mod tests;
mod text;

use std::io;

pub use fate::Fate;
pub use line::Line;
pub use source::{FindError, Log, find, journal_ahead_of};

use self::fate::Markers;
use self::line::{Body, Data, Summary};
use self::scan::{Found, Scan};
use self::source::{Content, Segment, name_of};
use crate::protocol::DecodeError;
use crate::record::{Batch, Record};

const DECOMPRESSED_MAX_BYTES: usize = 1 << 30;

impl Log {
    pub fn is_empty(&self) -> bool {
        self.segments.iter().all(|segment| segment.size == 0)
    }

    fn scans(&self) -> impl Iterator<Item = (&Segment, Scan<'_>)> {
        let numbered = (1..).zip(&self.segments);
        numbered.map(|(number, it)| (it, Scan::new(it, number == self.segments.len())))
    }

    /// Fails only if `emit` does. Damage is a line like any other.
    pub fn walk(&self, emit: &mut dyn FnMut(Line<'_>) -> io::Result<()>) -> io::Result<()> {
        let everything = self.scans().flat_map(|(_, scan)| scan);
        let markers = Markers::collect(everything.map(|(_, found)| found));
        let log_start_offset = self.start;
        emit(Line::Log { log_start_offset })?;
        let mut walk = Walk {
            content: self.content,
            markers,
            emit,
            summary: Summary::default(),
        };
        for (segment, scan) in self.scans().filter(|(segment, _)| segment.is_shown) {
            walk.segment(segment, scan)?;
        }
        (walk.emit)(Line::Summary(&walk.summary))
    }
}

struct Walk<'a> {
    content: Content,
    markers: Markers,
    emit: &'a mut dyn FnMut(Line<'_>) -> io::Result<()>,
    summary: Summary,
}

impl Walk<'_> {
    fn segment(&mut self, segment: &Segment, scan: Scan<'_>) -> io::Result<()> {
        let (file, size_bytes) = (&name_of(&segment.path), segment.size);
        (self.emit)(Line::Segment { file, size_bytes })?;
        for (position, found) in scan {
            let (size_bytes, problems) = match found {
                Found::Batch(it) => (it.header.size_bytes as u64, self.batch(position, &it)?),
                Found::Damage(damage) => (damage.size, vec![damage.problem]),
            };
            for problem in &problems {
                self.summary.damaged += 1;
                (self.emit)(Line::Damage {
                    file,
                    position,
                    size_bytes,
                    problem,
                })?;
            }
        }
        Ok(())
    }

    /// Returns what is wrong with the batch, though its checksum is right.
    fn batch(&mut self, position: u64, batch: &Batch) -> io::Result<Vec<String>> {
        let (header, mut problems) = (batch.header, Vec::new());
        // The checksum does not cover the offset.
        let expected = self.summary.next_offset.replace(header.next_offset());
        if let Some(expected) = expected.filter(|expected| header.base_offset < *expected) {
            let (before, after) = (expected - 1, header.base_offset);
            problems.push(format!("offset {after} follows offset {before}"));
        }
        if let Some((result, coordinator_epoch)) = batch.marker() {
            self.summary.markers += 1;
            (self.emit)(Line::Marker {
                offset: header.base_offset,
                position,
                timestamp: header.max_timestamp,
                result,
                producer_id: header.producer.id,
                producer_epoch: header.producer.epoch,
                coordinator_epoch,
            })?;
            return Ok(problems);
        }
        let compression = header.compression().ok();
        (self.emit)(Line::Batch {
            base_offset: header.base_offset,
            last_offset: header.last_offset(),
            position,
            size_bytes: header.size_bytes,
            max_timestamp: header.max_timestamp,
            compression: compression
                .map_or("unknown".into(), |it| format!("{it:?}").to_lowercase()),
            producer_id: header.producer.id,
            producer_epoch: header.producer.epoch,
            base_sequence: header.base_sequence,
            transactional: header.is_transactional(),
        })?;
        self.records(batch, &mut problems)?;
        Ok(problems)
    }

    fn records(&mut self, batch: &Batch, problems: &mut Vec<String>) -> io::Result<()> {
        let fate = self.markers.fate_of(&batch.header);
        let data = batch.decompress(DECOMPRESSED_MAX_BYTES);
        problems.extend(data.as_ref().err().map(ToString::to_string));
        for record in data.iter().flat_map(|data| data.records()) {
            let Ok(record) = record.map_err(|error| problems.push(error.to_string())) else {
                break;
            };
            let (offset, timestamp) = (record.offset, record.timestamp);
            let decoded = decode(self.content, batch.header.is_control(), &record);
            let decoded = decoded.unwrap_or_else(|problem| {
                problems.push(format!("the record at offset {offset}: {problem}"));
                None
            });
            *self.summary.records.entry(fate).or_default() += 1;
            if fate == Fate::Open {
                self.summary.first_open_offset.get_or_insert(offset);
            }
            (self.emit)(Line::Record {
                offset,
                timestamp,
                fate,
                body: decoded.unwrap_or_else(|| raw(&record)),
            })?;
        }
        Ok(())
    }
}

/// `None` for a user's record, and for an internal one of a type that Klamm does not know.
fn decode(
    content: Content,
    is_control: bool,
    record: &Record<'_>,
) -> Result<Option<Body<'static>>, DecodeError> {
    let described = match (content, is_control) {
        (Content::Metadata, true) => crate::metadata::describe_control(record),
        (Content::Metadata, false) => crate::metadata::describe(record),
        (Content::Transactions, false) => {
            crate::coordinator::transaction::describe(record).map(Some)
        }
        (Content::Offsets, false) => crate::coordinator::group::describe(record),
        (Content::ShareState, false) => crate::coordinator::share::describe(record),
        _ => Ok(None),
    };
    Ok(described?.map(|(kind, fields)| Body::Decoded { kind, fields }))
}

fn raw<'a>(record: &Record<'a>) -> Body<'a> {
    let headers = record.header_pairs();
    Body::Raw {
        key: Data(record.key),
        value: Data(record.value),
        headers: headers.map(|pair| pair.map(Data)).collect(),
    }
}
