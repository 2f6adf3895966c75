//! Offsets: those of a log, and those that a group commits, alone or in a transaction.

use std::collections::BTreeMap;

use futures_util::future::try_join_all;

use super::{Client, Target, TxnProducer, by_topic};
use crate::network::ClientError;
use crate::protocol::messages::add_offsets_to_txn::AddOffsetsToTxnRequest;
use crate::protocol::messages::list_offsets::{
    ListOffsetsPartition, ListOffsetsRequest, ListOffsetsTopic,
};
use crate::protocol::messages::offset_commit::{
    OffsetCommitRequest, OffsetCommitRequestPartition, OffsetCommitRequestTopic,
};
use crate::protocol::messages::offset_fetch::{OffsetFetchRequest, OffsetFetchRequestTopic};
use crate::protocol::messages::txn_offset_commit::{
    TxnOffsetCommitRequest, TxnOffsetCommitRequestPartition, TxnOffsetCommitRequestTopic,
};
use crate::types::{Isolation, Offset, Text, Timestamp, TopicPartition, TxnProtocol};

pub const LATEST: Timestamp = Timestamp(-1);
pub const EARLIEST: Timestamp = Timestamp(-2);

pub type Offsets = BTreeMap<TopicPartition, Offset>;

impl Client {
    /// Each partition has an entry, which is `Offset::NONE` if no record is as late as `timestamp`.
    pub async fn list_offsets(
        &self,
        partitions: &[TopicPartition],
        timestamp: Timestamp,
        isolation: Isolation,
    ) -> Result<Offsets, ClientError> {
        let query = |partition: &TopicPartition| ListOffsetsPartition {
            partition_index: partition.index,
            timestamp,
            ..ListOffsetsPartition::default()
        };
        let replies = self.retrying(async || {
            let queries = partitions.iter().map(|it| (it, query(it))).collect();
            let by_leader = self.by_leader(queries).await?.into_iter();
            try_join_all(by_leader.map(async |(leader, queries)| {
                let topics = by_topic(queries.into_iter());
                let topics = topics.map(|(name, partitions)| ListOffsetsTopic { name, partitions });
                let request = ListOffsetsRequest {
                    replica_id: -1,
                    isolation_level: i8::from(isolation == Isolation::ReadCommitted),
                    topics: topics.collect(),
                    ..ListOffsetsRequest::default()
                };
                self.send(&leader, &request).await
            }))
            .await
        });
        let mut offsets =
            Offsets::from_iter(partitions.iter().map(|it| (it.clone(), Offset::NONE)));
        for topic in replies.await?.into_iter().flat_map(|it| it.topics) {
            for it in topic.partitions {
                offsets.insert(
                    TopicPartition::new(topic.name.clone(), it.partition_index),
                    it.offset,
                );
            }
        }
        Ok(offsets)
    }

    /// Those that the group has, of these partitions or of all. With `require_stable`, it fails with
    /// UNSTABLE_OFFSET_COMMIT while an open transaction holds another for one of them.
    pub async fn committed_offsets(
        &self,
        group: &str,
        partitions: Option<&[TopicPartition]>,
        require_stable: bool,
    ) -> Result<Offsets, ClientError> {
        let topics = partitions.map(|all| {
            let topic = |(name, partition_indexes)| OffsetFetchRequestTopic {
                name,
                partition_indexes,
                ..OffsetFetchRequestTopic::default()
            };
            by_topic(all.iter().map(|it| (it, it.index)))
                .map(topic)
                .collect()
        });
        let request = OffsetFetchRequest {
            group_id: group.into(),
            topics,
            require_stable,
            ..OffsetFetchRequest::default()
        };
        let coordinator = Target::GroupCoordinator(group.into());
        let mut offsets = Offsets::new();
        for topic in self.call(&coordinator, &request).await?.topics {
            for it in topic
                .partitions
                .iter()
                .filter(|it| it.committed_offset > Offset::NONE)
            {
                let partition = TopicPartition::new(topic.name.clone(), it.partition_index);
                offsets.insert(partition, it.committed_offset);
            }
        }
        Ok(offsets)
    }

    /// Fails with UNSTABLE_OFFSET_COMMIT while an open transaction holds another.
    pub async fn stable_offset(
        &self,
        group: &str,
        partition: &TopicPartition,
    ) -> Result<Offset, ClientError> {
        let wanted = std::slice::from_ref(partition);
        let mut offsets = self.committed_offsets(group, Some(wanted), true).await?;
        Ok(offsets.remove(partition).unwrap_or(Offset::NONE))
    }

    /// `member` is its id and generation. Without one, the group must have no members.
    pub async fn commit_offsets(
        &self,
        group: &Text,
        member: Option<(Text, i32)>,
        offsets: &Offsets,
    ) -> Result<(), ClientError> {
        let partitions = offsets.iter().map(|(partition, offset)| {
            let commit = OffsetCommitRequestPartition {
                partition_index: partition.index,
                committed_offset: *offset,
                committed_metadata: Some("".into()),
                ..OffsetCommitRequestPartition::default()
            };
            (partition, commit)
        });
        let topics = by_topic(partitions).map(|(name, partitions)| OffsetCommitRequestTopic {
            name,
            partitions,
            ..OffsetCommitRequestTopic::default()
        });
        let (member_id, generation_id_or_member_epoch) = member.unwrap_or(("".into(), -1));
        let request = OffsetCommitRequest {
            group_id: group.clone(),
            generation_id_or_member_epoch,
            member_id,
            topics: topics.collect(),
            ..OffsetCommitRequest::default()
        };
        let coordinator = Target::GroupCoordinator(group.clone());
        self.call(&coordinator, &request).await.map(drop)
    }
}

impl TxnProducer {
    pub async fn send_offset(
        &self,
        group: &str,
        partition: &TopicPartition,
        offset: Offset,
    ) -> Result<(), ClientError> {
        let offsets = Offsets::from([(partition.clone(), offset)]);
        self.send_offsets(group, &offsets).await
    }

    pub async fn send_offsets(&self, group: &str, offsets: &Offsets) -> Result<(), ClientError> {
        let coordinator = Target::GroupCoordinator(group.into());
        // This creates `__consumer_offsets`, which the transaction is about to include.
        self.client.discover(&coordinator).await?;
        if self.client.protocol == TxnProtocol::V1 {
            let request = AddOffsetsToTxnRequest {
                transactional_id: self.transactional_id.clone(),
                producer_id: self.identity.id,
                producer_epoch: self.identity.epoch,
                group_id: group.into(),
            };
            self.client.call(&self.coordinator(), &request).await?;
        }
        let partitions = offsets.iter().map(|(partition, offset)| {
            let commit = TxnOffsetCommitRequestPartition {
                partition_index: partition.index,
                committed_offset: *offset,
                ..TxnOffsetCommitRequestPartition::default()
            };
            (partition, commit)
        });
        let topics = by_topic(partitions).map(|(name, partitions)| TxnOffsetCommitRequestTopic {
            name,
            partitions,
            ..TxnOffsetCommitRequestTopic::default()
        });
        let request = TxnOffsetCommitRequest {
            transactional_id: self.transactional_id.clone(),
            group_id: group.into(),
            producer_id: self.identity.id,
            producer_epoch: self.identity.epoch,
            topics: topics.collect(),
            ..TxnOffsetCommitRequest::default()
        };
        self.client.call(&coordinator, &request).await.map(drop)
    }
}
