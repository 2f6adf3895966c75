use super::Do::*;
use super::{Do, play, play_with};

const REVOKING: &[(Do, &str)] = &[
    (Subscribe("a", "t"), "a at 2 has [t0 t1 t2 t3]"),
    (Subscribe("b", "t"), "b at 3 has []"),
    (Poll("a"), "a at 2 has [t0 t1]"),
];

fn while_revoking(script: &[(Do, &str)]) {
    play(&[REVOKING, script].concat());
}

#[test]
fn a_partition_moves_only_after_its_owner_lets_go_even_across_restarts() {
    while_revoking(&[
        (Restart, ""),
        (Poll("b"), "b at 3"),
        (Poll("a"), "a at 2"),
        (List, "consumer Reconciling"),
        (Own("a"), "a at 3"),
        (Poll("b"), "b at 3 has [t2 t3]"),
        (Restart, ""),
        (Poll("a"), "a at 3"),
        (List, "consumer Stable"),
        (PollAt("a", -1), "a at -1"),
        (List, "consumer Assigning"),
        (Restart, ""),
        (Poll("b"), "b at 4 has [t0 t1 t2 t3]"),
    ]);
}

#[test]
fn a_member_that_keeps_revoked_partitions_or_falls_silent_is_removed() {
    while_revoking(&[
        (WaitSeconds(29), ""),
        (Poll("a"), "a at 2"),
        (WaitSeconds(1), ""),
        (Poll("a"), "a UNKNOWN_MEMBER_ID"),
        (Poll("b"), "b at 4 has [t0 t1 t2 t3]"),
        (WaitSeconds(45), ""),
        (List, "consumer Empty"),
    ]);
}

#[test]
fn wrong_epochs_are_fenced_and_the_member_can_rejoin() {
    while_revoking(&[
        (Own("a"), "a at 3"),
        (PollAt("a", 4), "a FENCED_MEMBER_EPOCH"),
        (PollAt("a", 2), "a FENCED_MEMBER_EPOCH"),
        (Subscribe("a", "t"), "a at 3 has [t0 t1]"),
    ]);
}

#[test]
fn an_older_epoch_commits_only_for_partitions_held_since() {
    play(&[
        (Subscribe("a", "t"), "a at 2 has [t0 t1 t2 t3]"),
        (Topic("t", 5), ""),
        (Stall, ""),
        (Poll("a"), ""),
        (Commit("a", 1), ""),
        (Flush, "a at 3 has [t0 t1 t2 t3 t4]; a ok"),
        (Subscribe("b", "t"), "b at 4 has []"),
        (Topic("t", 6), ""),
        (Stall, ""),
        (Poll("b"), ""),
        (Commit("b", 2), ""),
        (Flush, "b at 5 has [t5]; b STALE_MEMBER_EPOCH"),
        (Commit("", 3), "UNKNOWN_MEMBER_ID"),
    ]);
}

#[test]
fn a_regular_expression_follows_the_topics() {
    play(&[
        (Subscribe("a", "x(.*"), "a INVALID_REGULAR_EXPRESSION"),
        (
            Subscribe("a", "((x{1,99}){1,99}){1,99}.*"),
            "a INVALID_REGULAR_EXPRESSION",
        ),
        (Subscribe("a", "x.*"), "a at 2 has []"),
        (Topic("ax", 1), ""),
        (Poll("a"), "a at 2"),
        (Topic("xy", 2), ""),
        (Restart, ""),
        (Poll("a"), "a at 3 has [xy0 xy1]"),
        (DeleteTopic("xy"), ""),
        (Poll("a"), "a at 3 has []"),
        (Own("a"), "a at 4"),
    ]);
}

#[test]
fn a_static_member_keeps_its_partitions_while_away() {
    play(&[
        (Subscribe("a/i", "t"), "a/i at 2 has [t0 t1 t2 t3]"),
        (Subscribe("b/i", "t"), "b/i UNRELEASED_INSTANCE_ID"),
        (PollAt("a/i", -2), "a/i at -2"),
        (Restart, ""),
        (Subscribe("b/i", "t"), "b/i at 2 has [t0 t1 t2 t3]"),
        (Restart, ""),
        (PollAt("a/i", 2), "a/i FENCED_INSTANCE_ID"),
        (Leave("c/i"), "c/i ok"),
        (List, "consumer Empty"),
    ]);
}

#[test]
fn without_migration_only_an_empty_group_changes_protocol_and_it_keeps_its_offsets() {
    play_with(
        &[("group.consumer.migration.policy", "disabled")],
        &[
            (Commit("", 7), "ok"),
            (Join("a"), "a leads 1 by range"),
            (Subscribe("b", "t"), "b GROUP_ID_NOT_FOUND"),
            (Leave("a"), "a ok"),
            (Subscribe("b", "t*"), "b at 2 has [t0 t1 t2 t3]"),
            (Restart, ""),
            (Join("c"), "c INCONSISTENT_GROUP_PROTOCOL"),
            (PollAt("b", -1), "b at -1"),
            (Join("d"), "d leads 1 by range"),
            (Sync("d"), "d gets d1"),
            (Restart, ""),
            (List, "classic Stable"),
            (Fetch, "7"),
        ],
    );
}

#[test]
fn settings_choose_the_assignor_and_bound_the_group() {
    let settings = [
        ("group.consumer.assignors", "range"),
        ("group.consumer.max.size", "2"),
    ];
    let script = [
        (Subscribe("b", "t"), "b at 2 has [t0 t1 t2 t3]"),
        (Subscribe("a", "t"), "a at 3 has []"),
        (Poll("b"), "b at 2 has [t2 t3]"),
        (Subscribe("c", "t"), "c GROUP_MAX_SIZE_REACHED"),
    ];
    play_with(&settings, &script);
}

#[test]
fn a_group_with_members_of_both_protocols_outlasts_a_restart() {
    play(&[
        (Commit("", 7), "ok"),
        (Join("a"), "a leads 1 by range"),
        (Subscribe("b", "t"), "b at 2 has [t1 t3]"),
        (Restart, ""),
        (List, "consumer Reconciling"),
        (Beat("a"), "a REBALANCE_IN_PROGRESS"),
        (PollAt("b", -1), "b at -1"),
        (List, "classic PreparingRebalance"),
        (Fetch, "7"),
    ]);
}
