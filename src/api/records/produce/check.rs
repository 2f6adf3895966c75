//! The checks on one partition's data that need no state of the partition.

use std::sync::Arc;

use bytes::Bytes;

use crate::api::Context;
use crate::broker::Broker;
use crate::broker::lookup::{TopicKey, find_partition};
use crate::config::{CompressionType, TimestampType, TopicConfig};
use crate::metadata::MetadataImage;
use crate::partition::VerificationGuard;
use crate::protocol::messages::produce::{PartitionProduceData, TopicProduceData};
use crate::record::{
    Batch, BatchError, BatchHeader, Compression, Levels, Rejection, Rules, validate,
};
use crate::types::{ErrorCode, LeaderEpoch, Operation, PartitionId, TopicPartition, internal};

const ZSTD_SINCE: i16 = 7;
const TOPIC_IDS_SINCE: i16 = 13;
/// The one client that Kafka lets write to its internal topics.
const ADMIN_CLIENT_ID: &str = "__admin_client";

/// How many bytes of one request are checked on the actors' thread. The rest go to the pool.
const INLINE_BYTES: usize = 4 << 20;
/// How far one batch may expand there.
const INLINE_DECOMPRESSED_BYTES: usize = 256 << 10;
/// A compressed batch of this size takes longer to check than to hand to a worker.
const WORKER_MIN_BYTES: usize = 16 << 10;

pub struct Checked {
    pub id: PartitionId,
    pub name: TopicPartition,
    /// As it was sent.
    pub header: BatchHeader,
    /// A fault in the records is reported only after the transaction has been verified, as in Kafka.
    pub batch: Result<Batch, Rejection>,
    pub guard: Option<VerificationGuard>,
}

pub struct Checker<'a, B> {
    broker: &'a B,
    context: &'a Context,
    image: Arc<MetadataImage>,
    acks: i16,
    inline_bytes_left: usize,
}

impl<'a, B: Broker> Checker<'a, B> {
    pub fn new(broker: &'a B, context: &'a Context, acks: i16) -> Self {
        Self {
            broker,
            context,
            image: broker.metadata(),
            acks,
            inline_bytes_left: INLINE_BYTES,
        }
    }

    pub async fn check(
        &mut self,
        sent: &TopicProduceData,
        data: PartitionProduceData,
    ) -> Result<Checked, Rejection> {
        let refuse = |code: ErrorCode| Rejection::from(crate::types::ApiError::from(code));
        let version = self.context.version;
        let key = TopicKey::new(version >= TOPIC_IDS_SINCE, &sent.name, sent.topic_id);
        let permitted = key.require(Operation::Write, &self.image, &self.context.access);
        permitted.map_err(refuse)?;
        let found = find_partition(&self.image, key, data.index, LeaderEpoch::NONE);
        let (topic, id) = found.map_err(refuse)?;
        let name = TopicPartition::new(topic.name.clone(), data.index);
        let rules = self.rules(&topic.config);

        let batch = only_batch(data.records.into_received())?;
        if batch.header.compression()? == Compression::Zstd && version < ZSTD_SINCE {
            return Err(refuse(ErrorCode::UNSUPPORTED_COMPRESSION_TYPE));
        }
        if !(-1..=1).contains(&self.acks) {
            return Err(refuse(ErrorCode::INVALID_REQUIRED_ACKS));
        }
        if internal::is_internal(&name.topic) && &*self.context.client.id != ADMIN_CLIENT_ID {
            let reason = format!("only the broker writes to {}", name.topic);
            return Err(ErrorCode::INVALID_TOPIC_EXCEPTION.because(reason).into());
        }
        let header = batch.header;
        let batch = self.validate(batch, rules).await;
        let batch = batch.inspect_err(|rejection| {
            tracing::info!(
                actor = "connection",
                event = "produce.refused",
                topic = &*name.topic,
                partition = name.index,
                error = %rejection.refusal.code,
                "refused a batch for {name} with {}",
                rejection.refusal,
            );
        });
        Ok(Checked {
            id,
            name,
            header,
            batch,
            guard: None,
        })
    }

    fn rules(&self, config: &TopicConfig) -> Rules {
        let now = self.broker.now();
        let stamps = config.message_timestamp_type == TimestampType::LogAppendTime;
        Rules {
            max_batch_bytes: config.max_message_bytes as usize,
            max_decompressed_bytes: self.broker.config().batch_max_decompressed_bytes as usize,
            max_compressed_record_bytes: config.max_decompressed_message_bytes as usize,
            keys_required: config.cleanup_policy.compact,
            allowed_timestamps: now - config.message_timestamp_before_max_ms
                ..=now + config.message_timestamp_after_max_ms,
            append_time: stamps.then_some(now),
            compression: match config.compression_type {
                CompressionType::Producer => None,
                CompressionType::Uncompressed => Some(Compression::None),
                CompressionType::Gzip => Some(Compression::Gzip),
                CompressionType::Snappy => Some(Compression::Snappy),
                CompressionType::Lz4 => Some(Compression::Lz4),
                CompressionType::Zstd => Some(Compression::Zstd),
            },
            levels: Levels {
                gzip: config.compression_gzip_level,
                zstd: config.compression_zstd_level,
            },
        }
    }

    /// A hop to another thread costs more than checking a small batch, so those are tried here first.
    async fn validate(&mut self, batch: Batch, rules: Rules) -> Result<Batch, Rejection> {
        let size = batch.header.size_bytes;
        let is_plain = batch.header.compression() == Ok(Compression::None)
            && rules.compression.is_none_or(|it| it == Compression::None);
        let cost = match is_plain {
            true => size,
            false => (16 * size).max(INLINE_DECOMPRESSED_BYTES),
        };
        let is_for_worker =
            !is_plain && size >= WORKER_MIN_BYTES && self.broker.config().worker_threads > 0;
        if let Some(left) = self
            .inline_bytes_left
            .checked_sub(cost)
            .filter(|_| !is_for_worker)
        {
            self.inline_bytes_left = left;
            let modest = Rules {
                max_decompressed_bytes: rules.max_decompressed_bytes.min(cost),
                ..rules.clone()
            };
            match validate(batch.clone(), &modest) {
                Err(rejection) if rejection.refusal.code == ErrorCode::MESSAGE_TOO_LARGE => {}
                outcome => return outcome,
            }
        }
        self.broker.compute(move || validate(batch, &rules)).await
    }
}

/// As in Kafka, a cut-off batch after the first is ignored.
fn only_batch(mut records: Bytes) -> Result<Batch, Rejection> {
    let invalid = |reason| Err(ErrorCode::INVALID_RECORD.because(reason).into());
    match Batch::split_from(&mut records) {
        Err(BatchError::Truncated) => invalid("the partition's data holds no whole batch"),
        Ok(_) if Batch::split_from(&mut records).is_ok() => {
            invalid("a request may hold only one batch for each partition")
        }
        first => Ok(first?),
    }
}
