//! Groups follow their partition's leadership, on a simulated cluster.

use super::offset_requests::{commit, send_offset, stable_offset};
use crate::sim::client::At;
use crate::sim::cluster::{BROKERS, Cluster};
use crate::types::{ErrorCode, TxnProtocol, TxnResult, internal};

const A: At<'_> = ("a", 0);
const OFFSETS: At<'_> = (internal::OFFSETS, 0);

fn start() -> Cluster {
    let cluster = Cluster::new(&[("offsets.commit.timeout.ms", "1000")]);
    for topic in ["a", internal::OFFSETS] {
        cluster.create_topic(topic, &[&BROKERS], &[]);
    }
    assert_eq!(commit(&cluster[1], 9, &[A], 1), [ErrorCode::NONE]);
    cluster
}

#[test]
fn a_new_coordinator_has_the_committed_offsets_and_those_of_an_open_transaction() {
    for (result, expected) in [(TxnResult::Commit, 2), (TxnResult::Abort, 1)] {
        let cluster = start();
        let mut writer = cluster.writer("tx", TxnProtocol::V2);
        send_offset(&cluster[1], &writer, 2);
        cluster.elect(OFFSETS, 2);
        cluster.settle();
        assert_eq!(
            commit(&cluster[1], 9, &[A], 3),
            [ErrorCode::NOT_COORDINATOR]
        );
        assert_eq!(
            stable_offset(&cluster[2]),
            Err(ErrorCode::UNSTABLE_OFFSET_COMMIT)
        );
        writer.end(&cluster[1], result).unwrap();
        cluster.advance(100);
        assert_eq!(stable_offset(&cluster[2]), Ok(expected));
    }
}

#[test]
fn an_offset_that_was_truncated_is_gone_when_its_coordinator_leads_again() {
    let cluster = start();
    cluster.isolate(1);
    assert_eq!(
        commit(&cluster[1], 9, &[A], 2),
        [ErrorCode::COORDINATOR_NOT_AVAILABLE]
    );
    cluster.elect(OFFSETS, 2);
    cluster.links.heal_all();
    cluster.settle();
    cluster.elect(OFFSETS, 1);
    cluster.settle();
    assert_eq!(stable_offset(&cluster[1]), Ok(1));
}
