//! Committed offsets, in and out of transactions.

use super::group_requests::{GROUP, join_request, subscribe_request};
use crate::api::Api;
use crate::broker::Broker;
use crate::protocol::messages::add_offsets_to_txn::AddOffsetsToTxnRequest;
use crate::protocol::messages::offset_commit::*;
use crate::protocol::messages::offset_delete::*;
use crate::protocol::messages::offset_fetch::*;
use crate::protocol::messages::txn_offset_commit::*;
use crate::sim::Sim;
use crate::sim::client::{At, TIMEOUT_MS, Writer};
use crate::types::TxnProtocol::{V1, V2};
use crate::types::TxnResult::{Abort, Commit};
use crate::types::{ErrorCode, Offset, TopicId, TxnProtocol};

const A: At<'_> = ("a", 0);
const NONE: ErrorCode = ErrorCode::NONE;

fn start(seed: u64, protocol: TxnProtocol) -> (Sim, Writer) {
    let sim = Sim::with_seed(seed, &[("offsets.topic.num.partitions", "3")]);
    sim.create_topic("a", 1, &[]);
    let writer = sim.writer("tx", protocol);
    (sim, writer)
}

fn topic_id(sim: &Sim, name: &str) -> TopicId {
    let image = sim.broker.metadata();
    image.topic(name).map_or(TopicId::ZERO, |topic| topic.id)
}

