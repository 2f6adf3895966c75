//! Asks the share coordinator of a group's partition, on this broker or on another.

use std::ops::RangeInclusive;

use super::cluster::ask_broker;
use super::node::{Broker, Message};
use super::topic_creation::ensure_internal_topic;
use crate::coordinator::share::{ShareCoordinator, ShareKey, SnapshotAll, StateRequest};
use crate::partition::{
    DeleteRecords, DescribePartition, ShareEffect, ShareStateRead, ShareStateWritten,
};
use crate::protocol::Request;
use crate::protocol::messages::*;
use crate::types::{
    ApiError, ApiResult, ErrorCode, Handle, Offset, PartitionId, Text, Timestamp, TopicId, internal,
};

const RETRY_MS: i64 = 50;

/// What one of the share coordinator's five requests has for a partition.
pub trait StateData: Message + Clone {
    type Request: Request;
    type Result;
    const VERSIONS: RangeInclusive<i16>;

    fn request(self, group_id: Text, topic_id: TopicId) -> Self::Request;

    /// For the one partition.
    fn outcome(response: <Self::Request as Request>::Response) -> ApiResult<Self::Result>;
}

macro_rules! state_data {
    ($($module:ident::$request:ident, $versions:expr;)*) => {$(
        impl StateData for $module::PartitionData {
            type Request = $module::$request;
            type Result = $module::PartitionResult;
            const VERSIONS: RangeInclusive<i16> = $versions;

            fn request(self, group_id: Text, topic_id: TopicId) -> Self::Request {
                let topics = vec![$module::TopicData { topic_id, partitions: vec![self] }];
                $module::$request { group_id, topics }
            }

            fn outcome(response: <Self::Request as Request>::Response) -> ApiResult<Self::Result> {
                let result = response.results.into_iter().flat_map(|it| it.partitions).next();
                let result = result.ok_or(ErrorCode::UNKNOWN_SERVER_ERROR)?;
                match result.error_code {
                    ErrorCode::NONE => Ok(result),
                    code => Err(ApiError { code, reason: result.error_message }),
                }
            }
        }
    )*};
}

state_data! {
    delete_share_group_state::DeleteShareGroupStateRequest, 0..=0;
    initialize_share_group_state::InitializeShareGroupStateRequest, 0..=0;
    read_share_group_state::ReadShareGroupStateRequest, 0..=0;
    read_share_group_state_summary::ReadShareGroupStateSummaryRequest, 0..=1;
    write_share_group_state::WriteShareGroupStateRequest, 0..=1;
}

/// Follows a coordinator that moves, for as long as a write may take. Each request can be repeated.
pub async fn ask_share_state<D: StateData>(
    broker: &impl Broker,
    key: ShareKey,
    data: D,
) -> ApiResult<D::Result>
where
    ShareCoordinator: Handle<StateRequest<D>, Output = D::Result>,
{
    let deadline = broker.now() + broker.config().share_write_timeout_ms.into();
    loop {
        let attempt = async {
            ensure_internal_topic(broker, internal::SHARE_STATE).await?;
            let image = broker.metadata();
            let log = image.partition_for(internal::SHARE_STATE, &key.to_string());
            let leader = log.ok_or(ErrorCode::COORDINATOR_NOT_AVAILABLE)?.leader;
            if leader == broker.config().node_id {
                return (broker.ask_share_coordinator(StateRequest(key.clone(), data.clone())))
                    .await;
            }
            let request = (data.clone()).request(key.group_id.clone(), key.partition.topic);
            D::outcome(ask_broker(broker, leader, &request, D::VERSIONS).await?)
        };
        let error = match attempt.await {
            Ok(result) => return Ok(result),
            Err(error) => error,
        };
        let may_pass = match error.code {
            ErrorCode::COORDINATOR_LOAD_IN_PROGRESS
            | ErrorCode::COORDINATOR_NOT_AVAILABLE
            | ErrorCode::NETWORK_EXCEPTION
            | ErrorCode::NOT_COORDINATOR => true,
            // That broker has yet to hear of the topic.
            ErrorCode::UNKNOWN_TOPIC_OR_PARTITION => {
                broker.metadata().partition(key.partition).is_some()
            }
            _ => false,
        };
        if !may_pass {
            return Err(error);
        } else if broker.now() >= deadline {
            let reason = format!("the share coordinator does not answer: {error}");
            return Err(ErrorCode::COORDINATOR_NOT_AVAILABLE.because(reason));
        }
        broker.sleep_ms(RETRY_MS).await;
    }
}

