//! A blocking client over the `kafka-protocol` crate.

use std::io::{Read, Write};
use std::net::{SocketAddr, TcpStream};

use bytes::{Bytes, BytesMut};
use kafka_protocol::messages::create_topics_request::CreatableTopic;
use kafka_protocol::messages::fetch_request::{FetchPartition, FetchTopic};
use kafka_protocol::messages::produce_request::{PartitionProduceData, TopicProduceData};
use kafka_protocol::messages::*;
use kafka_protocol::protocol::{Decodable, Encodable, HeaderVersion, Request, StrBytes};
use kafka_protocol::records::*;

use super::PATIENCE;

pub fn text(text: &str) -> StrBytes {
    StrBytes::from_string(text.to_owned())
}

pub fn name(topic: &str) -> TopicName {
    text(topic).into()
}

#[derive(Clone, Copy)]
pub enum Sender {
    Plain,
    /// With a producer id, at epoch 0, and a sequence.
    Idempotent(i64, i32),
    /// With a producer id and an epoch, at sequence 0.
    Transactional(i64, i16),
}

pub fn batch(sender: Sender, offset: i64, timestamp: i64, values: &[&[u8]]) -> Bytes {
    let (producer_id, producer_epoch, sequence) = match sender {
        Sender::Plain => (-1, -1, -1),
        Sender::Idempotent(id, sequence) => (id, 0, sequence),
        Sender::Transactional(id, epoch) => (id, epoch, 0),
    };
    let record = |(index, value): (i32, &&[u8])| Record {
        transactional: matches!(sender, Sender::Transactional(..)),
        control: false,
        delete_horizon: false,
        partition_leader_epoch: 0,
        producer_id,
        producer_epoch,
        timestamp_type: TimestampType::Creation,
        offset: offset + i64::from(index),
        sequence: sequence + index,
        timestamp,
        key: None,
        value: Some(Bytes::copy_from_slice(value)),
        headers: Default::default(),
    };
    let records: Vec<_> = (0..).zip(values).map(record).collect();
    let options = RecordEncodeOptions {
        version: 2,
        compression: Compression::None,
    };
    let mut bytes = BytesMut::new();
    RecordBatchEncoder::encode(&mut bytes, &records, &options).unwrap();
    bytes.freeze()
}

pub fn produce_request(topic: &str, partition: i32, acks: i16, batch: Bytes) -> ProduceRequest {
    let data = PartitionProduceData::default()
        .with_index(partition)
        .with_records(Some(batch));
    let topic = TopicProduceData::default()
        .with_name(name(topic))
        .with_partition_data(vec![data]);
    ProduceRequest::default()
        .with_acks(acks)
        .with_topic_data(vec![topic])
}

/// Reads what is committed.
pub fn fetch_request(topic: FetchTopic, partition: i32) -> FetchRequest {
    let partition = FetchPartition::default()
        .with_partition(partition)
        .with_partition_max_bytes(i32::MAX);
    let topics = vec![topic.with_partitions(vec![partition])];
    FetchRequest::default()
        .with_isolation_level(1)
        .with_topics(topics)
}

pub struct Client {
    pub socket: TcpStream,
    sent: i32,
}

impl Client {
    pub fn connect(address: SocketAddr) -> Self {
        let socket = TcpStream::connect(address).unwrap();
        socket.set_read_timeout(Some(PATIENCE)).unwrap();
        socket.set_nodelay(true).unwrap();
        Self { socket, sent: 0 }
    }

    /// Returns the next correlation id, and a frame that carries it.
    pub fn encode<R: Request>(&mut self, version: i16, request: &R) -> (i32, Vec<u8>) {
        self.sent += 1;
        let header = RequestHeader::default()
            .with_request_api_key(R::KEY)
            .with_request_api_version(version)
            .with_correlation_id(self.sent)
            .with_client_id(Some(text("test")));
        let mut body = BytesMut::new();
        header
            .encode(&mut body, R::header_version(version))
            .unwrap();
        request.encode(&mut body, version).unwrap();
        (
            self.sent,
            [&(body.len() as u32).to_be_bytes()[..], &body].concat(),
        )
    }

