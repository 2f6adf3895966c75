//! Share sessions: the partitions that each member of a share group reads from this broker.
//!
//! A session belongs to the connection that opened it. When it ends, its member's records go back.

use std::collections::{BTreeMap, BTreeSet};
use std::net::SocketAddr;

use crate::partition::LeaveShare;
use crate::types::{ApiResult, ErrorCode, PartitionId, Text};

pub const OPENING_EPOCH: i32 = 0;
pub const CLOSING_EPOCH: i32 = -1;
/// Bounds the memory of all sessions together.
const PARTITIONS_PER_SESSION: usize = 200;

/// A group id and a member id.
pub type SessionKey = (Text, Text);

/// What partitions must be told.
pub type Departures = Vec<(PartitionId, LeaveShare)>;

#[derive(Default)]
pub struct ShareSessions {
    sessions: BTreeMap<SessionKey, Session>,
    by_connection: BTreeSet<(SocketAddr, SessionKey)>,
    /// How many sessions of a group have a partition.
    readers: BTreeMap<(Text, PartitionId), u32>,
    partition_count: usize,
}

struct Session {
    next_epoch: i32,
    connection: SocketAddr,
    /// Each with its place in the order, and whether the next reply must name it, records or not.
    partitions: BTreeMap<PartitionId, (u64, bool)>,
    last_place: u64,
}

impl ShareSessions {
    /// A session that it replaces keeps its records, as in Kafka.
    pub fn open(
        &mut self,
        key: &SessionKey,
        connection: SocketAddr,
        max_sessions: usize,
        departures: &mut Departures,
    ) -> ApiResult<()> {
        let replaced = self.close(key).into_iter();
        departures.extend(replaced.map(|(id, it)| {
            (
                id,
                LeaveShare {
                    member_id: None,
                    ..it
                },
            )
        }));
        if self.sessions.len() >= max_sessions {
            return Err(ErrorCode::SHARE_SESSION_LIMIT_REACHED.because(format!(
                "group.share.max.share.sessions ({max_sessions}) is reached"
            )));
        }
        let session = Session {
            next_epoch: 1,
            connection,
            partitions: BTreeMap::new(),
            last_place: 0,
        };
        self.sessions.insert(key.clone(), session);
        self.by_connection.insert((connection, key.clone()));
        Ok(())
    }

    /// For every request but the first.
    pub fn resume(&mut self, key: &SessionKey, epoch: i32) -> ApiResult<()> {
        let session = self
            .sessions
            .get_mut(key)
            .ok_or(ErrorCode::SHARE_SESSION_NOT_FOUND)?;
        match epoch {
            CLOSING_EPOCH => {}
            _ if epoch == session.next_epoch => {
                session.next_epoch = epoch.checked_add(1).unwrap_or(1)
            }
            _ => {
                let reason = format!("the session is at epoch {}", session.next_epoch);
                return Err(ErrorCode::INVALID_SHARE_SESSION_EPOCH.because(reason));
            }
        }
        Ok(())
    }

    /// Returns the session's partitions, in order.
    pub fn update(
        &mut self,
        key: &SessionKey,
        (added, forgotten): (Vec<PartitionId>, Vec<PartitionId>),
        max_sessions: usize,
        departures: &mut Departures,
    ) -> ApiResult<Vec<PartitionId>> {
        let session = self
            .sessions
            .get_mut(key)
            .ok_or(ErrorCode::SHARE_SESSION_NOT_FOUND)?;
        for id in added {
            if session.partitions.contains_key(&id) {
                continue;
            } else if self.partition_count >= max_sessions.saturating_mul(PARTITIONS_PER_SESSION) {
                departures.extend(self.close(key));
                return Err(ErrorCode::SHARE_SESSION_LIMIT_REACHED.because(format!(
                    "the sessions have {PARTITIONS_PER_SESSION} partitions for each of \
                     group.share.max.share.sessions"
                )));
            }
            session.last_place += 1;
            session.partitions.insert(id, (session.last_place, true));
            *self.readers.entry((key.0.clone(), id)).or_default() += 1;
            self.partition_count += 1;
        }
        let forgotten = Vec::from_iter(
            (forgotten.into_iter()).filter(|it| session.partitions.remove(it).is_some()),
        );
        let mut kept = Vec::from_iter(session.partitions.keys().copied());
        kept.sort_by_cached_key(|it| session.partitions[it].0);
        departures.extend(forgotten.into_iter().map(|id| self.leave(&key.0, None, id)));
        Ok(kept)
    }

    /// Whether a reply must name a partition that has no records: it is new, or has or had an error.
    pub fn is_news(&mut self, key: &SessionKey, id: PartitionId, has_error: bool) -> bool {
        let session = self.sessions.get_mut(key);
        let known = session.and_then(|it| it.partitions.get_mut(&id));
        known.is_none_or(|(_, is_due)| std::mem::replace(is_due, has_error) || has_error)
    }

    /// Each group with each partition that its members read.
    pub fn partitions(&self) -> impl Iterator<Item = &(Text, PartitionId)> {
        self.readers.keys()
    }

    pub fn has(&self, key: &SessionKey) -> bool {
        self.sessions.contains_key(key)
    }

    pub fn close(&mut self, key: &SessionKey) -> Departures {
        let Some(session) = self.sessions.remove(key) else {
            return Vec::new();
        };
        self.by_connection
            .remove(&(session.connection, key.clone()));
        let leave = |id| self.leave(&key.0, Some(key.1.clone()), id);
        session.partitions.into_keys().map(leave).collect()
    }

    pub fn close_all_of(&mut self, connection: SocketAddr) -> Departures {
        let later = self
            .by_connection
            .range((connection, SessionKey::default())..);
        let own = later.take_while(|it| it.0 == connection);
        let keys = Vec::from_iter(own.map(|it| it.1.clone()));
        keys.iter().flat_map(|key| self.close(key)).collect()
    }

    fn leave(
        &mut self,
        group_id: &Text,
        member_id: Option<Text>,
        id: PartitionId,
    ) -> (PartitionId, LeaveShare) {
        let key = (group_id.clone(), id);
        let others = self.readers.remove(&key).filter(|it| *it > 1);
        self.readers.extend(others.map(|count| (key, count - 1)));
        self.partition_count -= 1;
        let left = LeaveShare {
            group_id: group_id.clone(),
            member_id,
            is_last: others.is_none(),
        };
        (id, left)
    }
}
