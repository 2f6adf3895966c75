//! Words each entry of the timeline as a step of a sequence diagram.

use super::cluster_steps;
use super::fields::fields_of;
use super::history::Entry;
use super::views::{EpochChange, Step};
use crate::events::{Cause, Event, Exchange, FaultHit, Listed, Reason, positions};
use crate::types::{ApiError, ApiKey, Producer, TopicPartition, TxnResult, TxnState, internal};

/// A partition's lane ends in its number, so these two cannot be taken for one.
const CLIENT: &str = "client";
pub const COORDINATOR: &str = "coordinator";

pub fn step(entry: &Entry) -> Step {
    let mut worded = word(&entry.event);
    if worded.fields.is_null() {
        worded.fields = fields_of(&entry.event);
    }
    if let Event::Replayed { .. } = entry.event {
        worded.fields["updated_ms"] = entry.time.0.into();
    }
    Step {
        sequence: entry.sequence,
        time_ms: entry.time.0,
        transactional_id: entry.transactional_id.to_string(),
        duration_ms: (entry.duration).map(|it| it.as_micros() as f64 / 1000.0),
        ..worded
    }
}

/// The transitions among `steps` that change the producer's id or epoch.
pub fn epoch_changes(steps: &[Step]) -> Vec<EpochChange> {
    let mut last = None;
    let change = |step: &Step| {
        let (state, fields) = (step.state.as_deref()?, &step.fields);
        let producer = (
            fields["producer_id"].as_i64()?,
            fields["producer_epoch"].as_i64()?,
        );
        let is_other = last.replace(producer).is_some_and(|it| it != producer);
        (is_other || state == TxnState::Empty.name()).then(|| EpochChange {
            time_ms: step.time_ms,
            producer_id: producer.0,
            producer_epoch: producer.1 as i16,
            cause: cause_of_epoch(fields["cause"].as_str()).into(),
            client: fields["client"].as_str().map(Into::into),
        })
    };
    steps.iter().filter_map(change).collect()
}

fn cause_of_epoch(cause: Option<&str>) -> &'static str {
    #[rustfmt::skip]
    const WORDS: [(Cause, &str); 5] = [
        (Cause::InitProducerId, "InitProducerId: a producer claimed the id"),
        (Cause::EndTxn, "EndTxn: under protocol V2 each transaction has its own epoch"),
        (Cause::Fenced, "fenced: InitProducerId arrived while a transaction was open"),
        (Cause::Timeout, "timeout: the transaction was open for too long"),
        (Cause::Operator, "operator: klamm txn abort"),
    ];
    let Some(cause) = cause else {
        return "an abort before the restart; the log does not say whose";
    };
    let known = WORDS.iter().find(|(it, _)| it.name() == cause);
    known.map_or("the producer id ran out of epochs", |(_, words)| words)
}

