use std::fs;
use std::path::{Path, PathBuf};

use serde_json::{Value, json};
use tempfile::TempDir;

use super::*;
use crate::record::{BatchBuilder, Compression};
use crate::types::{
    Marker, Offset, Producer, ProducerEpoch, ProducerId, Timestamp, TxnProtocol, TxnResult,
};

const NOW: Timestamp = Timestamp(1_700_000_000_000);

/// One batch for each word: `d1` is a record of producer 1, `c1` and `a1` are its markers, and `p`
/// is a plain record.
fn batches(first_offset: i64, words: &str) -> Vec<Vec<u8>> {
    let encode = |(offset, word): (i64, &str)| {
        let id = ProducerId(word[1..].parse().unwrap_or(-1));
        let producer = Producer::new(id, ProducerEpoch(0));
        let data = |mut builder: BatchBuilder| {
            builder.push(None, Some(word.as_bytes()));
            builder.finish()
        };
        let marker = Marker {
            producer,
            result: TxnResult::from_committed(word.starts_with('c')),
            coordinator_epoch: 0,
            protocol: TxnProtocol::V1,
        };
        let mut batch = match &word[..1] {
            "p" => data(BatchBuilder::new(NOW)),
            "d" => data(BatchBuilder::new(NOW).producer(producer, 0).transactional()),
            _ => Batch::of_marker(&marker, NOW),
        };
        batch.header.base_offset = Offset(offset);
        batch.to_bytes().to_vec()
    };
    (first_offset..).zip(words.split(' ')).map(encode).collect()
}

fn write(home: &TempDir, log: &str, first_offset: i64, bytes: &[u8]) -> PathBuf {
    let directory = home.path().join(log);
    fs::create_dir_all(&directory).unwrap();
    let path = directory.join(format!("{first_offset:020}.log"));
    fs::write(&path, bytes).unwrap();
    path
}

fn dump(path: &Path) -> (String, Vec<Value>) {
    let (mut text, mut objects) = (String::new(), Vec::new());
    for log in find(path).unwrap() {
        let mut emit = |line: Line<'_>| {
            let forms = [line.to_text(&log.name), line.to_json(&log.name)];
            assert_eq!(crate::events::escape(forms.concat()), forms.concat());
            text += &format!("{}\n", forms[0]);
            objects.push(serde_json::from_str(&forms[1]).unwrap());
            Ok(())
        };
        log.walk(&mut emit).unwrap();
    }
    (text, objects)
}

fn dump_bytes(bytes: &[u8]) -> (String, Vec<Value>) {
    let home = TempDir::new().unwrap();
    dump(&write(&home, "t-0", 0, bytes))
}

/// Each record's fate, and each damaged part's position.
fn outline(objects: &[Value]) -> String {
    let word = |it: &Value| match it["type"].as_str()? {
        "record" => it["fate"].as_str().map(str::to_owned),
        "damage" => Some(format!("damage@{}", it["position"])),
        _ => None,
    };
    let words: Vec<_> = objects.iter().filter_map(word).collect();
    words.join(" ")
}