    pub fn send<R: Request>(&mut self, version: i16, request: &R) -> i32 {
        let (correlation_id, frame) = self.encode(version, request);
        self.write(&frame);
        correlation_id
    }

    pub fn write(&mut self, bytes: &[u8]) {
        self.socket.write_all(bytes).unwrap();
    }

    /// The next frame, with its size. `None` if the broker has closed the connection.
    pub fn read_frame(&mut self) -> Option<Bytes> {
        let mut size = [0; 4];
        if let Err(error) = self.socket.read_exact(&mut size) {
            assert_ne!(
                error.kind(),
                std::io::ErrorKind::WouldBlock,
                "no reply came"
            );
            return None;
        }
        let mut frame = vec![0; 4 + u32::from_be_bytes(size) as usize];
        frame[..4].copy_from_slice(&size);
        self.socket.read_exact(&mut frame[4..]).unwrap();
        Some(frame.into())
    }

    pub fn receive<R: Request>(&mut self, version: i16, correlation_id: i32) -> R::Response {
        let mut frame = self.read_frame().expect("a reply").slice(4..);
        let header = ResponseHeader::decode(&mut frame, R::Response::header_version(version));
        assert_eq!(header.unwrap().correlation_id, correlation_id);
        let response = R::Response::decode(&mut frame, version).unwrap();
        assert!(frame.is_empty(), "stray bytes follow the reply");
        response
    }

    pub fn call<R: Request>(&mut self, version: i16, request: &R) -> R::Response {
        let correlation_id = self.send(version, request);
        self.receive::<R>(version, correlation_id)
    }

    pub fn create_topic(&mut self, topic: &str, partitions: i32) {
        let topic = CreatableTopic::default()
            .with_name(name(topic))
            .with_num_partitions(partitions)
            .with_replication_factor(1);
        let response = self.call(2, &CreateTopicsRequest::default().with_topics(vec![topic]));
        assert_eq!(response.topics[0].error_code, 0);
    }

    /// Writes one record to each of a topic's first partitions under protocol V2, in a request each.
    /// Returns the request that commits them.
    pub fn begin(
        &mut self,
        id: &str,
        timeout_ms: i32,
        topic: &str,
        partitions: i32,
    ) -> EndTxnRequest {
        let id = TransactionalId::from(text(id));
        let init = InitProducerIdRequest::default()
            .with_transactional_id(Some(id.clone()))
            .with_transaction_timeout_ms(timeout_ms);
        let find = FindCoordinatorRequest::default()
            .with_key_type(1)
            .with_key(id.0.clone());
        self.call(1, &find);
        let producer = self.call(4, &init);
        assert_eq!(producer.error_code, 0);
        let sender = Sender::Transactional(*producer.producer_id, producer.producer_epoch);
        for partition in 0..partitions {
            let request = produce_request(topic, partition, -1, batch(sender, 0, 1, &[b"payload"]));
            let response = self.call(12, &request.with_transactional_id(Some(id.clone())));
            assert_eq!(response.responses[0].partition_responses[0].error_code, 0);
        }
        EndTxnRequest::default()
            .with_transactional_id(id)
            .with_producer_id(producer.producer_id)
            .with_producer_epoch(producer.producer_epoch)
            .with_committed(true)
    }

    /// The stored bytes of one partition, up to its last stable offset.
    pub fn fetch(&mut self, topic: &str, partition: i32) -> Bytes {
        let request = fetch_request(FetchTopic::default().with_topic(name(topic)), partition);
        let data = self
            .call(7, &request)
            .responses
            .remove(0)
            .partitions
            .remove(0);
        assert_eq!(data.error_code, 0);
        data.records.expect("records are never null")
    }

    pub fn assert_served(&mut self) {
        assert_eq!(self.call(0, &ApiVersionsRequest::default()).error_code, 0);
    }
}
