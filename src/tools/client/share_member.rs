//! A member of a share group.

use std::cell::{Cell, RefCell};
use std::collections::{BTreeMap, HashMap};
use std::convert::Infallible;
use std::time::Duration;

use super::{Client, Target};
use crate::network::ClientError;
use crate::protocol::messages::share_acknowledge::{
    AcknowledgePartition, AcknowledgeTopic, AcknowledgementBatch, ShareAcknowledgeRequest,
};
use crate::protocol::messages::share_fetch::{PartitionData, ShareFetchRequest};
use crate::protocol::messages::share_group_heartbeat::ShareGroupHeartbeatRequest;
use crate::types::{ApiKey, ErrorCode, PartitionId, Text, TopicId, TopicPartition, Uuid};

const LEAVING: i32 = -1;
const FETCH_WAIT_MS: i32 = 500;
const FETCH_MAX_BYTES: i32 = 8 << 20;
const RECORD_LIMIT_MODE: i8 = 1;
/// A new group has no partitions to give until their states are stored.
const EAGER_INTERVAL: Duration = Duration::from_millis(100);

pub struct ShareMember {
    client: Client,
    group: Text,
    id: Text,
    topics: Vec<Text>,
    assigned: RefCell<BTreeMap<PartitionId, TopicPartition>>,
    /// By the leader's address: the next epoch, and the partitions.
    sessions: RefCell<HashMap<String, (i32, Vec<PartitionId>)>>,
    turn: Cell<usize>,
}

/// One leader's reply.
#[derive(Default)]
pub struct Delivery {
    address: String,
    pub partitions: Vec<(PartitionId, TopicPartition, PartitionData)>,
    /// How many leaders the member reads from, or 0 if this one has not answered in full.
    pub leader_count: usize,
}

impl ShareMember {
    pub fn new(client: Client, group: Text, topics: Vec<Text>) -> Self {
        Self {
            client,
            group,
            id: Uuid::random(&mut fastrand::Rng::new()).to_string().into(),
            topics,
            assigned: RefCell::default(),
            sessions: RefCell::default(),
            turn: Cell::new(0),
        }
    }

    fn heartbeat(&self, member_epoch: i32) -> (Target, ShareGroupHeartbeatRequest) {
        let request = ShareGroupHeartbeatRequest {
            group_id: self.group.clone(),
            member_id: self.id.clone(),
            member_epoch,
            rack_id: None,
            subscribed_topic_names: Some(self.topics.clone()),
        };
        (Target::GroupCoordinator(self.group.clone()), request)
    }

    /// Joins, and sends heartbeats.
    pub async fn stay(&self) -> Result<Infallible, ClientError> {
        // A session ends with its connection, so no other request may take that one.
        let (client, mut epoch) = (self.client.sibling(), 0);
        loop {
            let (coordinator, request) = self.heartbeat(epoch);
            let response = match client.call(&coordinator, &request).await {
                Err(ClientError::Refused(
                    _,
                    ErrorCode::UNKNOWN_MEMBER_ID
                    | ErrorCode::FENCED_MEMBER_EPOCH
                    | ErrorCode::GROUP_ID_NOT_FOUND,
                )) if epoch > 0 => {
                    epoch = 0;
                    continue;
                }
                response => response?,
            };
            epoch = response.member_epoch;
            if let Some(assignment) = response.assignment {
                let known = client.topics(Some(&self.topics)).await?.topics;
                let name = |id: TopicId| known.iter().find(|it| it.topic_id == id)?.name.clone();
                let assigned = assignment.topic_partitions.iter().flat_map(|it| {
                    let (topic, name) = (it.topic_id, name(it.topic_id));
                    (it.partitions.iter()).filter_map(move |&index| {
                        Some((
                            PartitionId { topic, index },
                            TopicPartition::new(name.clone()?, index),
                        ))
                    })
                });
                self.assigned.replace(assigned.collect());
            }
            let is_waiting = self.assigned.borrow().is_empty();
            let interval = Duration::from_millis(response.heartbeat_interval_ms.max(0) as u64);
            tokio::time::sleep(if is_waiting { EAGER_INTERVAL } else { interval }).await;
        }
    }

    /// Asks the next leader in turn.
    pub async fn fetch(&self, max_records: i32) -> Result<Delivery, ClientError> {
        self.client
            .retrying(async || self.fetch_once(max_records).await)
            .await
    }

