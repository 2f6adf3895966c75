//! What "build your own Kafka" stage tests ask of a broker, on a directory written by hand as theirs is.

use std::fs;
use std::net::Shutdown;
use std::path::Path;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use bytes::Bytes;
use kafka_protocol::messages::describe_topic_partitions_request::TopicRequest;
use kafka_protocol::messages::fetch_request::FetchTopic;
use kafka_protocol::messages::*;

use crate::support::{Broker, Sender, Setup, batch, fetch_request, name, produce_request, text};

const SEPTEMBER_2024: i64 = 1_726_045_973_899;
const DIRECTORY_ID: [u8; 16] = [0xfb; 16];
/// Each topic's name, id and partition count.
const TOPICS: [(&str, [u8; 16], u8); 2] = [("pear", [0x71; 16], 2), ("apple", [0xff; 16], 1)];
const FIRST_SEGMENT: &str = "00000000000000000000.log";

/// What `apple-0` holds: one batch for each message, all with the same producer and sequence.
fn stored() -> Vec<u8> {
    let message = |offset, value| batch(Sender::Idempotent(0, 0), offset, SEPTEMBER_2024, &[value]);
    [message(0, b"Hello"), message(1, b"Kafka")].concat()
}

fn metadata_log() -> Vec<u8> {
    let compact = |text: &str| [&[text.len() as u8 + 1], text.as_bytes()].concat();
    let feature = [&[1, 12, 0][..], &compact("metadata.version"), &[0, 20, 0]].concat();
    let mut log = batch(Sender::Plain, 1, SEPTEMBER_2024, &[&feature]).to_vec();
    let mut offset = 2;
    for (topic, id, partition_count) in TOPICS {
        let mut records = vec![[&[1, 2, 0][..], &compact(topic), &id, &[0]].concat()];
        records.extend((0..partition_count).map(|index| {
            let replicas_and_leader = [2, 0, 0, 0, 1, 2, 0, 0, 0, 1, 1, 1, 0, 0, 0, 1];
            let head = [1, 3, 1, 0, 0, 0, index];
            [
                &head[..],
                &id,
                &replicas_and_leader,
                &[0; 8],
                &[2],
                &DIRECTORY_ID,
                &[0],
            ]
            .concat()
        }));
        let records: Vec<_> = records.iter().map(Vec::as_slice).collect();
        log.extend(batch(Sender::Plain, offset, SEPTEMBER_2024, &records));
        offset += records.len() as i64;
    }
    log
}

fn write_partition(directory: &Path, topic_id: [u8; 16], log: &[u8]) {
    fs::create_dir_all(directory).unwrap();
    let identity = format!("version: 0\ntopic_id: {}", STANDARD.encode(topic_id));
    fs::write(directory.join("partition.metadata"), identity).unwrap();
    fs::write(directory.join(FIRST_SEGMENT), log).unwrap();
}

fn start(has_topics: bool) -> Broker {
    let setup = Setup::bare().file("server.properties");
    let properties = "process.roles=broker,controller\nnode.id=1\n\
        controller.quorum.voters=1@localhost:9093\nlisteners=PLAINTEXT://:0,CONTROLLER://:9093\n\
        controller.listener.names=CONTROLLER\n\
        listener.security.protocol.map=CONTROLLER:PLAINTEXT,PLAINTEXT:PLAINTEXT,SSL:SSL,SASL_SSL:SASL_SSL\n\
        log.dirs=klamm-data";
    fs::write(setup.home().join("server.properties"), properties).unwrap();
    let data = setup.data();
    fs::create_dir(&data).unwrap();
    let id = STANDARD.encode(DIRECTORY_ID);
    let meta = format!(
        "#\n#Sep 2024\ncluster.id=IAAAAAAAQACAAAAAAAAAAQ\ndirectory.id={id}\nnode.id=1\nversion=1\n"
    );
    fs::write(data.join("meta.properties"), meta).unwrap();
    fs::write(
        data.join(".kafka_cleanshutdown"),
        r#"{"version":0,"brokerEpoch":10}"#,
    )
    .unwrap();
    if has_topics {
        write_partition(
            &data.join("__cluster_metadata-0"),
            1_u128.to_be_bytes(),
            &metadata_log(),
        );
        write_partition(&data.join("pear-0"), TOPICS[0].1, &[]);
        write_partition(&data.join("pear-1"), TOPICS[0].1, &[]);
        write_partition(&data.join("apple-0"), TOPICS[1].1, &stored());
    }
    setup.start()
}

