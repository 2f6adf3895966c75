//! Plays a consumer, and notes all that it is shown.

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use super::history::*;
use super::producer::{id_in, some_places};
use super::world::World;
use crate::protocol::messages::fetch::PartitionData;
use crate::protocol::messages::list_offsets::*;
use crate::sim::client::{batches, fetch_request};
use crate::types::Isolation::{self, ReadCommitted, ReadUncommitted};
use crate::types::{ErrorCode, Timestamp, TxnResult};

/// Follows every log, and now and then goes back in one.
pub async fn read(world: Rc<World>) {
    let mut positions = BTreeMap::new();
    while world.is_busy.get() {
        world.sleep(0..8).await;
        let place = some_places(&world).await[0];
        let Some(log) = world.history.borrow().log_at(place) else {
            continue;
        };
        let position: &mut i64 = positions.entry(log).or_default();
        if world.chance(20) {
            *position = world.below(*position as usize + 1) as i64;
        }
        let isolation = world.pick(&[ReadCommitted, ReadCommitted, ReadUncommitted]);
        let (max_bytes, max_wait_ms) = (world.pick(&[1, 300, 5000]), world.pick(&[0, 10]));
        match fetch(&world, log, *position, isolation, max_bytes, max_wait_ms).await {
            Some(Ok(next)) => *position = next,
            Some(Err(ErrorCode::OFFSET_OUT_OF_RANGE)) => {
                *position = earliest(&world, place).await.unwrap_or(0);
            }
            _ => {}
        }
    }
}

/// Reads a whole log, in which no transaction may be open any more.
pub async fn scan(world: &Rc<World>, place: Place) {
    let log = world.history.borrow().log_at(place).expect("its topic");
    'again: loop {
        let first_reading = world.history.borrow().readings.len();
        let start = earliest(world, place).await;
        let mut position = start.unwrap_or_else(|| panic!("{place:?} is not served"));
        loop {
            let next = match fetch(world, log, position, ReadCommitted, i32::MAX, 0).await {
                Some(Ok(next)) => next,
                // Retention may overtake the reader.
                Some(Err(ErrorCode::OFFSET_OUT_OF_RANGE)) => continue 'again,
                failure => panic!("{log:?} cannot be read at {position}: {failure:?}"),
            };
            let mut history = world.history.borrow_mut();
            let (count, reading) = (history.readings.len(), history.readings.last().unwrap());
            let (stable, end) = (reading.last_stable, reading.high_watermark);
            assert_eq!(stable, end, "a transaction hangs in {place:?}");
            if next >= end {
                return history.scans.push(first_reading..count);
            }
            assert!(
                next > position,
                "a reader of {place:?} is stuck at {next} of {end}"
            );
            position = next;
        }
    }
}

pub async fn earliest(world: &Rc<World>, place: Place) -> Option<i64> {
    let request = ListOffsetsRequest {
        replica_id: -1,
        topics: vec![ListOffsetsTopic {
            name: place.0.name().into(),
            partitions: vec![ListOffsetsPartition {
                partition_index: place.1,
                timestamp: Timestamp(-2),
                ..Default::default()
            }],
        }],
        ..Default::default()
    };
    let response = world.call(11, &request, world.flight()).await?;
    let found = &response.topics[0].partitions[0];
    (!found.error_code.is_error()).then_some(found.offset.0)
}

/// Gives the position after the reply.
async fn fetch(
    world: &Rc<World>,
    log: Log,
    position: i64,
    isolation: Isolation,
    max_bytes: i32,
    max_wait_ms: i32,
) -> Option<Result<i64, ErrorCode>> {
    let Log(Place(topic, index), topic_id) = log;
    let mut request = fetch_request(&[((topic.name(), index), position)], isolation);
    request.topics[0].topic_id = topic_id;
    (request.max_bytes, request.max_wait_ms) = (max_bytes, max_wait_ms);
    let (began, is_current) = (world.turn(), world.are_replies_current());
    let response = world.call(13, &request, world.flight()).await?;
    let data = &response.responses[0].partitions[0];
    if data.error_code.is_error() {
        return Some(Err(data.error_code));
    }
    let (records, next) = sightings(data, position);
    world.history.borrow_mut().readings.push(Reading {
        log,
        began,
        ended: world.turn(),
        time: world.latest_time(),
        isolation,
        offsets: position..next,
        log_start: data.log_start_offset.0,
        last_stable: data.last_stable_offset.0,
        high_watermark: data.high_watermark.0,
        records,
        is_current,
    });
    Some(Ok(next))
}

/// The records from `position` on, judged by the aborted list as Java does, and the next position.
fn sightings(data: &PartitionData, position: i64) -> (Vec<Sighting>, i64) {
    let mut announced = data.aborted_transactions.clone().unwrap_or_default();
    let (mut aborting, mut seen, mut next) = (BTreeSet::new(), Vec::new(), position);
    for batch in batches(data) {
        batch.verify().expect("a batch with a right checksum");
        let header = &batch.header;
        next = next.max(header.next_offset().0);
        let begun = announced.extract_if(.., |it| it.first_offset <= header.last_offset());
        aborting.extend(begun.map(|it| it.producer_id));
        if let Some((TxnResult::Abort, _)) = batch.marker() {
            aborting.remove(&header.producer.id);
        }
        if header.is_control() {
            continue;
        }
        for record in batch.decompress(usize::MAX).unwrap().records() {
            let record = record.expect("a whole record");
            let content = Content {
                key: record.key.expect("a key")[0],
                value_bytes: record.value.map(<[u8]>::len),
            };
            seen.extend((record.offset.0 >= position).then(|| Sighting {
                offset: record.offset.0,
                record: id_in(record.headers),
                content,
                is_delivered: !(header.is_transactional()
                    && aborting.contains(&header.producer.id)),
            }));
        }
    }
    (seen, next)
}
