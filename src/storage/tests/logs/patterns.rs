//! A subscription that Klamm 0.1.0 stored and RE2/J refuses.

use bytes::Bytes;

use super::{read_file, write_file};
use crate::protocol::messages::consumer_group_heartbeat::ConsumerGroupHeartbeatRequest;
use crate::record::Batch;
use crate::sim::Sim;
use crate::types::ErrorCode;

const SEGMENT: &str = "/data/__consumer_offsets-0/00000000000000000000.log";

#[test]
fn a_stored_pattern_that_is_now_refused_keeps_its_topics() {
    let mut sim = Sim::new(&[("offsets.topic.num.partitions", "1")]);
    sim.create_topic("aa", 1, &[]);
    let beat = |member_epoch| ConsumerGroupHeartbeatRequest {
        group_id: "g".into(),
        member_id: "m".into(),
        member_epoch,
        ..Default::default()
    };
    let join = |pattern: &str| ConsumerGroupHeartbeatRequest {
        rebalance_timeout_ms: 1000,
        topic_partitions: Some(Vec::new()),
        subscribed_topic_regex: Some(pattern.into()),
        ..beat(0)
    };
    let joined = sim.call(1, join("a*?"));
    assert_eq!(joined.assignment.unwrap().topic_partitions.len(), 1);
    sim.stop();

    let (mut stored, mut changed) = (Bytes::from(read_file(&sim, SEGMENT)), Vec::new());
    while let Ok(mut batch) = Batch::split_from(&mut stored) {
        let mut body = batch.body.to_vec();
        while let Some(at) = body.windows(3).position(|it| it == b"a*?") {
            body[at + 2] = b'*';
        }
        batch.body = body.into();
        batch.seal();
        batch.append_to(&mut changed);
    }
    assert_ne!(changed, read_file(&sim, SEGMENT));
    write_file(&sim, SEGMENT, &changed);
    sim.crash();

    let resumed = sim.call(1, beat(joined.member_epoch));
    assert_eq!(resumed.error_code, ErrorCode::NONE);
    assert_eq!(resumed.member_epoch, joined.member_epoch);
    assert!(resumed.assignment.is_none());
    let refused = sim.call(1, join("a**")).error_code;
    assert_eq!(refused, ErrorCode::INVALID_REGULAR_EXPRESSION);
}
