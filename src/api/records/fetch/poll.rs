//! Reads the partitions that are due, applies the byte limits in order, and waits for more.
//!
//! A long poll belongs to the request. Each read also subscribes to its partition, so no append can
//! fall between the look and the wait. A reader that has all of a partition is not served again
//! until that wakes it, so a fetch costs what has changed, however many partitions its session has.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::reader::Reader;
use crate::broker::{Broker, Due, FetchContext, RequestedPartition};
use crate::partition::{Backlog, Fetch, Fetched, Position, Waiter};
use crate::protocol::messages::fetch::FetchRequest;
use crate::types::{ErrorCode, Isolation, LeaderEpoch, PartitionId};

/// Other clients' messages wait behind no more than these.
const ASKED_AT_ONCE: usize = 512;

/// A partition, or the error of reading it, which ends the request's wait.
pub(super) type Found = Result<PartitionId, ErrorCode>;

pub(super) type Read = Result<(PartitionId, Fetched), ErrorCode>;

pub(super) struct Polled {
    pub wanted: RequestedPartition,
    pub read: Read,
    pub waiter: Option<Arc<Waiter>>,
    found: Found,
    slot: u64,
    /// `None` until the request is held.
    held_at: Option<Position>,
    is_due: bool,
}

/// Both by their turns in the session.
#[derive(Default)]
pub(super) struct Outcome {
    pub polled: BTreeMap<u64, Polled>,
    /// Their errors are reported when the others are answered.
    pub set_aside: BTreeMap<u64, (RequestedPartition, ErrorCode)>,
}

pub(super) async fn poll(
    request: &FetchRequest,
    session: &FetchContext,
    reader: &Reader,
    find: impl Fn(&RequestedPartition) -> Result<Found, ErrorCode>,
    broker: &impl Broker,
) -> Outcome {
    let deadline = broker.now() + request.max_wait_ms.into();
    let max_bytes = request.max_bytes.clamp(0, broker.config().fetch_max_bytes) as usize;
    let min_bytes = (request.min_bytes.max(0) as usize).min(max_bytes);
    let (mut outcome, mut is_held) = (Outcome::default(), false);
    let (mut due, mut has_time) = (session.due(), request.max_wait_ms > 0);
    loop {
        // Each then goes to the end of the map, and moves no other.
        due.sort_by_cached_key(|it| it.turn);
        (due.into_iter()).for_each(|it| outcome.include(it, is_held, &find));
        let may_wait = has_time && session.len() > outcome.set_aside.len();
        let mut unread = outcome
            .polled
            .values_mut()
            .filter(|it| it.is_due)
            .peekable();
        while unread.peek().is_some() {
            let mut answers = Vec::new();
            for it in unread.by_ref().take(ASKED_AT_ONCE) {
                it.waiter = (may_wait || session.is_kept()).then(|| session.watch.waiter(it.slot));
                let (fetch, sent) = (it.fetch(request, max_bytes), &it.wanted.partition);
                match it.found {
                    Ok(id) => answers.push((id, reader.ask(id, fetch, sent, broker), it)),
                    Err(code) => it.read = Err(code),
                }
            }
            for (id, answer, it) in answers {
                it.read = answer.await.map(|it| (id, it)).map_err(|it| it.code);
            }
        }
        let reply_bytes = outcome.apply_limits(max_bytes);
        // As in Kafka, the size of the reply counts only before the request is held.
        if !may_wait || !is_held && reply_bytes >= min_bytes || outcome.ends_the_wait(min_bytes) {
            return outcome;
        }
        is_held = true;
        for it in outcome.polled.values_mut() {
            if let Ok((_, fetched)) = &it.read {
                (it.held_at, it.is_due) = (Some(fetched.position), !fetched.is_caught_up);
            }
        }
        let changed = session.watch.changed.notified();
        let changed = broker.within(deadline - broker.now(), changed).await;
        if let Reader::Follower(_) = reader {
            broker.gather().await;
        }
        has_time = changed.is_some() && broker.now() < deadline;
        let Some(woken) = session.woken() else {
            return outcome;
        };
        due = woken;
    }
}

impl Polled {
    fn fetch(&self, request: &FetchRequest, max_bytes: usize) -> Fetch {
        let sent = &self.wanted.partition;
        Fetch {
            offset: sent.fetch_offset,
            max_bytes: self.wanted.max_bytes().min(max_bytes),
            isolation: Isolation::from_level(request.isolation_level),
            leader_epoch: sent.current_leader_epoch.max(LeaderEpoch::NONE),
            source: Default::default(),
            last_fetched_epoch: LeaderEpoch(sent.last_fetched_epoch.max(-1)),
            waiter: self.waiter.as_ref().map(Arc::downgrade),
            held_at: self.held_at,
        }
    }
}

impl Outcome {
    fn include(
        &mut self,
        due: Due,
        is_held: bool,
        find: impl Fn(&RequestedPartition) -> Result<Found, ErrorCode>,
    ) {
        if let Some(polled) = self.polled.get_mut(&due.turn) {
            polled.is_due = true;
            return;
        }
        match find(&due.wanted) {
            Ok(found) => {
                let polled = Polled {
                    wanted: due.wanted,
                    read: Err(ErrorCode::UNKNOWN_SERVER_ERROR),
                    waiter: None,
                    found,
                    slot: due.slot,
                    held_at: due.caught_up_at.filter(|_| is_held),
                    is_due: true,
                };
                self.polled.insert(due.turn, polled);
            }
            Err(code) => _ = self.set_aside.insert(due.turn, (due.wanted, code)),
        }
    }

    /// The rule of Kafka's `DelayedFetch`. It counts what each partition could give on its own, which
    /// may be more than fits into the reply.
    fn ends_the_wait(&self, min_bytes: usize) -> bool {
        let mut total = 0;
        for Polled { read, .. } in self.polled.values() {
            match read.as_ref().map(|(_, it)| (it.backlog, it.diverged)) {
                Ok((Backlog::Bytes(bytes), None)) => total += bytes,
                _ => return true,
            }
        }
        total >= min_bytes
    }

    /// KIP-74: both limits hold, in request order, except that the first batch of the first partition
    /// with data is sent whole. Returns the size of what remains.
    fn apply_limits(&mut self, max_bytes: usize) -> usize {
        let mut total = 0;
        for Polled { wanted, read, .. } in self.polled.values_mut() {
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
}
