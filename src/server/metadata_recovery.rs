//! Replays the newest metadata snapshot and the log after it. No file changes until the controller
//! has accepted both.

use std::error::Error;
use std::sync::Arc;

use crate::config::TopicConfig;
use crate::controller::Controller;
use crate::metadata::SnapshotId;
use crate::partition::{Assignment, Partition};
use crate::storage::{MetadataLog, StorageError, Store};
use crate::types::{Offset, PartitionId, Timestamp, TopicPartition, internal};

/// Kafka's largest metadata batch. Small segments are soon covered by a snapshot, and removed.
const SEGMENT_BYTES: i32 = 8 << 20;

/// Returns the partition that takes the controller's appends.
pub fn recover(
    controller: &mut Controller,
    store: &Store,
    open: impl FnOnce(Assignment) -> Partition,
    now: Timestamp,
) -> Result<Partition, Box<dyn Error>> {
    let files = store.metadata_log();
    let mut snapshot_end = Offset(0);
    if let Some((name, bytes)) = files.newest_snapshot()? {
        let id = SnapshotId::from_file_name(&name);
        let id = id.ok_or_else(|| format!("{name} is not named like a snapshot; move it away"))?;
        let replayed = controller.replay_snapshot(id, bytes);
        replayed.map_err(|problem| format!("the snapshot {name}: {problem}"))?;
        snapshot_end = id.end_offset;
    }
    let (replayed_end, damage) = replay(&files, snapshot_end, controller)?;
    if replayed_end < snapshot_end {
        let short = format!("it ends before its snapshot at offset {snapshot_end}; restore it");
        return Err(damage.map_or(short.into(), Into::into));
    }
    controller.finish_replay(now)?;

    files.remove_segments_before(snapshot_end)?;
    let partition = open(Assignment {
        id: PartitionId::METADATA,
        name: TopicPartition::new(internal::METADATA, 0),
        leader_epoch: controller.image().log_epoch,
        config: Arc::new(TopicConfig {
            segment_bytes: SEGMENT_BYTES,
            ..TopicConfig::default()
        }),
    });
    // Recovery decides whether damage was a torn tail. If so, it has cut where the replay stopped.
    let log = partition.log().map_err(|offline| offline.to_string())?;
    if log.end_offset() != replayed_end {
        let short = format!("it cannot be read beyond offset {replayed_end}; restore it");
        return Err(damage.map_or(short.into(), Into::into));
    }
    Ok(partition)
}

/// Returns the offset that the log's intact batches reach, and what is wrong there, if anything.
fn replay(
    files: &MetadataLog,
    from: Offset,
    controller: &mut Controller,
) -> Result<(Offset, Option<StorageError>), Box<dyn Error>> {
    let mut end = Offset(0);
    for (base_offset, mut cursor) in files.cursors_from(from)? {
        // A power cut can shorten a segment and keep the next. Recovery sets that one aside.
        if base_offset > end && end > Offset(0) {
            break;
        }
        end = base_offset;
        loop {
            match cursor.next_batch() {
                Ok(Some(batch)) => {
                    // The checksum does not cover the base offset, which a torn write may have hit.
                    if !(end..base_offset + (1 << 31)).contains(&batch.header.base_offset) {
                        return Ok((end, None));
                    }
                    controller.replay(&batch)?;
                    end = batch.header.next_offset();
                }
                Ok(None) => break,
                Err(damage @ StorageError::Damaged { .. }) => return Ok((end, Some(damage))),
                Err(error) => return Err(error.into()),
            }
        }
    }
    Ok((end, None))
}
