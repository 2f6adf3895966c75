//! How transactions end: commits, aborts, fences, timeouts, retries and crashes.

use crate::broker::Broker;
use crate::coordinator::transaction::record;
use crate::partition::Append;
use crate::protocol::messages::add_offsets_to_txn::AddOffsetsToTxnRequest;
use crate::protocol::messages::write_txn_markers::*;
use crate::sim::Sim;
use crate::sim::client::{At, TIMEOUT_MS, Writer, batches, init_request};
use crate::types::TxnProtocol::{V1, V2};
use crate::types::TxnResult::{Abort, Commit};
use crate::types::{
    ErrorCode, Isolation, Offset, Producer, ProducerEpoch, TopicPartition, TxnProtocol, internal,
};

const A: At<'_> = ("a", 0);
const ALL: [At<'_>; 3] = [A, ("a", 1), ("b", 0)];
const NOTHING: [&str; 0] = [];

fn start_with(seed: u64, settings: &[(&str, &str)], protocol: TxnProtocol) -> (Sim, Writer) {
    let sim = Sim::with_seed(seed, settings);
    sim.create_topic("a", 2, &[]);
    sim.create_topic("b", 1, &[]);
    let writer = sim.writer("tx", protocol);
    (sim, writer)
}

fn start(protocol: TxnProtocol) -> (Sim, Writer) {
    start_with(0, &[], protocol)
}

fn time_out(sim: &Sim) {
    sim.advance(i64::from(TIMEOUT_MS) + 1);
}

#[test]
fn a_transaction_takes_effect_in_all_its_partitions_or_none() {
    for protocol in [V1, V2] {
        let (sim, mut writer) = start(protocol);
        for (value, result) in [("one", Commit), ("two", Abort), ("three", Commit)] {
            for at in ALL {
                writer.write(&sim, at, value).unwrap();
                assert!(!sim.read_committed(at).contains(&value.into()));
            }
            writer.end(&sim, result).unwrap();
        }
        for at in ALL {
            assert_eq!(sim.read_committed(at), ["one", "three"]);
            let everything = sim.read_from(at, 0, Isolation::ReadUncommitted);
            assert_eq!(everything, ["one", "two", "three"]);
        }
    }
}

#[test]
fn a_batch_outside_a_transaction_is_refused() {
    let (sim, mut writer) = start(V1);
    let refusals = |writer: &Writer, at| {
        [10, 11].map(|it| {
            sim.produce_at(it, writer.produce_request(&sim, at, "late"))
                .error_code
        })
    };
    let expected = [
        ErrorCode::INVALID_TXN_STATE,
        ErrorCode::TRANSACTION_ABORTABLE,
    ];
    writer.write(&sim, A, "early").unwrap();
    assert_eq!(refusals(&writer, ("b", 0)), expected);
    writer.end(&sim, Abort).unwrap();
    sim.advance(0);
    assert_eq!(refusals(&writer, A), expected);
    assert!(ALL.into_iter().all(|at| sim.is_stable(at)));

    let mut writer = sim.writer("tx", V2);
    writer.write(&sim, A, "early").unwrap();
    let mut late = writer.clone();
    writer.end(&sim, Abort).unwrap();
    sim.advance(0);
    assert_eq!(
        late.write(&sim, A, "late"),
        Err(ErrorCode::INVALID_PRODUCER_EPOCH)
    );
    assert!(sim.is_stable(A));
}

#[test]
fn a_write_that_races_an_abort_never_hangs_its_partition() {
    for seed in 0..200 {
        let (sim, writer) = start_with(seed, &[], V1);
        assert_eq!(writer.add_at(&sim, 3, A), ErrorCode::NONE);
        let write = sim.send(10, writer.produce_request(&sim, A, "racing"));
        let end = sim.send(3, writer.end_request(Abort));
        sim.wait(write);
        sim.wait(end);
        assert!(sim.is_stable(A), "seed {seed}");
        assert_eq!(sim.read_committed(A), NOTHING, "seed {seed}");
    }
}

#[test]
fn a_delayed_end_txn_reaches_the_next_transaction_only_under_v1() {
    for (protocol, is_touched) in [(V1, true), (V2, false)] {
        let (sim, mut writer) = start(protocol);
        writer.write(&sim, A, "first").unwrap();
        let mut delayed = writer.clone();
        writer.end(&sim, Commit).unwrap();
        writer.write(&sim, A, "second").unwrap();
        assert_eq!(delayed.end(&sim, Commit).is_ok(), is_touched);
        assert_eq!(sim.read_committed(A).len(), 1 + usize::from(is_touched));
    }
}

#[test]
fn a_fenced_producer_cannot_pass_for_a_retry_of_its_successors_v1_end() {
    for result in [Commit, Abort] {
        let (mut sim, mut fenced) = start(V2);
        let mut successor = sim.writer("tx", V1);
        successor.write(&sim, A, "the successor's").unwrap();
        successor.end(&sim, result).unwrap();
        for _ in 0..2 {
            assert_eq!(fenced.end(&sim, result), Err(ErrorCode::PRODUCER_FENCED));
            sim.crash();
        }
    }
}

#[test]
fn a_producer_that_timed_out_is_refused_and_can_recover() {
    for (protocol, level) in [(V1, "1"), (V1, "2"), (V2, "1"), (V2, "2")] {
        let (sim, mut writer) = start_with(0, &[("klamm.transaction.version", level)], protocol);
        writer.write(&sim, A, "stalled").unwrap();
        time_out(&sim);
        for at in [A, ("b", 0)] {
            let late = sim.produce_at(
                writer.version(11, 12),
                writer.produce_request(&sim, at, "late"),
            );
            assert_eq!(late.error_code, ErrorCode::INVALID_PRODUCER_EPOCH);
        }
        assert_eq!(writer.end(&sim, Commit), Err(ErrorCode::PRODUCER_FENCED));
        writer.recover(&sim).unwrap();
        writer.write(&sim, A, "recovered").unwrap();
        writer.end(&sim, Commit).unwrap();
        assert_eq!(sim.read_committed(A), ["recovered"]);
    }
}

/// A late copy of a V1 marker would abort a part of the producer's next transaction.
#[test]
fn a_v2_transaction_times_out_under_v2_whatever_the_broker_offers() {
    let (sim, mut writer) = start_with(0, &[("klamm.transaction.version", "1")], V2);
    writer.write(&sim, A, "stalled").unwrap();
    time_out(&sim);
    let log = sim.fetch((internal::TRANSACTIONS, 0), 0, Isolation::ReadUncommitted);
    let stored = batches(&log)
        .into_iter()
        .flat_map(|it| record::decode(&it).unwrap());
    let prepared = stored
        .filter_map(|it| it.1)
        .filter(|it| it.prepared().is_some());
    assert_eq!(Vec::from_iter(prepared.map(|it| it.protocol)), [V2]);
}

#[test]
fn a_timeout_is_still_known_for_one_after_a_restart() {
    let (mut sim, mut writer) = start(V2);
    writer.write(&sim, A, "stalled").unwrap();
    time_out(&sim);
    sim.crash();
    assert_eq!(writer.end(&sim, Commit), Err(ErrorCode::PRODUCER_FENCED));
    assert_eq!(writer.recover(&sim), Ok(()));
}

#[test]
fn a_repeated_commit_succeeds_even_after_a_restart() {
    for protocol in [V1, V2] {
        let (mut sim, mut writer) = start(protocol);
        writer.write(&sim, A, "before").unwrap();
        sim.cut_power();
        writer.write(&sim, A, "after").unwrap();
        let retry = writer.clone();
        writer.end(&sim, Commit).unwrap();
        for _ in 0..2 {
            let mut repeated = retry.clone();
            assert_eq!(repeated.end(&sim, Commit), Ok(()));
            assert_eq!(repeated.producer, writer.producer);
            assert_eq!(
                retry.clone().end(&sim, Abort),
                Err(ErrorCode::INVALID_TXN_STATE)
            );
            sim.cut_power();
        }
        assert_eq!(sim.read_committed(A), ["before", "after"]);
    }
}

#[test]
fn only_v2_may_abort_with_no_transaction_open() {
    let (sim, mut writer) = start(V1);
    assert_eq!(writer.end(&sim, Abort), Err(ErrorCode::INVALID_TXN_STATE));
    writer.protocol = V2;
    assert_eq!(writer.end(&sim, Commit), Err(ErrorCode::INVALID_TXN_STATE));
    assert_eq!(writer.end(&sim, Abort), Ok(()));
    assert_eq!(writer.producer.epoch, ProducerEpoch(1));
}

/// Counting up to the last epoch would take too long, so its record is put into the log.
fn start_at_last_epoch(level: &str, protocol: TxnProtocol) -> (Sim, Writer) {
    let (mut sim, mut writer) = start_with(0, &[("klamm.transaction.version", level)], protocol);
    let log = (internal::TRANSACTIONS, 0);
    let first = batches(&sim.fetch(log, 0, Isolation::ReadUncommitted)).remove(0);
    let data = first.decompress(usize::MAX).unwrap();
    let record = data.records().next().unwrap().unwrap();
    let mut value = record.value.unwrap().to_vec();
    // The version and the producer id come before the epoch.
    value[10..12].copy_from_slice(&ProducerEpoch::LAST.0.to_be_bytes());
    let mut builder = crate::record::BatchBuilder::new(sim.now());
    builder.push(record.key, Some(&value));
    let id = sim
        .broker
        .metadata()
        .partition_id(&TopicPartition::new(log.0, log.1));
    (sim.broker).ask_partition(
        id.unwrap(),
        Append::of_coordinator(builder.finish(), crate::types::LeaderEpoch(0)),
    );
    sim.advance(0);
    sim.crash();
    writer.producer.epoch = ProducerEpoch::LAST;
    (sim, writer)
}

#[test]
fn a_producer_whose_epochs_run_out_gets_a_new_id() {
    type Bump = fn(&Sim, &mut Writer);
    let commit: Bump = |sim, writer| writer.end(sim, Commit).unwrap();
    let abort: Bump = |sim, writer| writer.end(sim, Abort).unwrap();
    let own_bump: Bump = |sim, writer| writer.recover(sim).unwrap();
    let timeout: Bump = |sim, writer| {
        time_out(sim);
        writer.recover(sim).unwrap();
    };
    let rival: Bump = |sim, writer| *writer = sim.writer("tx", writer.protocol);
    let mut cases = vec![("2", V2, commit, true), ("2", V2, abort, true)];
    for (level, protocol) in [("1", V1), ("2", V1), ("2", V2)] {
        let ways = [(own_bump, true), (timeout, true), (rival, false)];
        cases.extend(ways.map(|(bump, is_retried)| (level, protocol, bump, is_retried)));
    }
    for (index, (level, protocol, bump, is_retried)) in cases.into_iter().enumerate() {
        let (sim, mut writer) = start_at_last_epoch(level, protocol);
        writer.write(&sim, A, "old").unwrap();
        let mut old = writer.clone();
        bump(&sim, &mut writer);
        assert_ne!(writer.producer.id, old.producer.id, "case {index}");
        assert!(matches!(writer.producer.epoch.0, 0 | 1), "case {index}");
        if is_retried {
            bump(&sim, &mut old);
            assert_eq!(old.producer, writer.producer, "case {index}");
        }
        writer.write(&sim, A, "new").unwrap();
        writer.end(&sim, Commit).unwrap();
        assert_eq!(sim.read_committed(A).last().unwrap(), "new", "case {index}");
    }
}

#[test]
fn a_crash_at_any_step_of_a_commit_tears_nothing() {
    let modes = [
        ("sync", Sim::cut_power as fn(&mut Sim)),
        ("process", Sim::crash),
    ];
    for (protocol, (durability, fail)) in [V1, V2]
        .into_iter()
        .flat_map(|it| modes.map(|mode| (it, mode)))
    {
        for steps in 0..90 {
            let context = format!("{protocol:?}, {durability}, {steps} steps");
            let (mut sim, mut writer) =
                start_with(steps, &[("klamm.durability", durability)], protocol);
            for at in ALL {
                writer.write(&sim, at, "all or none").unwrap();
            }
            let mut answer = sim.send(writer.version(3, 5), writer.end_request(Commit));
            (0..steps).for_each(|_| _ = sim.step());
            let was_answered = answer.try_recv().is_ok();
            fail(&mut sim);

            let counts = ALL.map(|at| sim.read_committed(at).len());
            assert!(
                counts == [1; 3] || (counts == [0; 3] && !was_answered),
                "{context}"
            );
            assert_eq!(writer.end(&sim, Commit), Ok(()), "{context}");
            writer.write(&sim, A, "next").unwrap();
            fail(&mut sim);
            assert_eq!(sim.read_committed(A), ["all or none"], "{context}");
            assert!(sim.is_stable(ALL[1]) && sim.is_stable(ALL[2]), "{context}");
        }
    }
}

fn marker_request(
    producer: Producer,
    transaction_version: i8,
    coordinator_epoch: i32,
) -> WriteTxnMarkersRequest {
    let topics = vec![WritableTxnMarkerTopic {
        name: "a".into(),
        partition_indexes: vec![0, 7],
        ..Default::default()
    }];
    let markers = vec![WritableTxnMarker {
        producer_id: producer.id,
        producer_epoch: producer.epoch,
        transaction_result: true,
        topics,
        coordinator_epoch,
        transaction_version,
    }];
    WriteTxnMarkersRequest { markers }
}

#[test]
fn a_repeated_marker_succeeds_and_a_stale_one_closes_nothing() {
    let (sim, mut writer) = start(V2);
    let send = |request: WriteTxnMarkersRequest| {
        let results = sim
            .call(2, request)
            .markers
            .remove(0)
            .topics
            .remove(0)
            .partitions;
        assert_eq!(results[1].error_code, ErrorCode::UNKNOWN_TOPIC_OR_PARTITION);
        results[0].error_code
    };
    writer.write(&sim, A, "first").unwrap();
    writer.end(&sim, Commit).unwrap();
    sim.advance(0);
    let marker = marker_request(writer.producer, 2, 0);
    assert_eq!(send(marker.clone()), ErrorCode::NONE);
    let of_old_coordinator = marker_request(writer.producer, 2, -1);
    assert_eq!(
        send(of_old_coordinator),
        ErrorCode::TRANSACTION_COORDINATOR_FENCED
    );
    writer.write(&sim, A, "second").unwrap();
    assert_eq!(send(marker), ErrorCode::INVALID_PRODUCER_EPOCH);
    assert_eq!(sim.read_committed(A), ["first"]);
}

#[test]
fn a_commit_outlives_its_topic() {
    for is_created_again in [false, true] {
        let (sim, mut writer) = start(V1);
        writer.write(&sim, A, "lost with its topic").unwrap();
        writer.write(&sim, ("b", 0), "kept").unwrap();
        sim.delete_topic("a");
        if is_created_again {
            sim.create_topic("a", 1, &[]);
            writer.sequences.remove(&("a".into(), 0));
            assert_eq!(writer.write(&sim, A, "new"), Ok(Offset(0)));
        }
        writer.end(&sim, Commit).unwrap();
        writer.write(&sim, ("b", 0), "open").unwrap();
        assert_eq!(sim.read_committed(("b", 0)), ["kept"]);
        if is_created_again {
            assert_eq!(sim.read_committed(A), ["new"]);
        }
    }
}

#[test]
fn a_commit_completes_over_a_new_topic_that_it_never_wrote_to() {
    for protocol in [V1, V2] {
        let (sim, mut writer) = start(protocol);
        writer.write(&sim, A, "lost with its topic").unwrap();
        sim.delete_topic("a");
        sim.create_topic("a", 1, &[]);
        writer.end(&sim, Commit).unwrap();
        writer.sequences.clear();
        writer.write(&sim, A, "next").unwrap();
        writer.end(&sim, Commit).unwrap();
        assert_eq!(sim.read_committed(A), ["next"]);
    }
}

#[test]
fn a_fenced_producer_gets_the_error_that_its_version_knows() {
    let (sim, mut zombie) = start(V1);
    zombie.write(&sim, A, "fenced").unwrap();
    sim.writer("tx", V1);
    let expected = |version, fenced_since| match version >= fenced_since {
        true => ErrorCode::PRODUCER_FENCED,
        false => ErrorCode::INVALID_PRODUCER_EPOCH,
    };
    for version in 3..=13 {
        let mut request = zombie.produce_request(&sim, A, "late");
        request.topic_data[0].topic_id = sim.broker.metadata().topic(A.0).unwrap().id;
        let result = sim.produce_at(version, request);
        assert_eq!(result.error_code, ErrorCode::INVALID_PRODUCER_EPOCH);
    }
    for version in 3..=5 {
        let response = sim.call(version, init_request(Some("tx"), zombie.producer));
        assert_eq!(response.error_code, expected(version, 4));
    }
    for version in 0..=5 {
        let add_offsets = AddOffsetsToTxnRequest {
            transactional_id: zombie.id.clone(),
            producer_id: zombie.producer.id,
            producer_epoch: zombie.producer.epoch,
            group_id: "group".into(),
        };
        let codes = [
            zombie.add_at(&sim, version.min(3), A),
            sim.call(version.min(4), add_offsets).error_code,
            sim.call(version, zombie.end_request(Commit)).error_code,
        ];
        assert_eq!(codes, [expected(version, 2); 3]);
    }
    assert_eq!(sim.read_committed(A), NOTHING);
    assert!(sim.is_stable(A));
}

#[test]
fn a_timeout_above_the_maximum_is_refused() {
    let sim = Sim::new(&[("transaction.max.timeout.ms", "1000")]);
    let refused = sim.init_producer(Some("tx"), Producer::NONE);
    assert_eq!(refused, Err(ErrorCode::INVALID_TRANSACTION_TIMEOUT));
}

#[test]
fn with_no_wait_a_busy_id_answers_as_kafka_does() {
    let (sim, mut writer) = start_with(0, &[("klamm.transaction.wait.ms", "0")], V1);
    writer.write(&sim, A, "open").unwrap();
    let rival = || sim.init_producer(Some("tx"), Producer::NONE);
    assert_eq!(rival(), Err(ErrorCode::CONCURRENT_TRANSACTIONS));
    sim.advance(0);
    assert_eq!(rival().unwrap().epoch, ProducerEpoch(2));
}

#[test]
fn an_unused_id_expires_for_good() {
    let (mut sim, mut writer) = start_with(0, &[("transactional.id.expiration.ms", "5000")], V1);
    writer.write(&sim, A, "last").unwrap();
    sim.advance(9000);
    writer.end(&sim, Commit).unwrap();
    sim.advance(5001);
    for _ in 0..2 {
        assert_eq!(
            writer.write(&sim, A, "late"),
            Err(ErrorCode::INVALID_PRODUCER_ID_MAPPING)
        );
        sim.cut_power();
    }
    assert_ne!(sim.writer("tx", V1).producer.id, writer.producer.id);
}
