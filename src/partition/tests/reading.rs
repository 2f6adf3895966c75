//! Fetch and ListOffsets.

use crate::protocol::messages::fetch::{FetchRequest, FetchResponse, ForgottenTopic};
use crate::protocol::messages::offset_for_leader_epoch::*;
use crate::record::{BatchBuilder, Compression, Record};
use crate::sim::Sim;
use crate::sim::client::{At, batches, delivered, fetch_request};
use crate::types::Isolation::{ReadCommitted, ReadUncommitted};
use crate::types::{ErrorCode, LeaderEpoch, Offset, Timestamp, TxnProtocol, TxnResult};

const A: At<'_> = ("a", 0);
const B: At<'_> = ("a", 1);

fn start() -> Sim {
    let sim = Sim::new(&[]);
    sim.create_topic("a", 2, &[("segment.bytes", "1048576")]);
    sim
}

fn sizes(response: &FetchResponse) -> Vec<(i32, usize)> {
    let partitions = response.responses.iter().flat_map(|it| &it.partitions);
    partitions
        .map(|it| (it.partition_index, it.records.size()))
        .collect()
}

#[test]
fn a_fetch_of_very_many_partitions_has_each_in_its_place() {
    let sim = Sim::new(&[]);
    sim.create_topic("a", 1100, &[]);
    let written = [0, 511, 512, 1099];
    for index in written {
        sim.produce_values(("a", index), &["x"]);
    }
    let all = Vec::from_iter((0..1100).map(|index| (("a", index), 0)));
    let sizes = sizes(&sim.call(12, fetch_request(&all, ReadUncommitted)));
    let expected = (0..1100).map(|index| (index, written.contains(&index)));
    assert!(sizes.iter().map(|it| (it.0, it.1 > 0)).eq(expected));
}

#[test]
fn a_long_poll_follows_its_isolation_level() {
    let sim = start();
    let poll = |isolation| {
        let request = FetchRequest {
            max_wait_ms: 5000,
            ..fetch_request(&[(B, 0), (A, 0)], isolation)
        };
        sim.send(12, request)
    };
    let (mut committed, uncommitted) = (poll(ReadCommitted), poll(ReadUncommitted));
    let mut writer = sim.writer("tx", TxnProtocol::V2);
    writer.write(&sim, A, "held back").unwrap();
    sim.advance(1000);
    let started = sim.now();
    assert!(sizes(&sim.wait(uncommitted).unwrap())[1].1 > 0);
    assert!(committed.try_recv().is_err());

    writer.end(&sim, TxnResult::Commit).unwrap();
    let data = sim
        .wait(committed)
        .unwrap()
        .responses
        .remove(0)
        .partitions
        .remove(1);
    assert_eq!(delivered(&data), [(Offset(0), "held back".into())]);
    assert_eq!((data.last_stable_offset, sim.now()), (Offset(2), started));
}

#[test]
fn a_long_poll_waits_for_min_bytes_or_its_deadline() {
    let sim = start();
    let request = FetchRequest {
        max_wait_ms: 500,
        min_bytes: 1000,
        ..fetch_request(&[(A, 0)], ReadUncommitted)
    };
    let (started, waiting) = (sim.now(), sim.send(12, request));
    sim.produce_values(A, &["too little"]);
    assert!(sizes(&sim.wait(waiting).unwrap())[0].1 > 0);
    assert_eq!(sim.now() - started, 500);
}

fn is_held(sim: &Sim, request: FetchRequest) -> bool {
    let (started, max_wait_ms) = (sim.now(), 500);
    sim.call(
        12,
        FetchRequest {
            max_wait_ms,
            ..request
        },
    );
    sim.now() - started == i64::from(max_wait_ms)
}

#[test]
fn an_unknown_partition_ends_no_wait_but_an_error_of_reading_does() {
    let sim = start();
    let unknown = (("deleted", 0), 0);
    for (from, held) in [
        (&[(A, 0), unknown][..], true),
        (&[unknown], false),
        (&[(A, 0), (B, 1)], false),
    ] {
        assert_eq!(
            is_held(&sim, fetch_request(from, ReadUncommitted)),
            held,
            "{from:?}"
        );
    }
}

#[test]
fn a_backlog_ends_the_wait_although_the_reply_cannot_hold_it() {
    let sim = start();
    for at in [A, B].repeat(4) {
        sim.produce_values(at, &[&"x".repeat(500)]);
    }
    for (min_bytes, max_bytes, held) in [(1500, 1500, false), (2001, 9999, true)] {
        let mut request = fetch_request(&[(A, 0), (B, 0)], ReadUncommitted);
        (request.min_bytes, request.max_bytes) = (min_bytes, max_bytes);
        for topic in &mut request.topics {
            topic.partitions[0].partition_max_bytes = 1000;
        }
        assert_eq!(is_held(&sim, request), held);
    }
}