fn word(event: &Event) -> Step {
    match event {
        Event::Request(exchange) => Step {
            to: servers_of(exchange),
            result: exchange.result.map(|it| it.to_string()),
            ..note(
                "request",
                CLIENT,
                title(exchange),
                format!("v{} from {}", exchange.version, exchange.client),
            )
        },
        Event::Reply { exchange, code } => {
            let error = match code {
                Some(code) => code.is_error().then(|| code.to_string()),
                None => Some("reply lost".into()),
            };
            let label = format!("{} {}", exchange.api, error.as_deref().unwrap_or("ok"));
            Step {
                from: servers_of(exchange),
                to: vec![CLIENT.into()],
                error,
                ..note("reply", "", label, "")
            }
        }
        Event::Transition(it) => {
            let detail = format!("{} ({})", Reason(it), it.producer);
            change("transition", Some(it.from), it.to, &it.added, detail)
        }
        Event::Replayed {
            producer,
            from,
            to,
            cause,
            added,
            ..
        } => {
            let cause = match cause {
                Some(cause) => format!("{} ", cause.name()),
                None if added.is_empty() => String::new(),
                None => format!("adds {} ", Listed(added)),
            };
            let detail = format!("{cause}({producer}), from {}", internal::TRANSACTIONS);
            change("replayed", *from, *to, added, detail)
        }
        Event::WriteTxnMarkers {
            result,
            partitions,
            resumed,
            ..
        } => {
            let detail = if *resumed {
                "resumed after a restart"
            } else {
                ""
            };
            Step {
                to: partitions.iter().map(lane).collect(),
                result: Some(result.to_string()),
                ..note(
                    "write-markers",
                    COORDINATOR,
                    format!("WriteTxnMarkers {result}"),
                    detail,
                )
            }
        }
        Event::Appended {
            partition,
            producer,
            first_offset,
            last_offset,
            ..
        } => {
            let label = match first_offset == last_offset {
                true => format!("offset {first_offset}"),
                false => format!("offsets {first_offset}–{last_offset}"),
            };
            note(
                "append",
                &lane(partition),
                label,
                format!("appended for {producer}"),
            )
        }
        Event::Marker {
            partition,
            result,
            offset,
            last_stable_offset,
            ..
        } => Step {
            to: vec![COORDINATOR.into()],
            result: Some(result.to_string()),
            ..note(
                "marker",
                &lane(partition),
                format!("{result} marker at {offset}"),
                format!("last stable offset {last_stable_offset}"),
            )
        },
        Event::OffsetsPending {
            group_id, offsets, ..
        } => {
            let detail = format!("group {group_id}: {}", Listed(&positions(offsets)));
            note("offsets", internal::OFFSETS, "offsets pending", detail)
        }
        Event::OffsetsResolved {
            group_id,
            result,
            offsets,
            ..
        } => {
            let label = match result {
                TxnResult::Commit => "offsets committed",
                TxnResult::Abort => "offsets dropped",
            };
            let detail = format!("group {group_id}: {}", Listed(&positions(offsets)));
            note("offsets", internal::OFFSETS, label, detail)
        }
        Event::Duplicate {
            partition,
            sequence,
            offset,
            ..
        } => {
            let detail = format!("sequence {sequence} is already at offset {offset}");
            note("duplicate", &lane(partition), "duplicate", detail)
        }
        Event::WriteRefused {
            partition,
            producer,
            marker,
            refusal,
        } => Step {
            result: marker.map(|it| it.result.to_string()),
            ..refused(&lane(partition), *producer, refusal)
        },
        Event::RequestRefused {
            producer, refusal, ..
        } => refused(COORDINATOR, *producer, refusal),
        Event::FaultFired(fault) => fault_note("fault", fault.action, fault),
        Event::FaultReleased(fault) => fault_note("release", "released", fault),
        Event::Cluster(event) => cluster_steps::word(event),
    }
}

pub fn note(kind: &str, lane: &str, label: impl Into<String>, detail: impl Into<String>) -> Step {
    Step {
        kind: kind.into(),
        from: vec![lane.into()],
        label: label.into(),
        detail: detail.into(),
        ..Step::default()
    }
}

fn change(
    kind: &str,
    from: Option<TxnState>,
    to: TxnState,
    added: &[TopicPartition],
    detail: String,
) -> Step {
    let label = from.map_or(to.to_string(), |from| format!("{from} → {to}"));
    Step {
        previous_state: from.map(|it| it.to_string()),
        state: Some(to.to_string()),
        added: added.iter().map(ToString::to_string).collect(),
        ..note(kind, COORDINATOR, label, detail)
    }
}

fn refused(lane: &str, producer: Producer, refusal: &ApiError) -> Step {
    let reason = refusal
        .reason
        .as_deref()
        .map_or(producer.to_string(), Into::into);
    Step {
        error: Some(refusal.code.to_string()),
        ..note(
            "refusal",
            lane,
            format!("refused: {}", refusal.code),
            reason,
        )
    }
}

fn fault_note(kind: &str, verb: &str, fault: &FaultHit) -> Step {
    let detail = format!("fault rule {}: {}", fault.rule_id, fault.rule);
    note(kind, COORDINATOR, format!("{verb} {}", fault.point), detail)
}

fn title(exchange: &Exchange) -> String {
    match exchange.result {
        Some(result) => format!("{} {result}", exchange.api),
        None => exchange.api.to_string(),
    }
}

fn servers_of(exchange: &Exchange) -> Vec<String> {
    match (exchange.api, &exchange.partitions[..]) {
        (ApiKey::TxnOffsetCommit, _) => vec![internal::OFFSETS.into()],
        (_, []) => vec![COORDINATOR.into()],
        (_, partitions) => partitions.iter().map(lane).collect(),
    }
}

/// The group coordinator and all its partitions share one lane.
pub fn lane(partition: &TopicPartition) -> String {
    match &*partition.topic {
        internal::OFFSETS => internal::OFFSETS.into(),
        _ => partition.to_string(),
    }
}
