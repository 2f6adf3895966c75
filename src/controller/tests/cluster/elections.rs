//! Who leads, with and without eligible leader replicas (KIP-966).

use super::*;
use crate::protocol::messages::assign_replicas_to_dirs::*;
use crate::protocol::messages::elect_leaders::TopicPartitions;
use crate::types::LeaderEpoch;

const BALANCE_MS: i64 = 300_000;

/// Broker 3 misses records, and then 2 and 1 die.
fn offline() -> ActiveController {
    let mut controller = cluster(&[1, 2, 3]);
    controller.create(&[1, 2, 3], &[TWO_IN_SYNC]);
    for (id, expected) in [
        (3, state(1, &[1, 2], &[])),
        (2, state(1, &[1], &[2])),
        (1, state(-1, &[], &[1, 2])),
    ] {
        controller.kill(id);
        assert_eq!(controller.state(), expected);
    }
    controller
}

fn elect(controller: &mut ActiveController, election: Election) -> ErrorCode {
    let topics = Some(vec![TopicPartitions {
        topic: "t".into(),
        partitions: vec![0],
    }]);
    code_of(&controller.ask(ElectLeaders { election, topics }).unwrap()[0].1[0].1)
}

#[test]
fn only_a_new_leader_begins_a_leader_epoch() {
    let mut controller = cluster(&[1, 2, 3]);
    controller.create(&[1, 3, 2], &[]);
    for (id, leader, epochs) in [(2, 1, (0, 1)), (1, 3, (1, 2))] {
        controller.kill(id);
        let it = controller.partition();
        assert_eq!(
            (it.leader, (it.leader_epoch.0, it.partition_epoch)),
            (leader, epochs)
        );
    }
}

#[test]
fn an_eligible_replica_leads_and_one_that_missed_records_does_not() {
    let mut controller = offline();
    controller.start_after_clean_stop(3);
    assert_eq!(controller.state(), state(-1, &[], &[1, 2]));
    controller.start_after_clean_stop(2);
    assert_eq!(controller.state(), state(2, &[2], &[1]));
    assert!(!controller.partition().is_recovering());
    controller.propose(&[2, 3]);
    assert_eq!(controller.state(), state(2, &[2, 3], &[]));
}

#[test]
fn after_a_crash_of_all_eligible_replicas_the_last_leader_recovers() {
    let mut controller = offline();
    controller.start(2);
    assert_eq!(controller.state(), state(-1, &[], &[1]));
    controller.fail_over();
    controller.start(1);
    assert_eq!(controller.state(), state(1, &[1], &[]));
    assert!(controller.partition().is_recovering());
    assert_eq!(controller.partition().last_known_elr, None);
    controller.propose(&[1]);
    assert!(!controller.partition().is_recovering());
}

#[test]
fn the_last_leader_waits_for_an_eligible_replica_that_may_have_more() {
    let mut controller = offline();
    controller.start(1);
    assert_eq!(controller.state(), state(-1, &[], &[2]));
    controller.start(2);
    assert_eq!(controller.state(), state(1, &[1], &[]));
}

#[test]
fn a_lower_minimum_isr_ends_eligibility_once_the_watermark_can_move() {
    let lower = |it: &mut ActiveController| {
        it.set(Resource::new(Resource::TOPIC, "t"), (TWO_IN_SYNC.0, "1"))
    };
    let mut controller = offline();
    lower(&mut controller);
    assert_eq!(controller.state(), state(-1, &[], &[1, 2]));
    controller.start_after_clean_stop(2);
    assert_eq!(controller.state(), state(2, &[2], &[]));

    let mut controller = offline();
    controller.start_after_clean_stop(2);
    lower(&mut controller);
    assert_eq!(controller.state(), state(2, &[2], &[]));
}

#[test]
fn without_eligible_leaders_the_last_replica_stays_in_the_isr() {
    for (level, epoch) in [(11, 3), (22, 2)] {
        let mut controller = cluster_at(&[(feature::METADATA, level)], &[1, 2]);
        controller.create(&[1, 2], &[TWO_IN_SYNC]);
        controller.kill(2);
        controller.kill(1);
        controller.start(2);
        assert_eq!(controller.state(), state(-1, &[1], &[]));
        controller.start(1);
        assert_eq!(controller.state(), state(1, &[1], &[]));
        // The brokers of old levels need a new epoch when the ISR shrinks.
        assert_eq!(controller.partition().leader_epoch, LeaderEpoch(epoch));
    }
}

