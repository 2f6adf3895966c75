//! The broker dies in the middle of a commit.

use super::stage::{ORDERS, PAYMENTS, Played, SHIPMENTS, Stage};
use crate::network::ClientError;
use crate::tools::dump::Fate::{self, Committed, Open};
use crate::types::Isolation::ReadCommitted;
use crate::types::TxnResult::Commit;
use crate::types::internal;

pub async fn after_prepare(stage: &mut Stage) -> Played {
    let moment = "once PrepareCommit is on disk, before any marker";
    crash(stage, moment, "no record is released", [Open; 3]).await
}

pub async fn between_markers(stage: &mut Stage) -> Played {
    let moment = "after the first of three markers";
    let state = "one record is committed, and two are open";
    crash(stage, moment, state, [Committed, Open, Open]).await
}

async fn crash(stage: &mut Stage, moment: &str, state: &str, fates: [Fate; 3]) -> Played {
    stage.say("A producer writes to three topics in one transaction.")?;
    let mut shop = stage.init("till", "shop").await?;
    let topics = [ORDERS, PAYMENTS, SHIPMENTS];
    let values = ["order-1", "payment-1", "shipment-1"];
    for (topic, value) in topics.into_iter().zip(values) {
        stage.write(&mut shop, topic, value).await?;
    }

    stage.say(&format!(
        "It commits, and a fault rule kills the broker {moment}."
    ))?;
    let request = shop.end_request(Commit);
    let node = match shop.client.call_once(&shop.coordinator(), &request).await {
        // The reply and the crash race, and the story is the same either way.
        Ok(_) | Err(ClientError::NoReply { .. }) => stage.await_crash().await?,
        Err(failure) => return Err(failure.into()),
    };

    stage.say("This is how the logs end, as klamm dump shows them.")?;
    let decisions = stage.dump(node, &[internal::TRANSACTIONS])?;
    let found: Vec<_> = stage.dump(node, &topics)?.iter().map(|it| it.0).collect();
    let is_decided = decisions.iter().all(|it| it.1.contains("PrepareCommit"));
    stage.claim("the decision to commit is on disk", is_decided, true)?;
    stage.claim(state, &found[..], &fates)?;

    stage.say(match stage.broker.nodes.is_some_and(|it| it.get() > 1) {
        false => {
            "The broker restarts, finds PrepareCommit, and sends every marker, unasked. It has no \
         record of those that it had sent, and a repeated marker does no harm."
        }
        true => {
            "Another node becomes the coordinator, finds PrepareCommit, and sends every marker, \
         unasked. A repeated marker does no harm. Meanwhile the node that died restarts."
        }
    })?;
    stage.restart(node).await?;
    stage.sees(ReadCommitted, &values).await?;

    stage.say("A producer that got no reply sends EndTxn again, and learns the outcome.")?;
    let repeated = shop.end(Commit).await;
    stage.claim("the repeated commit succeeds", repeated, Ok(()))
}
