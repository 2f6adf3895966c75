//! Framing, ordering, and clients that misbehave.

use std::net::Shutdown;

use kafka_protocol::messages::fetch_request::FetchTopic;
use kafka_protocol::messages::{
    ApiVersionsRequest, EndTxnRequest, FetchRequest, InitProducerIdRequest, MetadataRequest,
    ProduceRequest, TransactionalId,
};

use crate::support::{Sender, Setup, batch, fetch_request, name, produce_request, text};

fn framed(body: &[u8]) -> Vec<u8> {
    [&(body.len() as u32).to_be_bytes(), body].concat()
}

#[test]
fn bad_bytes_close_one_connection_with_one_line() {
    let setup = Setup::new().set("klamm.request.max.decoded.bytes=1048576");
    let mut broker = setup.start();
    let mut bystander = broker.connect();
    let metadata_v1 = |body: &[u8]| framed(&[&[0, 3, 0, 1, 0, 0, 0, 1, 0, 0], body].concat());
    let many_empty_names = [&100_000_u32.to_be_bytes()[..], &[0; 200_000]].concat();
    let cases = [
        (vec![0x7f, 0xff, 0xff, 0xff], "socket.request.max.bytes"),
        (vec![0xff, 0xff, 0xff, 0xfe], "announces -2 bytes"),
        (b"GET / HTTP/1.1\r\n".to_vec(), "an HTTP request"),
        (vec![0, 0, 0, 9, 1, 2], "in the middle of a frame"),
        (framed(&[]), "malformed request header"),
        (
            framed(&[3, 0, 0, 0, 0, 0, 0, 1, 0, 0]),
            "unknown API key 768",
        ),
        (
            framed(&[0, 3, 0, 99, 0, 0, 0, 1, 0, 0]),
            "Metadata v99 is not served",
        ),
        (
            metadata_v1(&[0x7f, 0xff, 0xff, 0xff]),
            "announces 2147483647 items",
        ),
        (
            metadata_v1(&many_empty_names),
            "klamm.request.max.decoded.bytes",
        ),
    ];
    for (bytes, cause) in &cases {
        let mut client = broker.connect();
        client.write(bytes);
        let _ = client.socket.shutdown(Shutdown::Write);
        assert_eq!(client.read_frame(), None);
        let line = broker.wait_for_line("connection.closed");
        assert!(line.contains(cause), "{line}");
        bystander.assert_served();
    }
    broker.stop();
    assert_eq!(broker.events("connection.closed").len(), cases.len());
}

#[test]
fn half_sent_large_frames_hold_up_no_small_one_and_are_given_up_on() {
    let setup = Setup::new()
        .set("queued.max.request.bytes=1")
        .set("klamm.request.receive.timeout.ms=500");
    let mut broker = setup.start();
    let mut stalled = [broker.connect(), broker.connect()];
    for client in &mut stalled {
        client.write(&(100_u32 << 20).to_be_bytes());
    }
    broker.connect().assert_served();
    for client in &mut stalled {
        assert_eq!(client.read_frame(), None);
        broker.wait_for_line("klamm.request.receive.timeout.ms");
    }
}

#[test]
fn a_request_is_served_in_pieces_with_spare_bytes_and_after_a_half_close() {
    let broker = Setup::new().start();
    let mut client = broker.connect();
    let (id, frame) = client.encode(9, &MetadataRequest::default());
    for byte in framed(&[&frame[4..], b"spare"].concat()) {
        client.write(&[byte]);
    }
    client.socket.shutdown(Shutdown::Write).unwrap();
    assert_eq!(client.receive::<MetadataRequest>(9, id).brokers.len(), 1);
    assert_eq!(client.read_frame(), None);
}

#[test]
fn pipelined_requests_take_effect_and_are_answered_in_order() {
    let broker = Setup::new().start();
    let mut client = broker.connect();
    client.create_topic("ordered", 1);
    let mut stored = Vec::new();
    let mut produce = |sequence: i32| {
        // Some are large enough to be read apart from the rest, and to be fetched by `sendfile`.
        let value = vec![sequence as u8; if sequence % 50 == 0 { 300_000 } else { 10 }];
        let at = |offset| batch(Sender::Idempotent(5, sequence), offset, 1, &[&value]);
        stored.extend(at(sequence.into()));
        client.send(
            9,
            &produce_request("ordered", 0, [-1, 1, 0][sequence as usize % 3], at(0)),
        )
    };
    let ids: Vec<_> = (0..301).map(&mut produce).collect();
    let fetch = fetch_request(FetchTopic::default().with_topic(name("ordered")), 0);
    let fetch_id = client.send(12, &fetch);

    for (offset, id) in (0..).zip(ids).filter(|(offset, _)| offset % 3 != 2) {
        let response = client.receive::<ProduceRequest>(9, id);
        assert_eq!(
            response.responses[0].partition_responses[0].base_offset,
            offset
        );
    }
    let fetched = client
        .receive::<FetchRequest>(12, fetch_id)
        .responses
        .remove(0);
    assert!(fetched.partitions[0].records.as_deref() == Some(&stored[..]));
}

