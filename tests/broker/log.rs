//! The log as a product: its levels, its escaping, and a reader that stalls.

use kafka_protocol::messages::{InitProducerIdRequest, MetadataRequest};
use serde_json::Value;

use crate::support::{Client, Sender, Setup, batch, produce_request, text};

fn init(client: &mut Client, id: &str, timeout_ms: i32) {
    let request = InitProducerIdRequest::default().with_transaction_timeout_ms(timeout_ms);
    client.call(4, &request.with_transactional_id(Some(text(id).into())));
}

#[test]
fn a_refusal_says_why() {
    let mut broker = Setup::new().start();
    let mut client = broker.connect();
    init(&mut client, "patient", i32::MAX);
    assert!(
        broker
            .wait_for_line("txn.refused")
            .contains("transaction.max.timeout.ms")
    );

    client.create_topic("gap", 1);
    for sequence in [0, 2] {
        let records = batch(Sender::Idempotent(9, sequence), 0, 1, &[b"value"]);
        client.call(9, &produce_request("gap", 0, -1, records));
    }
    assert!(
        broker
            .wait_for_line("produce.refused")
            .contains("expected sequence 1 but got 2")
    );
}

#[test]
fn debug_lines_carry_their_request_across_mailboxes() {
    let mut broker = Setup::new().rust_log("klamm=debug").start();
    broker.connect().assert_served();
    let mut client = broker.connect();
    client.call(1, &MetadataRequest::default());
    init(&mut client, "traced", 1000);
    broker.stop();

    let objects = broker
        .lines
        .iter()
        .map(|line| serde_json::from_str(line).unwrap());
    let is_of_request = |line: &Value| line["connection"] == 2 && line["correlation_id"] == 2;
    let actors: Vec<_> = objects
        .filter(is_of_request)
        .map(|it| it["actor"].clone())
        .collect();
    for actor in [
        "connection",
        "txn-coordinator",
        "partition/__transaction_state-0",
    ] {
        assert!(
            actors.contains(&actor.into()),
            "{actor} is not among {actors:?}"
        );
    }
}

#[test]
fn the_ready_line_is_printed_at_any_level() {
    let mut broker = Setup::new().rust_log("error").start();
    init(&mut broker.connect(), "unlogged", 1000);
    broker.stop();
    assert_eq!(broker.lines.len(), 1);
}

#[test]
fn a_clients_text_cannot_forge_a_line() {
    let id = "a\"\\\n\u{1b}[31m\u{202e}é";
    let mut json = Setup::new().start();
    init(&mut json.connect(), id, 1000);
    json.stop();
    assert_eq!(json.events("txn.transition")[0]["transactional_id"], id);

    let mut plain = Setup::new().set("klamm.log.format=text").start();
    init(&mut plain.connect(), id, 1000);
    let line = plain.wait_for_line("Empty → Empty");
    assert!(
        line.contains(r#"a"\\u000a\u001b[31m\u202eé: Empty"#),
        "{line}"
    );
}

#[test]
fn a_stalled_reader_costs_lines_but_no_service() {
    let mut broker = Setup::new().set("klamm.durability=process").start();
    let mut client = broker.connect();
    // Each new epoch logs its id twice, which overflows the reader's queue, the pipe and the buffer.
    let id = "x".repeat(1000);
    for _ in 0..8000 {
        init(&mut client, &id, 1000);
    }
    broker.wait_for_line("log.dropped");
    broker.stop();
    let counts = broker.events("log.dropped").into_iter();
    let dropped: u64 = counts.map(|it| it["count"].as_u64().unwrap()).sum();
    assert_eq!(broker.events("txn.transition").len() as u64 + dropped, 8000);
}

#[test]
fn a_refusal_that_repeats_is_counted_and_hides_no_other() {
    let mut broker = Setup::new().start();
    let mut client = broker.connect();
    client.create_topic("gap", 1);
    let first = batch(Sender::Idempotent(9, 0), 0, 1, &[b"value"]);
    client.call(9, &produce_request("gap", 0, -1, first));
    for sequence in 2..302 {
        init(&mut client, "again", 0);
        let records = batch(Sender::Idempotent(9, sequence), 0, 1, &[b"value"]);
        client.call(9, &produce_request("gap", 0, -1, records));
    }
    init(&mut client, "once", 0);
    broker.stop();
    for (event, sent) in [("txn.refused", 301), ("produce.refused", 300)] {
        let counts = broker.events("log.repeated").into_iter();
        let counts = counts.filter(|it| it["repeated"] == event);
        let left_out: u64 = counts.map(|it| it["count"].as_u64().unwrap()).sum();
        assert_eq!(broker.events(event).len() as u64 + left_out, sent);
        assert!(left_out > 200, "{event}: {left_out}");
    }
    let refusals = broker.events("txn.refused");
    assert_eq!(refusals.last().unwrap()["transactional_id"], "once");
}
