//! Reads one partition from its start, as a consumer does.

use super::batches::{records_of, visible_batches};
use super::{Client, Target};
use crate::network::ClientError;
use crate::protocol::messages::fetch::{FetchPartition, FetchRequest, FetchTopic, PartitionData};
use crate::record::{BatchError, Record};
use crate::types::{Isolation, Offset, TopicPartition};

const FETCH_BYTES: i32 = 1 << 20;

pub struct Reader<'a> {
    client: &'a Client,
    partition: TopicPartition,
    isolation: Isolation,
    position: Offset,
    pub last_stable_offset: Offset,
    pub high_watermark: Offset,
}

impl<'a> Reader<'a> {
    pub fn new(client: &'a Client, partition: &TopicPartition, isolation: Isolation) -> Self {
        Self {
            client,
            partition: partition.clone(),
            isolation,
            position: Offset(0),
            last_stable_offset: Offset::NONE,
            high_watermark: Offset::NONE,
        }
    }

    /// Fetches once, and returns whether there is more that this isolation level may see.
    pub async fn poll(&mut self, deliver: impl FnMut(Record<'_>)) -> Result<bool, ClientError> {
        let (data, before) = (self.fetch(FETCH_BYTES).await?, self.position);
        let consumed = self.consume(data, deliver);
        let end = match self.isolation {
            Isolation::ReadCommitted => self.last_stable_offset,
            Isolation::ReadUncommitted => self.high_watermark,
        };
        let problem = match consumed {
            Ok(()) if self.position >= end => return Ok(false),
            Ok(()) if self.position > before => return Ok(true),
            Ok(()) => format!("the broker sends nothing, though the log ends at {end}"),
            Err(error) => error.to_string(),
        };
        Err(ClientError::Fatal(format!(
            "cannot read {} at offset {}: {problem}",
            self.partition, self.position
        )))
    }

    /// Whether an open transaction holds the last stable offset below the high watermark.
    pub async fn is_held_back(&mut self) -> Result<bool, ClientError> {
        self.fetch(1).await?;
        Ok(self.last_stable_offset < self.high_watermark)
    }

    async fn fetch(&mut self, max_bytes: i32) -> Result<PartitionData, ClientError> {
        let request = FetchRequest {
            isolation_level: i8::from(self.isolation == Isolation::ReadCommitted),
            topics: vec![FetchTopic {
                topic: self.partition.topic.clone(),
                partitions: vec![FetchPartition {
                    partition: self.partition.index,
                    fetch_offset: self.position,
                    partition_max_bytes: max_bytes,
                    ..FetchPartition::default()
                }],
                ..FetchTopic::default()
            }],
            ..FetchRequest::default()
        };
        let leader = Target::Leader(self.partition.clone());
        let topics = self.client.call(&leader, &request).await?.responses;
        let data = topics.into_iter().flat_map(|it| it.partitions).next();
        let missing = || ClientError::Fatal(format!("the reply to Fetch omits {}", self.partition));
        let data = data.ok_or_else(missing)?;
        self.last_stable_offset = data.last_stable_offset;
        self.high_watermark = data.high_watermark;
        Ok(data)
    }

    fn consume(
        &mut self,
        data: PartitionData,
        mut deliver: impl FnMut(Record<'_>),
    ) -> Result<(), BatchError> {
        let (batches, next) = visible_batches(data)?;
        for batch in batches.iter().filter(|it| !it.header.is_control()) {
            for record in records_of(batch)?.records() {
                deliver(record?);
            }
        }
        self.position = next.unwrap_or(self.position);
        Ok(())
    }
}
