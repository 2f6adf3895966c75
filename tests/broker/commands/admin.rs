//! Topics, groups, and the flags of a throwaway broker.

use std::collections::BTreeSet;
use std::net::TcpListener;

use serde_json::json;

use super::{assert_fails, sorted, start};
use crate::support::{Setup, wait_until};

#[test]
fn a_topic_is_created_described_and_deleted() {
    let broker = start();
    let created =
        broker.ask("topic create a b:4 --partitions 2 --replicas 1 --config retention.ms=99999999");
    assert_eq!(
        created,
        "created a with 2 partitions and 1 replica\ncreated b with 4 partitions and 1 replica\n"
    );
    broker.feed("produce a -p 1 --transactional-id t", "x\ny");
    insta::assert_snapshot!(broker.ask("topic describe a"), @r"
    PARTITION  LEADER  REPLICAS  IN SYNC  START  LAST STABLE  HIGH WATERMARK
    a-0        1       1         1        0      0            0
    a-1        1       1         1        0      3            3

    SETTING       VALUE
    retention.ms  99999999
    ");
    assert_eq!(
        broker.json("topic describe a --all")["config"]["cleanup.policy"],
        "delete"
    );

    assert_fails(
        broker.try_feed("topic create a", ""),
        "TOPIC_ALREADY_EXISTS",
    );
    assert_fails(
        broker.try_feed("topic create c -r 2", ""),
        "INVALID_REPLICATION_FACTOR",
    );
    assert_fails(
        broker.try_feed("topic create c -c retention=1", ""),
        "INVALID_CONFIG",
    );
    broker.ask("topic create a --if-not-exists");
    assert_fails(
        broker.try_feed("topic delete one none three b", ""),
        "no topic \"none\"",
    );
    assert_eq!(
        broker.json("topic list"),
        json!([{"name": "a", "partitions": 2, "replicas": 1}])
    );
    assert!(
        broker
            .ask("topic list --internal")
            .contains("__transaction_state")
    );
}

#[test]
fn a_group_goes_on_where_it_stopped() {
    let broker = start();
    broker.feed("produce one", "a\nb\nc\n");
    assert_eq!(broker.ask("consume one --group g --num 2"), "a\nb\n");
    let group = broker.json("group describe g");
    assert_eq!(
        (&group["state"], &group["lag"]),
        (&json!("Empty"), &json!(1))
    );
    broker.feed("produce one --transactional-id t", "d\n");
    assert_eq!(broker.ask("consume one --group g --until-end"), "c\nd\n");
    assert_eq!(broker.json("group describe g")["lag"], 0);

    assert_eq!(
        broker.ask("consume one --group late --offset end --until-end"),
        ""
    );
    broker.feed("produce one", "e\n");
    assert_eq!(
        broker.ask("consume one --group late --offset end --until-end"),
        "e\n"
    );
    broker.ask("group delete g");
    assert_eq!(broker.json("group list")[0]["group"], "late");
    assert_fails(broker.try_feed("group describe g", ""), "no group \"g\"");
}

#[test]
fn members_share_the_partitions_and_take_over() {
    let broker = start();
    let mut members =
        ["a", "b"].map(|id| broker.spawn(&format!("consume three -g g -X client.id={id}")));
    wait_until("two members with partitions", || {
        let group = broker.try_feed("group describe g --json", "").stdout;
        let group: serde_json::Value = serde_json::from_slice(&group).unwrap_or_default();
        let owners = group["partitions"].as_array().into_iter().flatten();
        BTreeSet::from_iter(owners.filter_map(|it| it["member_id"].as_str())).len() == 2
    });
    assert_fails(broker.try_feed("group delete g", ""), "NON_EMPTY_GROUP");
    broker.feed("produce three --round-robin", "0\n1\n2\n");
    let first = [members[0].read_line(), members[0].read_line()].join("\n");
    assert_eq!(
        (sorted(&first), &*members[1].read_line()),
        (vec!["0", "1"], "2")
    );

    assert_eq!(members[1].interrupt(), Some(0));
    assert_eq!(
        broker.json("group describe g")["members"]
            .as_array()
            .unwrap()
            .len(),
        1
    );
    broker.feed("produce three -p 2", "3\n");
    assert_eq!(members[0].read_line(), "3");
}

#[test]
fn an_ephemeral_broker_leaves_nothing_behind() {
    let setup = Setup::new().flags("--ephemeral --topic kept:2");
    let setup = setup
        .clone()
        .variable("TMPDIR", setup.home().to_str().unwrap());
    let entries = || std::fs::read_dir(setup.home()).unwrap().count();
    let mut broker = setup.start();
    assert_eq!(
        (
            broker.json("topic list")[0]["partitions"].as_i64(),
            entries()
        ),
        (Some(2), 1)
    );
    broker.stop();
    assert_eq!(entries(), 0);

    let crashing = setup
        .clone()
        .set("klamm.faults.rules=before-request crash api=Metadata")
        .start();
    assert!(!crashing.try_feed("topic list", "").status.success());
    assert_eq!(entries(), 0);
}

#[test]
fn the_port_flag_moves_the_first_listener() {
    let taken = TcpListener::bind("127.0.0.1:0").unwrap();
    let listener = format!("PLAINTEXT://{}", taken.local_addr().unwrap());
    let setup = Setup::bare()
        .set(&format!("listeners={listener}"))
        .set(&format!("advertised.listeners={listener}"));
    let setup = setup.flags("--port 0 --topic kept:2");
    for _ in 0..2 {
        let mut broker = setup.start();
        broker.feed("produce kept -p 1", "x");
        broker.stop();
    }
    assert_eq!(setup.start().ask("consume kept -e"), "x\nx\n");
}
