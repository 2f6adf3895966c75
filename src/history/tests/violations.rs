//! Each violation on a history that has it. A star marks the lines that must be shown.

use super::*;
use crate::history::Kind::*;

/// The stars are for the first of `expected`. Returns its description.
#[track_caller]
fn assert_found(expected: &[Kind], history: &str) -> String {
    let (events, verdict) = (events(history), judge(history));
    let mut sorted = expected.to_vec();
    sorted.sort();
    assert_eq!(kinds(&verdict), sorted, "{verdict:#?}");
    let first = verdict.violations.iter().find(|it| it.kind == expected[0]);
    let shown = Vec::from_iter(first.unwrap().lines.iter().map(|it| it.get()));
    let starred = (1..).zip(&events).filter(|(_, it)| it.starts_with('*'));
    assert_eq!(shown, Vec::from_iter(starred.map(|it| it.0)));
    assert_lines_suffice(&events, &verdict);
    first.unwrap().detail.clone()
}

#[test]
fn an_acknowledged_write_that_readers_pass_over_is_lost() {
    let detail = assert_found(
        &[Lost],
        "send p a0 x; ack x 0; *send p a0 y; *ack y 1; send p a0 z; ack z 2
         *read c a0 0 x; *read c a0 2 z",
    );
    assert_eq!(
        detail,
        r#"client "c" passed over value "y" at offset 1 of a-0"#
    );
}

#[test]
fn a_write_beyond_the_end_is_lost() {
    assert_found(
        &[Lost],
        "send p a0 x; ack x 0; *send p a0 y; *ack y 1; *read c a0 0 x; *end c a0 1 1",
    );
    // It was there once.
    assert_found(
        &[Lost],
        "*send p a0 x; *read c a0 0 x; *seek d a0 0; *end d a0 0 0",
    );
    // The reply to a write that was sent again may have no offset.
    assert_found(
        &[Lost],
        "*send p a0 x; *ack x -1; *seek c a0 0; *end c a0 0 0",
    );
}

#[test]
fn a_committed_transaction_that_is_invisible_is_lost() {
    assert_found(
        &[Lost],
        "*send p a0 x T; send p a1 y T; *ack x 0; ack y 0; *commit T; *committed T
         *seek c a0 0; *end c a0 2 2; seek c a1 0; end c a1 2 2",
    );
}

#[test]
fn read_uncommitted_must_show_what_was_aborted_or_in_doubt() {
    for ending in ["aborted T", "commit T"] {
        let history = format!(
            "*send p a0 x T; *ack x 0; {ending}; seek c a0 0; end c a0 2 2
             *seek u a0 0; *end u a0 2 2"
        );
        assert_found(&[Lost], &history);
    }
}

#[test]
fn a_write_that_nobody_reached_is_unseen() {
    assert_found(
        &[Unseen],
        "send p a0 x; ack x 0; *send p a0 y; *ack y 1; read c a0 0 x",
    );
    assert_found(
        &[Unseen],
        "*send p a0 x T; *ack x 0; *commit T; *committed T",
    );
}

#[test]
fn a_last_stable_offset_that_stays_behind_hangs() {
    assert_found(&[Hanging], "send p a0 x T; ack x 0; *end c a0 0 1");
    assert_found(
        &[Unseen, Hanging],
        "send p a0 x T; ack x 0; *send q a0 y; *ack y 1; *seek c a0 0; *end c a0 0 2",
    );
}

#[test]
fn a_record_at_two_offsets_is_doubled() {
    assert_found(
        &[Doubled],
        "*send p a0 x; *read c a0 0 x; *read c a0 1 x; read d a0 1 x",
    );
    assert_found(
        &[Doubled],
        "*send p a0 x T; *ack x 1; aborted T; *read u a0 0 x; read u a0 1 x",
    );
}

#[test]
fn two_values_at_one_offset_reuse_it() {
    assert_found(
        &[OffsetReused, Skipped, Skipped],
        "*send p a0 x; *send q a0 y; *read c a0 0 x; *read d a0 0 y",
    );
    assert_found(
        &[OffsetReused, Lost],
        "*send p a0 x; *ack x 0; *send p a0 y; *ack y 0; read c a0 0 y",
    );
}

#[test]
fn an_aborted_record_must_stay_hidden() {
    for history in [
        "*send p a0 x T; send p a0 y T; *aborted T; *read c a0 0 x; read c a0 1 y",
        "*send p a0 x T; commit T; *aborted T; *read c a0 0 x",
        "*send p a0 x T; ack x 0; *read c a0 0 x",
    ] {
        assert_found(&[AbortedButVisible], history);
    }
}

