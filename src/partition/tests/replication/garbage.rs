//! A leader's replies are input like any other.

use bytes::Bytes;

use super::*;
use crate::protocol::messages::fetch::FetchResponse;
use crate::protocol::testing::Arbitrary;
use crate::protocol::{Records, Request};
use crate::sim::client::batches;
use crate::types::{ErrorCode, Offset};

/// Broker 2 has `a`, and is sent `b` and `c` as `spoil` leaves them. Returns its log, and how often it asked.
fn follow_spoilt(spoil: impl Fn(&mut PartitionData) + 'static) -> (Vec<String>, usize) {
    let cluster = start(&[1, 2], &[]);
    cluster.isolate(2);
    cluster.write_to_leader(1, A, &["b", "c"]);
    cluster.advance(10);
    cluster.links.heal_all();
    cluster.links.take_sent::<FetchRequest>(2, 1);
    cluster
        .links
        .rewrite::<FetchRequest>(2, 1, move |response| {
            (response
                .responses
                .iter_mut()
                .flat_map(|it| &mut it.partitions))
            .for_each(&spoil);
        });
    cluster.advance(1000);
    let seen = (
        cluster.log(2, A),
        cluster.links.take_sent::<FetchRequest>(2, 1).len(),
    );
    cluster.links.heal_all();
    cluster.settle();
    cluster.assert_replicated(A, &["a", "b", "c"]);
    seen
}

#[test]
fn a_batch_with_a_bad_checksum_or_offsets_out_of_order_never_reaches_the_log() {
    let spoilers: [fn(&mut [Batch]); 10] = [
        |it| it[0].header.crc ^= 1,
        |it| it[1].body = Bytes::from(vec![0; it[1].body.len()]),
        |it| it.swap(0, 1),
        |it| it[0].header.base_offset = Offset(0),
        |it| it[1].header.base_offset = Offset(1),
        |it| it[0].header.base_offset = Offset(-5),
        |it| it[1].header.base_offset = Offset(i64::MAX),
        |it| it[0].header.leader_epoch = LeaderEpoch(-5),
        |it| it[0].header.leader_epoch = LeaderEpoch(9),
        |it| {
            it[1].header.last_offset_delta = -2;
            it[1].seal();
        },
    ];
    for (index, spoil) in spoilers.into_iter().enumerate() {
        let (log, fetch_count) = follow_spoilt(move |data| {
            let mut batches = batches(data);
            spoil(&mut batches);
            data.records = Records::Bytes(batches.iter().flat_map(Batch::to_bytes).collect());
        });
        assert_eq!(log, ["a"], "spoiler {index}");
        assert!(
            fetch_count < 20,
            "spoiler {index} made it fetch {fetch_count} times"
        );
    }
}

#[test]
fn a_reply_that_makes_no_sense_changes_nothing_and_is_not_asked_for_in_a_tight_loop() {
    let spoilers: [fn(&mut PartitionData); 6] = [
        |it| (it.diverging_epoch.epoch, it.diverging_epoch.end_offset) = (0, Offset(-7)),
        |it| {
            (it.diverging_epoch.epoch, it.diverging_epoch.end_offset) = (i32::MAX, Offset(i64::MAX))
        },
        |it| it.error_code = ErrorCode::OFFSET_OUT_OF_RANGE,
        |it| it.error_code = ErrorCode(12345),
        |it| it.records = Records::Bytes(vec![0xff; 200].into()),
        |it| it.records = Records::Bytes(it.records.clone().into_received().slice(..30)),
    ];
    for (index, spoil) in spoilers.into_iter().enumerate() {
        let (log, fetch_count) = follow_spoilt(spoil);
        assert_eq!(log, ["a"], "spoiler {index}");
        assert!(
            fetch_count < 20,
            "spoiler {index} made it fetch {fetch_count} times"
        );
    }
}

#[test]
fn a_follower_takes_no_offset_from_the_leader_that_lies_beyond_its_log() {
    for offset in [i64::MAX, i64::MIN] {
        let (log, _) = follow_spoilt(move |data| data.high_watermark = Offset(offset));
        assert_eq!(log, ["a", "b", "c"]);
    }
}

#[test]
fn random_replies_never_panic_and_never_reach_the_log() {
    let cluster = start(&[1, 2], &[("replica.fetch.backoff.ms", "0")]);
    let (mut rng, topic_id) = (
        fastrand::Rng::with_seed(0),
        cluster.controller.partition(A).topic_id,
    );
    cluster
        .links
        .rewrite::<FetchRequest>(2, 1, move |response| {
            *response = FetchResponse::arbitrary(&mut rng, FetchRequest::layout(18));
            response.error_code = ErrorCode::NONE;
            for topic in &mut response.responses {
                topic.topic_id = topic_id;
                for data in &mut topic.partitions {
                    data.partition_index = 0;
                    data.error_code = ErrorCode(rng.i16(0..2));
                    data.diverging_epoch.epoch = rng.i32(-3..2);
                }
            }
        });
    for _ in 0..100 {
        cluster.write_to_leader(1, A, &["b"]);
        cluster.advance(20);
    }
    assert_eq!(cluster.log(2, A), ["a"]);
    cluster.links.heal_all();
    cluster.settle();
    assert_eq!(cluster.batches(2, A), cluster.batches(1, A));
}
