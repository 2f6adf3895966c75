//! Follows the controllers' metadata log as an observer, and so finds the active controller.
//!
//! No copy is kept on disk. A broker cannot serve before it has reached a controller, and the
//! newest snapshot and the log after it are quickly fetched.

use std::rc::Rc;
use std::sync::Arc;

use bytes::Bytes;

use super::connection::{ActiveController, NodeConnection, Route};
use super::error::ClusterError;
use super::network::{Network, Peer};
use crate::config::{ClusterSettings, Config};
use crate::metadata::{MetadataError, Replay, SnapshotId};
use crate::network::ClientError;
use crate::protocol::Request;
use crate::protocol::messages::describe_cluster::DescribeClusterRequest;
use crate::protocol::messages::fetch::{
    FetchPartition, FetchRequest, FetchResponse, FetchTopic, PartitionData, ReplicaState,
};
use crate::protocol::messages::fetch_snapshot::{
    self, FetchSnapshotRequest, PartitionSnapshot, TopicSnapshot,
};
use crate::record::{Batch, BatchError};
use crate::types::{ApiKey, ErrorCode, LeaderEpoch, Offset, Text, TopicId, internal};

/// Kafka's largest metadata batch.
const FETCH_MAX_BYTES: i32 = 8 << 20;
const SNAPSHOT_MAX_BYTES: i64 = 4 << 30;
/// An observer is sent records before they are committed, and asks for them again after this long.
const UNCOMMITTED_WAIT_MS: i64 = 3;
const CONTROLLER_ENDPOINT: i8 = 2;

pub struct MetadataFetcher<N: Network> {
    config: Arc<Config>,
    settings: ClusterSettings,
    network: N,
    connection: NodeConnection<N>,
    pub(super) controller: Rc<ActiveController>,
    /// Counts the addresses that have been tried.
    attempts: usize,
    /// Empty until it is known.
    pub(super) cluster_id: Text,
    pub(super) replay: Replay,
    last_epoch: LeaderEpoch,
}

pub(super) enum FetchError {
    /// Another attempt may succeed, and goes to another controller.
    Passing(ClientError),
    OtherCluster,
    Fatal(ClusterError),
}

impl From<ClientError> for FetchError {
    fn from(error: ClientError) -> Self {
        Self::Passing(error)
    }
}

impl From<MetadataError> for FetchError {
    fn from(error: MetadataError) -> Self {
        Self::Fatal(error.into())
    }
}

impl<N: Network> MetadataFetcher<N> {
    pub(super) fn new(config: Arc<Config>, settings: ClusterSettings, network: &N) -> Self {
        let mut fetcher = Self {
            replay: Replay::new(config.clone()),
            config,
            settings,
            network: network.clone(),
            connection: NodeConnection::new(network, Peer::Controller),
            controller: Rc::default(),
            attempts: 0,
            cluster_id: Text::default(),
            last_epoch: LeaderEpoch(0),
        };
        fetcher.try_next_controller();
        fetcher
    }

    /// Those in the settings may all have been replaced since this broker started.
    pub(super) fn try_next_controller(&mut self) {
        let mut addresses = self.settings.controllers.clone();
        for voter in self.replay.image().voters() {
            let told = voter
                .endpoints
                .first()
                .map(|it| Route::new(&it.host, it.port.into(), 0));
            let is_listed = self.settings.voters.contains_key(&voter.voter_id);
            let told = told
                .map(|it| it.address)
                .filter(|it| !is_listed && !addresses.contains(it));
            addresses.extend(told);
        }
        let address = addresses[self.attempts % addresses.len()].clone();
        self.attempts += 1;
        self.controller.set(Route { address, epoch: 0 });
    }

    async fn send<R: Request>(
        &mut self,
        request: &R,
        spoken: std::ops::RangeInclusive<i16>,
        wait_ms: i32,
    ) -> Result<R::Response, ClientError> {
        let limit_ms =
            i64::from(wait_ms) + i64::from(self.config.controller_quorum_request_timeout_ms);
        let route = self.controller.route();
        self.connection
            .send(&route, request, spoken, limit_ms)
            .await
    }

    pub(super) async fn ask_for_cluster_id(&mut self) -> Result<Text, FetchError> {
        let request = DescribeClusterRequest {
            endpoint_type: CONTROLLER_ENDPOINT,
            ..Default::default()
        };
        let response = self.send(&request, 1..=2, 0).await?;
        match response.error_code {
            ErrorCode::NONE => Ok(response.cluster_id),
            ErrorCode::CLUSTER_AUTHORIZATION_FAILED => {
                Err(FetchError::Fatal(ClusterError::ClusterIdDenied))
            }
            code => Err(self.refusal(ApiKey::DescribeCluster, code)),
        }
    }

    fn refusal(&self, key: ApiKey, code: ErrorCode) -> FetchError {
        match code {
            ErrorCode::INCONSISTENT_CLUSTER_ID => FetchError::OtherCluster,
            ErrorCode::MISMATCHED_ENDPOINT_TYPE | ErrorCode::UNKNOWN_TOPIC_ID => {
                FetchError::Fatal(ClusterError::NotController(self.controller.route().address))
            }
            code => ClientError::Refused(key, code).into(),
        }
    }

