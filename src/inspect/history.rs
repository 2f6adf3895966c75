//! The entries that the timeline keeps of one transactional id, and whose an event is.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use crate::events::{ClusterEvent, Event, Exchange, Transition};
use crate::types::{Client, Producer, ProducerId, Text, Timestamp, TopicPartition, TxnState};

/// Per id, and for each of its queues.
pub const ENTRIES_MAX: usize = 200;
/// A wide transaction has more room: this many for each partition, up to `WIDTH_MAX` of them.
const ENTRIES_PER_PARTITION: usize = 6;
const WIDTH_MAX: usize = 2048;

#[derive(Clone)]
pub struct Entry {
    /// Rises by one with each entry of any id.
    pub sequence: u64,
    /// Empty if this node does not know it.
    pub transactional_id: Text,
    pub time: Timestamp,
    pub instant: Instant,
    pub event: Event,
    /// Since the request of a reply, the previous change of state, or the start of phase two.
    pub duration: Option<Duration>,
}

/// What is needed of an entry that a duration counts from.
#[derive(Clone, Copy)]
struct Start {
    sequence: u64,
    instant: Instant,
    /// Of an event that happened before it was seen.
    replayed_at: Option<Timestamp>,
}

/// The entries lie in the queues themselves, so that a new one takes the memory of the oldest.
#[derive(Default)]
pub struct History {
    /// Requests and appends, kept apart so that a long transaction cannot push out its own start.
    traffic: VecDeque<Entry>,
    /// Markers, added partitions and the like, of which a wide transaction has many.
    details: VecDeque<Entry>,
    /// Changes of state, which only later ones push out.
    milestones: VecDeque<Entry>,
    /// Of all entries.
    held_bytes: usize,
    /// The partitions of the latest transaction, and of the one before it.
    widths: [usize; 2],
    /// The sequence of one of its latest entries.
    pub recency: u64,
    pub active_at: Option<Timestamp>,
    pub producer: Option<ProducerId>,
    pub client: Option<Client>,
    /// The entries that durations count from.
    state_entered: Option<Start>,
    markers_sent: Option<Start>,
}

impl History {
    pub fn queues(&self) -> [&VecDeque<Entry>; 3] {
        [&self.traffic, &self.details, &self.milestones]
    }

    pub fn size_bytes(&self) -> usize {
        let places: usize = self.queues().map(VecDeque::capacity).iter().sum();
        size_of::<Self>() + places * size_of::<Entry>() + self.held_bytes
    }

    /// See `Entry::duration`.
    pub fn duration_of(&self, event: &Event, time: Timestamp, now: Instant) -> Option<Duration> {
        let start = self.start_of(event)?;
        Some(match start.replayed_at {
            Some(then) => Duration::from_millis((time - then).max(0) as u64),
            None => now - start.instant,
        })
    }

    fn start_of(&self, event: &Event) -> Option<Start> {
        let key = |it: &Exchange| (it.correlation_id, it.client.address);
        let latest = |is_start: &dyn Fn(&Event) -> bool| {
            let mut entries = self.traffic.iter().rev();
            entries.find(|it| is_start(&it.event)).map(Entry::as_start)
        };
        match event {
            Event::Reply { exchange, .. } => {
                latest(&|it| matches!(it, Event::Request(sent) if key(sent) == key(exchange)))
            }
            Event::Marker { .. } | Event::Cluster(ClusterEvent::MarkerAnswered { .. }) => {
                self.markers_sent
            }
            Event::Cluster(ClusterEvent::VerificationAnswered(answered, _)) => latest(&|it| {
                matches!(it, Event::Cluster(ClusterEvent::VerificationSent(sent))
                    if sent.partitions == answered.partitions)
            }),
            _ if enters_state(event) => self.state_entered,
            _ => None,
        }
    }

    /// A marker is sent again and again for as long as its leader is away. Once is enough to tell.
    pub fn repeats(&self, event: &Event) -> bool {
        let (Event::Cluster(event), Some(start)) = (event, &self.markers_sent) else {
            return false;
        };
        let since = (self.details.iter().rev()).take_while(|it| it.sequence > start.sequence);
        let alike = since.filter(|it| matches!(&it.event, Event::Cluster(it) if it == event));
        match event {
            // The first retry is news.
            ClusterEvent::MarkersSent { .. } => alike.count() > 1,
            ClusterEvent::MarkerAnswered { code, .. } => code.is_error() && alike.count() > 0,
            _ => false,
        }
    }

