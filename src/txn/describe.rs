//! The messages that show transactional ids to admin tools. They change nothing.

use super::{Entry, TxnCoordinator};
use crate::types::{
    ErrorCode, Handle, Producer, ProducerId, Reply, Text, Timestamp, TopicPartition, TxnState,
};

/// One transactional id, as last logged.
#[derive(Clone, Debug)]
pub struct TxnDescription {
    pub transactional_id: Text,
    pub state: TxnState,
    pub producer: Producer,
    pub timeout_ms: i32,
    /// Of the current or last transaction; `Timestamp::NONE` if there has been none.
    pub started: Timestamp,
    /// In order. Once the transaction is prepared, only those that still lack their marker.
    pub partitions: Vec<TopicPartition>,
}

/// An unknown id is TRANSACTIONAL_ID_NOT_FOUND.
#[derive(Debug)]
pub struct DescribeTransaction(pub Text);

impl Handle<DescribeTransaction> for TxnCoordinator {
    type Output = TxnDescription;

    fn handle(&mut self, asked: DescribeTransaction, reply: Reply<Self::Output>, _: Timestamp) {
        reply.send(self.find(&asked.0).and_then(|entry| {
            let described = entry.and_then(|entry| entry.describe(&asked.0));
            described.ok_or(ErrorCode::TRANSACTIONAL_ID_NOT_FOUND.into())
        }));
    }
}

/// The answer is in order of id.
#[derive(Debug)]
pub struct ListTransactions {
    /// Only ids in one of these states are listed.
    pub states: Vec<TxnState>,
}

impl Handle<ListTransactions> for TxnCoordinator {
    type Output = Vec<TxnDescription>;

    fn handle(&mut self, list: ListTransactions, reply: Reply<Self::Output>, _: Timestamp) {
        let entries = self.entries.iter();
        let wanted = entries.filter(|(_, entry)| list.states.contains(&entry.transaction.state));
        reply.ok(wanted.filter_map(|(id, it)| it.describe(id)).collect());
    }
}

impl Entry {
    /// `None` until the id's first record is logged.
    fn describe(&self, id: &Text) -> Option<TxnDescription> {
        let transaction = &self.transaction;
        let mut partitions: Vec<_> = match transaction.prepared() {
            Some(_) => self.markers_due.clone(),
            None => transaction.partitions.iter().cloned().collect(),
        };
        partitions.sort();
        (transaction.producer.id != ProducerId::NONE).then(|| TxnDescription {
            transactional_id: id.clone(),
            state: transaction.state,
            producer: transaction.producer,
            timeout_ms: transaction.timeout_ms,
            started: transaction.started,
            partitions,
        })
    }
}
