//! A group's offsets, read by a consumer and committed by a transaction.

use super::{Client, Target, TxnProducer};
use crate::network::ClientError;
use crate::protocol::messages::add_offsets_to_txn::AddOffsetsToTxnRequest;
use crate::protocol::messages::offset_fetch::{OffsetFetchRequest, OffsetFetchRequestTopic};
use crate::protocol::messages::txn_offset_commit::{
    TxnOffsetCommitRequest, TxnOffsetCommitRequestPartition, TxnOffsetCommitRequestTopic,
};
use crate::types::{Offset, TopicPartition, TxnProtocol};

impl Client {
    /// Fails with UNSTABLE_OFFSET_COMMIT while an open transaction holds another.
    pub async fn stable_offset(
        &self,
        group: &str,
        partition: &TopicPartition,
    ) -> Result<Offset, ClientError> {
        let request = OffsetFetchRequest {
            group_id: group.into(),
            topics: Some(vec![OffsetFetchRequestTopic {
                name: partition.topic.clone(),
                partition_indexes: vec![partition.index],
                ..OffsetFetchRequestTopic::default()
            }]),
            require_stable: true,
            ..OffsetFetchRequest::default()
        };
        let coordinator = Target::GroupCoordinator(group.into());
        let topics = self.call(&coordinator, &request).await?.topics;
        let found = topics.iter().flat_map(|topic| &topic.partitions).next();
        Ok(found.map_or(Offset::NONE, |it| it.committed_offset))
    }
}

impl TxnProducer {
    pub async fn send_offset(
        &self,
        group: &str,
        partition: &TopicPartition,
        offset: Offset,
    ) -> Result<(), ClientError> {
        if self.client.protocol == TxnProtocol::V1 {
            let request = AddOffsetsToTxnRequest {
                transactional_id: self.transactional_id.clone(),
                producer_id: self.identity.id,
                producer_epoch: self.identity.epoch,
                group_id: group.into(),
            };
            self.client.call(&self.coordinator(), &request).await?;
        }
        let request = TxnOffsetCommitRequest {
            transactional_id: self.transactional_id.clone(),
            group_id: group.into(),
            producer_id: self.identity.id,
            producer_epoch: self.identity.epoch,
            topics: vec![TxnOffsetCommitRequestTopic {
                name: partition.topic.clone(),
                partitions: vec![TxnOffsetCommitRequestPartition {
                    partition_index: partition.index,
                    committed_offset: offset,
                    ..TxnOffsetCommitRequestPartition::default()
                }],
                ..TxnOffsetCommitRequestTopic::default()
            }],
            ..TxnOffsetCommitRequest::default()
        };
        let coordinator = Target::GroupCoordinator(group.into());
        self.client.call(&coordinator, &request).await.map(drop)
    }
}
