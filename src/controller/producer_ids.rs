//! Producer ids, reserved in blocks so that none is handed out twice, even after a crash.

use std::ops::Range;

use super::shard::Controller;
use crate::metadata::Record;
use crate::metadata::records::ProducerIdsRecord;
use crate::types::{Handle, Reply, Timestamp};

const BLOCK_SIZE: i64 = 1000;

/// Reserves a block of producer ids, and answers once the reservation is durable.
///
/// A broker of a cluster gives its id and its broker epoch.
#[derive(Debug, serde::Serialize)]
pub struct AllocateProducerIds(pub Option<(i32, i64)>);

impl Handle<AllocateProducerIds> for Controller {
    type Output = Range<i64>;

    fn handle(&mut self, asker: AllocateProducerIds, reply: Reply<Range<i64>>, now: Timestamp) {
        self.operate(false, reply, now, |controller| {
            if let Some((id, epoch)) = asker.0 {
                controller.registered(id, epoch)?;
            }
            let (broker_id, broker_epoch) = asker.0.unwrap_or((controller.config.node_id, -1));
            let first = controller.head.next_producer_id;
            let block = first..first + BLOCK_SIZE;
            let record = Record::ProducerIds(ProducerIdsRecord {
                broker_id,
                broker_epoch,
                next_producer_id: block.end,
            });
            let mut line = format!("reserved producer ids {first} to {}", block.end - 1);
            line.extend(asker.0.map(|(id, _)| format!(" for broker {id}")));
            controller.write(&[record], "producer_ids.reserved", line, now);
            Ok(block)
        });
    }
}
