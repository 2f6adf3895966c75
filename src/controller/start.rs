//! Start-up: replay, then the records that the log still lacks.

use bytes::Bytes;

use super::features::feature_record;
use super::shard::MetadataShard;
use crate::metadata::records::{AbortTransactionRecord, PartitionChangeRecord};
use crate::metadata::{MetadataError, Record, Replay, SnapshotId, feature};
use crate::record::Batch;
use crate::types::Timestamp;

impl MetadataShard {
    /// Applies the newest snapshot, before any batch.
    pub fn replay_snapshot(&mut self, id: SnapshotId, bytes: Bytes) -> Result<(), MetadataError> {
        self.replaying().snapshot(id, bytes)
    }

    /// Applies a batch of the metadata log at start-up.
    pub fn replay(&mut self, batch: &Batch) -> Result<(), MetadataError> {
        self.replaying().batch(batch)
    }

    /// Asked after the last batch. If so, `bootstrap.checkpoint` may have the first records.
    pub fn needs_bootstrap(&mut self) -> bool {
        self.replaying().needs_bootstrap()
    }

    pub fn read_bootstrap_checkpoint(&mut self, bytes: Bytes) -> Result<(), MetadataError> {
        self.replaying().bootstrap_checkpoint(bytes)
    }

    fn replaying(&mut self) -> &mut Replay {
        self.replay.as_mut().expect("start-up is not over")
    }

    /// Ends the replay. Records that the log still lacks become the first effects.
    pub fn finish_replay(&mut self, now: Timestamp) -> Result<(), MetadataError> {
        let replayed = self.replay.take().expect("start-up is not over").finish()?;
        self.head = replayed.image;
        self.bytes_since_snapshot = replayed.log_bytes;
        if replayed.has_open_transaction {
            let abort = Record::AbortTransaction(AbortTransactionRecord::default());
            let line = "aborted the metadata transaction that was left open".into();
            self.write(&[abort], "metadata.aborted", line, now);
        }
        self.set_up_features(replayed.bootstrap, now);
        self.take_over_partitions(now);
        self.add_initial_users(now)
    }

    /// `bootstrap` is for a new log, and may be empty.
    pub(super) fn set_up_features(&mut self, bootstrap: Vec<Record>, now: Timestamp) {
        if self.head.feature_level(feature::METADATA) == 0 {
            self.bootstrap(bootstrap, now);
        }
        self.raise_transaction_version(now);
    }

    fn bootstrap(&mut self, mut records: Vec<Record>, now: Timestamp) {
        records.retain(|record| {
            matches!(
                record,
                Record::FeatureLevel(_)
                    | Record::Config(_)
                    | Record::Credential(_)
                    | Record::Acl(_)
                    | Record::ClientQuota(_)
                    | Record::Foreign(_)
            )
        });
        if records.is_empty() {
            let levels = [
                (feature::METADATA, feature::METADATA_LEVEL),
                (feature::ELIGIBLE_LEADERS, 1),
                (feature::GROUPS, 1),
                (feature::SHARE_GROUPS, 2),
                (feature::STREAMS_GROUPS, 1),
                (feature::TRANSACTIONS, 2),
            ];
            records.extend(levels.map(|(name, level)| feature_record(name, level)));
        }
        records.into_iter().for_each(|record| self.add(record));
        self.require_min_isr();
        self.conclude("metadata.started", "started a new metadata log".into(), now);
    }

    /// Only where the setting is given, and Kafka could still open the directory.
    fn raise_transaction_version(&mut self, now: Timestamp) {
        let wanted = self.config.transaction_version;
        if self.config.given.contains_key("klamm.transaction.version")
            && wanted > self.head.feature_level(feature::TRANSACTIONS).max(1)
            && self.head.feature_level(feature::METADATA) >= feature::TRANSACTIONS_V2_LEVEL
        {
            let record = feature_record(feature::TRANSACTIONS, wanted);
            let line = format!("raised transaction.version to {wanted}");
            self.write(&[record], "feature.raised", line, now);
        }
    }

    /// A Kafka that stops cleanly gives up every partition first.
    fn take_over_partitions(&mut self, now: Timestamp) {
        let node_id = self.config.node_id;
        let no_replicas = (self.head.feature_level(feature::ELIGIBLE_LEADERS) > 0).then(Vec::new);
        for topic in self.image().topics() {
            let lead = |partition_id| {
                Record::PartitionChange(PartitionChangeRecord {
                    partition_id,
                    topic_id: topic.id,
                    isr: Some(vec![node_id]),
                    leader: node_id,
                    eligible_leader_replicas: no_replicas.clone(),
                    last_known_elr: no_replicas.clone(),
                    ..Default::default()
                })
            };
            let leaderless = topic.partitions.iter().filter(|it| it.leader != node_id);
            let records = Vec::from_iter(leaderless.map(|it| it.partition_id).map(lead));
            if !records.is_empty() {
                let line = format!("took over topic {}, which had no leader", topic.name);
                self.write(&records, "topic.taken_over", line, now);
            }
        }
    }
}
