//! The typed fields of a timeline's steps, from which a saved run works out each moment's state.

use serde_json::{Value, json};

use crate::events::{Cause, Event};
use crate::types::{Marker, Producer};

pub fn fields_of(event: &Event) -> Value {
    match event {
        Event::Transition(it) => with(
            &it.producer,
            json!({
                "cause": it.cause.name(),
                "client": it.client.as_ref().map(ToString::to_string),
                "timeout_ms": it.timeout_ms,
                "updated_ms": it.updated.0,
            }),
        ),
        Event::Replayed {
            producer, cause, ..
        } => with(producer, json!({ "cause": cause.map(Cause::name) })),
        Event::Appended {
            partition,
            producer,
            first_offset,
            last_offset,
            leader_epoch,
        } => with(
            producer,
            json!({
                "partition": partition.to_string(),
                "first_offset": first_offset.0,
                "last_offset": last_offset.0,
                "leader_epoch": leader_epoch.0,
            }),
        ),
        Event::Marker {
            partition,
            producer,
            offset,
            last_stable_offset,
            leader_epoch,
            coordinator_epoch,
            ..
        } => with(
            producer,
            json!({
                "partition": partition.to_string(),
                "first_offset": offset.0,
                "last_offset": offset.0,
                "last_stable_offset": last_stable_offset.0,
                "leader_epoch": leader_epoch.0,
                "coordinator_epoch": coordinator_epoch,
            }),
        ),
        Event::WriteTxnMarkers {
            producer,
            coordinator_epoch,
            ..
        } => with(producer, json!({ "coordinator_epoch": coordinator_epoch })),
        Event::WriteRefused {
            partition,
            marker: Some(marker),
            ..
        } => with_marker(marker, json!({ "partition": partition.to_string() })),
        Event::WriteRefused { producer, .. }
        | Event::RequestRefused { producer, .. }
        | Event::OffsetsPending { producer, .. }
        | Event::OffsetsResolved { producer, .. }
        | Event::Duplicate { producer, .. } => with(producer, json!({})),
        Event::FaultFired(hit) | Event::FaultReleased(hit) => json!({
            "rule": hit.rule_id,
            "point": hit.point,
            "action": hit.action,
            "partition": hit.partition.as_ref().map(ToString::to_string),
        }),
        _ => Value::Null,
    }
}

pub fn with_marker(marker: &Marker, mut fields: Value) -> Value {
    fields["coordinator_epoch"] = marker.coordinator_epoch.into();
    with(&marker.producer, fields)
}

pub fn with(producer: &Producer, mut fields: Value) -> Value {
    fields["producer_id"] = producer.id.0.into();
    fields["producer_epoch"] = producer.epoch.0.into();
    fields
}
