//! The timelines of a cluster that are in this process: one node's, or under `klamm cluster` those
//! of all nodes, which then outlast a node's death.

use std::collections::{BTreeSet, VecDeque};
use std::sync::{Arc, LazyLock};
use std::time::Instant;

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use super::history::{Entry, producer_named_by};
use super::steps::step;
use super::story::{Cursor, Life, Part, join};
use super::timeline::{Owner, Timeline};
use super::views::Step;
use crate::actors::system_time;
use crate::events::{ClusterEvent, Event, Transition};
use crate::types::ProducerId;

/// Of each node.
const LIVES_MAX: usize = 4;
const NOTES_MAX: usize = 200;
/// Of the messages between actors, in one answer of one life.
const MESSAGES_MAX: usize = 20_000;

static START: LazyLock<Instant> = LazyLock::new(Instant::now);

/// This process's clock, which nobody can set.
pub fn clock_us(instant: Instant) -> i64 {
    instant.saturating_duration_since(*START).as_micros() as i64
}

pub struct Timelines {
    /// Oldest first, each with its node.
    lives: Mutex<Vec<(i32, Life, Arc<Timeline>)>>,
    notes: Mutex<VecDeque<(i64, Step)>>,
    life_of_notes: Life,
}

/// What has to be known before the steps are asked for.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Outline {
    /// Where the timelines stand.
    pub until: Cursor,
    /// Of the id, since a partition does not know that.
    pub producers: BTreeSet<i64>,
    pub partitions: BTreeSet<String>,
}

impl Outline {
    pub fn include(&mut self, other: Self) {
        self.until.include(&other.until);
        self.producers.extend(other.producers);
        self.partitions.extend(other.partitions);
    }
}

#[derive(Clone, Serialize, Deserialize)]
pub struct AskSteps {
    /// `None` for all ids.
    pub id: Option<String>,
    pub outline: Outline,
    /// The messages between actors are wanted too, from here on.
    pub messages: Option<Cursor>,
}

impl Default for Timelines {
    fn default() -> Self {
        LazyLock::force(&START);
        Self {
            lives: Mutex::default(),
            notes: Mutex::default(),
            life_of_notes: fastrand::u32(..),
        }
    }
}

impl Timelines {
    /// The timeline for a node that starts.
    pub fn begin(&self, node: i32) -> Arc<Timeline> {
        let (timeline, mut lives) = (Arc::new(Timeline::of_member()), self.lives.lock());
        // A start that failed has nothing to tell.
        lives.retain(|(of, _, timeline)| *of != node || timeline.last_sequence() > 0);
        let own = Vec::from_iter((0..lives.len()).filter(|it| lives[*it].0 == node));
        if own.len() == LIVES_MAX {
            lives.remove(own[0]);
        }
        lives.push((node, fastrand::u32(..), timeline.clone()));
        timeline
    }

    /// Puts into the story what is done to a node or a link.
    pub fn note(&self, text: impl Into<String>) {
        let mut notes = self.notes.lock();
        let step = Step {
            sequence: notes.back().map_or(1, |(_, it)| it.sequence + 1),
            time_ms: system_time().0,
            kind: "control".into(),
            label: text.into(),
            ..Step::default()
        };
        notes.push_back((clock_us(Instant::now()), step));
        if notes.len() > NOTES_MAX {
            notes.pop_front();
        }
    }

    /// What has happened to a transactional id on the nodes of this process.
    pub fn story(&self, id: &str) -> Vec<Step> {
        let asked = AskSteps {
            id: Some(id.into()),
            outline: self.outline(Some(id)),
            messages: None,
        };
        join(
            self.parts(&asked),
            Some(id),
            &Cursor::default(),
            &asked.outline.until,
        )
        .0
    }

    pub(super) fn has(&self, node: i32) -> bool {
        self.lives.lock().iter().any(|it| it.0 == node)
    }

    pub(super) fn outline(&self, id: Option<&str>) -> Outline {
        let mut outline = Outline::default();
        let last_note = self.notes.lock().back().map_or(0, |(_, it)| it.sequence);
        outline.until.advance(self.life_of_notes, last_note);
        let lives = self.lives.lock().clone();
        for (_, life, timeline) in lives {
            outline.until.advance(life, timeline.last_sequence());
            for entry in id.into_iter().flat_map(|id| timeline.after(0, Some(id))) {
                (outline.producers).extend(producer_named_by(&entry.event).map(|it| it.0));
                let partitions = match &entry.event {
                    Event::Transition(Transition { added, .. }) | Event::Replayed { added, .. } => {
                        &added[..]
                    }
                    Event::Cluster(ClusterEvent::TakenOver { partition, .. })
                    | Event::Appended { partition, .. } => std::slice::from_ref(partition),
                    _ => &[],
                };
                (outline.partitions).extend(partitions.iter().map(ToString::to_string));
            }
        }
        outline
    }

    pub(super) fn parts(&self, asked: &AskSteps) -> Vec<Part> {
        let notes = (
            self.life_of_notes,
            self.notes.lock().iter().cloned().collect(),
        );
        let lives = self.lives.lock().clone();
        let of_nodes = lives.into_iter().map(|(node, life, timeline)| {
            let mut steps = steps_of(&timeline, life, asked);
            steps.iter_mut().for_each(|(_, it)| it.node = Some(node));
            (life, steps)
        });
        let part = |(life, steps)| Part {
            life,
            steps,
            error_us: 0,
        };
        of_nodes.chain([notes]).map(part).collect()
    }
}

fn steps_of(timeline: &Timeline, life: Life, asked: &AskSteps) -> Vec<(i64, Step)> {
    // What comes meanwhile is left out, or it might be in one of the three lists and not in another.
    let newest = timeline.last_sequence();
    let (id, outline) = (asked.id.as_deref(), &asked.outline);
    let producers = outline
        .producers
        .iter()
        .map(|it| Owner::Producer(ProducerId(*it)));
    let owners = id.map(|id| Vec::from_iter(producers.chain([Owner::Id(id.into())])));
    let mut entries = timeline.of_owners(0, owners.as_deref());
    entries.extend(timeline.changes().into_iter().filter(|it| match &it.event {
        Event::Cluster(ClusterEvent::Changed(it)) if id.is_some() => {
            outline.partitions.contains(&it.partition.to_string())
        }
        _ => true,
    }));
    let (now_us, now) = (clock_us(Instant::now()), system_time());
    let timed = |entry: &Entry| match entry.event {
        // It happened long before it was read, at a time that only its writer's clock gives.
        Event::Replayed { .. } => {
            let age_ms = now.0.saturating_sub(entry.time.0);
            (
                now_us.saturating_sub(age_ms.saturating_mul(1000)),
                step(entry),
            )
        }
        _ => (clock_us(entry.instant), step(entry)),
    };
    let mut steps = Vec::from_iter(entries.iter().map(timed));
    if let Some(since) = &asked.messages {
        let messages = timeline.kept_messages(since.sequence_of(life), id);
        let latest = messages.iter().rev().take(MESSAGES_MAX);
        steps.extend(latest.map(|it| (clock_us(it.instant), it.step())));
    }
    steps.retain(|(_, it)| it.sequence <= newest);
    steps.sort_by_key(|(_, it)| it.sequence);
    steps
}
