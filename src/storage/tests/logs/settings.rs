//! Each topic setting takes effect when it is changed on a running broker.

use super::*;
use crate::record::Compression;
use crate::sim::client::batch_of;

const COMPACT: (&str, &str) = ("cleanup.policy", "compact");

fn with_three_segments(settings: &[(&str, &str)]) -> Sim {
    let sim = start(&[settings, &[TINY_SEGMENTS]].concat());
    for record in ["a=1", "a=2", "a=3"] {
        put(&sim, &[record]);
    }
    settle(&sim);
    assert_eq!(layout(&sim), "0:a=1 1:a=2 2:a=3");
    sim
}

/// Makes one change to a log that nothing has shortened so far.
fn layout_after(before: &[(&str, &str)], (key, value): (&str, &str)) -> String {
    let sim = with_three_segments(before);
    set(&sim, key, value);
    settle(&sim);
    layout(&sim)
}

#[test]
fn cleanup_policy() {
    assert_eq!(layout_after(&[], COMPACT), "1:a=2 2:a=3");
    let neither = [("cleanup.policy", ""), ("retention.ms", "1")];
    assert_eq!(layout_after(&neither, COMPACT), "1:a=2 2:a=3");
    assert_eq!(
        layout_after(&neither, ("cleanup.policy", "compact,delete")),
        ""
    );
}

#[test]
fn records_with_no_key_go_once_a_topic_is_compacted() {
    let sim = start(&[("max.compaction.lag.ms", "1")]);
    sim.produce_values(A, &["keyless"]);
    put(&sim, &["a=1"]);
    set(&sim, "cleanup.policy", "compact");
    let keyless = batch_of(BatchBuilder::new(sim.now()), &["refused"]);
    assert_eq!(sim.produce(A, &keyless), Err(ErrorCode::INVALID_RECORD));
    settle(&sim);
    assert_eq!(layout(&sim), "1:a=1");
}

#[test]
fn retention_ms_and_bytes() {
    assert_eq!(
        layout_after(&[("retention.ms", "-1")], ("retention.ms", "200")),
        ""
    );
    // A batch has 70 bytes, and the log never shrinks below the limit.
    assert_eq!(layout_after(&[], ("retention.bytes", "71")), "1:a=2 2:a=3");
    assert_eq!(layout_after(&[], ("retention.bytes", "70")), "2:a=3");
}

#[test]
fn min_cleanable_dirty_ratio() {
    let never = [COMPACT, ("min.cleanable.dirty.ratio", "1")];
    let sim = with_three_segments(&never);
    set(&sim, "min.cleanable.dirty.ratio", "0.5");
    settle(&sim);
    put(&sim, &["a=4"]);
    settle(&sim);
    assert_eq!(layout(&sim), "1:a=2 2:a=3 3:a=4");
    set(&sim, "min.cleanable.dirty.ratio", "0.49");
    settle(&sim);
    assert_eq!(layout(&sim), "2:a=3 3:a=4");
}

#[test]
fn min_and_max_compaction_lag() {
    let lagging = [COMPACT, ("min.compaction.lag.ms", "5000")];
    let sooner = ("min.compaction.lag.ms", "400");
    assert_eq!(layout_after(&lagging, sooner), "1:a=2 2:a=3");
    let never = [COMPACT, ("min.cleanable.dirty.ratio", "1")];
    assert_eq!(
        layout_after(&never, ("max.compaction.lag.ms", "5000")),
        "0:a=1 1:a=2 2:a=3"
    );
    assert_eq!(
        layout_after(&never, ("max.compaction.lag.ms", "200")),
        "2:a=3"
    );
}

#[test]
fn delete_retention_ms_holds_for_the_tombstones_that_follow() {
    let sim = start(&ALWAYS_COMPACT);
    put(&sim, &["a=1", "a"]);
    settle(&sim);
    set(&sim, "delete.retention.ms", "1000");
    put(&sim, &["b=1", "b"]);
    settle(&sim);
    put(&sim, &["z=1"]);
    sim.advance(1000);
    assert_eq!(layout(&sim), "1:a 3:b 4:z=1");
    put(&sim, &["z=2"]);
    settle(&sim);
    assert_eq!(layout(&sim), "1:a 5:z=2");
}