#[test]
fn aborted_lists_are_exact_from_every_offset_and_across_restarts() {
    let mut sim = start();
    let mut rng = fastrand::Rng::with_seed(1);
    let mut writers = ["x", "y", "z"].map(|id| (sim.writer(id, TxnProtocol::V1), Vec::new()));
    let (mut committed, mut aborted, mut end) = (Vec::new(), Vec::new(), 0);
    for step in (0..120).chain([-1, -2, -3]) {
        let index = if step < 0 { -1 - step } else { rng.i32(0..3) };
        let (writer, open) = &mut writers[index as usize];
        if step >= 0 && (open.is_empty() || rng.bool()) {
            let offset = writer.write(&sim, A, &format!("{end:04}").repeat(12_000));
            open.push(offset.unwrap().0);
        } else if let Some(&first) = open.first() {
            let result = TxnResult::from_committed(rng.bool());
            writer.end(&sim, result).unwrap();
            sim.advance(0);
            match result {
                TxnResult::Commit => committed.append(open),
                TxnResult::Abort => aborted.push((writer.producer.id, first, end)),
            }
            open.clear();
        } else {
            continue;
        }
        end += 1;
    }

    let restarts: [fn(&mut Sim); 3] = [
        |_| {},
        Sim::crash,
        |sim| {
            sim.stop();
            sim.cut_power();
        },
    ];
    for restart in restarts {
        restart(&mut sim);
        for from in 0..end {
            let mut request = fetch_request(&[(A, from)], ReadCommitted);
            request.max_bytes = rng.i32(1..200_000);
            let data = sim
                .call(12, request)
                .responses
                .remove(0)
                .partitions
                .remove(0);
            let whole = batches(&data);
            let until = from + whole.len() as i64;
            let is_cut =
                whole.iter().map(|it| it.header.size_bytes).sum::<usize>() < data.records.size();

            let overlaps = |it: &&(_, i64, i64)| it.2 >= from && it.1 < until + i64::from(is_cut);
            let expected = aborted.iter().filter(overlaps).map(|it| (it.0, it.1));
            let listed = data.aborted_transactions.iter().flatten();
            assert!(
                listed
                    .map(|it| (it.producer_id, it.first_offset.0))
                    .eq(expected),
                "from {from}"
            );
            let expected = (from..until).filter(|offset| committed.contains(offset));
            assert!(
                delivered(&data).iter().map(|it| it.0.0).eq(expected),
                "from {from}"
            );
        }
        assert_eq!(sim.fetch(A, 0, ReadUncommitted).aborted_transactions, None);
    }
}

#[test]
fn offsets_outside_the_log_and_unknown_partitions_are_errors() {
    let sim = start();
    sim.produce_values(A, &["only"]);
    let cases = [
        (A, 1, ErrorCode::NONE),
        (A, 2, ErrorCode::OFFSET_OUT_OF_RANGE),
        (A, -1, ErrorCode::OFFSET_OUT_OF_RANGE),
        (("a", 2), 0, ErrorCode::UNKNOWN_TOPIC_OR_PARTITION),
    ];
    for (at, offset, code) in cases {
        let data = sim.fetch(at, offset, ReadUncommitted);
        assert_eq!((data.error_code, data.records.size()), (code, 0));
    }
}

#[test]
fn limits_hold_except_for_the_first_batch() {
    let sim = start();
    for at in [A, A, B, B] {
        sim.produce_values(at, &["one", "two", "three"]);
    }
    let batch = sim.fetch(A, 4, ReadUncommitted);
    assert_eq!(batches(&batch)[0].header.base_offset, Offset(3));
    let size = batch.records.size();
    let fetch = |first_offset, partition_max_bytes: usize, max_bytes: usize| {
        let mut request = fetch_request(&[(B, first_offset), (A, 0)], ReadUncommitted);
        request.max_bytes = max_bytes as i32;
        for topic in &mut request.topics {
            topic.partitions[0].partition_max_bytes = partition_max_bytes as i32;
        }
        sizes(&sim.call(12, request))
    };
    assert_eq!(fetch(0, 1, 9999), [(1, size), (0, 0)]);
    assert_eq!(fetch(0, 9999, 0), [(1, size), (0, 0)]);
    assert_eq!(fetch(6, 1, 1), [(1, 0), (0, size)]);
    assert_eq!(fetch(0, size, 9999), [(1, size), (0, size)]);
    assert_eq!(fetch(0, 9999, 3 * size + 5), [(1, 2 * size), (0, size + 5)]);
}

