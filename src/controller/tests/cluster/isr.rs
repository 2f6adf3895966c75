//! AlterPartition.

use super::*;
use crate::types::LeaderEpoch;

#[test]
fn a_proposal_raises_the_partition_epoch_alone() {
    let mut controller = cluster(&[1, 2, 3]);
    controller.create(&[1, 2, 3], &[]);
    let result = controller.propose_with(&[1, 3], |_| {});
    assert_eq!(
        (result.isr, result.leader_epoch, result.partition_epoch),
        (vec![1, 3], LeaderEpoch(0), 1)
    );
    let in_version_2 = controller.propose_with(&[], |it| it.new_isr = vec![1, 3, 2]);
    assert_eq!(
        (in_version_2.isr, in_version_2.partition_epoch),
        (vec![1, 3, 2], 2)
    );
    assert_eq!(
        controller.propose_with(&[1, 3, 2], |_| {}).partition_epoch,
        2
    );
}

#[test]
fn a_bad_proposal_gets_kafkas_error_and_changes_nothing() {
    type Edit = fn(&mut AlterPartitionData);
    let cases: [(&[i32], Edit, ErrorCode); 13] = [
        (
            &[2],
            |it| it.partition_index = 1,
            ErrorCode::UNKNOWN_TOPIC_OR_PARTITION,
        ),
        (
            &[2],
            |it| it.partition_index = -1,
            ErrorCode::UNKNOWN_TOPIC_OR_PARTITION,
        ),
        (&[2], |it| it.leader_epoch.0 += 1, ErrorCode::NOT_CONTROLLER),
        (
            &[2],
            |it| it.partition_epoch += 1,
            ErrorCode::NOT_CONTROLLER,
        ),
        (
            &[2],
            |it| it.leader_epoch.0 -= 1,
            ErrorCode::FENCED_LEADER_EPOCH,
        ),
        (
            &[2],
            |it| it.partition_epoch -= 1,
            ErrorCode::INVALID_UPDATE_VERSION,
        ),
        (&[3], |_| {}, ErrorCode::INVALID_REQUEST),
        (&[2, 4], |_| {}, ErrorCode::INVALID_REQUEST),
        (&[2, 2], |_| {}, ErrorCode::INVALID_REQUEST),
        (
            &[2],
            |it| it.leader_recovery_state = 1,
            ErrorCode::INVALID_REQUEST,
        ),
        (
            &[2],
            |it| it.leader_recovery_state = 2,
            ErrorCode::INVALID_REQUEST,
        ),
        (&[2, 3, 1], |_| {}, ErrorCode::INELIGIBLE_REPLICA),
        (
            &[2, 3],
            |it| it.new_isr_with_epochs[1].broker_epoch -= 1,
            ErrorCode::INELIGIBLE_REPLICA,
        ),
    ];
    let mut controller = cluster(&[1, 2, 3, 4]);
    controller.create(&[1, 2, 3], &[]);
    controller.kill(1);
    let before = controller.partition();
    for (index, (isr, edit, expected)) in cases.into_iter().enumerate() {
        assert_eq!(
            controller.propose_with(isr, edit).error_code,
            expected,
            "case {index}"
        );
        assert_eq!(controller.partition(), before);
    }
}
