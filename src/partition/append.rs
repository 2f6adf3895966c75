//! The messages from producers and coordinators. `leader.rs` has the way of an append from here.

use super::delayed::{Appended, DelayedOperation};
use super::leader::Leader;
use super::machine::Partition;
use super::pending_appends::{Append, PendingAppend};
use super::producer_state::VerificationGuard;
use crate::storage::Cursor;
use crate::types::{
    ApiError, ErrorCode, Handle, LeaderEpoch, Marker, Producer, Reply, Timestamp, TxnProtocol,
};

impl Handle<Append> for Partition {
    type Output = Appended;
    const ALLOWS_PENDING_WRITES: bool = true;

    fn handle(&mut self, append: Append, reply: Reply<Appended>, now: Timestamp) {
        let append = PendingAppend::of_records(append, reply);
        self.with_leader(append, PendingAppend::refuse, now, Leader::append);
    }
}

/// Phase two of EndTxn, for one partition. It is answered once the marker is committed.
#[derive(Debug, serde::Serialize)]
pub struct WriteTxnMarker(pub Marker);

impl Handle<WriteTxnMarker> for Partition {
    type Output = ();
    const ALLOWS_PENDING_WRITES: bool = true;

    fn handle(&mut self, marker: WriteTxnMarker, reply: Reply<()>, now: Timestamp) {
        let append = PendingAppend::of_marker(marker.0, reply, now);
        self.with_leader(append, PendingAppend::refuse, now, Leader::append);
    }
}

/// A write that waits out a shortage of space or descriptors, in order with others of its kind.
///
/// The controller and the group coordinator change their state first and write afterwards, so a
/// refused write would make them load their logs again.
#[derive(Debug, serde::Serialize)]
pub struct RetryOnNoSpace<M>(pub M);

impl Handle<RetryOnNoSpace<Append>> for Partition {
    type Output = Appended;

    fn handle(&mut self, append: RetryOnNoSpace<Append>, reply: Reply<Appended>, now: Timestamp) {
        let append = PendingAppend::of_records(append.0, reply);
        self.with_leader(append, PendingAppend::refuse, now, Leader::append_or_block);
    }
}

impl Handle<RetryOnNoSpace<WriteTxnMarker>> for Partition {
    type Output = ();

    fn handle(&mut self, write: RetryOnNoSpace<WriteTxnMarker>, reply: Reply<()>, now: Timestamp) {
        let append = PendingAppend::of_marker(write.0.0, reply, now);
        self.with_leader(append, PendingAppend::refuse, now, Leader::append_or_block);
    }
}

/// Asked before the coordinator is. The answer is `None` if the transaction is open here already.
#[derive(Debug, serde::Serialize)]
pub struct BeginVerification {
    pub producer: Producer,
    pub sequence: i32,
    pub protocol: TxnProtocol,
}

impl Handle<BeginVerification> for Partition {
    type Output = Option<VerificationGuard>;
    const ALLOWS_PENDING_WRITES: bool = true;

    fn handle(
        &mut self,
        begin: BeginVerification,
        reply: Reply<Option<VerificationGuard>>,
        now: Timestamp,
    ) {
        let BeginVerification {
            producer,
            sequence,
            protocol,
        } = begin;
        self.with_leader(reply, refuse, now, |leader, reply, log, info, now| {
            let written = leader.write_pending_of(producer.id, log, info, now);
            let (producers, limit) = (
                &mut log.producers,
                info.broker_config.max_partition_producers,
            );
            let room = producers.check_room_for(producer.id, limit);
            reply.send(room.map_err(|it| info.refuse(producer, it, now)).map(|()| {
                let is_needed = !producers.has_open_transaction(producer);
                is_needed.then(|| producers.begin_verification(producer, sequence, protocol, now))
            }));
            written
        });
    }
}

/// For a coordinator of this leader epoch: the whole log, once all of it is committed.
#[derive(Debug, serde::Serialize)]
pub struct ReadLog(pub LeaderEpoch);

impl Handle<ReadLog> for Partition {
    type Output = Vec<Cursor>;

    fn handle(&mut self, ReadLog(epoch): ReadLog, reply: Reply<Vec<Cursor>>, now: Timestamp) {
        self.with_leader(reply, refuse, now, |leader, reply, log, info, _| {
            if epoch != info.assignment.leader_epoch {
                refuse(reply, ErrorCode::NOT_LEADER_OR_FOLLOWER.into());
            } else if leader.has_blocked() {
                let reason = "earlier writes wait for disk space or descriptors";
                refuse(reply, ErrorCode::KAFKA_STORAGE_ERROR.because(reason));
            } else {
                let read = DelayedOperation::ReadLog(log.local.cursors(), reply);
                leader.delayed.push(log.local.end_offset() - 1, read);
            }
            Ok(())
        });
    }
}

fn refuse<T>(reply: Reply<T>, refusal: ApiError) {
    reply.send(Err(refusal));
}

#[derive(Debug, serde::Serialize)]
pub struct ExpireProducers;

impl Handle<ExpireProducers> for Partition {
    type Output = ();

    fn handle(&mut self, _: ExpireProducers, reply: Reply<()>, now: Timestamp) {
        reply.send(self.with_log(|log, info| {
            let expiration_ms = i64::from(info.broker_config.producer_id_expiration_ms);
            log.producers.expire(now - expiration_ms);
            Ok(())
        }));
    }
}
