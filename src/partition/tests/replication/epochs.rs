//! Leader epochs: what they fence, and how they bring diverged logs together.

use super::*;
use crate::broker::Broker;
use crate::partition::Flush;
use crate::protocol::messages::list_offsets::*;
use crate::protocol::messages::offset_for_leader_epoch::*;
use crate::sim::client::{delivered, produce_request, unless_error};
use crate::sim::cluster::Trouble;
use crate::types::TxnResult::{Abort, Commit};
use crate::types::{ErrorCode, Marker, Offset, Timestamp, TxnProtocol};

fn end_of_epoch(
    cluster: &Cluster,
    id: i32,
    epoch: i32,
    believed: LeaderEpoch,
) -> Result<(i32, i64), ErrorCode> {
    let partitions = vec![OffsetForLeaderPartition {
        partition: 0,
        current_leader_epoch: believed,
        leader_epoch: LeaderEpoch(epoch),
    }];
    let request = OffsetForLeaderEpochRequest {
        topics: vec![OffsetForLeaderTopic {
            topic: "a".into(),
            partitions,
        }],
        ..Default::default()
    };
    let end = cluster[id]
        .call(4, request)
        .topics
        .remove(0)
        .partitions
        .remove(0);
    unless_error(end.error_code, (end.leader_epoch.0, end.end_offset.0))
}

/// Two brokers that cannot reach each other lead in turn. Broker 2 leads last, and has committed its log.
fn diverge_twice() -> Cluster {
    let cluster = start(&[1, 2], &[]);
    cluster.isolate(1);
    cluster.write_to_leader(1, A, &["lost in 0"]);
    cluster.elect(A, 2);
    cluster.write_to_leader(2, A, &["b", "c"]);
    cluster.elect(A, 1);
    cluster.write_to_leader(1, A, &["lost in 2", "lost in 2"]);
    cluster.elect(A, 2);
    cluster.write_to_leader(2, A, &["d", "e"]);
    leave_behind(&cluster, 1);
    assert_eq!(high_watermark(&cluster, 2), 5);
    cluster
}

/// KIP-279.
#[test]
fn a_follower_truncates_by_leader_epoch_again_and_again_until_nothing_diverges() {
    let cluster = diverge_twice();
    cluster.links.take_sent::<FetchRequest>(1, 2);
    cluster.links.heal_all();
    cluster.settle();
    let fetches = cluster.links.take_sent::<FetchRequest>(1, 2);
    let positions = fetches
        .iter()
        .flat_map(|it| &it.topics)
        .map(|it| &it.partitions[0]);
    let mut positions =
        Vec::from_iter(positions.map(|it| (it.last_fetched_epoch, it.fetch_offset.0)));
    positions.dedup();
    assert_eq!(positions, [(2, 4), (0, 2), (0, 1), (3, 5)]);
    cluster.assert_replicated(A, &["a", "b", "c", "d", "e"]);
}

/// KIP-101.
#[test]
fn a_follower_never_truncates_to_its_high_watermark() {
    let mut cluster = start(&[1, 2, 3], &[]);
    cluster[1].produce_values(A, &["acknowledged"]);
    cluster.isolate(3);
    cluster.elect(A, 2);
    cluster.settle();
    assert_eq!(high_watermark(&cluster, 3), 1);
    assert_eq!(
        cluster.log(3, A),
        ["a", "acknowledged"],
        "under a new leader"
    );
    cluster.kill(3);
    cluster.fence_and_start(3);
    cluster.settle();
    assert_eq!(cluster.log(3, A), ["a", "acknowledged"], "after a restart");
}

/// KAFKA-7415. Klamm takes an epoch's start from the log, so it needs no write of its own.
#[test]
fn a_new_leader_knows_its_epochs_start_offset_before_any_write() {
    let mut cluster = start(&[1, 2], &[]);
    let end =
        |cluster: &Cluster, epoch| end_of_epoch(cluster, 2, epoch, LeaderEpoch::NONE).unwrap();
    cluster.isolate(1);
    cluster.write_to_leader(1, A, &["b"]);
    cluster.elect(A, 2);
    assert_eq!([end(&cluster, 0), end(&cluster, 1)], [(0, 1), (1, 1)]);

    // It gets more of epoch 0 after its own, in which it wrote nothing.
    cluster.elect(A, 1);
    cluster.links.heal_all();
    cluster.settle();
    cluster.isolate(1);
    cluster.write_to_leader(1, A, &["lost"]);
    cluster.elect(A, 2);
    assert_eq!(
        [0, 1, 2, 3].map(|it| end(&cluster, it)),
        [(0, 2), (0, 2), (0, 2), (3, 2)]
    );
    cluster.links.heal_all();
    cluster.settle();
    cluster.assert_replicated(A, &["a", "b"]);

    cluster[2].produce_values(A, &["c"]);
    cluster.cut_power(2);
    cluster.fence_and_start(2);
    cluster.settle();
    cluster.elect(A, 2);
    assert_eq!(
        [0, 2, 3].map(|it| end(&cluster, it)),
        [(0, 2), (0, 2), (3, 3)]
    );
}

