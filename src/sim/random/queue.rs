//! Plays the members of a share group that reads the kept topic, and judges what they are given.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use super::history::{Place, Topic, Turn};
use super::producer::some_places;
use super::settling::await_settled;
use super::world::World;
use crate::broker::Broker;
use crate::metadata::{MetadataImage, Resource};
use crate::protocol::messages::incremental_alter_configs::*;
use crate::protocol::messages::share_acknowledge::*;
use crate::protocol::messages::share_fetch::{self, ShareFetchRequest};
use crate::protocol::messages::share_group_heartbeat::ShareGroupHeartbeatRequest;
use crate::record::Batch;
use crate::sim::SimBroker;
use crate::sim::client::fetch_request;
use crate::sim::host::Host;
use crate::types::{Isolation, LeaderEpoch, Offset, PartitionId, Text};

const GROUP: &str = "queue";
/// No record is given up after so many deliveries, which would look like a loss.
const SETTINGS: [(&str, &str); 3] = [
    ("share.auto.offset.reset", "earliest"),
    ("share.isolation.level", "read_committed"),
    ("share.delivery.count.limit", "25"),
];
const ACCEPT: i8 = 1;
const RELEASE: i8 = 2;
const REJECT: i8 = 3;

/// A partition's index, and an offset.
type At = (i32, i64);

#[derive(Default)]
pub struct Queue {
    delivered: RefCell<BTreeSet<At>>,
    /// A member has accepted or rejected them, though that may not have arrived.
    settled: RefCell<BTreeSet<At>>,
    /// With the time at which a leader confirmed it.
    confirmed: RefCell<BTreeMap<At, Turn>>,
}

struct Member {
    world: Rc<World>,
    queue: Rc<Queue>,
    id: Text,
    /// By node id, the next epoch of each session.
    sessions: BTreeMap<i32, i32>,
}

pub async fn consume(world: Rc<World>, queue: Rc<Queue>, id: &str) {
    let mut member = Member::new(&world, &queue, id).await;
    while world.is_busy.get() {
        world.sleep(0..20).await;
        member.take_turn(world.pick(&[0, 1])).await;
    }
}

/// After the logs have been scanned: every committed record, and no other, comes to be settled.
pub async fn drain(world: &Rc<World>, queue: &Rc<Queue>) {
    let mut committed = BTreeSet::new();
    for reading in &world.history.borrow().readings {
        if let (Place(Topic::Kept, index), Isolation::ReadCommitted) =
            (reading.log.0, reading.isolation)
        {
            let records = reading.records.iter().filter(|it| it.is_delivered);
            committed.extend(records.map(|it| (index, it.offset)));
        }
    }
    let member = tokio::sync::Mutex::new(Member::new(world, queue, "last").await);
    await_settled(world, async || {
        for index in [0, 1] {
            while member.lock().await.take_turn(index).await == Some(true) {}
        }
        let lost = committed
            .difference(&queue.settled.borrow())
            .next()
            .copied();
        lost.map(|it| format!("the share group is not given {it:?}"))
    })
    .await;
    let aborted = queue
        .delivered
        .borrow()
        .difference(&committed)
        .next()
        .copied();
    assert_eq!(aborted, None, "the share group got what is not committed");
}

/// The epoch in which `host` leads, if it does and knows it. A leader that has yet to learn of its
/// successor may deliver what that has settled, as in Kafka.
fn leading_epoch(world: &World, host: &Host, id: PartitionId) -> Option<LeaderEpoch> {
    let epoch_in = |image: &MetadataImage| {
        Some(
            image
                .partition(id)
                .filter(|it| it.leader == host.id)?
                .leader_epoch,
        )
    };
    let own = epoch_in(&host.broker()?.metadata());
    own.filter(|_| {
        world.is_lone() || world.invariants.borrow().image.as_ref().and_then(epoch_in) == own
    })
}

impl Member {
    async fn new(world: &Rc<World>, queue: &Rc<Queue>, id: &str) -> Self {
        some_places(world).await;
        let configs = SETTINGS.map(|(name, value)| AlterableConfig {
            name: name.into(),
            value: Some(value.into()),
            ..Default::default()
        });
        let request = IncrementalAlterConfigsRequest {
            resources: vec![AlterConfigsResource {
                resource_type: Resource::GROUP,
                resource_name: GROUP.into(),
                configs: configs.into(),
            }],
            validate_only: false,
        };
        while (world.insist(1, &request, world.flight(), |it| it.responses[0].error_code))
            .await
            .is_none()
        {}
        Self {
            world: world.clone(),
            queue: queue.clone(),
            id: id.into(),
            sessions: BTreeMap::new(),
        }
    }

