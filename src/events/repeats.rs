//! Keeps the lines that a client can cause without end, such as refusals, from flooding the log.

use std::collections::BTreeMap;
use std::hash::{DefaultHasher, Hasher};
use std::time::{Duration, Instant};

const PERIOD: Duration = Duration::from_secs(10);
/// In one period, of the lines that differ only in their numbers.
const ALIKE_MAX: u32 = 10;
/// In one period, of all the lines of one event.
const EVENT_MAX: u32 = 200;
/// The last words of the events that are limited.
const LIMITED: [&str; 6] = [
    ".closed",
    ".denied",
    ".duplicate",
    ".failed",
    ".refused",
    ".shortage",
];

pub fn is_limited(event: &str) -> bool {
    LIMITED.iter().any(|ending| event.ends_with(ending))
}

/// The lines of the current period, which begins with the first of them.
pub struct Repeats {
    ends_at: Option<Instant>,
    events: BTreeMap<String, Tally>,
}

#[derive(Default)]
struct Tally {
    written: u32,
    alike: BTreeMap<u64, u32>,
    left_out: u64,
}

impl Repeats {
    pub const fn new() -> Self {
        Self {
            ends_at: None,
            events: BTreeMap::new(),
        }
    }

    pub fn ends_at(&self) -> Option<Instant> {
        self.ends_at
    }

    /// Whether to write this line. One client's flood leaves room for the refusals of others.
    pub fn admit(&mut self, event: &str, message: &str, now: Instant) -> bool {
        self.ends_at.get_or_insert(now + PERIOD);
        let tally = self.events.entry(event.to_owned()).or_default();
        if tally.written < EVENT_MAX {
            let alike = tally.alike.entry(wording(message)).or_default();
            if *alike < ALIKE_MAX {
                *alike += 1;
                tally.written += 1;
                return true;
            }
        }
        tally.left_out += 1;
        false
    }

    /// Returns the events that had lines left out, and how many.
    pub fn end_period(&mut self) -> impl Iterator<Item = (String, u64)> + use<> {
        let ended = std::mem::replace(self, Self::new()).events.into_iter();
        (ended.map(|(event, tally)| (event, tally.left_out))).filter(|(_, count)| *count > 0)
    }
}

/// Ports, sequences and connection ids change from one repetition to the next.
fn wording(message: &str) -> u64 {
    let mut hasher = DefaultHasher::new();
    (message.split(|it: char| it.is_ascii_digit())).for_each(|it| hasher.write(it.as_bytes()));
    hasher.finish()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_period_has_room_for_a_few_alike_and_counts_the_rest() {
        let (mut repeats, now) = (Repeats::new(), Instant::now());
        for _period in 0..2 {
            let mut admitted = |event, message: fn(usize) -> String| {
                let lines = (0..1000).filter(|it| repeats.admit(event, &message(*it), now));
                lines.count() as u32
            };
            assert_eq!(
                admitted("a.refused", |it| format!("sequence {it}")),
                ALIKE_MAX
            );
            assert_eq!(admitted("a.refused", |_| "another".into()), ALIKE_MAX);
            assert_eq!(admitted("b.denied", |it| "x".repeat(it)), EVENT_MAX);
            let left_out: Vec<_> = repeats.end_period().collect();
            assert_eq!(
                left_out,
                [("a.refused".into(), 1980), ("b.denied".into(), 800)]
            );
        }
    }
}
