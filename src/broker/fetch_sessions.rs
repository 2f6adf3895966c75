//! Incremental fetch sessions (KIP-227): after a full fetch, both sides send only what has changed.

use std::collections::BTreeMap;
use std::sync::Arc;

use parking_lot::Mutex;

use super::fetch_session::{Due, Served, Session};
use crate::metadata::MetadataImage;
use crate::partition::Watch;
use crate::protocol::messages::fetch::FetchRequest;
use crate::types::{ErrorCode, Timestamp};

const NO_SESSION: i32 = 0;
const OPENING_EPOCH: i32 = 0;
const CLOSING_EPOCH: i32 = -1;
/// A session that has been idle this long gives way to a new one.
const EVICTABLE_AFTER_MS: i64 = 120_000;
/// Bounds the memory of all sessions together. A client beyond it sends full fetches.
const PARTITIONS_PER_SLOT: usize = 200;

type Shared = Arc<Mutex<Session>>;

pub struct FetchSessions {
    sessions: BTreeMap<i32, Shared>,
    slots: usize,
    partition_count: usize,
    rng: fastrand::Rng,
}

/// A fetch in progress. One that has no session has a session of its own, which ends with it.
pub struct FetchContext {
    pub watch: Arc<Watch>,
    session: Shared,
    session_id: i32,
    is_incremental: bool,
    next_epoch: i32,
}

impl FetchContext {
    pub fn is_kept(&self) -> bool {
        self.session_id != NO_SESSION
    }

    pub fn len(&self) -> usize {
        self.session.lock().len()
    }

    pub fn due(&self) -> Vec<Due> {
        self.session.lock().due()
    }

    /// `None` if the client has sent its next request meanwhile, which is then told in its place.
    pub fn woken(&self) -> Option<Vec<Due>> {
        let mut session = self.session.lock();
        if session.next_epoch != self.next_epoch {
            self.watch.changed.notify_one();
            return None;
        }
        let slots = session.take_woken();
        Some(session.describe(&slots))
    }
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

    pub fn begin(
        &mut self,
        request: &FetchRequest,
        uses_topic_ids: bool,
        image: &MetadataImage,
        now: Timestamp,
    ) -> Result<FetchContext, ErrorCode> {
        let is_incremental = !matches!(request.session_epoch, OPENING_EPOCH | CLOSING_EPOCH);
        let mut session_id = request.session_id;
        let shared = if is_incremental {
            self.resume(request, uses_topic_ids)?
        } else {
            self.take(session_id);
            session_id = NO_SESSION;
            Arc::new(Session::new(uses_topic_ids, image, now).into())
        };
        let mut session = shared.lock();
        session.update(request, image, now);

        let is_emptied = is_incremental && session.len() == 0;
        let is_wanted = request.session_epoch != CLOSING_EPOCH && !is_emptied;
        if is_wanted && self.make_room(session.len(), now) {
            while session_id == NO_SESSION || self.sessions.contains_key(&session_id) {
                session_id = self.rng.i32(1..);
            }
            self.partition_count += session.len();
            self.sessions.insert(session_id, shared.clone());
        } else if is_wanted && is_incremental {
            return Err(ErrorCode::FETCH_SESSION_ID_NOT_FOUND);
        } else {
            session_id = NO_SESSION;
        }
        Ok(FetchContext {
            watch: session.watch.clone(),
            session: shared.clone(),
            session_id,
            is_incremental,
            next_epoch: session.next_epoch,
        })
    }

    /// Drops the results that tell the client nothing new, and returns the session's id and error.
    pub fn finish(&mut self, fetch: FetchContext, results: &mut Vec<Served>) -> (i32, ErrorCode) {
        if !self.sessions.contains_key(&fetch.session_id) {
            return (NO_SESSION, ErrorCode::NONE);
        }
        let mut session = fetch.session.lock();
        if session.next_epoch != fetch.next_epoch {
            // The client has sent its next request while this one was held.
            results.clear();
            return (fetch.session_id, ErrorCode::INVALID_FETCH_SESSION_EPOCH);
        }
        results.retain_mut(|it| session.note(it, fetch.is_incremental));
        (fetch.session_id, ErrorCode::NONE)
    }

    fn resume(&mut self, request: &FetchRequest, uses_ids: bool) -> Result<Shared, ErrorCode> {
        if let Some(session) = self.sessions.get(&request.session_id).map(|it| it.lock()) {
            if session.next_epoch != request.session_epoch {
                return Err(ErrorCode::INVALID_FETCH_SESSION_EPOCH);
            } else if session.uses_topic_ids != uses_ids {
                return Err(ErrorCode::FETCH_SESSION_TOPIC_ID_ERROR);
            }
        }
        (self.take(request.session_id)).ok_or(ErrorCode::FETCH_SESSION_ID_NOT_FOUND)
    }

    fn take(&mut self, id: i32) -> Option<Shared> {
        let session = self.sessions.remove(&id)?;
        self.partition_count -= session.lock().len();
        Some(session)
    }

    fn make_room(&mut self, partition_count: usize, now: Timestamp) -> bool {
        while self.sessions.len() >= self.slots
            || self.partition_count + partition_count > self.slots * PARTITIONS_PER_SLOT
        {
            let uses = self
                .sessions
                .iter()
                .map(|(id, it)| (it.lock().last_used, *id));
            match uses
                .min()
                .filter(|(used, _)| now - *used >= EVICTABLE_AFTER_MS)
            {
                Some((_, id)) => self.take(id),
                None => return false,
            };
        }
        true
    }
}
