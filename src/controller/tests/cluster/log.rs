//! What the log holds, and what a controller makes of the log that it takes over.

use super::*;
use crate::broker::Broker;
use crate::metadata::Record;
use crate::metadata::records::{BrokerRegistrationChangeRecord, ClearElrRecord};
use crate::sim::Sim;

#[test]
fn a_controller_that_is_not_active_refuses_and_writes_nothing() {
    let mut controller = cluster(&[1]);
    let (heartbeat, asker) = (controller.heartbeat(1), Some((1, controller.epoch(1))));
    let mut waiting = controller.send(AllocateProducerIds(asker));
    controller.ask(Deactivate).unwrap();
    assert_eq!(waiting.peek(), Some(Err(ErrorCode::NOT_CONTROLLER.into())));
    let end = controller.end_offset();
    assert_eq!(
        code_of(&controller.ask(BrokerHeartbeat(heartbeat))),
        ErrorCode::NOT_CONTROLLER
    );
    controller.advance(2 * SESSION_MS);
    assert_eq!(controller.end_offset(), end);
}

#[test]
fn the_log_and_a_snapshot_both_give_the_controllers_image() {
    for (level, has_elr) in [(7, 0), (17, 0), (feature::METADATA_LEVEL, 1)] {
        let levels = [
            (feature::METADATA, level),
            (feature::ELIGIBLE_LEADERS, has_elr),
        ];
        let mut controller = cluster_at(&levels, &[1, 2, 3]);
        controller.create(&[1, 2], &[TWO_IN_SYNC]);
        controller.try_create(topic("u", 5, 3)).unwrap();
        controller
            .ask(AllocateProducerIds(Some((1, controller.epoch(1)))))
            .unwrap();
        controller.beat_with(3, |it| it.cordoned_log_dirs = Some(vec![directory(3)]));
        controller.kill(2);
        controller.beat_with(1, |it| it.want_shut_down = true);
        assert_eq!(
            controller.replayed(),
            [controller.image(), controller.image()]
        );

        // After the frame's version come the record's type and version.
        let mut newest = std::collections::BTreeMap::new();
        for batch in &controller.log {
            for record in batch.decompress(usize::MAX).unwrap().records() {
                let value = record.unwrap().value.unwrap();
                let version = newest.entry(value[1]).or_insert(0);
                *version = value[2].max(*version);
            }
        }
        let expected = match level {
            7 => [1, 0, 0, 1],
            17 => [3, 1, 0, 1],
            _ => [3, 1, 2, 3],
        };
        assert_eq!([0, 3, 5, 17].map(|kind| newest[&kind]), expected);
    }
}

#[test]
fn a_change_of_over_8_mib_takes_several_batches() {
    let value = "x".repeat(30_000);
    let record = Resource::new(Resource::BROKER, "").record("key".into(), Some(value.into()));
    let batches = Record::batches(&vec![record; 300], crate::types::Timestamp(0));
    let counts = Vec::from_iter(batches.iter().map(|it| it.header.record_count));
    assert_eq!((counts.len(), counts.iter().sum()), (2, 300));
    assert!(batches.iter().all(|it| it.header.size_bytes <= 8 << 20));
}

#[test]
fn a_successor_finishes_the_elections_of_a_fencing_that_was_cut_short() {
    let mut controller = cluster(&[1, 2]);
    controller.create(&[1, 2], &[]);
    controller.append(&[Record::BrokerChange(BrokerRegistrationChangeRecord {
        broker_id: 1,
        broker_epoch: controller.epoch(1),
        fenced: 1,
        ..Default::default()
    })]);
    assert_eq!(controller.state(), state(2, &[2], &[]));
}

#[test]
fn kafkas_clearing_of_eligible_leaders_raises_the_partition_epoch_where_there_were_any() {
    let mut controller = cluster(&[1, 2]);
    controller.create(&[1, 2], &[TWO_IN_SYNC]);
    controller.kill(2);
    for _ in 0..2 {
        controller.append(&[Record::ClearElr(ClearElrRecord::default())]);
        assert_eq!(controller.state(), state(1, &[1], &[]));
        assert_eq!(controller.partition().partition_epoch, 2);
    }
}

#[test]
fn a_lone_brokers_partitions_come_back_cleanly_when_it_registers() {
    let lone = Sim::new(&[]);
    lone.create_topic("t", 1, &[]);
    let broker = lone.broker.clone();
    let used = lone.run(broker.ask_controller(AllocateProducerIds(None)));
    lone.advance(10);
    let image = lone.broker.metadata();
    let mut controller = cluster(&[]);
    let no_op = Record::Foreign(vec![1, 20, 0, 0].into());
    let stand_ins = vec![no_op; image.offset.0 as usize + 1];
    controller.log = Record::batches(&stand_ins, controller.now);
    controller.activate(MetadataImage::clone(&image), Vec::new());
    controller.start(2);
    assert_eq!(controller.state(), state(-1, &[], &[1]));
    controller.start(1);
    assert_eq!(controller.state(), state(1, &[1], &[]));
    assert!(!controller.partition().is_recovering());
    let block = controller.ask(AllocateProducerIds(Some((2, controller.epoch(2)))));
    assert!(block.unwrap().start >= used.unwrap().end);
}
