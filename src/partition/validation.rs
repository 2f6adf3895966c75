//! Whether a batch or a marker may go into the log.

use super::info::PartitionInfo;
use super::pending_appends::{AppendSource, Origin, PendingAppend};
use super::producer_state::{BatchMetadata, ProducerStateManager, VerificationGuard};
use super::unified_log::{LogError, UnifiedLog};
use crate::config::Config;
use crate::events::Event;
use crate::record::BatchHeader;
use crate::storage::{Log, StorageError};
use crate::types::{ApiResult, ErrorCode, Offset, Producer, Timestamp};

/// How far back to look for the batches that a producer snapshot leaves out.
const DUPLICATE_SEARCH_BYTES: u64 = 16 << 20;

/// If the batch is in the log already, returns the original.
pub(super) fn validate(
    append: &PendingAppend,
    log: &mut UnifiedLog,
    info: &PartitionInfo,
    now: Timestamp,
) -> Result<Option<BatchMetadata>, LogError> {
    let sent = &append.batch.header;
    let (origin, guard) = match &append.source {
        AppendSource::Records { origin, guard, .. } => (*origin, *guard),
        AppendSource::Marker(marker, _) => {
            let checked = log.producers.check_marker(marker);
            checked.map_err(|refusal| info.refuse_marker(*marker, refusal, now))?;
            log.producers.void_guard(marker);
            return Ok(None);
        }
    };
    if matches!(origin, Origin::Coordinator(epoch) if epoch != info.assignment.leader_epoch) {
        return Err(ErrorCode::NOT_LEADER_OR_FOLLOWER.into());
    }
    if origin == Origin::Client
        && let Some(original) = find_duplicate(sent, log)?
    {
        let event = Event::Duplicate {
            partition: info.name(),
            producer: sent.producer,
            sequence: sent.base_sequence,
            offset: original.first_offset(),
        };
        info.report(event, now);
        return Ok(Some(original));
    }
    if sent.has_producer() {
        let checked = check_producer(sent, origin, guard, &log.producers, &info.broker_config);
        checked.map_err(|refusal| info.refuse(sent.producer, refusal, now))?;
    }
    let segment_bytes = info.assignment.config.segment_bytes;
    // A coordinator may have changed its state already, so its batch gets a segment of its own.
    if origin == Origin::Client && sent.size_bytes > segment_bytes as usize {
        let reason = format!("the batch is larger than segment.bytes ({segment_bytes})");
        return Err(ErrorCode::RECORD_LIST_TOO_LARGE.because(reason).into());
    }
    Ok(None)
}

/// The epoch comes first, so that a fenced producer learns that it is fenced.
fn check_producer(
    header: &BatchHeader,
    origin: Origin,
    guard: Option<VerificationGuard>,
    producers: &ProducerStateManager,
    config: &Config,
) -> ApiResult<()> {
    let verifies = config.transaction_partition_verification_enable;
    producers.check_room_for(header.producer.id, config.max_partition_producers)?;
    producers.check_epoch(header.producer)?;
    producers.check_transaction(header, verifies.then_some(guard))?;
    match origin {
        Origin::Client => producers.check_sequence(header),
        Origin::Coordinator(_) => Ok(()),
    }
}

fn find_duplicate(
    header: &BatchHeader,
    log: &mut UnifiedLog,
) -> Result<Option<BatchMetadata>, StorageError> {
    if let Some(before) = log.producers.earlier_batches_needed(header) {
        let earlier = batches_of(header.producer, &log.local, before)?;
        (log.producers).add_earlier_batches(header.producer.id, &earlier);
    }
    Ok(log.producers.find_duplicate(header))
}

/// The producer's data batches in the stretch of log that precedes `before`.
fn batches_of(
    producer: Producer,
    log: &Log,
    before: Offset,
) -> Result<Vec<BatchHeader>, StorageError> {
    let mut found = Vec::new();
    for mut cursor in log.cursors_before(before, DUPLICATE_SEARCH_BYTES)? {
        cursor.seek(|_, header| {
            let is_past = header.base_offset >= before;
            if !is_past && header.producer == producer && !header.is_control() {
                found.push(*header);
            }
            is_past
        })?;
    }
    Ok(found)
}
