//! A node of a cluster dies, or is cut off, in the middle of a transaction.

use serde_json::{Value, json};

use super::cast::{Cast, SHOP};
use super::stage::{ORDERS, PAYMENTS, Played, SHIPMENTS, Stage, announce, batch, partition};
use crate::faults::control::{LinkAction, LinkOrder};
use crate::tools::client::Election;
use crate::tools::dump::Fate::{Committed, Open};
use crate::tools::experiment::ExperimentError;
use crate::types::Isolation::{ReadCommitted, ReadUncommitted};
use crate::types::TxnResult::{Abort, Commit};
use crate::types::{ErrorCode, Offset, TxnProtocol, internal};

/// So that a story does not wait Kafka's nine seconds for a node that is silent.
pub const SHORT_SESSIONS: [&str; 2] = [
    "broker.session.timeout.ms=3000",
    "broker.heartbeat.interval.ms=300",
];

pub async fn coordinator_failover(stage: &mut Stage) -> Played {
    let old = stage.usual_cast().await?.coordinator;
    stage.say(&format!(
        "A producer writes to three topics in one transaction. Each has another leader, and node \
         {old} is the coordinator."
    ))?;
    let mut shop = stage.init("till", SHOP).await?;
    let topics = [ORDERS, PAYMENTS, SHIPMENTS];
    let values = ["order-1", "payment-1", "shipment-1"];
    for (topic, value) in topics.into_iter().zip(values) {
        stage.write(&mut shop, topic, value).await?;
    }

    stage.say(
        "It commits, and is answered once PrepareCommit is on every in-sync replica of the \
         coordinator's log. A fault rule holds the coordinator after the first of three markers.",
    )?;
    stage
        .broker
        .add_fault(json!({ "point": "after-marker", "action": "pause" }))?;
    shop.end(Commit).await?;
    stage.log_until("fired").await?;
    stage.sees(ReadCommitted, &["order-1"]).await?;

    stage.say(&format!(
        "Node {old} is killed. Its connections close, so the controller fences it at once. Another \
         replica of its log becomes the coordinator, finds PrepareCommit, and sends every marker."
    ))?;
    stage.kill(old).await?;
    stage.log_until("→ CompleteCommit").await?;
    stage
        .claim_soon(
            "another node is the coordinator",
            internal::TRANSACTIONS,
            |it| ![old, -1].contains(&it.leader_id),
        )
        .await?;
    stage.sees(ReadCommitted, &values).await?;

    stage.say(&format!(
        "On the disk of node {old}, time stands still between two markers."
    ))?;
    let fates = Vec::from_iter(stage.dump(Some(old), &topics)?.iter().map(|it| it.0));
    let claim = "there one record is committed, and two are open";
    stage.claim(claim, &fates[..], &[Committed, Open, Open])?;

    stage.say(
        "The producer finds the new coordinator, and goes on with the two nodes that are left.",
    )?;
    stage.write(&mut shop, SHIPMENTS, "shipment-2").await?;
    stage.end(&mut shop, Commit).await?;

    stage.say(&format!(
        "Node {old} restarts, and fetches what it has missed."
    ))?;
    rejoin(stage, old, &topics).await?;
    let fates = Vec::from_iter(stage.dump(Some(old), &topics)?.iter().map(|it| it.0));
    stage.claim(
        "now all three are committed there too",
        &fates[..],
        &[Committed; 3],
    )
}

pub async fn leader_failover(stage: &mut Stage) -> Played {
    let old = stage.usual_cast().await?.leader;
    stage.say(&format!(
        "A producer opens a transaction on orders-0, which node {old} leads and two others follow."
    ))?;
    let mut shop = stage.init("till", SHOP).await?;
    stage.write(&mut shop, ORDERS, "order-1").await?;

    stage.say(&format!(
        "It sends a second batch. Node {old} has it replicated, and a fault rule kills that node \
         before it replies. A follower from the ISR becomes the leader."
    ))?;
    stage
        .broker
        .add_fault(json!({ "point": "after-request", "action": "crash", "api": "Produce" }))?;
    announce(&shop, ORDERS).await?;
    let second = [batch(&mut shop, ORDERS, "order-2")];
    let offsets = shop.send(&second).await?;
    stage.await_death().await?;
    stage.log_until_led(ORDERS).await?;
    stage
        .claim_soon("another node leads orders-0", ORDERS, |it| {
            ![old, -1].contains(&it.leader_id)
        })
        .await?;

    stage.say(
        "The producer cannot know what became of its batch, and resends it. The new leader has \
         built the producer's sequence numbers and its open transaction from the log that it copied.",
    )?;
    stage.log_until("nothing is appended").await?;
    let claim = "the resent batch is acknowledged with its original offset";
    stage.claim(claim, offsets[&partition(ORDERS)], Offset(1))?;
    stage.sees(ReadUncommitted, &["order-1", "order-2"]).await?;
    stage.sees(ReadCommitted, &[]).await?;

    stage.say("The transaction goes on and commits. Its marker goes to the new leader.")?;
    stage.write(&mut shop, ORDERS, "order-3").await?;
    stage.end(&mut shop, Commit).await?;
    stage
        .sees(ReadCommitted, &["order-1", "order-2", "order-3"])
        .await?;

    stage.say(&format!(
        "Node {old} restarts as a follower, and catches up."
    ))?;
    rejoin(stage, old, &[ORDERS]).await?;
    let (fate, record) = stage.dump(Some(old), &[ORDERS])?.remove(0);
    let found = (fate, record.contains("order-3"));
    stage.claim(
        "its log ends with order-3, committed",
        found,
        (Committed, true),
    )
}

