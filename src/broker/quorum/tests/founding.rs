//! How a quorum comes to be, and that no second one can.

use std::sync::Arc;

use super::{LONG_MS, Nodes, combined};
use crate::broker::Broker;
use crate::config::Config;
use crate::sim::DEFAULTS;
use crate::sim::host::Layout;

fn cluster_id(nodes: &Nodes, id: i32) -> String {
    nodes.controller(id).environment().cluster_id().to_string()
}

#[test]
fn one_three_or_five_voters_found_one_cluster_combined_or_apart() {
    for (count, brokers, lists_voters) in [
        (1, vec![1], true),
        (1, vec![2, 3], false),
        (3, vec![1, 2, 3], false),
        (3, vec![4], true),
        (5, vec![1, 2, 3, 4, 5], true),
    ] {
        let layout = Layout {
            brokers,
            lists_voters,
            ..combined(count)
        };
        let nodes = Nodes::started(&layout, &[]);
        assert!(
            nodes.scheduler.now() - crate::sim::START < 500,
            "{layout:?}"
        );
        let first = nodes.active();
        nodes.scheduler.advance(LONG_MS);
        assert_eq!(nodes.active(), first);
        nodes.create("a", &layout.brokers);
        assert!(layout.ids().into_iter().all(|id| nodes.knows(id, "a")));
        assert!((1..=count).all(|id| cluster_id(&nodes, id) == cluster_id(&nodes, 1)));
        assert_eq!(nodes.write(layout.brokers[0], "a"), Ok(0));
    }
}

#[test]
fn a_majority_with_empty_disks_founds_nothing_beside_the_one_that_has_the_log() {
    let nodes = Nodes::started(&combined(3), &[]);
    nodes.create("a", &[1, 2, 3]);
    nodes[1].kill();
    [2, 3].into_iter().for_each(|id| nodes.wipe(id));
    [2, 3].into_iter().for_each(|id| drop(nodes[id].start()));
    nodes.scheduler.advance(LONG_MS);
    assert_eq!((nodes.active(), cluster_id(&nodes, 2)), (None, "".into()));

    // They have forgotten what they promised, so their votes do not count.
    drop(nodes[1].start());
    nodes.scheduler.advance(LONG_MS);
    assert_eq!(nodes.active(), None);
    assert_eq!(cluster_id(&nodes, 2), cluster_id(&nodes, 1));
}

#[test]
fn a_voter_that_lost_its_disk_gets_everything_back_and_then_its_vote() {
    let nodes = Nodes::started(&combined(3), &[]);
    nodes.create("a", &[1, 2, 3]);
    assert_eq!(nodes.write(1, "a"), Ok(0));
    for id in [1, 2, 3] {
        nodes.wipe(id);
        nodes.scheduler.advance(500);
        nodes.start(&[id]);
        nodes.scheduler.advance(3000);
        assert!(nodes.knows(id, "a"));
    }
    assert_eq!(nodes.voters(), [1, 2, 3]);
    assert_eq!(
        nodes.write(nodes.leader_seen_by(1, "a").unwrap(), "a"),
        Ok(1)
    );
}

#[test]
fn a_broker_whose_only_raft_log_is_gone_refuses_to_start_a_new_cluster() {
    use crate::storage::FileSystem;
    let nodes = Nodes::started(&combined(1), &[]);
    nodes.create("a", &[1]);
    nodes[1].kill();
    (nodes[1]
        .disk
        .borrow()
        .remove_file("/data/klamm.raft".as_ref()))
    .unwrap();
    drop(nodes[1].start());
    let failure = nodes.await_failure(1);
    assert!(
        failure.contains("no controller has its Raft log"),
        "{failure}"
    );
}

#[test]
fn a_controller_of_another_cluster_is_refused() {
    let mut nodes = Nodes::started(&combined(3), &[]);
    nodes[3].kill();
    nodes.add(
        &combined(3),
        3,
        &[("klamm.cluster.id", "c2ltdWxhdGVkLWNsdXN0ZQ")],
    );
    drop(nodes[3].start());
    let failure = nodes.await_failure(3);
    assert!(failure.contains("belongs to cluster c2ltdWxh"), "{failure}");
}

/// Runs it as a lone broker that takes one record.
fn use_alone(nodes: &Nodes, id: i32) {
    let node_id = id.to_string();
    let lone = Config::from_pairs(&[&DEFAULTS[..], &[("node.id", &*node_id)]].concat());
    let of_member = nodes[id].config.replace(Arc::new(lone.unwrap()));
    nodes.start(&[id]);
    nodes.create("a", &[id]);
    assert_eq!(nodes.write(id, "a"), Ok(0));
    nodes[id].kill();
    nodes[id].config.replace(of_member);
}

#[test]
fn a_lone_broker_grows_into_a_cluster_with_its_topics_and_records() {
    let nodes = Nodes::stopped(&combined(3), &[]);
    use_alone(&nodes, 2);
    nodes.start(&[1, 2, 3]);
    nodes.until(|| nodes.voters() == [1, 2, 3] && nodes.leader_seen_by(2, "a") == Some(2));
    assert!([1, 2, 3].into_iter().all(|id| nodes.knows(id, "a")));
    nodes.scheduler.advance(100);
    assert_eq!(nodes.write(2, "a"), Ok(1));
}

#[test]
fn two_lone_brokers_do_not_merge() {
    let nodes = Nodes::stopped(&combined(3), &[]);
    [1, 2].into_iter().for_each(|id| use_alone(&nodes, id));
    [1, 2, 3].into_iter().for_each(|id| drop(nodes[id].start()));
    let failure = || {
        nodes
            .hosts
            .values()
            .find_map(|it| it.failure.borrow().clone())
    };
    nodes.until(|| failure().is_some());
    let failure = failure().unwrap();
    assert!(failure.contains("lone broker's data") || failure.contains("belongs to cluster"));
    nodes.scheduler.advance(LONG_MS);
    assert_eq!(nodes.active(), None);
}
