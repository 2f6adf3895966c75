//! What a saved run is made of: the steps since some moment, and the records that they wrote.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::sync::Arc;

use super::views::{Excerpt, Step};
use super::{Inspector, Timeline, step};
use crate::events::{Event, Observer};
use crate::faults::Action;
use crate::types::{ApiKey, Offset, Timestamp, TopicPartition};

/// The records before a transaction's own that are shown with them.
const LEAD_IN: i64 = 16;
/// Shared among the partitions of one excerpt.
const RECORDS_MAX: usize = 20_000;

/// The timeline and the actors' messages after a sequence, of one id or of all. It has no records.
pub fn excerpt(timeline: &Timeline, id: Option<&str>, after: u64) -> Excerpt {
    // What comes while this is put together is left whole for the next excerpt.
    let sequence = timeline.last_sequence();
    let entries = timeline.after(0, id);
    let ids: BTreeSet<_> = entries.iter().map(|it| &it.transactional_id).collect();
    let messages = ids.into_iter().flat_map(|id| timeline.messages(id, after));
    let messages = messages.filter(|it| matches!(&*it.kind, "message" | "answer"));
    let news = entries.iter().filter(|it| it.sequence > after);
    let mut steps: Vec<Step> = news.map(|it| step(it)).chain(messages).collect();
    steps.retain(|it| it.sequence <= sequence);
    steps.sort_by_key(|it| it.sequence);
    Excerpt {
        sequence,
        steps,
        strips: Vec::new(),
    }
}

impl Inspector {
    pub async fn excerpt(&self, id: Option<&str>, after: u64) -> Excerpt {
        let mut excerpt = excerpt(&self.timeline, id, after);
        let touched = touched(&self.timeline, id, after);
        let share = (RECORDS_MAX / touched.len().max(1)).max(1) as i64;
        for (partition, written) in touched {
            let (topic, index) = (partition.topic, partition.index);
            let strip = match written {
                Some(Range { start, end }) => {
                    let offsets = (start - LEAD_IN).max(end - share)..end;
                    self.strip_of(topic, index, offsets).await
                }
                None => self.strip(topic, index, LEAD_IN as u16).await,
            };
            // The steps of a deleted or offline partition still tell their offsets.
            excerpt.strips.extend(strip.ok());
        }
        excerpt
    }
}

/// The partitions that the entries name, each with the offsets that they wrote there.
fn touched(
    timeline: &Timeline,
    id: Option<&str>,
    after: u64,
) -> BTreeMap<TopicPartition, Option<Range<Offset>>> {
    let mut touched = BTreeMap::<_, Option<Range<Offset>>>::new();
    for entry in timeline.after(after, id) {
        let (partition, first, last) = match &entry.event {
            Event::Appended {
                partition,
                first_offset,
                last_offset,
                ..
            } => (partition, *first_offset, *last_offset),
            Event::Marker {
                partition, offset, ..
            } => (partition, *offset, *offset),
            event => {
                for partition in added_by(event) {
                    touched.entry(partition.clone()).or_default();
                }
                continue;
            }
        };
        let written = touched.entry(partition.clone()).or_default();
        let written = written.get_or_insert(first..first);
        written.end = written.end.max(last + 1);
    }
    touched
}

fn added_by(event: &Event) -> &[TopicPartition] {
    match event {
        Event::Transition(it) => &it.added,
        Event::Replayed { added, .. } => added,
        _ => &[],
    }
}

/// A `crash` fault leaves no time to ask for the steps that led up to it, so they go to the log,
/// which is written out first. Only `RUST_LOG=klamm::inspect=trace` shows that line.
pub struct CrashLogger(pub Arc<Timeline>);

impl Observer for CrashLogger {
    fn observe(&self, actor: &str, event: &Event, _: Timestamp) {
        if matches!(event, Event::FaultFired(hit) if hit.action == Action::Crash.name()) {
            tracing::trace!(
                actor,
                excerpt = serde_json::json!(excerpt(&self.0, None, 0)).to_string(),
                "the timeline before the crash"
            );
        }
    }

    fn count_request(&self, _: ApiKey) {}
}
