//! How a member follows the controller's metadata log.

use super::A;
use crate::broker::Broker;
use crate::metadata::Record;
use crate::protocol::Records;
use crate::protocol::messages::fetch::FetchRequest;
use crate::protocol::messages::fetch_snapshot::FetchSnapshotRequest;
use crate::sim::cluster::{CONTROLLER, Cluster};

/// Those that broker 1 knows after a while. It has a directory for each, and for no other.
fn topics(cluster: &Cluster) -> Vec<String> {
    cluster.advance(100);
    let (image, store) = (
        cluster[1].broker.metadata(),
        cluster[1].broker.environment().store(),
    );
    let known = Vec::from_iter(image.topics().map(|it| it.name.to_string()));
    assert_eq!(
        Vec::from_iter(store.partitions().iter().map(|it| it.topic.to_string())),
        known
    );
    known
}

fn create(cluster: &Cluster, name: &str) {
    cluster.controller.create_topic(name, &[&[1]], &[]);
}

#[test]
fn a_record_is_applied_only_below_the_high_watermark() {
    let cluster = Cluster::new(&[]);
    let controller = &cluster.controller;
    let before = controller.image();
    controller.commit_until(Some(controller.end_offset()));
    create(&cluster, "lost");
    assert_eq!(topics(&cluster), [""; 0]);
    controller.lose_uncommitted(before);
    create(&cluster, "kept");
    assert_eq!(topics(&cluster), ["kept"]);
}

#[test]
fn a_metadata_transaction_is_applied_whole_and_only_below_the_high_watermark() {
    let cluster = Cluster::new(&[]);
    let controller = &cluster.controller;
    controller.begin_transaction();
    create(&cluster, "a");
    assert_eq!(topics(&cluster), [""; 0]);
    create(&cluster, "b");
    controller.commit_until(Some(controller.end_offset()));
    controller.end_transaction();
    assert_eq!(topics(&cluster), [""; 0]);
    controller.commit_until(None);
    assert_eq!(topics(&cluster), ["a", "b"]);

    controller.begin_transaction();
    create(&cluster, "aborted");
    assert_eq!(topics(&cluster), ["a", "b"]);
    controller.append(&[Record::AbortTransaction(Default::default())]);
    create(&cluster, "c");
    assert_eq!(topics(&cluster), ["a", "b", "c"]);
}

#[test]
fn a_snapshot_serves_a_broker_that_starts_and_one_that_has_fallen_behind() {
    let mut cluster = Cluster::new(&[]);
    cluster.create_topic("a", &[&[3, 2, 1]], &[]);
    cluster[3].produce_values(A, &["a"]);
    cluster.links.cut(1, CONTROLLER);
    cluster.kill(2);
    cluster.controller.fence(2);
    create(&cluster, "b");
    cluster.elect(A, 1);
    cluster.controller.replace_log_by_snapshot();
    cluster.links.heal_all();
    cluster.start(2);
    cluster.settle();
    assert_eq!(topics(&cluster), ["a", "b"]);
    cluster[1].produce_values(A, &["b"]);
    cluster.assert_replicated(A, &["a", "b"]);
    for id in [1, 2] {
        assert!(
            cluster
                .links
                .take_sent::<FetchSnapshotRequest>(id, CONTROLLER)
                .len()
                > 1
        );
    }
}

#[test]
fn a_metadata_batch_with_a_bad_checksum_is_fetched_again() {
    let cluster = Cluster::new(&[]);
    cluster
        .links
        .rewrite::<FetchRequest>(1, CONTROLLER, |response| {
            let data = &mut response.responses[0].partitions[0];
            let mut bytes = data.records.clone().into_received().to_vec();
            bytes
                .iter_mut()
                .filter(|it| **it == b'x')
                .for_each(|it| *it = b'y');
            data.records = Records::Bytes(bytes.into());
        });
    create(&cluster, "x");
    assert_eq!(topics(&cluster), [""; 0]);
    cluster.links.heal_all();
    assert_eq!(topics(&cluster), ["x"]);
}
