//! `klamm cluster`, and the commands that act on a cluster.

use std::net::{TcpListener, TcpStream};

use rustix::process::Signal;
use serde_json::{Value, json};

use super::shell::{assert_tells, lines};
use super::{assert_fails, printed, run, start};
use crate::support::{Broker, Setup, wait_until};

fn setup(flags: &str) -> Setup {
    (Setup::bare().flags(&format!("cluster --port 0 {flags}"))).ready_file("ready")
}

impl Broker {
    fn ready_lines(&self) -> Vec<String> {
        let text = std::fs::read_to_string(self.setup.home().join("ready")).unwrap();
        text.lines().map(Into::into).collect()
    }

    fn try_order(&self, line: &str) -> std::process::Output {
        run(
            &format!("{line} --http {}", self.ready_lines().last().unwrap()),
            "",
        )
    }

    #[track_caller]
    fn order(&self, line: &str) -> String {
        printed(self.try_order(line))
    }

    fn await_partitions(&self, topic: &str, field: &str, expected: Value) {
        wait_until(&format!("{field} {expected}"), || {
            let described = self.json(&format!("topic describe {topic}"));
            let partitions = described["partitions"].as_array().unwrap().iter();
            Value::from_iter(partitions.map(|it| it[field].clone())) == expected
        });
    }
}

#[test]
fn it_serves_until_a_signal_and_keeps_its_data() {
    let setup = setup("--topic orders:3");
    let mut cluster = setup.start();
    let urls = cluster.ready_lines();
    let expected = cluster.addresses[..3]
        .iter()
        .map(|it| format!("PLAINTEXT://{it}"));
    assert_eq!(urls[..3], Vec::from_iter(expected));
    assert_eq!(
        cluster.json("topic list"),
        json!([{ "name": "orders", "partitions": 3, "replicas": 3 }])
    );
    assert_eq!(
        cluster.json("topic describe orders --all")["config"]["min.insync.replicas"],
        "2"
    );
    cluster.feed("produce orders --transactional-id shop", "tea\ncake\n");
    // Neither may hold the end up.
    cluster.order("node freeze 2");
    cluster.order("link cut 3");
    cluster.stop();
    assert!(!setup.home().join("ready").exists());
    for address in &cluster.addresses {
        wait_until("a closed port", || TcpStream::connect(address).is_err());
    }

    let refusal = setup.clone().flags("--nodes 5").refusal();
    assert!(refusal.contains("holds a cluster of 3"), "{refusal}");
    let mut cluster = setup.start();
    assert_eq!(cluster.ask("consume orders -n 2"), "tea\ncake\n");
    assert!(cluster.stop_with(Signal::INT).success());
}

#[test]
fn an_ephemeral_one_leaves_no_file() {
    let setup = setup("--nodes 1 --ephemeral --topic orders").set("num.partitions=2");
    let mut cluster = setup
        .clone()
        .variable("TMPDIR", setup.home().to_str().unwrap())
        .start();
    assert_eq!(
        cluster.json("topic list"),
        json!([{ "name": "orders", "partitions": 2, "replicas": 1 }])
    );
    cluster.feed("produce orders --transactional-id shop", "tea\n");
    assert_eq!(cluster.ask("consume orders --group g -n 1"), "tea\n");
    cluster.stop();
    assert_eq!(setup.home().read_dir().unwrap().count(), 0);
}

#[test]
fn a_refusal_names_its_cause() {
    let holder = TcpListener::bind("127.0.0.1:0").unwrap();
    let taken = holder.local_addr().unwrap().port();
    let lone = Setup::new();
    lone.start().stop();
    for (flags, cause) in [
        (format!("--port {taken}"), "node 1 cannot listen on"),
        (
            "--port 0 --override process.roles=broker".into(),
            "process.roles cannot be set",
        ),
        (
            "--port 0 --override num.partitions=many".into(),
            "num.partitions cannot be",
        ),
        (
            "--port 0 --override klamm.faults.rules=never".into(),
            "never",
        ),
        (
            format!("--port 0 --override log.dirs={}", lone.data().display()),
            "a lone broker's data",
        ),
    ] {
        let refusal = Setup::bare().flags(&format!("cluster {flags}")).refusal();
        assert!(refusal.contains(cause), "{refusal}");
    }
    for count in ["0", "2", "-3", "three", "1000001"] {
        let output = run(&format!("cluster --port 0 --ephemeral --nodes {count}"), "");
        assert_eq!(output.status.code(), Some(2));
        assert!(super::text(&output.stderr).contains("1, 3, 5, 7 or 9 nodes"));
    }
}

#[test]
fn nodes_and_links_take_orders() {
    let cluster = setup("").start();
    for (line, answer) in [
        ("node kill 1", "node 1 is killed\n"),
        ("node restart 1", "node 1 is running\n"),
        ("node freeze 2", "node 2 is frozen\n"),
        ("node thaw 2", "node 2 is running\n"),
        ("node stop 3", "node 3 is stopped\n"),
        ("link cut 3", "link 1-3 is cut\nlink 2-3 is cut\n"),
        ("link delay 2 1 5ms", "link 1-2 is delayed by 5 ms\n"),
        ("link heal 1 3", "link 1-3 is up\n"),
        (
            "link list",
            "LINK  STATE\n1-2   delayed by 5 ms\n1-3   up\n2-3   cut\n",
        ),
    ] {
        assert_eq!(cluster.order(line), answer);
    }
    let nodes: Value = serde_json::from_str(&cluster.order("node list --json")).unwrap();
    assert_eq!(
        [0, 1, 2].map(|it| &nodes[it]["state"]),
        ["running", "running", "stopped"]
    );
    for (line, cause) in [
        ("node kill 4", "there is no node 4"),
        ("node kill one", "not the number of a node"),
        ("node freeze 3", "node 3 is down"),
        ("link cut 1 1", "two different nodes"),
        ("link delay 1 2 2h", "from 1 ms to 1 hour"),
    ] {
        assert_fails(cluster.try_order(line), cause);
    }

    let guarded = setup("--nodes 1").set("klamm.faults.enable=false").start();
    assert_fails(guarded.try_order("node kill 1"), "klamm.faults.enable");
    let lone = Setup::new()
        .set("klamm.http.listener=127.0.0.1:0")
        .ready_file("ready")
        .start();
    assert_fails(lone.try_order("node kill 1"), "only `klamm cluster`");
}

