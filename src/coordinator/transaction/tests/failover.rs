//! A coordinator that follows its partition's leadership, on a simulated cluster.

use crate::broker::Broker;
use crate::protocol::messages::describe_transactions::DescribeTransactionsRequest;
use crate::protocol::messages::write_txn_markers::WriteTxnMarkersRequest;
use crate::sim::client::{At, Writer, unless_error};
use crate::sim::cluster::{CONTROLLER, Cluster, Trouble};
use crate::types::TxnProtocol::{V1, V2};
use crate::types::TxnResult::{Abort, Commit};
use crate::types::{ApiKey, ErrorCode, TxnProtocol, internal};

const STATE: At<'_> = (internal::TRANSACTIONS, 0);
const ON_2: At<'_> = ("a", 0);
const ON_3: At<'_> = ("a", 1);

/// Broker 1 coordinates a transaction that has written to the two others.
fn start(protocol: TxnProtocol) -> (Cluster, Writer) {
    let cluster = Cluster::new(&[("klamm.faults.enable", "true")]);
    cluster.create_topic("a", &[&[2, 3], &[3, 2]], &[]);
    let mut writer = cluster.writer("tx", protocol);
    for (at, leader) in [(ON_2, 2), (ON_3, 3)] {
        writer
            .write_in_cluster(&cluster[1], &cluster[leader], at, "x")
            .unwrap();
    }
    (cluster, writer)
}

fn state(cluster: &Cluster, id: i32) -> Result<String, ErrorCode> {
    let transactional_ids = vec!["tx".into()];
    let mut response = cluster[id].call(0, DescribeTransactionsRequest { transactional_ids });
    let described = response.transaction_states.remove(0);
    unless_error(
        described.error_code,
        described.transaction_state.to_string(),
    )
}

/// The coordinator epoch of each marker in a partition.
fn markers(cluster: &Cluster, at: At<'_>) -> Vec<i32> {
    let batches = cluster.batches(2, at);
    batches
        .iter()
        .filter_map(|it| Some(it.marker()?.1))
        .collect()
}

fn cut_markers(cluster: &Cluster, from: i32, to: i32) {
    cluster
        .links
        .disturb(from, to, ApiKey::WriteTxnMarkers, Trouble::Cut);
}

#[test]
fn complete_waits_a_moment_for_a_later_record_and_then_is_replicated_alone() {
    let (cluster, mut writer) = start(V2);
    writer.end(&cluster[1], Commit).unwrap();
    while state(&cluster, 1).unwrap() != "CompleteCommit" {
        cluster.advance(1);
    }
    let end = |id| cluster.describe(id, STATE).log_end_offset;
    cluster.advance(2);
    assert_eq!(end(2), end(1) - 1);
    cluster.advance(20);
    assert_eq!(
        [end(2), cluster.describe(1, STATE).high_watermark],
        [end(1); 2]
    );
}

/// KIP-98.
#[test]
fn a_new_coordinator_sends_the_markers_of_each_prepare_state_again() {
    for (protocol, result) in [(V1, Commit), (V1, Abort), (V2, Commit), (V2, Abort)] {
        let (mut cluster, mut writer) = start(protocol);
        cut_markers(&cluster, 1, 3);
        writer.end(&cluster[1], result).unwrap();
        cluster.advance(100);
        assert_eq!(
            [cluster[2].is_stable(ON_2), cluster[3].is_stable(ON_3)],
            [true, false]
        );
        cluster.kill(1);
        cluster.controller.fence(1);
        cluster.settle();
        assert_eq!(state(&cluster, 2), Ok(format!("Complete{result:?}")));
        assert_eq!(
            [markers(&cluster, ON_2), markers(&cluster, ON_3)],
            [vec![0, 1], vec![1]]
        );

        writer
            .write_in_cluster(&cluster[2], &cluster[3], ON_3, "next")
            .unwrap();
        writer.end(&cluster[2], Commit).unwrap();
        cluster.advance(100);
        let kept = &["x", "next"][usize::from(result == Abort)..];
        assert_eq!(cluster[3].read_committed(ON_3), kept);
        assert_eq!(cluster[2].read_committed(ON_2), kept[..kept.len() - 1]);
    }
}

/// The client has been told of a decision that lies above the new leader's high watermark.
#[test]
fn a_new_coordinator_loads_to_the_logs_end() {
    let (mut cluster, mut writer) = start(V2);
    writer.end(&cluster[1], Commit).unwrap();
    cluster.isolate(1);
    cluster.kill(1);
    let described = cluster.describe(2, STATE);
    assert!(described.high_watermark < described.log_end_offset);
    cluster.links.cut(3, 2);
    cluster.controller.fence(1);
    cluster.settle();
    assert_eq!(
        state(&cluster, 2),
        Err(ErrorCode::COORDINATOR_LOAD_IN_PROGRESS)
    );
    assert_eq!(markers(&cluster, ON_2), [0; 0]);
    cluster.links.heal_all();
    cluster.settle();
    assert_eq!(state(&cluster, 2), Ok("CompleteCommit".into()));
    assert_eq!(
        [
            cluster[2].read_committed(ON_2),
            cluster[3].read_committed(ON_3)
        ],
        [["x"]; 2]
    );
}

