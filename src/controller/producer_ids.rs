//! Producer ids, reserved in blocks so that none is handed out twice, even after a crash.

use std::ops::Range;

use super::shard::Controller;
use crate::metadata::Record;
use crate::metadata::records::ProducerIdsRecord;
use crate::types::{Handle, Reply, Timestamp};

const BLOCK_SIZE: i64 = 1000;

/// Reserves a block of producer ids, and answers once the reservation is durable.
#[derive(Debug, serde::Serialize)]
pub struct AllocateProducerIds;

impl Handle<AllocateProducerIds> for Controller {
    type Output = Range<i64>;

    fn handle(&mut self, _: AllocateProducerIds, reply: Reply<Range<i64>>, now: Timestamp) {
        self.operate(false, reply, now, |controller| {
            let first = controller.head.next_producer_id;
            let block = first..first + BLOCK_SIZE;
            let record = Record::ProducerIds(ProducerIdsRecord {
                broker_id: controller.config.node_id,
                next_producer_id: block.end,
                ..ProducerIdsRecord::default()
            });
            let line = format!("reserved producer ids {first} to {}", block.end - 1);
            controller.write(&[record], "producer_ids.reserved", line, now);
            Ok(block)
        });
    }
}
