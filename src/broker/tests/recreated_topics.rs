//! A transaction on a topic that was deleted and created again, while a broker has yet to learn of that.

use super::A;
use crate::metadata::Record;
use crate::metadata::records::RemoveTopicRecord;
use crate::sim::cluster::{CONTROLLER, Cluster};
use crate::types::TxnProtocol::{V1, V2};
use crate::types::{ErrorCode, TxnResult};

fn with_topic_on(id: i32) -> Cluster {
    let cluster = Cluster::new(&[
        ("transaction.state.log.replication.factor", "1"),
        ("transaction.state.log.min.isr", "1"),
    ]);
    cluster.create_topic("a", &[&[id]], &[]);
    cluster
}

/// The broker `stale` hears no more from the controller, and so keeps the old topic.
fn recreate_behind(cluster: &Cluster, stale: i32, replicas: &[i32]) {
    cluster.links.cut(stale, CONTROLLER);
    let topic_id = cluster.controller.partition(A).topic_id;
    let removal = Record::RemoveTopic(RemoveTopicRecord { topic_id });
    cluster.controller.append(&[removal]);
    cluster.create_topic("a", &[replicas], &[]);
}

#[test]
fn a_write_is_refused_until_its_coordinator_knows_the_new_topic() {
    for protocol in [V1, V2] {
        let cluster = with_topic_on(1);
        let mut writer = cluster.writer("tx", protocol);
        recreate_behind(&cluster, 1, &[2]);
        let early = writer.write_in_cluster(&cluster[1], &cluster[2], A, "early");
        assert_eq!(early, Err(ErrorCode::NOT_ENOUGH_REPLICAS));
        cluster.links.heal_all();
        cluster.settle();
        (writer.write_in_cluster(&cluster[1], &cluster[2], A, "a")).unwrap();
        writer.end(&cluster[1], TxnResult::Commit).unwrap();
        cluster.settle();
        assert_eq!(cluster.log(2, A), ["a", "Commit"]);
    }
}

#[test]
fn a_marker_that_reaches_the_deleted_topic_is_sent_again() {
    let cluster = with_topic_on(2);
    let mut writer = cluster.writer("tx", V2);
    recreate_behind(&cluster, 2, &[2, 3]);
    // The coordinator knows the new topic, but still takes broker 2 for its leader.
    cluster.links.cut(1, CONTROLLER);
    cluster.controller.fence(2);
    cluster.advance(100);
    (writer.write_in_cluster(&cluster[1], &cluster[3], A, "a")).unwrap();
    writer.end(&cluster[1], TxnResult::Commit).unwrap();
    cluster.advance(100);
    cluster.links.heal(1, CONTROLLER);
    cluster.settle();
    assert_eq!(cluster.log(3, A), ["a", "Commit"]);
}
