//! What compaction keeps, and what it removes.

use super::*;
use crate::record::{Compression, Record};
use crate::types::Isolation::ReadCommitted;
use crate::types::TxnResult::{Abort, Commit};
use crate::types::{Producer, ProducerEpoch, ProducerId};

/// Passes run only for new records.
fn compact_again(sim: &Sim) {
    put(sim, &["z=z"]);
    settle(sim);
}

#[test]
fn the_last_record_of_each_key_stays_at_its_offset() {
    let mut sim = start(&ALWAYS_COMPACT);
    put(&sim, &["a=1", "b=1", "c=1"]);
    put(&sim, &["a=2"]);
    put(&sim, &["c=2", "a=3"]);
    settle(&sim);
    sim.cut_power();
    assert_eq!(layout(&sim), "1:b=1 4:c=2 5:a=3");
    assert_eq!(bounds(&sim), (0, 6));
    assert_eq!(sim.read_from(A, 3, ReadCommitted), ["2", "3"]);
    let checkpoint = read_file(&sim, "/data/cleaner-offset-checkpoint");
    assert_eq!(checkpoint, b"0\n1\na 0 6\n");
}

#[test]
fn a_rewritten_batch_keeps_its_codec_times_and_headers() {
    for compression in Compression::ALL {
        let sim = start(&ALWAYS_COMPACT);
        let record = |offset, key: &'static [u8], value| Record {
            offset: Offset(offset),
            timestamp: sim.now() - 100 + offset,
            key: Some(key),
            value,
            headers: &[2, 2, b'h', 2, b'v'],
        };
        let records = [
            record(0, b"a", Some(&b"1"[..])),
            record(1, b"b", Some(b"1")),
            record(2, b"c", None),
            record(3, b"d", Some(b"1")),
        ];
        let mut builder = BatchBuilder::new(sim.now() - 100).compression(compression);
        records.iter().for_each(|it| builder.push_record(it));
        sim.produce(A, &builder.finish()).unwrap();
        put(&sim, &["a=2", "d=2"]);
        settle(&sim);

        let batch = stored(&sim).remove(0);
        let (header, data) = (batch.header, batch.decompress(usize::MAX).unwrap());
        assert_eq!(header.compression(), Ok(compression));
        assert_eq!(
            (header.base_offset, header.last_offset()),
            (Offset(0), Offset(3))
        );
        assert_eq!(header.max_timestamp, records[2].timestamp);
        assert_eq!(data.records().flatten().collect::<Vec<_>>(), records[1..3]);
        let found = sim.list_offset(A, records[0].timestamp, ReadCommitted);
        assert_eq!(
            (found.offset, found.timestamp),
            (Offset(1), records[1].timestamp)
        );
    }
}

#[test]
fn nothing_at_or_past_the_last_stable_offset_is_cleaned() {
    let sim = start(&ALWAYS_COMPACT);
    let mut writer = sim.writer("tx", TxnProtocol::V1);
    put(&sim, &["a=1", "a=2"]);
    settle(&sim);
    put_in_transaction(&sim, &mut writer, &["a=open"]);
    put(&sim, &["b=1", "b=2"]);
    settle(&sim);
    assert_eq!(layout(&sim), "1:a=2 2:a=open 3:b=1 4:b=2");
    writer.end(&sim, Commit).unwrap();
    settle(&sim);
    assert_eq!(layout(&sim), "2:a=open 4:b=2 5:COMMIT");
}

#[test]
fn aborted_records_go_and_replace_nothing() {
    let mut sim = start(&ALWAYS_COMPACT);
    let mut writer = sim.writer("tx", TxnProtocol::V1);
    put(&sim, &["a=kept"]);
    put_in_transaction(&sim, &mut writer, &["a=aborted"]);
    put_in_transaction(&sim, &mut writer, &["a"]);
    writer.end(&sim, Abort).unwrap();
    settle(&sim);
    // The producer's last batch stays as a header, and with it the marker and the index entry.
    assert_eq!(layout(&sim), "0:a=kept 2:- 3:ABORT");
    let aborted = sim.fetch(A, 0, ReadCommitted).aborted_transactions;
    assert_eq!(aborted.unwrap().len(), 1);

    put_in_transaction(&sim, &mut writer, &["b=committed"]);
    writer.end(&sim, Commit).unwrap();
    settle(&sim);
    assert_eq!(layout(&sim), "0:a=kept 3:ABORT 4:b=committed 5:COMMIT");
    assert_eq!(
        sim.fetch(A, 0, ReadCommitted).aborted_transactions,
        Some(vec![])
    );
    restart_without_caches(&mut sim);
    assert_eq!(sim.read_committed(A), ["kept", "committed"]);
}