    async fn fetch_once(&self, max_records: i32) -> Result<Delivery, ClientError> {
        let assigned = self.assigned.borrow().clone();
        let leaders = self
            .client
            .by_leader(assigned.iter().map(|(id, name)| (name, *id)).collect())
            .await?;
        let (count, turn) = (leaders.len(), self.turn.replace(self.turn.get() + 1));
        let Some((address, partitions)) = leaders.into_iter().nth(turn % count.max(1)) else {
            tokio::time::sleep(EAGER_INTERVAL).await;
            return Ok(Delivery::default());
        };
        let ids = Vec::from_iter(partitions.into_iter().map(|it| it.1));
        let session = self.sessions.borrow_mut().remove(&address);
        let epoch = session.filter(|it| it.1 == ids).map_or(0, |it| it.0);
        let request = ShareFetchRequest {
            group_id: Some(self.group.clone()),
            member_id: Some(self.id.clone()),
            share_session_epoch: epoch,
            max_wait_ms: FETCH_WAIT_MS / count as i32,
            min_bytes: 1,
            max_bytes: FETCH_MAX_BYTES,
            max_records,
            batch_size: max_records,
            share_acquire_mode: RECORD_LIMIT_MODE,
            topics: topics_of(ids.iter().map(|id| (*id, Vec::new()))),
            ..Default::default()
        };
        let response = match self.client.send(&address, &request).await {
            Err(error) if epoch > 0 && ends_session(&error) => return Ok(Delivery::default()),
            response => response?,
        };
        self.sessions
            .borrow_mut()
            .insert(address.clone(), (epoch + 1, ids));
        let (mut partitions, mut failure) = (Vec::new(), None);
        for topic in response.responses {
            for data in topic.partitions {
                let id = PartitionId {
                    topic: topic.topic_id,
                    index: data.partition_index,
                };
                failure = failure.or(Some(data.error_code).filter(|it| it.is_error()));
                let name = assigned
                    .get(&id)
                    .filter(|_| !data.acquired_records.is_empty());
                partitions.extend(name.map(|name| (id, name.clone(), data)));
            }
        }
        match failure.filter(|_| partitions.is_empty()) {
            Some(code) => Err(ClientError::Refused(ApiKey::ShareFetch, code)),
            None => Ok(Delivery {
                address,
                partitions,
                leader_count: count,
            }),
        }
    }

    /// After an error, the records may come again.
    pub async fn acknowledge(
        &self,
        delivery: &Delivery,
        batches: Vec<(PartitionId, Vec<AcknowledgementBatch>)>,
    ) -> Result<(), ClientError> {
        let session = self.sessions.borrow_mut().remove_entry(&delivery.address);
        let Some((address, (epoch, ids))) = session else {
            return Ok(());
        };
        self.client
            .send(&address, &self.acknowledgement(epoch, topics_of(batches)))
            .await?;
        self.sessions.borrow_mut().insert(address, (epoch + 1, ids));
        Ok(())
    }

    fn acknowledgement(
        &self,
        share_session_epoch: i32,
        topics: Vec<AcknowledgeTopic>,
    ) -> ShareAcknowledgeRequest {
        ShareAcknowledgeRequest {
            group_id: Some(self.group.clone()),
            member_id: Some(self.id.clone()),
            share_session_epoch,
            is_renew_ack: false,
            topics,
        }
    }

    /// If this fails, the session's timeout does the same.
    pub async fn leave(&self) {
        for (address, _) in self.sessions.take() {
            let _ = self
                .client
                .send(&address, &self.acknowledgement(LEAVING, Vec::new()))
                .await;
        }
        let (coordinator, request) = self.heartbeat(LEAVING);
        let _ = self.client.call_once(&coordinator, &request).await;
    }
}

fn ends_session(error: &ClientError) -> bool {
    matches!(
        error.code(),
        Some(ErrorCode::SHARE_SESSION_NOT_FOUND | ErrorCode::INVALID_SHARE_SESSION_EPOCH)
    )
}

fn topics_of(
    partitions: impl IntoIterator<Item = (PartitionId, Vec<AcknowledgementBatch>)>,
) -> Vec<AcknowledgeTopic> {
    let mut topics = BTreeMap::<_, Vec<_>>::new();
    for (id, acknowledgement_batches) in partitions {
        topics
            .entry(id.topic)
            .or_default()
            .push(AcknowledgePartition {
                partition_index: id.index,
                acknowledgement_batches,
            });
    }
    (topics
        .into_iter()
        .map(|(topic_id, partitions)| AcknowledgeTopic {
            topic_id,
            partitions,
        }))
    .collect()
}
