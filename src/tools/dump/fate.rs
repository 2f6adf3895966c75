//! What became of each record. Only the log itself is believed, never an index.

use std::collections::HashMap;

use super::scan::Found;
use crate::record::BatchHeader;
use crate::types::{Offset, ProducerId, TxnResult};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, serde::Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Fate {
    Committed,
    Aborted,
    /// No marker has followed yet.
    Open,
    /// Written outside any transaction.
    Plain,
    /// Its marker may have been in a damaged part.
    Unknown,
}

impl Fate {
    pub fn name(self) -> &'static str {
        match self {
            Self::Committed => "committed",
            Self::Aborted => "aborted",
            Self::Open => "open",
            Self::Plain => "plain",
            Self::Unknown => "unknown",
        }
    }
}

/// Every marker of a log. A record's fate is that of its producer's next marker.
#[derive(Default)]
pub struct Markers {
    by_producer: HashMap<ProducerId, Vec<(Offset, TxnResult)>>,
    /// For each damaged part that may have held a marker, the offset after the last sound batch.
    holes: Vec<Offset>,
}

impl Markers {
    pub fn collect(log: impl Iterator<Item = Found>) -> Self {
        let (mut markers, mut next_offset) = (Self::default(), Offset(0));
        for found in log {
            match found {
                Found::Batch(batch) => {
                    let header = batch.header;
                    next_offset = header.next_offset();
                    if let Some((result, _)) = batch.marker() {
                        let own = markers.by_producer.entry(header.producer.id).or_default();
                        own.push((header.base_offset, result));
                    }
                }
                Found::Damage(damage) if damage.may_hide_marker => markers.holes.push(next_offset),
                Found::Damage(_) => {}
            }
        }
        markers
    }

    pub fn fate_of(&self, header: &BatchHeader) -> Fate {
        if !header.is_transactional() {
            return Fate::Plain;
        }
        let offset = header.base_offset;
        let own = (self.by_producer.get(&header.producer.id)).map_or(&[][..], Vec::as_slice);
        let marker = own.get(own.partition_point(|(at, _)| *at < offset));
        let hole = (self.holes).get(self.holes.partition_point(|at| *at <= offset));
        match (marker, hole) {
            (None, Some(_)) => Fate::Unknown,
            (Some((at, _)), Some(hole)) if hole <= at => Fate::Unknown,
            (Some((_, TxnResult::Commit)), _) => Fate::Committed,
            (Some((_, TxnResult::Abort)), _) => Fate::Aborted,
            (None, None) => Fate::Open,
        }
    }
}
