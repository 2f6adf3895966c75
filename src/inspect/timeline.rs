//! The recent events of each transactional id, within a fixed amount of memory.

use std::collections::{BTreeMap, HashMap, VecDeque};
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use super::messages::{Kept, RecentMessages};
use super::metrics::Counters;
use super::steps::step;
use super::views::Step;
use crate::events::{ActorMessage, Event, Exchange, Observer, Transition};
use crate::types::{
    ApiKey, Client, Producer, ProducerId, Text, Timestamp, TopicPartition, TxnState,
};

/// Per id, and for each of its queues.
const ENTRIES_MAX: usize = 200;
/// A wide transaction has more room: this many for each partition, up to `WIDTH_MAX` of them.
const ENTRIES_PER_PARTITION: usize = 6;
const WIDTH_MAX: usize = 2048;
/// Messages are shown from the end of the transaction that lies this many before the latest.
const TRANSACTIONS_WITH_MESSAGES: usize = 10;
/// Beyond this, the ids that have been quiet for longest are forgotten.
const MEMORY_MAX_BYTES: usize = 16 << 20;

#[derive(Default)]
pub struct Timeline {
    histories: Mutex<Histories>,
    pub counters: Counters,
}

pub struct Entry {
    /// Rises by one with each entry of any id.
    pub sequence: u64,
    pub transactional_id: Text,
    pub time: Timestamp,
    instant: Instant,
    pub event: Event,
    /// Since the request of a reply, the previous change of state, or the start of phase two.
    pub duration: Option<Duration>,
    /// Who the producer was, if this transition changes that.
    pub previous_producer: Option<Producer>,
}

#[derive(Default)]
struct Histories {
    by_id: HashMap<Text, History>,
    /// Each id under the sequence of its newest entry.
    by_recency: BTreeMap<u64, Text>,
    owners: HashMap<ProducerId, Text>,
    last_sequence: u64,
    size_bytes: usize,
    messages: RecentMessages,
}

#[derive(Default)]
struct History {
    /// Requests and appends, kept apart so that a long transaction cannot push out its own start.
    traffic: VecDeque<Arc<Entry>>,
    /// Markers, added partitions and the like, of which a wide transaction has many.
    details: VecDeque<Arc<Entry>>,
    /// Changes of state, which only later ones push out.
    milestones: VecDeque<Arc<Entry>>,
    /// The partitions of the latest transaction, and of the one before it.
    widths: [usize; 2],
    last_sequence: u64,
    producer: Option<Producer>,
    client: Option<Client>,
    /// The entries that durations count from.
    state_entered: Option<Arc<Entry>>,
    markers_sent: Option<Arc<Entry>>,
}

impl Observer for Timeline {
    fn observe(&self, _actor: &str, event: &Event, now: Timestamp) {
        let duration = self.histories.lock().record(event, now);
        self.counters.count(event, duration);
    }

    fn observe_message(&self, message: &ActorMessage, time: Timestamp) {
        let (message, mut histories) = (message.clone(), self.histories.lock());
        histories.last_sequence += 1;
        let sequence = histories.last_sequence;
        histories.messages.push(Kept {
            sequence,
            time,
            message,
        });
    }

    fn count_request(&self, api: ApiKey) {
        self.counters.count_request(api);
    }
}

impl Timeline {
    /// The entries after a sequence, of one id or of all, in order.
    pub fn after(&self, sequence: u64, id: Option<&str>) -> Vec<Arc<Entry>> {
        let mut entries = Vec::new();
        let histories = self.histories.lock();
        let mut copy = |id: &str| {
            let queues = (histories.by_id.get(id)).map(History::queues);
            for queue in queues.into_iter().flatten() {
                let newer = queue.iter().rev().take_while(|it| it.sequence > sequence);
                entries.extend(newer.cloned());
            }
        };
        match id {
            Some(id) => copy(id),
            None => (histories.by_recency.range(sequence..)).for_each(|(_, id)| copy(id)),
        }
        drop(histories);
        entries.sort_by_key(|entry| entry.sequence);
        entries
    }

    /// An id's messages between actors after a sequence, with its transitions and faults as notes.
    pub fn messages(&self, id: &str, after: u64) -> Vec<Step> {
        let newest = self.last_sequence();
        let entries = self.after(after, Some(id));
        let mut ends = entries.iter().rev().filter(|it| is_end(&it.event));
        let start = (ends.nth(TRANSACTIONS_WITH_MESSAGES)).map_or(after, |it| it.sequence);
        let messages = self.histories.lock().messages.after(start, id);
        // What lies before the oldest message that is kept would stand alone.
        let start = match (after, messages.first()) {
            (0, Some(first)) => first.sequence,
            (0, None) => return Vec::new(),
            _ => start,
        };
        let notes = entries
            .iter()
            .filter(|it| it.sequence > start)
            .filter(|it| {
                let is_fault = matches!(it.event, Event::FaultFired(_) | Event::FaultReleased(_));
                is_fault || change_in(&it.event).is_some()
            });
        let notes = notes.map(|it| Step {
            from: vec!["txn-coordinator".into()],
            ..step(it)
        });
        let mut steps = Vec::from_iter(messages.iter().map(|it| it.step()).chain(notes));
        // The broker went on meanwhile, and a reader that follows must miss no note.
        steps.retain(|it| it.sequence <= newest);
        steps.sort_by_key(|it| it.sequence);
        steps
    }

