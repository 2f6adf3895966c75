//! `klamm why`.

use super::print::{self, or_dash, table, whole_duration};
use super::{Failure, Http, fault};
use crate::events::node_list;
use crate::inspect::views::{Holder, Lag, PartitionWhy, SharePartition, Why};

type Part = (&'static str, fn(&Lag) -> i64);

const PARTS: [Part; 5] = [
    ("LAG", |lag| lag.total),
    ("READABLE", |lag| lag.readable),
    ("MARKERS", |lag| lag.markers),
    ("ABORTED", |lag| lag.aborted),
    ("HELD BACK", |lag| lag.held_back),
];
/// These have a column only when there is something in it.
const RARE_PARTS: [Part; 2] = [
    ("REMOVED", |lag| lag.removed),
    ("UNCOUNTED", |lag| lag.uncounted),
];

pub(super) fn run(topic: &str, group: Option<&str>, http: &Http) -> Result<(), Failure> {
    let why = http.get("/api/why", &[("topic", Some(topic)), ("group", group)])?;
    http.show(&why, |why| {
        [figures(why), vec![String::new()], explanation(why)].concat()
    });
    Ok(())
}

fn figures(why: &Why) -> Vec<String> {
    let is_used = |(_, part): &Part| why.partitions.iter().any(|it| part(&it.lag) != 0);
    let parts: Vec<_> = PARTS
        .into_iter()
        .chain(RARE_PARTS.into_iter().filter(is_used))
        .collect();
    let row = |it: &PartitionWhy| {
        let position = match why.group {
            Some(_) => it.committed_offset,
            None => Some(it.log_start_offset),
        };
        let offsets = [
            position,
            Some(it.last_stable_offset),
            Some(it.high_watermark),
        ];
        let numbers = offsets
            .into_iter()
            .chain(parts.iter().map(|(_, part)| Some(part(&it.lag))));
        let numbers = numbers.map(|number| or_dash(number.filter(|_| it.error.is_none())));
        [name(why, it), it.status.clone()]
            .into_iter()
            .chain(numbers)
            .chain(
                it.placement
                    .iter()
                    .flat_map(|it| [or_dash(it.leader), node_list(&it.isr)]),
            )
            .collect()
    };
    let position = if why.group.is_some() {
        "COMMITTED"
    } else {
        "START"
    };
    let mut names: Vec<_> = parts.iter().map(|(name, _)| *name).collect();
    names.extend(
        why.partitions
            .iter()
            .any(|it| it.placement.is_some())
            .then_some("LEADER|ISR"),
    );
    let header = format!(
        "PARTITION|STATUS|{position}|LAST STABLE|HIGH WATERMARK|{}",
        names.join("|")
    );
    table(&header, why.partitions.iter().map(row))
}

fn name(why: &Why, partition: &PartitionWhy) -> String {
    format!("{}-{}", why.topic, partition.partition)
}

fn explanation(why: &Why) -> Vec<String> {
    let mut lines = Vec::from_iter(why.unreachable.iter().map(print::absence));
    let mut holders: Vec<&Holder> = Vec::new();
    for partition in &why.partitions {
        let name = name(why, partition);
        lines.extend(
            (partition.error.iter())
                .map(|error| format!("{name} is {}: {error}", partition.status)),
        );
        lines.extend(about_replicas(&name, partition));
        lines.extend(
            (partition.released_by.iter())
                .map(|id| format!("{name} is released by {id}: its marker is written.")),
        );
        for (rank, holder) in partition.held_by.iter().enumerate() {
            let verb = if rank == 0 {
                "is held"
            } else {
                "will next be held"
            };
            lines.push(format!(
                "{name} {verb} at offset {} by {}.",
                holder.offset,
                owner(holder)
            ));
        }
        lines.extend(partition.pending_offsets.iter().map(|holder| {
            format!(
                "{name}: the group's offset {} is pending in {}; a consumer that joins waits for it.",
                holder.offset,
                owner(holder)
            )
        }));
        holders.extend(partition.held_by.iter().chain(&partition.pending_offsets));
    }
    holders.sort_by_key(|holder| holder.producer_id);
    holders.dedup_by_key(|holder| holder.producer_id);
    if holders.is_empty() {
        lines.push(format!("No transaction holds {} back.", why.topic));
    }
    lines.extend(
        holders
            .into_iter()
            .flat_map(|it| prospects(it, !why.unreachable.is_empty())),
    );
    lines.extend(why.shares.iter().flat_map(about_share));
    lines.extend(about_lag(why));
    lines
}

fn about_replicas(name: &str, it: &PartitionWhy) -> Option<String> {
    let (placement, node) = (
        it.placement.as_ref()?,
        it.node.filter(|_| it.error.is_none())?,
    );
    let (isr, waiting) = (
        node_list(&placement.isr),
        it.log_end_offset - it.high_watermark,
    );
    Some(match placement.leader {
        None => format!(
            "{name} has no leader, so nobody can read it. The figures are those of node {node}."
        ),
        Some(leader) if leader != node => {
            format!(
                "{name} is led by node {leader}. The figures are those of node {node}, which may be behind."
            )
        }
        _ if placement.isr.len() < placement.min_isr => format!(
            "{name} has the ISR {isr}, fewer than min.insync.replicas ({}), so its high watermark stands still.",
            placement.min_isr
        ),
        _ if waiting > 0 => format!(
            "{name} ends at offset {}: what lies above the high watermark waits for the ISR {isr}.",
            it.log_end_offset
        ),
        _ => return None,
    })
}

fn owner(holder: &Holder) -> String {
    let coordinated = holder.transaction.as_ref().map(|it| &it.transactional_id);
    let id = coordinated.or(holder.transactional_id.as_ref()).cloned();
    id.unwrap_or_else(|| format!("producer {}", holder.producer_id))
}

/// Who owns a transaction, and how it will end.
fn prospects(holder: &Holder, lacks_nodes: bool) -> Vec<String> {
    let id = owner(holder);
    if lacks_nodes && holder.transaction.is_none() {
        return vec![
            String::new(),
            format!("No node that can be reached coordinates {id}, so another probably does:"),
            "  `kafka-transactions.sh list` shows which, and `find-hanging` whether none does."
                .into(),
        ];
    }
    let Some(it) = holder.transaction.as_ref().filter(|it| it.age_ms.is_some()) else {
        return vec![
            String::new(),
            format!(
                "The coordinator has no open transaction for {id}. If this stays so, it hangs:"
            ),
            "  no timeout will end it, but `kafka-transactions.sh abort` can.".into(),
        ];
    };
    let client = it
        .client
        .as_ref()
        .map(|it| format!(", client {it}"))
        .unwrap_or_default();
    let age = whole_duration(it.age_ms.unwrap_or_default());
    let (state, producer, epoch) = (&it.state, it.producer_id, it.producer_epoch);
    let place = it
        .coordinator
        .map(|it| format!(" on node {}", it.node))
        .unwrap_or_default();
    let mut lines = vec![
        String::new(),
        format!(
            "{id} began {age} ago and is in {state}{place} (producer {producer}, epoch {epoch}{client})."
        ),
        match it.time_left_ms.map(whole_duration) {
            Some(left) => format!("  It times out in {left}; `klamm txn abort` ends it sooner."),
            None => {
                "  Its outcome is decided, so it cannot time out; it ends with its last marker."
                    .into()
            }
        },
    ];
    let paused = it.paused.iter().map(fault::place_of);
    lines.extend(
        paused.map(|place| format!("  It is paused {place}; `klamm fault release` lets it go on.")),
    );
    lines
}

fn about_share(share: &SharePartition) -> Vec<String> {
    let SharePartition {
        group,
        topic,
        partition,
        start_offset,
        ..
    } = share;
    let full = if share.is_full {
        ", and gets no new record until that one is done"
    } else {
        ""
    };
    let mut lines = vec![
        String::new(),
        format!(
            "The share group {group} is done with {topic}-{partition} up to offset {start_offset}{full}."
        ),
    ];
    lines.extend((share.records.iter()).map(|it| {
        format!(
            "  {} to {}: {}.",
            it.first_offset, it.last_offset, it.detail
        )
    }));
    lines.extend((share.left_out > 0).then(|| format!("  And {} more.", share.left_out)));
    lines
}

fn about_lag(why: &Why) -> Option<String> {
    let group = why.group.as_ref()?;
    if let Some(error) = &why.group_error {
        return Some(format!(
            "The offsets of {group} are not known, so its lag is counted from the start: {error}"
        ));
    }
    if why
        .partitions
        .iter()
        .all(|it| it.committed_offset.is_none())
    {
        return Some(format!(
            "{group} has committed no offset here, so its lag is counted from the start."
        ));
    }
    let is_caught_up =
        |it: &&PartitionWhy| it.lag.total > 0 && it.lag.total == it.lag.markers + it.lag.aborted;
    let names: Vec<_> = why
        .partitions
        .iter()
        .filter(is_caught_up)
        .map(|it| name(why, it))
        .collect();
    (!names.is_empty()).then(|| {
        format!(
            "{group} has read all of {}: the lag is markers and aborted records, which take \
             offsets but are not delivered.",
            print::list(&names)
        )
    })
}
