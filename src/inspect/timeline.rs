//! The recent events of each transactional id, within a fixed amount of memory.

use std::collections::{BTreeMap, HashMap, VecDeque};
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use super::metrics::Counters;
use crate::events::{Event, Exchange, Observer};
use crate::types::{
    ApiKey, Client, Producer, ProducerId, Text, Timestamp, TopicPartition, TxnState,
};

/// Per id, and for each of its two queues.
const ENTRIES_MAX: usize = 200;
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
}

#[derive(Default)]
struct History {
    /// Requests and appends, kept apart so that a long transaction cannot push out its own start.
    traffic: VecDeque<Arc<Entry>>,
    milestones: VecDeque<Arc<Entry>>,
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
            let queues = (histories.by_id.get(id)).map(|it| [&it.traffic, &it.milestones]);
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

    pub fn last_sequence(&self) -> u64 {
        self.histories.lock().last_sequence
    }

    /// The client that last changed the id's state, and when anything last happened to it.
    pub fn last_seen(&self, id: &str) -> (Option<Client>, Option<Timestamp>) {
        let histories = self.histories.lock();
        histories.by_id.get(id).map_or((None, None), |history| {
            let newest = [&history.traffic, &history.milestones].map(|it| Some(it.back()?.time));
            (history.client.clone(), newest[0].max(newest[1]))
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
        self.size_bytes -= history.push(entry).map_or(0, |old| old.size_bytes());
        while self.size_bytes > MEMORY_MAX_BYTES && self.forget_quietest().is_some() {}
        duration
    }

    fn forget_quietest(&mut self) -> Option<()> {
        let history = self.by_id.remove(&self.by_recency.pop_first()?.1)?;
        history.producer.and_then(|it| self.owners.remove(&it.id));
        let entries = history.traffic.iter().chain(&history.milestones);
        self.size_bytes -= entries.map(|entry| entry.size_bytes()).sum::<usize>();
        Some(())
    }
}

impl History {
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

    /// Returns the entry that had to make room.
    fn push(&mut self, entry: Arc<Entry>) -> Option<Arc<Entry>> {
        if enters_state(&entry.event) {
            (self.state_entered, self.markers_sent) = (Some(entry.clone()), None);
        }
        let mut queue = &mut self.milestones;
        match &entry.event {
            Event::WriteTxnMarkers { .. } => self.markers_sent = Some(entry.clone()),
            Event::Transition(it) if it.client.is_some() => self.client.clone_from(&it.client),
            Event::Request(_) | Event::Reply { .. } | Event::Appended { .. } => {
                queue = &mut self.traffic;
            }
            _ => {}
        }
        let oldest = (queue.len() >= ENTRIES_MAX).then(|| queue.pop_front());
        queue.push_back(entry);
        oldest.flatten()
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
