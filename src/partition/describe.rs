//! The messages that show a partition to admin tools. They change nothing and read no file.

use super::Partition;
use crate::storage::{ProducerEntry, Replayer};
use crate::types::{Handle, Offset, Reply, Timestamp};

/// An offline partition answers with the reason.
#[derive(Debug)]
pub struct DescribePartition;

#[derive(Clone, Debug)]
pub struct PartitionDescription {
    pub log_start_offset: Offset,
    pub last_stable_offset: Offset,
    pub high_watermark: Offset,
    pub log_end_offset: Offset,
    /// Of the `.log` files.
    pub size_bytes: u64,
}

impl Handle<DescribePartition> for Partition {
    type Output = PartitionDescription;

    fn handle(&mut self, _: DescribePartition, reply: Reply<Self::Output>, _now: Timestamp) {
        reply.send(self.log().map(|log| PartitionDescription {
            log_start_offset: log.start_offset(),
            last_stable_offset: self.last_stable_offset(),
            high_watermark: self.high_watermark,
            log_end_offset: log.end_offset(),
            size_bytes: log.size_bytes(),
        }));
    }
}

/// The answer is in order of producer id. A producer has a transaction open here unless its
/// `current_txn_first_offset` is `Offset::NONE`.
#[derive(Debug)]
pub struct DescribeProducers;

impl Handle<DescribeProducers> for Partition {
    type Output = Vec<ProducerEntry>;

    fn handle(&mut self, _: DescribeProducers, reply: Reply<Self::Output>, _now: Timestamp) {
        reply.send(self.log().map(|_| self.producers.snapshot()));
    }
}
