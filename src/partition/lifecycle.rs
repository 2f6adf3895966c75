//! The messages that look after a partition.

use std::sync::Arc;

use super::Partition;
use super::commit::Waiting;
use crate::config::TopicConfig;
use crate::storage::{Cursor, Replayer, StorageError};
use crate::types::{ErrorCode, Handle, LeaderEpoch, Reply, Timestamp};

#[derive(Debug)]
pub struct Reconfigure {
    pub leader_epoch: LeaderEpoch,
    pub config: Arc<TopicConfig>,
}

impl Handle<Reconfigure> for Partition {
    type Output = ();

    fn handle(&mut self, change: Reconfigure, reply: Reply<()>, _now: Timestamp) {
        self.assignment.leader_epoch = change.leader_epoch;
        self.assignment.config = change.config;
        reply.ok(());
    }
}

/// For a coordinator of this leader epoch: the whole log, once all of it is committed.
#[derive(Debug)]
pub struct ReadLog(pub LeaderEpoch);

impl Handle<ReadLog> for Partition {
    type Output = Vec<Cursor>;

    fn handle(&mut self, ReadLog(epoch): ReadLog, reply: Reply<Vec<Cursor>>, now: Timestamp) {
        let read = self
            .check_leader(epoch)
            .and_then(|()| match self.holding.is_empty() {
                true => Ok((self.log()?.end_offset() - 1, self.whole_log()?)),
                false => Err(ErrorCode::KAFKA_STORAGE_ERROR.because("writes wait for disk space")),
            });
        match read {
            Ok((last_offset, log)) => self.wait(Waiting::Read {
                last_offset,
                log,
                reply,
            }),
            Err(refusal) => reply.send(Err(refusal)),
        }
        self.commit(now);
    }
}

/// Makes the log independent of the journal, and takes a snapshot if a start would otherwise replay
/// more than `replay_bytes`.
#[derive(Debug)]
pub struct Flush {
    pub replay_bytes: u64,
}

impl Handle<Flush> for Partition {
    type Output = ();

    fn handle(&mut self, flush: Flush, reply: Reply<()>, now: Timestamp) {
        let mut taken = Ok(());
        if let Ok(log) = &mut self.log {
            log.leave_journal();
            if log.bytes_since_snapshot() > flush.replay_bytes {
                let room = log.check_room();
                let snapshot = |()| log.take_snapshot(self.producers.snapshot());
                taken = room.and_then(snapshot);
            }
        }
        let taken = taken.map_err(|error| self.storage_failure(&error));
        self.commit(now);
        match taken {
            Ok(()) => self.after_syncs(reply),
            Err(refusal) => reply.send(Err(refusal)),
        }
    }
}

#[derive(Debug)]
pub struct ExpireProducers;

impl Handle<ExpireProducers> for Partition {
    type Output = ();

    fn handle(&mut self, _: ExpireProducers, reply: Reply<()>, now: Timestamp) {
        let expiration_ms = i64::from(self.broker_config.producer_id_expiration_ms);
        self.producers.expire(now - expiration_ms);
        reply.ok(());
    }
}

/// A read that ran elsewhere has failed. The answer is the error to give the client.
#[derive(Debug)]
pub struct ReportFailure(pub StorageError);

impl Handle<ReportFailure> for Partition {
    type Output = std::convert::Infallible;

    fn handle(&mut self, failure: ReportFailure, reply: Reply<Self::Output>, _now: Timestamp) {
        let offline = self.log().err();
        reply.send(Err(
            offline.unwrap_or_else(|| self.storage_failure(&failure.0))
        ));
    }
}

/// The topic is deleted. Once this is answered, nothing touches the partition's directory again.
#[derive(Debug)]
pub struct Close;

impl Handle<Close> for Partition {
    type Output = ();

    fn handle(&mut self, _: Close, reply: Reply<()>, _now: Timestamp) {
        if let Ok(log) = &mut self.log {
            log.drop_tail();
        }
        self.refuse_from_now_on(ErrorCode::UNKNOWN_TOPIC_OR_PARTITION.into());
        if let Some(reply) = self.stop_opening(reply) {
            self.after_all_work(reply);
        }
    }
}
