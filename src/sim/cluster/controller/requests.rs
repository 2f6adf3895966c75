//! Leads the brokers' frames to the controller's machine.

use std::rc::Rc;

use bytes::Bytes;

use super::{CLUSTER_ID, ScriptedController};
use crate::controller::*;
use crate::protocol::messages::allocate_producer_ids::*;
use crate::protocol::messages::alter_partition::*;
use crate::protocol::messages::assign_replicas_to_dirs::*;
use crate::protocol::messages::broker_heartbeat::*;
use crate::protocol::messages::broker_registration::*;
use crate::protocol::messages::create_topics::*;
use crate::protocol::messages::describe_cluster::*;
use crate::protocol::{Request, encode_response};
use crate::sim::links::{header_of, request_in};
use crate::types::{ApiKey, code_of};

async fn answer<R: Request>(
    frame: Bytes,
    serve: impl AsyncFnOnce(R) -> R::Response,
) -> Option<Bytes> {
    let header = header_of(&frame);
    let response = serve(request_in(frame)).await;
    let reply = encode_response::<R>(&response, header.version, header.correlation_id);
    Some(reply.into_bytes().ok()?.slice(4..))
}

impl ScriptedController {
    pub(in super::super) async fn serve(self: Rc<Self>, frame: Bytes) -> Option<Bytes> {
        match ApiKey::from_code(header_of(&frame).api_key)? {
            ApiKey::Fetch => answer(frame, async |it| self.fetch(it).await).await,
            ApiKey::FetchSnapshot => answer(frame, async |it| self.fetch_snapshot(it)).await,
            ApiKey::DescribeCluster => answer(frame, async |it| describe_cluster(it)).await,
            ApiKey::BrokerRegistration => answer(frame, async |it| self.register(it)).await,
            ApiKey::BrokerHeartbeat => answer(frame, async |it| self.heartbeat(it)).await,
            ApiKey::AlterPartition => answer(frame, async |it| self.alter_partitions(it)).await,
            ApiKey::AllocateProducerIds => answer(frame, async |it| self.allocate(it)).await,
            ApiKey::AssignReplicasToDirs => answer(frame, async |it| self.assign(it)).await,
            ApiKey::CreateTopics => answer(frame, async |it| self.create_topics(it)).await,
            other => panic!("the scripted controller does not serve {other}"),
        }
    }

    fn register(&self, request: BrokerRegistrationRequest) -> BrokerRegistrationResponse {
        let outcome = self.ask(RegisterBroker(request));
        BrokerRegistrationResponse {
            throttle_time_ms: 0,
            error_code: code_of(&outcome),
            broker_epoch: outcome.unwrap_or(-1),
        }
    }

    fn heartbeat(&self, request: BrokerHeartbeatRequest) -> BrokerHeartbeatResponse {
        let outcome = self.ask(BrokerHeartbeat(request));
        BrokerHeartbeatResponse {
            error_code: code_of(&outcome),
            ..outcome.unwrap_or_default()
        }
    }

    fn alter_partitions(&self, request: AlterPartitionRequest) -> AlterPartitionResponse {
        let outcome = self.ask(AlterPartition(request));
        AlterPartitionResponse {
            throttle_time_ms: 0,
            error_code: code_of(&outcome),
            topics: outcome.unwrap_or_default(),
        }
    }

    fn allocate(&self, request: AllocateProducerIdsRequest) -> AllocateProducerIdsResponse {
        let asker = Some((request.broker_id, request.broker_epoch));
        let outcome = self.ask(AllocateProducerIds(asker));
        let (error_code, block) = (code_of(&outcome), outcome.unwrap_or_default());
        AllocateProducerIdsResponse {
            throttle_time_ms: 0,
            error_code,
            producer_id_start: block.start,
            producer_id_len: block.count() as i32,
        }
    }

    fn assign(&self, request: AssignReplicasToDirsRequest) -> AssignReplicasToDirsResponse {
        let outcome = self.ask(AssignReplicasToDirs(request));
        AssignReplicasToDirsResponse {
            throttle_time_ms: 0,
            error_code: code_of(&outcome),
            directories: outcome.unwrap_or_default(),
        }
    }

    /// So that tests know the coordinators, partition 0 is placed on the first brokers, and each
    /// next one a broker further on.
    fn create_topics(&self, mut request: CreateTopicsRequest) -> CreateTopicsResponse {
        let brokers = self.image().brokers;
        for topic in &mut request.topics {
            let place = |partition_index| {
                let ids = brokers
                    .keys()
                    .copied()
                    .cycle()
                    .skip(partition_index as usize);
                CreatableReplicaAssignment {
                    partition_index,
                    broker_ids: ids.take(topic.replication_factor.max(1) as usize).collect(),
                }
            };
            topic.assignments = (0..topic.num_partitions.max(1)).map(place).collect();
            (topic.num_partitions, topic.replication_factor) = (-1, -1);
        }
        let outcomes = self.ask(CreateTopics {
            topics: request.topics.clone(),
            validate_only: request.validate_only,
            disk_room: Ok(()),
        });
        let outcomes = request.topics.into_iter().zip(outcomes.unwrap());
        let results = outcomes.map(|(topic, outcome)| CreatableTopicResult {
            name: topic.name,
            error_code: code_of(&outcome),
            ..Default::default()
        });
        CreateTopicsResponse {
            throttle_time_ms: 0,
            topics: results.collect(),
        }
    }
}

fn describe_cluster(request: DescribeClusterRequest) -> DescribeClusterResponse {
    DescribeClusterResponse {
        endpoint_type: request.endpoint_type,
        cluster_id: CLUSTER_ID.into(),
        ..Default::default()
    }
}
