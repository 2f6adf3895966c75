use std::sync::Arc;

use bytes::Bytes;

use super::records::*;
use super::replay::{Replayed, Voter, Voters, control};
use super::*;
use crate::protocol::Writer;
use crate::protocol::testing::check_round_trips;
use crate::record::{Batch, BatchBuilder};
use crate::types::{LeaderEpoch, Offset, Timestamp, TopicId, Uuid};

const NOW: Timestamp = Timestamp(1_700_000_000_000);
const ID: TopicId = TopicId(Uuid(7 << 64));

fn raw(value: &[u8]) -> Record {
    Record::Foreign(Bytes::copy_from_slice(value))
}

fn level(name: &str, feature_level: i16) -> Record {
    let name = name.into();
    Record::FeatureLevel(FeatureLevelRecord {
        name,
        feature_level,
    })
}

fn topic(name: &str) -> Record {
    Record::Topic(TopicRecord {
        name: name.into(),
        topic_id: ID,
    })
}

fn partition(index: i32, node_id: i32) -> Record {
    Record::Partition(PartitionRecord::on_node(ID, index, node_id))
}

fn at(offset: i64, mut batch: Batch) -> Batch {
    batch.header.base_offset = Offset(offset);
    batch
}

fn voters(ids: &[i32]) -> Batch {
    let voter = |&voter_id| Voter {
        voter_id,
        ..Voter::default()
    };
    let mut writer = Writer::new(layout(0));
    writer.write(&Voters {
        version: 0,
        voters: ids.iter().map(voter).collect(),
    });
    let mut builder = BatchBuilder::new(NOW).control();
    builder.push(
        Some(&[0, 0, 0, control::VOTERS as u8]),
        Some(&writer.into_plain_bytes()),
    );
    builder.finish()
}

fn replay(snapshot: Option<&MetadataImage>, log: &[Batch]) -> Result<Replayed, MetadataError> {
    let mut replay = Replay::new(Arc::default());
    if let Some(image) = snapshot {
        replay.snapshot(image.snapshot_id(), image.snapshot(NOW))?;
    }
    log.iter().try_for_each(|batch| replay.batch(batch))?;
    replay.finish()
}

fn image_of(records: &[Record]) -> Result<MetadataImage, MetadataError> {
    Ok(replay(None, &[Record::batch(records, NOW)])?.image)
}

#[test]
fn records_survive_a_round_trip() {
    for version in 0..=2 {
        check_round_trips::<PartitionRecord>(layout(version));
        check_round_trips::<PartitionChangeRecord>(layout(version));
    }
}

#[test]
fn a_record_has_kafkas_frame() {
    let expected = b"\x01\x0c\x00\x11metadata.version\x00\x14\x00";
    assert_eq!(level("metadata.version", 20).encode(), &expected[..]);
}

#[test]
fn a_log_may_start_at_offset_one_and_list_partitions_in_any_order() {
    let mut records = vec![topic("t")];
    records.extend([3, 1, 0, 2].map(|index| partition(index, 1)));
    let image = replay(None, &[at(1, Record::batch(&records, NOW))])
        .unwrap()
        .image;
    assert_eq!(
        Vec::from_iter(
            (image.topic_by_id(ID).unwrap().partitions.iter()).map(|it| it.partition_id)
        ),
        [0, 1, 2, 3]
    );
    assert_eq!(image.offset, Offset(5));
}

#[test]
fn a_partitions_index_makes_no_room_for_those_before_it() {
    let mut replay = Replay::new(Arc::default());
    let records = [topic("t"), partition(0, 1), partition(10_000_000, 1)];
    replay.batch(&Record::batch(&records, NOW)).unwrap();
    assert_eq!(replay.image().partition_count(), 1);
}

#[test]
fn only_a_transaction_that_ended_counts() {
    let (begin, end) = (raw(&[1, 23, 0, 0]), raw(&[1, 24, 0, 0]));
    let abort = Record::AbortTransaction(AbortTransactionRecord::default());
    for (last, exists) in [(end, true), (abort, false), (raw(&[1, 20, 0, 0]), false)] {
        let image = image_of(&[begin.clone(), topic("t"), last]).unwrap();
        assert_eq!(
            (image.topic("t").is_some(), image.offset),
            (exists, Offset(2))
        );
    }
}

