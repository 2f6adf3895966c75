use super::Do::*;
use super::{play, play_with};
use crate::types::ErrorCode;
use crate::types::TxnResult::{Abort, Commit as Committed};

#[test]
fn nobody_sees_an_offset_before_it_is_durable() {
    play(&[
        (Commit("", 1), "ok"),
        (Stall, ""),
        (Commit("", 2), ""),
        (Fetch, ""),
        (Commit("", 3), ""),
        (Flush, "ok; 2; ok"),
        (Stall, ""),
        (Commit("", 4), ""),
        (Restart, "COORDINATOR_NOT_AVAILABLE"),
        (Fetch, "3"),
    ]);
}

#[test]
fn a_marker_commits_or_drops_its_own_producers_offsets() {
    play(&[
        (TxnCommit(1, "", 4), "ok"),
        (TxnCommit(1, "", 5), "ok"),
        (TxnCommit(2, "", 6), "ok"),
        (Restart, ""),
        (Fetch, "none, 5 pending from 1, 6 pending from 2"),
        (End(1, Committed), "ended"),
        (Fetch, "5, 6 pending from 2"),
        (End(2, Abort), "ended"),
        (End(2, Committed), "ended"),
        (Restart, ""),
        (Fetch, "5"),
    ]);
}

#[test]
fn the_next_transactions_abort_spares_a_commit_that_is_still_being_written() {
    play(&[
        (TxnCommit(1, "", 5), "ok"),
        (Stall, ""),
        (End(1, Committed), ""),
        (TxnCommit(1, "", 6), ""),
        (Flush, "ended; ok"),
        (Fetch, "5, 6 pending from 1"),
        (End(1, Abort), "ended"),
        (Fetch, "5"),
    ]);
}

#[test]
fn the_later_record_wins_whenever_its_marker_comes() {
    play(&[
        (TxnCommit(1, "", 5), "ok"),
        (Commit("", 3), "ok"),
        (End(1, Committed), "ended"),
        (Fetch, "3"),
        (TxnCommit(1, "", 8), "ok"),
        (DeleteOffset, "ok"),
        (End(1, Committed), "ended"),
        (Restart, ""),
        (Fetch, "none"),
    ]);
}

#[test]
fn a_zombie_is_fenced_and_markers_apply_during_a_rebalance() {
    play(&[
        (Join("a/i"), "a/i leads 1 by range"),
        (TxnCommit(1, "a/i", 5), "a/i ok"),
        (Join("b"), ""),
        (End(1, Committed), "ended"),
        (WaitSeconds(9), ""),
        (Beat("a/i"), "a/i REBALANCE_IN_PROGRESS"),
        (WaitSeconds(9), ""),
        (Beat("a/i"), "a/i REBALANCE_IN_PROGRESS"),
        (WaitSeconds(9), ""),
        (Beat("a/i"), "a/i REBALANCE_IN_PROGRESS"),
        (WaitSeconds(3), "b leads 2 by range"),
        (TxnCommit(1, "a/i", 6), "a/i ILLEGAL_GENERATION"),
        (WaitSeconds(7), ""),
        (TxnCommit(1, "a/i", 6), "a/i UNKNOWN_MEMBER_ID"),
        (TxnCommit(2, "", 7), "ok"),
        (Fetch, "5, 7 pending from 2"),
    ]);
}

#[test]
fn what_the_partition_refuses_has_no_effect() {
    play(&[
        (TxnCommit(1, "", 5), "ok"),
        (Fail(ErrorCode::INVALID_PRODUCER_EPOCH), ""),
        (TxnCommit(1, "", 6), "INVALID_PRODUCER_EPOCH"),
        (Fail(ErrorCode::INVALID_PRODUCER_EPOCH), ""),
        (End(1, Committed), "INVALID_PRODUCER_EPOCH"),
        (Fetch, "none, 5 pending from 1"),
    ]);
}

#[test]
fn a_failed_write_ends_service_until_the_log_is_loaded_again() {
    play(&[
        (Commit("", 1), "ok"),
        (Fail(ErrorCode::KAFKA_STORAGE_ERROR), ""),
        (Commit("", 2), "COORDINATOR_NOT_AVAILABLE"),
        (Fetch, "COORDINATOR_NOT_AVAILABLE"),
        (End(1, Abort), "COORDINATOR_NOT_AVAILABLE"),
        (WaitSeconds(1), ""),
        (Fetch, "1"),
    ]);
}

#[test]
fn a_commit_that_times_out_may_yet_take_effect() {
    play(&[
        (Commit("", 1), "ok"),
        (Stall, ""),
        (Commit("", 2), ""),
        (WaitSeconds(4), ""),
        (WaitSeconds(1), "COORDINATOR_NOT_AVAILABLE"),
        (Fetch, "COORDINATOR_NOT_AVAILABLE"),
        (Commit("", 3), "COORDINATOR_NOT_AVAILABLE"),
        (Flush, ""),
        (Fetch, "2"),
    ]);
}

#[test]
fn offsets_go_with_their_topic() {
    play(&[
        (Commit("", 1), "ok"),
        (TxnCommit(1, "", 2), "ok"),
        (DeleteTopic("t"), ""),
        (Topic("t", 1), ""),
        (End(1, Committed), "ended"),
        (Fetch, "none"),
        (Commit("", 3), "ok"),
        (Stall, ""),
        (DeleteTopic("t"), ""),
        (Topic("t", 1), ""),
        (Restart, ""),
        (Fetch, "none"),
    ]);
}

#[test]
fn offsets_expire_once_no_member_and_no_transaction_needs_them() {
    let settings = [
        ("offsets.retention.minutes", "1"),
        ("offsets.retention.check.interval.ms", "1000"),
        ("group.consumer.session.timeout.ms", "100000"),
    ];
    let script = [
        (Subscribe("a", "t"), "a at 2 has [t0 t1 t2 t3]"),
        (Commit("a", 1), "a ok"),
        (DeleteOffset, "GROUP_SUBSCRIBED_TO_TOPIC"),
        (WaitSeconds(70), ""),
        (TxnCommit(1, "a", 2), "a ok"),
        (WaitSeconds(70), ""),
        (Fetch, "1, 2 pending from 1"),
        (End(1, Abort), "ended"),
        (WaitSeconds(1), ""),
        (Restart, ""),
        (List, "0 groups"),
        // A classic group's offsets age from when it became empty.
        (Commit("", 3), "ok"),
        (WaitSeconds(50), ""),
        (Join("b"), "b leads 1 by range"),
        (Leave("b"), "b ok"),
        (WaitSeconds(59), ""),
        (Fetch, "3"),
        (WaitSeconds(1), ""),
        (List, "0 groups"),
    ];
    play_with(&settings, &script);
}