    pub fn last_sequence(&self) -> u64 {
        self.histories.lock().last_sequence
    }

    /// The client that last changed the id's state, and when anything last happened to it.
    pub fn last_seen(&self, id: &str) -> (Option<Client>, Option<Timestamp>) {
        let histories = self.histories.lock();
        histories.by_id.get(id).map_or((None, None), |history| {
            let newest = history.queues().map(|it| Some(it.back()?.time));
            (history.client.clone(), newest.into_iter().flatten().max())
        })
    }
}

impl Histories {
    /// Returns the entry's duration.
    fn record(&mut self, event: &Event, time: Timestamp) -> Option<Duration> {
        let id = match owner_of(event)? {
            Ok(id) => id.clone(),
            Err(producer) => self.owners.get(&producer.id)?.clone(),
        };
        self.last_sequence += 1;
        let history = self.by_id.entry(id.clone()).or_default();
        self.by_recency.remove(&history.last_sequence);
        self.by_recency.insert(self.last_sequence, id.clone());
        history.last_sequence = self.last_sequence;

        let mut previous_producer = None;
        if let Some((producer, ..)) = change_in(event) {
            let previous = history.producer.replace(producer);
            if previous.is_none_or(|it| it.id != producer.id) {
                previous.and_then(|it| self.owners.remove(&it.id));
                self.owners.insert(producer.id, id.clone());
            }
            previous_producer = previous.filter(|it| *it != producer);
        }
        let instant = Instant::now();
        let duration = history.start_of(event).map(|start| match start.event {
            Event::Replayed { .. } => Duration::from_millis((time - start.time).max(0) as u64),
            _ => instant - start.instant,
        });
        let entry = Arc::new(Entry {
            sequence: self.last_sequence,
            transactional_id: id,
            time,
            instant,
            event: event.clone(),
            duration,
            previous_producer,
        });
        self.size_bytes += entry.size_bytes();
        self.size_bytes -= history.push(entry);
        while self.size_bytes > MEMORY_MAX_BYTES && self.make_room().is_some() {}
        duration
    }

    /// Forgets the quietest id. The last one left loses its entries one by one, its transitions last.
    fn make_room(&mut self) -> Option<()> {
        if self.by_id.len() == 1 {
            let it = self.by_id.values_mut().next()?;
            let queues = [&mut it.traffic, &mut it.details, &mut it.milestones];
            self.size_bytes -= queues
                .into_iter()
                .find_map(VecDeque::pop_front)?
                .size_bytes();
            return Some(());
        }
        let history = self.by_id.remove(&self.by_recency.pop_first()?.1)?;
        history.producer.and_then(|it| self.owners.remove(&it.id));
        let entries = history.queues().into_iter().flatten();
        self.size_bytes -= entries.map(|entry| entry.size_bytes()).sum::<usize>();
        Some(())
    }
}

impl History {
    fn queues(&self) -> [&VecDeque<Arc<Entry>>; 3] {
        [&self.traffic, &self.details, &self.milestones]
    }

    fn start_of(&self, event: &Event) -> Option<&Arc<Entry>> {
        let key = |it: &Exchange| (it.correlation_id, it.client.address);
        match event {
            Event::Reply { exchange, .. } => self.traffic.iter().rev().find(
                |entry| matches!(&entry.event, Event::Request(sent) if key(sent) == key(exchange)),
            ),
            Event::Marker { .. } => self.markers_sent.as_ref(),
            _ if enters_state(event) => self.state_entered.as_ref(),
            _ => None,
        }
    }

    /// Returns the size of the entries that had to make room.
    fn push(&mut self, entry: Arc<Entry>) -> usize {
        let event = &entry.event;
        if enters_state(event) {
            (self.state_entered, self.markers_sent) = (Some(entry.clone()), None);
        }
        match event {
            Event::WriteTxnMarkers { .. } => self.markers_sent = Some(entry.clone()),
            Event::Transition(it) if it.client.is_some() => self.client.clone_from(&it.client),
            _ => {}
        }
        if let Event::Transition(Transition { added, .. }) | Event::Replayed { added, .. } = event
            && !added.is_empty()
        {
            if enters_state(event) {
                self.widths = [0, self.widths[0]];
            }
            self.widths[0] += added.len();
        }
        let width = self.widths[0].max(self.widths[1]).min(WIDTH_MAX);
        let wide_max = ENTRIES_MAX.max(width * ENTRIES_PER_PARTITION);
        let (queue, entries_max) = match event {
            Event::Request(_) | Event::Reply { .. } | Event::Appended { .. } => {
                (&mut self.traffic, wide_max)
            }
            Event::WriteTxnMarkers { .. } => (&mut self.milestones, ENTRIES_MAX),
            _ if enters_state(event) => (&mut self.milestones, ENTRIES_MAX),
            _ => (&mut self.details, wide_max),
        };
        queue.push_back(entry);
        let dropped = queue.drain(..queue.len().saturating_sub(entries_max));
        dropped.map(|it| it.size_bytes()).sum()
    }
}