#[test]
fn what_one_node_cannot_serve_is_refused() {
    let cases = [
        (
            vec![level("metadata.version", 34)],
            "metadata.version 34 is newer",
        ),
        (
            vec![raw(&[1, 99, 0, 0])],
            "type 99 version 0, which is newer",
        ),
        (vec![raw(&[1, 2, 1, 0])], "type 2 version 1, which is newer"),
        (vec![raw(&[1, 2, 0, 9])], "malformed"),
        (
            vec![Record::RegisterBroker(BrokerRegistration {
                broker_id: 2,
                ..Default::default()
            })],
            "includes node 2",
        ),
        (vec![topic("t"), partition(0, 2)], "t-0 is not assigned"),
        (vec![topic("t"), partition(1, 1)], "not all before it"),
        (vec![topic("t"), partition(-1, 1)], "creates partition -1"),
        (vec![topic("../t")], "a topic named"),
        (vec![partition(0, 1)], "unknown topic id"),
    ];
    for (records, expected) in cases {
        let error = image_of(&records).unwrap_err();
        assert!(error.to_string().contains(expected), "{error}");
    }
    let error = replay(None, &[voters(&[1, 3])]).err().unwrap();
    assert!(error.to_string().contains("includes node 3"), "{error}");
    let error = replay(None, &[at(9, voters(&[1]))]).err().unwrap();
    assert!(error.to_string().contains("offsets 0 to 8"), "{error}");
}

#[test]
fn a_snapshot_stands_for_the_log_before_it() {
    let token = raw(&[1, 10, 0, 42]);
    let mut records = vec![
        level("group.version", 1),
        level("metadata.version", 33),
        token,
        topic("t"),
    ];
    records.extend((0..250).map(|index| partition(index, 1)));
    records.extend([
        Resource::new(Resource::TOPIC, "t").record("segment.ms".into(), Some("9".into())),
        Resource::new(Resource::BROKER, "").record("log.retention.ms".into(), Some("8".into())),
        Record::ProducerIds(ProducerIdsRecord {
            next_producer_id: 3000,
            ..ProducerIdsRecord::default()
        }),
    ]);
    let later = Record::batch(&[partition(250, 1)], NOW);
    let log = [
        voters(&[1]),
        at(1, Record::batch(&records, NOW)),
        at(1 + records.len() as i64, later),
    ];
    let whole = replay(None, &log).unwrap().image;

    let snapshot = replay(None, &log[..2]).unwrap().image;
    for kept in [&log[..], &log[2..]] {
        let replayed = replay(Some(&snapshot), kept).unwrap();
        assert_eq!(replayed.image, whole);
        assert_eq!(replayed.log_bytes, log[2].header.size_bytes as i64);
    }
}

#[test]
fn a_damaged_snapshot_is_refused() {
    let image = image_of(&[topic("t"), partition(0, 1)]).unwrap();
    let file = image.snapshot(NOW);
    let mut flipped = file.to_vec();
    flipped[file.len() / 2] ^= 1;
    for bytes in (0..file.len())
        .map(|size| file.slice(..size))
        .chain([flipped.into()])
    {
        assert!(
            Replay::new(Arc::default())
                .snapshot(image.snapshot_id(), bytes)
                .is_err()
        );
    }
}

#[test]
fn the_format_tools_snapshot_only_proposes_its_records() {
    let mut proposal = MetadataImage::default();
    proposal.apply(&level("metadata.version", 25)).unwrap();
    let replayed = replay(Some(&proposal), &[]).unwrap();
    assert_eq!(replayed.image.feature_level(feature::METADATA), 0);
    assert_eq!(replayed.bootstrap, [level("metadata.version", 25)]);
}

#[test]
fn snapshots_have_kafkas_names() {
    let name = "00000000000000004711-0000000003.checkpoint";
    let id = SnapshotId::from_file_name(name).unwrap();
    assert_eq!((id.end_offset, id.epoch), (Offset(4711), LeaderEpoch(3)));
    assert_eq!(SnapshotId::from_file_name(&format!("{name}.part")), None);
}

#[test]
fn a_partition_depends_on_the_one_replica_that_would_lead_next() {
    let needed = |isr: &[i32], eligible: &[i32], last_known: &[i32]| {
        let partition = PartitionRecord {
            replicas: vec![1, 2, 3],
            isr: isr.to_vec(),
            eligible_leader_replicas: Some(eligible.to_vec()),
            last_known_elr: Some(last_known.to_vec()),
            ..Default::default()
        };
        Vec::from_iter((1..=3).filter(|id| partition.depends_on(*id)))
    };
    assert_eq!(needed(&[1, 2], &[], &[]), [0; 0]);
    assert_eq!(needed(&[1], &[2], &[]), [0; 0]);
    assert_eq!(needed(&[1], &[], &[]), [1]);
    assert_eq!(needed(&[], &[2], &[1]), [2]);
    assert_eq!(needed(&[], &[], &[1]), [1]);
    // Nothing tells which is the best, so none may be given up unasked.
    assert_eq!(needed(&[], &[], &[]), [1, 2, 3]);
}
