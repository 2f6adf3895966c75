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
//! - `AllocateProducerIds`: reserves a block of producer ids.
//! - `ChangeLeader`: gives a partition another leader, or none. Only tests send it.
//!
//! From the runtime that all coordinators share:
//!
//! - `MetadataChanged`: the metadata has changed, so shards are loaded or dropped with their leadership.
//! - `Loaded<S>`: a shard has been read from its log.
//! - `Written`: a write has been committed or has failed.

use super::broker::ActorBroker;
use super::machine::{MachineActor, assert_actor};
use crate::controller::Controller;

pub type ControllerActor = MachineActor<Controller, ActorBroker>;

const _: () = assert_actor::<ControllerActor>();
