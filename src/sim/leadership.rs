//! Moves leadership as a cluster's controller would.

use super::Sim;
use super::client::At;
use crate::broker::{Broker, change_metadata};
use crate::controller::ChangeLeader;
use crate::types::{PartitionId, TopicPartition};

impl Sim {
    pub fn partition_id(&self, (topic, index): At<'_>) -> PartitionId {
        let name = TopicPartition::new(topic, index);
        self.broker.metadata().partition_id(&name).unwrap()
    }

    /// To a node id, or to none.
    pub fn change_leader(&self, at: At<'_>, leader: Option<i32>) {
        let (broker, partition) = (self.broker.clone(), self.partition_id(at));
        let leader = leader.unwrap_or(-1);
        let change = ChangeLeader { partition, leader };
        (self.run(async move { change_metadata(&broker, change).await })).unwrap();
    }
}