#[test]
fn a_decision_that_was_never_committed_sends_no_marker_and_gives_way() {
    let (cluster, mut writer) = start(V2);
    for follower in [2, 3] {
        cluster.links.cut(follower, 1);
    }
    let mut ending = cluster[1].send(5, writer.end_request(Commit));
    cluster.settle();
    assert_eq!(markers(&cluster, ON_2), [0; 0]);
    cluster.elect(STATE, 2);
    assert_eq!(
        ending.try_recv().unwrap().unwrap().error_code,
        ErrorCode::NOT_COORDINATOR
    );
    cluster.settle();
    writer.end(&cluster[2], Abort).unwrap();
    cluster.links.heal_all();
    cluster.settle();
    cluster.elect(STATE, 1);
    cluster.settle();
    assert_eq!(state(&cluster, 1), Ok("CompleteAbort".into()));
    cluster.assert_replicated(ON_2, &["x", "Abort"]);
}

/// Broker 1 goes on coordinating, while the others follow broker 2.
fn replace_coordinator_behind_its_back(cluster: &Cluster) {
    cluster.links.cut(1, CONTROLLER);
    cluster.controller.fence(1);
    cluster.settle();
}

#[test]
fn a_replaced_coordinator_does_not_take_the_next_transactions_end_for_a_retry() {
    for result in [Commit, Abort] {
        let (cluster, mut writer) = start(V1);
        writer.end(&cluster[1], result).unwrap();
        cluster.advance(100);
        assert_eq!(writer.end(&cluster[1], result), Ok(()), "a true retry");
        replace_coordinator_behind_its_back(&cluster);
        (writer.write_in_cluster(&cluster[2], &cluster[3], ON_3, "next")).unwrap();
        let mut ending = cluster[1].send(4, writer.end_request(result));
        cluster.advance(100);
        cluster.links.heal_all();
        cluster.settle();
        let answer = ending.try_recv().unwrap().unwrap().error_code;
        assert_eq!(answer, ErrorCode::NOT_COORDINATOR);
        assert_eq!(state(&cluster, 2), Ok("Ongoing".into()));
    }
}

#[test]
fn a_replaced_coordinator_does_not_take_the_next_transactions_partition_for_added() {
    let (cluster, mut writer) = start(V1);
    assert_eq!(
        writer.add_at(&cluster[1], 3, ON_2),
        ErrorCode::NONE,
        "a true retry"
    );
    replace_coordinator_behind_its_back(&cluster);
    writer.end(&cluster[2], Commit).unwrap();
    let mut adding = cluster[1].send(3, writer.add_request(ON_2));
    cluster.advance(100);
    cluster.links.heal_all();
    cluster.settle();
    let topics = adding
        .try_recv()
        .unwrap()
        .unwrap()
        .results_by_topic_v3_and_below;
    let answer = topics[0].results_by_partition[0].partition_error_code;
    assert_eq!(answer, ErrorCode::NOT_COORDINATOR);
}

/// KAFKA-15468. A load would send the markers a second time.
#[test]
fn an_isr_change_reloads_nothing() {
    let (cluster, mut writer) = start(V1);
    let faults = &cluster[1].broker.environment().faults;
    faults
        .add("before-complete pause".parse().unwrap())
        .unwrap();
    writer.end(&cluster[1], Commit).unwrap();
    cluster.advance(100);
    cluster.controller.fence(3);
    assert_eq!(cluster.isr(STATE), [1, 2]);
    cluster.settle();
    cluster.settle();
    assert_eq!(cluster.isr(STATE), [1, 2, 3]);
    assert_eq!(markers(&cluster, ON_2), [0]);
    assert_eq!(faults.release(None).len(), 1);
    cluster.advance(100);
    assert_eq!(state(&cluster, 1), Ok("CompleteCommit".into()));
}

#[test]
fn a_fenced_marker_in_a_replicated_shard_writes_no_complete() {
    for protocol in [V1, V2] {
        let (cluster, mut writer) = start(protocol);
        cut_markers(&cluster, 1, 2);
        cut_markers(&cluster, 1, 3);
        writer.end(&cluster[1], Commit).unwrap();
        // Broker 1 does not learn that it has been replaced.
        cluster.links.cut(1, CONTROLLER);
        let logged = cluster.batches(1, STATE);
        cluster.controller.fence(1);
        cluster.settle();
        writer
            .write_in_cluster(&cluster[2], &cluster[3], ON_3, "open")
            .unwrap();

        cluster.links.heal_api(ApiKey::WriteTxnMarkers);
        cluster.settle();
        let sent = cluster.links.take_sent::<WriteTxnMarkersRequest>(1, 3);
        assert_eq!(sent.len(), 1, "it tries once, and gives up");
        assert_eq!(
            (state(&cluster, 1), cluster.batches(1, STATE)),
            (Ok("PrepareCommit".into()), logged)
        );
        cluster.assert_replicated(ON_3, &["x", "Commit", "open"]);
    }
}
