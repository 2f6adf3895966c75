//! What a dump says, one line at a time. The JSON form is these types; `text.rs` has the other.

use std::collections::BTreeMap;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde::{Serialize, Serializer};
use serde_json::{Value, json};

use super::Fate;
use crate::events::escape;
use crate::types::{Offset, ProducerEpoch, ProducerId, Timestamp, TxnResult};

#[derive(Serialize)]
#[serde(tag = "type", rename_all = "lowercase")]
pub enum Line<'a> {
    Log {
        log_start_offset: Offset,
    },
    Segment {
        file: &'a str,
        size_bytes: u64,
    },
    Batch {
        base_offset: Offset,
        last_offset: Offset,
        position: u64,
        size_bytes: usize,
        max_timestamp: Timestamp,
        compression: String,
        producer_id: ProducerId,
        producer_epoch: ProducerEpoch,
        base_sequence: i32,
        transactional: bool,
    },
    Record {
        offset: Offset,
        timestamp: Timestamp,
        fate: Fate,
        #[serde(flatten)]
        body: Body<'a>,
    },
    Marker {
        offset: Offset,
        position: u64,
        timestamp: Timestamp,
        result: TxnResult,
        producer_id: ProducerId,
        producer_epoch: ProducerEpoch,
        coordinator_epoch: i32,
    },
    Damage {
        file: &'a str,
        position: u64,
        size_bytes: u64,
        problem: &'a str,
    },
    Summary(&'a Summary),
}

#[derive(Serialize)]
#[serde(untagged)]
pub enum Body<'a> {
    Raw {
        key: Data<'a>,
        value: Data<'a>,
        headers: Vec<[Data<'a>; 2]>,
    },
    /// A record of an internal log.
    Decoded { kind: &'static str, fields: Value },
}

#[derive(Default, Serialize)]
pub struct Summary {
    pub records: BTreeMap<Fate, u64>,
    pub markers: u64,
    pub damaged: u64,
    /// Where the first open transaction begins, which is the last stable offset.
    pub first_open_offset: Option<Offset>,
    pub next_offset: Option<Offset>,
}

/// A key or a value. In JSON it is null, a string, or `{"base64": …}` if it is not UTF-8.
#[derive(Clone, Copy)]
pub struct Data<'a>(pub Option<&'a [u8]>);

impl Serialize for Data<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self.0.map(|bytes| (bytes, str::from_utf8(bytes))) {
            None => serializer.serialize_none(),
            Some((_, Ok(text))) => serializer.serialize_str(text),
            Some((bytes, _)) => json!({"base64": STANDARD.encode(bytes)}).serialize(serializer),
        }
    }
}

impl Line<'_> {
    pub fn to_json(&self, log: &str) -> String {
        let mut object = json!(self);
        object["log"] = log.into();
        escape(object.to_string())
    }
}