    /// Takes one step. Returns whether all that the controller has committed is now applied.
    pub(super) async fn fetch(&mut self, wait_ms: i32) -> Result<bool, FetchError> {
        let mut response = self.send(&self.request(wait_ms), 13..=18, wait_ms).await?;
        let topic = response.responses.pop();
        let data = topic
            .and_then(|mut it| it.partitions.pop())
            .unwrap_or_default();
        let code = [response.error_code, data.error_code]
            .into_iter()
            .find(|it| it.is_error());
        if let Some(code) = code {
            let leader = self.leader_in(&response, &data);
            let leader = leader.filter(|it| *it != self.controller.route());
            self.controller
                .set(leader.ok_or_else(|| self.refusal(ApiKey::Fetch, code))?);
            return Ok(false);
        }
        if data.diverging_epoch.epoch >= 0 {
            return Err(FetchError::Fatal(ClusterError::MetadataLost(
                self.replay.offset(),
            )));
        }
        if data.snapshot_id.end_offset > Offset(0) {
            let id = SnapshotId {
                end_offset: data.snapshot_id.end_offset,
                epoch: LeaderEpoch(data.snapshot_id.epoch),
            };
            return self.load_snapshot(id).await.map(|()| false);
        }
        let (before, has_records) = (self.replay.offset(), data.records.size() > 0);
        self.apply(data.records.into_received(), data.high_watermark)?;
        if has_records && self.replay.offset() == before {
            self.network.sleep_ms(UNCOMMITTED_WAIT_MS).await;
        }
        Ok(data.high_watermark > Offset(0) && self.replay.offset() + 1 >= data.high_watermark)
    }

    fn leader_epoch(&self) -> LeaderEpoch {
        LeaderEpoch(self.controller.route().epoch as i32)
    }

    fn request(&self, max_wait_ms: i32) -> FetchRequest {
        let partition = FetchPartition {
            current_leader_epoch: self.leader_epoch(),
            fetch_offset: self.replay.offset() + 1,
            last_fetched_epoch: self.last_epoch.0,
            partition_max_bytes: FETCH_MAX_BYTES,
            ..Default::default()
        };
        let replica_id = self.config.node_id;
        FetchRequest {
            cluster_id: Some(self.cluster_id.clone()),
            replica_id,
            replica_state: ReplicaState {
                replica_id,
                ..Default::default()
            },
            max_wait_ms,
            max_bytes: FETCH_MAX_BYTES,
            topics: vec![FetchTopic {
                topic: internal::METADATA.into(),
                topic_id: TopicId::METADATA,
                partitions: vec![partition],
            }],
            ..Default::default()
        }
    }

    /// The leader that a refusal names. One of an earlier epoch than ours would only send us back.
    fn leader_in(&self, response: &FetchResponse, data: &PartitionData) -> Option<Route> {
        let (id, epoch) = (
            data.current_leader.leader_id,
            data.current_leader.leader_epoch,
        );
        let (is_news, epoch) = (epoch > self.leader_epoch(), epoch.0.into());
        let configured = self.settings.voters.get(&id).cloned();
        let told = response.node_endpoints.iter().find(|it| it.node_id == id);
        (configured.map(|address| Route { address, epoch }))
            .or_else(|| told.map(|it| Route::new(&it.host, it.port, epoch)))
            .filter(|_| is_news)
    }

    fn apply(&mut self, mut records: Bytes, high_watermark: Offset) -> Result<(), FetchError> {
        loop {
            let batch = match Batch::split_from(&mut records) {
                Err(BatchError::Truncated) => return Ok(()),
                split => split.and_then(|it| it.verify().map(|()| it)),
            };
            let batch = batch.map_err(|it| self.controller.route().no_reply(it.to_string()))?;
            if batch.header.last_offset() >= high_watermark {
                return Ok(());
            }
            self.replay.batch(&batch)?;
            self.last_epoch = batch.header.leader_epoch;
        }
    }

    async fn load_snapshot(&mut self, id: SnapshotId) -> Result<(), FetchError> {
        if id.end_offset <= self.replay.offset() {
            return Err(FetchError::Fatal(ClusterError::MetadataLost(
                self.replay.offset(),
            )));
        }
        let mut bytes = Vec::new();
        loop {
            let position = bytes.len() as i64;
            let request = self.snapshot_request(id, position);
            let mut response = self.send(&request, 0..=1, 0).await?;
            let part = response.topics.pop().and_then(|mut it| it.partitions.pop());
            let part = part.unwrap_or_default();
            let mut codes = [response.error_code, part.error_code].into_iter();
            if let Some(code) = codes.find(|it| it.is_error()) {
                return Err(self.refusal(ApiKey::FetchSnapshot, code));
            }
            let piece = part.unaligned_records.into_received();
            if part.position != position || piece.is_empty() || part.size > SNAPSHOT_MAX_BYTES {
                let route = self.controller.route();
                return Err(route.no_reply("its snapshot does not add up").into());
            }
            bytes.extend_from_slice(&piece);
            if bytes.len() as i64 >= part.size {
                break;
            }
        }
        let mut replay = Replay::new(self.config.clone());
        replay.snapshot(id, bytes.into())?;
        (self.replay, self.last_epoch) = (replay, id.epoch);
        Ok(())
    }

    fn snapshot_request(&self, id: SnapshotId, position: i64) -> FetchSnapshotRequest {
        let SnapshotId { end_offset, epoch } = id;
        let partition = PartitionSnapshot {
            partition: 0,
            current_leader_epoch: self.leader_epoch(),
            snapshot_id: fetch_snapshot::SnapshotId { end_offset, epoch },
            position,
            ..Default::default()
        };
        FetchSnapshotRequest {
            cluster_id: Some(self.cluster_id.clone()),
            replica_id: self.config.node_id,
            max_bytes: FETCH_MAX_BYTES,
            topics: vec![TopicSnapshot {
                name: internal::METADATA.into(),
                partitions: vec![partition],
            }],
        }
    }
}
