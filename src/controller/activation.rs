//! A controller of a quorum has its shard only while it is the active one.

use std::sync::Arc;

use super::shard::{Controller, MetadataShard};
use super::story::ACTOR;
use crate::coordinator::runtime::ShardId;
use crate::metadata::{MetadataImage, Record};
use crate::types::{Handle, LeaderEpoch, PartitionId, Reply, Timestamp};

/// This node has become the active controller.
#[derive(Debug, serde::Serialize)]
pub struct Activate {
    /// With every committed record. The next batch goes right after its offset.
    pub image: Arc<MetadataImage>,
    pub epoch: LeaderEpoch,
    /// The first records of a new log, if Kafka's format tool has chosen them.
    #[serde(skip)]
    pub bootstrap: Vec<Record>,
}

impl Handle<Activate> for Controller {
    type Output = ();

    fn handle(&mut self, activation: Activate, reply: Reply<()>, now: Timestamp) {
        self.deactivate();
        let mut shard = MetadataShard::empty(self.config.clone(), self.shared.fork());
        shard.replay = None;
        shard.head = Arc::unwrap_or_clone(activation.image);
        shard.set_up_features(activation.bootstrap, now);
        if let Err(error) = shard.add_initial_users(now) {
            tracing::error!(actor = ACTOR, event = "credentials.refused", "{error}");
        }
        // A dead broker may have shared the last controller's process, so no close will tell of it.
        for broker in shard.head.brokers.clone().values().filter(|it| !it.fenced) {
            shard.renew_session(broker.broker_id, now);
            shard.probe(broker.broker_id);
        }
        // Its predecessor may have committed only some of the batches of a large change.
        shard.update_leaders("a new controller has taken over");
        shard.schedule_balance(now);
        let id = ShardId {
            partition: PartitionId::METADATA,
            epoch: activation.epoch,
        };
        self.activate(id, shard, now);
        reply.ok(());
    }
}

/// This node is the active controller no more. Whoever waits for a write gets NOT_CONTROLLER.
#[derive(Debug, serde::Serialize)]
pub struct Deactivate;

impl Handle<Deactivate> for Controller {
    type Output = ();

    fn handle(&mut self, _: Deactivate, reply: Reply<()>, _: Timestamp) {
        self.deactivate();
        reply.ok(());
    }
}