#[test]
fn a_record_must_stay_hidden_until_its_commit() {
    assert_found(
        &[ReadBeforeCommit],
        "*send p a0 x T; ack x 0; seek d a0 0; *read c a0 0 x; *commit T; committed T
         read d a0 0 x",
    );
}

#[test]
fn a_transaction_that_shows_in_part_is_torn() {
    for ending in ["committed T", "rebalance c"] {
        let history = format!(
            "*send p a0 x T; *send p a1 y T; *ack x 0; ack y 0; *commit T; {ending}
             *read c a1 0 y; *seek c a0 0; *end c a0 2 2"
        );
        assert_found(&[Torn], &history);
    }
}

#[test]
fn a_delayed_end_txn_tears_the_next_transaction() {
    assert_found(
        &[Torn],
        "send p a0 w S; ack w 0; aborted S
         *send p a0 x T; *ack x 2; *send p a0 y T; ack y 4; *commit T; committed T
         *seek c a0 0; *read c a0 4 y",
    );
}

#[test]
fn a_consumer_must_not_skip_what_another_got() {
    assert_found(
        &[Skipped],
        "send p a0 x; *send p a0 y T; *commit T; send p a0 z
         read c a0 0 x; *read c a0 1 y; read c a0 3 z; *read d a0 0 x; *read d a0 3 z",
    );
    assert_found(
        &[Skipped],
        "*send p a0 x; send p a0 y; *read c a0 0 x; rebalance d; *seek d a0 0; *read d a0 1 y",
    );
}

#[test]
fn a_consumer_must_not_go_backwards() {
    for last in ["*read c a0 0 x", "*read c a0 1 y"] {
        let history = format!(
            "send p a0 x; send p a0 y; read c a0 0 x; *read c a0 1 y
             rebalance d; seek c a1 0; {last}"
        );
        assert_found(&[Backwards], &history);
    }
    assert_found(&[Backwards], "send p a0 x; *seek c a0 1; *read c a0 0 x");
}

#[test]
fn a_producers_records_must_keep_their_order() {
    assert_found(
        &[Reordered],
        "*send p a0 x; *send p a0 y; *ack y 0; *ack x 1; read c a0 0 y; read c a0 1 x",
    );
    assert_found(
        &[Reordered],
        "*send p a0 x S; aborted S; *send p a0 y T; *read u a0 0 y; *read u a0 1 x",
    );
}

#[test]
fn transactions_that_read_from_each_other_are_a_cycle() {
    let detail = assert_found(
        &[Cycle, ReadBeforeCommit, ReadBeforeCommit, ReadBeforeCommit],
        "*send p a0 x S; send q a1 y T; *send r a2 z U
         read p a1 0 y S; *read p a2 0 z S; read q a2 0 z T; *read r a0 0 x U
         commit S; commit T; commit U",
    );
    let expected = r#"transaction "S" read from transaction "U", which read from transaction "S""#;
    assert_eq!(detail, expected);
}

#[test]
fn a_refused_write_must_not_be_kept() {
    assert_found(
        &[RefusedButKept],
        "*send p a0 x; *refused x; *read u a0 0 x",
    );
}

#[test]
fn a_record_that_nobody_sent_there_is_foreign() {
    assert_found(&[Foreign], "send p a0 x; read c a0 0 x; *read c a0 1 y");
    assert_found(&[Foreign], "send p a0 x; *read c a1 0 x");
}

#[test]
fn a_crash_is_a_violation() {
    assert_eq!(
        assert_found(&[Crash], "*crash 2"),
        r#"node "2" ended by itself"#
    );
}

#[test]
fn a_record_must_be_copied_once() {
    assert_found(
        &[Doubled],
        "*send p a0 x; *send q b0 x1 S x; *commit S; *send r b1 x2 T x; *commit T; *committed T
         *read c b0 0 x1",
    );
    assert_found(
        &[Lost],
        "*send p a0 x; *send p a0 y; *read c a0 0 x; *read c a0 1 y
         send q b0 x1 S x; aborted S; *send q b0 y1 T y; *commit T; *committed T",
    );
}

#[test]
fn only_so_many_of_a_kind_are_kept_but_all_are_counted() {
    let verdict = judge(&("crash 1;".repeat(1500) + "read c a0 0 x"));
    assert_eq!(verdict.counts, [(Foreign, 1), (Crash, 1500)].into());
    assert_eq!(verdict.violations.len(), 1001);
}

#[test]
fn many_readers_that_miss_much_report_each_record_once() {
    let writes = (0..5000).map(|it| format!("send p a0 v{it}; ack v{it} {it};"));
    let readers = (0..5000).map(|it| format!("seek c{it} a0 0; end c{it} a0 0 0;"));
    let verdict = judge(&writes.chain(readers).collect::<String>());
    assert_eq!(verdict.counts, [(Lost, 5000)].into());
}