pub async fn zombie_coordinator(stage: &mut Stage) -> Played {
    let Cast {
        coordinator: old,
        leader,
        ..
    } = stage.usual_cast().await?;
    stage.say(&format!(
        "A producer writes an order and commits. Node {old}, its coordinator, sends the marker to \
         node {leader}, and a fault rule holds that request up as a slow network would."
    ))?;
    let mut shop = stage.init("till", SHOP).await?;
    stage.write(&mut shop, ORDERS, "order-1").await?;
    stage.broker.add_fault(
        json!({ "point": "before-request", "action": "pause", "api": "WriteTxnMarkers" }),
    )?;
    shop.end(Commit).await?;
    stage.log_until("fired").await?;
    stage.sees(ReadCommitted, &[]).await?;

    stage.say(&format!(
        "Node {old} is cut off from the others. It runs on, and takes itself for the coordinator. \
         Once its session has run out, another node takes over with a higher coordinator epoch, \
         and finishes the commit."
    ))?;
    stage.set_links(&LinkOrder::new(LinkAction::Cut, &[old]))?;
    stage.log_until("→ CompleteCommit").await?;
    stage
        .claim_soon(
            "another node is the coordinator",
            internal::TRANSACTIONS,
            |it| ![old, -1].contains(&it.leader_id),
        )
        .await?;
    stage.sees(ReadCommitted, &["order-1"]).await?;
    shop.client = shop.client.sibling();

    // Under V2 the epoch of an open transaction would refuse the marker first.
    if stage.protocol == TxnProtocol::V1 {
        stage
            .say("The producer opens its next transaction, with the same producer id and epoch.")?;
        stage.write(&mut shop, ORDERS, "order-2").await?;
    }
    stage.say(stage.by_protocol(
        "Now the old marker arrives. It would commit the new transaction, and only its coordinator \
         epoch gives it away: the partition has seen a higher one.",
        "Now the old marker arrives. Its producer epoch is still the newest, but the partition has \
         seen a higher coordinator epoch.",
    ))?;
    stage.broker.release_faults()?;
    let is_answer = |line: &Value| {
        line["actor"] == format!("partition/{ORDERS}-0")
            && (line["event"] == "produce.refused" || line["event"] == "txn.marker")
    };
    let answer = stage.log_until_line("the old marker", is_answer).await?;
    let fenced = ErrorCode::TRANSACTION_COORDINATOR_FENCED.to_string();
    let claim = format!("the old marker is refused with {fenced}");
    stage.claim(&claim, answer["error"].as_str(), Some(&*fenced))?;

    stage.say("The producer's next transaction is its own to decide, and it aborts.")?;
    if stage.protocol == TxnProtocol::V2 {
        stage.write(&mut shop, ORDERS, "order-2").await?;
    }
    stage.end(&mut shop, Abort).await?;
    stage.sees(ReadCommitted, &["order-1"]).await?;

    stage.say(&format!(
        "The links heal. Node {old} learns that it was replaced, and follows."
    ))?;
    stage.set_links(&LinkOrder::new(LinkAction::Heal, &[]))?;
    await_in_sync(stage, old, &[internal::TRANSACTIONS]).await
}

