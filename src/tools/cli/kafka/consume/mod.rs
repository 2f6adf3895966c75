//! `klamm consume`.

mod arguments;
mod output;
mod share_group;
mod start;

use std::collections::HashSet;
use std::io::{self, IsTerminal};
use std::time::Duration;

use tokio_util::sync::CancellationToken;

pub use self::arguments::Arguments;
use self::output::write_out;
use self::share_group::SharedReading;
use self::start::Start;
use super::format::{Format, Shown};
use crate::record::Batch;
use crate::tools::cli::inspect::print;
use crate::tools::client::{
    Client, Consumer, EARLIEST, Failure, Fetched, LATEST, Member, Offsets, ShareMember,
    partitions_in, records_of,
};
use crate::tools::running::{output_closed, warn};
use crate::types::{ErrorCode, Isolation, Offset, TopicPartition};

const OUTPUT_BUFFER_BYTES: usize = 1 << 20;
const LOOK_FOR_PARTITIONS_EVERY: Duration = Duration::from_secs(5);
const UNSTABLE_PAUSE: Duration = Duration::from_millis(100);

pub async fn run(arguments: &Arguments, stop: &CancellationToken) -> Result<(), Failure> {
    let read = async {
        let Some(reading) = stop.run_until_cancelled(Reading::start(arguments)).await else {
            return Ok(());
        };
        match (&arguments.group, &arguments.share_group) {
            (Some(group), _) => reading?.in_group(group, stop).await,
            (_, Some(group)) => reading?.in_share_group(group, stop).await,
            _ => reading?.alone(stop).await,
        }
    };
    let stop_if_unread = async {
        output_closed().await;
        stop.cancel();
        std::future::pending().await
    };
    tokio::select! {
        outcome = read => outcome,
        never = stop_if_unread => never,
    }
}

struct Reading<'a> {
    arguments: &'a Arguments,
    client: Client,
    isolation: Isolation,
    format: Format,
    /// Of the topics, whoever reads them.
    partitions: Vec<TopicPartition>,
    records_left: u64,
}

/// The partitions that are being read.
struct Share {
    consumer: Consumer,
    /// With `--until-end`.
    ends: Option<Offsets>,
}

impl<'a> Reading<'a> {
    async fn start(arguments: &'a Arguments) -> Result<Self, Failure> {
        let client = arguments.cluster.connect().await?;
        let mut partitions = Vec::new();
        for topic in &arguments.topics {
            let all = partitions_in(&client.topic(topic).await?);
            for index in &arguments.partitions {
                Failure::check_partition(topic, *index, all.len())?;
            }
            partitions.extend(all);
        }
        partitions.sort();
        partitions.dedup();
        let level = arguments.isolation.as_deref().unwrap_or_default();
        let is_uncommitted =
            arguments.uncommitted || level.eq_ignore_ascii_case("read_uncommitted");
        let format = (arguments.json.then_some(Format::Json)).or(arguments.format.clone());
        Ok(Self {
            arguments,
            client,
            isolation: Isolation::from_level(i8::from(!is_uncommitted)),
            format: format.unwrap_or_else(|| Format::lines(arguments.key_separator.as_ref())),
            partitions,
            records_left: arguments.num.unwrap_or(u64::MAX),
        })
    }

    async fn alone(mut self, stop: &CancellationToken) -> Result<(), Failure> {
        let (chosen, mut positions) = (&self.arguments.partitions, Offsets::new());
        loop {
            let mut partitions = self.partitions.clone();
            partitions.retain(|it| chosen.is_empty() || chosen.contains(&it.index));
            let Some(share) = stop
                .run_until_cancelled(self.share(partitions, positions))
                .await
            else {
                return Ok(());
            };
            let (mut share, grown) = (share?, stop.child_token());
            let added = self.added_partitions();
            let (is_done, added) = self.read_until(&mut share, None, &grown, added).await?;
            if is_done || stop.is_cancelled() {
                return Ok(());
            }
            positions = share.consumer.positions;
            // All that a new partition holds has come since the start.
            positions.extend(added.iter().map(|it| (it.clone(), Offset(0))));
            self.partitions.extend(added);
        }
    }

