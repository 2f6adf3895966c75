//! What admin tools are told about producers, transactions and log directories.

use crate::protocol::messages::describe_log_dirs::*;
use crate::protocol::messages::describe_producers::*;
use crate::protocol::messages::describe_transactions::*;
use crate::protocol::messages::list_transactions::ListTransactionsRequest;
use crate::sim::Sim;
use crate::sim::client::TIMEOUT_MS;
use crate::types::{ErrorCode, Isolation, Offset, TxnProtocol, TxnResult};

#[test]
fn a_producer_shows_its_open_transaction_until_that_ends() {
    let sim = Sim::new(&[]);
    sim.create_topic("t", 1, &[]);
    sim.produce_values(("t", 0), &["plain"]);
    let mut writer = sim.writer("w", TxnProtocol::V1);
    writer.write(&sim, ("t", 0), "a").unwrap();
    let describe = |name: &str, index| {
        let topics = vec![TopicRequest {
            name: name.into(),
            partition_indexes: vec![index],
        }];
        let mut response = sim.call(0, DescribeProducersRequest { topics });
        response.topics.remove(0).partitions.remove(0)
    };
    let mut expected = ProducerState {
        producer_id: writer.producer.id,
        producer_epoch: 0,
        last_sequence: 0,
        last_timestamp: sim.now(),
        coordinator_epoch: -1,
        current_txn_start_offset: Offset(1),
    };
    assert_eq!(describe("t", 0).active_producers, [expected.clone()]);

    writer.end(&sim, TxnResult::Commit).unwrap();
    sim.advance(0);
    (
        expected.coordinator_epoch,
        expected.current_txn_start_offset,
    ) = (0, Offset::NONE);
    assert_eq!(describe("t", 0).active_producers, [expected]);

    let unknown = ErrorCode::UNKNOWN_TOPIC_OR_PARTITION;
    assert_eq!(describe("t", 1).error_code, unknown);
    assert_eq!(describe("u", 0).error_code, unknown);
    let invalid = ErrorCode::INVALID_TOPIC_EXCEPTION;
    assert_eq!(describe("a b", 0).error_code, invalid);
}

#[test]
fn a_transaction_is_described_with_its_partitions() {
    let sim = Sim::new(&[]);
    sim.create_topic("t", 2, &[]);
    let mut writer = sim.writer("w", TxnProtocol::V2);
    writer.write(&sim, ("t", 1), "a").unwrap();
    writer.write(&sim, ("t", 0), "b").unwrap();
    let transactional_ids = vec!["w".into(), "unknown".into(), "".into()];
    let states =
        (sim.call(0, DescribeTransactionsRequest { transactional_ids })).transaction_states;
    let expected = TransactionState {
        error_code: ErrorCode::NONE,
        transactional_id: "w".into(),
        transaction_state: "Ongoing".into(),
        transaction_timeout_ms: TIMEOUT_MS,
        transaction_start_time_ms: sim.now(),
        producer_id: writer.producer.id,
        producer_epoch: writer.producer.epoch,
        topics: vec![TopicData {
            topic: "t".into(),
            partitions: vec![0, 1],
        }],
    };
    assert_eq!(states[0], expected);
    assert_eq!(states[1].error_code, ErrorCode::TRANSACTIONAL_ID_NOT_FOUND);
    assert_eq!(states[2].error_code, ErrorCode::INVALID_REQUEST);
}

#[test]
fn transactions_are_listed_by_state_producer_age_and_pattern() {
    let sim = Sim::new(&[]);
    sim.create_topic("t", 1, &[]);
    let [mut old, mut new] = ["old", "new"].map(|id| sim.writer(id, TxnProtocol::V2));
    old.write(&sim, ("t", 0), "a").unwrap();
    sim.advance(1000);
    new.write(&sim, ("t", 0), "b").unwrap();
    new.end(&sim, TxnResult::Abort).unwrap();
    sim.advance(0);
    let ask = |change: &dyn Fn(&mut ListTransactionsRequest)| {
        let mut request = ListTransactionsRequest::default();
        change(&mut request);
        sim.call(2, request)
    };
    let ids = |change: &dyn Fn(&mut ListTransactionsRequest)| -> Vec<String> {
        let states = ask(change).transaction_states.into_iter();
        states.map(|it| it.transactional_id.to_string()).collect()
    };
    assert_eq!(ids(&|_| {}), ["new", "old"]);
    assert_eq!(ids(&|it| it.state_filters.push("Ongoing".into())), ["old"]);
    assert_eq!(
        ids(&|it| it.producer_id_filters.push(new.producer.id)),
        ["new"]
    );
    assert_eq!(ids(&|it| it.duration_filter = 999), ["old"]);
    assert_eq!(
        ids(&|it| it.transactional_id_pattern = Some("n.w|ol".into())),
        ["new"]
    );

    let misspelt = ask(&|it| it.state_filters = vec!["ONGOING".into()]);
    assert_eq!(misspelt.unknown_state_filters, ["ONGOING".into()]);
    assert_eq!(misspelt.transaction_states, []);
    let malformed = ask(&|it| it.transactional_id_pattern = Some("a)(b".into()));
    assert_eq!(malformed.error_code, ErrorCode::INVALID_REGULAR_EXPRESSION);
}

#[test]
fn each_log_directory_lists_its_partitions_with_their_sizes() {
    let sim = Sim::new(&[("log.dirs", "/one,/two"), ("metadata.log.dir", "/meta")]);
    sim.create_topic("t", 2, &[]);
    sim.produce_values(("t", 1), &["a", "b"]);
    let stored = sim.fetch(("t", 1), 0, Isolation::ReadUncommitted).records;
    let size = stored.into_received().len();
    let describe = |topics| -> Vec<String> {
        let results = sim.call(5, DescribeLogDirsRequest { topics }).results;
        let show = |result: &DescribeLogDirsResult| {
            let partitions = result.topics.iter().flat_map(|it| &it.partitions);
            let sizes = partitions.map(|it| (it.partition_index, it.partition_size));
            format!("{} {:?}", result.log_dir, sizes.collect::<Vec<_>>())
        };
        results.iter().map(show).collect()
    };
    let second = format!("/two [(1, {size})]");
    assert_eq!(describe(None), ["/one [(0, 0)]", &second]);
    let some = DescribableLogDirTopic {
        topic: "t".into(),
        partitions: vec![1, 7],
    };
    assert_eq!(describe(Some(vec![some])), ["/one []", &second]);
}
