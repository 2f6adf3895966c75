//! Stores and looks up committed offsets and a topic's setting.

use std::rc::Rc;

use super::history::*;
use super::network::Flight;
use super::producer::some_places;
use super::world::World;
use crate::metadata::Resource;
use crate::protocol::messages::describe_configs::*;
use crate::protocol::messages::incremental_alter_configs::*;
use crate::protocol::messages::offset_commit::*;
use crate::protocol::messages::offset_fetch::*;
use crate::types::Offset;

pub const GROUP: &str = "group";
const SETTING: &str = "segment.ms";
/// The setting's value is this plus the index of its update.
const SETTING_BASE_MS: usize = 30;

pub async fn use_offsets(world: Rc<World>) {
    some_places(&world).await;
    while world.is_busy.get() {
        world.sleep(0..30).await;
        match world.chance(35) {
            true => commit_offset(&world).await,
            false => look_up_offsets(&world, world.chance(70)).await,
        };
    }
}

pub fn begin_update(
    world: &World,
    register: Register,
    transaction: Option<TransactionId>,
) -> (usize, Rc<Flight>) {
    let (updates, flight) = (&mut world.history.borrow_mut().updates, world.flight());
    updates.push(Update {
        register,
        transaction,
        span: flight.span.clone(),
        acked: NEVER,
    });
    (updates.len() - 1, flight)
}

pub fn finish_update(world: &World, update: usize) {
    world.history.borrow_mut().updates[update].acked = world.turn();
}

fn note_lookup(
    world: &World,
    register: Register,
    began: Turn,
    is_stable: bool,
    update: Option<usize>,
) {
    world.history.borrow_mut().lookups.push(Lookup {
        register,
        began,
        ended: world.turn(),
        is_stable,
        update,
        is_current: world.are_replies_current(),
    });
}

async fn commit_offset(world: &Rc<World>) -> Option<()> {
    let partition_index = world.pick(&[0, 1]);
    let (update, flight) = begin_update(world, Register::Offset(partition_index), None);
    let request = OffsetCommitRequest {
        group_id: GROUP.into(),
        topics: vec![OffsetCommitRequestTopic {
            name: Topic::Kept.name().into(),
            partitions: vec![OffsetCommitRequestPartition {
                partition_index,
                committed_offset: Offset(update as i64),
                ..Default::default()
            }],
            ..Default::default()
        }],
        ..Default::default()
    };
    (world.insist(9, &request, flight, |it| {
        it.topics[0].partitions[0].error_code
    }))
    .await?;
    finish_update(world, update);
    Some(())
}

/// `None` unless both partitions were answered.
pub async fn look_up_offsets(world: &Rc<World>, require_stable: bool) -> Option<()> {
    let request = OffsetFetchRequest {
        group_id: GROUP.into(),
        topics: Some(vec![OffsetFetchRequestTopic {
            name: Topic::Kept.name().into(),
            partition_indexes: vec![0, 1],
            ..Default::default()
        }]),
        require_stable,
        ..Default::default()
    };
    let began = world.turn();
    let response = world.call(7, &request, world.flight()).await?;
    let found = response.topics.iter().flat_map(|it| &it.partitions);
    let found: Vec<_> = found.filter(|it| !it.error_code.is_error()).collect();
    for partition in &found {
        let register = Register::Offset(partition.partition_index);
        let update = partition.committed_offset.0.try_into().ok();
        note_lookup(world, register, began, require_stable, update);
    }
    (found.len() == 2).then_some(())
}

pub async fn change_setting(world: &Rc<World>) -> Option<()> {
    let (update, flight) = begin_update(world, Register::Setting, None);
    if !world.is_lone() {
        // A broker that has given up on it may have passed it on, at any time.
        world.history.borrow_mut().updates[update].span.ended = Rc::new(NEVER.into());
    }
    let request = IncrementalAlterConfigsRequest {
        resources: vec![AlterConfigsResource {
            resource_type: Resource::TOPIC,
            resource_name: Topic::Compacted.name().into(),
            configs: vec![AlterableConfig {
                name: SETTING.into(),
                value: Some((SETTING_BASE_MS + update).to_string().into()),
                ..Default::default()
            }],
        }],
        validate_only: false,
    };
    (world.insist(1, &request, flight, |it| it.responses[0].error_code)).await?;
    finish_update(world, update);
    Some(())
}

pub async fn look_up_setting(world: &Rc<World>) -> Option<()> {
    const SET_ON_THE_TOPIC: i8 = 1;
    let request = DescribeConfigsRequest {
        resources: vec![DescribeConfigsResource {
            resource_type: Resource::TOPIC,
            resource_name: Topic::Compacted.name().into(),
            configuration_keys: Some(vec![SETTING.into()]),
        }],
        ..Default::default()
    };
    let began = world.turn();
    let result = world
        .call(4, &request, world.flight())
        .await?
        .results
        .remove(0);
    if result.error_code.is_error() {
        assert!(!world.are_replies_current(), "a topic is gone");
        return None;
    }
    let own = (result.configs.iter()).find(|it| it.config_source == SET_ON_THE_TOPIC);
    let value = own.and_then(|it| it.value.as_ref()?.parse::<usize>().ok());
    note_lookup(
        world,
        Register::Setting,
        began,
        true,
        value.map(|it| it - SETTING_BASE_MS),
    );
    Some(())
}
