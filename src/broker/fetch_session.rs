//! One fetch session: its partitions, what its client knows of each, and which are worth a read.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use foldhash::fast::RandomState;

use crate::metadata::{Acls, BrokerRegistration, MetadataImage};
use crate::partition::{Position, Waiter, Watch};
use crate::protocol::messages::fetch::{FetchPartition, FetchRequest, PartitionData};
use crate::types::{Offset, Text, Timestamp, TopicId};

/// One partition of a fetch. Its topic has a name or an id, by the request's version.
#[derive(Clone, Debug)]
pub struct RequestedPartition {
    pub topic: Text,
    pub topic_id: TopicId,
    pub partition: FetchPartition,
    /// The topic's name, once the broker knows it. A session keeps it when the topic is deleted.
    pub name: Option<Text>,
}

pub fn listed(request: &FetchRequest) -> impl Iterator<Item = RequestedPartition> {
    request.topics.iter().flat_map(|topic| {
        topic.partitions.iter().map(|partition| RequestedPartition {
            topic: topic.topic.clone(),
            topic_id: topic.topic_id,
            partition: partition.clone(),
            name: None,
        })
    })
}

/// A partition that is to be read.
pub struct Due {
    pub wanted: RequestedPartition,
    pub slot: u64,
    pub turn: u64,
    /// The log's end, if the reader was there until now.
    pub caught_up_at: Option<Position>,
}

/// What a fetch has found in one partition.
pub struct Served {
    pub wanted: RequestedPartition,
    pub data: PartitionData,
    /// If the reader has all: where it stands, and what will tell of the next change.
    pub caught_up: Option<(Position, Arc<Waiter>)>,
    pub is_set_aside: bool,
}

pub(super) struct Session {
    pub next_epoch: i32,
    pub uses_topic_ids: bool,
    pub last_used: Timestamp,
    pub watch: Arc<Watch>,
    slots: HashMap<Key, u64, RandomState>,
    /// By slot.
    partitions: HashMap<u64, Cached, RandomState>,
    /// The slots of all that have no waiter, or whose waiter has been woken.
    due: BTreeSet<u64>,
    turns: u64,
    /// Besides a partition itself, these decide what its reader is told.
    metadata: (Arc<Acls>, Arc<BTreeMap<i32, BrokerRegistration>>),
}

type Key = (TopicId, Text, i32);

struct Cached {
    wanted: RequestedPartition,
    /// Partitions are served in this order. One that had data goes to the back, so that none starves.
    turn: u64,
    /// The high watermark and log start that the client knows.
    reported: Option<(Offset, Offset)>,
    caught_up: Option<(Position, Arc<Waiter>)>,
}

impl Session {
    pub fn new(uses_topic_ids: bool, image: &MetadataImage, now: Timestamp) -> Self {
        Self {
            next_epoch: 0,
            uses_topic_ids,
            last_used: now,
            watch: Arc::default(),
            slots: HashMap::default(),
            partitions: HashMap::default(),
            due: BTreeSet::new(),
            turns: 0,
            metadata: (image.acls.clone(), image.brokers.clone()),
        }
    }

    pub fn len(&self) -> usize {
        self.partitions.len()
    }

    pub fn update(&mut self, request: &FetchRequest, image: &MetadataImage, now: Timestamp) {
        self.next_epoch = self.next_epoch.checked_add(1).unwrap_or(1);
        self.last_used = now;
        self.watch.note_fetch(now);
        for wanted in listed(request) {
            self.turns += 1;
            let slot = *self.slots.entry(key(&wanted)).or_insert(self.turns);
            let cached = self.partitions.entry(slot).or_insert(Cached {
                wanted: wanted.clone(),
                turn: self.turns,
                reported: None,
                caught_up: None,
            });
            // A follower drops a reply that it gets after it has learnt of a new epoch.
            if cached.wanted.partition.current_leader_epoch != wanted.partition.current_leader_epoch
            {
                cached.reported = None;
            }
            cached.wanted.partition = wanted.partition;
            self.due.insert(slot);
        }
        for topic in &request.forgotten_topics_data {
            for index in &topic.partitions {
                if let Some(slot) =
                    (self.slots).remove(&(topic.topic_id, topic.topic.clone(), *index))
                {
                    self.partitions.remove(&slot);
                    self.due.remove(&slot);
                }
            }
        }
        // The limit on all sessions counts only the partitions that they still have.
        self.slots.shrink_to(2 * self.slots.len());
        self.partitions.shrink_to(2 * self.partitions.len());
        let (acls, brokers) = &self.metadata;
        if !Arc::ptr_eq(acls, &image.acls) || !Arc::ptr_eq(brokers, &image.brokers) {
            self.metadata = (image.acls.clone(), image.brokers.clone());
            self.due.extend(self.partitions.keys());
        }
        self.take_woken();
        for slot in &self.due {
            if let Some(Cached { wanted, .. }) = self.partitions.get_mut(slot) {
                wanted.name = wanted.name.take().or_else(|| match self.uses_topic_ids {
                    true => Some(image.topic_by_id(wanted.topic_id)?.name.clone()),
                    false => Some(wanted.topic.clone()),
                });
            }
        }
    }

    /// They stay due until a reply has told of them.
    pub fn take_woken(&mut self) -> Vec<u64> {
        let mut woken = self.watch.take_woken();
        woken.retain(|it| self.partitions.contains_key(it));
        self.due.extend(&woken);
        woken
    }

    pub fn due(&self) -> Vec<Due> {
        self.describe(&self.due)
    }

    pub fn describe<'a>(&self, slots: impl IntoIterator<Item = &'a u64>) -> Vec<Due> {
        let describe = |slot: &u64| {
            let cached = self.partitions.get(slot)?;
            Some(Due {
                wanted: cached.wanted.clone(),
                slot: *slot,
                turn: cached.turn,
                caught_up_at: cached.caught_up.as_ref().map(|it| it.0),
            })
        };
        slots.into_iter().filter_map(describe).collect()
    }

    /// Returns whether the client must be sent it.
    pub fn note(&mut self, served: &mut Served, is_incremental: bool) -> bool {
        let slot = self.slots.get(&key(&served.wanted));
        let Some((slot, cached)) = slot.and_then(|it| Some((it, self.partitions.get_mut(it)?)))
        else {
            return false;
        };
        cached.caught_up = served.caught_up.take();
        if cached.caught_up.is_some() {
            self.due.remove(slot);
        }
        let (data, has_records) = (&served.data, served.data.records.size() > 0);
        // A session starts in the order of its first reply.
        if has_records && is_incremental || served.is_set_aside && !is_incremental {
            self.turns += 1;
            cached.turn = self.turns;
        }
        let offsets = (data.high_watermark, data.log_start_offset);
        let has_moved = cached.reported.replace(offsets) != Some(offsets);
        // A follower that has to truncate takes no offsets from that reply.
        cached.reported.take_if(|_| data.diverging_epoch.epoch >= 0);
        let is_trouble = data.error_code.is_error()
            || data.diverging_epoch.epoch >= 0
            || data.preferred_read_replica >= 0;
        !is_incremental || has_records || has_moved || is_trouble
    }
}

fn key(wanted: &RequestedPartition) -> Key {
    (
        wanted.topic_id,
        wanted.topic.clone(),
        wanted.partition.partition,
    )
}
