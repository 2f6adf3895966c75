//! `klamm produce` and `klamm consume`.

use serde_json::{Value, json};

use super::{assert_fails, sorted, start, text};
use crate::support::{Setup, wait_until};

#[test]
fn a_reader_sees_only_what_is_committed_unless_told_otherwise() {
    for protocol in ["v1", "v2"] {
        let broker = start();
        let produce =
            format!("produce three --round-robin --transactional-id t --protocol {protocol}");
        let committed = broker.feed(&produce, "a\nb\nc\n");
        assert_eq!(
            committed,
            "committed 3 records to three-0, three-1, three-2 as t\n"
        );
        broker.feed(&format!("{produce} --abort"), "x\ny\n");
        broker.feed(&produce, "");
        broker.feed(&produce, "d");
        assert_eq!(
            sorted(&broker.ask("consume three --until-end")),
            ["a", "b", "c", "d"]
        );
        let all = broker.ask("consume three -p 0 -e --uncommitted --markers");
        assert_eq!(
            all,
            "a\n[COMMIT marker]\nx\n[ABORT marker]\nd\n[COMMIT marker]\n"
        );
    }
}

#[test]
fn lines_are_sent_as_they_come_and_an_interrupt_aborts() {
    let broker = start();
    let mut consumer = broker.spawn("consume one");
    let mut producer = broker.spawn("produce one --transactional-id t --verbose");
    producer.write("open\n");
    assert_eq!(producer.read_line(), "one-0 offset 0");
    broker.feed("produce one", "plain\n");
    let held = broker.try_feed("consume one -e", "");
    assert_eq!(text(&held.stdout), "");
    assert!(text(&held.stderr).contains("holds back one-0 at offset 0"));

    assert_eq!(producer.interrupt(), Some(130));
    assert_eq!(consumer.read_line(), "plain");
    assert_eq!(consumer.interrupt(), Some(0));
}

#[test]
fn a_share_group_gets_each_record_until_it_is_settled() {
    let broker = start();
    broker.feed("produce one", "before the group began\n");
    assert_eq!(broker.ask("consume one --share-group g -e"), "");
    broker.feed("produce one", "a\nb\nc\n");
    assert_eq!(
        broker.ask("consume one --share-group g --acknowledge release -n 1"),
        "a\n"
    );
    assert_eq!(
        broker.ask("consume one --share-group g --acknowledge reject -n 1"),
        "a\n"
    );
    assert_eq!(broker.ask("consume one --share-group g -e"), "b\nc\n");
    assert_eq!(broker.ask("consume one --share-group g -e"), "");
}

#[test]
fn a_fenced_producer_fails_and_commits_nothing() {
    let broker = start();
    let mut zombie = broker.spawn("produce one --transactional-id t --verbose");
    zombie.write("old\n");
    zombie.read_line();
    broker.feed("produce one --transactional-id t", "new\n");
    let (status, message) = zombie.finish();
    assert!(
        status == Some(1) && message.contains("another producer has taken"),
        "{message}"
    );
    assert_eq!(broker.ask("consume one -e"), "new\n");
}

#[test]
fn keys_headers_and_any_bytes_survive_a_copy_through_json() {
    let broker = start();
    broker.feed(
        "produce one -K : -H a=1 -H b:2 -Z -D '\\0' -z zstd",
        b"k:v:w\0gone:\0\xff\x1b\n\0",
    );
    let shown = broker
        .try_feed("consume one -e -f '%o %K %V %k=%v %h|'", "")
        .stdout;
    assert_eq!(
        shown,
        b"0 1 3 k=v:w a=1,b=2|1 4 -1 gone= a=1,b=2|2 -1 3 =\xff\x1b\n a=1,b=2|"
    );

    let lines = broker.ask("consume one -e --json");
    let last: Value = serde_json::from_str(lines.lines().last().unwrap()).unwrap();
    assert_eq!(
        [&last["key"], &last["value_encoding"]],
        [&Value::Null, &json!("base64")]
    );
    broker.feed("produce three --json", lines);
    assert_eq!(
        broker
            .try_feed("consume three -e -f '%o %K %V %k=%v %h|'", "")
            .stdout,
        shown
    );

    let bad = broker.try_feed(
        "produce one --json --transactional-id t",
        "{\"value\": 1}\n{oops\n",
    );
    assert_fails(bad, "line 2: it is not JSON");
    assert_eq!(broker.ask("consume one -e -o 3"), "");
}

#[test]
fn a_reader_begins_where_it_is_told() {
    let broker = start();
    broker.feed("produce one -z gzip", "0\n1\n2\n3\n");
    for (flags, values) in [
        ("-o 1 -n 2", "1 2"),
        ("-o -1", "3"),
        ("one -o -1", "3"),
        ("-o -9", "0 1 2 3"),
        ("-o 99", ""),
        ("-o end", ""),
        ("-o @-1h", "0 1 2 3"),
        ("-o @2999-01-01", ""),
    ] {
        let printed = broker.ask(&format!("consume one --until-end {flags}"));
        assert_eq!(printed.replace('\n', " ").trim(), values, "{flags}");
    }
}

#[test]
fn line_ends_are_dropped_or_their_oddity_named() {
    let broker = start();
    broker.feed("produce one", "\u{feff}a\r\n\r\nb");
    assert!(text(&broker.try_feed("produce one", "c\rd\r").stderr).contains("--delimiter"));
    assert_eq!(broker.ask("consume one -e -f '%v|'"), "a||b|c\rd|");
}

#[test]
fn batches_shrink_to_what_the_topic_takes() {
    let broker = start();
    broker.ask("topic create small --config max.message.bytes=2000");
    let lines: String = (0..3000).map(|number| format!("{number}\n")).collect();
    broker.feed("produce small --transactional-id t", &lines);
    assert!(broker.ask("consume small -e") == lines);
    let output = broker.try_feed("produce small", format!("a\n{}\n", "b".repeat(2000)));
    assert_fails(output, "cannot send line 2 to small-0: MESSAGE_TOO_LARGE");
}

#[test]
fn lost_replies_and_moved_leaders_lose_and_repeat_nothing() {
    let moved =
        ["InitProducerId", "EndTxn", "JoinGroup", "OffsetCommit"].map(|it| (it, "NOT_COORDINATOR"));
    let led = ["Produce", "Fetch", "ListOffsets"].map(|it| (it, "NOT_LEADER_OR_FOLLOWER"));
    let rules = moved.iter().chain(&led).map(|(api, code)| {
        format!("before-request error api={api} code={code}; after-request disconnect api={api};")
    });
    // A lost reply to the first JoinGroup would leave a member that the group waits for.
    let rules = rules
        .collect::<String>()
        .replace("after-request disconnect api=JoinGroup;", "");
    let setup = Setup::new().flags("--ephemeral --topic three:3");
    let broker = setup.set(&format!("klamm.faults.rules={rules}")).start();
    broker.feed(
        "produce three --round-robin --transactional-id t",
        "a\nb\nc\n",
    );
    assert_eq!(
        sorted(&broker.ask("consume three -e -g g")),
        ["a", "b", "c"]
    );
    assert_eq!(broker.json("group describe g")["lag"], 0);
}

#[test]
fn a_reader_ends_when_its_topic_is_deleted() {
    let broker = start();
    broker.feed("produce one", "a\n");
    let mut consumer = broker.spawn("consume one");
    consumer.read_line();
    broker.ask("topic delete one");
    wait_until("its end", || consumer.child.try_wait().unwrap().is_some());
    assert_eq!(
        consumer.finish(),
        (Some(1), "klamm: there is no topic \"one\"\n".into())
    );
}