#[test]
fn partitions_are_moved_and_their_leaders_elected() {
    let cluster = setup("").start();
    cluster.ask("topic create t --partitions 3 --replicas 1 --config min.insync.replicas=1");
    cluster.feed("produce t -p 1", "tea\n");
    cluster.ask("topic reassign t --onto 1");
    cluster.await_partitions("t", "replicas", json!([[1], [1], [1]]));
    let grow = "topic reassign --all --replication-factor 3";
    let moves = "t-0: 1 → 2,3,1\nt-1: 1 → 3,1,2\nt-2: 1 → 1,2,3\n";
    assert_eq!(cluster.ask(&format!("{grow} --dry-run")), moves);
    assert_eq!(cluster.ask(grow), moves);
    cluster.await_partitions("t", "replicas", json!([[2, 3, 1], [3, 1, 2], [1, 2, 3]]));
    assert_eq!(cluster.ask(grow), "there is nothing to move\n");
    assert_eq!(
        cluster.ask("topic elect-leaders t -p 0"),
        "t-0 now has its preferred leader\n"
    );
    cluster.ask("topic elect-leaders --all");
    cluster.await_partitions("t", "leader", json!([2, 3, 1]));
    assert_eq!(cluster.ask("consume t -n 1"), "tea\n");

    cluster.ask("topic reassign t -p 2 --to 1");
    cluster.order("node stop 3");
    cluster.ask("topic reassign t -p 2 --to 3 --no-wait");
    for (line, cause) in [
        (
            "topic reassign t --replication-factor 2",
            "t-2 is being moved already",
        ),
        (
            "topic reassign t -p 0 --replication-factor 4",
            "cannot have 4 replicas",
        ),
        ("topic reassign t --to 1,9", "there is no broker 9"),
        (
            "topic reassign t -p 0 --to 1,1",
            "INVALID_REPLICA_ASSIGNMENT",
        ),
        ("topic reassign t -p 3 --to 1", "t has no partition 3"),
        ("topic elect-leaders u", "there is no topic"),
        (
            "topic elect-leaders t -p 1",
            "PREFERRED_LEADER_NOT_AVAILABLE",
        ),
    ] {
        assert_fails(cluster.try_feed(line, ""), cause);
    }
    cluster.ask("topic reassign --all --cancel");
    cluster.await_partitions("t", "replicas", json!([[2, 3, 1], [3, 1, 2], [1]]));
}

#[test]
fn voters_and_brokers_are_listed_and_removed() {
    let cluster = setup("").start();
    let voters = || {
        let described = cluster.json("quorum describe");
        let nodes = described["nodes"].as_array().unwrap().iter();
        Vec::from_iter(nodes.filter(|it| it["role"] != "observer").cloned())
    };
    let before = voters();
    assert_eq!(Vec::from_iter(before.iter().map(|it| &it["id"])), [1, 2, 3]);
    assert_eq!(before.iter().filter(|it| it["role"] == "leader").count(), 1);
    let add = format!(
        "quorum add-voter 3 {}",
        before[2]["address"].as_str().unwrap()
    );
    assert_fails(cluster.try_feed(&add, ""), "node 3 votes already");
    assert_fails(
        cluster.try_feed("quorum remove-voter 4", ""),
        "node 4 is not a voter",
    );

    assert_eq!(
        cluster.ask("quorum remove-voter 3"),
        "node 3 no longer votes\n"
    );
    assert_eq!(voters().len(), 2);
    wait_until("node 3 as a voter", || {
        cluster.try_feed(&add, "").status.success()
    });
    assert_eq!(voters()[2]["directory_id"], before[2]["directory_id"]);

    let fenced = || {
        let brokers = cluster.json("broker list");
        Value::from_iter(
            brokers
                .as_array()
                .unwrap()
                .iter()
                .map(|it| it["fenced"].clone()),
        )
    };
    cluster.order("node kill 3");
    wait_until("a fenced broker", || {
        fenced() == json!([false, false, true])
    });
    assert_eq!(
        cluster.ask("broker unregister 3"),
        "unregistered broker 3\n"
    );
    wait_until("two brokers", || fenced() == json!([false, false]));
    assert_fails(
        cluster.try_feed("broker unregister 7", ""),
        "BROKER_ID_NOT_REGISTERED",
    );
}

#[test]
fn the_shell_takes_a_commit_through_a_failover() {
    let script = "init a; consumer c t; begin a; send a t:all x; pause after-marker; commit a; poll c; node kill a; \
                  poll c; restart; link cut 1 2; link heal; node freeze t-0";
    let pieces = [
        "a is paused at after-marker",
        "c reads 1 record",
        "is killed",
        "CompleteCommit",
        "c reads 1 record",
        "is running",
        "link 1-2 is cut",
        "link 1-2 is up",
        "is frozen",
    ];
    assert_tells(
        &printed(run("shell --nodes 3 --topic t:2", lines(script))),
        &pieces,
    );
    assert_fails(run("shell", "node kill 1"), "this needs a cluster");
    assert_fails(
        start().try_feed("shell --nodes 3", ""),
        "--nodes is for the throwaway",
    );
}
