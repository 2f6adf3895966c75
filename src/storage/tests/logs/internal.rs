//! The coordinators' logs follow live state, and replay to the same state once compacted.

use super::*;
use crate::coordinator::group::tests::offset_requests::{fetch, send_offset, stable_offset};
use crate::protocol::messages::describe_transactions::DescribeTransactionsRequest;
use crate::types::TxnProtocol::{V1, V2};
use crate::types::TxnResult::{self, Abort, Commit};
use crate::types::internal;

const SEGMENT_BYTES: u64 = 2048;

fn start_small(seed: u64) -> Sim {
    let sim = Sim::with_seed(
        seed,
        &[&EAGER[..], &[("offsets.topic.num.partitions", "1")]].concat(),
    );
    sim.create_topic("a", 1, &[]);
    commit_offset(&sim, &mut sim.writer("first", V2), 0, Some(Commit));
    for topic in [internal::TRANSACTIONS, internal::OFFSETS] {
        let (topic, bytes) = ((Resource::TOPIC, topic), SEGMENT_BYTES.to_string());
        crate::controller::tests::settings::set(&sim, topic, "internal.segment.bytes", &bytes);
    }
    sim
}

fn commit_offset(sim: &Sim, writer: &mut Writer, offset: i64, result: Option<TxnResult>) {
    send_offset(sim, writer, offset);
    result
        .into_iter()
        .for_each(|it| writer.end(sim, it).unwrap());
}

/// The bytes and the number of the topic's files.
fn footprint(sim: &Sim, topic: &str) -> (u64, usize) {
    let directory = format!("/data/{topic}-0");
    let names = files_in(sim, &directory);
    let size = |name| {
        sim.file_system
            .size(&Path::new(&directory).join(name))
            .unwrap()
    };
    (names.iter().map(size).sum(), names.len())
}

#[test]
fn ten_times_the_transactions_take_no_more_room() {
    let sim = start_small(0);
    let mut writers = [sim.writer("one", V1), sim.writer("two", V2)];
    let mut footprints_after = |offsets: std::ops::Range<i64>| {
        for offset in offsets {
            let result = TxnResult::from_committed(offset % 5 != 0);
            commit_offset(
                &sim,
                &mut writers[offset as usize % 2],
                offset,
                Some(result),
            );
            sim.advance(1);
        }
        settle(&sim);
        [internal::TRANSACTIONS, internal::OFFSETS].map(|topic| footprint(&sim, topic))
    };
    let (early, late) = (footprints_after(0..100), footprints_after(100..1000));
    for ((early_bytes, early_files), (bytes, files)) in early.into_iter().zip(late) {
        assert!(early_bytes < 3 * SEGMENT_BYTES, "{early:?}");
        assert!(
            bytes <= early_bytes + SEGMENT_BYTES,
            "{early:?} grew to {late:?}"
        );
        assert!(files <= early_files + 5, "{early:?} grew to {late:?}");
    }
    assert_eq!(stable_offset(&sim), Ok(999));
}

#[test]
fn compacted_logs_replay_to_the_same_state() {
    for seed in 0..6 {
        let mut sim = start_small(seed);
        let protocol = [V1, V2][seed as usize % 2];
        let [mut busy, mut open] = ["busy", "open"].map(|id| sim.writer(id, protocol));
        commit_offset(&sim, &mut busy, 7, Some(Commit));
        for offset in 100..140 {
            commit_offset(&sim, &mut busy, offset, Some(Abort));
        }
        commit_offset(&sim, &mut open, 8, None);
        for offset in 140..180 {
            commit_offset(&sim, &mut busy, offset, Some(Abort));
        }
        let before = [internal::TRANSACTIONS, internal::OFFSETS].map(|it| footprint(&sim, it).0);
        settle(&sim);
        let after = [internal::TRANSACTIONS, internal::OFFSETS].map(|it| footprint(&sim, it).0);
        assert!(
            after[0] < before[0] / 4 && after[1] < before[1],
            "{before:?} {after:?}"
        );

        let describe = |sim: &Sim| {
            let transactional_ids = ["first", "busy", "open"].map(Into::into).to_vec();
            sim.call(0, DescribeTransactionsRequest { transactional_ids })
        };
        let transactions = describe(&sim);
        sim.stop();
        sim.cut_power();
        assert_eq!(describe(&sim), transactions);
        assert_eq!(fetch(&sim, 9, false), Ok(7));
        assert_eq!(stable_offset(&sim), Err(ErrorCode::UNSTABLE_OFFSET_COMMIT));

        let (result, expected) = [(Commit, 8), (Abort, 7)][seed as usize / 2 % 2];
        open.end(&sim, result).unwrap();
        settle(&sim);
        sim.cut_power();
        assert_eq!(stable_offset(&sim), Ok(expected), "seed {seed}");
    }
}
