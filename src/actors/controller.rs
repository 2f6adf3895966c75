//! The controller actor: the only writer of the metadata log.
//!
//! Its rules are in `controller/`, and `broker/metadata_publisher.rs` publishes what it commits.
//!
//! Changes of metadata:
//!
//! - `CreateTopics`: creates topics.
//! - `CreatePartitions`: adds partitions to topics.
//! - `DeleteTopics`: deletes topics.
//! - `AlterConfigs`: changes the settings of topics, brokers and groups.
//! - `CreateAcls`: adds ACLs.
//! - `DeleteAcls`: removes the ACLs that match filters.
//! - `AlterCredentials`: sets or removes SCRAM credentials.
//! - `AlterClientQuotas`: sets or removes quotas.
//! - `AllocateProducerIds`: reserves a block of producer ids.
//! - `ElectLeaders`: elects preferred or unclean leaders.
//! - `AlterPartitionReassignments`: starts or cancels the moving of replicas.
//! - `ListPartitionReassignments`: lists the partitions that are being moved.
//! - `UpdateFeatures`: changes the levels of features.
//! - `UnregisterBroker`: forgets a broker.
//! - `ChangeLeader`: gives a partition another leader, or none. Only tests send it.
//!
//! From the brokers of a cluster:
//!
//! - `RegisterBroker`: a process has started, and gets a broker epoch.
//! - `BrokerHeartbeat`: keeps a session, unfences a broker, or takes it through its shutdown.
//! - `AlterPartition`: a leader proposes new ISRs.
//! - `AssignReplicasToDirs`: a broker says where its replicas are, or that they have failed.
//!
//! From the quorum:
//!
//! - `Activate`: this node has become the active controller.
//! - `Deactivate`: it is that no more.
//! - `BrokerDisconnected`: a broker's connection has closed, so its ports are probed.
//! - `Probed`: whether they all refuse connections. If so, the broker is fenced at once.
//!
//! From the runtime that all coordinators share:
//!
//! - `MetadataChanged`: the metadata has changed, so shards are loaded or dropped with their leadership.
//! - `Loaded<S>`: a shard has been read from its log.
//! - `Written`: a write has been committed or has failed.

use super::machine::{MachineActor, assert_actor};
use crate::controller::Controller;

pub type ControllerActor = MachineActor<Controller>;

const _: () = assert_actor::<ControllerActor>();