    /// Fetches, and acknowledges most of what comes. Returns whether anything came.
    async fn take_turn(&mut self, index: i32) -> Option<bool> {
        let (world, topic_name) = (self.world.clone(), Topic::Kept.name());
        let topic = world.history.borrow().live[&Topic::Kept];
        if self.sessions.is_empty() || world.chance(20) {
            let join = ShareGroupHeartbeatRequest {
                group_id: GROUP.into(),
                member_id: self.id.clone(),
                subscribed_topic_names: Some(vec![topic_name.into()]),
                ..Default::default()
            };
            world.call(1, &join, world.flight()).await;
        }
        let host = world.route(
            &fetch_request(&[((topic_name, index), 0)], Isolation::ReadCommitted),
            0,
        );
        // Or it would start the group at the log's end.
        host.broker()
            .filter(|it: &SimBroker| it.metadata().groups_with_settings().next().is_some())?;
        let epoch = self.sessions.remove(&host.id).unwrap_or(0);
        let request = ShareFetchRequest {
            group_id: Some(GROUP.into()),
            member_id: Some(self.id.clone()),
            share_session_epoch: epoch,
            max_wait_ms: 10,
            min_bytes: world.pick(&[0, 1, 200]),
            max_bytes: world.pick(&[1, 5000]),
            max_records: world.pick(&[1, 3, 50]),
            batch_size: world.pick(&[1, 50]),
            share_acquire_mode: world.pick(&[0, 1]),
            topics: vec![AcknowledgeTopic {
                topic_id: topic,
                partitions: vec![AcknowledgePartition {
                    partition_index: index,
                    ..Default::default()
                }],
            }],
            ..Default::default()
        };
        let leading =
            || [0, 1].map(|index| leading_epoch(&world, &host, PartitionId { topic, index }));
        let (began, led) = (world.turn(), leading());
        let response = world
            .call_at(host.clone(), 2, &request, world.flight())
            .await;
        let response = response.filter(|it| !it.error_code.is_error())?;
        self.sessions.insert(host.id, epoch + 1);
        let mut partitions = Vec::new();
        for data in response.responses.into_iter().flat_map(|it| it.partitions) {
            let at = data.partition_index as usize;
            let is_current = led[at].is_some() && led[at] == leading()[at];
            partitions.extend(self.receive(data, is_current.then_some(began)));
        }
        if partitions.is_empty() || world.is_busy.get() && world.chance(10) {
            return Some(false);
        }
        self.acknowledge(
            host,
            AcknowledgeTopic {
                topic_id: topic,
                partitions,
            },
        )
        .await
    }

    fn receive(
        &self,
        data: share_fetch::PartitionData,
        began: Option<Turn>,
    ) -> Option<AcknowledgePartition> {
        let (index, mut bytes, mut offsets) = (
            data.partition_index,
            data.records.into_received(),
            BTreeSet::new(),
        );
        while let Ok(Batch { header, .. }) = Batch::split_from(&mut bytes) {
            offsets.extend(
                (header.base_offset.0..header.next_offset().0).filter(|_| !header.is_control()),
            );
        }
        let batches = data.acquired_records.iter().map(|it| {
            let verdicts = (it.first_offset.0..=it.last_offset.0).map(|offset| {
                let confirmed = self.queue.confirmed.borrow().get(&(index, offset)).copied();
                assert!(
                    confirmed.zip(began).is_none_or(|(at, began)| at >= began),
                    "{:?} is delivered after it was settled",
                    (index, offset)
                );
                (self.queue.delivered.borrow_mut())
                    .extend(offsets.contains(&offset).then_some((index, offset)));
                match self.world.is_busy.get() {
                    _ if !offsets.contains(&offset) => 0,
                    true => self.world.pick(&[ACCEPT, ACCEPT, ACCEPT, RELEASE, REJECT]),
                    false => ACCEPT,
                }
            });
            AcknowledgementBatch {
                first_offset: it.first_offset,
                last_offset: it.last_offset,
                acknowledge_types: verdicts.collect(),
            }
        });
        let acknowledgement_batches = Vec::from_iter(batches);
        (!acknowledgement_batches.is_empty()).then_some(AcknowledgePartition {
            partition_index: index,
            acknowledgement_batches,
        })
    }

    async fn acknowledge(&mut self, host: Rc<Host>, topic: AcknowledgeTopic) -> Option<bool> {
        let (world, mut settled) = (&self.world, Vec::new());
        for partition in &topic.partitions {
            for AcknowledgementBatch {
                first_offset: Offset(first),
                acknowledge_types,
                ..
            } in &partition.acknowledgement_batches
            {
                let verdicts = (*first..)
                    .zip(acknowledge_types)
                    .filter(|it| [ACCEPT, REJECT].contains(it.1));
                settled.extend(verdicts.map(|(offset, _)| (partition.partition_index, offset)));
            }
        }
        self.queue.settled.borrow_mut().extend(&settled);
        let epoch = self.sessions.remove(&host.id).filter(|_| world.chance(90));
        let request = ShareAcknowledgeRequest {
            group_id: Some(GROUP.into()),
            member_id: Some(self.id.clone()),
            share_session_epoch: epoch.unwrap_or(-1),
            is_renew_ack: false,
            topics: vec![topic],
        };
        let response = world
            .call_at(host.clone(), 2, &request, world.flight())
            .await?;
        self.sessions.extend(epoch.map(|it| (host.id, it + 1)));
        for data in response
            .responses
            .iter()
            .flat_map(|it| &it.partitions)
            .filter(|it| !it.error_code.is_error())
        {
            for at in settled.iter().filter(|it| it.0 == data.partition_index) {
                (self.queue.confirmed.borrow_mut().entry(*at)).or_insert(world.turn());
            }
        }
        Some(true)
    }
}
