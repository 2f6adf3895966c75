//! A dump's lines as people read them.

use std::fmt::{self, Display, Formatter, Write};
use std::time::{Duration, UNIX_EPOCH};

use serde_json::Value;

use super::line::{Body, Data, Line, Summary};
use crate::events::escape;
use crate::types::{Offset, Producer, ProducerId, Timestamp};

const SHOWN_MAX_BYTES: usize = 200;
/// The end of the year 9999, after which a date has no standard form.
const DATE_MAX_MS: u64 = 253_402_300_799_999;

impl Line<'_> {
    pub fn to_text(&self, log: &str) -> String {
        escape(match self {
            Self::Log { .. } => format!("{log}{self}"),
            _ => self.to_string(),
        })
    }
}

impl Display for Line<'_> {
    fn fmt(&self, out: &mut Formatter<'_>) -> fmt::Result {
        match *self {
            Self::Log { log_start_offset } => match log_start_offset {
                Offset(0) => Ok(()),
                start => write!(out, " (records before offset {start} are deleted)"),
            },
            Self::Segment { file, size_bytes } => write!(out, "  {file}, {size_bytes} bytes"),
            Self::Batch {
                position,
                size_bytes,
                max_timestamp,
                ref compression,
                producer_id,
                producer_epoch,
                base_sequence,
                ..
            } => {
                write!(out, "    batch at byte {position}, {size_bytes} bytes")?;
                if compression != "none" {
                    write!(out, " of {compression}")?;
                }
                write!(out, ", {}", Date(max_timestamp))?;
                let producer = Producer::new(producer_id, producer_epoch);
                match producer_id {
                    ProducerId::NONE => Ok(()),
                    _ => write!(out, ", {producer} sequence {base_sequence}"),
                }
            }
            Self::Record {
                offset,
                fate,
                ref body,
                ..
            } => write!(out, "    {offset:>6}  {:<9}  {body}", fate.name()),
            Self::Marker {
                offset,
                timestamp,
                result,
                producer_id,
                producer_epoch,
                coordinator_epoch,
                ..
            } => write!(
                out,
                "    {offset:>6}  {result:<9}  marker of {}, coordinator epoch \
                 {coordinator_epoch}, {}",
                Producer::new(producer_id, producer_epoch),
                Date(timestamp)
            ),
            Self::Damage {
                file,
                position,
                size_bytes,
                problem,
            } => write!(
                out,
                "    DAMAGE at byte {position} of {file}, {size_bytes} bytes: {problem}"
            ),
            Self::Summary(summary) => write!(out, "  {summary}"),
        }
    }
}

impl Display for Summary {
    fn fmt(&self, out: &mut Formatter<'_>) -> fmt::Result {
        let counts = self.records.iter();
        let counts: Vec<_> = counts
            .map(|(fate, n)| format!("{n} {}", fate.name()))
            .collect();
        match counts.is_empty() {
            true => out.write_str("no records")?,
            false => write!(out, "records: {}", counts.join(", "))?,
        }
        for (name, count) in [("markers", self.markers), ("damaged parts", self.damaged)] {
            if count > 0 {
                write!(out, "; {name}: {count}")?;
            }
        }
        (self.first_open_offset).map_or(Ok(()), |offset| {
            write!(out, "; read_committed stops at offset {offset}")
        })
    }
}

impl Display for Body<'_> {
    fn fmt(&self, out: &mut Formatter<'_>) -> fmt::Result {
        match self {
            Self::Raw {
                key,
                value,
                headers,
            } => {
                write!(out, "key {key}, value {value}")?;
                (headers.iter()).try_for_each(|[key, value]| write!(out, ", header {key}={value}"))
            }
            Self::Decoded { kind, fields } if *kind == "Transaction" => transaction(out, fields),
            Self::Decoded { kind, fields } => {
                out.write_str(kind)?;
                let mut fields = fields.as_object().into_iter().flatten();
                fields.try_for_each(|(name, value)| write!(out, " {name}={value}"))
            }
        }
    }
}

/// The log that people come to read gets a short form; JSON has every field.
fn transaction(out: &mut Formatter<'_>, fields: &Value) -> fmt::Result {
    write!(out, "{}", fields["transactional_id"])?;
    let Some(state) = fields["state"].as_str() else {
        return out.write_str(" is forgotten");
    };
    let (id, epoch) = (&fields["producer_id"], &fields["producer_epoch"]);
    write!(out, " {state}, producer {id} epoch {epoch}")?;
    let items = |list: &Value| list.as_array().cloned().unwrap_or_default();
    for topic in items(&fields["transaction_partitions"]) {
        let name = topic["topic"].as_str().unwrap_or_default();
        (items(&topic["partition_ids"]).iter()).try_for_each(|it| write!(out, ", {name}-{it}"))?;
    }
    Ok(())
}

impl Display for Data<'_> {
    fn fmt(&self, out: &mut Formatter<'_>) -> fmt::Result {
        let Some(bytes) = self.0 else {
            return out.write_str("null");
        };
        out.write_char('"')?;
        for chunk in bytes[..bytes.len().min(SHOWN_MAX_BYTES)].utf8_chunks() {
            for character in chunk.valid().chars() {
                match character {
                    '"' | '\\' | '\n' | '\r' | '\t' => character.escape_default().fmt(out)?,
                    _ if character.is_ascii_control() => write!(out, "\\x{:02x}", character as u8)?,
                    _ => out.write_char(character)?,
                }
            }
            (chunk.invalid().iter()).try_for_each(|byte| write!(out, "\\x{byte:02x}"))?;
        }
        out.write_char('"')?;
        match bytes.len() {
            ..=SHOWN_MAX_BYTES => Ok(()),
            size => write!(out, "… ({size} bytes)"),
        }
    }
}

struct Date(Timestamp);

impl Display for Date {
    fn fmt(&self, out: &mut Formatter<'_>) -> fmt::Result {
        match u64::try_from(self.0.0) {
            Ok(ms @ ..=DATE_MAX_MS) => {
                humantime::format_rfc3339_millis(UNIX_EPOCH + Duration::from_millis(ms)).fmt(out)
            }
            _ => write!(out, "timestamp {}", self.0),
        }
    }
}
