//! The codes are those that Kafka 4.4 gives.

use super::Do::*;
use super::play;

const SHARE_GROUP: &[u8] = b"\0\x0b\0\x01g";
const STREAMS_GROUP: &[u8] = b"\0\x11\0\x01g";
const STREAMS_MEMBER: &[u8] = b"\0\x13\0\x01g\0\x01m";
const VALUE: Option<&[u8]> = Some(b"anything");

#[test]
fn a_share_group_keeps_its_id_until_kafka_deletes_it() {
    play(&[
        (KafkaWrites(SHARE_GROUP, VALUE), ""),
        (Restart, ""),
        (Subscribe("a", "t"), "a GROUP_ID_NOT_FOUND"),
        (Join("b"), "b INCONSISTENT_GROUP_PROTOCOL"),
        (Commit("", 1), "GROUP_ID_NOT_FOUND"),
        (TxnCommit(7, "", 1), "GROUP_ID_NOT_FOUND"),
        (DeleteOffset, "GROUP_ID_NOT_FOUND"),
        (DeleteGroup, "GROUP_ID_NOT_FOUND"),
        (WaitSeconds(30 * 86_400), ""),
        (Restart, ""),
        (List, "share Empty"),
        (KafkaWrites(SHARE_GROUP, None), ""),
        (Restart, ""),
        (Subscribe("a", "t"), "a at 2 has [t0 t1 t2 t3]"),
    ]);
}

#[test]
fn a_streams_group_yields_only_to_a_classic_one_and_only_when_empty() {
    play(&[
        (KafkaWrites(STREAMS_MEMBER, VALUE), ""),
        (KafkaWrites(STREAMS_GROUP, VALUE), ""),
        (Restart, ""),
        (Subscribe("a", "t"), "a GROUP_ID_NOT_FOUND"),
        (Join("b"), "b INCONSISTENT_GROUP_PROTOCOL"),
        (Commit("", 1), "UNKNOWN_MEMBER_ID"),
        (DeleteGroup, "NON_EMPTY_GROUP"),
        (WaitSeconds(45), ""),
        (Subscribe("a", "t"), "a GROUP_ID_NOT_FOUND"),
        (Commit("", 2), "ok"),
        (List, "streams Empty"),
        (Join("b"), "b leads 1 by range"),
        (Restart, ""),
        (Fetch, "2"),
        (WaitSeconds(45), ""),
        (DeleteGroup, "ok"),
        (Restart, ""),
        (List, "0 groups"),
    ]);
}
