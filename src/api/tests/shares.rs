//! What of share groups takes a clock, a crash or a limit. `tests/differential` has the rest.

use crate::broker::Broker;
use crate::protocol::messages::alter_share_group_offsets::*;
use crate::protocol::messages::share_acknowledge::{
    AcknowledgePartition, AcknowledgeTopic, AcknowledgementBatch,
};
use crate::protocol::messages::share_fetch::ShareFetchRequest;
use crate::sim::Sim;
use crate::types::{ErrorCode, Offset};

const LOCK_MS: i64 = 30_000;

/// The group `g` is at the start of `t-0`, which has a batch for each record.
fn start(record_count: usize, settings: &[(&str, &str)]) -> Sim {
    let sim = Sim::new(
        &[
            &[("share.coordinator.state.topic.num.partitions", "1")],
            settings,
        ]
        .concat(),
    );
    sim.create_topic("t", 1, &[]);
    (0..record_count).for_each(|_| _ = sim.produce_values(("t", 0), &["value"]));
    let topics = vec![RequestTopic {
        topic_name: "t".into(),
        partitions: vec![RequestPartition::default()],
    }];
    sim.call(
        0,
        AlterShareGroupOffsetsRequest {
            group_id: "g".into(),
            topics,
        },
    );
    sim
}

fn request(sim: &Sim, member: &str, epoch: i32, accepted: &[i64]) -> ShareFetchRequest {
    let accept = |&offset| AcknowledgementBatch {
        first_offset: Offset(offset),
        last_offset: Offset(offset),
        acknowledge_types: vec![1],
    };
    let partition = AcknowledgePartition {
        partition_index: 0,
        acknowledgement_batches: accepted.iter().map(accept).collect(),
    };
    ShareFetchRequest {
        group_id: Some("g".into()),
        member_id: Some(member.into()),
        share_session_epoch: epoch,
        max_wait_ms: 100,
        max_records: 500,
        batch_size: 500,
        topics: vec![AcknowledgeTopic {
            topic_id: sim.broker.metadata().topic("t").unwrap().id,
            partitions: vec![partition],
        }],
        ..Default::default()
    }
}

/// Each range's first and last offset, and its delivery count.
fn fetch(sim: &Sim, member: &str, epoch: i32, accepted: &[i64]) -> Vec<(i64, i64, i16)> {
    let response = sim.call(2, request(sim, member, epoch, accepted));
    assert_eq!(crate::protocol::Wire::any_error(&response), None);
    let partitions = response.responses.iter().flat_map(|it| &it.partitions);
    let ranges = partitions.flat_map(|it| &it.acquired_records);
    ranges
        .map(|it| (it.first_offset.0, it.last_offset.0, it.delivery_count))
        .collect()
}

#[test]
fn a_lock_runs_out_and_an_acceptance_outlasts_a_power_cut() {
    let mut sim = start(3, &[]);
    assert_eq!(fetch(&sim, "ann", 0, &[]), [(0, 2, 1)]);
    sim.advance(LOCK_MS - 1000);
    assert_eq!(fetch(&sim, "bob", 0, &[]), []);
    sim.advance(1000);
    assert_eq!(fetch(&sim, "bob", 1, &[]), [(0, 2, 2)]);
    assert_eq!(fetch(&sim, "bob", 2, &[1]), []);
    sim.cut_power();
    assert_eq!(fetch(&sim, "bob", 0, &[]), [(0, 0, 2), (2, 2, 2)]);
}

#[test]
fn a_group_reads_only_so_far_past_its_first_unfinished_record() {
    let sim = start(150, &[("group.share.partition.max.record.locks", "100")]);
    assert_eq!(fetch(&sim, "ann", 0, &[]), [(0, 99, 1)]);
    assert_eq!(fetch(&sim, "ann", 1, &[1]), []);
    assert_eq!(fetch(&sim, "ann", 2, &[0]), [(100, 101, 1)]);
}

#[test]
fn sessions_and_their_partitions_are_limited() {
    let sim = start(
        0,
        &[
            ("group.share.max.share.sessions", "2"),
            ("group.share.max.size", "2"),
        ],
    );
    let is_refused = |member, partition_count| {
        let mut request = request(&sim, member, 0, &[]);
        let partition = |partition_index| AcknowledgePartition {
            partition_index,
            ..Default::default()
        };
        request.topics[0].partitions = (0..partition_count).map(partition).collect();
        sim.call(2, request).error_code == ErrorCode::SHARE_SESSION_LIMIT_REACHED
    };
    let sessions = [("a", 401), ("a", 399), ("b", 2), ("b", 1), ("c", 0)];
    assert_eq!(
        sessions.map(|(member, count)| is_refused(member, count)),
        [true, false, true, false, true]
    );
}
