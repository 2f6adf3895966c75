//! Reads all partitions at once, applies the byte limits in order, and waits for more.
//!
//! A long poll belongs to the request. Each read also subscribes to its partition, so no append can
//! fall between the look and the wait.

use std::sync::Arc;

use tokio::sync::Notify;

use super::reader::Reader;
use crate::broker::{Broker, RequestedPartition};
use crate::partition::{Backlog, Fetch, Fetched, Position};
use crate::protocol::messages::fetch::FetchRequest;
use crate::types::{ErrorCode, Isolation, LeaderEpoch, PartitionId};

/// A partition, or the error of reading it, which ends the request's wait.
pub(super) type Found = Result<PartitionId, ErrorCode>;

pub(super) type Read = Result<(PartitionId, Fetched), ErrorCode>;

pub(super) async fn poll(
    request: &FetchRequest,
    reader: &Reader,
    wanted: &[(RequestedPartition, Found)],
    broker: &impl Broker,
) -> Vec<Read> {
    let deadline = broker.now() + request.max_wait_ms.into();
    let max_bytes = request.max_bytes.clamp(0, broker.config().fetch_max_bytes) as usize;
    let min_bytes = (request.min_bytes.max(0) as usize).min(max_bytes);
    let mut may_wait = request.max_wait_ms > 0 && !wanted.is_empty();
    // Empty until the request is held.
    let mut positions: Vec<Position> = Vec::new();
    loop {
        let watcher = may_wait.then(|| Arc::new(Notify::new()));
        let ask = |(index, (wanted, found)): (usize, &(RequestedPartition, Found))| {
            let id = (*found)?;
            let fetch = Fetch {
                offset: wanted.partition.fetch_offset,
                max_bytes: wanted.max_bytes().min(max_bytes),
                isolation: Isolation::from_level(request.isolation_level),
                leader_epoch: wanted.partition.current_leader_epoch.max(LeaderEpoch::NONE),
                source: reader.source(id, broker),
                last_fetched_epoch: LeaderEpoch(wanted.partition.last_fetched_epoch.max(-1)),
                waiter: watcher.as_ref().map(Arc::downgrade),
                held_at: positions.get(index).copied(),
            };
            Ok((id, reader.ask(id, fetch, &wanted.partition, broker)))
        };
        let mut reads = Vec::with_capacity(wanted.len());
        for asked in wanted.iter().enumerate().map(ask).collect::<Vec<_>>() {
            reads.push(match asked {
                Ok((id, answer)) => answer.await.map(|it| (id, it)).map_err(|it| it.code),
                Err(code) => Err(code),
            });
        }
        let reply_bytes = apply_limits(wanted, &mut reads, max_bytes);
        // As in Kafka, the size of the reply counts only before the request is held.
        let is_due =
            positions.is_empty() && reply_bytes >= min_bytes || ends_the_wait(&reads, min_bytes);
        let Some(watcher) = watcher.filter(|_| !is_due) else {
            return reads;
        };
        positions = (reads.into_iter().flatten())
            .map(|(_, fetched)| fetched.position)
            .collect();
        let woken = broker
            .within(deadline - broker.now(), watcher.notified())
            .await;
        may_wait = woken.is_some() && broker.now() < deadline;
    }
}

/// The rule of Kafka's `DelayedFetch`. It counts what each partition could give on its own, which
/// may be more than fits into the reply.
fn ends_the_wait(reads: &[Read], min_bytes: usize) -> bool {
    let mut total = 0;
    for read in reads {
        match read.as_ref().map(|(_, it)| (it.backlog, it.diverged)) {
            Ok((Backlog::Bytes(bytes), None)) => total += bytes,
            _ => return true,
        }
    }
    total >= min_bytes
}

/// KIP-74: both limits hold, in request order, except that the first batch of the first partition
/// with data is sent whole. Returns the size of what remains.
fn apply_limits(
    wanted: &[(RequestedPartition, Found)],
    reads: &mut [Read],
    max_bytes: usize,
) -> usize {
    let mut total = 0;
    for ((wanted, _), read) in wanted.iter().zip(reads) {
        let Ok((_, fetched)) = read else { continue };
        let Some(slice) = &mut fetched.slice else {
            continue;
        };
        let mut limit = wanted.max_bytes().min(max_bytes.saturating_sub(total));
        if total == 0 {
            limit = limit.max(slice.first_batch_bytes);
        }
        if slice.first_batch_bytes <= limit {
            slice.range.size = slice.range.size.min(limit);
            total += slice.range.size;
        } else {
            fetched.slice = None;
            // Kafka has an empty list where there is no room at all, and else a null.
            fetched.aborted = fetched
                .aborted
                .take()
                .filter(|_| limit == 0)
                .map(|_| Vec::new());
        }
    }
    total
}