#[test]
fn api_versions_are_answered_to_several_clients_in_any_order() {
    let broker = start(false);
    let request = ApiVersionsRequest::default()
        .with_client_software_name(text("kafka-cli"))
        .with_client_software_version(text("0.1"));
    let mut clients = [broker.connect(), broker.connect(), broker.connect()];
    for _ in 0..2 {
        let ids = clients.each_mut().map(|client| client.send(4, &request));
        for (client, id) in clients.iter_mut().zip(ids).rev() {
            let response = client.receive::<ApiVersionsRequest>(4, id);
            let serves = |(key, version)| {
                let mut apis = response.api_keys.iter();
                apis.any(|it| {
                    it.api_key == key && (it.min_version..=it.max_version).contains(&version)
                })
            };
            assert!([(18, 4), (75, 0), (1, 16), (0, 11)].into_iter().all(serves));
        }
    }

    let (id, mut frame) = clients[0].encode(4, &request);
    frame[6..8].copy_from_slice(&1234_i16.to_be_bytes());
    clients[0].write(&frame);
    let refusal = clients[0].receive::<ApiVersionsRequest>(0, id);
    assert_eq!((refusal.error_code, refusal.api_keys.len()), (35, 1));
    clients[0].assert_served();
}

#[test]
fn the_stage_texts_example_is_answered() {
    let broker = start(false);
    let mut client = broker.connect();
    client.write(b"\0\0\0\x20\0\x4b\0\0\0\0\0\x07\0\x09kafka-cli\0\x02\x04foo\0\0\0\0\x64\xff\0");
    client.socket.shutdown(Shutdown::Write).unwrap();
    let head = b"\0\0\0\x29\0\0\0\x07\0\0\0\0\0\x02\0\x03\x04foo";
    let expected = [&head[..], &[0; 16], b"\0\x01\0\0\x0d\xf8\0\xff\0"].concat();
    assert_eq!(client.read_frame().unwrap(), expected);
}

#[test]
fn topics_are_described_in_order_of_name_and_by_pages() {
    let broker = start(true);
    let topics = ["pear", "unknown", "apple"].map(|it| TopicRequest::default().with_name(name(it)));
    let request = DescribeTopicPartitionsRequest::default().with_topics(topics.to_vec());
    let describe = |limit| {
        broker
            .connect()
            .call(0, &request.clone().with_response_partition_limit(limit))
    };

    let whole = describe(3);
    let known = whole.topics.iter().filter(|it| it.error_code == 0);
    let shapes: Vec<_> = known
        .map(|it| (it.topic_id.into_bytes(), it.partitions.len()))
        .collect();
    assert_eq!(shapes, [(TOPICS[1].1, 1), (TOPICS[0].1, 2)]);
    let cursor = describe(2).next_cursor.unwrap();
    assert_eq!(
        (cursor.topic_name, cursor.partition_index),
        (name("pear"), 1)
    );
}

#[test]
fn stored_batches_are_fetched_byte_for_byte() {
    let broker = start(true);
    let mut client = broker.connect();
    assert!(
        client
            .call(16, &FetchRequest::default().with_max_wait_ms(500))
            .responses
            .is_empty()
    );
    let cases = [
        (TOPICS[1].1, 0, stored()),
        (TOPICS[0].1, 0, vec![]),
        ([9; 16], 100, vec![]),
    ];
    for (id, error_code, records) in cases {
        let mut topic = FetchTopic::default();
        topic.topic_id = format!("{:032x}", u128::from_be_bytes(id)).parse().unwrap();
        let topic = client
            .call(16, &fetch_request(topic, 0))
            .responses
            .remove(0);
        assert_eq!(topic.topic_id.into_bytes(), id);
        assert_eq!(topic.partitions[0].error_code, error_code);
        assert_eq!(topic.partitions[0].records, Some(Bytes::from(records)));
    }
}

#[test]
fn a_produced_batch_is_in_its_file_when_the_reply_arrives() {
    let broker = start(true);
    let records = batch(
        Sender::Idempotent(0, 0),
        0,
        SEPTEMBER_2024,
        &[b"one", b"two"],
    );
    let produce = |topic, partition| {
        let mut response = broker
            .connect()
            .call(11, &produce_request(topic, partition, -1, records.clone()));
        let result = response.responses.remove(0).partition_responses.remove(0);
        (
            result.error_code,
            result.base_offset,
            result.log_append_time_ms,
            result.log_start_offset,
        )
    };
    assert_eq!(
        [produce("pear", 2), produce("plum", 0)],
        [(3, -1, -1, -1); 2]
    );
    assert_eq!(produce("pear", 1), (0, 0, -1, 0));
    let data = broker.setup.data();
    assert_eq!(
        fs::read(data.join("pear-1").join(FIRST_SEGMENT)).unwrap(),
        records
    );
    assert!(!data.join("plum-0").exists());
}
