//! The scripted controller's answers to the brokers.

use std::rc::Rc;

use bytes::Bytes;

use super::super::links::{header_of, request_in};
use super::{CLUSTER_ID, ScriptedController};
use crate::metadata::PartitionRegistration;
use crate::metadata::records::*;
use crate::protocol::messages::allocate_producer_ids::*;
use crate::protocol::messages::alter_partition::*;
use crate::protocol::messages::assign_replicas_to_dirs::*;
use crate::protocol::messages::broker_heartbeat::*;
use crate::protocol::messages::broker_registration::*;
use crate::protocol::messages::create_topics::*;
use crate::protocol::messages::describe_cluster::*;
use crate::protocol::{Request, encode_response};
use crate::types::{ApiKey, ErrorCode, PartitionId, Uuid};

const PRODUCER_ID_BLOCK: i32 = 1000;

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

    fn check_epoch(&self, id: i32, broker_epoch: i64) -> ErrorCode {
        match self.image.borrow().brokers.get(&id) {
            Some(known) if known.broker_epoch == broker_epoch => ErrorCode::NONE,
            _ => ErrorCode::STALE_BROKER_EPOCH,
        }
    }

    fn register(&self, request: BrokerRegistrationRequest) -> BrokerRegistrationResponse {
        let (image, id) = (self.image(), request.broker_id);
        let mut response = BrokerRegistrationResponse::default();
        let is_covered = image.finalized_features().all(|(name, level)| {
            let claimed = request.features.iter().find(|it| it.name == name);
            claimed.is_some_and(|it| {
                (it.min_supported_version..=it.max_supported_version).contains(&level)
            })
        });
        match image.brokers.get(&id) {
            _ if !is_covered => response.error_code = ErrorCode::UNSUPPORTED_VERSION,
            Some(known) if known.incarnation_id == request.incarnation_id => {
                response.broker_epoch = known.broker_epoch;
            }
            Some(known) if !known.fenced => {
                response.error_code = ErrorCode::DUPLICATE_BROKER_REGISTRATION;
            }
            known => {
                if known.is_some_and(|it| it.broker_epoch != request.previous_broker_epoch) {
                    self.change_all(|partition| {
                        let eligible = partition.eligible_leader_replicas.iter_mut();
                        eligible.for_each(|it| it.retain(|it| *it != id));
                    });
                }
                response.broker_epoch = self.end_offset().0;
                self.append(&[Record::RegisterBroker(RegisterBrokerRecord {
                    broker_id: id,
                    incarnation_id: request.incarnation_id,
                    broker_epoch: response.broker_epoch,
                    end_points: request.listeners,
                    features: request.features,
                    rack: request.rack,
                    log_dirs: request.log_dirs,
                    ..Default::default()
                })]);
            }
        }
        response
    }

    /// A broker that stops is let go once it has seen the new leaders.
    fn heartbeat(&self, request: BrokerHeartbeatRequest) -> BrokerHeartbeatResponse {
        let (id, seen) = (request.broker_id, request.current_metadata_offset);
        let mut response = BrokerHeartbeatResponse {
            error_code: self.check_epoch(id, request.broker_epoch),
            is_caught_up: seen.0 >= request.broker_epoch,
            ..Default::default()
        };
        if response.error_code.is_error() {
            return response;
        }
        let is_fenced = || self.image.borrow().brokers[&id].fenced;
        if request.want_shut_down && self.is_active(id) {
            self.begin_shutdown(id);
        } else if request.want_shut_down && seen + 1 >= self.end_offset() {
            self.fence(id);
            response.should_shut_down = true;
        } else if !request.want_shut_down && is_fenced() && response.is_caught_up {
            self.change_broker(id, |change| change.fenced = -1);
        }
        response.is_fenced = is_fenced();
        response
    }

    fn alter_partitions(&self, request: AlterPartitionRequest) -> AlterPartitionResponse {
        let error_code = self.check_epoch(request.broker_id, request.broker_epoch);
        let of_topic = |topic: &AlterPartitionTopic| {
            let alter = |data: &AlterPartitionData| {
                let (topic, index) = (topic.topic_id, data.partition_index);
                let current = || {
                    self.image()
                        .partition(PartitionId { topic, index })
                        .cloned()
                };
                let error_code = match current() {
                    Some(old) => self.alter_partition(request.broker_id, &old, data),
                    None => ErrorCode::UNKNOWN_TOPIC_ID,
                };
                let new = current()
                    .filter(|_| !error_code.is_error())
                    .unwrap_or_default();
                AlterPartitionResult {
                    partition_index: index,
                    error_code,
                    leader_id: new.leader,
                    leader_epoch: new.leader_epoch,
                    isr: new.isr.clone(),
                    leader_recovery_state: new.leader_recovery_state,
                    partition_epoch: new.partition_epoch,
                }
            };
            AlterPartitionTopicResult {
                topic_id: topic.topic_id,
                partitions: topic.partitions.iter().map(alter).collect(),
            }
        };
        let topics = request.topics.iter().filter(|_| !error_code.is_error());
        AlterPartitionResponse {
            error_code,
            topics: topics.map(of_topic).collect(),
            ..Default::default()
        }
    }

    fn alter_partition(
        &self,
        sender: i32,
        old: &PartitionRegistration,
        data: &AlterPartitionData,
    ) -> ErrorCode {
        let members = &data.new_isr_with_epochs;
        let isr = Vec::from_iter(members.iter().map(|it| it.broker_id));
        let is_eligible = |it: &BrokerState| {
            self.is_active(it.broker_id)
                && [-1, self.broker_epoch(it.broker_id)].contains(&it.broker_epoch)
        };
        let is_valid = isr.contains(&sender) && isr.iter().all(|it| old.replicas.contains(it));
        if data.leader_epoch > old.leader_epoch || data.partition_epoch > old.partition_epoch {
            ErrorCode::NOT_CONTROLLER
        } else if data.leader_epoch < old.leader_epoch {
            ErrorCode::FENCED_LEADER_EPOCH
        } else if data.partition_epoch < old.partition_epoch {
            ErrorCode::INVALID_UPDATE_VERSION
        } else if sender != old.leader || !is_valid {
            ErrorCode::INVALID_REQUEST
        } else if !members.iter().all(is_eligible) {
            ErrorCode::INELIGIBLE_REPLICA
        } else {
            self.change(old, None, |new| {
                (new.isr, new.leader_recovery_state) = (isr, data.leader_recovery_state);
            });
            ErrorCode::NONE
        }
    }

    fn allocate(&self, request: AllocateProducerIdsRequest) -> AllocateProducerIdsResponse {
        let AllocateProducerIdsRequest {
            broker_id,
            broker_epoch,
        } = request;
        let start = self.image.borrow().next_producer_id;
        self.append(&[Record::ProducerIds(ProducerIdsRecord {
            broker_id,
            broker_epoch,
            next_producer_id: start + i64::from(PRODUCER_ID_BLOCK),
        })]);
        AllocateProducerIdsResponse {
            error_code: self.check_epoch(broker_id, broker_epoch),
            producer_id_start: start,
            producer_id_len: PRODUCER_ID_BLOCK,
            ..Default::default()
        }
    }

    /// Brokers read no result but the request's own.
    fn assign(&self, request: AssignReplicasToDirsRequest) -> AssignReplicasToDirsResponse {
        let (id, error_code) = (
            request.broker_id,
            self.check_epoch(request.broker_id, request.broker_epoch),
        );
        for directory in request
            .directories
            .iter()
            .filter(|_| !error_code.is_error())
        {
            self.change_all(|partition| {
                let topics = directory
                    .topics
                    .iter()
                    .filter(|it| it.topic_id == partition.topic_id);
                let mut indexes = topics.flat_map(|it| &it.partitions);
                if indexes.any(|it| it.partition_index == partition.partition_id) {
                    let of = |it: &i32| {
                        if *it == id {
                            directory.id
                        } else {
                            partition.directory_on(*it)
                        }
                    };
                    partition.directories = partition.replicas.iter().map(of).collect();
                    (partition.isr).retain(|it| *it != id || directory.id != Uuid::LOST_DIRECTORY);
                }
            });
        }
        AssignReplicasToDirsResponse {
            error_code,
            ..Default::default()
        }
    }

    /// Partition 0 is placed on the first brokers, and each next one a broker further on.
    fn create_topics(&self, request: CreateTopicsRequest) -> CreateTopicsResponse {
        let create = |topic: CreatableTopic| {
            let (image, mut result) = (self.image(), CreatableTopicResult::default());
            let place = |index| {
                let ids = image.brokers.keys().copied().cycle().skip(index as usize);
                Vec::from_iter(ids.take(topic.replication_factor.max(1) as usize))
            };
            let replicas = Vec::from_iter((0..topic.num_partitions.max(1)).map(place));
            let replicas = Vec::from_iter(replicas.iter().map(Vec::as_slice));
            let settings = topic.configs.iter();
            let settings =
                Vec::from_iter(settings.filter_map(|it| Some((&*it.name, it.value.as_deref()?))));
            match image.topic(&topic.name) {
                Some(_) => result.error_code = ErrorCode::TOPIC_ALREADY_EXISTS,
                None => result.topic_id = self.create_topic(&topic.name, &replicas, &settings),
            }
            result.name = topic.name.clone();
            result
        };
        CreateTopicsResponse {
            topics: request.topics.into_iter().map(create).collect(),
            ..Default::default()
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
