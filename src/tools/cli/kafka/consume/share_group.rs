//! `klamm consume --share-group`: a record is acknowledged once it is printed.

use std::io::{self, IsTerminal};

use tokio_util::sync::CancellationToken;

use super::arguments::Verdict;
use super::output::write_out;
use crate::protocol::messages::share_acknowledge::AcknowledgementBatch;
use crate::protocol::messages::share_fetch::PartitionData;
use crate::tools::cli::kafka::format::{Format, Shown};
use crate::tools::client::{Failure, ShareMember, records_of, whole_batches};
use crate::tools::running::warn;
use crate::types::{Offset, TopicPartition};

const FETCH_MAX_RECORDS: u64 = 500;
/// The acknowledge type of an offset that has no record.
const GAP: i8 = 0;

pub struct SharedReading {
    pub format: Format,
    pub verdict: Verdict,
    pub records_left: u64,
    pub until_end: bool,
}

impl SharedReading {
    pub async fn run(
        mut self,
        member: ShareMember,
        stop: &CancellationToken,
    ) -> Result<(), Failure> {
        let outcome = tokio::select! {
            outcome = self.read(&member, stop) => outcome,
            Err(failure) = member.stay() => Err(failure.into()),
        };
        member.leave().await;
        outcome
    }

    async fn read(
        &mut self,
        member: &ShareMember,
        stop: &CancellationToken,
    ) -> Result<(), Failure> {
        let mut empty_count = 0;
        while self.records_left > 0 {
            let fetch = member.fetch(self.records_left.min(FETCH_MAX_RECORDS) as i32);
            let Some(mut delivery) = stop.run_until_cancelled(fetch).await.transpose()? else {
                break;
            };
            let is_empty = delivery.partitions.is_empty();
            empty_count = if is_empty && delivery.leader_count > 0 {
                empty_count + 1
            } else {
                0
            };
            // Twice round, since a leader's first fetch may end before it has read the group's state.
            if self.until_end && empty_count > 0 && empty_count >= 2 * delivery.leader_count {
                break;
            }
            let (mut out, mut acknowledged) = (Vec::new(), Vec::new());
            for (id, partition, data) in std::mem::take(&mut delivery.partitions) {
                acknowledged.push((id, self.print(&partition, data, &mut out)?));
            }
            write_out(&mut out).await?;
            if !is_empty && let Err(error) = member.acknowledge(&delivery, acknowledged).await {
                warn(format!(
                    "an acknowledgement has failed, so some records may come again: {error}"
                ));
            }
        }
        Ok(())
    }

    /// The reply has whole batches, of which the member holds only the acquired records.
    fn print(
        &mut self,
        partition: &TopicPartition,
        data: PartitionData,
        out: &mut Vec<u8>,
    ) -> Result<Vec<AcknowledgementBatch>, Failure> {
        let (acquired, is_for_terminal) = (data.acquired_records, io::stdout().is_terminal());
        let unreadable = |it| Failure::Unreadable(partition.clone(), acquired[0].first_offset, it);
        let mut verdicts = Vec::new();
        for batch in whole_batches(data.records.into_received()).map_err(unreadable)? {
            let records = records_of(&batch).map_err(unreadable)?;
            for record in records.records().filter(|_| !batch.header.is_control()) {
                let record = record.map_err(unreadable)?;
                let range =
                    acquired.get(acquired.partition_point(|it| it.last_offset < record.offset));
                if range.is_none_or(|it| it.first_offset > record.offset) {
                    continue;
                } else if self.records_left == 0 {
                    verdicts.push((record.offset, Verdict::Release as i8));
                    continue;
                }
                self.records_left -= 1;
                verdicts.push((record.offset, self.verdict as i8));
                Shown {
                    partition,
                    batch: &batch,
                    record,
                }
                .write(&self.format, is_for_terminal, out);
            }
        }
        let (mut verdicts, mut batches) = (verdicts.into_iter().peekable(), Vec::new());
        for range in &acquired {
            let mut next = range.first_offset;
            while let Some((offset, kind)) = verdicts.next_if(|it| it.0 <= range.last_offset) {
                extend(&mut batches, next, offset - 1, GAP);
                extend(&mut batches, offset, offset, kind);
                next = offset + 1;
            }
            extend(&mut batches, next, range.last_offset, GAP);
        }
        Ok(batches)
    }
}

fn extend(
    batches: &mut Vec<AcknowledgementBatch>,
    first_offset: Offset,
    last_offset: Offset,
    kind: i8,
) {
    match batches.last_mut() {
        _ if first_offset > last_offset => {}
        Some(it) if it.last_offset + 1 == first_offset && it.acknowledge_types == [kind] => {
            it.last_offset = last_offset
        }
        _ => batches.push(AcknowledgementBatch {
            first_offset,
            last_offset,
            acknowledge_types: vec![kind],
        }),
    }
}