/// KIP-320.
#[test]
fn an_older_leader_epoch_gets_74_and_a_newer_one_75() {
    let cluster = start(&[1, 2], &[]);
    cluster.elect(A, 1);
    for (believed, code) in [(0, 74), (1, 0), (2, 75)] {
        let (believed, code) = (LeaderEpoch(believed), ErrorCode(code));
        let fetches = [
            (1, follower_fetch(&cluster, 2, 1, 0)),
            (1, fetch_at(&cluster, 0)),
            (2, fetch_at(&cluster, 0)),
        ];
        for (to, mut request) in fetches {
            request.topics[0].partitions[0].current_leader_epoch = believed;
            assert_eq!(send_fetch(&cluster, to, request).error_code, code);
        }
        let partitions = vec![ListOffsetsPartition {
            partition_index: 0,
            current_leader_epoch: believed,
            timestamp: Timestamp(-2),
        }];
        let request = ListOffsetsRequest {
            replica_id: -1,
            topics: vec![ListOffsetsTopic {
                name: "a".into(),
                partitions,
            }],
            ..Default::default()
        };
        assert_eq!(
            cluster[1].call(9, request).topics[0].partitions[0].error_code,
            code
        );
        assert_eq!(
            end_of_epoch(&cluster, 1, 0, believed)
                .err()
                .unwrap_or_default(),
            code
        );
    }
}

/// KIP-320.
#[test]
fn a_reply_from_an_earlier_leader_epoch_is_dropped() {
    let cluster = start(&[1, 2, 3], &[]);
    cluster.links.cut(2, 1);
    cluster.links.disturb(3, 1, None, Trouble::HeldReplies);
    cluster.write_to_leader(1, A, &["stale"]);
    cluster.advance(20);
    cluster.links.cut(3, 2);
    cluster.elect(A, 2);
    cluster.links.heal(3, 1);
    cluster.settle();
    assert_eq!(cluster.log(3, A), ["a"]);
}

/// KAFKA-13141.
#[test]
fn a_diverging_fetch_is_not_progress() {
    let cluster = start(&[1, 2], &[]);
    cluster.isolate(2);
    cluster.elect(A, 1);
    cluster.write_to_leader(1, A, &["b", "c"]);
    let data = send_fetch(&cluster, 1, follower_fetch(&cluster, 2, 3, 0));
    assert_eq!(
        (data.diverging_epoch.epoch, data.diverging_epoch.end_offset),
        (0, Offset(1))
    );
    assert_eq!((data.error_code, data.records.size()), (ErrorCode::NONE, 0));
    assert_eq!(high_watermark(&cluster, 1), 1);
    send_fetch(&cluster, 1, follower_fetch(&cluster, 2, 3, 1));
    assert_eq!(high_watermark(&cluster, 1), 3);
}

/// KAFKA-14704.
#[test]
fn a_follower_truncates_before_it_takes_the_leaders_watermark() {
    let cluster = diverge_twice();
    cluster.links.heal_all();
    let mut views = Vec::new();
    for _ in 0..200 {
        cluster.advance(1);
        let data = cluster[1].fetch(A, 1, Isolation::ReadUncommitted);
        views.push(Vec::from_iter(delivered(&data).into_iter().map(|it| it.1)).concat());
    }
    views.dedup();
    assert_eq!(views, ["", "bcde"]);
}

/// KAFKA-12153. `truncation.rs` has the same under power cuts at every step.
#[test]
fn truncation_rebuilds_producer_state_and_drops_later_snapshots_aborted_ranges_and_epochs() {
    let mut cluster = start(
        &[1, 2],
        &[("transaction.partition.verification.enable", "false")],
    );
    let producer = Producer::new(ProducerId(7), ProducerEpoch(0));
    let marker = |result| Marker {
        producer,
        result,
        coordinator_epoch: 0,
        protocol: TxnProtocol::V1,
    };
    let builder = BatchBuilder::new(cluster.scheduler.now()).producer(producer, 0);
    let batch = batch_of(builder.transactional(), &["kept"]).to_bytes();
    let written = cluster[1].produce_at(9, produce_request(Some(&"tx".into()), A, batch));
    assert_eq!(written.error_code, ErrorCode::NONE);

    cluster.isolate(1);
    cluster.elect(A, 1);
    cluster[1].send(2, Cluster::marker_request(A, marker(Abort)));
    cluster.advance(0);
    cluster.begin_write(1, A, &sequenced(&cluster, 0, "again"));
    let flushed =
        (cluster[1].broker).ask_partition(cluster[1].partition_id(A), Flush { replay_bytes: 0 });
    cluster[1].run(flushed).unwrap();
    let snapshots = |cluster: &Cluster| cluster.files(1, A, "04.snapshot").len();
    assert_eq!((cluster.log(1, A).len(), snapshots(&cluster)), (4, 1));

    cluster.elect(A, 2);
    cluster.links.heal_all();
    assert_eq!(cluster.write_marker(2, A, marker(Commit)), ErrorCode::NONE);
    cluster[2].produce_values(A, &["b"]);
    cluster.assert_replicated(A, &["a", "kept", "Commit", "b"]);
    assert_eq!(snapshots(&cluster), 0);
    assert_eq!(
        cluster.files(1, A, "leader-epoch-checkpoint")[0].1,
        "0\n2\n0 0\n2 2\n"
    );
    for is_restarted in [false, true] {
        if is_restarted {
            cluster.cut_power(1);
            cluster.fence_and_start(1);
            cluster.settle();
        }
        cluster.elect(A, 1);
        assert_eq!(
            cluster[1].produce(A, &sequenced(&cluster, 0, "again")),
            Ok(Offset(4))
        );
        assert_eq!(cluster[1].read_committed(A), ["a", "kept", "b", "again"]);
        assert_eq!(end_of_epoch(&cluster, 1, 1, LeaderEpoch::NONE), Ok((0, 2)));
    }
}
