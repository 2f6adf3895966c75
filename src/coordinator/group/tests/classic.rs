use super::Do::*;
use super::{Do, play, play_with};

const TWO_MEMBERS: &[(Do, &str)] = &[
    (Join("a"), "a leads 1 by range"),
    (Sync("a"), "a gets a1"),
    (Join("b"), ""),
    (Beat("a"), "a REBALANCE_IN_PROGRESS"),
    (Join("a"), "b follows in 2; a leads 2 by range"),
    (Sync("b"), ""),
    (Sync("a"), "b gets b2; a gets a2"),
];

fn with_two_members(script: &[(Do, &str)]) {
    play(&[TWO_MEMBERS, script].concat());
}

#[test]
fn leaving_rebalances_and_the_last_one_empties_the_group() {
    with_two_members(&[
        (List, "classic Stable"),
        (Leave("a"), "a ok"),
        (Leave("a"), "a UNKNOWN_MEMBER_ID"),
        (Sync("b"), "b REBALANCE_IN_PROGRESS"),
        (Join("b"), "b leads 3 by range"),
        (DeleteGroup, "NON_EMPTY_GROUP"),
        (Leave("b"), "b ok"),
        (Restart, ""),
        (List, "classic Empty"),
        (DeleteGroup, "ok"),
        (Restart, ""),
        (DeleteGroup, "GROUP_ID_NOT_FOUND"),
    ]);
}

#[test]
fn a_restart_takes_no_rebalance_but_sessions_still_end() {
    with_two_members(&[
        (WaitSeconds(9), ""),
        (Restart, ""),
        (WaitSeconds(9), ""),
        (Beat("a"), "a ok"),
        (Sync("a"), "a gets a2"),
        (WaitSeconds(1), ""),
        (Beat("b"), "b UNKNOWN_MEMBER_ID"),
        (Beat("a"), "a REBALANCE_IN_PROGRESS"),
    ]);
}

#[test]
fn only_the_leader_or_new_metadata_makes_a_rejoin_rebalance() {
    with_two_members(&[
        (Join("b"), "b follows in 2"),
        (JoinAt(3, "b", &["sticky", "range"]), ""),
        (JoinAt(3, "c", &["sticky"]), "c INCONSISTENT_GROUP_PROTOCOL"),
        (
            JoinAt(3, "a", &["sticky"]),
            "b follows in 3; a leads 3 by sticky",
        ),
    ]);
}

#[test]
fn a_member_that_beats_but_does_not_rejoin_is_left_behind() {
    with_two_members(&[
        (Join("a"), ""),
        (WaitSeconds(9), ""),
        (Beat("b"), "b REBALANCE_IN_PROGRESS"),
        (WaitSeconds(9), ""),
        (Commit("b", 1), "b ok"),
        (WaitSeconds(9), ""),
        (Beat("b"), "b REBALANCE_IN_PROGRESS"),
        (WaitSeconds(3), "a leads 3 by range"),
        (Commit("b", 2), "b UNKNOWN_MEMBER_ID"),
        (Commit("a", 2), "a REBALANCE_IN_PROGRESS"),
    ]);
}

#[test]
fn followers_do_not_wait_for_a_dead_leader() {
    play(&[
        (Join("a"), "a leads 1 by range"),
        (Join("b"), ""),
        (Join("a"), "b follows in 2; a leads 2 by range"),
        (Sync("b"), ""),
        (WaitSeconds(10), "b REBALANCE_IN_PROGRESS"),
        (Join("b"), "b leads 3 by range"),
    ]);
}

#[test]
fn a_promised_id_holds_up_a_rebalance_for_one_session() {
    play(&[
        (JoinAt(9, "a", &["range"]), "a MEMBER_ID_REQUIRED"),
        (JoinAt(9, "b", &["range"]), "b MEMBER_ID_REQUIRED"),
        (JoinAt(9, "a", &["range"]), ""),
        (WaitSeconds(10), "a leads 1 by range"),
        (JoinAt(9, "b", &["range"]), "b UNKNOWN_MEMBER_ID"),
    ]);
}

#[test]
fn a_new_group_waits_for_more_members() {
    let script = [
        (Join("a"), ""),
        (WaitSeconds(2), ""),
        (Join("b"), ""),
        (WaitSeconds(2), ""),
        (WaitSeconds(1), "a leads 1 by range; b follows in 1"),
    ];
    play_with(&[("group.initial.rebalance.delay.ms", "3000")], &script);
}

#[test]
fn a_static_member_returns_without_a_rebalance_and_fences_its_past() {
    play(&[
        (Join("a/i"), "a/i leads 1 by range"),
        (Sync("a/i"), "a/i gets i1"),
        (JoinAt(9, "b/i", &["range"]), "b/i still leads 1"),
        (Restart, ""),
        (Beat("a/i"), "a/i FENCED_INSTANCE_ID"),
        (Sync("b/i"), "b/i gets i1"),
        (JoinAt(5, "c/i", &["range"]), "c/i follows in 1"),
        (Commit("b/i", 1), "b/i FENCED_INSTANCE_ID"),
        (JoinAt(9, "d/i", &["sticky"]), "d/i leads 2 by sticky"),
    ]);
}

#[test]
fn an_assignment_is_handed_out_only_once_durable() {
    play(&[
        (Join("a"), "a leads 1 by range"),
        (Stall, ""),
        (Sync("a"), ""),
        (List, ""),
        (Flush, "a gets a1; classic Stable"),
    ]);
}

#[test]
fn limits_refuse_clearly() {
    let full = [
        (Join("a"), "a leads 1 by range"),
        (Join("b"), "b GROUP_MAX_SIZE_REACHED"),
        (Beat("a"), "a ok"),
    ];
    play_with(&[("group.max.size", "1")], &full);
    play_with(&[("socket.request.max.bytes", "20")], &full);
    let too_large = [(Commit("", 1), "INVALID_COMMIT_OFFSET_SIZE")];
    play_with(&[("message.max.bytes", "50")], &too_large);
    let too_short = [(Join("a"), "a INVALID_SESSION_TIMEOUT")];
    play_with(&[("group.min.session.timeout.ms", "20000")], &too_short);
    let no_more = [
        (Join("a"), "a POLICY_VIOLATION"),
        (Subscribe("b", "t"), "b POLICY_VIOLATION"),
        (Commit("", 1), "POLICY_VIOLATION"),
        (List, "0 groups"),
    ];
    play_with(&[("klamm.max.groups", "0")], &no_more);
}
