//! Writes records, and plays a producer that is idempotent but has no transactions.

use std::collections::BTreeMap;
use std::rc::Rc;

use futures_util::future::join_all;

use super::history::*;
use super::network::Flight;
use super::world::World;
use crate::config::Durability;
use crate::protocol::Records;
use crate::protocol::messages::init_producer_id::InitProducerIdRequest;
use crate::protocol::messages::produce::*;
use crate::record::{self, BatchBuilder};
use crate::sim::client::init_request;
use crate::types::{ErrorCode, Offset, Producer, Text, TxnProtocol};

const KEYS: usize = 4;
const PADDING: [u8; 40] = [b'.'; 40];

/// One producer id and epoch.
pub struct Sender {
    pub producer: Producer,
    sequences: BTreeMap<Place, i32>,
}

/// A transaction, as a write needs to know it.
pub struct Within {
    pub id: TransactionId,
    pub name: Text,
    pub protocol: TxnProtocol,
}

/// A Produce whose records are in the history, and are still to be sent.
pub struct Write {
    version: i16,
    request: ProduceRequest,
    /// For each partition, the log that it was known to be, and the records.
    parts: Vec<(Option<Log>, std::ops::Range<RecordId>)>,
    is_promised: bool,
    flight: Rc<Flight>,
}

pub async fn produce_idempotently(world: Rc<World>) {
    while world.is_busy.get() {
        let Some(producer) = init(&world, &init_request(None, Producer::NONE)).await else {
            continue;
        };
        world.history.borrow_mut().producers.push(producer);
        let mut sender = Sender::new(producer);
        while world.is_busy.get() && world.chance(95) {
            world.sleep(0..20).await;
            // Several batches for one partition are in flight at once, and may overtake each other.
            let places = some_places(&world).await;
            let writes = (0..=world.below(3)).map(|_| sender.prepare(&world, &places, None));
            let acked = join_all(writes.map(|write| write.send(&world))).await;
            if acked.contains(&false) {
                break;
            }
        }
    }
}

pub async fn init(world: &Rc<World>, request: &InitProducerIdRequest) -> Option<Producer> {
    let response = (world.insist(5, request, world.flight(), |it| it.error_code)).await?;
    let owner = request.transactional_id.clone();
    (world.invariants.borrow_mut()).check_producer_id(response.producer_id, owner);
    Some(Producer::new(response.producer_id, response.producer_epoch))
}

/// One or two partitions. Waits until the topics have been created.
pub async fn some_places(world: &World) -> Vec<Place> {
    while world.history.borrow().live.is_empty() {
        world.sleep(5..10).await;
    }
    let mut places = vec![world.pick(&PLACES), world.pick(&PLACES)];
    places.truncate(1 + world.below(2));
    places.dedup();
    places
}

impl Sender {
    pub fn new(producer: Producer) -> Self {
        let sequences = BTreeMap::new();
        Self {
            producer,
            sequences,
        }
    }

    pub fn prepare(&mut self, world: &World, places: &[Place], within: Option<&Within>) -> Write {
        let acks = if world.chance(15) { 1 } else { -1 };
        let is_process_mode = world.config.durability == Durability::Process;
        let mut write = Write {
            version: match within.map(|it| it.protocol) {
                Some(TxnProtocol::V1) => 10,
                _ => 12,
            },
            request: ProduceRequest {
                transactional_id: within.map(|it| it.name.clone()),
                acks,
                timeout_ms: world.pick(&[20, 1000, 1000]),
                ..Default::default()
            },
            parts: Vec::new(),
            is_promised: acks == -1 || within.is_some() || is_process_mode && world.is_lone(),
            flight: world.flight(),
        };
        for &place in places {
            self.add_batch(world, &mut write, place, within.map(|it| it.id));
        }
        write
    }

    fn add_batch(
        &mut self,
        world: &World,
        write: &mut Write,
        place: Place,
        transaction: Option<TransactionId>,
    ) {
        let (mut history, timestamp) = (world.history.borrow_mut(), world.scheduler.now());
        let sequence = self.sequences.entry(place).or_default();
        let mut batch = BatchBuilder::new(timestamp).producer(self.producer, *sequence);
        if transaction.is_some() {
            batch = batch.transactional();
        }
        let ids = history.records.len()..history.records.len() + 1 + world.below(3);
        for (offset, id) in (0..).zip(ids.clone()) {
            let content = Content {
                key: world.below(KEYS) as u8,
                value_bytes: world.chance(85).then(|| world.below(PADDING.len())),
            };
            batch.push_record(&record::Record {
                offset: Offset(offset),
                timestamp,
                key: Some(&[content.key]),
                value: content.value_bytes.map(|size| &PADDING[..size]),
                headers: &header_of(id),
            });
            history.records.push(Record {
                place,
                content,
                timestamp,
                producer: self.producer,
                transaction,
                span: write.flight.span.clone(),
            });
        }
        world.note(format_args!(
            "records {ids:?} for {place:?} from {}, sequence {sequence}, transaction {transaction:?}",
            self.producer
        ));
        *sequence += ids.len() as i32;
        // A broker that has yet to hear of this life of the topic would write to the last.
        let log = history.log_at(place).filter(|it| world.all_know(it.1));
        write.parts.push((log, ids));
        write.request.topic_data.push(TopicProduceData {
            name: place.0.name().into(),
            partition_data: vec![PartitionProduceData {
                index: place.1,
                records: Records::Bytes(batch.finish().to_bytes()),
            }],
            ..Default::default()
        });
    }
}

/// A record's id travels as its one header, because a tombstone has no value.
fn header_of(id: RecordId) -> [u8; 5] {
    let [high, low] = u16::try_from(id).expect("a run is short").to_be_bytes();
    // As varints: one header, an empty name, two bytes.
    [2, 0, 4, high, low]
}

pub fn id_in(headers: &[u8]) -> RecordId {
    match *headers {
        [2, 0, 4, high, low] => u16::from_be_bytes([high, low]).into(),
        _ => panic!("no client wrote the headers {headers:?}"),
    }
}

impl Write {
    /// Whether every record was acknowledged in the end.
    pub async fn send(self, world: &Rc<World>) -> bool {
        let mut is_acked = vec![false; self.parts.len()];
        let take_in = |response: &ProduceResponse| {
            let mut code = ErrorCode::NONE;
            for (part, topic) in response.responses.iter().enumerate() {
                let result = &topic.partition_responses[0];
                if !result.error_code.is_error() {
                    is_acked[part] = true;
                    self.note_ack(world, part, result.base_offset);
                } else if !is_acked[part] {
                    code = result.error_code;
                }
            }
            code
        };
        let sent = world.insist(self.version, &self.request, self.flight.clone(), take_in);
        sent.await.is_some()
    }

    fn note_ack(&self, world: &World, part: usize, base_offset: Offset) {
        let (mut history, (log, ids)) = (world.history.borrow_mut(), self.parts[part].clone());
        // If the topic was deleted meanwhile, nobody can tell which of its lives took the batch.
        if let Some(log) = log.filter(|log| self.is_promised && history.log_at(log.0) == Some(*log))
        {
            let turn = world.turn();
            let ack = |(record, offset)| Ack {
                log,
                record,
                offset,
                turn,
            };
            history.acks.extend(ids.zip(base_offset.0..).map(ack));
        }
    }
}
