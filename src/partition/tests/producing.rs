//! Idempotence, and the refusals of Produce.

use crate::record::{Batch, BatchBuilder, Compression};
use crate::sim::Sim;
use crate::sim::client::{At, batch_of, batches, produce_request};
use crate::types::{
    ErrorCode, Isolation, Offset, Producer, ProducerEpoch, ProducerId, Timestamp, TxnProtocol,
};

const A: At<'_> = ("a", 0);
const OUT_OF_ORDER: Result<Offset, ErrorCode> = Err(ErrorCode::OUT_OF_ORDER_SEQUENCE_NUMBER);

fn start(settings: &[(&str, &str)]) -> Sim {
    let sim = Sim::new(settings);
    sim.create_topic("a", 1, &[]);
    sim
}

fn sequenced(sim: &Sim, epoch: i16, sequence: i32, values: &[&str]) -> Batch {
    let producer = Producer::new(ProducerId(77), ProducerEpoch(epoch));
    batch_of(
        BatchBuilder::new(sim.now()).producer(producer, sequence),
        values,
    )
}

fn send(sim: &Sim, epoch: i16, sequence: i32) -> Result<Offset, ErrorCode> {
    sim.produce(A, &sequenced(sim, epoch, sequence, &["value"]))
}

#[test]
fn sequences_and_epochs_follow_kafkas_rules() {
    let sim = start(&[]);
    for sequence in 0..6 {
        assert_eq!(send(&sim, 1, sequence), Ok(Offset(sequence.into())));
    }
    assert_eq!(send(&sim, 1, 1), Ok(Offset(1)), "one of the last five");
    assert_eq!(send(&sim, 1, 0), OUT_OF_ORDER, "the sixth from last");
    assert_eq!(send(&sim, 1, 7), OUT_OF_ORDER, "a gap");
    let overlapping = sequenced(&sim, 1, 5, &["old", "new"]);
    assert_eq!(sim.produce(A, &overlapping), OUT_OF_ORDER);
    assert_eq!(send(&sim, 0, 6), Err(ErrorCode::INVALID_PRODUCER_EPOCH));
    assert_eq!(send(&sim, 2, 6), OUT_OF_ORDER);
    assert_eq!(send(&sim, 2, 0), Ok(Offset(6)));
}

#[test]
fn sequences_wrap() {
    let sim = start(&[]);
    sim.produce_values(A, &["so that any sequence may come first"]);
    let wrapping = sequenced(&sim, 0, i32::MAX - 1, &["a", "b", "c"]);
    assert_eq!(sim.produce(A, &wrapping), Ok(Offset(1)));
    assert_eq!(send(&sim, 0, 1), Ok(Offset(4)));
    assert_eq!(sim.produce(A, &wrapping), Ok(Offset(1)));
}

#[test]
fn five_batches_are_recognised_after_any_restart() {
    for is_stopped in [false, true] {
        let mut sim = start(&[]);
        for sequence in 0..8 {
            send(&sim, 0, sequence).unwrap();
            sim.produce_values(A, &[&"between".repeat(400)]);
        }
        if is_stopped {
            sim.stop();
        }
        sim.crash();
        for sequence in 3..8 {
            assert_eq!(send(&sim, 0, sequence), Ok(Offset(2 * i64::from(sequence))));
        }
        assert_eq!(send(&sim, 0, 2), OUT_OF_ORDER);
        assert_eq!(send(&sim, 0, 8), Ok(Offset(16)));
    }
}

#[test]
fn a_producer_whose_state_expired_may_go_on_anywhere() {
    let sim = start(&[
        ("producer.id.expiration.ms", "5000"),
        ("producer.id.expiration.check.interval.ms", "1000"),
    ]);
    send(&sim, 0, 0).unwrap();
    sim.advance(4000);
    assert_eq!(send(&sim, 0, 9), OUT_OF_ORDER);
    sim.advance(2000);
    assert_eq!(send(&sim, 0, 9), Ok(Offset(1)));
}

#[test]
fn a_producer_goes_on_in_a_topic_that_was_created_again() {
    let sim = start(&[]);
    send(&sim, 0, 0).unwrap();
    sim.delete_topic("a");
    sim.create_topic("a", 1, &[]);
    assert_eq!(send(&sim, 0, 1), Ok(Offset(0)));
}

#[test]
fn a_transactions_second_batch_cannot_overtake_the_first() {
    let sim = start(&[]);
    assert_eq!(send(&sim, 0, 0), Ok(Offset(0)));

    let mut writer = sim.writer("tx", TxnProtocol::V2);
    writer.sequences.insert(("a".into(), 0), 1);
    assert_eq!(writer.write(&sim, A, "second"), OUT_OF_ORDER);
    writer.sequences.clear();
    assert_eq!(writer.write(&sim, A, "first"), Ok(Offset(1)));
}