#[test]
fn a_transaction_outlives_its_connections() {
    let mut broker = Setup::new().rust_log("klamm=debug").start();
    let mut client = broker.connect();
    client.create_topic("orders", 1);
    let id = TransactionalId(text("tx"));
    let init = InitProducerIdRequest::default()
        .with_transactional_id(Some(id.clone()))
        .with_transaction_timeout_ms(600_000);
    let producer = client.call(5, &init);
    let sender = Sender::Transactional(producer.producer_id.0, producer.producer_epoch);
    let records = batch(sender, 0, 1, &[b"open"]);
    let write =
        produce_request("orders", 0, -1, records.clone()).with_transactional_id(Some(id.clone()));
    client.call(12, &write);
    drop(client);
    broker.wait_for_line("closed connection 1:");

    let commit = EndTxnRequest::default()
        .with_transactional_id(id)
        .with_producer_id(producer.producer_id)
        .with_producer_epoch(producer.producer_epoch)
        .with_committed(true);
    for _ in 0..2 {
        assert_eq!(broker.connect().call(5, &commit).error_code, 0);
    }
    assert!(broker.connect().fetch("orders", 0).starts_with(&records));
}

#[test]
fn a_fetch_with_nothing_to_give_has_empty_records_and_never_null() {
    let broker = Setup::new().start();
    let mut client = broker.connect();
    client.create_topic("empty", 1);
    for version in 4..=12 {
        for (partition, offset, error_code) in [(0, 0, 0), (0, 9, 1), (1, 0, 3)] {
            let mut request =
                fetch_request(FetchTopic::default().with_topic(name("empty")), partition);
            request.topics[0].partitions[0].fetch_offset = offset;
            let data = &client.call(version, &request).responses[0].partitions[0];
            assert_eq!(
                (data.error_code, data.records.as_deref()),
                (error_code, Some(&[][..]))
            );
        }
    }
}

#[test]
fn with_acks_0_a_write_outlives_its_connection_and_an_error_closes_it() {
    let broker = Setup::new().start();
    let mut client = broker.connect();
    client.create_topic("quiet", 1);
    let records = batch(Sender::Plain, 0, 1, &[b"unanswered"]);
    broker
        .connect()
        .send(9, &produce_request("quiet", 0, 0, records.clone()));
    let poll = fetch_request(FetchTopic::default().with_topic(name("quiet")), 0);
    let mut fetched = client.call(12, &poll.with_min_bytes(1).with_max_wait_ms(100_000));
    assert_eq!(
        fetched.responses.remove(0).partitions[0].records,
        Some(records.clone())
    );

    client.send(9, &produce_request("quiet", 1, 0, records));
    assert_eq!(client.read_frame(), None);
}

#[test]
fn a_client_that_stops_reading_harms_only_itself() {
    let broker = Setup::new().start();
    let mut client = broker.connect();
    client.create_topic("large", 1);
    let records = batch(Sender::Plain, 0, 1, &[&[7; 900_000]]);
    client.call(9, &produce_request("large", 0, -1, records.clone()));
    let mut deaf = broker.connect();
    for _ in 0..100 {
        deaf.send(
            12,
            &fetch_request(FetchTopic::default().with_topic(name("large")), 0),
        );
    }
    assert!(client.fetch("large", 0) == records);
}

#[test]
fn idle_and_surplus_connections_are_closed() {
    let mut broker = Setup::new().set("max.connections=1").start();
    let mut first = broker.connect();
    first.call(0, &ApiVersionsRequest::default());
    assert_eq!(broker.connect().read_frame(), None);
    broker.wait_for_line("max.connections");

    let broker = Setup::new().set("connections.max.idle.ms=50").start();
    assert_eq!(broker.connect().read_frame(), None);
}
