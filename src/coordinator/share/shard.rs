//! The states of one partition of `__share_group_state`, and how the runtime drives them.

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::sync::Arc;

use super::batches::combine;
use super::records::{Record, ShareKey, Snapshot, Update};
use crate::config::Config;
use crate::coordinator::runtime::{Context, ReplayError, Runtime, Shard, ShardId};
use crate::events::Events;
use crate::metadata::Topic;
use crate::record::{Batch, BatchBuilder};
use crate::types::{ApiError, ApiResult, PartitionId, Text, TopicId, internal};

const ACTOR: &str = "share-coordinator";
/// Half of the default `message.max.bytes`.
const BATCH_BYTES: usize = 512 << 10;

pub type ShareCoordinator = Runtime<ShareShard>;
pub(super) type ShareContext<'a> = Context<'a, ShareShard>;

pub struct ShareShard {
    config: Arc<Config>,
    pub(super) states: BTreeMap<ShareKey, State>,
    /// The records since all states were last written out.
    pub(super) record_count: usize,
}

#[derive(Default)]
pub(super) struct State {
    /// With the updates since.
    pub snapshot: Snapshot,
    pub update_count: i32,
}

impl State {
    pub fn after(&self, update: Update) -> Snapshot {
        let old = &self.snapshot;
        let start_offset = update.start_offset.max(old.start_offset);
        let batches = old.state_batches.iter().chain(&update.state_batches);
        Snapshot {
            leader_epoch: update.leader_epoch.max(old.leader_epoch),
            start_offset,
            delivery_complete_count: update.delivery_complete_count,
            state_batches: combine(batches, start_offset),
            ..*old
        }
    }
}

impl ShareShard {
    fn apply(&mut self, key: ShareKey, record: Record) {
        self.record_count += 1;
        match record {
            Record::Snapshot(snapshot) => {
                let update_count = 0;
                self.states.insert(
                    key,
                    State {
                        snapshot,
                        update_count,
                    },
                );
            }
            Record::Update(update) => {
                let state = self.states.entry(key).or_default();
                state.snapshot = state.after(update);
                state.update_count += 1;
            }
            Record::Tombstone => _ = self.states.remove(&key),
        }
    }

    pub(super) fn write(
        &mut self,
        records: impl IntoIterator<Item = (ShareKey, Record)>,
        context: &mut ShareContext,
    ) {
        let mut records = records.into_iter().peekable();
        while records.peek().is_some() {
            let (mut batch, mut size_bytes) = (BatchBuilder::new(context.now), 0);
            while let Some((key, record)) = records.next_if(|_| size_bytes < BATCH_BYTES) {
                let (key_bytes, value) = record.encode(&key);
                size_bytes += key_bytes.len() + value.as_ref().map_or(0, |it| it.len());
                batch.push(Some(&key_bytes), value.as_deref());
                self.apply(key, record);
            }
            context.append(batch.finish(), ());
        }
    }
}

impl Shard for ShareShard {
    const ACTOR: &str = ACTOR;
    const TOPIC: &str = internal::SHARE_STATE;
    const APPLIES_BEFORE_COMMIT: bool = true;

    type Shared = ();
    type Pending = ();
    type Effect = Infallible;

    fn new(config: &Arc<Config>, _: &Events, (): &mut ()) -> Self {
        Self {
            config: config.clone(),
            states: BTreeMap::new(),
            record_count: 0,
        }
    }

    fn replay(&mut self, batch: &Batch) -> Result<(), ReplayError> {
        let data = batch.decompress(self.config.batch_max_decompressed_bytes as usize)?;
        for record in data.records().filter(|_| !batch.header.is_control()) {
            let record = record?;
            let decoded =
                Record::decode(&record).map_err(|it| ReplayError::Record(record.offset, it))?;
            decoded
                .into_iter()
                .for_each(|(key, it)| self.apply(key, it));
        }
        Ok(())
    }

    /// A crash may have come between a topic's deletion and that of its states.
    fn on_loaded(&mut self, context: &mut ShareContext) {
        let is_gone = |it: &&ShareKey| context.image.topic_by_id(it.partition.topic).is_none();
        let gone = Vec::from_iter(self.states.keys().filter(is_gone).cloned());
        self.write(gone.into_iter().map(|it| (it, Record::Tombstone)), context);
    }

    fn on_written(&mut self, (): (), _: &ApiResult<()>, _: &mut ShareContext) {}

    fn report_failed_write(id: ShardId, error: &ApiError) {
        let (topic, partition) = (Self::TOPIC, id.partition.index);
        tracing::error!(
            actor = ACTOR,
            event = "share.unavailable",
            partition,
            "the states in {topic}-{partition} are unavailable until it can be read again: {error}",
        );
    }

    fn write_timeout_ms(config: &Config) -> i64 {
        config.share_write_timeout_ms.into()
    }

    fn on_topics_deleted(&mut self, topics: &[Arc<Topic>], context: &mut ShareContext) {
        let keys_of = |topic: TopicId| {
            let first = ShareKey {
                partition: PartitionId {
                    topic,
                    index: i32::MIN,
                },
                group_id: Text::default(),
            };
            let keys = self.states.range(first..).map(|(key, _)| key.clone());
            keys.take_while(move |it| it.partition.topic == topic)
        };
        let gone = Vec::from_iter(topics.iter().flat_map(|it| keys_of(it.id)));
        self.write(gone.into_iter().map(|it| (it, Record::Tombstone)), context);
    }

    fn key_count(&self) -> usize {
        self.states.len()
    }
}
