//! Reads every partition of a run at both isolation levels, for the checker.

use std::time::{Duration, Instant};

use super::ledger::Ledger;
use super::measure::{Phase, Stopwatch};
use super::payload::Payloads;
use crate::history::PartitionNumber;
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

/// Returns each isolation level's samples, and the time that its reading took.
pub async fn read_back(
    client: &Client,
    partitions: &[TopicPartition],
    payloads: &Payloads,
    ledger: &mut Ledger,
) -> Result<[(Stopwatch, Duration); 2], ClientError> {
    let levels = [
        (Isolation::ReadCommitted, Phase::ReadCommitted),
        (Isolation::ReadUncommitted, Phase::ReadUncommitted),
    ];
    let mut stages: [(Stopwatch, Duration); 2] = Default::default();
    for (number, partition) in (0..).map(PartitionNumber).zip(partitions) {
        ledger.open(number);
        for ((isolation, phase), (stopwatch, elapsed)) in levels.into_iter().zip(&mut stages) {
            let mut reader = Reader::new(client, partition, isolation);
            let (mut view, mut has_more) = (ledger.view(number, isolation), true);
            while has_more {
                let (started, mut count) = (Instant::now(), 0);
                let polling = reader.poll(|record| {
                    view.see(record.offset, payloads.recognise(&record));
                    count += 1;
                });
                has_more = polling.await?;
                stopwatch.note(phase, started.elapsed(), count);
                *elapsed += started.elapsed();
            }
            view.end(reader.last_stable_offset, reader.high_watermark);
        }
        ledger.close(number);
    }
    Ok(stages)
}
