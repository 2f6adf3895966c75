//! A member of a classic consumer group.

use std::cell::{Cell, RefCell};
use std::time::Duration;

use super::assignors::{ASSIGNORS, Members, assigned_partitions, subscription};
use super::{Client, Offsets, Target, partitions_in};
use crate::network::ClientError;
use crate::protocol::Request;
use crate::protocol::messages::heartbeat::HeartbeatRequest;
use crate::protocol::messages::join_group::{JoinGroupRequest, JoinGroupRequestProtocol};
use crate::protocol::messages::leave_group::{LeaveGroupRequest, MemberIdentity};
use crate::protocol::messages::sync_group::SyncGroupRequest;
use crate::types::{ErrorCode, Text, TopicPartition};

/// Short, since the partitions of a member that is killed lie unread for this long.
const SESSION_TIMEOUT_MS: i32 = 10_000;
const REBALANCE_TIMEOUT_MS: i32 = 60_000;
const HEARTBEAT_INTERVAL: Duration = Duration::from_secs(1);

pub struct Member {
    client: Client,
    pub group: Text,
    topics: Vec<Text>,
    id: RefCell<Text>,
    generation: Cell<i32>,
}

impl Member {
    pub fn new(client: Client, group: Text, topics: Vec<Text>) -> Self {
        Self {
            client,
            group,
            topics,
            id: RefCell::default(),
            generation: Cell::new(-1),
        }
    }

    fn coordinator(&self) -> Target {
        Target::GroupCoordinator(self.group.clone())
    }

    fn id(&self) -> Text {
        self.id.borrow().clone()
    }

    /// `None` if the refusal means that the member has to join, and then ask again.
    fn unless_rebalancing<T>(
        &self,
        outcome: Result<T, ClientError>,
    ) -> Result<Option<T>, ClientError> {
        match outcome.as_ref().err().and_then(ClientError::code) {
            Some(ErrorCode::UNKNOWN_MEMBER_ID) => drop(self.id.take()),
            Some(
                ErrorCode::REBALANCE_IN_PROGRESS
                | ErrorCode::ILLEGAL_GENERATION
                | ErrorCode::MEMBER_ID_REQUIRED,
            ) => {}
            _ => return outcome.map(Some),
        }
        Ok(None)
    }

    /// Returns the member's partitions.
    pub async fn join(&self) -> Result<Vec<TopicPartition>, ClientError> {
        loop {
            if let Some(partitions) = self.unless_rebalancing(self.join_once().await)? {
                return Ok(partitions);
            }
        }
    }

    async fn join_once(&self) -> Result<Vec<TopicPartition>, ClientError> {
        let protocols = ASSIGNORS.map(|name| JoinGroupRequestProtocol {
            name: name.into(),
            metadata: subscription(&self.topics),
        });
        let request = JoinGroupRequest {
            group_id: self.group.clone(),
            session_timeout_ms: SESSION_TIMEOUT_MS,
            rebalance_timeout_ms: REBALANCE_TIMEOUT_MS,
            member_id: self.id(),
            protocol_type: "consumer".into(),
            protocols: protocols.into(),
            ..JoinGroupRequest::default()
        };
        let joined = self.client.ask(&self.coordinator(), &request).await?;
        if !joined.member_id.is_empty() {
            self.id.replace(joined.member_id);
        }
        if joined.error_code.is_error() {
            return Err(ClientError::Refused(
                JoinGroupRequest::KEY,
                joined.error_code,
            ));
        }
        self.generation.set(joined.generation_id);
        let mut assignments = Vec::new();
        if joined.leader == self.id() {
            let members = Members::new(&joined.members);
            let topics = self.client.topics(Some(&members.topics())).await?.topics;
            let partitions = Vec::from_iter(topics.iter().flat_map(partitions_in));
            assignments = members.assign(&joined.protocol_name.unwrap_or_default(), &partitions);
        }
        let request = SyncGroupRequest {
            group_id: self.group.clone(),
            generation_id: joined.generation_id,
            member_id: self.id(),
            assignments,
            ..SyncGroupRequest::default()
        };
        let synced = self.client.call(&self.coordinator(), &request).await?;
        Ok(assigned_partitions(&synced.assignment))
    }

    /// Sends heartbeats, and returns when the member has to join again.
    pub async fn stay(&self) -> Result<(), ClientError> {
        loop {
            tokio::time::sleep(HEARTBEAT_INTERVAL).await;
            let request = HeartbeatRequest {
                group_id: self.group.clone(),
                generation_id: self.generation.get(),
                member_id: self.id(),
                group_instance_id: None,
            };
            let outcome = self.client.call(&self.coordinator(), &request).await;
            if self.unless_rebalancing(outcome)?.is_none() {
                return Ok(());
            }
        }
    }

    /// False if the group has gone on without this member.
    pub async fn commit(&self, offsets: &Offsets) -> Result<bool, ClientError> {
        let member = Some((self.id(), self.generation.get()));
        let outcome = self
            .client
            .commit_offsets(&self.group, member, offsets)
            .await;
        Ok(self.unless_rebalancing(outcome)?.is_some())
    }

    /// If this fails, the session's timeout does the same.
    pub async fn leave(&self) {
        let request = LeaveGroupRequest {
            group_id: self.group.clone(),
            member_id: self.id(),
            members: vec![MemberIdentity {
                member_id: self.id(),
                ..MemberIdentity::default()
            }],
        };
        if !self.id().is_empty() {
            let _ = self.client.call_once(&self.coordinator(), &request).await;
        }
    }
}