    pub fn push(&mut self, entry: Entry) {
        let event = &entry.event;
        if enters_state(event) {
            (self.state_entered, self.markers_sent) = (Some(entry.as_start()), None);
        }
        if let Event::WriteTxnMarkers { .. } = event {
            self.markers_sent = Some(entry.as_start());
        }
        if !matches!(event, Event::Cluster(ClusterEvent::TakenOver { .. })) {
            self.active_at = self.active_at.max(Some(entry.time));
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
            Event::Request(_)
            | Event::Reply { .. }
            | Event::Appended { .. }
            | Event::Cluster(
                ClusterEvent::VerificationSent(_) | ClusterEvent::VerificationAnswered(..),
            ) => (&mut self.traffic, wide_max),
            Event::WriteTxnMarkers { .. } | Event::Cluster(ClusterEvent::TakenOver { .. }) => {
                (&mut self.milestones, ENTRIES_MAX)
            }
            _ if enters_state(event) => (&mut self.milestones, ENTRIES_MAX),
            _ => (&mut self.details, wide_max),
        };
        while queue.len() >= entries_max
            && let Some(oldest) = queue.pop_front()
        {
            self.held_bytes -= oldest.held_bytes();
        }
        queue.shrink_to(2 * entries_max);
        self.held_bytes += entry.held_bytes();
        queue.push_back(entry);
    }

    /// Changes of state go last. `None` if it has no entry left.
    pub fn forget_oldest(&mut self) -> Option<()> {
        let queues = [&mut self.traffic, &mut self.details, &mut self.milestones];
        self.held_bytes -= (queues.into_iter().find_map(VecDeque::pop_front))?.held_bytes();
        Some(())
    }
}

impl Entry {
    fn as_start(&self) -> Start {
        Start {
            sequence: self.sequence,
            instant: self.instant,
            replayed_at: matches!(self.event, Event::Replayed { .. }).then_some(self.time),
        }
    }

    /// Clients choose the length of names and lists, so those are counted.
    fn held_bytes(&self) -> usize {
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
            }
            | Event::Cluster(ClusterEvent::MarkersSent {
                partitions: all, ..
            }) => places(all),
            Event::Cluster(
                ClusterEvent::VerificationSent(it) | ClusterEvent::VerificationAnswered(it, _),
            ) => places(&it.partitions),
            Event::OffsetsPending {
                group_id, offsets, ..
            }
            | Event::OffsetsResolved {
                group_id, offsets, ..
            } => group_id.len() + offsets.iter().map(|it| place(&it.0)).sum::<usize>(),
            _ => 0,
        };
        self.transactional_id.len() + held_bytes
    }
}

/// The id that an event names. Partitions and groups know only the producer.
pub fn owner_of(event: &Event) -> Option<Result<&Text, &Producer>> {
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
        Event::Cluster(event) => match event {
            ClusterEvent::TakenOver {
                transactional_id, ..
            } => Ok(transactional_id),
            ClusterEvent::VerificationSent(it) | ClusterEvent::VerificationAnswered(it, _) => {
                Ok(&it.transactional_id)
            }
            ClusterEvent::MarkersSent { marker, .. }
            | ClusterEvent::MarkerAnswered { marker, .. } => Err(&marker.producer),
            ClusterEvent::Changed(_) => return None,
        },
    })
}

/// The id's producer, if the event has the coordinator's word for it.
pub fn producer_named_by(event: &Event) -> Option<ProducerId> {
    match event {
        Event::Cluster(ClusterEvent::VerificationAnswered(it, code)) if !code.is_error() => {
            Some(it.producer.id)
        }
        _ => change_in(event).map(|(producer, ..)| producer.id),
    }
}

pub fn change_in(event: &Event) -> Option<(Producer, Option<TxnState>, TxnState)> {
    match event {
        Event::Transition(it) => Some((it.producer, Some(it.from), it.to)),
        Event::Replayed {
            producer, from, to, ..
        } => Some((*producer, *from, *to)),
        _ => None,
    }
}

pub fn is_end(event: &Event) -> bool {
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
