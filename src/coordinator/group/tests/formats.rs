//! Against records taken from the log of Apache Kafka 4.4.

use crate::coordinator::group::records::Record;
use crate::types::Offset;

fn unhex(hex: &str) -> Vec<u8> {
    let byte = |at| u8::from_str_radix(&hex[at..at + 2], 16).unwrap();
    (0..hex.len()).step_by(2).map(byte).collect()
}

/// Decodes a record, and checks that it encodes as `ours`.
fn rewrite(key: &[u8], kafkas: &str, ours: &str) -> Record {
    let (group_id, record) = Record::decode(key, Some(&unhex(kafkas))).unwrap().unwrap();
    let (key_again, value) = record.encode(&group_id);
    assert_eq!((&*group_id, &*key_again), ("g", key));
    assert_eq!(format!("{:x}", value.unwrap()), ours);
    record
}

#[test]
fn records_are_written_as_kafka_writes_them() {
    let same = |key, value| rewrite(key, value, value);
    let offset = same(
        b"\0\x01\0\x01g\0\x01t\0\0\0\x02",
        "00040000000000000005ffffffff026d000001a2ac61df1001001054efeb5018f1451b9712503c37db3b70",
    );
    assert!(matches!(offset, Record::Offset(partition, Some(value))
        if partition.to_string() == "t-2" && value.offset == Offset(5)));
    let classic = same(
        b"\0\x02\0\x01g",
        "00030008636f6e73756d657200000001000572616e67650029776972652d65613730373132392d363566652d\
         343366342d613935382d343939343634383639626563000001a2ac61dea7000000010029776972652d656137\
         30373132392d363566652d343366342d613935382d343939343634383639626563ffff000477697265000a2f\
         3132372e302e302e3100007530000075300000001400000000000100086771353934363774ffffffff000000\
         0161",
    );
    assert!(matches!(classic, Record::Classic(Some(value))
        if value.generation == 1 && value.members[0].assignment == "a"));
    same(
        b"\0\x07\0\x01g\0\x01m",
        "00000254efeb5018f1451b9712503c37db3b70040000000000000001000000020000",
    );
    same(
        b"\0\x08\0\x01g\0\x01m",
        "0000000000020000000201028c6e4a6355f14f41915ad9f58cc0cd5603000000000000000101000903000000\
         0200000002028c6e4a6355f14f41915ad9f58cc0cd560200000002010005020000000200",
    );
    same(
        b"\0\x10\0\x01g\0\x02.*",
        "00000209677133323035347400000000000008d1000001a2ac5fa3e800",
    );
}

#[test]
fn optional_fields_that_only_kafka_needs_are_left_out() {
    let epoch = "00000000000200";
    rewrite(
        b"\0\x03\0\x01g",
        "0000000000020100087ecc0f4f685a7c39",
        epoch,
    );
    rewrite(
        b"\0\x06\0\x01g",
        "000000000002010008000001a2ac61ebe2",
        epoch,
    );
}

#[test]
fn a_member_says_whether_it_is_a_classic_client() {
    let member = "0000000005776972650b2f3132372e302e302e3101010000753000";
    let classic = "0100190100007530020672616e67650b000000000000ffffffff0000";
    for (rest, is_classic) in [("01000100", false), (classic, true)] {
        let value = format!("{member}{rest}");
        let record = rewrite(b"\0\x05\0\x01g\0\x01m", &value, &value);
        assert!(
            matches!(record, Record::Member(_, Some(it)) if it.is_classic.0.is_some() == is_classic)
        );
    }
}

#[test]
fn unknown_types_are_skipped_and_unknown_versions_refused() {
    assert_eq!(
        Record::decode(b"\0\x63\0\x01g", Some(b"anything")),
        Ok(None)
    );
    assert!(Record::decode(b"\0\x03\0\x01g", Some(&unhex("00010000000200"))).is_err());
}
