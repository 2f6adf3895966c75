//! The controller alone, with a log in memory.

use std::ops::Range;
use std::sync::Arc;

use crate::config::Config;
use crate::controller::*;
use crate::coordinator::runtime::{Effect, Records, Written};
use crate::events::Events;
use crate::metadata::records::{PartitionChangeRecord, TopicRecord};
use crate::metadata::{MetadataImage, Record, Resource, Topic, feature};
use crate::protocol::messages::create_partitions::CreatePartitionsTopic;
use crate::protocol::messages::create_topics::{
    CreatableReplicaAssignment, CreatableTopic, CreatableTopicConfig,
};
use crate::record::Batch;
use crate::types::{Answer, ErrorCode, LeaderEpoch, Offset, TopicId, code_of};
use crate::types::{ApiError, ApiResult, Handle, Machine, Reply, Timestamp};

const NOW: Timestamp = Timestamp(1_700_000_000_000);

/// A controller, and the log that its effects have written.
struct Bench {
    controller: Controller,
    log: Vec<Batch>,
    snapshots: usize,
}

impl Bench {
    fn new() -> Self {
        Self::start(&[], Vec::new())
    }

    fn start(settings: &[(&str, &str)], log: Vec<Batch>) -> Self {
        let config = Arc::new(Config::from_pairs(settings).unwrap());
        let mut controller = MetadataShard::empty(config, fastrand::Rng::with_seed(1));
        log.iter()
            .for_each(|batch| controller.replay(batch).unwrap());
        controller.finish_replay(NOW).unwrap();
        let mut bench = Self {
            controller: Controller::start(controller, Events::default(), NOW),
            log,
            snapshots: 0,
        };
        bench.commit();
        bench
    }

    fn restart(&self) -> Self {
        Self::start(&[], self.log.clone())
    }

    fn send<M>(&mut self, message: M) -> Answer<<Controller as Handle<M>>::Output>
    where
        Controller: Handle<M>,
    {
        let (reply, answer) = Reply::channel(ErrorCode::UNKNOWN_SERVER_ERROR);
        self.controller.handle(message, reply, NOW);
        answer
    }

    fn append(&mut self, mut batch: Batch) {
        let last = self.log.last();
        batch.header.base_offset = last.map_or(Offset(0), |last| last.header.next_offset());
        self.log.push(batch);
    }

    fn commit(&mut self) {
        while self.end_next_write(Ok(())) {}
    }

    /// Returns whether there was one.
    fn end_next_write(&mut self, outcome: ApiResult<()>) -> bool {
        while let Some(effect) = self.controller.next_effect() {
            match effect {
                Effect::Other(ControllerEffect::Publish(publish)) => {
                    self.snapshots += usize::from(publish.needs_snapshot)
                }
                Effect::Other(ControllerEffect::Probe(_)) => panic!("no broker registers"),
                Effect::Write(shard, sequence, write) => {
                    if let (Records::Append(append), Ok(())) = (write.records, &outcome) {
                        self.append(append.batch);
                    }
                    self.send(Written {
                        shard,
                        sequence,
                        outcome,
                    });
                    return true;
                }
                Effect::Load(..) => panic!("the controller is loaded at start-up"),
            }
        }
        false
    }

    fn image(&self) -> Arc<MetadataImage> {
        self.controller.shard(0).unwrap().image()
    }

    /// Sends a message about one item, and commits what follows from it.
    fn ask<M, T>(&mut self, message: M) -> ApiResult<T>
    where
        Controller: Handle<M, Output = Vec<ApiResult<T>>>,
    {
        let mut answer = self.send(message);
        self.commit();
        answer.peek().expect("an answer")?.remove(0)
    }

    fn create(&mut self, topic: CreatableTopic) -> ApiResult<Arc<Topic>> {
        self.ask(create(topic))
    }

    fn alter(&mut self, kind: i8, name: &str, key: &str, edit: Edit) -> ErrorCode {
        let alterations = vec![Alteration {
            resource: Resource::new(kind, name),
            replaces_all: false,
            edits: vec![(key.into(), edit)],
        }];
        code_of(&self.ask(AlterConfigs {
            alterations,
            validate_only: false,
        }))
    }

    fn topic(&self, name: &str) -> Arc<Topic> {
        self.image().topic(name).unwrap().clone()
    }

    fn allocate(&mut self) -> Range<i64> {
        let mut answer = self.send(AllocateProducerIds(None));
        self.commit();
        answer.peek().unwrap().unwrap()
    }
}

fn create(topic: CreatableTopic) -> CreateTopics {
    CreateTopics {
        topics: vec![topic],
        validate_only: false,
        disk_room: Ok(()),
    }
}

