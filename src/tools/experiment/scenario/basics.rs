//! A commit and an abort.

use super::stage::{ORDERS, PAYMENTS, Played, Stage, partition};
use crate::tools::client::Reader;
use crate::types::Isolation::{ReadCommitted, ReadUncommitted};
use crate::types::Offset;
use crate::types::TxnResult::{Abort, Commit};

pub async fn commit(stage: &mut Stage) -> Played {
    stage.say(
        "A producer claims the transactional id \"shop\", and gets a producer id and an epoch.",
    )?;
    let mut shop = stage.init("till", "shop").await?;

    stage.say(stage.by_protocol(
        "It writes to two topics. Before each write it sends AddPartitionsToTxn, so that the \
         coordinator knows where markers will be needed.",
        "It writes to two topics. Before each append the broker adds the partition to the \
         transaction, so that the coordinator knows where markers will be needed.",
    ))?;
    stage.write(&mut shop, ORDERS, "order-1").await?;
    stage.write(&mut shop, PAYMENTS, "payment-1").await?;

    stage.say("The records are in the logs, but not below the last stable offset.")?;
    let both = ["order-1", "payment-1"];
    stage.sees(ReadUncommitted, &both).await?;
    stage.sees(ReadCommitted, &[]).await?;

    stage.say(
        "It sends EndTxn. Phase one: the coordinator logs PrepareCommit and answers. From here on \
         the outcome is fixed.",
    )?;
    let before = shop.identity;
    shop.end(Commit).await?;
    stage.log_until("→ PrepareCommit").await?;
    let (claim, rise) = stage.by_protocol(
        ("the producer keeps its epoch", 0),
        ("the producer gets a new epoch for its next transaction", 1),
    );
    stage.claim(claim, shop.identity.epoch.0 - before.epoch.0, rise)?;

    stage.say("Phase two: a marker goes to each partition, and releases its records.")?;
    stage.log_until("→ CompleteCommit").await?;
    stage.sees(ReadCommitted, &both).await?;

    stage.say(
        "A marker takes an offset and is never delivered. A consumer that commits the offset \
         after its last record therefore shows a lag of 1.",
    )?;
    let mut reader = Reader::new(&stage.reader, &partition(ORDERS), ReadCommitted);
    let mut offsets = Vec::new();
    reader.poll(|record| offsets.push(record.offset)).await?;
    stage.claim(
        "orders-0 has one record, at offset 0, and ends at offset 2",
        (offsets, reader.high_watermark),
        (vec![Offset(0)], Offset(2)),
    )
}

pub async fn abort(stage: &mut Stage) -> Played {
    stage.say("A producer writes an order and its payment in one transaction.")?;
    let mut shop = stage.init("till", "shop").await?;
    stage.write(&mut shop, ORDERS, "order-1").await?;
    stage.write(&mut shop, PAYMENTS, "payment-1").await?;

    stage.say("It aborts. The two phases are those of a commit, with ABORT markers.")?;
    stage.end(&mut shop, Abort).await?;
    stage.sees(ReadCommitted, &[]).await?;

    stage.say("Its next transaction commits.")?;
    stage.write(&mut shop, ORDERS, "order-2").await?;
    stage.end(&mut shop, Commit).await?;

    stage.say(
        "An abort deletes nothing. A read_committed fetch gets the aborted records too, with a \
         list of aborted transactions, and the consumer drops them.",
    )?;
    let all = ["order-1", "order-2", "payment-1"];
    stage.sees(ReadUncommitted, &all).await?;
    stage.sees(ReadCommitted, &["order-2"]).await
}