#[test]
fn a_marker_outlives_its_data_by_the_delete_retention() {
    let sim = start(&[&ALWAYS_COMPACT[..], &[("delete.retention.ms", "2000")]].concat());
    let mut writer = sim.writer("tx", TxnProtocol::V2);
    for record in ["a=1", "b=1"] {
        put_in_transaction(&sim, &mut writer, &[record]);
        writer.end(&sim, Commit).unwrap();
    }
    sim.advance(5000);
    compact_again(&sim);
    assert_eq!(layout(&sim), "0:a=1 1:COMMIT 2:b=1 3:COMMIT 4:z=z");
    put(&sim, &["a=2"]);
    settle(&sim);
    compact_again(&sim);
    assert_eq!(layout(&sim), "1:COMMIT 2:b=1 3:COMMIT 5:a=2 6:z=z");
    sim.advance(2000);
    compact_again(&sim);
    assert_eq!(layout(&sim), "2:b=1 3:COMMIT 5:a=2 7:z=z");
}

#[test]
fn a_position_reaches_the_end_when_the_last_records_are_gone() {
    let mut sim = start(&[&ALWAYS_COMPACT[..], &[("delete.retention.ms", "0")]].concat());
    let mut writer = sim.writer("tx", TxnProtocol::V1);
    put(&sim, &["a=1", "b=1", "b"]);
    settle(&sim);
    // The open transaction makes the tombstone's batch the last that a reader may see.
    put(&sim, &["c"]);
    settle(&sim);
    put_in_transaction(&sim, &mut writer, &["d=open"]);
    write_file(&sim, "/data/cleaner-offset-checkpoint", b"");
    sim.crash();
    settle(&sim);
    assert_eq!(layout(&sim), "0:a=1 3:- 4:d=open");
    let last = batches(&sim.fetch(A, 3, ReadCommitted)).pop().unwrap();
    assert_eq!(last.header.next_offset(), Offset(4));
}

#[test]
fn a_segment_whose_last_records_are_gone_ends_before_them() {
    let sim = start(&[("internal.segment.bytes", "150")]);
    for record in ["a=1", "z=1", "b=1", "z=2", "c=1", "z=3", "d=1"] {
        put(&sim, &[record]);
    }
    set(&sim, "cleanup.policy", "compact");
    settle(&sim);
    assert_eq!(offsets_of(&sim, ".log"), [0, 2, 4, 6]);
    assert_eq!(layout(&sim), "0:a=1 2:b=1 4:c=1 5:z=3 6:d=1");
}

#[test]
fn a_live_producers_last_batch_stays_until_it_expires() {
    let expiry = [
        ("producer.id.expiration.ms", "5000"),
        ("producer.id.expiration.check.interval.ms", "100"),
    ];
    let mut sim = Sim::new(&[&EAGER[..], &expiry].concat());
    sim.create_topic("a", 1, &ALWAYS_COMPACT);
    let send = |sim: &Sim, sequence| {
        let producer = Producer::new(ProducerId(7), ProducerEpoch(0));
        let builder = BatchBuilder::new(sim.now()).producer(producer, sequence);
        sim.produce(A, &keyed(builder, &["a=1", "b=1"]))
    };
    assert_eq!(
        [send(&sim, 0), send(&sim, 2)],
        [Ok(Offset(0)), Ok(Offset(2))]
    );
    put(&sim, &["a=2", "b=2"]);
    settle(&sim);
    assert_eq!(layout(&sim), "2:- 4:a=2 5:b=2");
    restart_without_caches(&mut sim);
    assert_eq!(send(&sim, 2), Ok(Offset(2)));
    assert_eq!(send(&sim, 9), Err(ErrorCode::OUT_OF_ORDER_SEQUENCE_NUMBER));

    sim.advance(5000);
    compact_again(&sim);
    assert_eq!(layout(&sim), "4:a=2 5:b=2 6:z=z");
}