/// The partition's high watermark, from its leader.
pub async fn latest_offset(broker: &impl Broker, id: PartitionId) -> ApiResult<Offset> {
    let image = broker.metadata();
    let (topic, partition) = (image.topic_by_id(id.topic).zip(image.partition(id)))
        .ok_or(ErrorCode::UNKNOWN_TOPIC_OR_PARTITION)?;
    if partition.leader == broker.config().node_id {
        return Ok(broker
            .ask_partition(id, DescribePartition)
            .await?
            .high_watermark);
    }
    let partitions = vec![list_offsets::ListOffsetsPartition {
        partition_index: id.index,
        current_leader_epoch: partition.leader_epoch,
        timestamp: Timestamp(-1),
    }];
    let request = list_offsets::ListOffsetsRequest {
        replica_id: -1,
        topics: vec![list_offsets::ListOffsetsTopic {
            name: topic.name.clone(),
            partitions,
        }],
        ..Default::default()
    };
    let response = ask_broker(broker, partition.leader, &request, 4..=9).await?;
    match response.topics.first().and_then(|it| it.partitions.first()) {
        Some(found) if !found.error_code.is_error() => Ok(found.offset),
        other => Err(other
            .map_or(ErrorCode::UNKNOWN_SERVER_ERROR, |it| it.error_code)
            .into()),
    }
}

pub(super) fn carry_out(effect: ShareEffect, partition: PartitionId, broker: &impl Broker) {
    let owner = broker.clone();
    broker.spawn_as("share-state", async move {
        let (ShareEffect::Read(ticket) | ShareEffect::Write(ticket, _)) = &effect;
        let group_id = ticket.group_id.clone();
        let key = ShareKey {
            group_id,
            partition,
        };
        match effect {
            ShareEffect::Read(ticket) => {
                let data = read_share_group_state::PartitionData {
                    partition: partition.index,
                    leader_epoch: ticket.leader_epoch,
                };
                let read = ask_share_state(&owner, key, data).await;
                owner.ask_partition(partition, ShareStateRead(ticket, read.map_err(for_member)));
            }
            ShareEffect::Write(ticket, data) => {
                let written = ask_share_state(&owner, key, data).await;
                let written = written.map(drop).map_err(for_member);
                owner.ask_partition(partition, ShareStateWritten(ticket, written));
            }
        }
    });
}

fn for_member(error: ApiError) -> ApiError {
    let code = match error.code {
        ErrorCode::FENCED_LEADER_EPOCH | ErrorCode::FENCED_STATE_EPOCH => {
            ErrorCode::NOT_LEADER_OR_FOLLOWER
        }
        ErrorCode::COORDINATOR_NOT_AVAILABLE | ErrorCode::UNKNOWN_TOPIC_OR_PARTITION => error.code,
        _ => ErrorCode::UNKNOWN_SERVER_ERROR,
    };
    ApiError { code, ..error }
}

/// The log is not compacted, since an update means nothing without those before it.
pub(super) async fn prune(broker: &impl Broker, log: PartitionId) -> ApiResult<()> {
    let outdated = broker
        .ask_partition(log, DescribePartition)
        .await?
        .high_watermark;
    if broker.ask_share_coordinator(SnapshotAll(log.index)).await? {
        broker
            .ask_partition(log, DeleteRecords(Some(outdated)))
            .await?;
    }
    Ok(())
}
