//! Tells in the log how a replica's role and ISR change. The controller records no cause, but the
//! state of the brokers shows it.

use crate::metadata::records::NO_LEADER;
use crate::metadata::{MetadataImage, PartitionRegistration};
use crate::types::TopicPartition;

/// `old` is `None` for a replica that is new on this node.
pub fn tell_of_change(
    name: &TopicPartition,
    old: Option<&PartitionRegistration>,
    new: &PartitionRegistration,
    image: &MetadataImage,
    node_id: i32,
) {
    let actor = format!("partition/{name}");
    let (topic, partition) = (&*name.topic, name.index);
    let (leader, leader_epoch) = (new.leader, new.leader_epoch.0);
    if !new.replicas.contains(&node_id) {
        let line = format!(
            "is removed here: a reassignment has moved it to {}",
            list(&new.replicas)
        );
        return tracing::info!(actor, event = "replica.removed", topic, partition, "{line}");
    }
    if old.is_none_or(|it| it.leader != leader) {
        let role = match leader {
            NO_LEADER => "has no leader".into(),
            _ if leader == node_id => "leads".into(),
            _ => format!("follows broker {leader}"),
        };
        tracing::info!(
            actor,
            event = "replica.role",
            topic,
            partition,
            leader,
            leader_epoch,
            "{role} in leader epoch {leader_epoch}: {}",
            cause_of_election(old, new, image),
        );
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
        let (from, isr) = (list(&old.isr), list(&new.isr));
        let event = "isr.changed";
        tracing::info!(
            actor,
            event,
            topic,
            partition,
            isr,
            "ISR {from} → {isr}: {causes}"
        );
    }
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
        Some(old) if leader != NO_LEADER && old.electable().all(|it| it != leader) => format!(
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

fn list(ids: &[i32]) -> String {
    format!(
        "[{}]",
        Vec::from_iter(ids.iter().map(i32::to_string)).join(",")
    )
}