    async fn in_group(mut self, group: &str, stop: &CancellationToken) -> Result<(), Failure> {
        let member = Member::new(
            self.client.sibling(),
            group.into(),
            self.arguments.topics.clone(),
        );
        let outcome = self.as_member(&member, stop).await;
        member.leave().await;
        outcome
    }

    async fn in_share_group(self, group: &str, stop: &CancellationToken) -> Result<(), Failure> {
        let member = ShareMember::new(self.client, group.into(), self.arguments.topics.clone());
        let reading = SharedReading {
            format: self.format,
            verdict: self.arguments.acknowledge,
            records_left: self.records_left,
            until_end: self.arguments.until_end,
        };
        reading.run(member, stop).await
    }

    async fn as_member(
        &mut self,
        member: &Member,
        stop: &CancellationToken,
    ) -> Result<(), Failure> {
        while let Some(share) = stop.run_until_cancelled(self.join(member)).await {
            let (mut share, added) = (share?, self.added_partitions());
            let change = async {
                tokio::select! {
                    outcome = member.stay() => Ok(outcome.map(|()| Vec::new())?),
                    added = added => added,
                }
            };
            let changed = stop.child_token();
            let (is_done, added) = self
                .read_until(&mut share, Some(member), &changed, change)
                .await?;
            if is_done {
                break;
            }
            self.partitions.extend(added);
        }
        Ok(())
    }

