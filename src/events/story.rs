//! Words each event as one log line.

use std::fmt;

use tracing::{debug, info, warn};

use super::{Cause, ClusterEvent, Event, Transition, cluster};
use crate::types::{Offset, TopicPartition, TxnResult};

pub fn tell(actor: &str, event: &Event) {
    match event {
        Event::Transition(transition) => info!(
            actor,
            event = "txn.transition",
            transactional_id = &*transition.transactional_id,
            producer_id = transition.producer.id.0,
            producer_epoch = transition.producer.epoch.0,
            from = transition.from.name(),
            to = transition.to.name(),
            cause = transition.cause.name(),
            "{}: {} → {} ({}) {}",
            transition.transactional_id,
            transition.from,
            transition.to,
            transition.producer,
            Reason(transition),
        ),
        // The connection logs every request itself, and the past has been logged before.
        Event::Request(_) | Event::Reply { .. } | Event::Replayed { .. } => {}
        Event::Cluster(ClusterEvent::Changed(change)) => cluster::tell(actor, change),
        // The log has a line for each shard and each outage, not for each id and each call.
        Event::Cluster(_) => {}
        Event::FaultFired(fault) => warn!(
            actor,
            event = "fault.fired",
            rule = fault.rule_id,
            point = fault.point,
            action = fault.action,
            transactional_id = fault.transactional_id.as_deref(),
            topic = fault.partition.as_ref().map(|it| &*it.topic),
            partition = fault.partition.as_ref().map(|it| it.index),
            "rule {} fired: {}",
            fault.rule_id,
            fault.rule,
        ),
        Event::FaultReleased(fault) => info!(
            actor,
            event = "fault.released",
            rule = fault.rule_id,
            transactional_id = fault.transactional_id.as_deref(),
            "rule {} released its pause at {}",
            fault.rule_id,
            fault.point,
        ),
        Event::WriteTxnMarkers {
            transactional_id,
            producer,
            result,
            partitions,
            resumed,
            ..
        } => info!(
            actor,
            event = "txn.write_markers",
            transactional_id = &**transactional_id,
            producer_id = producer.id.0,
            producer_epoch = producer.epoch.0,
            result = result.name(),
            partition_count = partitions.len(),
            "{transactional_id}: WriteTxnMarkers {result} to {}{}",
            Listed(partitions),
            if *resumed {
                ", resumed after a restart"
            } else {
                ""
            },
        ),
        Event::Appended {
            partition,
            producer,
            first_offset,
            last_offset,
            ..
        } => debug!(
            actor,
            event = "txn.append",
            producer_id = producer.id.0,
            topic = &*partition.topic,
            partition = partition.index,
            offset = first_offset.0,
            "offsets {first_offset} to {last_offset} belong to the open transaction of {producer}",
        ),
        Event::Marker {
            partition,
            producer,
            result,
            offset,
            last_stable_offset,
            ..
        } => info!(
            actor,
            event = "txn.marker",
            producer_id = producer.id.0,
            producer_epoch = producer.epoch.0,
            topic = &*partition.topic,
            partition = partition.index,
            offset = offset.0,
            result = result.name(),
            last_stable_offset = last_stable_offset.0,
            "{result} marker at offset {offset} ({producer}), \
             last stable offset {last_stable_offset}",
        ),
        Event::OffsetsPending {
            group_id,
            producer,
            offsets,
        } => info!(
            actor,
            event = "txn.offsets_pending",
            group_id = &**group_id,
            producer_id = producer.id.0,
            producer_epoch = producer.epoch.0,
            "{group_id}: offsets pending until the transaction of {producer} ends: {}",
            Listed(&positions(offsets)),
        ),
        Event::OffsetsResolved {
            group_id,
            producer,
            result,
            offsets,
        } => info!(
            actor,
            event = "txn.offsets_resolved",
            group_id = &**group_id,
            producer_id = producer.id.0,
            producer_epoch = producer.epoch.0,
            result = result.name(),
            "{group_id}: offsets {} by the {result} marker of {producer}: {}",
            if *result == TxnResult::Commit {
                "committed"
            } else {
                "dropped"
            },
            Listed(&positions(offsets)),
        ),
        Event::Duplicate {
            partition,
            producer,
            sequence,
            offset,
        } => info!(
            actor,
            event = "produce.duplicate",
            producer_id = producer.id.0,
            topic = &*partition.topic,
            partition = partition.index,
            offset = offset.0,
            "sequence {sequence} of {producer} is already at offset {offset}; nothing is appended",
        ),
        Event::WriteRefused {
            partition,
            producer,
            refusal,
            ..
        } => info!(
            actor,
            event = "produce.refused",
            producer_id = producer.id.0,
            producer_epoch = producer.epoch.0,
            topic = &*partition.topic,
            partition = partition.index,
            error = %refusal.code,
            "refused {producer} with {refusal}",
        ),
        Event::RequestRefused {
            transactional_id,
            producer,
            request,
            client,
            refusal,
        } => info!(
            actor,
            event = "txn.refused",
            transactional_id = &**transactional_id,
            producer_id = producer.id.0,
            producer_epoch = producer.epoch.0,
            request = request.name(),
            client_id = &*client.id,
            error = %refusal.code,
            "{transactional_id}: refused {} with {refusal}",
            request.name(),
        ),
    }
}

pub struct Reason<'a>(pub &'a Transition);

impl fmt::Display for Reason<'_> {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let transition = self.0;
        let cause = transition.cause.name();
        match (transition.cause, &transition.client) {
            (Cause::Fenced, Some(client)) => write!(
                out,
                "fenced: client {} sent InitProducerId while the transaction was open",
                client.id
            ),
            (Cause::Timeout, _) => write!(
                out,
                "timeout: it was open for longer than {} ms",
                transition.timeout_ms
            ),
            (Cause::Operator, _) => out.write_str("operator: klamm txn abort"),
            (Cause::Expired, _) => out.write_str("unused for transactional.id.expiration.ms"),
            (Cause::InitProducerId, Some(client)) => write!(out, "{cause} by client {}", client.id),
            _ if transition.added.is_empty() => out.write_str(cause),
            _ => write!(out, "{cause} adds {}", Listed(&transition.added)),
        }
    }
}

pub fn positions(offsets: &[(TopicPartition, Offset)]) -> Vec<String> {
    let position = |(partition, offset): &(_, _)| format!("{partition} at {offset}");
    offsets.iter().map(position).collect()
}

/// A list short enough for one line.
pub struct Listed<'a, T>(pub &'a [T]);

impl<T: fmt::Display> fmt::Display for Listed<'_, T> {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        const SHOWN_MAX: usize = 12;
        let Some((first, rest)) = self.0.split_first() else {
            return out.write_str("no partition");
        };
        write!(out, "{first}")?;
        for partition in rest.iter().take(SHOWN_MAX - 1) {
            write!(out, ", {partition}")?;
        }
        match self.0.len().saturating_sub(SHOWN_MAX) {
            0 => Ok(()),
            more => write!(out, " and {more} more"),
        }
    }
}
