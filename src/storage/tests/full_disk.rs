//! What frees space gets through on a full disk, and the rest gets an error.

use super::bad_disk::creation_of;
use crate::broker::Broker;
use crate::coordinator::group::tests::offset_requests::{commit, stable_offset};
use crate::protocol::messages::delete_records::*;
use crate::protocol::messages::incremental_alter_configs::*;
use crate::protocol::messages::metadata::*;
use crate::record::BatchBuilder;
use crate::sim::Sim;
use crate::sim::client::{At, batch_of, init_request};
use crate::types::{ErrorCode, Offset, Producer};

const BIG: At<'_> = ("big", 0);
const OTHER: At<'_> = ("other", 0);
const RETENTION_CHECK_MS: i64 = 1000;

fn try_produce(sim: &Sim, at: At<'_>, size_bytes: usize) -> Result<Offset, ErrorCode> {
    let value = "x".repeat(size_bytes);
    sim.produce(at, &batch_of(BatchBuilder::new(sim.now()), &[&value]))
}

/// Not a byte is free, and a client has just asked for a topic that does not exist.
fn start_full(durability: &str) -> Sim {
    let sim = Sim::new(&[
        ("klamm.durability", durability),
        ("log.initial.task.delay.ms", "0"),
        ("log.retention.check.interval.ms", "1000"),
    ]);
    sim.create_topic("big", 1, &[]);
    sim.create_topic("other", 1, &[]);
    (0..20).for_each(|_| _ = try_produce(&sim, BIG, 5000).unwrap());
    sim.advance(0);
    sim.file_system.limit_free_space(0);
    assert_eq!(
        try_produce(&sim, BIG, 1),
        Err(ErrorCode::KAFKA_STORAGE_ERROR)
    );

    let topics = vec![MetadataRequestTopic {
        name: Some("wanted".into()),
        ..Default::default()
    }];
    let request = MetadataRequest {
        topics: Some(topics),
        allow_auto_topic_creation: true,
        ..Default::default()
    };
    let code = sim.call(12, request).topics[0].error_code;
    assert_eq!(code, ErrorCode::UNKNOWN_TOPIC_OR_PARTITION);
    sim
}

fn shorten_retention(sim: &Sim) {
    let configs = vec![AlterableConfig {
        name: "retention.ms".into(),
        config_operation: 0,
        value: Some("1".into()),
    }];
    let request = IncrementalAlterConfigsRequest {
        resources: vec![AlterConfigsResource {
            resource_type: 2,
            resource_name: "big".into(),
            configs,
        }],
        validate_only: false,
    };
    assert_eq!(
        sim.call(1, request).responses[0].error_code,
        ErrorCode::NONE
    );
}

fn delete_records(sim: &Sim) {
    let partitions = vec![DeleteRecordsPartition {
        partition_index: 0,
        offset: Offset(-1),
    }];
    let name = "big".into();
    let request = DeleteRecordsRequest {
        topics: vec![DeleteRecordsTopic { name, partitions }],
        ..Default::default()
    };
    let code = sim.call(2, request).topics[0].partitions[0].error_code;
    assert_eq!(code, ErrorCode::NONE);
}

const WAYS_TO_FREE: [fn(&Sim); 3] = [
    |sim| sim.delete_topic("big"),
    shorten_retention,
    delete_records,
];

#[test]
fn every_way_to_free_space_gets_through() {
    for (way, free) in WAYS_TO_FREE.iter().enumerate() {
        for (durability, restarts) in [("sync", false), ("process", false), ("sync", true)] {
            let mut sim = start_full(durability);
            if restarts {
                sim.crash();
            }
            free(&sim);
            sim.advance(2 * RETENTION_CHECK_MS);
            let written = try_produce(&sim, OTHER, 50_000);
            assert_eq!(
                written,
                Ok(Offset(0)),
                "way {way}, {durability}, {restarts}"
            );
            sim.create_topic("wanted", 1, &[]);
        }
    }
}

#[test]
fn records_do_not_take_the_room_that_was_made_for_deleting() {
    let sim = start_full("sync");
    sim.init_producer(None, Producer::NONE).unwrap();
    assert_eq!(
        try_produce(&sim, OTHER, 1),
        Err(ErrorCode::KAFKA_STORAGE_ERROR)
    );
    sim.delete_topic("big");
    assert_eq!(try_produce(&sim, OTHER, 1), Ok(Offset(0)));
}

#[test]
fn what_needs_space_gets_an_error() {
    let sim = start_full("sync");
    let created = sim.call(7, creation_of("new")).topics.remove(0);
    assert_eq!(created.error_code, ErrorCode::KAFKA_STORAGE_ERROR);
    assert!(created.error_message.unwrap().contains("/data"));
    let exists = sim.call(7, creation_of("big")).topics[0].error_code;
    assert_eq!(exists, ErrorCode::TOPIC_ALREADY_EXISTS);
    let init = sim.call(5, init_request(Some("tx"), Producer::NONE));
    assert_eq!(init.error_code, ErrorCode::COORDINATOR_NOT_AVAILABLE);
}

/// The disk has room when the topic is accepted, and none by the time of its last partitions.
fn start_with_unopened_partitions() -> Sim {
    let sim = start_full("sync");
    sim.file_system.limit_free_space(20_000);
    sim.create_topic("wide", 300, &[]);
    let refused = try_produce(&sim, ("wide", 299), 1);
    assert_eq!(refused, Err(ErrorCode::KAFKA_STORAGE_ERROR));
    sim
}

#[test]
fn a_partition_that_found_no_room_opens_once_there_is_some() {
    let sim = start_with_unopened_partitions();
    sim.delete_topic("big");
    sim.advance(2000);
    assert_eq!(try_produce(&sim, ("wide", 299), 1), Ok(Offset(0)));
}

#[test]
fn a_partition_that_found_no_room_can_be_deleted() {
    let sim = start_with_unopened_partitions();
    sim.advance(1000);
    sim.delete_topic("wide");
    sim.delete_topic("big");
    sim.advance(2000);
    let partitions = sim.broker.environment().store().partitions();
    assert!(
        partitions.iter().all(|it| &*it.topic != "wide"),
        "{partitions:?}"
    );
}

#[test]
fn a_group_is_not_left_waiting_for_space() {
    let sim = Sim::new(&[("offsets.topic.num.partitions", "1")]);
    sim.create_topic("a", 1, &[]);
    assert_eq!(commit(&sim, 9, &[("a", 0)], 1), [ErrorCode::NONE]);
    sim.file_system.limit_free_space(0);
    let before = sim.now();
    assert_eq!(
        commit(&sim, 9, &[("a", 0)], 2),
        [ErrorCode::COORDINATOR_NOT_AVAILABLE]
    );
    assert_eq!(sim.now() - before, 5000);
    sim.file_system.limit_free_space(1 << 20);
    sim.advance(1000);
    assert_eq!(commit(&sim, 9, &[("a", 0)], 3), [ErrorCode::NONE]);
    assert_eq!(stable_offset(&sim), Ok(3));
}
