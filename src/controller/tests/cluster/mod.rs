//! The rules of a cluster, on the machine alone. The test plays the brokers.

mod brokers;
mod elections;
mod features;
mod fencing;
mod isr;
mod log;
mod placement;
mod reassignments;

use std::sync::Arc;

use crate::controller::*;
use crate::metadata::{MetadataImage, PartitionRegistration, Replay, Resource, Topic, feature};
use crate::protocol::messages::alter_partition::*;
use crate::protocol::messages::broker_heartbeat::*;
use crate::protocol::messages::broker_registration::*;
use crate::protocol::messages::create_topics::*;
use crate::sim::ActiveController;
use crate::types::{ApiResult, ErrorCode, Uuid, code_of};

const TWO_IN_SYNC: (&str, &str) = ("min.insync.replicas", "2");
const UNCLEAN: (&str, &str) = ("unclean.leader.election.enable", "true");
const SESSION_MS: i64 = 9000;

/// The leader, the ISR and the eligible leaders.
type State = (i32, Vec<i32>, Vec<i32>);

fn state(leader: i32, isr: &[i32], eligible: &[i32]) -> State {
    (leader, isr.into(), eligible.into())
}

/// With active brokers of these ids.
fn cluster(ids: &[i32]) -> ActiveController {
    cluster_at(&[], ids)
}

/// The same with these feature levels, if there are any.
fn cluster_at(levels: &[(&str, i16)], ids: &[i32]) -> ActiveController {
    let record = |(name, level): &(&str, i16)| super::super::features::feature_record(name, *level);
    let mut controller = ActiveController::new(&[], levels.iter().map(record).collect());
    ids.iter().for_each(|id| controller.start(*id));
    controller
}

fn directory(id: i32) -> Uuid {
    Uuid(1000 + id as u128)
}

fn topic(name: &str, num_partitions: i32, replication_factor: i16) -> CreatableTopic {
    CreatableTopic {
        name: name.into(),
        num_partitions,
        replication_factor,
        ..Default::default()
    }
}

fn assigned(name: &str, replicas: &[&[i32]]) -> CreatableTopic {
    let assignments =
        (0..)
            .zip(replicas)
            .map(|(partition_index, ids)| CreatableReplicaAssignment {
                partition_index,
                broker_ids: ids.to_vec(),
            });
    CreatableTopic {
        assignments: assignments.collect(),
        ..topic(name, -1, -1)
    }
}

/// Most tests have one partition, `t-0`, and the calls that name none are about that.
impl ActiveController {
    /// Of a new process, on the broker's usual port and directory, that did not stop cleanly.
    fn registration(&self, id: i32) -> BrokerRegistrationRequest {
        let features = feature::SERVED.into_iter().chain(feature::KEPT);
        let features = features.map(|(name, levels)| BrokerFeature {
            name: name.into(),
            min_supported_version: *levels.start(),
            max_supported_version: *levels.end(),
        });
        BrokerRegistrationRequest {
            broker_id: id,
            incarnation_id: Uuid(self.end_offset().0 as u128),
            listeners: vec![BrokerEndpoint {
                name: "PLAINTEXT".into(),
                host: format!("node{id}").into(),
                port: 9092,
                security_protocol: 0,
            }],
            features: features.collect(),
            log_dirs: vec![directory(id)],
            ..Default::default()
        }
    }

    fn start_with(&mut self, id: i32, edit: impl FnOnce(&mut BrokerRegistrationRequest)) {
        let mut request = self.registration(id);
        edit(&mut request);
        self.ask(RegisterBroker(request)).unwrap();
        assert!(!self.beat(id).is_fenced);
    }

    fn start(&mut self, id: i32) {
        self.start_with(id, |_| {});
    }

    fn start_after_clean_stop(&mut self, id: i32) {
        let epoch = self.epoch(id);
        self.start_with(id, |it| it.previous_broker_epoch = epoch);
    }

    fn epoch(&self, id: i32) -> i64 {
        self.image().brokers[&id].broker_epoch
    }

    fn is_fenced(&self, id: i32) -> bool {
        self.image().brokers[&id].fenced
    }

