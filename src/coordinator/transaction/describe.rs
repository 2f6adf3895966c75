//! The messages that show transactional ids to admin tools. They change nothing.

use super::state::{Entry, TxnCoordinator};
use crate::types::{
    ErrorCode, Handle, Producer, ProducerId, Reply, Text, Timestamp, TopicPartition, TxnState,
};

/// One transactional id, as last logged.
#[derive(Clone, Debug, serde::Serialize)]
pub struct TxnDescription {
    pub transactional_id: Text,
    pub state: TxnState,
    pub producer: Producer,
    pub timeout_ms: i32,
    /// Of the current or last transaction; `Timestamp::NONE` if there has been none.
    pub started: Timestamp,
    /// In order.
    pub partitions: Vec<TopicPartition>,
    /// Once the transaction is prepared: those of them that markers are still being sent to.
    pub unmarked: Option<Vec<TopicPartition>>,
}

/// An unknown id is TRANSACTIONAL_ID_NOT_FOUND.
#[derive(Debug, serde::Serialize)]
pub struct DescribeTransaction(pub Text);

impl Handle<DescribeTransaction> for TxnCoordinator {
    type Output = TxnDescription;

    fn handle(&mut self, asked: DescribeTransaction, reply: Reply<Self::Output>, now: Timestamp) {
        let id = &asked.0;
        match self.partition_of(id) {
            Ok(partition) => self.execute(partition, reply, now, |shard, _| {
                let described = shard.entries.get(id).and_then(|entry| entry.describe(id));
                described.ok_or(ErrorCode::TRANSACTIONAL_ID_NOT_FOUND.into())
            }),
            Err(refusal) => reply.send(Err(refusal)),
        }
    }
}

/// The answer is in order of id.
#[derive(Debug, serde::Serialize)]
pub struct ListTransactions {
    /// Only ids in one of these states are listed.
    pub states: Vec<TxnState>,
}

impl Handle<ListTransactions> for TxnCoordinator {
    type Output = Vec<TxnDescription>;

    fn handle(&mut self, list: ListTransactions, reply: Reply<Self::Output>, now: Timestamp) {
        self.collect(reply, now, |shard| {
            let entries = shard.entries.iter();
            let wanted = entries.filter(|(_, entry)| list.states.contains(&entry.metadata.state));
            let described = wanted.filter_map(|(id, it)| Some((id.clone(), it.describe(id)?)));
            described.collect()
        });
    }
}

impl Entry {
    /// `None` until the id's first record is logged.
    fn describe(&self, id: &Text) -> Option<TxnDescription> {
        let transaction = &self.metadata;
        let sorted = |mut partitions: Vec<_>| {
            partitions.sort();
            partitions
        };
        (transaction.producer.id != ProducerId::NONE).then(|| TxnDescription {
            transactional_id: id.clone(),
            state: transaction.state,
            producer: transaction.producer,
            timeout_ms: transaction.timeout_ms,
            started: transaction.started,
            partitions: sorted(transaction.partitions.iter().cloned().collect()),
            unmarked: (transaction.prepared()).map(|_| sorted(self.markers.partitions.clone())),
        })
    }
}
