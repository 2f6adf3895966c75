//! A consumer's position as part of a transaction.

use super::stage::{ORDERS, Played, SHIPMENTS, Stage, partition};
use crate::network::ClientError;
use crate::tools::client::TxnProducer;
use crate::types::Isolation::{ReadCommitted, ReadUncommitted};
use crate::types::TxnResult::{Abort, Commit};
use crate::types::{ErrorCode, Offset};

const GROUP: &str = "packers";

pub async fn consume_transform_produce(stage: &mut Stage) -> Played {
    stage.say("An order is waiting in the input topic.")?;
    let mut shop = stage.init("till", "shop").await?;
    stage.write(&mut shop, ORDERS, "order-1").await?;
    stage.end(&mut shop, Commit).await?;

    stage.say(
        "A worker of the group \"packers\" reads it and writes a shipment. It sends its new \
         position to the same transaction, which makes __consumer_offsets one of its partitions.",
    )?;
    let mut packer = stage.init("worker", "packer").await?;
    pack(stage, &mut packer).await?;

    stage.say("While the position is pending, a worker that takes over has to wait for it.")?;
    let (pending, unstable) = (position(stage).await, ErrorCode::UNSTABLE_OFFSET_COMMIT);
    stage.claim_refusal("a request for the stable offset", pending, unstable)?;

    stage.say("The transaction aborts. The shipment and the position are dropped together.")?;
    stage.end(&mut packer, Abort).await?;
    let claim = "the group has no committed offset";
    stage.claim(claim, position(stage).await?, Offset::NONE)?;
    stage.sees(ReadCommitted, &["order-1"]).await?;

    stage.say("So the worker gets the order again. This time it commits.")?;
    pack(stage, &mut packer).await?;
    stage.end(&mut packer, Commit).await?;
    stage.claim(
        "the group is at offset 1",
        position(stage).await?,
        Offset(1),
    )?;

    stage.say("The order was processed twice, and has one shipment. That is exactly once.")?;
    let attempts = ["order-1", "shipment-1", "shipment-1"];
    stage.sees(ReadUncommitted, &attempts).await?;
    stage.sees(ReadCommitted, &attempts[..2]).await
}

async fn position(stage: &Stage) -> Result<Offset, ClientError> {
    stage.reader.stable_offset(GROUP, &partition(ORDERS)).await
}

/// Ships each order from the group's position on, and leaves the transaction open.
async fn pack(stage: &mut Stage, packer: &mut TxnProducer) -> Played {
    // The orders are one transaction at the start of the log, so their offsets count from 0.
    let start = position(stage).await?.0.max(0) as usize;
    let orders = stage.read(&[ORDERS], ReadCommitted).await?;
    for order in orders.iter().skip(start) {
        let shipment = order.replace("order", "shipment");
        stage.write(packer, SHIPMENTS, &shipment).await?;
    }
    let next = Offset(orders.len() as i64);
    packer.send_offset(GROUP, &partition(ORDERS), next).await?;
    stage.log_until("offsets pending").await
}
