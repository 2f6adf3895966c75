//! What producers and consumers are told, given the high watermark.

use super::*;
use crate::sim::client::{delivered, produce_request, unless_error};
use crate::sim::cluster::{CONTROLLER, Trouble, outcome};
use crate::types::Isolation::{ReadCommitted, ReadUncommitted};
use crate::types::{ApiKey, ErrorCode, Offset, Timestamp, TxnProtocol, TxnResult};

/// KIP-207.
#[test]
fn list_offsets_answers_offset_not_available_until_the_watermark_reaches_the_epochs_start() {
    let cluster = start(&[1, 2], &[]);
    let time = cluster.scheduler.now();
    cluster[1].produce_values(A, &["b"]);
    cluster.isolate(1);
    cluster.elect(A, 2);
    let list = |timestamp, isolation| {
        let listed = cluster[2].list_offset(A, timestamp, isolation);
        unless_error(listed.error_code, listed.offset.0)
    };
    // The latest, the time of `b`, the earliest, and the time of `a`.
    let asked = [Timestamp(-1), time, Timestamp(-2), Timestamp(0)];
    let not_yet = Err(ErrorCode::OFFSET_NOT_AVAILABLE);
    for isolation in [ReadUncommitted, ReadCommitted] {
        assert_eq!(
            asked.map(|it| list(it, isolation)),
            [not_yet, not_yet, Ok(0), Ok(0)]
        );
    }
    cluster.links.heal_all();
    cluster.settle();
    assert_eq!(
        asked.map(|it| list(it, ReadCommitted)),
        [2, 1, 0, 0].map(Ok)
    );
}

/// KIP-966. That is why a replica which has left the ISR can be elected with nothing lost.
#[test]
fn the_watermark_stands_still_below_the_minimum_isr_also_for_acks_1() {
    let mut cluster = Cluster::new(&[]);
    cluster.create_topic("a", &[&[1, 2]], &[("min.insync.replicas", "2")]);
    cluster[1].produce_values(A, &["a"]);
    leave_behind(&cluster, 2);
    let refused = cluster[1].produce(A, &cluster.batch(&["refused"]));
    assert_eq!(refused, Err(ErrorCode::NOT_ENOUGH_REPLICAS));
    cluster.write_to_leader(1, A, &["unseen"]);
    cluster.settle();
    assert_eq!(cluster.log(1, A), ["a", "unseen"]);
    assert_eq!(cluster[1].read_from(A, 0, ReadUncommitted), ["a"]);

    cluster.kill(1);
    cluster.fence_and_start(1);
    cluster.links.heal_all();
    cluster.settle();
    cluster[2].produce_values(A, &["b"]);
    cluster.assert_replicated(A, &["a", "b"]);
}

#[test]
fn a_waiting_write_that_gets_6_may_or_may_not_be_kept() {
    for (elected, log) in [(2, &["a", "b"][..]), (3, &["a"])] {
        let cluster = start(&[1, 2, 3], &[]);
        cluster.links.cut(3, 1);
        let mut write = cluster.begin_write(1, A, &sequenced(&cluster, 0, "b"));
        cluster.advance(20);
        cluster.elect(A, elected);
        assert_eq!(
            outcome(&mut write),
            Some(Err(ErrorCode::NOT_LEADER_OR_FOLLOWER))
        );
        cluster.settle();
        cluster.assert_replicated(A, log);
        // Either way a producer's retry leaves it there once.
        assert_eq!(
            cluster[elected].produce(A, &sequenced(&cluster, 0, "b")),
            Ok(Offset(1))
        );
        cluster.assert_replicated(A, &["a", "b"]);
    }
}

/// Kafka's answer is 20 or 7, and a client takes neither as a sign that the write is gone.
#[test]
fn a_waiting_write_whose_isr_falls_below_the_minimum_is_not_acknowledged_and_may_be_kept() {
    let cluster = Cluster::new(&[]);
    cluster.create_topic("a", &[&[1, 2]], &[("min.insync.replicas", "2")]);
    cluster.isolate(2);
    let mut write = cluster[1].send(
        9,
        produce_request(None, A, cluster.batch(&["a"]).to_bytes()),
    );
    cluster.advance(10);
    leave_behind(&cluster, 2);
    assert_eq!(outcome(&mut write), Some(Err(ErrorCode::REQUEST_TIMED_OUT)));
    cluster.links.heal_all();
    cluster.settle();
    assert_eq!(cluster[1].read_committed(A), ["a"]);
}

#[test]
fn a_duplicates_answer_also_waits_for_the_watermark() {
    let cluster = start(&[1, 2], &[]);
    cluster.isolate(2);
    let mut writes = [(); 2].map(|()| cluster.begin_write(1, A, &sequenced(&cluster, 0, "b")));
    cluster.settle();
    assert_eq!(writes.each_mut().map(outcome), [None; 2]);
    cluster.links.heal_all();
    cluster.settle();
    assert_eq!(writes.each_mut().map(outcome), [Some(Ok(Offset(1))); 2]);
    cluster.assert_replicated(A, &["a", "b"]);
}

