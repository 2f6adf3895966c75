//! `klamm shell`, with a script. The tutorial has the exact words of the usual steps.

use super::{assert_fails, printed, run, start};
use crate::support::Setup;

/// The pieces must come in this order.
#[track_caller]
pub fn assert_tells(output: &str, pieces: &[&str]) {
    let mut rest = output;
    for piece in pieces {
        let found = rest.split_once(piece);
        rest = found
            .unwrap_or_else(|| panic!("no {piece:?} where it belongs in:\n{output}"))
            .1;
    }
}

pub fn lines(script: &str) -> String {
    script.replace("; ", "\n")
}

#[track_caller]
fn play(script: &str, pieces: &[&str]) {
    assert_tells(&printed(run("shell --topic t:2", lines(script))), pieces);
}

#[test]
fn any_broker_tells_states_and_offsets() {
    for protocol in ["v1", "v2"] {
        let broker = start();
        let script = format!(
            "init a tx --protocol {protocol}; consumer c three; begin a; send a three:all x; poll c; commit a; poll c; \
             begin a; send a three-1 y; fence a b; commit a; log three-1; begin b; send b one left"
        );
        let pieces = [
            "tx is Empty",
            "tx is Ongoing in three-0, three-1, three-2",
            "last stable offset 0, high watermark 1, held by tx",
            "c reads 0 records; an open transaction holds back three-0 at 0",
            "tx is CompleteCommit",
            "last stable offset 2, high watermark 2\n",
            "c reads 3 records",
            "a: EndTxn was refused with PRODUCER_FENCED",
            "committed",
            "aborted",
            "as the shell ends, b has aborted",
        ];
        assert_tells(&broker.feed("shell", lines(&script)), &pieces);
        assert_fails(
            broker.try_feed("shell", "pause"),
            "line 1: this needs Klamm",
        );
        assert_eq!(broker.ask("consume one -e --markers"), "[ABORT marker]\n");
    }
}

#[test]
fn a_commit_is_taken_through_each_point() {
    let script = "init a; begin a; send a t x y; pause; commit a; step; step; step; step; step; \
                  begin a; send a t z; commit a; log t";
    let pieces = [
        "a is paused at before-prepare",
        "a waits for the reply to its commit",
        "a has committed",
        "a is paused at after-prepare",
        "a is paused at after-marker of t-0",
        "a is paused at after-marker of t-1",
        "a is paused at before-complete",
        "PrepareCommit → CompleteCommit",
        "PrepareCommit → CompleteCommit",
    ];
    play(script, &pieces);
}

#[test]
fn of_two_paused_transactions_only_the_named_one_moves() {
    let script = "init a; init b; begin a; begin b; send a t-0 x; send b t-1 y; pause; abort a; commit b; \
                  resume b; show; resume; show";
    play(
        script,
        &[
            "klamm> show",
            "waits in abort",
            "CompleteCommit",
            "klamm> show",
            "CompleteAbort",
        ],
    );
}

#[test]
fn a_crash_at_any_point_keeps_a_commit_whole() {
    for point in [
        "before-prepare",
        "after-prepare",
        "after-marker",
        "before-complete",
    ] {
        let script = format!(
            "init a; begin a; send a t x y; crash {point}; commit a; restart; consumer c t; poll c"
        );
        play(
            &script,
            &[
                "the broker has crashed",
                "the broker is up again",
                "CompleteCommit",
                "c reads 2 records",
            ],
        );
    }
}

#[test]
fn offsets_are_committed_with_the_transaction_or_not_at_all() {
    for protocol in ["v1", "v2"] {
        let script = format!(
            "init s --plain; send s t-0 x; consumer c t-0 --group g; init a --protocol {protocol}; \
             poll c; begin a; offsets a c; crash c; poll c; abort a; \
             poll c; begin a; offsets a c; commit a; crash c; poll c"
        );
        let pieces = [
            "c reads 1 record",
            "UNSTABLE_OFFSET_COMMIT",
            "c reads 1 record",
            "stands in t-0 at 1",
            "c reads 0 records",
        ];
        play(&script, &pieces);
    }
}

#[test]
fn a_lost_reply_is_a_duplicate_that_the_broker_knows() {
    let script = "init a; begin a; fault after-request disconnect api=Produce; send a t-0 x; messages on; commit a";
    play(
        script,
        &[
            "t-0 at offset 0",
            "duplicate",
            "txn-coordinator → partition/t-0",
        ],
    );
}

#[test]
fn another_klamm_is_paused_through_its_page_and_left_clean() {
    let broker = Setup::new()
        .set("klamm.http.listener=127.0.0.1:0")
        .flags("--ephemeral --topic t:2")
        .start();
    let http = broker.events("broker.ready")[0]["http"]
        .as_str()
        .unwrap()
        .to_owned();
    let script = lines("init a; begin a; send a t x y; pause; commit a; step; step");
    let output = broker.feed(&format!("shell --http {http}"), script);
    assert_tells(
        &output,
        &["COMMIT marker at 1", "a is paused at after-marker of t-0"],
    );
    assert_eq!(broker.ask("consume t -e").len(), "x\ny\n".len());
    assert_eq!(
        printed(run(&format!("fault list --json --http {http}"), "")).trim(),
        "[]"
    );
    assert_fails(
        start().try_feed(&format!("shell --http {http}"), ""),
        "another cluster",
    );
    assert_tells(
        &broker.feed(&format!("shell --http {http}"), "crash"),
        &["the broker is gone"],
    );
}

#[test]
fn a_script_is_read_however_it_was_saved_and_its_run_is_saved() {
    let directory = tempfile::tempdir().unwrap();
    let (script, page) = (
        directory.path().join("story"),
        directory.path().join("run.html"),
    );
    let text = "\u{feff}# a story\r\ninit a \r\n\r\nBEGIN a\r\nsend a t '<b>\u{1b}[2J'\r\ncrash after-marker\r\ncommit a\r\nrestart\r\nlog t";
    std::fs::write(
        &script,
        Vec::from_iter(text.encode_utf16().flat_map(u16::to_le_bytes)),
    )
    .unwrap();
    let output = printed(run(
        &format!(
            "shell {} --topic t --save {}",
            script.display(),
            page.display()
        ),
        "",
    ));
    assert_tells(&output, &["committed", "<b>\\u001b[2J", "saved the run"]);
    assert!(!output.contains('\u{1b}'));
    assert_tells(
        &std::fs::read_to_string(page).unwrap(),
        &["crash after-marker", "CompleteCommit"],
    );
    assert_fails(run("shell --save /no/such/run.html", ""), "cannot write");
}

#[test]
fn a_mistake_ends_a_script_with_its_line() {
    for (script, cause) in [
        ("comit a", "line 1: there is no command \"comit\""),
        ("init a; send a t 'x", "line 2: a quote is not closed"),
        ("init a; send a t x", "line 2: a has no transaction"),
        ("producer a; begin a", "needs `init a`"),
        ("begin a", "there is no producer \"a\""),
        ("init a; begin a; send a t-2 x", "t has no partition 2"),
        ("send a", "<TOPIC>"),
        (
            "init a --transaction-timeout 1h",
            "INVALID_TRANSACTION_TIMEOUT",
        ),
        ("crash; init a", "the broker is down"),
    ] {
        assert_fails(run("shell --topic t:2", lines(script)), cause);
    }
}