impl Entry {
    /// Clients choose the length of names and lists, so those are counted.
    fn size_bytes(&self) -> usize {
        const OVERHEAD_BYTES: usize = 96;
        let place = |it: &TopicPartition| size_of::<(TopicPartition, i64)>() + it.topic.len();
        let places = |all: &[TopicPartition]| all.iter().map(place).sum::<usize>();
        let held_bytes = match &self.event {
            Event::Request(exchange) | Event::Reply { exchange, .. } => {
                exchange.client.id.len() + places(&exchange.partitions)
            }
            Event::Transition(it) => {
                it.client.as_ref().map_or(0, |client| client.id.len()) + places(&it.added)
            }
            Event::RequestRefused { client, .. } => client.id.len(),
            Event::Replayed { added: all, .. }
            | Event::WriteTxnMarkers {
                partitions: all, ..
            } => places(all),
            Event::OffsetsPending {
                group_id, offsets, ..
            }
            | Event::OffsetsResolved {
                group_id, offsets, ..
            } => group_id.len() + offsets.iter().map(|it| place(&it.0)).sum::<usize>(),
            _ => 0,
        };
        size_of::<Self>() + OVERHEAD_BYTES + self.transactional_id.len() + held_bytes
    }
}

/// The id that an event names. Partitions and groups know only the producer.
fn owner_of(event: &Event) -> Option<Result<&Text, &Producer>> {
    Some(match event {
        Event::Transition(transition) => Ok(&transition.transactional_id),
        Event::Request(exchange) | Event::Reply { exchange, .. } => Ok(&exchange.transactional_id),
        Event::FaultFired(fault) | Event::FaultReleased(fault) => {
            Ok(fault.transactional_id.as_ref()?)
        }
        Event::Replayed {
            transactional_id, ..
        }
        | Event::WriteTxnMarkers {
            transactional_id, ..
        }
        | Event::RequestRefused {
            transactional_id, ..
        } => Ok(transactional_id),
        Event::Appended { producer, .. }
        | Event::Marker { producer, .. }
        | Event::OffsetsPending { producer, .. }
        | Event::OffsetsResolved { producer, .. }
        | Event::Duplicate { producer, .. }
        | Event::WriteRefused { producer, .. } => Err(producer),
    })
}

fn change_in(event: &Event) -> Option<(Producer, Option<TxnState>, TxnState)> {
    match event {
        Event::Transition(it) => Some((it.producer, Some(it.from), it.to)),
        Event::Replayed {
            producer, from, to, ..
        } => Some((*producer, *from, *to)),
        _ => None,
    }
}

fn is_end(event: &Event) -> bool {
    use TxnState::{CompleteAbort, CompleteCommit};
    matches!(
        change_in(event),
        Some((_, _, CompleteCommit | CompleteAbort))
    )
}

/// Adding a partition to an open transaction does not restart its clock.
fn enters_state(event: &Event) -> bool {
    change_in(event).is_some_and(|(_, from, to)| from != Some(to) || to != TxnState::Ongoing)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::types::{Offset, ProducerEpoch};

    fn open(timeline: &Timeline, id: &str, producer_id: i64) -> Producer {
        let producer = Producer::new(ProducerId(producer_id), ProducerEpoch(0));
        let event = Event::Replayed {
            transactional_id: id.into(),
            producer,
            from: None,
            to: TxnState::Ongoing,
            cause: None,
            added: Vec::new(),
        };
        timeline.observe("", &event, Timestamp(0));
        producer
    }

    #[test]
    fn a_long_transaction_keeps_its_start() {
        let timeline = Timeline::default();
        let producer = open(&timeline, "long", 1);
        for offset in (0..1000).map(Offset) {
            let event = Event::Appended {
                partition: TopicPartition::new("a", 0),
                producer,
                first_offset: offset,
                last_offset: offset,
            };
            timeline.observe("", &event, Timestamp(1));
        }
        let entries = timeline.after(0, Some("long"));
        assert_eq!(entries.len(), ENTRIES_MAX + 1);
        assert_eq!(
            (entries[0].sequence, entries[ENTRIES_MAX].sequence),
            (1, 1001)
        );
        assert_eq!(timeline.after(999, None).len(), 2);
    }

    #[test]
    fn the_quietest_ids_are_forgotten_when_memory_runs_out() {
        let timeline = Timeline::default();
        let id = |number| format!("{number:30000}");
        for number in 0..1000 {
            open(&timeline, &id(number), number);
            open(&timeline, "busy", -2);
        }
        let is_known = |id: &str| !timeline.after(0, Some(id)).is_empty();
        assert!(!is_known(&id(0)) && is_known(&id(999)) && is_known("busy"));
        let histories = timeline.histories.lock();
        assert!(histories.size_bytes <= MEMORY_MAX_BYTES);
        assert_eq!(histories.owners.len(), histories.by_id.len());
    }
}
