//! The entries that the timeline keeps of one transactional id, and whose an event is.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::{Duration, Instant};

use crate::events::{ClusterEvent, Event, Exchange, Transition};
use crate::types::{Client, Producer, ProducerId, Text, Timestamp, TopicPartition, TxnState};

/// Per id, and for each of its queues.
pub const ENTRIES_MAX: usize = 200;
/// A wide transaction has more room: this many for each partition, up to `WIDTH_MAX` of them.
const ENTRIES_PER_PARTITION: usize = 6;
const WIDTH_MAX: usize = 2048;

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

#[derive(Default)]
pub struct History {
    /// Requests and appends, kept apart so that a long transaction cannot push out its own start.
    pub traffic: VecDeque<Arc<Entry>>,
    /// Markers, added partitions and the like, of which a wide transaction has many.
    pub details: VecDeque<Arc<Entry>>,
    /// Changes of state, which only later ones push out.
    pub milestones: VecDeque<Arc<Entry>>,
    /// The partitions of the latest transaction, and of the one before it.
    widths: [usize; 2],
    /// The sequence of one of its latest entries.
    pub recency: u64,
    pub active_at: Option<Timestamp>,
    pub producer: Option<ProducerId>,
    pub client: Option<Client>,
    /// The entries that durations count from.
    state_entered: Option<Arc<Entry>>,
    markers_sent: Option<Arc<Entry>>,
}

impl History {
    pub fn queues(&self) -> [&VecDeque<Arc<Entry>>; 3] {
        [&self.traffic, &self.details, &self.milestones]
    }

    pub fn start_of(&self, event: &Event) -> Option<&Arc<Entry>> {
        let key = |it: &Exchange| (it.correlation_id, it.client.address);
        match event {
            Event::Reply { exchange, .. } => self.traffic.iter().rev().find(
                |entry| matches!(&entry.event, Event::Request(sent) if key(sent) == key(exchange)),
            ),
            Event::Marker { .. } | Event::Cluster(ClusterEvent::MarkerAnswered { .. }) => {
                self.markers_sent.as_ref()
            }
            Event::Cluster(ClusterEvent::VerificationAnswered(answered, _)) => {
                self.traffic.iter().rev().find(|entry| {
                    matches!(&entry.event, Event::Cluster(ClusterEvent::VerificationSent(sent))
                        if sent.partitions == answered.partitions)
                })
            }
            _ if enters_state(event) => self.state_entered.as_ref(),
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

    /// Returns the size of the entries that had to make room.
    pub fn push(&mut self, entry: Arc<Entry>) -> usize {
        let event = &entry.event;
        if enters_state(event) {
            (self.state_entered, self.markers_sent) = (Some(entry.clone()), None);
        }
        if let Event::WriteTxnMarkers { .. } = event {
            self.markers_sent = Some(entry.clone());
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
        queue.push_back(entry);
        let dropped = queue.drain(..queue.len().saturating_sub(entries_max));
        dropped.map(|it| it.size_bytes()).sum()
    }
}

impl Entry {
    /// Clients choose the length of names and lists, so those are counted.
    pub fn size_bytes(&self) -> usize {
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
        size_of::<Self>() + OVERHEAD_BYTES + self.transactional_id.len() + held_bytes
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
