//! A named consumer, and a look at a log. A consumer takes its partitions without joining its group.

use std::collections::HashMap;

use super::producers::list_offsets;
use crate::record::{Batch, Record};
use crate::tools::cli::inspect::print::{self, or_dash, table};
use crate::tools::cli::kafka::format::as_text;
use crate::tools::client::{self, Client, EARLIEST, Failure, Fetched, LATEST, Offsets, records_of};
use crate::tools::running::counted;
use crate::types::Isolation::{self, ReadUncommitted};
use crate::types::{Offset, Text, TopicPartition, TxnResult};

/// Of each partition.
const LOG_OFFSETS_MAX: i64 = 50;

pub struct Consumer {
    pub name: String,
    pub client: Client,
    pub partitions: Vec<TopicPartition>,
    pub isolation: Isolation,
    pub group: Option<Text>,
    /// Found by the first poll.
    pub positions: Option<Offsets>,
}

impl Consumer {
    pub async fn poll(&mut self, count_max: usize) -> Result<Vec<String>, Failure> {
        let list = async |time, isolation| {
            self.client
                .list_offsets(&self.partitions, time, isolation)
                .await
        };
        let mut positions = list(EARLIEST, self.isolation).await?;
        let known = match (&self.positions, &self.group) {
            (None, Some(group)) => {
                self.client
                    .committed_offsets(group, Some(&self.partitions), true)
                    .await?
            }
            (known, _) => known.clone().unwrap_or_default(),
        };
        for (partition, position) in &mut positions {
            *position = known
                .get(partition)
                .map_or(*position, |it| *it.max(position));
        }
        let high_watermarks = list(LATEST, ReadUncommitted).await?;
        let ends = list(LATEST, self.isolation).await?;
        let mut lines = Vec::new();
        let mut reader =
            client::Consumer::new(self.client.sibling(), self.isolation, Offsets::new());
        for (partition, position) in &mut positions {
            let mut take = |batch: &Batch, record: Record<'_>| {
                let has_room = lines.len() < count_max;
                if has_room && !batch.header.is_control() {
                    let key = record.key.map(|it| format!(" (key {})", as_text(it)));
                    let value = as_text(record.value.unwrap_or(b"null"));
                    let (offset, key) = (record.offset, key.unwrap_or_default());
                    lines.push(format!("  {partition} offset {offset}: {value}{key}"));
                }
                has_room || batch.header.is_control()
            };
            *position = read(
                &mut reader,
                partition,
                *position..ends[partition],
                &mut take,
            )
            .await?;
        }
        let mut held = ends.clone();
        held.retain(|it, end| *end < high_watermarks[it] && positions[it] >= *end);
        let ending = match (
            positions.iter().any(|(it, position)| *position < ends[it]),
            held.is_empty(),
        ) {
            (true, _) => ", and there is more".into(),
            (_, false) => format!("; an open transaction holds back {}", list_offsets(&held)),
            _ => String::new(),
        };
        lines.insert(
            0,
            format!(
                "{} reads {}{ending}",
                self.name,
                counted(lines.len(), "record")
            ),
        );
        self.positions = Some(positions);
        Ok(lines)
    }

    /// Its group, and where it stands.
    pub fn offsets(&self) -> Result<(Text, Offsets), Failure> {
        let name = &self.name;
        match (&self.group, &self.positions) {
            (Some(group), Some(positions)) => Ok((group.clone(), positions.clone())),
            (None, _) => Err(Failure::Usage(format!(
                "{name} has no group; name a consumer with --group"
            ))),
            _ => Err(Failure::Usage(format!(
                "{name} stands nowhere yet; `poll {name}` first"
            ))),
        }
    }

    pub async fn commit(&self) -> Result<String, Failure> {
        let (group, offsets) = self.offsets()?;
        self.client.commit_offsets(&group, None, &offsets).await?;
        Ok(format!(
            "{} has committed {}",
            self.name,
            list_offsets(&offsets)
        ))
    }

    pub fn row(&self) -> Vec<String> {
        let unread = || {
            print::list(&Vec::from_iter(
                self.partitions.iter().map(ToString::to_string),
            ))
        };
        let positions = self.positions.as_ref().map_or_else(unread, list_offsets);
        vec![
            self.name.clone(),
            self.isolation.to_string(),
            or_dash(self.group.as_ref()),
            positions,
        ]
    }
}

/// Offers records and markers until `take` declines one. Returns the offset at which to go on.
async fn read(
    consumer: &mut client::Consumer,
    partition: &TopicPartition,
    offsets: std::ops::Range<Offset>,
    take: &mut impl FnMut(&Batch, Record<'_>) -> bool,
) -> Result<Offset, Failure> {
    consumer.positions = Offsets::from([(partition.clone(), offsets.start)]);
    while consumer.positions[partition] < offsets.end {
        for Fetched { from, batches, .. } in consumer.poll().await? {
            for batch in &batches {
                let unreadable =
                    |it| Failure::Unreadable(partition.clone(), batch.header.base_offset, it);
                for record in records_of(batch).map_err(unreadable)?.records() {
                    let record = record.map_err(unreadable)?;
                    if record.offset >= from && !take(batch, record) {
                        return Ok(record.offset);
                    }
                }
            }
        }
    }
    Ok(consumer.positions[partition])
}

/// A record's fate is told by its producer's next marker.
pub async fn log(client: &Client, partitions: &[TopicPartition]) -> Result<Vec<String>, Failure> {
    const FATE: usize = 2;
    let starts = client
        .list_offsets(partitions, EARLIEST, ReadUncommitted)
        .await?;
    let ends = client
        .list_offsets(partitions, LATEST, ReadUncommitted)
        .await?;
    let mut reader = client::Consumer::new(client.sibling(), ReadUncommitted, Offsets::new());
    let mut rows: Vec<Vec<String>> = Vec::new();
    for partition in partitions {
        let mut open: HashMap<_, Vec<usize>> = HashMap::new();
        let mut take = |batch: &Batch, record: Record<'_>| {
            let (header, mut texts) = (&batch.header, [record.key, record.value]);
            let fate = match batch.marker() {
                Some((result, _)) => {
                    let fate = if result == TxnResult::Commit {
                        "committed"
                    } else {
                        "aborted"
                    };
                    for row in open.remove(&header.producer.id).unwrap_or_default() {
                        rows[row][FATE] = fate.into();
                    }
                    texts = [None; 2];
                    format!("{result} marker")
                }
                None if header.is_transactional() => {
                    open.entry(header.producer.id).or_default().push(rows.len());
                    "open".into()
                }
                None => "plain".into(),
            };
            let producer = header.has_producer().then_some(header.producer);
            let mut row = vec![partition.to_string(), record.offset.to_string(), fate];
            row.extend([
                or_dash(producer.map(|it| it.id)),
                or_dash(producer.map(|it| it.epoch)),
            ]);
            row.extend(texts.map(|it| or_dash(it.map(as_text))));
            rows.push(row);
            true
        };
        let offsets = starts[partition].max(ends[partition] - LOG_OFFSETS_MAX)..ends[partition];
        read(&mut reader, partition, offsets, &mut take).await?;
    }
    Ok(table(
        "PARTITION|OFFSET|FATE|PRODUCER|EPOCH|KEY|VALUE",
        rows,
    ))
}
