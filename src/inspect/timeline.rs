//! The recent events of each transactional id, within a fixed amount of memory.
//!
//! A member of a cluster also keeps what it cannot put down to an id, for the joined view: the events
//! of producers that another node coordinates, and the changes of its replicas.

use std::collections::{BTreeMap, HashMap, VecDeque};
use std::sync::Arc;
use std::time::{Duration, Instant};

use foldhash::fast::RandomState;
use parking_lot::Mutex;

use super::history::{Entry, History, change_in, is_end, owner_of, producer_named_by};
use super::messages::{Kept, RecentMessages};
use super::metrics::Counters;
use super::steps::step;
use super::views::Step;
use crate::events::{ActorMessage, Cause, Change, ClusterEvent, Event, Observer};
use crate::types::{ApiKey, Client, ProducerId, Text, Timestamp};

/// Messages are shown from the end of the transaction that lies this many before the latest.
pub const TRANSACTIONS_WITH_MESSAGES: usize = 10;
/// Beyond this, the ids that have been quiet for longest are forgotten.
const MEMORY_MAX_BYTES: usize = 16 << 20;
/// A busy owner takes a new place among the recent ones only after this many entries of all owners.
const RECENCY_STEP: u64 = 256;
/// Of all replicas together.
const CHANGES_MAX: usize = 4096;

#[derive(Default)]
pub struct Timeline {
    histories: Mutex<Histories>,
    pub counters: Counters,
}

/// Whose history an entry belongs to.
#[derive(Clone, PartialEq, Eq, Hash)]
pub enum Owner {
    Id(Text),
    Producer(ProducerId),
}

#[derive(Default)]
struct Histories {
    is_member: bool,
    by_owner: HashMap<Owner, History, RandomState>,
    /// Each owner under its `recency`.
    by_recency: BTreeMap<u64, Owner>,
    owners: HashMap<ProducerId, Text, RandomState>,
    last_sequence: u64,
    size_bytes: usize,
    messages: RecentMessages,
    changes: VecDeque<Entry>,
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
            instant: Instant::now(),
            message,
        });
    }

    fn count_request(&self, api: ApiKey) {
        self.counters.count_request(api);
    }
}

impl Timeline {
    pub fn of_member() -> Self {
        let timeline = Self::default();
        timeline.histories.lock().is_member = true;
        timeline
    }

    pub fn is_of_member(&self) -> bool {
        self.histories.lock().is_member
    }

    /// The entries after a sequence, of one id or of all, in order.
    pub fn after(&self, sequence: u64, id: Option<&str>) -> Vec<Entry> {
        let owner = id.map(|id| [Owner::Id(id.into())]);
        let mut entries = self.of_owners(sequence, owner.as_ref().map(|it| &it[..]));
        entries.retain(|it| !it.transactional_id.is_empty());
        entries
    }

    /// The same, of some owners or of all.
    pub fn of_owners(&self, sequence: u64, owners: Option<&[Owner]>) -> Vec<Entry> {
        let mut entries = Vec::new();
        let histories = self.histories.lock();
        let mut copy = |owner: &Owner| {
            let queues = (histories.by_owner.get(owner)).map(History::queues);
            for queue in queues.into_iter().flatten() {
                let newer = queue.iter().rev().take_while(|it| it.sequence > sequence);
                entries.extend(newer.cloned());
            }
        };
        match owners {
            Some(owners) => owners.iter().for_each(copy),
            None => (histories
                .by_recency
                .range(sequence.saturating_sub(RECENCY_STEP)..))
            .for_each(|(_, it)| copy(it)),
        }
        drop(histories);
        entries.sort_by_key(|entry| entry.sequence);
        entries
    }

    /// The changes of this node's replicas, in order.
    pub fn changes(&self) -> Vec<Entry> {
        self.histories.lock().changes.iter().cloned().collect()
    }

    /// The messages between actors after a sequence, of one id or of all, in order.
    pub fn kept_messages(&self, sequence: u64, id: Option<&str>) -> Vec<Arc<Kept>> {
        self.histories.lock().messages.after(sequence, id)
    }

