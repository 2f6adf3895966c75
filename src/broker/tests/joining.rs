//! How a broker joins its cluster and leaves it, and why it may be refused.

use std::cell::Cell;
use std::path::Path;
use std::rc::Rc;
use std::sync::Arc;

use parking_lot::Mutex;

use super::A;
use crate::broker::Broker;
use crate::metadata::{Record, feature};
use crate::protocol::messages::broker_heartbeat::BrokerHeartbeatRequest;
use crate::sim::Sim;
use crate::sim::cluster::{CONTROLLER, Cluster};
use crate::storage::{FileSystem, MemoryFileSystem};
use crate::types::{ErrorCode, Offset};

/// The message with which start-up ends on an empty disk, which it must leave empty.
fn refusal(cluster: &mut Cluster, id: i32) -> String {
    let disk = MemoryFileSystem::new();
    let error = cluster.join(id, disk.clone()).err().expect("it is refused");
    assert_eq!(disk.list(Path::new("/")).unwrap(), [""; 0], "{error}");
    error.to_string()
}

#[track_caller]
fn assert_names(message: &str, cause: &str) {
    assert!(
        message.contains(cause),
        "{message:?} does not name {cause:?}"
    );
}

fn failure_of(sim: &Sim) -> String {
    let broker = sim.broker.clone();
    sim.run(async move { broker.member().unwrap().failure().await.to_string() })
}

#[test]
fn a_feature_level_that_we_lack_ends_in_a_clear_error_with_nothing_written() {
    for (name, level, cause) in [
        (
            feature::TRANSACTIONS,
            3,
            "transaction.version 3, and Klamm supports 0 to 2",
        ),
        (
            "teleport.version",
            1,
            "teleport.version 1, and Klamm supports no level",
        ),
        (feature::METADATA, 34, "metadata.version 34"),
    ] {
        let mut cluster = Cluster::without_brokers(0, &[]);
        cluster.controller.set_feature(name, level);
        assert_names(&refusal(&mut cluster, 1), cause);
        assert!(cluster.controller.image().brokers.is_empty());
    }
}

#[test]
fn a_node_id_in_use_ends_in_a_clear_error_with_nothing_written() {
    let mut cluster = Cluster::new(&[]);
    cluster.create_topic("a", &[&[1, 2]], &[]);
    assert_names(&refusal(&mut cluster, 1), "node.id 1 is in use");
    assert_eq!(cluster[1].produce_values(A, &["a"]), Offset(0));
}

#[test]
fn a_wrong_cluster_id_or_no_controller_ends_in_a_clear_error_with_nothing_written() {
    let mut cluster =
        Cluster::without_brokers(0, &[("klamm.cluster.id", "YW5vdGhlci1jbHVzdGVyIQ")]);
    assert_names(
        &refusal(&mut cluster, 1),
        "klamm.cluster.id belongs to cluster YW5vdGhlci1jbHVzdGVyIQ",
    );
    cluster.links.cut(1, CONTROLLER);
    assert_names(&refusal(&mut cluster, 1), "no controller answered");
}

#[test]
fn a_lone_brokers_directory_is_refused_and_left_as_it_was() {
    let lone = Sim::new(&[]);
    lone.create_topic("a", 1, &[]);
    lone.stop();
    let trace = Arc::new(Mutex::new(String::new()));
    lone.file_system.trace_into(Some(trace.clone()));
    let error = Cluster::without_brokers(0, &[])
        .join(1, lone.file_system.clone())
        .err();
    assert_names(
        &error.expect("it is refused").to_string(),
        "log.dirs belongs to cluster",
    );
    assert!(
        trace.lock().lines().all(|it| it.starts_with("\tSync")),
        "{}",
        trace.lock()
    );
}

#[test]
fn a_broker_whose_node_id_is_taken_by_another_process_stops_and_writes_nothing_more() {
    let cluster = Cluster::new(&[]);
    cluster.create_topic("a", &[&[2, 1]], &[]);
    cluster.controller.fence(1);
    let mut successor = cluster.controller.image().brokers[&1].clone();
    successor.broker_epoch = cluster.controller.end_offset().0;
    cluster
        .controller
        .append(&[Record::RegisterBroker(successor)]);
    cluster.controller.create_topic("b", &[&[1]], &[]);
    assert_names(
        &failure_of(&cluster[1]),
        "node.id 1 has been unregistered, or registered by another",
    );
    cluster[2].produce_values(A, &["a"]);
    cluster.settle();
    assert_eq!(
        (
            cluster.log(1, A).len(),
            cluster.files(1, ("b", 0), "").len()
        ),
        (0, 0)
    );
}

#[test]
fn a_broker_hands_its_partitions_over_before_it_stops() {
    let mut cluster = Cluster::new(&[]);
    cluster.create_topic("a", &[&[1, 2]], &[]);
    cluster[1].produce_values(A, &["a"]);
    cluster.stop(1);
    assert_eq!(cluster[2].produce_values(A, &["b"]), Offset(1));
    cluster.start(1);
    cluster.settle();
    cluster.assert_replicated(A, &["a", "b"]);
}

#[test]
fn a_deposed_controllers_refusal_of_a_heartbeat_ends_no_broker() {
    let cluster = Cluster::new(&[]);
    cluster.create_topic("a", &[&[1]], &[]);
    let refusals = Rc::new(Cell::new(0));
    let counted = refusals.clone();
    (cluster.links).rewrite::<BrokerHeartbeatRequest>(1, CONTROLLER, move |it| {
        it.error_code = ErrorCode::STALE_BROKER_EPOCH;
        counted.update(|it| it + 1);
    });
    cluster.advance(
        cluster[1]
            .broker
            .config()
            .broker_heartbeat_interval_ms
            .into(),
    );
    cluster.settle();
    assert!(refusals.get() > 1, "it gave up after {refusals:?}");
    cluster.links.heal_all();
    cluster.settle();
    assert_eq!(cluster[1].produce_values(A, &["a"]), Offset(0));
}
