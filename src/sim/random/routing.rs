//! Chooses the broker for a request as a client would, by metadata that may be stale.

use std::rc::Rc;

use super::world::World;
use crate::broker::Broker;
use crate::metadata::MetadataImage;
use crate::protocol::Request;
use crate::protocol::messages::*;
use crate::sim::host::Host;
use crate::types::{Text, internal};

pub enum Target {
    Partition(Text, i32),
    /// An internal topic, and a key in it.
    Coordinator(&'static str, Text),
}

pub trait Routed: Request {
    /// Any broker will do for a request that has none.
    fn targets(&self) -> Vec<Target> {
        Vec::new()
    }
}

macro_rules! route {
    ($($request:ty $(: |$it:ident| $targets:expr)?;)*) => {$(
        impl Routed for $request {
            $(fn targets(&self) -> Vec<Target> {
                let $it = self;
                $targets.into_iter().collect()
            })?
        }
    )*};
}

fn transaction(id: &Text) -> Target {
    Target::Coordinator(internal::TRANSACTIONS, id.clone())
}

fn group(id: &Text) -> Target {
    Target::Coordinator(internal::OFFSETS, id.clone())
}

fn partition(topic: &Text, index: i32) -> Target {
    Target::Partition(topic.clone(), index)
}

route! {
    produce::ProduceRequest: |it| it.topic_data.iter().map(|it| partition(&it.name, it.partition_data[0].index));
    fetch::FetchRequest: |it| [partition(&it.topics[0].topic, it.topics[0].partitions[0].partition)];
    list_offsets::ListOffsetsRequest: |it| [partition(&it.topics[0].name, it.topics[0].partitions[0].partition_index)];
    delete_records::DeleteRecordsRequest: |it| [partition(&it.topics[0].name, 0)];
    init_producer_id::InitProducerIdRequest: |it| it.transactional_id.iter().map(transaction);
    add_partitions_to_txn::AddPartitionsToTxnRequest: |it| [transaction(&it.v3_and_below_transactional_id)];
    add_offsets_to_txn::AddOffsetsToTxnRequest: |it| [transaction(&it.transactional_id)];
    end_txn::EndTxnRequest: |it| [transaction(&it.transactional_id)];
    txn_offset_commit::TxnOffsetCommitRequest: |it| [group(&it.group_id)];
    offset_commit::OffsetCommitRequest: |it| [group(&it.group_id)];
    offset_fetch::OffsetFetchRequest: |it| [group(&it.group_id)];
    share_group_heartbeat::ShareGroupHeartbeatRequest: |it| [group(&it.group_id)];
    add_raft_voter::AddRaftVoterRequest;
    alter_partition_reassignments::AlterPartitionReassignmentsRequest;
    create_topics::CreateTopicsRequest;
    delete_topics::DeleteTopicsRequest;
    describe_configs::DescribeConfigsRequest;
    elect_leaders::ElectLeadersRequest;
    incremental_alter_configs::IncrementalAlterConfigsRequest;
    metadata::MetadataRequest;
    remove_raft_voter::RemoveRaftVoterRequest;
}

impl Target {
    pub fn leader_in(&self, image: &MetadataImage) -> Option<i32> {
        let partition = match self {
            Self::Partition(topic, index) => image.topic(topic)?.partition(*index),
            Self::Coordinator(topic, key) => image.partition_for(topic, key),
        };
        partition.map(|it| it.leader)
    }
}

impl World {
    /// Attempts go to the request's targets in turn.
    pub fn route(&self, request: &impl Routed, attempt: usize) -> Rc<Host> {
        let brokers = Vec::from_iter(self.brokers());
        if self.is_lone() || brokers.is_empty() {
            return self.hosts[0].clone();
        }
        let ((asked, broker), targets) = (self.pick(&brokers), request.targets());
        let target = targets.get(attempt % targets.len().max(1));
        let leader = target.and_then(|it| it.leader_in(&broker.metadata()));
        let leader = leader.filter(|_| self.are_replies_current() || self.chance(95));
        let mut hosts = self.hosts.iter();
        hosts
            .find(|it| Some(it.id) == leader)
            .unwrap_or(asked)
            .clone()
    }
}
