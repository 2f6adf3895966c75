//! Saves a run as the page of `--save`. One thread has run all nodes, so their steps need no joining.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Instant;

use parking_lot::Mutex;
use serde_json::json;

use super::world::World;
use crate::broker::Broker;
use crate::events::{Event, Events, Observer, thread_node};
use crate::inspect::views::{Cluster, Node, Replica, Replicas, Role, Snapshot, Step};
use crate::inspect::{Entry, brokers_in, owner_of, placement_of, saved_page, step};
use crate::metadata::MetadataImage;
use crate::types::{ApiKey, ProducerId, Text, Timestamp, internal};

#[derive(Default)]
pub struct Recorder(Mutex<Recorded>);

#[derive(Default)]
struct Recorded {
    steps: Vec<Step>,
    /// How the cluster stood after so many steps.
    snapshots: Vec<(usize, Snapshot)>,
    ids: HashMap<ProducerId, Text>,
}

impl Observer for Recorder {
    fn observe(&self, _actor: &str, event: &Event, time: Timestamp) {
        let mut recorded = self.0.lock();
        if let Event::Transition(it) = event {
            (recorded.ids).insert(it.producer.id, it.transactional_id.clone());
        }
        let transactional_id = match owner_of(event) {
            Some(Ok(id)) => id.clone(),
            Some(Err(producer)) => match recorded.ids.get(&producer.id) {
                Some(id) => id.clone(),
                None => return,
            },
            None => Text::default(),
        };
        let entry = Entry {
            sequence: recorded.steps.len() as u64 + 1,
            transactional_id,
            time,
            instant: Instant::now(),
            event: event.clone(),
            duration: None,
        };
        // A replay only repeats what was recorded as it happened.
        if !matches!(event, Event::Replayed { .. }) {
            let node = thread_node();
            recorded.steps.push(Step {
                node,
                ..step(&entry)
            });
        }
    }

    fn count_request(&self, _: ApiKey) {}
}

impl Recorder {
    pub fn events(self: &Arc<Self>) -> Events {
        Events::new([self.clone() as Arc<dyn Observer>])
    }

    /// Tells what is about to be done to a node or a link, or how the run has ended.
    pub fn note(&self, world: &World, label: String) {
        let mut recorded = self.0.lock();
        let count = recorded.steps.len();
        if let Some(image) = &world.invariants.borrow().image {
            recorded.snapshots.push((count, snapshot(world, image)));
        }
        recorded.steps.push(Step {
            sequence: count as u64 + 1,
            time_ms: world.scheduler.now().0,
            kind: "control".into(),
            label,
            ..Step::default()
        });
    }

    pub fn page(&self, title: &str) -> String {
        let Recorded {
            steps, snapshots, ..
        } = &*self.0.lock();
        saved_page(json!([{
            "title": title,
            "steps": steps,
            "snapshots": snapshots,
            "captions": [],
            "partitions": {},
        }]))
    }
}

fn snapshot(world: &World, image: &MetadataImage) -> Snapshot {
    let brokers = brokers_in(image);
    let mut cluster = Cluster::default();
    for host in &world.hosts {
        let broker = brokers.iter().find(|it| it.id == host.id);
        let controller = host.controller();
        let quorum = controller.as_ref().and_then(|it| it.quorum());
        if let Some(epoch) = quorum.and_then(|it| it.active_epoch()) {
            let (node, epoch) = (host.id, epoch.0);
            cluster.active_controller = Some(Role { node, epoch });
        }
        cluster.nodes.push(Node {
            id: host.id,
            is_voter: quorum
                .is_some_and(|it| it.voters().iter().any(|it| it.key.node_id == host.id)),
            error: (!host.is_running()).then(|| "it is down".into()),
            ..broker.cloned().unwrap_or_default()
        });
    }
    let (invariants, mut partitions) = (world.invariants.borrow(), Vec::new());
    for topic in image.topics().filter(|it| !internal::is_internal(&it.name)) {
        for (index, partition) in (0..).zip(&topic.partitions) {
            let replica = |&node: &i32| {
                let id = topic.partition_id(index)?;
                let (high_watermark, log_end) = invariants.offsets_of(id, node)?;
                Some(Replica {
                    node,
                    high_watermark: high_watermark.0,
                    log_end_offset: log_end.0,
                    ..Replica::default()
                })
            };
            partitions.push(Replicas {
                partition: format!("{}-{index}", topic.name),
                placement: placement_of(topic, partition),
                replicas: partition.replicas.iter().filter_map(replica).collect(),
            });
        }
    }
    Snapshot {
        cluster,
        partitions,
        control: None,
    }
}