    async fn join(&self, member: &Member) -> Result<Share, Failure> {
        let mut has_warned = false;
        'join: loop {
            let partitions = member.join().await?;
            let mut rebalance = std::pin::pin!(member.stay());
            let committed = loop {
                match self
                    .client
                    .committed_offsets(&member.group, Some(&partitions), true)
                    .await
                {
                    Err(it) if it.code() == Some(ErrorCode::UNSTABLE_OFFSET_COMMIT) => {}
                    committed => break committed?,
                }
                if !std::mem::replace(&mut has_warned, true) {
                    warn("waiting for an open transaction that holds offsets of the group");
                }
                if let Ok(outcome) = tokio::time::timeout(UNSTABLE_PAUSE, &mut rebalance).await {
                    outcome?;
                    continue 'join;
                }
            };
            let share = self.share(partitions, committed.clone()).await?;
            // Or after a rebalance, `--offset end` would skip what has come meanwhile.
            let mut begun = share.consumer.positions.clone();
            begun.retain(|it, _| !committed.contains_key(it));
            if begun.is_empty() || member.commit(&begun).await? {
                return Ok(share);
            }
        }
    }

    /// A partition without a position begins where `--offset` says.
    async fn share(
        &self,
        partitions: Vec<TopicPartition>,
        mut positions: Offsets,
    ) -> Result<Share, Failure> {
        let list =
            async |time, isolation| self.client.list_offsets(&partitions, time, isolation).await;
        let starts = list(EARLIEST, self.isolation).await?;
        let ends = list(LATEST, self.isolation).await?;
        let high_watermarks = list(LATEST, Isolation::ReadUncommitted).await?;
        let found = match self.arguments.offset {
            Start::Time(time) => list(time, self.isolation).await?,
            _ => Offsets::new(),
        };
        for it in &partitions {
            let wanted = match self.arguments.offset {
                Start::At(offset) => offset,
                Start::BeforeEnd(count) => ends[it] - count,
                Start::Time(_) if found[it] == Offset::NONE => ends[it],
                Start::Time(_) => found[it],
            };
            let position = wanted.min(high_watermarks[it]).max(starts[it]);
            positions.entry(it.clone()).or_insert(position);
        }
        positions.retain(|it, _| ends.contains_key(it));
        if self.arguments.until_end && self.isolation == Isolation::ReadCommitted {
            let stable = list(LATEST, self.isolation).await?;
            let held = stable
                .iter()
                .filter(|(it, end)| **end < high_watermarks[it]);
            let held = Vec::from_iter(held.map(|(it, end)| format!("{it} at offset {end}")));
            if !held.is_empty() {
                warn(format!(
                    "an open transaction holds back {}",
                    print::list(&held)
                ));
            }
        }
        Ok(Share {
            consumer: Consumer::new(self.client.sibling(), self.isolation, positions),
            ends: self.arguments.until_end.then_some(ends),
        })
    }

    /// Returns the partitions that the topics gain, once they do.
    fn added_partitions(
        &self,
    ) -> impl Future<Output = Result<Vec<TopicPartition>, Failure>> + use<'a> {
        let (client, arguments) = (self.client.sibling(), self.arguments);
        let known = HashSet::<_>::from_iter(self.partitions.clone());
        async move {
            loop {
                tokio::time::sleep(LOOK_FOR_PARTITIONS_EVERY).await;
                // If something is wrong, the fetches will tell.
                let mut added = client
                    .partitions_of(&arguments.topics)
                    .await
                    .unwrap_or_default();
                added.retain(|it| !known.contains(it));
                if !added.is_empty() && !arguments.until_end {
                    return Ok(added);
                }
            }
        }
    }

    /// Reads until `change` or `halt`, but never stops between printing and committing. Returns
    /// whether all is done, and what `change` gave.
    async fn read_until(
        &mut self,
        share: &mut Share,
        member: Option<&Member>,
        halt: &CancellationToken,
        change: impl Future<Output = Result<Vec<TopicPartition>, Failure>>,
    ) -> Result<(bool, Vec<TopicPartition>), Failure> {
        let mut read = std::pin::pin!(self.read(share, member, halt));
        tokio::select! {
            is_done = &mut read => Ok((is_done?, Vec::new())),
            added = change => {
                halt.cancel();
                Ok((read.await?, added?))
            }
        }
    }

    async fn read(
        &mut self,
        share: &mut Share,
        member: Option<&Member>,
        halt: &CancellationToken,
    ) -> Result<bool, Failure> {
        loop {
            if let Some(ends) = &share.ends {
                (share.consumer.positions).retain(|it, position| *position < ends[it]);
            }
            if self.records_left == 0 || share.ends.is_some() && share.consumer.positions.is_empty()
            {
                return Ok(true);
            }
            let Some(all) = halt.run_until_cancelled(share.consumer.poll()).await else {
                return Ok(false);
            };
            let (mut printed, mut out) = (Offsets::new(), Vec::new());
            for fetched in all? {
                let end = share
                    .ends
                    .as_ref()
                    .map_or(Offset(i64::MAX), |it| it[&fetched.partition]);
                let next = self.print(&fetched, end, &mut out).await?;
                printed.insert(fetched.partition, next);
            }
            write_out(&mut out).await?;
            if let Some(member) = member.filter(|_| !printed.is_empty())
                && !member.commit(&printed).await?
            {
                warn("the group has rebalanced before a commit, so some records will come again");
                return Ok(self.records_left == 0);
            }
        }
    }

    /// Returns the offset up to which it has printed.
    async fn print(
        &mut self,
        fetched: &Fetched,
        end: Offset,
        out: &mut Vec<u8>,
    ) -> Result<Offset, Failure> {
        let Fetched {
            partition,
            from,
            next,
            ..
        } = fetched;
        if fetched.is_out_of_range {
            warn(format!(
                "{partition} has no offset {from}; going on at {next}"
            ));
        }
        let is_for_terminal = io::stdout().is_terminal();
        let is_shown = |it: &&Batch| {
            !it.header.is_control() || self.arguments.markers && it.marker().is_some()
        };
        for batch in Vec::from_iter(fetched.batches.iter().filter(is_shown)) {
            let unreadable =
                |it| Failure::Unreadable(partition.clone(), batch.header.base_offset, it);
            for record in records_of(batch).map_err(unreadable)?.records() {
                let record = record.map_err(unreadable)?;
                if record.offset < *from {
                    continue;
                }
                if record.offset >= end || self.records_left == 0 {
                    return Ok(record.offset.min(end));
                }
                self.records_left -= 1;
                Shown {
                    partition,
                    batch,
                    record,
                }
                .write(&self.format, is_for_terminal, out);
            }
            if out.len() >= OUTPUT_BUFFER_BYTES {
                write_out(out).await?;
            }
        }
        Ok(end.min(*next))
    }
}
