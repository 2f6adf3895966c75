//! Where new partitions go.

use std::collections::BTreeSet;

use super::*;
use crate::protocol::messages::create_partitions::CreatePartitionsTopic;

/// Broker 1 is in the first rack, and so on.
fn in_racks(racks: &str) -> ActiveController {
    let mut controller = cluster(&[]);
    for (id, rack) in (1..).zip(racks.chars()) {
        controller.start_with(id, |it| it.rack = Some(rack.to_string().into()));
    }
    controller
}

fn place(controller: &mut ActiveController, count: i32, factor: i16) -> Vec<Vec<i32>> {
    let name = format!("t{}", controller.end_offset());
    let topic = controller.try_create(topic(&name, count, factor)).unwrap();
    topic
        .partitions
        .iter()
        .map(|it| it.replicas.clone())
        .collect()
}

#[test]
fn replicas_are_spread_over_racks_and_leaders_over_brokers() {
    for (racks, factor) in [
        ("aaa", 3),
        ("aaaaa", 2),
        ("aabb", 2),
        ("aabb", 3),
        ("aabbcc", 3),
        ("abbb", 2),
    ] {
        let placed = place(&mut in_racks(racks), 60, factor);
        let rack_count = BTreeSet::from_iter(racks.bytes()).len();
        for replicas in &placed {
            let used = replicas.iter().map(|id| racks.as_bytes()[*id as usize - 1]);
            assert_eq!(
                BTreeSet::from_iter(used).len(),
                rack_count.min(factor as usize)
            );
            assert_eq!(BTreeSet::from_iter(replicas).len(), factor as usize);
        }
        for id in 1..=racks.len() as i32 {
            assert_eq!(
                placed.iter().filter(|it| it[0] == id).count(),
                60 / racks.len(),
                "{racks}"
            );
            let held = placed.iter().filter(|it| it.contains(&id)).count();
            let share = 60 * factor as usize / racks.len();
            assert!(
                racks == "abbb" || held.abs_diff(share) <= 1,
                "{racks}: {id} has {held}"
            );
        }
    }
}

#[test]
fn the_partitions_of_one_leader_fail_over_to_all_others() {
    let placed = place(&mut cluster(&[1, 2, 3, 4]), 200, 3);
    let successions = BTreeSet::from_iter(placed.iter().map(|it| (it[0], it[1])));
    assert_eq!(successions.len(), 4 * 3);
}

#[test]
fn topics_of_one_partition_do_not_all_start_at_one_broker() {
    let mut controller = cluster(&[1, 2, 3]);
    let leaders = BTreeSet::from_iter((0..30).map(|_| place(&mut controller, 1, 1)[0][0]));
    assert_eq!(leaders.len(), 3);
}

#[test]
fn a_fenced_broker_is_the_last_resort_and_starts_outside_the_isr() {
    let mut controller = cluster(&[1, 2, 3]);
    controller.kill(3);
    assert!(!place(&mut controller, 10, 2).concat().contains(&3));
    let created = controller.try_create(topic("t", 10, 3)).unwrap();
    assert!(
        (created.partitions.iter()).all(|it| it.replicas[2] == 3 && it.isr == it.replicas[..2])
    );
}

#[test]
fn a_broker_that_stops_or_is_cordoned_gets_no_replica() {
    let mut controller = cluster(&[1, 2, 3]);
    controller.create(&[2], &[]);
    controller.beat_with(2, |it| it.want_shut_down = true);
    controller.beat_with(3, |it| it.cordoned_log_dirs = Some(vec![directory(3)]));
    assert_eq!(place(&mut controller, 4, 1).concat(), [1; 4]);
    let by_hand = controller.try_create(assigned("u", &[&[1, 3]]));
    assert_eq!(code_of(&by_hand), ErrorCode::INVALID_REPLICA_ASSIGNMENT);
    controller.beat_with(3, |it| it.cordoned_log_dirs = Some(Vec::new()));
    assert!(place(&mut controller, 1, 2)[0].contains(&3));
}

#[test]
fn what_cannot_be_placed_is_refused_with_its_cause() {
    let mut controller = cluster(&[1, 2]);
    controller.kill(2);
    for (topic, expected) in [
        (
            topic("t", 1, 3),
            "FACTOR: a replication factor of 3 needs more brokers than the 2",
        ),
        (
            topic("t", 1, 0),
            "FACTOR: the replication factor must be 1 or more",
        ),
        (
            assigned("t", &[&[1, 3]]),
            "ASSIGNMENT: the assignment names node 3, which is not",
        ),
        (
            assigned("t", &[&[1, 1]]),
            "ASSIGNMENT: the assignment names node 1 twice",
        ),
        (
            assigned("t", &[&[2]]),
            "ASSIGNMENT: all of the brokers [2] are fenced",
        ),
        (
            assigned("t", &[&[1], &[1, 2]]),
            "ASSIGNMENT: one partition is to have 2 replicas",
        ),
    ] {
        let refusal = controller.try_create(topic).unwrap_err().to_string();
        assert!(refusal.contains(expected), "{refusal}");
    }
    controller.kill(1);
    let refusal = controller.try_create(topic("t", 1, 1)).unwrap_err();
    assert_eq!(
        refusal,
        ErrorCode::INVALID_REPLICATION_FACTOR.because("all brokers are fenced")
    );
}

#[test]
fn the_controllers_default_gives_the_replication_factor_and_new_partitions_keep_it() {
    let mut controller = ActiveController::new(&[("default.replication.factor", "2")], Vec::new());
    (1..=3).for_each(|id| controller.start(id));
    controller.try_create(topic("t", -1, -1)).unwrap();
    let outcomes = controller.ask(CreatePartitions {
        topics: vec![CreatePartitionsTopic {
            name: "t".into(),
            count: 3,
            assignments: None,
        }],
        validate_only: false,
        disk_room: Ok(()),
    });
    assert_eq!(outcomes, Ok(vec![Ok(())]));
    let image = controller.image();
    let partitions = image.topic("t").unwrap().partitions.iter();
    assert_eq!(
        Vec::from_iter(partitions.map(|it| it.replicas.len())),
        [2; 3]
    );
}
