//! Replays a capture of a Spring application's two transactions against Apache Kafka 1.1.

use std::collections::HashMap;
use std::path::Path;

use kafka_protocol::messages::offset_fetch_request::OffsetFetchRequestTopic;
use kafka_protocol::messages::{FindCoordinatorResponse, OffsetFetchRequest};
use kafka_protocol::protocol::Decodable;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::support::{Broker, Client, Setup, name, text};

const TOPIC: &str = "TRANSACTION-ONE-TOPIC-1";
const GROUP: &str = "spring-kafka-evo-consumer-004";
/// The capture's producer ids are this much higher than those of a new broker.
const FIRST_CAPTURED_ID: i64 = 3000;
/// The size of the capture's one batch, which ends its Produce request.
const BATCH_BYTES: usize = 127;

#[derive(Deserialize)]
struct Exchange {
    api: String,
    client_id: String,
    request: String,
    response: Option<String>,
}

fn exchanges() -> Vec<Exchange> {
    serde_json::from_str(include_str!("../data/transaction-capture.json")).unwrap()
}

/// A captured frame, with the producer ids that a new broker hands out.
fn frame(hex: &str) -> Vec<u8> {
    let renumber = |hex: String, id: i64| {
        hex.replace(
            &format!("{:016x}", FIRST_CAPTURED_ID + id),
            &format!("{id:016x}"),
        )
    };
    let hex = (0..2).fold(hex.to_owned(), renumber);
    let byte = |index| u8::from_str_radix(&hex[index..index + 2], 16).unwrap();
    (0..hex.len()).step_by(2).map(byte).collect()
}

fn send(client: &mut Client, exchange: &Exchange) -> Vec<u8> {
    let mut request = frame(&exchange.request);
    if exchange.api == "Produce" {
        let batch = request.len() - BATCH_BYTES;
        let checksum = crc_fast::crc32_iscsi(&request[batch + 21..]);
        request[batch + 17..batch + 21].copy_from_slice(&checksum.to_be_bytes());
    }
    client.write(&request);
    client.read_frame().expect("a reply").into()
}

/// With `is_capped`, the broker must also turn down ApiVersions v3 as the captured one did.
fn replay(setup: Setup, is_capped: bool) -> Broker {
    let mut broker = setup.start();
    broker.connect().create_topic(TOPIC, 2);
    let mut clients = HashMap::new();
    for exchange in exchanges() {
        if exchange.api == "WriteTxnMarkers" {
            broker.wait_for_line("→ CompleteCommit");
            continue;
        }
        let client = clients.entry(exchange.client_id.clone());
        let reply = send(client.or_insert_with(|| broker.connect()), &exchange);
        match (exchange.api.as_str(), exchange.response.as_deref()) {
            ("FindCoordinator", _) => {
                let found = FindCoordinatorResponse::decode(&mut &reply[8..], 1).unwrap();
                let expected = (0, i32::from(broker.addresses[0].port()));
                assert_eq!((found.error_code, found.port), expected);
            }
            (api, Some(captured)) if api != "ApiVersions" || is_capped => {
                assert_eq!(reply, frame(captured), "{api}");
            }
            _ => assert_eq!(reply[8..10], [0, 0], "ApiVersions succeeds"),
        }
    }

    let topic = OffsetFetchRequestTopic::default()
        .with_name(name(TOPIC))
        .with_partition_indexes(vec![1]);
    let request = OffsetFetchRequest::default()
        .with_group_id(text(GROUP).into())
        .with_topics(Some(vec![topic]));
    let offsets = broker.connect().call(3, &request);
    assert_eq!(offsets.topics[0].partitions[0].committed_offset, 1);
    assert!(broker.connect().fetch(TOPIC, 1).len() >= BATCH_BYTES);
    broker
}

fn old_broker() -> Setup {
    Setup::new().file(Path::new(env!("CARGO_MANIFEST_DIR")).join("config/kafka-1.1.properties"))
}

#[test]
fn the_log_tells_the_story() {
    let broker = replay(Setup::new().set("klamm.log.format=text"), false);
    let lines = broker
        .lines
        .iter()
        .skip_while(|line| !line.contains("Empty → Empty"));
    // The controller's lines hold random topic ids.
    let story = lines.filter(|line| !line.contains(" controller "));
    let untimed: Vec<_> = story.map(|line| line.split_once(' ').unwrap().1).collect();
    insta::assert_snapshot!(untimed.join("\n"));
}

#[test]
fn under_old_versions_the_negotiation_replays_too_and_json_lines_are_flat() {
    let broker = replay(old_broker(), true);
    let pick = |event, fields: &[&str]| -> Vec<Value> {
        let of = |line: Value| fields.iter().map(|field| line[field].clone()).collect();
        broker.events(event).into_iter().map(of).collect()
    };
    let fields = [
        "actor",
        "transactional_id",
        "producer_id",
        "producer_epoch",
        "from",
        "to",
        "cause",
    ];
    let expected = json!([
        "txn-coordinator",
        "tx-kafka-0",
        0,
        0,
        "Ongoing",
        "PrepareCommit",
        "EndTxn"
    ]);
    assert_eq!(pick("txn.transition", &fields)[2], expected);
    let fields = [
        "actor",
        "producer_id",
        "topic",
        "partition",
        "offset",
        "result",
    ];
    let expected = [
        json!([format!("partition/{TOPIC}-1"), 0, TOPIC, 1, 1, "COMMIT"]),
        json!([
            "partition/__consumer_offsets-15",
            1,
            "__consumer_offsets",
            15,
            1,
            "COMMIT"
        ]),
    ];
    assert_eq!(pick("txn.marker", &fields), expected);

    for line in &broker.lines {
        let object: serde_json::Map<_, _> = serde_json::from_str(line).unwrap();
        assert!(
            object.values().all(|it| !it.is_object() && !it.is_array()),
            "{line}"
        );
    }
}

#[test]
fn the_captured_marker_requests_are_served() {
    let broker = replay(old_broker(), true);
    for exchange in exchanges().iter().filter(|it| it.api == "WriteTxnMarkers") {
        let captured = frame(exchange.response.as_deref().unwrap());
        assert_eq!(send(&mut broker.connect(), exchange), captured);
    }
}
