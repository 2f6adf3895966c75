//! What looks wrong at first sight, and is allowed.

use super::*;

#[track_caller]
fn assert_legal(history: &str) {
    assert_eq!(judge(history).violations, []);
}

#[test]
fn a_send_with_no_answer_may_be_kept_or_not_or_late() {
    assert_legal("send p a0 x; seek c a0 0; end c a0 0 0");
    assert_legal("send p a0 x; seek c a0 0; read c a0 0 x; end c a0 1 1");
    assert_legal("send p a0 x; send p a0 y; ack y 0; read c a0 0 y; read c a0 1 x");
    assert_legal("send p a0 x; refused x; seek u a0 0; end u a0 0 0");
}

#[test]
fn a_commit_with_no_answer_may_go_either_way() {
    let sent = "send p a0 x T; send p a1 y T; ack x 0; ack y 0; commit T; seek c a0 0; seek c a1 0";
    for read in ["", "read c a0 0 x; read c a1 0 y"] {
        assert_legal(&format!("{sent}; {read}; end c a0 2 2; end c a1 2 2"));
    }
}

#[test]
fn a_read_may_come_before_the_answer_to_its_write() {
    assert_legal("send p a0 x; read c a0 0 x; ack x 0");
    assert_legal("send p a0 x T; ack x 0; commit T; read c a0 0 x; commit T; committed T");
}

#[test]
fn transactions_may_interleave_and_in_any_order() {
    assert_legal(
        "send p a0 x1 S; send q a0 y1 T; send r a0 z U; send p a0 x2 S; send q a1 y2 T
         send p a1 x3 S; commit T; committed T; aborted U; commit S; committed S; ack z 2
         read c a0 0 x1; read c a0 1 y1; read c a0 3 x2; read c a1 0 y2; read c a1 1 x3
         end c a0 7 7; end c a1 4 4",
    );
}

#[test]
fn read_uncommitted_shows_open_and_aborted_records() {
    assert_legal("send p a0 x T; ack x 0; read u a0 0 x; end u a0 0 1; aborted T");
}

#[test]
fn a_seek_or_a_rebalance_may_move_a_consumer_either_way() {
    let sent = "send p a0 x; send p a0 y; send p a0 z; read d a0 1 y; read c a0 0 x";
    for jump in ["rebalance c", "seek c a0"] {
        assert_legal(&format!(
            "{sent}; {jump}; read c a0 2 z; {jump}; read c a0 0 x"
        ));
    }
    assert_legal(&format!(
        "{sent}; seek c a0 2; read c a0 2 z; seek c a0 0; read c a0 0 x"
    ));
}

#[test]
fn a_copy_may_be_tried_again_and_by_each_application() {
    assert_legal(
        "send p a0 x; send p a0 y; read c a0 0 x; read c a0 1 y
         send q b0 x1 S x; aborted S; send q b0 x2 T x; commit T
         send r b0 x3 U x; commit U; committed U; send s d0 x4 V x; commit V; committed V",
    );
}

#[test]
fn a_long_chain_of_transactions_is_no_cycle() {
    let link = |it| {
        let next = it + 1;
        format!("read p a0 {it} v{it} T{next}; send p a0 v{next} T{next}; commit T{next};")
    };
    let chain: String = (0..20_000).map(link).collect();
    assert_legal(&format!("send p a0 v0; {chain}"));
}
