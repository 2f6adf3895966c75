//! Idempotence: sequence numbers keep resent batches out, and batches in order.

use std::slice;

use super::stage::{ORDERS, Played, Stage, announce, batch, partition};
use crate::types::Isolation::ReadCommitted;
use crate::types::TxnResult::Commit;
use crate::types::{ErrorCode, Offset};

const OUT_OF_ORDER: ErrorCode = ErrorCode::OUT_OF_ORDER_SEQUENCE_NUMBER;

pub async fn duplicate(stage: &mut Stage) -> Played {
    stage.say(
        "A producer sends a batch with sequence 0. The broker appends it, and a fault rule drops \
         the connection before the reply. The producer cannot know what happened, and resends.",
    )?;
    let mut shop = stage.init("till", "shop").await?;
    announce(&shop, ORDERS).await?;
    let first = [batch(&mut shop, ORDERS, "order-1")];
    let retries = shop.client.retries();
    let offsets = shop.send(&first).await?;
    let was_resent = shop.client.retries() > retries;
    if was_resent {
        stage.log_until("nothing is appended").await?;
    }
    stage.claim(
        "the resent batch is acknowledged with its original offset",
        (was_resent, offsets[&partition(ORDERS)]),
        (true, Offset(0)),
    )?;

    stage.say(
        "A partition remembers only a producer's last five batches. After five more, the first \
         is no longer recognised, though it is still kept out.",
    )?;
    let orders = [1, 2, 3, 4, 5, 6].map(|number| format!("order-{number}"));
    for order in &orders[1..] {
        stage.write(&mut shop, ORDERS, order).await?;
    }
    let stale = shop.send(&first).await;
    stage
        .refused("the first batch", stale, OUT_OF_ORDER)
        .await?;

    stage.say("The producer commits. Each record is there once.")?;
    stage.end(&mut shop, Commit).await?;
    let orders = orders.each_ref().map(String::as_str);
    stage.sees(ReadCommitted, &orders).await
}

pub async fn out_of_order(stage: &mut Stage) -> Played {
    stage.say("A producer has three batches in flight. Sequence 0 arrives.")?;
    let mut shop = stage.init("till", "shop").await?;
    let orders = ["order-1", "order-2", "order-3"];
    stage.write(&mut shop, ORDERS, orders[0]).await?;
    let [second, third] = [orders[1], orders[2]].map(|it| batch(&mut shop, ORDERS, it));

    stage.say("Sequence 1 is lost on the way, so sequence 2 arrives next.")?;
    let overtaking = shop.send(slice::from_ref(&third)).await;
    stage
        .refused("sequence 2", overtaking, OUT_OF_ORDER)
        .await?;

    stage.say("The producer resends both, in order, and commits.")?;
    for resent in [second, third] {
        shop.send(&[resent]).await?;
        stage.log_until_appended().await?;
    }
    stage.end(&mut shop, Commit).await?;
    stage.sees(ReadCommitted, &orders).await
}