    /// An id's messages between actors after a sequence, with its transitions and faults as notes.
    pub fn messages(&self, id: &str, after: u64) -> Vec<Step> {
        let newest = self.last_sequence();
        let entries = self.after(after, Some(id));
        let mut ends = entries.iter().rev().filter(|it| is_end(&it.event));
        let start = (ends.nth(TRANSACTIONS_WITH_MESSAGES)).map_or(after, |it| it.sequence);
        let messages = self.kept_messages(start, Some(id));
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

    pub fn id_of(&self, producer: ProducerId) -> Option<Text> {
        self.histories.lock().owners.get(&producer).cloned()
    }

    pub fn last_sequence(&self) -> u64 {
        self.histories.lock().last_sequence
    }

    /// The client that last changed the id's state, and when anything last happened to it.
    pub fn last_seen(&self, id: &str) -> (Option<Client>, Option<Timestamp>) {
        let histories = self.histories.lock();
        let history = histories.by_owner.get(&Owner::Id(id.into()));
        history.map_or((None, None), |it| (it.client.clone(), it.active_at))
    }
}

impl Histories {
    /// Returns the entry's duration.
    fn record(&mut self, event: &Event, time: Timestamp) -> Option<Duration> {
        let Some(named) = owner_of(event) else {
            self.record_change(event, time);
            return None;
        };
        let owner = match named {
            Ok(id) => Owner::Id(id.clone()),
            Err(producer) => match self.owners.get(&producer.id) {
                Some(id) => Owner::Id(id.clone()),
                None => self.is_member.then_some(Owner::Producer(producer.id))?,
            },
        };
        let history = self.by_owner.entry(owner.clone()).or_insert_with(|| {
            self.size_bytes += size_of::<History>();
            History::default()
        });
        if history.repeats(event) {
            return None;
        }
        self.last_sequence += 1;
        if history.recency == 0 || history.recency + RECENCY_STEP < self.last_sequence {
            self.by_recency.remove(&history.recency);
            self.by_recency.insert(self.last_sequence, owner.clone());
            history.recency = self.last_sequence;
        }

        let id = match owner {
            Owner::Id(id) => id,
            Owner::Producer(_) => Text::default(),
        };
        if let Some(producer) = producer_named_by(event)
            && history.producer != Some(producer)
        {
            (history.producer.replace(producer)).and_then(|it| self.owners.remove(&it));
            self.owners.insert(producer, id.clone());
        }
        // In a cluster, a partition's leader sends that request on the producer's behalf.
        if let Event::Transition(it) = event
            && it.client.is_some()
            && !(self.is_member && it.cause == Cause::AddPartitionsToTxn)
        {
            history.client.clone_from(&it.client);
        }
        let instant = Instant::now();
        let duration = history.duration_of(event, time, instant);
        self.size_bytes -= history.size_bytes();
        history.push(Entry {
            sequence: self.last_sequence,
            transactional_id: id,
            time,
            instant,
            event: event.clone(),
            duration,
        });
        self.size_bytes += history.size_bytes();
        while self.size_bytes > MEMORY_MAX_BYTES && self.make_room().is_some() {}
        duration
    }

    fn record_change(&mut self, event: &Event, time: Timestamp) {
        let Event::Cluster(ClusterEvent::Changed(it)) = event else {
            return;
        };
        if let Change::Leader { is_first: true, .. }
        | Change::Isr {
            is_election: true, ..
        } = it.change
        {
            return;
        }
        self.last_sequence += 1;
        self.changes.push_back(Entry {
            sequence: self.last_sequence,
            transactional_id: Text::default(),
            time,
            instant: Instant::now(),
            event: event.clone(),
            duration: None,
        });
        if self.changes.len() > CHANGES_MAX {
            self.changes.pop_front();
        }
    }

    /// Forgets the quietest id. The last one left loses its entries one by one.
    fn make_room(&mut self) -> Option<()> {
        if self.by_owner.len() == 1 {
            let history = self.by_owner.values_mut().next()?;
            history.forget_oldest()?;
            self.size_bytes = history.size_bytes();
            return Some(());
        }
        let history = self.by_owner.remove(&self.by_recency.pop_first()?.1)?;
        history.producer.and_then(|it| self.owners.remove(&it));
        self.size_bytes -= history.size_bytes();
        Some(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::inspect::history::ENTRIES_MAX;
    use crate::types::{Offset, Producer, ProducerEpoch, TopicPartition, TxnState};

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
                leader_epoch: Default::default(),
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
        let sizes = histories.by_owner.values().map(History::size_bytes);
        assert_eq!(histories.size_bytes, sizes.sum::<usize>());
        assert_eq!(histories.owners.len(), histories.by_owner.len());
    }
}
