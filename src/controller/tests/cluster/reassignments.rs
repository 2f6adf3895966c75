//! Moving a partition's replicas.

use super::*;
use crate::protocol::messages::alter_partition_reassignments::*;
use crate::types::LeaderEpoch;

fn alter(
    controller: &mut ActiveController,
    replicas: Option<&[i32]>,
    may_resize: bool,
) -> ErrorCode {
    let partitions = vec![ReassignablePartition {
        partition_index: 0,
        replicas: replicas.map(Vec::from),
    }];
    let name = "t".into();
    let outcomes = controller.ask(AlterPartitionReassignments {
        topics: vec![ReassignableTopic { name, partitions }],
        allows_replication_factor_change: may_resize,
    });
    code_of(&outcomes.unwrap()[0])
}

fn reassign(controller: &mut ActiveController, replicas: &[i32]) {
    assert_eq!(alter(controller, Some(replicas), true), ErrorCode::NONE);
}

fn cancel(controller: &mut ActiveController) -> ErrorCode {
    alter(controller, None, true)
}

/// The replicas, those being added and those being removed.
fn listed(controller: &mut ActiveController) -> Option<[Vec<i32>; 3]> {
    let mut topics = controller.ask(ListPartitionReassignments(None)).unwrap();
    let it = topics.pop()?.partitions.remove(0);
    Some([it.replicas, it.adding_replicas, it.removing_replicas])
}

#[test]
fn a_move_ends_when_the_new_replicas_are_in_sync_and_may_bring_a_new_leader() {
    let mut controller = cluster(&[1, 2, 3, 4]);
    controller.create(&[1, 2], &[]);
    reassign(&mut controller, &[4, 3]);
    controller.fail_over();
    assert_eq!(controller.propose(&[1, 2, 3]), ErrorCode::NONE);
    assert_eq!(
        listed(&mut controller),
        Some([vec![4, 3, 1, 2], vec![3, 4], vec![1, 2]])
    );
    assert_eq!(
        controller.propose(&[1, 2, 3, 4]),
        ErrorCode::NEW_LEADER_ELECTED
    );
    assert_eq!(
        (controller.state(), listed(&mut controller)),
        (state(4, &[3, 4], &[]), None)
    );
    assert_eq!(controller.partition().directories, [4, 3].map(directory));
}

#[test]
fn a_replica_is_dropped_only_when_all_that_stay_are_in_sync() {
    let mut controller = cluster(&[1, 2, 3]);
    controller.create(&[1, 2, 3], &[]);
    controller.propose(&[1, 3]);
    reassign(&mut controller, &[1, 2]);
    assert_eq!(
        listed(&mut controller),
        Some([vec![1, 2, 3], vec![], vec![3]])
    );
    // The new epoch fences the replica that is gone.
    assert_eq!(
        controller.propose_with(&[1, 3, 2], |_| {}).leader_epoch,
        LeaderEpoch(1)
    );
    assert_eq!(controller.state(), state(1, &[1, 2], &[]));
}

#[test]
fn a_new_order_takes_effect_at_once_and_keeps_the_leader() {
    let mut controller = cluster(&[1, 2]);
    controller.create(&[1, 2], &[]);
    reassign(&mut controller, &[2, 1]);
    let it = controller.partition();
    assert_eq!(
        (&it.replicas[..], it.leader, listed(&mut controller)),
        (&[2, 1][..], 1, None)
    );
}

#[test]
fn a_second_target_replaces_the_first() {
    let mut controller = cluster(&[1, 2, 3, 4]);
    controller.create(&[1, 2], &[]);
    reassign(&mut controller, &[3, 2]);
    reassign(&mut controller, &[1, 4]);
    assert_eq!(
        listed(&mut controller),
        Some([vec![1, 4, 2, 3], vec![4], vec![2, 3]])
    );
    controller.propose(&[1, 2, 4]);
    assert_eq!(controller.partition().replicas, [1, 4]);
}

#[test]
fn a_move_can_be_cancelled_unless_that_loses_records() {
    let mut controller = cluster(&[1, 2, 3]);
    controller.create(&[1], &[]);
    assert_eq!(
        cancel(&mut controller),
        ErrorCode::NO_REASSIGNMENT_IN_PROGRESS
    );
    reassign(&mut controller, &[2, 3]);
    controller.propose(&[1, 2]);
    assert_eq!(cancel(&mut controller), ErrorCode::NONE);
    assert_eq!(
        (controller.state(), listed(&mut controller)),
        (state(1, &[1], &[]), None)
    );

    reassign(&mut controller, &[2, 3]);
    controller.propose(&[1, 2]);
    controller.start(1);
    assert_eq!(
        cancel(&mut controller),
        ErrorCode::INVALID_REPLICA_ASSIGNMENT
    );
    controller.set(Resource::new(Resource::TOPIC, "t"), UNCLEAN);
    assert_eq!(cancel(&mut controller), ErrorCode::NONE);
    assert_eq!(controller.state(), state(1, &[1], &[]));
    assert!(controller.partition().is_recovering());
}

#[test]
fn a_bad_target_is_refused() {
    let mut controller = cluster(&[1, 2]);
    controller.create(&[1], &[]);
    for target in [&[][..], &[9], &[2, 2]] {
        assert_eq!(
            alter(&mut controller, Some(target), true),
            ErrorCode::INVALID_REPLICA_ASSIGNMENT
        );
    }
    assert_eq!(
        alter(&mut controller, Some(&[1, 2]), false),
        ErrorCode::INVALID_REPLICATION_FACTOR
    );
    assert_eq!(listed(&mut controller), None);
}