#[test]
fn a_session_sends_only_what_changed() {
    let sim = start();
    let fetch = |session_id, session_epoch, from: &[(At<'_>, i64)], forgotten: &[i32]| {
        let request = FetchRequest {
            session_id,
            session_epoch,
            forgotten_topics_data: vec![ForgottenTopic {
                topic: "a".into(),
                partitions: forgotten.to_vec(),
                ..Default::default()
            }],
            ..fetch_request(from, ReadUncommitted)
        };
        sim.call(12, request)
    };
    let opened = fetch(0, 0, &[(A, 0), (B, 0)], &[]);
    let id = opened.session_id;
    assert_eq!(sizes(&opened), [(0, 0), (1, 0)]);
    assert_eq!(sizes(&fetch(id, 1, &[], &[])), []);
    sim.produce_values(B, &["news"]);
    assert!(matches!(sizes(&fetch(id, 2, &[], &[]))[..], [(1, 1..)]));
    sim.produce_values(A, &["forgotten"]);
    assert_eq!(sizes(&fetch(id, 3, &[(B, 1)], &[0])), []);
    assert_eq!(
        fetch(id, 3, &[], &[]).error_code,
        ErrorCode::INVALID_FETCH_SESSION_EPOCH
    );
    assert_eq!(fetch(id, -1, &[], &[]).session_id, 0);
    assert_eq!(
        fetch(id, 4, &[], &[]).error_code,
        ErrorCode::FETCH_SESSION_ID_NOT_FOUND
    );
}

#[test]
fn sessions_are_bounded_and_an_idle_one_gives_way() {
    let sim = Sim::new(&[("max.incremental.fetch.session.cache.slots", "1")]);
    sim.create_topic("a", 1, &[]);
    let opens = || {
        let request = FetchRequest {
            session_epoch: 0,
            ..fetch_request(&[(A, 0)], ReadUncommitted)
        };
        sim.call(12, request).session_id != 0
    };
    assert_eq!([opens(), opens()], [true, false]);
    sim.advance(120_000);
    assert!(opens());
}

#[test]
fn a_search_by_time_finds_the_first_record_at_or_after_it() {
    let sim = start();
    let base = sim.now() - 1000;
    for (compression, times) in [
        (Compression::None, [10, 30, 20]),
        (Compression::Lz4, [40, 50, 60]),
    ] {
        let mut builder = BatchBuilder::new(base).compression(compression);
        for (offset, time) in (0..).zip(times) {
            builder.push_record(&Record {
                offset: Offset(offset),
                timestamp: base + time,
                key: None,
                value: None,
                headers: &[0],
            });
        }
        sim.produce(A, &builder.finish()).unwrap();
    }
    sim.writer("tx", TxnProtocol::V2)
        .write(&sim, A, "open")
        .unwrap();

    let find = |timestamp, isolation| sim.list_offset(A, timestamp, isolation).offset.0;
    let found = [0, 15, 30, 45, 60, 61].map(|time| find(base + time, ReadCommitted));
    assert_eq!(found, [0, 1, 1, 4, 5, -1]);
    assert_eq!(find(base + 61, ReadUncommitted), 6);
    assert_eq!(find(sim.now() + 1, ReadUncommitted), -1);
    assert_eq!(
        sim.list_offset(A, base + 45, ReadCommitted).timestamp,
        base + 50
    );
    let named = [-1, -2, -3, -4, -5].map(|it| find(Timestamp(it), ReadUncommitted));
    assert_eq!(named, [7, 0, 6, 0, -1]);
    assert_eq!(find(Timestamp(-1), ReadCommitted), 6);
}

#[test]
fn the_current_leader_epoch_ends_where_the_log_does() {
    let sim = start();
    sim.produce_values(A, &["one", "two"]);
    let ask = |current_leader_epoch, leader_epoch| {
        let partitions = vec![OffsetForLeaderPartition {
            partition: 0,
            current_leader_epoch: LeaderEpoch(current_leader_epoch),
            leader_epoch: LeaderEpoch(leader_epoch),
        }];
        let topic = "a".into();
        let topics = vec![OffsetForLeaderTopic { topic, partitions }];
        let request = OffsetForLeaderEpochRequest {
            replica_id: -1,
            topics,
        };
        let result = sim.call(4, request).topics.remove(0).partitions.remove(0);
        (
            result.error_code,
            result.leader_epoch.0,
            result.end_offset.0,
        )
    };
    assert_eq!(ask(0, 0), (ErrorCode::NONE, 0, 2));
    assert_eq!(ask(-1, 1), (ErrorCode::NONE, -1, -1));
    assert_eq!(ask(1, 0), (ErrorCode::UNKNOWN_LEADER_EPOCH, -1, -1));
}

#[test]
fn a_reader_whose_log_has_diverged_gets_no_aborted_list() {
    let sim = start();
    sim.produce_values(A, &["one"]);
    let mut request = fetch_request(&[(A, 5)], ReadCommitted);
    request.topics[0].partitions[0].last_fetched_epoch = 0;
    let data = sim
        .call(12, request)
        .responses
        .remove(0)
        .partitions
        .remove(0);
    assert_eq!(data.diverging_epoch.end_offset, Offset(1));
    assert!(data.aborted_transactions.is_none());
}

#[test]
fn unknown_partitions_are_answered_last() {
    let request = fetch_request(&[(("a", 7), 0), (B, 0), (A, 0)], ReadUncommitted);
    assert_eq!(sizes(&start().call(12, request)), [(1, 0), (0, 0), (7, 0)]);
}

#[test]
fn a_zstd_topic_is_served_to_old_readers_too() {
    let sim = Sim::new(&[]);
    sim.create_topic("a", 1, &[("compression.type", "zstd")]);
    sim.produce_values(A, &["value"]);
    let response = sim.call(9, fetch_request(&[(A, 0)], ReadUncommitted));
    assert_eq!(batches(&response.responses[0].partitions[0]).len(), 1);
}