fn topic(name: &str, num_partitions: i32, replication_factor: i16) -> CreatableTopic {
    CreatableTopic {
        name: name.into(),
        num_partitions,
        replication_factor,
        ..CreatableTopic::default()
    }
}

fn with_setting(name: &str, key: &str, value: &str) -> CreatableTopic {
    let configs = vec![CreatableTopicConfig {
        name: key.into(),
        value: Some(value.into()),
    }];
    CreatableTopic {
        configs,
        ..topic(name, 1, 1)
    }
}

fn assigned(partition_index: i32, brokers: &[i32]) -> CreatableTopic {
    let assignments = vec![CreatableReplicaAssignment {
        partition_index,
        broker_ids: brokers.into(),
    }];
    CreatableTopic {
        assignments,
        ..topic("assigned", -1, -1)
    }
}

fn set(value: &str) -> Edit {
    Edit::Set(value.into())
}

#[test]
fn an_empty_log_is_bootstrapped_once() {
    let bench = Bench::new();
    let image = bench.image();
    assert_eq!(image.feature_level(feature::METADATA), 33);
    assert_eq!(image.feature_level(feature::TRANSACTIONS), 2);
    assert_eq!(bench.restart().log, bench.log);
}

#[test]
fn a_restart_finds_the_same_image() {
    let mut bench = Bench::new();
    bench
        .create(with_setting("kept", "retention.ms", "5"))
        .unwrap();
    let id = bench.create(topic("again", 3, 1)).unwrap().id;
    bench.ask(DeleteTopics(vec![id])).unwrap();
    assert_ne!(bench.create(topic("again", 2, -1)).unwrap().id, id);
    assert_eq!(bench.allocate(), 0..1000);

    let mut restarted = bench.restart();
    assert_eq!(restarted.image(), bench.image());
    assert_eq!(restarted.topic("kept").config.retention_ms, 5);
    assert_eq!(restarted.allocate(), 1000..2000);
}

#[test]
fn bad_topics_get_kafkas_errors_and_write_nothing() {
    let mut bench = Bench::new();
    bench.create(topic("a.b", 1, 1)).unwrap();
    let log = bench.log.clone();
    let cases = [
        (topic("a.b", 1, 1), ErrorCode::TOPIC_ALREADY_EXISTS),
        (topic("a_b", 1, 1), ErrorCode::INVALID_TOPIC_EXCEPTION),
        (topic("../t", 1, 1), ErrorCode::INVALID_TOPIC_EXCEPTION),
        (topic("..", 1, 1), ErrorCode::INVALID_TOPIC_EXCEPTION),
        (
            topic(&"t".repeat(250), 1, 1),
            ErrorCode::INVALID_TOPIC_EXCEPTION,
        ),
        (
            topic("__cluster_metadata", 1, 1),
            ErrorCode::INVALID_REQUEST,
        ),
        (topic("t", 0, 1), ErrorCode::INVALID_PARTITIONS),
        (topic("t", i32::MIN, 1), ErrorCode::INVALID_PARTITIONS),
        (topic("t", i32::MAX, 1), ErrorCode::POLICY_VIOLATION),
        (topic("t", 1, 0), ErrorCode::INVALID_REPLICATION_FACTOR),
        (topic("t", 1, 3), ErrorCode::INVALID_REPLICATION_FACTOR),
        (
            with_setting("t", "colour", "red"),
            ErrorCode::INVALID_CONFIG,
        ),
        (
            with_setting("t", "segment.bytes", "5"),
            ErrorCode::INVALID_CONFIG,
        ),
        (
            with_setting("t", "compression.type", "GZIP"),
            ErrorCode::INVALID_CONFIG,
        ),
        (
            with_setting("t", "remote.storage.enable", "true"),
            ErrorCode::INVALID_CONFIG,
        ),
        (assigned(1, &[1]), ErrorCode::INVALID_REPLICA_ASSIGNMENT),
        (assigned(0, &[]), ErrorCode::INVALID_REPLICA_ASSIGNMENT),
        (assigned(0, &[1, 1]), ErrorCode::INVALID_REPLICA_ASSIGNMENT),
        (assigned(0, &[2]), ErrorCode::INVALID_REPLICA_ASSIGNMENT),
    ];
    for (topic, expected) in cases {
        assert_eq!(code_of(&bench.create(topic.clone())), expected, "{topic:?}");
    }
    assert_eq!(bench.log, log);
    assert_eq!(
        bench.create(assigned(0, &[1])).unwrap().partition_count(),
        1
    );
}

