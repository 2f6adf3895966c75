//! Incremental fetch sessions (KIP-227): after a full fetch, both sides send only what has changed.

use std::collections::BTreeMap;

use crate::protocol::messages::fetch::{FetchPartition, FetchRequest, PartitionData};
use crate::types::{ErrorCode, Offset, Text, Timestamp, TopicId};

const NO_SESSION: i32 = 0;
const OPENING_EPOCH: i32 = 0;
const CLOSING_EPOCH: i32 = -1;
/// A session that has been idle this long gives way to a new one.
const EVICTABLE_AFTER_MS: i64 = 120_000;
/// Bounds the memory of all sessions together. A client beyond it sends full fetches.
const PARTITIONS_PER_SLOT: usize = 200;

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

pub struct FetchSessions {
    sessions: BTreeMap<i32, Session>,
    slots: usize,
    partition_count: usize,
    rng: fastrand::Rng,
}

struct Session {
    next_epoch: i32,
    uses_topic_ids: bool,
    last_used: Timestamp,
    partitions: BTreeMap<Key, Cached>,
    turns: u64,
}

type Key = (TopicId, Text, i32);

struct Cached {
    wanted: RequestedPartition,
    /// Partitions are served in this order. One that had data goes to the back, so that none starves.
    turn: u64,
    /// The high watermark and log start that the client knows.
    reported: Option<(Offset, Offset)>,
}

/// A fetch in progress.
pub struct FetchContext {
    session_id: i32,
    is_incremental: bool,
    next_epoch: i32,
}

impl FetchSessions {
    pub fn new(slots: usize, rng: fastrand::Rng) -> Self {
        Self {
            sessions: BTreeMap::new(),
            slots,
            partition_count: 0,
            rng,
        }
    }

    /// Works out which partitions the request is about, in the order in which to serve them.
    pub fn begin(
        &mut self,
        request: &FetchRequest,
        uses_topic_ids: bool,
        name_of: impl Fn(&RequestedPartition) -> Option<Text>,
        now: Timestamp,
    ) -> Result<(FetchContext, Vec<RequestedPartition>), ErrorCode> {
        let is_incremental = !matches!(request.session_epoch, OPENING_EPOCH | CLOSING_EPOCH);
        let mut session_id = request.session_id;
        let mut session = if is_incremental {
            self.resume(request, uses_topic_ids)?
        } else {
            self.take(session_id);
            session_id = NO_SESSION;
            Session {
                next_epoch: OPENING_EPOCH,
                uses_topic_ids,
                last_used: now,
                partitions: BTreeMap::new(),
                turns: 0,
            }
        };
        session.update(request, now);
        for Cached { wanted, .. } in session.partitions.values_mut() {
            wanted.name = wanted.name.take().or_else(|| name_of(wanted));
        }
        let next_epoch = session.next_epoch;
        let mut cached: Vec<_> = session.partitions.values().collect();
        cached.sort_unstable_by_key(|it| it.turn);
        let wanted: Vec<_> = cached.into_iter().map(|it| it.wanted.clone()).collect();

        let is_emptied = is_incremental && wanted.is_empty();
        let is_wanted = request.session_epoch != CLOSING_EPOCH && !is_emptied;
        if is_wanted && self.make_room(wanted.len(), now) {
            while session_id == NO_SESSION || self.sessions.contains_key(&session_id) {
                session_id = self.rng.i32(1..);
            }
            self.partition_count += wanted.len();
            self.sessions.insert(session_id, session);
        } else if is_wanted && is_incremental {
            return Err(ErrorCode::FETCH_SESSION_ID_NOT_FOUND);
        } else {
            session_id = NO_SESSION;
        }
        let ticket = FetchContext {
            session_id,
            is_incremental,
            next_epoch,
        };
        Ok((ticket, wanted))
    }

    /// Drops the results that tell the client nothing new, and returns the session's id and error.
    pub fn finish(
        &mut self,
        ticket: FetchContext,
        results: &mut Vec<(RequestedPartition, PartitionData)>,
    ) -> (i32, ErrorCode) {
        let Some(session) = self.sessions.get_mut(&ticket.session_id) else {
            return (NO_SESSION, ErrorCode::NONE);
        };
        if session.next_epoch != ticket.next_epoch {
            // The client has sent its next request while this one was held.
            results.clear();
            return (ticket.session_id, ErrorCode::INVALID_FETCH_SESSION_EPOCH);
        }
        results.retain(|(wanted, data)| session.note(wanted, data, ticket.is_incremental));
        (ticket.session_id, ErrorCode::NONE)
    }

    fn resume(
        &mut self,
        request: &FetchRequest,
        uses_topic_ids: bool,
    ) -> Result<Session, ErrorCode> {
        match self.sessions.get(&request.session_id) {
            Some(session) if session.next_epoch != request.session_epoch => {
                Err(ErrorCode::INVALID_FETCH_SESSION_EPOCH)
            }
            Some(session) if session.uses_topic_ids != uses_topic_ids => {
                Err(ErrorCode::FETCH_SESSION_TOPIC_ID_ERROR)
            }
            _ => (self.take(request.session_id)).ok_or(ErrorCode::FETCH_SESSION_ID_NOT_FOUND),
        }
    }

    fn take(&mut self, id: i32) -> Option<Session> {
        let session = self.sessions.remove(&id)?;
        self.partition_count -= session.partitions.len();
        Some(session)
    }

    fn make_room(&mut self, partition_count: usize, now: Timestamp) -> bool {
        while self.sessions.len() >= self.slots
            || self.partition_count + partition_count > self.slots * PARTITIONS_PER_SLOT
        {
            let oldest = self.sessions.iter().min_by_key(|(_, it)| it.last_used);
            match oldest.filter(|(_, it)| now - it.last_used >= EVICTABLE_AFTER_MS) {
                Some((&id, _)) => self.take(id),
                None => return false,
            };
        }
        true
    }
}

impl Session {
    fn update(&mut self, request: &FetchRequest, now: Timestamp) {
        self.next_epoch = self.next_epoch.checked_add(1).unwrap_or(1);
        self.last_used = now;
        for wanted in listed(request) {
            self.turns += 1;
            let cached = self.partitions.entry(key(&wanted)).or_insert(Cached {
                wanted: wanted.clone(),
                turn: self.turns,
                reported: None,
            });
            cached.wanted.partition = wanted.partition;
        }
        for topic in &request.forgotten_topics_data {
            for index in &topic.partitions {
                (self.partitions).remove(&(topic.topic_id, topic.topic.clone(), *index));
            }
        }
    }

    /// Returns whether the client must be sent `data`.
    fn note(
        &mut self,
        wanted: &RequestedPartition,
        data: &PartitionData,
        is_incremental: bool,
    ) -> bool {
        let Some(cached) = self.partitions.get_mut(&key(wanted)) else {
            return false;
        };
        let has_records = data.records.size() > 0;
        // A session starts in the order of its first reply.
        if has_records || !is_incremental {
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