#[test]
fn segment_bytes_and_ms() {
    let sim = start(&[]);
    let large = format!("a={}", "x".repeat(600_000));
    put(&sim, &[&large]);
    put(&sim, &[&large]);
    set(&sim, "segment.bytes", "1048576");
    put(&sim, &["b=1"]);
    sim.advance(1001);
    put(&sim, &["c=1"]);
    assert_eq!(offsets_of(&sim, ".log"), [0, 2]);
    set(&sim, "segment.ms", "1000");
    put(&sim, &["d=1"]);
    assert_eq!(offsets_of(&sim, ".log"), [0, 2, 4]);
}

#[test]
fn max_message_bytes() {
    let sim = start(&[]);
    let batch = keyed(BatchBuilder::new(sim.now()), &["a=1"]);
    set(&sim, "max.message.bytes", "69");
    assert_eq!(sim.produce(A, &batch), Err(ErrorCode::MESSAGE_TOO_LARGE));
    set(&sim, "max.message.bytes", "70");
    assert_eq!(sim.produce(A, &batch), Ok(Offset(0)));
}

#[test]
fn compression_type() {
    let sim = start(&[]);
    let builder = BatchBuilder::new(sim.now()).compression(Compression::Lz4);
    let batch = keyed(builder, &["a=1"]);
    for (name, expected) in [
        ("uncompressed", Compression::None),
        ("gzip", Compression::Gzip),
        ("snappy", Compression::Snappy),
        ("zstd", Compression::Zstd),
        ("producer", Compression::Lz4),
    ] {
        set(&sim, "compression.type", name);
        sim.produce(A, &batch).unwrap();
        let last = stored(&sim).pop().unwrap();
        assert_eq!(
            (last.header.compression(), &*records_of(&last)[0].1),
            (Ok(expected), "a=1")
        );
    }
}

#[test]
fn timestamp_type_and_limits() {
    let sim = start(&[]);
    let send = |distance_ms| {
        sim.produce(
            A,
            &keyed(BatchBuilder::new(sim.now() + distance_ms), &["a=1"]),
        )
    };
    assert!(send(-1001).is_ok() && send(1001).is_ok());
    set(&sim, "message.timestamp.before.max.ms", "1000");
    assert_eq!(send(-1001), Err(ErrorCode::INVALID_TIMESTAMP));
    set(&sim, "message.timestamp.after.max.ms", "1000");
    assert_eq!(send(1001), Err(ErrorCode::INVALID_TIMESTAMP));
    set(&sim, "message.timestamp.type", "LogAppendTime");
    send(-1001).unwrap();
    let last = stored(&sim).pop().unwrap().header;
    assert_eq!(
        (last.has_log_append_time(), last.max_timestamp),
        (true, sim.now())
    );
}

/// The fewest records that any of several power cuts leaves.
fn surviving_batches(sim: &Sim) -> usize {
    let size_after_cut = |seed| {
        let survivor = sim
            .file_system
            .after_power_cut(&mut fastrand::Rng::with_seed(seed));
        let size = survivor.size("/data/a-0/00000000000000000000.log".as_ref());
        size.unwrap_or(0) as usize / 70
    };
    (0..200).map(size_after_cut).min().unwrap()
}

#[test]
fn flush_messages_and_ms() {
    let sim = Sim::new(&[("klamm.durability", "process")]);
    sim.create_topic("a", 1, &[]);
    put(&sim, &["a=1"]);
    set(&sim, "flush.messages", "3");
    put(&sim, &["a=2"]);
    sim.advance(0);
    assert_eq!(surviving_batches(&sim), 0);
    put(&sim, &["a=3"]);
    assert_eq!(surviving_batches(&sim), 3);

    put(&sim, &["a=4"]);
    set(&sim, "flush.ms", "500");
    sim.advance(499);
    assert_eq!(surviving_batches(&sim), 3);
    sim.advance(1);
    assert_eq!(surviving_batches(&sim), 4);
}