#[test]
fn a_missing_max_timestamp_is_filled_in() {
    let sim = start(&[]);
    let mut batch = batch_of(BatchBuilder::new(sim.now()), &["from an old client"]);
    batch.header.max_timestamp = Timestamp::NONE;
    batch.seal();
    sim.produce(A, &batch).unwrap();
    let stored = batches(&sim.fetch(A, 0, Isolation::ReadUncommitted)).remove(0);
    assert_eq!(
        (stored.header.max_timestamp, stored.verify()),
        (sim.now(), Ok(()))
    );
}

#[test]
fn every_error_has_offsets_of_minus_one() {
    let sim = start(&[("message.max.bytes", "1000")]);
    let builder = || BatchBuilder::new(sim.now());
    let good = batch_of(builder(), &["good"]).to_bytes();
    let mut flipped = good.to_vec();
    *flipped.last_mut().unwrap() ^= 1;
    let zstd = batch_of(builder().compression(Compression::Zstd), &["new"]);
    let large = batch_of(builder(), &[&"large".repeat(200)]);
    let cases = [
        (
            ("a", 1),
            good.clone(),
            ErrorCode::UNKNOWN_TOPIC_OR_PARTITION,
        ),
        (
            ("none", 0),
            good.clone(),
            ErrorCode::UNKNOWN_TOPIC_OR_PARTITION,
        ),
        (A, flipped.into(), ErrorCode::CORRUPT_MESSAGE),
        (A, good.slice(..30), ErrorCode::INVALID_RECORD),
        (
            A,
            [&good[..], &good].concat().into(),
            ErrorCode::INVALID_RECORD,
        ),
        (A, large.to_bytes(), ErrorCode::MESSAGE_TOO_LARGE),
        (A, zstd.to_bytes(), ErrorCode::UNSUPPORTED_COMPRESSION_TYPE),
        (
            A,
            sequenced(&sim, 0, 3, &["early"]).to_bytes(),
            ErrorCode::OUT_OF_ORDER_SEQUENCE_NUMBER,
        ),
    ];
    send(&sim, 0, 0).unwrap();
    for (at, records, code) in cases {
        let result = sim.produce_at(6, produce_request(None, at, records));
        let offsets = (
            result.base_offset,
            result.log_start_offset,
            result.log_append_time_ms,
        );
        assert_eq!(result.error_code, code);
        let log_start = match code {
            ErrorCode::OUT_OF_ORDER_SEQUENCE_NUMBER => Offset(0),
            _ => Offset::NONE,
        };
        assert_eq!(offsets, (Offset::NONE, log_start, Timestamp::NONE));
    }
    assert_eq!(sim.produce_values(A, &["the next to be stored"]), Offset(1));
}

#[test]
fn a_batch_that_expands_greatly_is_still_checked_and_stored_as_sent() {
    let sim = start(&[]);
    for (offset, compression) in (0..).zip(Compression::ALL) {
        let builder = BatchBuilder::new(sim.now()).compression(compression);
        let sent = batch_of(builder, &[&"x".repeat(900_000)]);
        sim.produce(A, &sent).unwrap();
        let stored = batches(&sim.fetch(A, offset, Isolation::ReadUncommitted)).remove(0);
        assert_eq!(
            (stored.header.crc, stored.body),
            (sent.header.crc, sent.body)
        );
    }
}

#[test]
fn a_duplicate_is_told_the_append_time_of_its_original() {
    let sim = Sim::new(&[]);
    sim.create_topic("a", 1, &[("message.timestamp.type", "LogAppendTime")]);
    let request = produce_request(None, A, sequenced(&sim, 0, 0, &["value"]).to_bytes());
    let original = sim.produce_at(12, request.clone()).log_append_time_ms;
    sim.advance(1000);
    assert_eq!(sim.produce_at(12, request).log_append_time_ms, original);
}

#[test]
fn a_topic_limits_each_record_of_a_compressed_batch() {
    let sim = Sim::new(&[]);
    sim.create_topic("a", 1, &[("max.decompressed.message.bytes", "100")]);
    let send = |compression, value_bytes| {
        let builder = BatchBuilder::new(sim.now()).compression(compression);
        sim.produce(A, &batch_of(builder, &[&*"x".repeat(value_bytes); 2]))
    };
    assert_eq!(send(Compression::Gzip, 101), Err(ErrorCode::INVALID_RECORD));
    assert_eq!(send(Compression::Gzip, 80), Ok(Offset(0)));
    assert_eq!(send(Compression::None, 101), Ok(Offset(2)));
}

#[test]
fn a_zombie_does_not_hold_up_the_sequence_of_its_successor() {
    let sim = start(&[]);
    let mut zombie = sim.writer("tx", TxnProtocol::V2);
    let mut successor = sim.writer("tx", TxnProtocol::V2);
    successor.write(&sim, A, "first").unwrap();
    assert_eq!(
        zombie.write(&sim, A, "late"),
        Err(ErrorCode::INVALID_PRODUCER_EPOCH)
    );
    assert_eq!(successor.write(&sim, A, "second"), Ok(Offset(1)));
}