pub fn commit(sim: &Sim, version: i16, partitions: &[At<'_>], offset: i64) -> Vec<ErrorCode> {
    commit_as(sim, GROUP, version, partitions, offset)
}

pub fn commit_as(
    sim: &Sim,
    group: &str,
    version: i16,
    partitions: &[At<'_>],
    offset: i64,
) -> Vec<ErrorCode> {
    let topics = partitions
        .iter()
        .map(|&(name, partition_index)| OffsetCommitRequestTopic {
            name: name.into(),
            topic_id: topic_id(sim, name),
            partitions: vec![OffsetCommitRequestPartition {
                partition_index,
                committed_offset: Offset(offset),
                ..Default::default()
            }],
        });
    let request = OffsetCommitRequest {
        group_id: group.into(),
        topics: topics.collect(),
        ..Default::default()
    };
    let topics = sim.call(version, request).topics;
    topics
        .iter()
        .map(|it| it.partitions[0].error_code)
        .collect()
}

pub fn fetch(sim: &Sim, version: i16, require_stable: bool) -> Result<i64, ErrorCode> {
    let topics = Some(vec![OffsetFetchRequestTopic {
        name: "a".into(),
        topic_id: topic_id(sim, "a"),
        partition_indexes: vec![0],
    }]);
    let request = OffsetFetchRequest {
        group_id: GROUP.into(),
        topics: topics.clone(),
        groups: vec![OffsetFetchRequestGroup {
            group_id: GROUP.into(),
            topics,
            ..Default::default()
        }],
        require_stable,
    };
    let response = sim.call(version, request);
    let topics = response
        .groups
        .first()
        .map_or(&response.topics, |group| &group.topics);
    match &topics[0].partitions[0] {
        found if found.error_code.is_error() => Err(found.error_code),
        found => Ok(found.committed_offset.0),
    }
}

/// Once the broker has finished its work.
pub fn stable_offset(sim: &Sim) -> Result<i64, ErrorCode> {
    sim.advance(0);
    fetch(sim, 9, true)
}

fn add_offsets(sim: &Sim, writer: &Writer) {
    let request = AddOffsetsToTxnRequest {
        transactional_id: writer.id.clone(),
        producer_id: writer.producer.id,
        producer_epoch: writer.producer.epoch,
        group_id: GROUP.into(),
    };
    assert_eq!(sim.call(3, request).error_code, NONE);
}

/// `member` is an id and a generation.
fn txn_commit(
    sim: &Sim,
    version: i16,
    writer: &Writer,
    member: (&str, i32),
    offset: i64,
) -> ErrorCode {
    let request = TxnOffsetCommitRequest {
        transactional_id: writer.id.clone(),
        group_id: GROUP.into(),
        producer_id: writer.producer.id,
        producer_epoch: writer.producer.epoch,
        generation_id_or_member_epoch: member.1,
        member_id: member.0.into(),
        group_instance_id: None,
        topics: vec![TxnOffsetCommitRequestTopic {
            name: "a".into(),
            topic_id: topic_id(sim, "a"),
            partitions: vec![TxnOffsetCommitRequestPartition {
                committed_offset: Offset(offset),
                ..Default::default()
            }],
        }],
    };
    sim.call(version, request).topics[0].partitions[0].error_code
}

pub fn send_offset(sim: &Sim, writer: &Writer, offset: i64) {
    if writer.protocol == V1 {
        add_offsets(sim, writer);
    }
    assert_eq!(
        txn_commit(sim, writer.version(3, 5), writer, ("", -1), offset),
        NONE
    );
}

#[test]
fn what_any_version_commits_every_version_fetches_after_a_power_cut() {
    let (mut sim, _) = start(0, V1);
    assert_eq!(fetch(&sim, 1, false), Ok(-1));
    for version in OffsetCommitRequest::VERSIONS {
        let unknown = ErrorCode::UNKNOWN_TOPIC_OR_PARTITION;
        let no_topic = if version < 10 {
            unknown
        } else {
            ErrorCode::UNKNOWN_TOPIC_ID
        };
        let codes = commit(&sim, version, &[("b", 0), A, ("a", 1)], version.into());
        assert_eq!(codes, [no_topic, unknown, NONE], "refusals come first");
        sim.cut_power();
        for fetch_version in OffsetFetchRequest::VERSIONS {
            assert_eq!(fetch(&sim, fetch_version, true), Ok(version.into()));
        }
    }
}

#[test]
fn offsets_are_deleted_by_request_and_with_their_topic() {
    let (sim, _) = start(0, V1);
    commit(&sim, 9, &[A], 1);
    let delete = OffsetDeleteRequest {
        group_id: GROUP.into(),
        topics: vec![OffsetDeleteRequestTopic {
            name: "a".into(),
            partitions: vec![OffsetDeleteRequestPartition { partition_index: 0 }],
        }],
    };
    assert_eq!(sim.call(0, delete).topics[0].partitions[0].error_code, NONE);
    assert_eq!(stable_offset(&sim), Ok(-1));
    commit(&sim, 9, &[A], 2);
    sim.delete_topic("a");
    sim.create_topic("a", 1, &[]);
    assert_eq!(stable_offset(&sim), Ok(-1));
}

#[test]
fn an_offset_is_unstable_only_until_its_transaction_ends() {
    for version in TxnOffsetCommitRequest::VERSIONS {
        let (mut sim, mut writer) = start(0, if version < 5 { V1 } else { V2 });
        if writer.protocol == V1 {
            add_offsets(&sim, &writer);
        }
        assert_eq!(txn_commit(&sim, version, &writer, ("", -1), 5), NONE);
        sim.cut_power();
        assert_eq!(stable_offset(&sim), Err(ErrorCode::UNSTABLE_OFFSET_COMMIT));
        assert_eq!(fetch(&sim, 9, false), Ok(-1));
        // The group is in the middle of a rebalance when the marker comes.
        sim.call(3, join_request(""));
        sim.send(3, join_request(""));
        sim.advance(0);
        writer.end(&sim, Commit).unwrap();
        assert_eq!(stable_offset(&sim), Ok(5));

        send_offset(&sim, &writer, 6);
        sim.advance(i64::from(TIMEOUT_MS) + 1);
        assert_eq!(stable_offset(&sim), Ok(5));
        let late = txn_commit(&sim, version, &writer, ("", -1), 7);
        assert_eq!(
            (late, stable_offset(&sim)),
            (ErrorCode::INVALID_PRODUCER_EPOCH, Ok(5))
        );
    }
}

#[test]
fn the_next_transactions_abort_leaves_the_earlier_offsets_standing() {
    for (seed, protocol) in (0..40).zip([V1, V2].into_iter().cycle()) {
        let (sim, mut writer) = start(seed, protocol);
        for (offset, result) in [(1, Commit), (2, Abort)] {
            send_offset(&sim, &writer, offset);
            writer.end(&sim, result).unwrap();
        }
        assert_eq!(stable_offset(&sim), Ok(1), "seed {seed}");
    }
}

#[test]
fn records_and_offsets_take_effect_together_wherever_the_power_is_cut() {
    for (steps, protocol) in (0..120).zip([V1, V2].into_iter().cycle()) {
        let (mut sim, mut writer) = start(steps, protocol);
        writer.write(&sim, A, "out").unwrap();
        send_offset(&sim, &writer, 1);
        sim.send(writer.version(4, 5), writer.end_request(Commit));
        (0..steps / 2).for_each(|_| _ = sim.step());
        sim.cut_power();
        sim.advance(i64::from(TIMEOUT_MS) + 1);
        let outcome = (sim.read_committed(A).len(), stable_offset(&sim));
        assert!(
            matches!(outcome, (0, Ok(-1)) | (1, Ok(1))),
            "{outcome:?} at {steps}"
        );
    }
}

#[test]
fn offsets_outside_a_transaction_are_refused() {
    let (sim, writer) = start(0, V1);
    let codes = [3, 4].map(|version| txn_commit(&sim, version, &writer, ("", -1), 1));
    assert_eq!(
        codes,
        [
            ErrorCode::INVALID_TXN_STATE,
            ErrorCode::TRANSACTION_ABORTABLE
        ]
    );
    assert_eq!(stable_offset(&sim), Ok(-1));
}

#[test]
fn a_zombie_consumer_is_fenced() {
    let (sim, writer) = start(0, V2);
    let send = |version, member: (&str, i32)| txn_commit(&sim, version, &writer, member, 1);
    assert_eq!(send(5, ("gone", 1)), ErrorCode::ILLEGAL_GENERATION);
    assert_eq!(send(6, ("gone", 1)), ErrorCode::GROUP_ID_NOT_FOUND);

    let member_id = sim.call(3, join_request("")).member_id;
    assert_eq!(send(5, (&member_id, 0)), ErrorCode::ILLEGAL_GENERATION);
    assert_eq!([send(5, (&member_id, 1)), send(5, ("", -1))], [NONE; 2]);

    let (sim, writer) = start(0, V2);
    let send = |version, member: (&str, i32)| txn_commit(&sim, version, &writer, member, 1);
    let epoch = sim.call(1, subscribe_request("m", "a")).member_epoch;
    assert_eq!(send(5, ("m", epoch - 1)), ErrorCode::ILLEGAL_GENERATION);
    assert_eq!(send(6, ("m", epoch - 1)), ErrorCode::STALE_MEMBER_EPOCH);
    assert_eq!(send(6, ("evicted", epoch)), ErrorCode::UNKNOWN_MEMBER_ID);
    assert_eq!([send(6, ("m", epoch)), send(6, ("", -1))], [NONE; 2]);
}
