//! A ShareFetch's long poll: asks the partitions in turn, and then only those that wake it.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::members::check_readable;
use crate::api::Context;
use crate::api::common::verify_slice;
use crate::broker::Broker;
use crate::broker::share_sessions::SessionKey;
use crate::config::GroupConfig;
use crate::partition::{AcquireRecords, Acquired, Acquisition, Waiter, Watch};
use crate::protocol::messages::share_fetch::ShareFetchRequest;
use crate::types::{ApiResult, PartitionId};

/// KIP-1206. In the other mode a member gets whole batches.
const RECORD_LIMIT_MODE: i8 = 1;

struct Poll<'a> {
    request: &'a ShareFetchRequest,
    key: &'a SessionKey,
    settings: GroupConfig,
    max_bytes: usize,
    watch: Arc<Watch>,
    /// An error is final.
    partitions: Vec<(PartitionId, ApiResult<Acquired>)>,
    waiters: Vec<Option<Arc<Waiter>>>,
}

pub async fn acquire(
    request: &ShareFetchRequest,
    key: &SessionKey,
    partitions: Vec<PartitionId>,
    broker: &impl Broker,
    context: &Context,
) -> Vec<(PartitionId, ApiResult<Acquired>)> {
    let deadline = broker.now() + request.max_wait_ms.into();
    let max_bytes = request.max_bytes.clamp(0, broker.config().fetch_max_bytes);
    let checked = |id| {
        (
            id,
            check_readable(id, broker, context).map(|()| Acquired::default()),
        )
    };
    let mut poll = Poll {
        request,
        key,
        settings: broker.metadata().group_config(&key.0),
        max_bytes: context.meter.limit_fetch(max_bytes, broker) as usize,
        watch: Arc::default(),
        waiters: vec![None; partitions.len()],
        partitions: partitions.into_iter().map(checked).collect(),
    };
    if request.max_records == 0 || request.max_bytes == 0 {
        poll.partitions.retain(|it| it.1.is_err());
        return poll.partitions;
    }
    let min_bytes = (request.min_bytes.max(0) as usize).min(poll.max_bytes);
    let all = BTreeSet::from_iter(0..poll.partitions.len());
    let (mut due, mut has_time) = (all.clone(), request.max_wait_ms > 0);
    loop {
        // Records are locked only once they are enough, so that none is held for a reply that waits.
        let mut is_enough = min_bytes <= 1;
        if !is_enough {
            poll.ask(&due, true, broker).await;
            let found = poll
                .partitions
                .iter()
                .flat_map(|it| &it.1)
                .map(|it| it.found_bytes);
            is_enough = !has_time || found.sum::<usize>() >= min_bytes;
            due = all.clone();
        }
        let has_records = is_enough && poll.ask(&due, false, broker).await;
        if has_records || !has_time || poll.partitions.iter().all(|it| it.1.is_err()) {
            return poll.partitions;
        }
        let changed = broker
            .within(deadline - broker.now(), poll.watch.changed.notified())
            .await;
        has_time = changed.is_some() && broker.now() < deadline;
        if !broker.with_share_sessions(|it, _| it.has(key)) {
            return poll.partitions;
        }
        due = poll
            .watch
            .take_woken()
            .into_iter()
            .map(|it| it as usize)
            .collect();
    }
}

impl Poll<'_> {
    /// Returns whether it has got any records.
    async fn ask(&mut self, slots: &BTreeSet<usize>, is_look: bool, broker: &impl Broker) -> bool {
        let (mut max_records, mut max_bytes) =
            (i64::from(self.request.max_records), self.max_bytes);
        let mut has_records = false;
        for &slot in slots {
            let (id, outcome @ Ok(_)) = &mut self.partitions[slot] else {
                continue;
            };
            let waiter = self.waiters[slot].insert(self.watch.waiter(slot as u64));
            let message = AcquireRecords {
                group_id: self.key.0.clone(),
                acquisition: Acquisition {
                    member_id: self.key.1.clone(),
                    max_records,
                    is_strict: self.request.share_acquire_mode == RECORD_LIMIT_MODE,
                    batch_size: self.request.batch_size.into(),
                },
                is_look,
                max_bytes,
                is_first: !has_records,
                settings: self.settings.clone(),
                waiter: Arc::downgrade(waiter),
            };
            *outcome = broker.ask_partition(*id, message).await;
            let Ok(Acquired {
                slice: Some(slice),
                records,
                ..
            }) = outcome
            else {
                continue;
            };
            has_records = true;
            max_records -= records
                .iter()
                .map(|it| it.last_offset - it.first_offset + 1)
                .sum::<i64>();
            max_bytes = max_bytes.saturating_sub(slice.range.size);
            if let Err(code) = verify_slice(broker, *id, slice).await {
                *outcome = Err(code.into());
            } else if max_records <= 0 || max_bytes == 0 {
                break;
            }
        }
        has_records
    }
}