    /// Of a broker that has read the whole log.
    fn heartbeat(&self, id: i32) -> BrokerHeartbeatRequest {
        BrokerHeartbeatRequest {
            broker_id: id,
            broker_epoch: self.epoch(id),
            current_metadata_offset: self.end_offset() - 1,
            ..Default::default()
        }
    }

    fn beat_with(
        &mut self,
        id: i32,
        edit: impl FnOnce(&mut BrokerHeartbeatRequest),
    ) -> BrokerHeartbeatResponse {
        let mut request = self.heartbeat(id);
        edit(&mut request);
        self.ask(BrokerHeartbeat(request)).unwrap()
    }

    fn beat(&mut self, id: i32) -> BrokerHeartbeatResponse {
        self.beat_with(id, |_| {})
    }

    fn answer_probe(&mut self, broker_id: i32, is_gone: bool) {
        let broker_epoch = self.epoch(broker_id);
        let probed = Probed {
            broker_id,
            broker_epoch,
            is_gone,
        };
        self.ask(probed).unwrap();
    }

    fn kill(&mut self, id: i32) {
        self.answer_probe(id, true);
    }

    fn advance(&mut self, duration_ms: i64) {
        self.pass_time(self.now + duration_ms);
        self.commit();
    }

    fn try_create(&mut self, topic: CreatableTopic) -> ApiResult<Arc<Topic>> {
        let outcomes = self.ask(CreateTopics {
            topics: vec![topic],
            validate_only: false,
            disk_room: Ok(()),
        });
        outcomes?.remove(0)
    }

    fn create(&mut self, replicas: &[i32], settings: &[(&str, &str)]) {
        self.try_create(assigned("t", &[replicas])).unwrap();
        for setting in settings {
            assert_eq!(
                self.set(Resource::new(Resource::TOPIC, "t"), *setting),
                ErrorCode::NONE
            );
        }
    }

    fn set(&mut self, resource: Resource, (key, value): (&str, &str)) -> ErrorCode {
        let outcomes = self.ask(AlterConfigs {
            alterations: vec![Alteration {
                resource,
                replaces_all: false,
                edits: vec![(key.into(), Edit::Set(value.into()))],
            }],
            validate_only: false,
        });
        code_of(&outcomes.unwrap()[0])
    }

    fn partition(&self) -> Arc<PartitionRegistration> {
        self.image().topic("t").unwrap().partitions[0].clone()
    }

    fn state(&self) -> State {
        let partition = self.partition();
        state(
            partition.leader,
            &partition.isr,
            &Vec::from_iter(partition.eligible_leaders()),
        )
    }

    /// As the leader would send it.
    fn propose_with(
        &mut self,
        isr: &[i32],
        edit: impl FnOnce(&mut AlterPartitionData),
    ) -> AlterPartitionResult {
        let old = self.partition();
        let members = isr.iter().map(|id| BrokerState {
            broker_id: *id,
            broker_epoch: self.epoch(*id),
        });
        let mut data = AlterPartitionData {
            leader_epoch: old.leader_epoch,
            partition_epoch: old.partition_epoch,
            new_isr_with_epochs: members.collect(),
            ..Default::default()
        };
        edit(&mut data);
        let topics = self.ask(AlterPartition(AlterPartitionRequest {
            broker_id: old.leader,
            broker_epoch: self.epoch(old.leader),
            topics: vec![AlterPartitionTopic {
                topic_id: old.topic_id,
                partitions: vec![data],
            }],
        }));
        topics.unwrap().remove(0).partitions.remove(0)
    }

    fn propose(&mut self, isr: &[i32]) -> ErrorCode {
        self.propose_with(isr, |_| {}).error_code
    }

    /// What a broker makes of the log, and of a snapshot.
    fn replayed(&self) -> [MetadataImage; 2] {
        let [mut of_log, mut of_snapshot] =
            [(); 2].map(|()| Replay::new(self.machine.config.clone()));
        self.log.iter().for_each(|it| of_log.batch(it).unwrap());
        let image = self.image();
        (of_snapshot.snapshot(image.snapshot_id(), image.snapshot(self.now))).unwrap();
        [of_log, of_snapshot].map(|mut it| it.take_image().unwrap())
    }

    /// A successor knows only what the log holds.
    fn fail_over(&mut self) {
        let [image, _] = self.replayed();
        self.activate(image, Vec::new());
    }
}