pub async fn unclean_election(stage: &mut Stage) -> Played {
    let Cast {
        leader, follower, ..
    } = stage.cast().await?;
    stage.place(ORDERS, &[leader, follower], "1").await?;
    stage.say(&format!(
        "orders-0 has two replicas, on nodes {leader} and {follower}, and a min.insync.replicas of \
         1. payments-0 has three and 2. A first order is committed on both of its replicas."
    ))?;
    let mut shop = stage.init("till", SHOP).await?;
    stage.write(&mut shop, ORDERS, "order-1").await?;
    stage.end(&mut shop, Commit).await?;

    stage.say(&format!(
        "Node {follower} is killed, which leaves node {leader} alone in the ISR of orders-0. A \
         transaction commits an order and its payment. For the order, acks=all now means one copy."
    ))?;
    stage.kill(follower).await?;
    stage
        .claim_soon(
            &format!("the ISR of orders-0 is [{leader}]"),
            ORDERS,
            |it| it.isr_nodes == [leader],
        )
        .await?;
    stage.write(&mut shop, ORDERS, "order-2").await?;
    stage.write(&mut shop, PAYMENTS, "payment-2").await?;
    stage.end(&mut shop, Commit).await?;
    stage
        .sees(ReadCommitted, &["order-1", "order-2", "payment-2"])
        .await?;

    stage.say(&format!(
        "Node {leader} is killed too, and node {follower} comes back. It was not in sync, so the \
         controller does not elect it: the partition waits for node {leader}."
    ))?;
    stage.kill(leader).await?;
    stage.start(follower)?;
    await_in_sync(
        stage,
        follower,
        &[internal::TRANSACTIONS, PAYMENTS, SHIPMENTS],
    )
    .await?;
    stage
        .claim_soon("orders-0 has no leader", ORDERS, |it| it.leader_id == -1)
        .await?;

    stage.say(&format!(
        "An operator will not wait, and runs `klamm topic elect-leaders orders --unclean`. With \
         unclean.leader.election.enable=true the controller would do the same. The log of node \
         {follower} is now the truth."
    ))?;
    let partitions = [partition(ORDERS)];
    let answers = stage
        .reader
        .elect_leaders(Election::Unclean, &partitions)
        .await;
    let codes = Vec::from_iter(
        answers
            .map_err(ExperimentError::from)?
            .iter()
            .map(|it| it.1),
    );
    stage.claim("the controller agrees", &codes[..], &[ErrorCode::NONE])?;
    stage.log_until_led(ORDERS).await?;

    stage.say(
        "order-2 was acknowledged, committed and read, and it is lost. Its payment is not, so the \
         transaction is torn. The next order takes the offset that order-2 had.",
    )?;
    let mut shop = stage.init("till", SHOP).await?;
    stage.write(&mut shop, ORDERS, "order-3").await?;
    stage.end(&mut shop, Commit).await?;
    stage
        .sees(ReadCommitted, &["order-1", "order-3", "payment-2"])
        .await?;

    stage.say(&format!(
        "The last copy of order-2 is on the disk of node {leader}. When that node returns, it finds \
         by the leader epochs where its log parts from the leader's, and drops the rest."
    ))?;
    let last_is = |stage: &Stage, value: &str| -> Played {
        let found = stage
            .dump(Some(leader), &[ORDERS])?
            .remove(0)
            .1
            .contains(value);
        stage.claim(
            &format!("the log of node {leader} ends with {value}"),
            found,
            true,
        )
    };
    last_is(stage, "order-2")?;
    rejoin(stage, leader, &[ORDERS]).await?;
    last_is(stage, "order-3")?;
    stage.say(
        "With a min.insync.replicas of 2, order-2 would have been refused, and its transaction \
         aborted whole. Without the election, orders-0 would have waited, and lost nothing.",
    )?;
    Ok(())
}

async fn rejoin(stage: &mut Stage, node: i32, topics: &[&str]) -> Played {
    stage.start(node)?;
    await_in_sync(stage, node, topics).await
}

async fn await_in_sync(stage: &mut Stage, node: i32, topics: &[&str]) -> Played {
    let (mut missing, caught_up) = (topics.to_vec(), format!("broker {node} caught up"));
    while !missing.is_empty() {
        let has_news = |it: &Value| {
            it["message"]
                .as_str()
                .is_some_and(|it| it.contains(&caught_up))
        };
        let line = stage.log_until_line(&caught_up, has_news).await?;
        missing.retain(|topic| line["topic"] != *topic);
    }
    let names = Vec::from_iter(topics.iter().map(|it| partition(it).to_string())).join(", ");
    for topic in topics {
        stage
            .await_partition(topic, |it| it.isr_nodes.contains(&node))
            .await?;
    }
    stage.confirm(&format!("node {node} is back in the ISR of {names}"))
}
