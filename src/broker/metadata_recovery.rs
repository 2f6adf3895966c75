//! Replays the newest metadata snapshot and the log after it. No file changes until the controller
//! has accepted both.

use std::sync::Arc;

use crate::config::TopicConfig;
use crate::controller::MetadataShard;
use crate::metadata::{MetadataError, MetadataImage, Origins, PartitionRegistration, SnapshotId};
use crate::partition::{Assignment, Partition};
use crate::record::Batch;
use crate::storage::{Expected, MetadataLog, StorageError, Store};
use crate::types::{ApiError, Offset, PartitionId, Timestamp, TopicId, TopicPartition, internal};

/// Kafka's largest metadata batch. Small segments are soon covered by a snapshot, and removed.
const SEGMENT_BYTES: i32 = 8 << 20;

#[derive(Debug, thiserror::Error)]
pub enum MetadataLogError {
    #[error(transparent)]
    Storage(#[from] StorageError),
    #[error("{name} is not named like a snapshot; move it away")]
    SnapshotName { name: String },
    #[error("the snapshot {name}: {source}")]
    Snapshot { name: String, source: MetadataError },
    #[error("bootstrap.checkpoint: {0}")]
    Bootstrap(MetadataError),
    #[error(transparent)]
    Replay(#[from] MetadataError),
    #[error("it ends before its snapshot at offset {0}; restore it")]
    EndsBeforeSnapshot(Offset),
    #[error("it cannot be read beyond offset {0}; restore it")]
    UnreadableBeyond(Offset),
    #[error("{0}")]
    Offline(ApiError),
}

/// How far the log could be read.
pub struct Replayed {
    snapshot_end: Offset,
    end: Offset,
    damage: Option<StorageError>,
}

/// Changes no file.
pub fn read(
    controller: &mut MetadataShard,
    store: &Store,
    now: Timestamp,
) -> Result<Replayed, MetadataLogError> {
    let files = store.metadata_log();
    let mut snapshot_end = Offset(0);
    if let Some((name, bytes)) = files.newest_snapshot()? {
        let Some(id) = SnapshotId::from_file_name(&name) else {
            return Err(MetadataLogError::SnapshotName { name });
        };
        let replayed = controller.replay_snapshot(id, bytes);
        replayed.map_err(|source| MetadataLogError::Snapshot { name, source })?;
        snapshot_end = id.end_offset;
    }
    let (end, damage) = replay(&files, snapshot_end, |batch| controller.replay(batch))?;
    if end < snapshot_end {
        let short = MetadataLogError::EndsBeforeSnapshot(snapshot_end);
        return Err(damage.map_or(short, Into::into));
    }
    if controller.needs_bootstrap()
        && let Some(bytes) = files.bootstrap_checkpoint()?
    {
        let read = controller.read_bootstrap_checkpoint(bytes);
        read.map_err(MetadataLogError::Bootstrap)?;
    }
    controller.finish_replay(now)?;
    Ok(Replayed {
        snapshot_end,
        end,
        damage,
    })
}

/// Reads the log a second time, for what the image leaves out. Only a partition that has no
/// directory calls for that.
pub fn expected_partitions(
    replayed: &Replayed,
    image: &MetadataImage,
    store: &Store,
    node_id: i32,
) -> Result<Vec<Expected>, MetadataLogError> {
    let assignments = || {
        image
            .topics()
            .flat_map(|topic| Assignment::all_of(topic, node_id))
    };
    if assignments().all(|it| store.has_directory_for(&it.name)) {
        return Ok(Vec::new());
    }
    let (files, mut origins) = (store.metadata_log(), Origins::default());
    let (_, mut snapshot) = files.newest_snapshot()?.unwrap_or_default();
    while let Ok(batch) = Batch::split_from(&mut snapshot) {
        origins.read(&batch, Offset::NONE);
    }
    replay(&files, replayed.snapshot_end, |batch| {
        if batch.header.next_offset() > replayed.snapshot_end {
            origins.read(batch, batch.header.base_offset);
        }
        Ok(())
    })?;
    let expected = assignments().map(|Assignment { name, id, .. }| {
        let (created_at, directory_id) = origins.of(id);
        Expected {
            name,
            id,
            created_at,
            directory_id,
        }
    });
    Ok(expected.collect())
}

/// Returns the partition that takes the controller's appends.
pub fn open(
    replayed: Replayed,
    image: &MetadataImage,
    store: &Store,
    node_id: i32,
    open: impl FnOnce(Assignment) -> Partition,
) -> Result<Partition, MetadataLogError> {
    (store.metadata_log()).remove_segments_before(replayed.snapshot_end)?;
    let partition = open(Assignment {
        id: PartitionId::METADATA,
        name: TopicPartition::new(internal::METADATA, 0),
        leader_epoch: image.log_epoch,
        registration: PartitionRegistration::on_node(TopicId::METADATA, 0, node_id).into(),
        config: Arc::new(TopicConfig {
            segment_bytes: SEGMENT_BYTES,
            ..TopicConfig::default()
        }),
    });
    // Recovery decides whether damage was a torn tail. If so, it has cut where the replay stopped.
    let log = partition.log().map_err(MetadataLogError::Offline)?;
    if log.end_offset() != replayed.end {
        let short = MetadataLogError::UnreadableBeyond(replayed.end);
        return Err(replayed.damage.map_or(short, Into::into));
    }
    Ok(partition)
}

/// Returns the offset that the log's intact batches reach, and what is wrong there, if anything.
fn replay(
    files: &MetadataLog,
    from: Offset,
    mut apply: impl FnMut(&Batch) -> Result<(), MetadataError>,
) -> Result<(Offset, Option<StorageError>), MetadataLogError> {
    let (mut end, mut last_damage) = (Offset(0), None);
    for (base_offset, mut cursor) in files.cursors_from(from)? {
        // A power cut can shorten a segment and keep the next. Recovery sets that one aside.
        // Damage after a segment's last batch hides nothing, and recovery cuts only that off.
        if base_offset > end && (end > Offset(0) || last_damage.is_some()) {
            break;
        }
        (end, last_damage) = (base_offset, None);
        loop {
            match cursor.next_batch() {
                Ok(Some(batch)) => {
                    // The checksum does not cover the base offset, which a torn write may have hit.
                    if !(end..base_offset + (1 << 31)).contains(&batch.header.base_offset) {
                        return Ok((end, None));
                    }
                    apply(&batch)?;
                    end = batch.header.next_offset();
                }
                Ok(None) => break,
                Err(damage @ StorageError::Damaged { .. }) => {
                    last_damage = Some(damage);
                    break;
                }
                Err(error) => return Err(error.into()),
            }
        }
    }
    Ok((end, last_damage))
}
