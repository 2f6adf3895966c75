//! Carries out the group coordinator's effects.

use super::Driven;
use crate::api::Broker;
use crate::group::{Effect, GroupCoordinator, Written};
use crate::partition::{Append, Patiently, WriteTxnMarker};
use crate::storage::WriteMode;
use crate::types::{Offset, Outcome, PartitionId};

impl Driven for GroupCoordinator {
    fn carry_out(&self, effect: Effect, broker: &impl Broker) {
        match effect {
            Effect::Append {
                log,
                sequence,
                batch,
                guard,
            } => {
                let mut append = Append::of_coordinator(batch);
                append.guard = guard;
                let appended = broker.ask_partition(log, Patiently(append));
                let offset = async { Ok(appended.await?.base_offset) };
                report(broker, log, sequence, offset);
            }
            Effect::WriteMarker {
                log,
                sequence,
                marker,
            } => {
                let mode = WriteMode::Through;
                let offset = broker.ask_partition(log, Patiently(WriteTxnMarker { marker, mode }));
                report(broker, log, sequence, offset);
            }
        }
    }
}

fn report(
    broker: &impl Broker,
    log: PartitionId,
    sequence: u64,
    offset: impl Future<Output = Outcome<Offset>> + 'static,
) {
    let owned = broker.clone();
    broker.spawn(async move {
        let outcome = offset.await;
        owned.ask_groups(Written {
            log,
            sequence,
            outcome,
        });
    });
}
