//! Reads every partition of a run at both isolation levels, for the checker.

use std::time::{Duration, Instant};

use super::check::Checker;
use super::measure::{Phase, Stopwatch};
use super::payload::Payloads;
use crate::network::ClientError;
use crate::tools::client::{Client, Reader};
use crate::types::{Isolation, TopicPartition};

pub const SETTLE_POLL: Duration = Duration::from_millis(10);

/// EndTxn is answered before its markers are written.
pub async fn await_markers(
    client: &Client,
    partitions: &[TopicPartition],
    may_wait: impl Fn() -> bool,
) -> Result<(), ClientError> {
    for partition in partitions {
        let mut reader = Reader::new(client, partition, Isolation::ReadCommitted);
        while reader.is_held_back().await? && may_wait() {
            tokio::time::sleep(SETTLE_POLL).await;
        }
    }
    Ok(())
}

pub async fn read_back(
    client: &Client,
    partitions: &[TopicPartition],
    isolation: Isolation,
    payloads: &Payloads,
    checker: &mut Checker,
) -> Result<Stopwatch, ClientError> {
    let phase = match isolation {
        Isolation::ReadCommitted => Phase::ReadCommitted,
        Isolation::ReadUncommitted => Phase::ReadUncommitted,
    };
    let mut stopwatch = Stopwatch::default();
    for (number, partition) in (0..).zip(partitions) {
        let mut reader = Reader::new(client, partition, isolation);
        let (mut view, mut has_more) = (checker.view(number, partition, isolation), true);
        while has_more {
            let (started, mut count) = (Instant::now(), 0);
            let polling = reader.poll(|record| {
                view.see(record.offset, payloads.recognise(&record));
                count += 1;
            });
            has_more = polling.await?;
            stopwatch.note(phase, started.elapsed(), count);
        }
        if phase == Phase::ReadCommitted && reader.last_stable_offset < reader.high_watermark {
            view.note_stuck_at(reader.last_stable_offset);
        }
    }
    Ok(stopwatch)
}