#[test]
fn a_record_shares_the_fate_of_its_producers_next_marker() {
    let (text, _) = dump_bytes(&batches(0, "d1 d2 a1 d1 p c2").concat());
    insta::assert_snapshot!(text, @r#"
    t-0
      00000000000000000000.log, 435 bytes
        batch at byte 0, 70 bytes, 2023-11-14T22:13:20.000Z, producer 1 epoch 0 sequence 0
             0  aborted    key null, value "d1"
        batch at byte 70, 70 bytes, 2023-11-14T22:13:20.000Z, producer 2 epoch 0 sequence 0
             1  committed  key null, value "d2"
             2  ABORT      marker of producer 1 epoch 0, coordinator epoch 0, 2023-11-14T22:13:20.000Z
        batch at byte 218, 70 bytes, 2023-11-14T22:13:20.000Z, producer 1 epoch 0 sequence 0
             3  open       key null, value "d1"
        batch at byte 288, 69 bytes, 2023-11-14T22:13:20.000Z
             4  plain      key null, value "p"
             5  COMMIT     marker of producer 2 epoch 0, coordinator epoch 0, 2023-11-14T22:13:20.000Z
      records: 1 committed, 1 aborted, 1 open, 1 plain; markers: 2; read_committed stops at offset 3
    "#);
}

#[test]
fn one_segment_is_judged_by_the_markers_of_later_ones() {
    let home = TempDir::new().unwrap();
    let first = write(&home, "t-0", 0, &batches(0, "d1 d2").concat());
    write(&home, "t-0", 2, &batches(2, "c1 p").concat());
    assert_eq!(outline(&dump(&first).1), "committed open");
    assert_eq!(outline(&dump(home.path()).1), "committed open plain");
}

#[test]
fn deleted_records_are_pointed_out() {
    let home = TempDir::new().unwrap();
    write(&home, "t-0", 0, &batches(0, "p p").concat());
    let checkpoint = home.path().join("log-start-offset-checkpoint");
    fs::write(checkpoint, "0\n1\nt 0 1\n").unwrap();
    let (text, _) = dump(home.path());
    assert!(text.starts_with("t-0 (records before offset 1 are deleted)\n"));
}

#[test]
fn damage_is_placed_and_passed() {
    let sound = batches(0, "d1 d1 c1 d1 a1").concat();
    let flipped = |position: usize| {
        let mut bytes = sound.clone();
        bytes[position] ^= 0x40;
        bytes
    };
    for (bytes, expected) in [
        (flipped(138), "committed damage@70 aborted"),
        // A length, a magic byte, and then a marker: each may have cost a marker.
        (flipped(78), "unknown damage@70 aborted"),
        (flipped(86), "unknown damage@70 aborted"),
        (flipped(210), "unknown unknown damage@140 aborted"),
        (sound[..300].into(), "committed committed open damage@288"),
        (
            [&sound[..], &[0; 5000]].concat(),
            "committed committed aborted",
        ),
        (
            [&sound[..], &batches(1, "p")[0]].concat(),
            "committed committed aborted plain damage@366",
        ),
    ] {
        assert_eq!(outline(&dump_bytes(&bytes).1), expected);
    }
}

#[test]
fn no_damaged_byte_changes_a_fate_in_silence() {
    let sound = batches(0, "d1 a1 d1 c1").concat();
    for position in 0..sound.len() {
        let mut bytes = sound.clone();
        bytes[position] ^= 0x81;
        let found = outline(&dump_bytes(&bytes).1);
        assert!(found == "aborted committed" || found.contains("damage"));
    }
}

#[test]
fn any_bytes_are_shown_as_text() {
    let key = "\x1b[2J\u{9b}\u{202e}é\"\n";
    let mut builder = BatchBuilder::new(Timestamp(i64::MAX)).compression(Compression::Zstd);
    builder.push_record(&Record {
        offset: Offset(0),
        timestamp: Timestamp(i64::MAX),
        key: Some(key.as_bytes()),
        value: Some(b"\xff\x00"),
        headers: b"\x02\x02h\x01",
    });
    let (text, objects) = dump_bytes(&builder.finish().to_bytes());
    let expected = r#"key "\x1b[2J\u009b\u202eé\"\n", value "\xff\x00", header "h"=null"#;
    assert!(text.contains(expected) && text.contains("zstd"), "{text}");
    let fields = ["key", "value", "headers"].map(|name| objects[3][name].clone());
    let expected = [json!(key), json!({"base64": "/wA="}), json!([["h", null]])];
    assert_eq!(fields, expected);
}

#[test]
fn an_unreadable_internal_record_is_shown_raw() {
    let home = TempDir::new().unwrap();
    let log = batches(0, "p").concat();
    let (text, objects) = dump(&write(&home, "__transaction_state-0", 0, &log));
    assert_eq!(outline(&objects), "plain damage@0");
    assert!(text.contains(r#"value "p""#));
}