#[test]
fn a_fence_outlives_the_records_of_the_fenced() {
    let mut sim = start(&[&ALWAYS_COMPACT[..], &[("delete.retention.ms", "0")]].concat());
    let mut writer = sim.writer("tx", TxnProtocol::V2);
    put_in_transaction(&sim, &mut writer, &["a=1"]);
    let zombie = writer.clone();
    writer.end(&sim, Abort).unwrap();
    settle(&sim);
    compact_again(&sim);
    assert_eq!(layout(&sim), "1:- 2:z=z");
    restart_without_caches(&mut sim);
    let builder = BatchBuilder::new(sim.now()).producer(zombie.producer, 1);
    let late = sim.produce(A, &keyed(builder, &["a=2"]));
    assert_eq!(late, Err(ErrorCode::INVALID_PRODUCER_EPOCH));
}

#[test]
fn small_segments_are_merged_up_to_the_segment_size() {
    let sim = start(&[("segment.ms", "1"), ("internal.segment.bytes", "700")]);
    for key in 10..30 {
        put(&sim, &[&format!("{key}=v")]);
        sim.advance(2);
    }
    let before = layout(&sim);
    assert_eq!(offsets_of(&sim, ".log").len(), 20);
    set(&sim, "cleanup.policy", "compact");
    settle(&sim);
    assert_eq!(layout(&sim), before);
    assert_eq!(offsets_of(&sim, ".log"), [0, 11, 19]);
    assert_eq!(offsets_of(&sim, ".txnindex"), [0, 11]);
    assert_eq!(offsets_of(&sim, ".snapshot"), [19]);
}

#[test]
fn a_key_map_that_fills_up_takes_more_passes() {
    let sim = Sim::new(&[&EAGER[..], &[("log.cleaner.dedupe.buffer.size", "1")]].concat());
    sim.create_topic("a", 1, &ALWAYS_COMPACT);
    for round in 0..3 {
        let records: Vec<_> = (0..50).map(|key| format!("{key}={round}")).collect();
        put(
            &sim,
            &records.iter().map(String::as_str).collect::<Vec<_>>(),
        );
    }
    settle(&sim);
    assert_eq!(sim.read_committed(A), ["2"; 50]);
}

#[test]
fn a_batch_too_large_to_read_stops_compaction_but_not_the_partition() {
    let mut sim =
        Sim::new(&[&EAGER[..], &[("klamm.batch.max.decompressed.bytes", "100")]].concat());
    sim.create_topic("a", 1, &ALWAYS_COMPACT);
    let builder = BatchBuilder::new(sim.now()).compression(Compression::Gzip);
    let large = keyed(builder, &[&format!("a={}", "x".repeat(200))]);
    write_file(
        &sim,
        "/data/a-0/00000000000000000000.log",
        &large.to_bytes(),
    );
    sim.crash();
    put(&sim, &["a"]);
    settle(&sim);
    assert_eq!(stored(&sim).len(), 2);
    assert_eq!(put(&sim, &["b=1"]), Offset(2));
}

#[test]
fn a_topic_may_be_deleted_and_created_again_at_any_step_of_a_pass() {
    for steps in 0..60 {
        let sim = Sim::with_seed(steps, &[]);
        sim.create_topic("a", 1, &[TINY_SEGMENTS, ("cleanup.policy", "compact")]);
        for key in 0..8 {
            put(&sim, &[&format!("{key}=old")]);
        }
        sim.advance(14_999);
        assert!(sim.scheduler.fire_next_timer(sim.now() + 1));
        (0..steps).for_each(|_| _ = sim.step());
        sim.delete_topic("a");
        sim.create_topic("a", 1, &[]);
        put(&sim, &["a=new"]);
        sim.advance(0);
        assert_eq!(layout(&sim), "0:a=new");
        let fresh = ["00000000000000000000.log", "partition.metadata"];
        assert_eq!(files_in(&sim, DIRECTORY), fresh, "after {steps} steps");
    }
}
