//! Creates, changes, trims and deletes topics.

use std::rc::Rc;

use futures_util::future::join;

use super::history::*;
use super::registers::{change_setting, look_up_setting};
use super::world::World;
use crate::protocol::messages::create_topics::*;
use crate::protocol::messages::delete_records::*;
use crate::protocol::messages::delete_topics::*;
use crate::protocol::messages::metadata::*;
use crate::types::{ErrorCode, Offset};

/// Returns with every topic in existence.
pub async fn administer(world: Rc<World>) {
    create(&world, &Topic::ALL, 0, None).await;
    while world.is_busy.get() {
        world.sleep(0..60).await;
        match world.below(5) {
            0 => _ = change_setting(&world).await,
            1 => _ = look_up_setting(&world).await,
            2 => _ = trim(&world).await,
            _ => create_again(&world).await,
        }
    }
}

fn definition(topic: &Topic) -> CreatableTopic {
    let settings = match topic {
        Topic::Kept => vec![],
        Topic::Compacted => vec![("cleanup.policy", "compact".into())],
        Topic::Expiring => vec![("retention.ms", RETENTION_MS.to_string())],
        Topic::Passing => vec![
            ("cleanup.policy", "compact,delete".into()),
            ("retention.bytes", "600".into()),
        ],
    };
    let setting = |(name, value): (&str, String)| CreatableTopicConfig {
        name: name.into(),
        value: Some(value.into()),
    };
    CreatableTopic {
        name: topic.name().into(),
        num_partitions: PLACES.iter().filter(|it| it.0 == *topic).count() as i32,
        replication_factor: -1,
        configs: settings.into_iter().map(setting).collect(),
        ..Default::default()
    }
}

/// `deletion` is the request that has made way for them.
async fn create(
    world: &Rc<World>,
    topics: &[Topic],
    unborn_at: Turn,
    deletion: Option<&DeleteTopicsRequest>,
) {
    let creation = CreateTopicsRequest {
        topics: topics.iter().map(definition).collect(),
        ..Default::default()
    };
    let code_of = |response: &CreateTopicsResponse| {
        let codes = response.topics.iter().map(|it| it.error_code);
        let mut codes = codes.filter(|code| *code != ErrorCode::TOPIC_ALREADY_EXISTS);
        codes
            .find(|code| code.is_error())
            .unwrap_or(ErrorCode::NONE)
    };
    while (world.insist(7, &creation, world.flight(), code_of).await).is_none() {}

    let named = |topic: &Topic| MetadataRequestTopic {
        name: Some(topic.name().into()),
        ..Default::default()
    };
    let request = MetadataRequest {
        topics: Some(topics.iter().map(named).collect()),
        allow_auto_topic_creation: false,
        ..Default::default()
    };
    let ids = loop {
        let response = world.insist(12, &request, world.flight(), |it| it.error_code);
        let Some(response) = response.await else {
            continue;
        };
        let found = response
            .topics
            .iter()
            .filter(|it| !it.error_code.is_error());
        let new_id = |topic: &Topic| {
            let found = found
                .clone()
                .find(|it| it.name.as_deref() == Some(topic.name()))?;
            Some(found.topic_id).filter(|it| !world.history.borrow().unborn_at.contains_key(it))
        };
        if let Some(ids) = topics.iter().map(new_id).collect::<Option<Vec<_>>>() {
            break ids;
        }
        // In a cluster, the broker that was asked may have yet to hear of them.
        assert!(
            !world.is_lone(),
            "a new topic is missing, or a deleted one is back"
        );
        world.sleep(1..5).await;
        // A controller that has yet to learn of its successor may have said that they exist, or that
        // the old ones do not.
        if world.chance(10) {
            if let Some(deletion) = deletion {
                world.call(6, deletion, world.flight()).await;
            }
            world.call(7, &creation, world.flight()).await;
        }
    };
    let mut history = world.history.borrow_mut();
    for (topic, id) in topics.iter().zip(ids) {
        history.unborn_at.insert(id, unborn_at);
        history.live.insert(*topic, id);
    }
}

/// Deletes by id, so that a stray copy of the request cannot take the next life too.
pub async fn create_again(world: &Rc<World>) {
    let topic_id = world.history.borrow_mut().live.remove(&Topic::Passing);
    let request = DeleteTopicsRequest {
        topics: vec![DeleteTopicState {
            name: None,
            topic_id: topic_id.expect("it was created"),
        }],
        ..Default::default()
    };
    let code_of = |response: &DeleteTopicsResponse| match response.responses[0].error_code {
        ErrorCode::UNKNOWN_TOPIC_ID => ErrorCode::NONE,
        code => code,
    };
    let unborn_at = world.turn();
    // Then both records may be on disk before the first life's directory is gone.
    if world.chance(30) {
        let creation = CreateTopicsRequest {
            topics: vec![definition(&Topic::Passing)],
            ..Default::default()
        };
        let deleting = world.call(6, &request, world.flight());
        join(deleting, world.call(7, &creation, world.flight())).await;
    }
    while (world.insist(6, &request, world.flight(), code_of).await).is_none() {}
    create(world, &[Topic::Passing], unborn_at, Some(&request)).await;
}

/// Deletes the records before one that was acknowledged.
async fn trim(world: &Rc<World>) -> Option<()> {
    let (index, offset) = {
        let mut history = world.history.borrow_mut();
        let acks = history.acks.iter().rev();
        let mut acks = acks.filter(|it| it.log.0.0 == Topic::Expiring);
        let Ack { log, offset, .. } = *acks.nth(world.below(4))?;
        let acked = NEVER;
        history.trims.push(Trim { log, offset, acked });
        (history.trims.len() - 1, Offset(offset))
    };
    let request = DeleteRecordsRequest {
        topics: vec![DeleteRecordsTopic {
            name: Topic::Expiring.name().into(),
            partitions: vec![DeleteRecordsPartition {
                partition_index: 0,
                offset,
            }],
        }],
        ..Default::default()
    };
    let code_of = |it: &DeleteRecordsResponse| it.topics[0].partitions[0].error_code;
    world.insist(2, &request, world.flight(), code_of).await?;
    world.history.borrow_mut().trims[index].acked = world.turn();
    Some(())
}