#[test]
fn validation_changes_nothing() {
    let mut bench = Bench::new();
    let (image, log) = (bench.image(), bench.log.clone());
    let request = CreateTopics {
        validate_only: true,
        ..create(topic("t", 4, 1))
    };
    assert_eq!(bench.ask(request).unwrap().partition_count(), 4);
    assert_eq!((bench.image(), bench.log), (image, log));
}

#[test]
fn answers_wait_for_what_they_tell_of() {
    let mut bench = Bench::new();
    let mut first = bench.send(create(topic("t", 1, 1)));
    let mut rival = bench.send(create(topic("t", 1, 1)));
    let mut later = [
        bench.send(AllocateProducerIds(None)),
        bench.send(AllocateProducerIds(None)),
    ];
    assert!(first.peek().is_none() && rival.peek().is_none());

    bench.end_next_write(Ok(()));
    assert!(first.peek().unwrap().unwrap()[0].is_ok());
    assert_eq!(
        code_of(&rival.peek().unwrap().unwrap()[0]),
        ErrorCode::TOPIC_ALREADY_EXISTS
    );
    assert!(later[0].peek().is_none());

    bench.commit();
    assert_eq!(later[1].peek(), Some(Ok(1000..2000)));
}

#[test]
fn a_failed_write_fails_every_later_request() {
    let mut bench = Bench::new();
    let failure = ApiError::from(ErrorCode::KAFKA_STORAGE_ERROR);
    let in_flight = bench.send(AllocateProducerIds(None));
    let queued = bench.send(AllocateProducerIds(None));
    bench.end_next_write(Err(failure.clone()));
    for mut answer in [in_flight, queued, bench.send(AllocateProducerIds(None))] {
        assert_eq!(answer.peek(), Some(Err(failure.clone())));
    }
}

#[test]
fn a_write_that_times_out_may_yet_take_effect() {
    let mut bench = Bench::new();
    let mut answers = vec![bench.send(create(topic("late", 1, 1)))];
    let deadline = bench.controller.next_deadline().unwrap();
    bench.controller.on_deadline(deadline);
    answers.push(bench.send(create(topic("refused", 1, 1))));
    for mut answer in answers {
        assert_eq!(
            code_of(&answer.peek().unwrap()),
            ErrorCode::REQUEST_TIMED_OUT
        );
    }
    bench.commit();
    let image = bench.restart().image();
    assert!(image.topic("late").is_some() && image.topic("refused").is_none());
}

#[test]
fn topics_only_grow_and_the_brokers_own_stay_as_they_are() {
    let mut bench = Bench::new();
    bench.create(topic("t", 2, 1)).unwrap();
    let offsets = bench.create(topic("__consumer_offsets", 2, 1)).unwrap();
    let mut grow = |name: &str, count| {
        let topics = vec![CreatePartitionsTopic {
            name: name.into(),
            count,
            assignments: None,
        }];
        code_of(&bench.ask(CreatePartitions {
            topics,
            validate_only: false,
            disk_room: Ok(()),
        }))
    };
    assert_eq!(grow("t", 2), ErrorCode::INVALID_PARTITIONS);
    assert_eq!(grow("t", i32::MAX), ErrorCode::POLICY_VIOLATION);
    assert_eq!(grow("u", 3), ErrorCode::UNKNOWN_TOPIC_OR_PARTITION);
    assert_eq!(grow("__consumer_offsets", 3), ErrorCode::INVALID_REQUEST);
    assert_eq!(grow("t", 5), ErrorCode::NONE);
    assert_eq!(bench.restart().topic("t").partition_count(), 5);
    assert_eq!(
        code_of(&bench.ask(DeleteTopics(vec![offsets.id]))),
        ErrorCode::INVALID_REQUEST
    );
}

#[test]
fn a_topic_takes_the_strongest_value_that_is_set() {
    let mut bench = Bench::start(&[("log.retention.hours", "1")], Vec::new());
    bench.create(topic("t", 1, 1)).unwrap();
    let layers = [
        (Resource::BROKER, "", "log.retention.ms", 30),
        (Resource::BROKER, "1", "log.retention.ms", 20),
        (Resource::TOPIC, "t", "retention.ms", 10),
    ];
    for (kind, name, key, value) in layers {
        assert_eq!(
            bench.alter(kind, name, key, set(&value.to_string())),
            ErrorCode::NONE
        );
        assert_eq!(bench.topic("t").config.retention_ms, value);
    }
    for (kind, name, key, value) in layers.into_iter().rev() {
        assert_eq!(bench.topic("t").config.retention_ms, value);
        assert_eq!(bench.alter(kind, name, key, Edit::Delete), ErrorCode::NONE);
    }
    assert_eq!(bench.topic("t").config.retention_ms, 3_600_000);
}

