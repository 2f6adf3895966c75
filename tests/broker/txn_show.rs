//! `klamm txn show`: the actors' messages, wide transactions, and how `txn` and `why` fail.

use std::net::TcpListener;
use std::process::Output;

use serde_json::Value;

use crate::support::{Client, klamm, wait_until};

/// A broker on which `shop` has committed one record to each of so many partitions.
fn committed(partitions: i32, keeps_messages: &str) -> klamm::Broker {
    let settings = [
        ("klamm.http.listener", "127.0.0.1:0"),
        ("klamm.durability", "process"),
        ("transaction.state.log.num.partitions", "1"),
        ("klamm.messages.keep", keeps_messages),
    ];
    let broker = klamm::Broker::start_with(&settings).unwrap();
    let mut client = Client::connect(broker.address());
    client.create_topic("orders", partitions);
    let commit = client.begin("shop", 600_000, "orders", partitions);
    assert_eq!(client.call(5, &commit).error_code, 0);
    wait_until("the commit's end", || {
        show(&broker, &[]).contains("→ CompleteCommit")
    });
    broker
}

fn run(broker: &klamm::Broker, flags: &[&str]) -> Output {
    let http = broker.http_address().unwrap().to_string();
    let arguments = ["txn", "show", "shop", "--http", &http];
    klamm().args(arguments).args(flags).output().unwrap()
}

fn show(broker: &klamm::Broker, flags: &[&str]) -> String {
    let output = run(broker, flags);
    assert!(output.status.success(), "{output:?}");
    String::from_utf8(output.stdout).unwrap()
}

fn failure(output: Output) -> String {
    assert_eq!(
        (output.status.code(), output.stdout.len()),
        (Some(1), 0),
        "{output:?}"
    );
    String::from_utf8(output.stderr).unwrap()
}

#[test]
fn the_actors_messages_are_drawn_between_their_lanes() {
    let broker = committed(2, "true");
    let diagram = show(&broker, &["--actors"]);
    let (init, diagram) = diagram.split_once("\n\n").unwrap();
    assert!(init.contains("Empty → Empty"));
    let lanes = diagram.lines().take_while(|it| it.starts_with(' '));
    let lanes = Vec::from_iter(lanes.map(|it| it.trim_start_matches([' ', '│'])));
    assert_eq!(lanes[..3], ["client", "connection/1", "txn-coordinator"]);
    assert!(lanes.ends_with(&["partition/orders-0", "partition/orders-1"]));
    assert!(lanes.contains(&"partition/__transaction_state-0"));
    let column = |lane| 14 + 4 * lanes.iter().position(|it| *it == lane).unwrap();
    let row = diagram
        .lines()
        .rfind(|it| it.contains("WriteTxnMarker  "))
        .unwrap();
    let at = |column| row.chars().nth(column).unwrap();
    assert_eq!(
        [
            at(column("txn-coordinator")),
            at(column("partition/orders-1") - 1)
        ],
        ['├', '►']
    );
    assert!(diagram.contains("→ CompleteCommit") && diagram.ends_with(" client\n"));

    let mermaid = show(&broker, &["--actors", "--mermaid"]);
    let [coordinator, partition] = ["txn-coordinator", "partition/orders-1"].map(|lane| {
        let mut keys = mermaid
            .lines()
            .filter_map(|it| it.strip_prefix("    participant L")?.split_once(" as "));
        keys.find(|it| it.1 == lane).unwrap().0
    });
    assert!(mermaid.contains(&format!("L{coordinator}->>L{partition}: WriteTxnMarker\n")));
    assert!(mermaid.contains(&format!(
        "L{partition}-->>L{coordinator}: WriteTxnMarker ok"
    )));
}

#[test]
fn without_the_setting_it_is_named() {
    let refusal = failure(run(&committed(1, "false"), &["--actors"]));
    assert!(
        refusal.contains("klamm.messages.keep=true") && refusal.contains("klamm.log.messages=true")
    );
}

#[test]
fn a_wide_transaction_keeps_its_transitions_and_folds_its_partitions() {
    let broker = committed(256, "true");
    let transitions = [
        "Empty → Ongoing",
        "Ongoing → Ongoing ×255",
        "Ongoing → PrepareCommit",
        "PrepareCommit → CompleteCommit",
    ];
    for (flags, markers) in [
        (&[][..], "COMMIT marker ×256"),
        (&["--mermaid"], "COMMIT marker ×256"),
        (&["--actors"], "WriteTxnMarker ok ×256"),
    ] {
        let shown = show(&broker, flags);
        for expected in transitions.iter().chain([&markers]) {
            assert!(shown.contains(expected), "{expected} is not in\n{shown}");
        }
        assert!(shown.lines().count() < 100, "{shown}");
    }
    assert_eq!(
        show(&broker, &["--unfold"])
            .matches("COMMIT marker at 1")
            .count(),
        256
    );
    let detail: Value = serde_json::from_str(&show(&broker, &["--json"])).unwrap();
    let appends = detail["timeline"]
        .as_array()
        .unwrap()
        .iter()
        .filter(|it| it["kind"] == "append");
    assert_eq!(appends.count(), 256);
}

#[test]
fn a_wrong_address_is_named() {
    let broker = klamm::Broker::start().unwrap();
    let kafka = broker.address().to_string();
    let closed = TcpListener::bind("127.0.0.1:0")
        .unwrap()
        .local_addr()
        .unwrap()
        .to_string();
    for command in [
        &["txn", "list"][..],
        &["txn", "show", "shop", "--actors"],
        &["why", "orders"],
    ] {
        for (address, cause) in [
            (&*closed, "cannot reach"),
            (&kafka, "not the port of its Kafka clients"),
            ("127.0.0.1 9094", "is not an address"),
            ("https://127.0.0.1:9094", "is not an address"),
            ("127.0.0.1:99999", "is not an address"),
        ] {
            let refusal = failure(
                klamm()
                    .args(command)
                    .args(["--http", address])
                    .output()
                    .unwrap(),
            );
            assert!(
                refusal.contains(address) && refusal.contains(cause),
                "{refusal}"
            );
        }
    }
}

#[test]
fn a_closed_pipe_ends_a_command_quietly() {
    let broker = committed(1, "true");
    let http = broker.http_address().unwrap().to_string();
    for command in [
        &["txn", "list"][..],
        &["txn", "show", "shop", "--follow"],
        &["txn", "show", "shop", "--actors", "--follow"],
        &["why", "orders"],
    ] {
        let (_, writer) = std::io::pipe().unwrap();
        let output = klamm()
            .args(command)
            .args(["--http", &http])
            .stdout(writer)
            .output()
            .unwrap();
        assert!(
            output.status.success() && output.stderr.is_empty(),
            "{output:?}"
        );
    }
}