#[test]
fn an_unclean_election_needs_the_setting_or_an_administrator() {
    type Allow = fn(&mut ActiveController) -> ErrorCode;
    let by_setting: Allow = |it| it.set(Resource::new(Resource::TOPIC, "t"), UNCLEAN);
    let by_default: Allow = |it| it.set(Resource::new(Resource::BROKER, ""), UNCLEAN);
    for allow in [by_setting, by_default, |it| elect(it, Election::Unclean)] {
        let mut controller = offline();
        let refusal = elect(&mut controller, Election::Unclean);
        assert_eq!(refusal, ErrorCode::ELIGIBLE_LEADERS_NOT_AVAILABLE);
        controller.start(3);
        assert_eq!(allow(&mut controller), ErrorCode::NONE);
        assert_eq!(controller.state(), state(3, &[3], &[]));
        assert!(controller.partition().is_recovering());
        assert_eq!(
            elect(&mut controller, Election::Unclean),
            ErrorCode::ELECTION_NOT_NEEDED
        );
    }
}

#[test]
fn the_preferred_leader_is_elected_only_once_it_is_in_sync() {
    let mut controller = cluster(&[1, 2]);
    controller.create(&[1, 2], &[UNCLEAN]);
    controller.start(1);
    let refusal = elect(&mut controller, Election::Preferred);
    assert_eq!(refusal, ErrorCode::PREFERRED_LEADER_NOT_AVAILABLE);
    controller.propose(&[2, 1]);
    let (election, topics) = (Election::Preferred, None);
    let outcomes = controller.ask(ElectLeaders { election, topics });
    assert_eq!(outcomes, Ok(vec![("t".into(), vec![(0, Ok(()))])]));
    assert_eq!(controller.state(), state(1, &[2, 1], &[]));
}

#[test]
fn preferred_leaders_come_back_by_themselves_unless_that_is_switched_off() {
    for (is_on, leader) in [("true", 1), ("false", 2)] {
        let settings = [
            ("auto.leader.rebalance.enable", is_on),
            ("broker.session.timeout.ms", "1000000"),
        ];
        let mut controller = ActiveController::new(&settings, Vec::new());
        controller.start(1);
        controller.start(2);
        controller.create(&[1, 2], &[]);
        controller.start(1);
        controller.propose(&[2, 1]);
        controller.advance(BALANCE_MS - 1);
        assert_eq!(controller.partition().leader, 2);
        controller.advance(1);
        assert_eq!(controller.partition().leader, leader);
    }
}

fn assign(controller: &mut ActiveController, broker_id: i32, id: Uuid) -> ErrorCode {
    let topics = vec![TopicData {
        topic_id: controller.partition().topic_id,
        partitions: vec![PartitionData { partition_index: 0 }],
    }];
    let results = controller.ask(AssignReplicasToDirs(AssignReplicasToDirsRequest {
        broker_id,
        broker_epoch: controller.epoch(broker_id),
        directories: vec![DirectoryData { id, topics }],
    }));
    results.unwrap()[0].topics[0].partitions[0].error_code
}

#[test]
fn a_replica_whose_directory_fails_leads_no_more() {
    let mut controller = cluster(&[2, 3]);
    controller.start_with(1, |it| it.log_dirs.push(directory(9)));
    controller.create(&[1, 2], &[]);
    assert_eq!(
        controller.partition().directories,
        [Uuid::UNASSIGNED_DIRECTORY, directory(2)]
    );
    assert_eq!(
        assign(&mut controller, 3, directory(3)),
        ErrorCode::NOT_LEADER_OR_FOLLOWER
    );
    assign(&mut controller, 1, directory(9));
    assert_eq!(controller.state(), state(1, &[1, 2], &[]));
    controller.beat_with(1, |it| it.offline_log_dirs = vec![directory(9)]);
    assert_eq!(controller.image().brokers[&1].log_dirs, [directory(1)]);
    assert_eq!(controller.state(), state(2, &[2], &[]));
    assign(&mut controller, 2, Uuid::LOST_DIRECTORY);
    assert_eq!(controller.state(), state(-1, &[], &[2]));
    assign(&mut controller, 2, directory(2));
    assert_eq!(controller.state(), state(2, &[2], &[]));
}
