//! Reports how a replica's role and ISR change. The controller records no cause, but the state of
//! the brokers shows it.

use crate::broker::node::Broker;
use crate::events::{Change, ClusterEvent, Event, ReplicaChange, node_list};
use crate::metadata::records::NO_LEADER;
use crate::metadata::{MetadataImage, PartitionRegistration};
use crate::types::TopicPartition;

/// `old` is `None` for a replica that is new on this node.
pub fn tell_of_change(
    broker: &impl Broker,
    name: &TopicPartition,
    old: Option<&PartitionRegistration>,
    new: &PartitionRegistration,
    image: &MetadataImage,
) {
    let (actor, node_id) = (format!("partition/{name}"), broker.config().node_id);
    if !new.replicas.contains(&node_id) {
        let line = format!(
            "is removed here: a reassignment has moved it to {}",
            node_list(&new.replicas)
        );
        let (topic, partition) = (&*name.topic, name.index);
        return tracing::info!(actor, event = "replica.removed", topic, partition, "{line}");
    }
    let report = |change, cause| {
        let event = ClusterEvent::Changed(ReplicaChange {
            partition: name.clone(),
            leader_epoch: new.leader_epoch,
            change,
            cause,
        });
        (broker.environment().events).report(&actor, Event::Cluster(event), broker.now());
    };
    let leader = new.leader;
    let is_election = old.is_none_or(|it| it.leader != leader);
    if is_election {
        let change = Change::Leader {
            leader: (leader != NO_LEADER).then_some(leader),
            is_this_node: leader == node_id,
            is_unclean: old.is_some_and(|old| is_unclean(old, leader)),
            is_first: old.is_none(),
            previous_leader: old.map(|it| it.leader).filter(|it| *it != NO_LEADER),
            previous_isr: old.map(|it| it.isr.clone()).unwrap_or_default(),
        };
        report(change, cause_of_election(old, new, image));
    }
    let Some(old) = old else { return };
    let left = old.isr.iter().filter(|it| !new.isr.contains(it));
    let left =
        left.map(|id| absence(*id, new, image).unwrap_or(format!("broker {id} fell behind")));
    let joined = new.isr.iter().filter(|it| !old.isr.contains(it));
    let joined = joined.map(|id| match *id == leader {
        true => format!("broker {id} was elected"),
        false => format!("broker {id} caught up"),
    });
    let causes = Vec::from_iter(left.chain(joined)).join(", ");
    if !causes.is_empty() {
        let change = Change::Isr {
            partition_epoch: new.partition_epoch,
            from: old.isr.clone(),
            to: new.isr.clone(),
            is_election,
        };
        report(change, causes);
    }
}

fn is_unclean(old: &PartitionRegistration, leader: i32) -> bool {
    leader != NO_LEADER && old.electable().all(|it| it != leader)
}

fn cause_of_election(
    old: Option<&PartitionRegistration>,
    new: &PartitionRegistration,
    image: &MetadataImage,
) -> String {
    let leader = new.leader;
    match old {
        None if new.adding_replicas.is_empty() && new.leader_epoch.0 == 0 => "it is new".into(),
        None => "a reassignment has brought it here".into(),
        Some(old) if is_unclean(old, leader) => format!(
            "broker {leader} was elected without being in sync, so committed records may be lost"
        ),
        Some(old) if old.leader == NO_LEADER => format!("broker {leader} is back"),
        Some(old) => absence(old.leader, new, image).unwrap_or_else(|| {
            match new.replicas.first() == Some(&leader) {
                true => format!("broker {leader} is the preferred leader"),
                false => format!("broker {} has left the ISR", old.leader),
            }
        }),
    }
}

/// Why a replica can be neither the leader nor in sync.
fn absence(id: i32, partition: &PartitionRegistration, image: &MetadataImage) -> Option<String> {
    let state = match image.brokers.get(&id) {
        _ if !partition.replicas.contains(&id) => "was reassigned away",
        Some(broker) if broker.in_controlled_shutdown => "is stopping",
        Some(broker) if broker.fenced => "was fenced",
        Some(broker) if !broker.has_online_directory(partition.directory_on(id)) => "lost its log",
        Some(_) => return None,
        None => "was unregistered",
    };
    Some(format!("broker {id} {state}"))
}
