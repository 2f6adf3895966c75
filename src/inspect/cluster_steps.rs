//! Words the events of a cluster's member as steps, with the fields by which they are joined.

use serde_json::json;

use super::fields::{with, with_marker};
use super::steps::{COORDINATOR, lane, note};
use super::views::Step;
use crate::events::{Change, ClusterEvent, ReplicaChange, Verification, node_list};
use crate::types::{ApiKey, ErrorCode, TopicPartition, TxnProtocol, internal};

pub fn word(event: &ClusterEvent) -> Step {
    match event {
        ClusterEvent::TakenOver {
            partition,
            coordinator_epoch,
            ..
        } => Step {
            fields: json!({
                "partition": partition.to_string(),
                "coordinator_epoch": coordinator_epoch,
            }),
            ..note(
                "takeover",
                COORDINATOR,
                format!("takes over in epoch {coordinator_epoch}"),
                format!("it leads {partition}"),
            )
        },
        ClusterEvent::MarkersSent {
            leader,
            marker,
            partitions,
        } => Step {
            to: partitions.iter().map(lane).collect(),
            result: Some(marker.result.to_string()),
            fields: with_marker(
                marker,
                json!({ "partitions": names(partitions), "leader": leader }),
            ),
            ..note(
                "send-markers",
                COORDINATOR,
                format!("WriteTxnMarkers {}", marker.result),
                format!("to node {leader}"),
            )
        },
        ClusterEvent::MarkerAnswered {
            leader,
            marker,
            partition,
            code,
        } => {
            let (label, detail) = match error_of(*code) {
                None => (format!("{} marker", marker.result), "written by"),
                Some(error) => (format!("WriteTxnMarkers {error}"), "from"),
            };
            let detail = format!("{detail} node {leader}");
            Step {
                to: vec![COORDINATOR.into()],
                result: Some(marker.result.to_string()),
                error: error_of(*code),
                fields: with_marker(
                    marker,
                    json!({ "partition": partition.to_string(), "leader": leader }),
                ),
                ..note("marker-reply", &lane(partition), label, detail)
            }
        }
        ClusterEvent::VerificationSent(it) => {
            let purpose = match it.protocol {
                TxnProtocol::V1 => "check",
                TxnProtocol::V2 => "add",
            };
            let detail = format!("asks node {} to {purpose} the partition", it.coordinator);
            verification(
                "verification",
                it,
                ApiKey::AddPartitionsToTxn.name(),
                &detail,
            )
        }
        ClusterEvent::VerificationAnswered(it, code) => {
            let error = error_of(*code);
            let outcome = error.as_deref().unwrap_or("ok");
            let label = format!("{} {outcome}", ApiKey::AddPartitionsToTxn);
            let detail = format!("from node {}", it.coordinator);
            let mut step = verification("verification-reply", it, &label, &detail);
            std::mem::swap(&mut step.from, &mut step.to);
            Step { error, ..step }
        }
        ClusterEvent::Changed(it) => change(it),
    }
}

fn names(partitions: &[TopicPartition]) -> Vec<String> {
    partitions.iter().map(ToString::to_string).collect()
}

fn error_of(code: ErrorCode) -> Option<String> {
    match code {
        ErrorCode::NETWORK_EXCEPTION => Some("no answer".into()),
        code => code.is_error().then(|| code.to_string()),
    }
}

fn verification(kind: &str, it: &Verification, label: &str, detail: &str) -> Step {
    let fields =
        json!({ "partitions": names(&it.partitions), "adds": it.protocol == TxnProtocol::V2 });
    Step {
        from: it.partitions.iter().map(lane).collect(),
        to: vec![COORDINATOR.into()],
        fields: with(&it.producer, fields),
        ..note(kind, "", label, detail)
    }
}

fn change(it: &ReplicaChange) -> Step {
    let epoch = it.leader_epoch.0;
    let (kind, label, mut fields) = match &it.change {
        Change::Leader {
            leader,
            is_unclean,
            previous_leader,
            previous_isr,
            ..
        } => (
            "leader",
            match leader {
                Some(leader) => format!("node {leader} leads in epoch {epoch}"),
                None => format!("no leader in epoch {epoch}"),
            },
            json!({
                "leader": leader,
                "is_unclean": is_unclean,
                "previous_leader": previous_leader,
                "previous_isr": previous_isr,
            }),
        ),
        Change::Isr {
            partition_epoch,
            from,
            to,
            ..
        } => (
            "isr",
            format!("ISR {} → {}", node_list(from), node_list(to)),
            json!({ "partition_epoch": partition_epoch, "isr": to, "previous_isr": from }),
        ),
        Change::Truncation {
            offset,
            log_end_offset,
            high_watermark,
        } => (
            "truncation",
            match (offset.0, log_end_offset.0 - 1) {
                (first, last) if first == last => format!("drops offset {first}"),
                (first, last) => format!("drops offsets {first}–{last}"),
            },
            json!({
                "first_offset": offset.0,
                "last_offset": log_end_offset.0 - 1,
                "high_watermark": high_watermark.0,
            }),
        ),
    };
    fields["partition"] = it.partition.to_string().into();
    fields["leader_epoch"] = epoch.into();
    let step = match &*it.partition.topic {
        internal::TRANSACTIONS => note(
            kind,
            COORDINATOR,
            label,
            format!("{}: {}", it.partition, it.cause),
        ),
        _ => note(kind, &lane(&it.partition), label, &it.cause),
    };
    Step { fields, ..step }
}