/// KIP-951.
#[test]
fn errors_6_and_74_name_the_new_leader() {
    let cluster = start(&[1, 2], &[]);
    let stale_fetch = fetch_at(&cluster, 0);
    cluster.elect(A, 2);
    let mut hints = Vec::new();
    // Broker 3 has no replica.
    for to in [1, 3] {
        let mut response = cluster[to].call(
            10,
            produce_request(None, A, cluster.batch(&["b"]).to_bytes()),
        );
        let result = response.responses.remove(0).partition_responses.remove(0);
        hints.push((
            result.error_code,
            result.current_leader,
            response.node_endpoints,
        ));
    }
    for (to, request) in [(1, stale_fetch), (3, fetch_at(&cluster, 0))] {
        let mut response = cluster[to].call(16, request);
        let data = response.responses.remove(0).partitions.remove(0);
        hints.push((
            data.error_code,
            data.current_leader,
            response.node_endpoints,
        ));
    }
    for ((code, leader, endpoints), expected) in hints.into_iter().zip([6, 6, 74, 6]) {
        assert_eq!(code, ErrorCode(expected));
        assert_eq!(
            (leader.leader_id, leader.leader_epoch),
            (2, leader_epoch(&cluster))
        );
        let endpoints = Vec::from_iter(endpoints.iter().map(|it| (it.node_id, &*it.host, it.port)));
        assert_eq!(endpoints, [(2, "node2", 9092)]);
    }
}

/// KIP-392.
#[test]
fn a_follower_serves_consumers_only_up_to_its_own_watermark() {
    let cluster = start(&[1, 2], &[]);
    cluster[1].produce_values(A, &["b"]);
    cluster.isolate(2);
    assert_eq!(cluster.log(2, A), ["a", "b"]);
    assert_eq!(cluster[2].read_from(A, 0, ReadUncommitted), ["a"]);
    // A consumer that has read `b` from the leader is not out of range.
    let ahead = cluster[2].fetch(A, 2, ReadUncommitted);
    assert_eq!(
        (ahead.error_code, delivered(&ahead)),
        (ErrorCode::NONE, vec![])
    );
    cluster.links.heal_all();
    cluster.settle();
    assert_eq!(cluster[2].read_from(A, 0, ReadUncommitted), ["a", "b"]);
}

/// KAFKA-5634.
#[test]
fn the_last_stable_offset_passes_a_transaction_once_its_marker_is_below_the_watermark() {
    let cluster = start(&[1, 2, 3], &[]);
    let mut writer = cluster.writer("tx", TxnProtocol::V2);
    // The coordinator is broker 1, so the followers of `A` can be cut off from broker 2 alone.
    cluster.elect(A, 2);
    writer
        .write_in_cluster(&cluster[1], &cluster[2], A, "b")
        .unwrap();
    cluster.links.cut(3, 2);
    writer.end(&cluster[1], TxnResult::Commit).unwrap();
    cluster.settle();
    let offsets = |id| {
        let described = cluster.describe(id, A);
        [
            described.last_stable_offset,
            described.high_watermark,
            described.log_end_offset,
        ]
        .map(|it| it.0)
    };
    assert_eq!([offsets(2), offsets(1)], [[1, 2, 3]; 2]);
    assert_eq!(cluster[2].read_committed(A), ["a"]);
    cluster.links.heal(3, 2);
    cluster.settle();
    assert_eq!([offsets(2), offsets(1), offsets(3)], [[3, 3, 3]; 3]);
}

#[test]
fn a_deposed_leader_that_has_not_heard_of_it_acknowledges_nothing() {
    let cluster = start(&[1, 2], &[("replica.lag.time.max.ms", "1000")]);
    cluster
        .links
        .disturb(1, CONTROLLER, ApiKey::Fetch, Trouble::Cut);
    cluster.elect(A, 2);
    let mut write = cluster.begin_write(1, A, &cluster.batch(&["lost"]));
    cluster.settle();
    cluster[2].produce_values(A, &["b"]);
    assert_eq!(outcome(&mut write), None);
    cluster.links.heal_all();
    cluster.settle();
    assert_eq!(
        outcome(&mut write),
        Some(Err(ErrorCode::NOT_LEADER_OR_FOLLOWER))
    );
    cluster.assert_replicated(A, &["a", "b"]);
}

/// A follower drops a reply for its last epoch, and with it the watermark that the reply told.
#[test]
fn a_fetch_session_tells_the_watermark_again_in_each_leader_epoch() {
    let cluster = start(&[1, 2], &[]);
    let told = |session_id, session_epoch| {
        let request = FetchRequest {
            session_id,
            session_epoch,
            ..fetch_at(&cluster, 1)
        };
        let response = cluster[1].call(16, request);
        let partitions = response.responses.iter().flat_map(|it| &it.partitions);
        let watermarks = Vec::from_iter(partitions.map(|it| it.high_watermark));
        (response.session_id, watermarks)
    };
    let (session, watermarks) = told(0, 0);
    assert_eq!(watermarks, [Offset(1)]);
    assert_eq!(told(session, 1).1, []);
    cluster.elect(A, 2);
    cluster.elect(A, 1);
    cluster.settle();
    assert_eq!(told(session, 2).1, [Offset(1)]);
}
