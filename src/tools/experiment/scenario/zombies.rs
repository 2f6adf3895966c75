//! Producers and requests that outlive their turn.

use std::time::{Duration, Instant};

use super::stage::{Cut, ORDERS, PAYMENTS, Played, Stage, TIMEOUT_MAX_MS, batch, write};
use crate::tools::client::TxnProducer;
use crate::types::Isolation::{ReadCommitted, ReadUncommitted};
use crate::types::TxnResult::{Abort, Commit};
use crate::types::{ErrorCode, TxnProtocol};

const TIMEOUT_MS: i32 = 2000;
const FENCED: ErrorCode = ErrorCode::PRODUCER_FENCED;
/// What Produce answers in place of PRODUCER_FENCED.
const STALE_EPOCH: ErrorCode = ErrorCode::INVALID_PRODUCER_EPOCH;

pub async fn fence(stage: &mut Stage) -> Played {
    stage.say("The producer \"old\" opens a transaction, and then hangs.")?;
    let mut old = stage.init("old", "shop").await?;
    stage.write(&mut old, ORDERS, "from-old").await?;

    stage.say(
        "Its replacement, \"new\", claims the same transactional id. The coordinator aborts the \
         open transaction with a higher epoch before it hands the id over.",
    )?;
    let mut new = stage.init("new", "shop").await?;
    let (was, is) = (old.identity, new.identity);
    let is_successor = is.id == was.id && is.epoch > was.epoch;
    let claim = "new has the same producer id, with a higher epoch";
    stage.claim(claim, is_successor, true)?;

    stage.say("\"old\" wakes up, unaware, and carries on.")?;
    carry_on_in_vain(stage, &mut old).await?;

    stage.say("Only what \"new\" writes can commit.")?;
    stage.write(&mut new, ORDERS, "from-new").await?;
    stage.end(&mut new, Commit).await?;
    stage.sees(ReadCommitted, &["from-new"]).await
}

async fn carry_on_in_vain(stage: &mut Stage, zombie: &mut TxnProducer) -> Played {
    let late = batch(zombie, ORDERS, "too-late");
    let written = zombie.send(&[late]).await;
    stage.refused("its write", written, STALE_EPOCH).await?;
    let ended = zombie.end(Commit).await;
    stage.refused("its commit", ended, FENCED).await
}

pub async fn timeout(stage: &mut Stage) -> Played {
    let timeout_ms = (TIMEOUT_MS.saturating_mul(stage.slowness)).min(TIMEOUT_MAX_MS);
    stage.say(&format!(
        "Two producers start. \"slow\" has a transaction.timeout.ms of {timeout_ms}."
    ))?;
    let mut slow = stage.producer("slow", "slow");
    slow.timeout_ms = timeout_ms;
    slow.init().await?;
    stage.log_until("→ Empty").await?;
    let mut quick = stage.init("quick", "quick").await?;

    stage.say(
        "\"slow\" writes and stalls. \"quick\" commits to the same partition, yet nobody can read \
         its record: the last stable offset waits at the oldest open transaction.",
    )?;
    let started = Instant::now();
    let while_open: Played<_> = async {
        write(&mut slow, ORDERS, "from-slow").await?;
        write(&mut quick, ORDERS, "from-quick").await?;
        quick.end(Commit).await?;
        stage.log_until("→ CompleteCommit").await?;
        stage.read(&[ORDERS], ReadCommitted).await
    }
    .await;
    // The margin is for the broker's clock, which counts whole milliseconds.
    if started.elapsed() > Duration::from_millis(timeout_ms as u64).mul_f64(0.9) {
        return Err(Cut::TooSlow);
    }
    stage.saw(ReadCommitted, &while_open?, &[])?;

    stage.say("The time runs out. The coordinator aborts, with a higher epoch.")?;
    stage.log_until("→ CompleteAbort").await?;
    stage.sees(ReadCommitted, &["from-quick"]).await?;

    stage.say("\"slow\" returns. It is fenced, although it never had a rival.")?;
    carry_on_in_vain(stage, &mut slow).await?;

    stage.say("After another InitProducerId it can do its work again.")?;
    let mut slow = stage.init("slow", "slow").await?;
    stage.write(&mut slow, ORDERS, "from-slow").await?;
    stage.end(&mut slow, Commit).await?;
    stage
        .sees(ReadCommitted, &["from-quick", "from-slow"])
        .await
}

pub async fn late_end_txn(stage: &mut Stage) -> Played {
    stage.say(
        "A producer commits its first transaction. Its first EndTxn is held up in the network, so \
         it sends a second, which arrives.",
    )?;
    let mut shop = stage.init("till", "shop").await?;
    stage.write(&mut shop, ORDERS, "order-1").await?;
    let held_up = shop.end_request(Commit);
    stage.end(&mut shop, Commit).await?;

    stage.say("Its second transaction is an order and its payment. It writes the order.")?;
    stage.write(&mut shop, ORDERS, "order-2").await?;

    stage.say(stage.by_protocol(
        "Now the first EndTxn arrives. Both transactions have the same producer id and epoch, so \
         the coordinator cannot tell which is meant, and commits the open one.",
        "Now the first EndTxn arrives. Its epoch ended with the first transaction, so it cannot \
         touch the second.",
    ))?;
    let old_connection = stage.producer("till", "shop").client;
    let arrived = old_connection.call(&shop.coordinator(), &held_up).await;
    if stage.protocol == TxnProtocol::V1 {
        arrived?;
        stage.log_until("→ CompleteCommit").await?;
    } else {
        stage.refused("the late commit", arrived, FENCED).await?;
    }

    stage.say("The producer knows nothing of that. It writes the payment, and then aborts.")?;
    stage.write(&mut shop, PAYMENTS, "payment-2").await?;
    stage.end(&mut shop, Abort).await?;

    let (moral, visible) = stage.by_protocol::<(_, &[&str])>(
        (
            "The transaction is torn: it was aborted, yet its order is committed. No broker can \
             prevent this under V1.",
            &["order-1", "order-2"],
        ),
        ("The second transaction is aborted whole.", &["order-1"]),
    );
    stage.say(moral)?;
    let all = ["order-1", "order-2", "payment-2"];
    stage.sees(ReadUncommitted, &all).await?;
    stage.sees(ReadCommitted, visible).await
}