#[test]
fn lists_are_edited_from_their_default() {
    let mut bench = Bench::new();
    bench.create(topic("t", 1, 1)).unwrap();
    let mut edit = |edit| {
        assert_eq!(
            bench.alter(Resource::TOPIC, "t", "cleanup.policy", edit),
            ErrorCode::NONE
        );
        bench.topic("t").overrides["cleanup.policy"].to_string()
    };
    assert_eq!(
        edit(Edit::Append("compact,delete".into())),
        "delete,compact"
    );
    assert_eq!(edit(Edit::Subtract("delete".into())), "compact");
}

#[test]
fn bad_alterations_are_refused() {
    let mut bench = Bench::new();
    bench.create(topic("t", 1, 1)).unwrap();
    let (topic, broker) = (Resource::TOPIC, Resource::BROKER);
    let cases = [
        (
            topic,
            "t",
            "retention.ms",
            set("soon"),
            ErrorCode::INVALID_CONFIG,
        ),
        (
            topic,
            "t",
            "retention.ms",
            Edit::Append("1".into()),
            ErrorCode::INVALID_CONFIG,
        ),
        (
            topic,
            "u",
            "retention.ms",
            set("1"),
            ErrorCode::UNKNOWN_TOPIC_OR_PARTITION,
        ),
        (
            broker,
            "2",
            "log.retention.ms",
            set("1"),
            ErrorCode::INVALID_REQUEST,
        ),
        (
            broker,
            "1",
            "log.retention.hours",
            set("1"),
            ErrorCode::INVALID_REQUEST,
        ),
        (
            broker,
            "1",
            "log.segment.bytes",
            set("1"),
            ErrorCode::INVALID_REQUEST,
        ),
        (
            broker,
            "",
            "klamm.durability",
            set("process"),
            ErrorCode::INVALID_REQUEST,
        ),
        (
            broker,
            "",
            "min.insync.replicas",
            Edit::Delete,
            ErrorCode::INVALID_CONFIG,
        ),
    ];
    for (kind, name, key, edit, expected) in cases {
        assert_eq!(
            bench.alter(kind, name, key, edit),
            expected,
            "{name}: {key}"
        );
    }
}

#[test]
fn a_change_leaves_other_topics_shared() {
    let mut bench = Bench::new();
    let untouched = bench.create(topic("a", 1, 1)).unwrap();
    bench.create(topic("b", 1, 1)).unwrap();
    bench.alter(Resource::TOPIC, "b", "retention.ms", set("1"));
    assert!(Arc::ptr_eq(&untouched, &bench.topic("a")));
}

#[test]
fn leaderless_partitions_are_taken_over_in_a_new_epoch() {
    let mut bench = Bench::new();
    let resignation = Record::PartitionChange(PartitionChangeRecord {
        topic_id: bench.create(topic("t", 2, 1)).unwrap().id,
        partition_id: 1,
        leader: -1,
        isr: Some(Vec::new()),
        ..PartitionChangeRecord::default()
    });
    bench.append(Record::batch(&[resignation], NOW));
    let taken_over = bench.restart();
    assert_eq!(
        Vec::from_iter(
            taken_over
                .topic("t")
                .partitions
                .iter()
                .map(|it| it.leader_epoch)
        ),
        [LeaderEpoch(0), LeaderEpoch(2)]
    );
    assert_eq!(taken_over.restart().log, taken_over.log);
}

#[test]
fn a_transaction_that_kafka_left_open_is_aborted() {
    let mut bench = Bench::new();
    let begin = Record::Foreign(vec![1, 23, 0, 0].into());
    let half_made = Record::Topic(TopicRecord {
        name: "t".into(),
        topic_id: TopicId::METADATA,
    });
    bench.append(Record::batch(&[begin, half_made], NOW));
    let mut bench = bench.restart();
    let id = bench.create(topic("t", 1, 1)).unwrap().id;
    assert_eq!(bench.restart().topic("t").id, id);
}

#[test]
fn a_snapshot_is_due_each_time_the_log_has_grown_enough() {
    let limit = [("metadata.log.max.record.bytes.between.snapshots", "1000")];
    let mut bench = Bench::start(&limit, Vec::new());
    while bench
        .log
        .iter()
        .map(|batch| batch.header.size_bytes)
        .sum::<usize>()
        < 3500
    {
        bench.allocate();
    }
    assert_eq!(bench.snapshots, 3);
}
