//! Where `klamm consume` begins in a partition.

use std::time::{SystemTime, UNIX_EPOCH};

use crate::types::{Offset, Timestamp};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Start {
    At(Offset),
    BeforeEnd(i64),
    Time(Timestamp),
}

impl Start {
    /// In the words of rpk, of kcat and of Kafka.
    pub fn parse(text: &str) -> Result<Self, &'static str> {
        let time = |text: &str| {
            let time = match text.strip_prefix('-') {
                Some(ago) => SystemTime::now().checked_sub(humantime::parse_duration(ago).ok()?)?,
                None if text.len() == "2030-01-31".len() => {
                    humantime::parse_rfc3339_weak(&format!("{text} 00:00:00")).ok()?
                }
                None => humantime::parse_rfc3339_weak(text).ok()?,
            };
            Some(
                time.duration_since(UNIX_EPOCH)
                    .unwrap_or_default()
                    .as_millis() as i64,
            )
        };
        let start = match (text, text.strip_prefix('@').or(text.strip_prefix("s@"))) {
            ("start" | "beginning" | "earliest" | "oldest" | "stored", _) => {
                Some(Self::At(Offset(0)))
            }
            ("end" | "latest" | "newest", _) => Some(Self::BeforeEnd(0)),
            (_, Some(text)) => (text
                .parse()
                .ok()
                .filter(|ms| *ms >= 0)
                .or_else(|| time(text)))
            .map(|ms| Self::Time(Timestamp(ms))),
            (_, None) => text
                .parse()
                .ok()
                .map(|number: i64| match text.starts_with('-') {
                    true => Self::BeforeEnd(number.saturating_neg()),
                    false => Self::At(Offset(number)),
                }),
        };
        start.ok_or("expected start, end, an offset, -N, or @ and a time: -5m, 2030-01-31T12:00:00Z or milliseconds")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_start_may_be_written_in_several_ways() {
        for (text, start) in [
            ("beginning", Some(Start::At(Offset(0)))),
            ("7", Some(Start::At(Offset(7)))),
            ("-7", Some(Start::BeforeEnd(7))),
            ("s@1500", Some(Start::Time(Timestamp(1500)))),
            ("@1970-01-02", Some(Start::Time(Timestamp(86_400_000)))),
            ("@1970-01-01T00:00:02Z", Some(Start::Time(Timestamp(2000)))),
            ("@-1", None),
            ("soon", None),
        ] {
            assert_eq!(Start::parse(text).ok(), start, "{text}");
        }
    }
}
