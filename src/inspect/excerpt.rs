//! What a saved run is made of: the steps since some moment, and the records that they wrote.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::sync::Arc;

use super::joining::is_message;
use super::problem::Checked;
use super::replicas::{AskReplicas, strip_of};
use super::story::Cursor;
use super::strips;
use super::views::{Excerpt, Snapshot, Step};
use super::{Inspector, Timeline, is_partition, step};
use crate::broker::Broker;
use crate::events::{Event, Observer};
use crate::faults::Action;
use crate::types::{ApiKey, Offset, Timestamp, TopicPartition, internal};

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
    let messages = messages.filter(is_message);
    let news = entries.iter().filter(|it| it.sequence > after);
    let mut steps: Vec<Step> = news.map(step).chain(messages).collect();
    steps.retain(|it| it.sequence <= sequence);
    steps.sort_by_key(|it| it.sequence);
    Excerpt {
        sequence,
        steps,
        ..Excerpt::default()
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
        if self.peers.is_member {
            excerpt.cursor = Some(self.outline(None).await.0.until.to_string());
        }
        excerpt
    }

    /// Of all nodes, with how they stand at its end.
    pub async fn joined_excerpt(&self, id: Option<&str>, since: &Cursor) -> Checked<Excerpt> {
        let story = self.story(id, since, true).await;
        let mut partitions = BTreeMap::<String, Range<i64>>::new();
        for step in &story.steps {
            let (fields, added) = (&step.fields, step.added.iter().map(String::as_str));
            for name in added.chain(fields["partition"].as_str()) {
                let written = partitions.entry(name.into()).or_insert(Range {
                    start: i64::MAX,
                    end: 0,
                });
                written.start = written
                    .start
                    .min(fields["first_offset"].as_i64().unwrap_or(i64::MAX));
                written.end = written.end.max(fields["last_offset"].as_i64().unwrap_or(0));
            }
        }
        let longest = partitions
            .values()
            .map(|it| it.end.saturating_sub(it.start) + 1)
            .max();
        let mut names = Vec::from_iter(
            partitions
                .into_keys()
                .filter(|it| !it.starts_with(internal::TRANSACTIONS)),
        );
        // A replica changes with no step to tell of it, so a run shows all that there is room for.
        if id.is_none() {
            let image = self.remote.run(async |broker| broker.metadata()).await;
            let all = image.topics().flat_map(|it| {
                (0..it.partition_count()).map(|index| format!("{}-{index}", it.name))
            });
            let others = all.filter(|it| is_partition(it) && !names.contains(it));
            names.extend(Vec::from_iter(others.take(AskReplicas::PARTITIONS_MAX)));
        }
        names.truncate(AskReplicas::PARTITIONS_MAX);
        let share = (RECORDS_MAX / names.len().max(1)).min(strips::RECORDS_MAX.into()) as i64;
        let asked = AskReplicas {
            partitions: names,
            count: (longest.unwrap_or(0).clamp(0, share) + LEAD_IN).min(share) as u16,
        };
        let (cluster, partitions) = tokio::join!(self.cluster(), self.replicas(asked));
        let (cluster, partitions) = (cluster?, partitions?);
        Ok(Excerpt {
            sequence: self.timeline.last_sequence(),
            steps: story.steps,
            strips: partitions.iter().filter_map(strip_of).collect(),
            cursor: Some(story.cursor),
            snapshot: Some(Snapshot {
                cluster,
                partitions,
                control: None,
            }),
        })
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
/// A cluster is recorded from its joined story, in which one node's steps would then stand twice.
pub struct CrashLogger(pub Arc<Timeline>);

impl Observer for CrashLogger {
    fn observe(&self, actor: &str, event: &Event, _: Timestamp) {
        if matches!(event, Event::FaultFired(hit) if hit.action == Action::Crash.name())
            && !self.0.is_of_member()
        {
            tracing::trace!(
                actor,
                excerpt = serde_json::json!(excerpt(&self.0, None, 0)).to_string(),
                "the timeline before the crash"
            );
        }
    }

    fn count_request(&self, _: ApiKey) {}
}
