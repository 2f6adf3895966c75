//! Fetches from one leader for all the partitions that follow it here. What an answer means for a
//! log is the partition's to decide, in `partition/follower.rs`.

use std::collections::{BTreeSet, HashMap};
use std::ops::Range;
use std::rc::Rc;

use foldhash::fast::RandomState;
use futures_util::FutureExt;

use super::calls::{RETRY_MS, call_broker, member};
use super::connection::{NodeConnection, Outage};
use super::fetch_session::FetchSession;
use super::network::Peer;
use super::queue::Queue;
use super::throttle::Throttle;
use crate::broker::node::Broker;
use crate::metadata::records::NO_LEADER;
use crate::network::ClientError;
use crate::partition::{
    AppendAsFollower, Assignment, FetchPosition, GetFetchPosition, OutOfRange, Truncate,
};
use crate::protocol::messages::fetch::{FetchPartition, FetchRequest, PartitionData, ReplicaState};
use crate::protocol::messages::list_offsets::*;
use crate::types::{
    Answer, ApiError, ApiKey, ApiResult, ErrorCode, LeaderEpoch, Offset, PartitionId, Timestamp,
    TopicPartition,
};

/// A follower often learns of a new leader before that does, so the first pauses are short.
const FIRST_PAUSE_MS: i64 = 5;
/// One log whose disk hangs holds the others up for no longer than this.
const SYNC_WAIT_MS: i64 = 1000;
/// A throttle may be raised or lifted at any time.
const THROTTLE_CHECK_MS: i64 = 500;
const LATEST: Timestamp = Timestamp(-1);
const EARLIEST: Timestamp = Timestamp(-2);

type Change = (PartitionId, Option<Assignment>);

/// Moves a partition from the fetcher of `old_leader` to the one that `next` calls for.
pub fn follow_leader(
    broker: &impl Broker,
    id: PartitionId,
    old_leader: Option<i32>,
    next: Option<&Assignment>,
) {
    let new = next.map(|it| (it.registration.leader, Some(it.clone())));
    for (leader, assignment) in old_leader.map(|it| (it, None)).into_iter().chain(new) {
        if ![NO_LEADER, broker.config().node_id].contains(&leader) {
            let serve =
                |changes| broker.spawn_as(&actor_of(leader), run(broker.clone(), leader, changes));
            member(broker)
                .fetchers
                .push(leader, (id, assignment), serve);
        }
    }
}

fn actor_of(leader: i32) -> String {
    format!("replica-fetcher/{leader}")
}

struct ReplicaFetcher<'a, B: Broker> {
    broker: &'a B,
    actor: String,
    /// As an outage is told.
    work: String,
    leader: i32,
    connection: NodeConnection<B::Network>,
    session: FetchSession,
    partitions: HashMap<PartitionId, Followed, RandomState>,
    /// Those that the session leaves out: each is paused, or has yet to store an answer.
    left_out: BTreeSet<PartitionId>,
    outage: Outage,
}

struct Followed {
    name: TopicPartition,
    leader_epoch: LeaderEpoch,
    /// It is left out of the fetches until then.
    paused_until: Timestamp,
    /// The last pause, or 0 if its last fetch succeeded.
    pause_ms: i64,
    outage: Outage,
    /// The partition's answer to what the leader last sent.
    next_position: Option<Answer<FetchPosition>>,
}

async fn run<B: Broker>(broker: B, leader: i32, changes: Rc<Queue<Change>>) {
    let mut fetcher = ReplicaFetcher {
        broker: &broker,
        actor: actor_of(leader),
        work: format!("fetch from broker {leader}"),
        leader,
        connection: member(&broker).connection(Peer::Broker),
        session: FetchSession::default(),
        partitions: HashMap::default(),
        left_out: BTreeSet::new(),
        outage: Outage::default(),
    };
    let fetch_for_ever = async {
        loop {
            changes
                .take_all()
                .into_iter()
                .for_each(|it| fetcher.take(it));
            fetcher.find_positions().await;
            match fetcher.fetch().await {
                Some(0) => {}
                Some(pause_ms) => drop(broker.within(pause_ms, changes.until_filled()).await),
                None => changes.until_filled().await,
            }
        }
    };
    member(&broker)
        .has_left
        .run_until_cancelled(fetch_for_ever)
        .await;
}

async fn store_log_starts(broker: &impl Broker) -> ApiResult<()> {
    let store = broker.environment().store().clone();
    let stored = broker
        .within(SYNC_WAIT_MS, broker.offload(move || store.checkpoint()))
        .await;
    let stored =
        stored.ok_or_else(|| ErrorCode::REQUEST_TIMED_OUT.because("its checkpoint is slow"))?;
    stored.map_err(|error| (&error).into())
}

impl<B: Broker> ReplicaFetcher<'_, B> {
    fn take(&mut self, (id, assignment): Change) {
        self.leave_out(id);
        let Some(Assignment {
            name, leader_epoch, ..
        }) = assignment
        else {
            self.partitions.remove(&id);
            self.left_out.remove(&id);
            return;
        };
        let followed = Followed {
            name,
            leader_epoch,
            paused_until: Timestamp(0),
            pause_ms: 0,
            next_position: None,
            outage: Outage::default(),
        };
        self.partitions.insert(id, followed);
    }

    /// False if it was left out already.
    fn leave_out(&mut self, id: PartitionId) -> bool {
        self.session.set(id, None);
        self.left_out.insert(id)
    }

    fn fetch_from(&mut self, id: PartitionId, position: FetchPosition) {
        let partition = FetchPartition {
            partition: id.index,
            current_leader_epoch: self.partitions[&id].leader_epoch,
            fetch_offset: position.offset,
            last_fetched_epoch: position.last_epoch.0,
            log_start_offset: position.log_start_offset,
            partition_max_bytes: self.broker.config().replica_fetch_max_bytes,
            // To be told of each move costs a round trip, and helps only its own consumers.
            high_watermark: match member(self.broker).settings.is_rack_aware {
                true => position.high_watermark,
                false => Offset(i64::MAX),
            },
            ..Default::default()
        };
        self.session.set(id, Some(partition));
        self.left_out.remove(&id);
    }

    async fn find_positions(&mut self) {
        let (broker, now) = (self.broker, self.broker.now());
        let ask = |id: &PartitionId| {
            let followed = (self.partitions.get_mut(id)).filter(|it| it.paused_until <= now)?;
            if let Some(wait) = Throttle::Follower.spend(*id, 0, broker) {
                followed.paused_until = now + (wait.as_millis() as i64).clamp(1, THROTTLE_CHECK_MS);
                return None;
            }
            let is_delivered = followed.next_position.is_some();
            let ask = || broker.ask_partition(*id, GetFetchPosition(followed.leader_epoch));
            Some((
                *id,
                is_delivered,
                followed.next_position.take().unwrap_or_else(ask),
            ))
        };
        let mut moved = Vec::new();
        for (id, is_delivered, mut answer) in Vec::from_iter(self.left_out.iter().filter_map(ask)) {
            let position = match (&mut answer).now_or_never() {
                None => (broker.within(now + SYNC_WAIT_MS - broker.now(), answer)).await,
                ready => ready,
            };
            let slow = || Err(ErrorCode::REQUEST_TIMED_OUT.because("its disk is slow"));
            let position = position.unwrap_or_else(slow);
            if is_delivered && position.is_ok() {
                self.resume(id);
            }
            match position {
                Ok(position) if !position.is_start_stored => moved.push((id, position)),
                Ok(position) => self.fetch_from(id, position),
                Err(error) => self.pause(id, &error),
            }
        }
        if !moved.is_empty() {
            let stored = store_log_starts(broker).await;
            for (id, position) in moved {
                match &stored {
                    Ok(()) => self.fetch_from(id, position),
                    Err(error) => self.pause(id, error),
                }
            }
        }
    }

    /// Returns how long to wait before the next fetch, or `None` if there is nothing to fetch.
    async fn fetch(&mut self) -> Option<i64> {
        let (broker, now) = (self.broker, self.broker.now());
        let paused = self.left_out.iter().map(|id| &self.partitions[id]);
        let resume_ms = paused.map(|it| (it.paused_until - now).max(1)).min();
        if self.session.is_empty() {
            return resume_ms;
        }
        let request = self.request(resume_ms);
        let response =
            call_broker(broker, &mut self.connection, self.leader, &request, 13..=18).await;
        let response = response.and_then(|it| match it.error_code {
            ErrorCode::NONE => Ok(it),
            code => Err(ClientError::Refused(ApiKey::Fetch, code)),
        });
        let response = match response {
            Ok(response) => response,
            Err(error) => {
                self.session.start_over();
                if error.code() != Some(ErrorCode::FETCH_SESSION_ID_NOT_FOUND) {
                    self.outage.begin(&self.actor, &self.work, &error);
                }
                return Some(RETRY_MS);
            }
        };
        self.outage.end(&self.actor, &self.work);
        self.session.answered(response.session_id);
        for topic in response.responses {
            for data in topic.partitions {
                let (topic, index) = (topic.topic_id, data.partition_index);
                self.deliver(PartitionId { topic, index }, data).await;
            }
        }
        Some(0)
    }

    fn request(&mut self, resume_ms: Option<i64>) -> FetchRequest {
        let (config, member) = (self.broker.config(), member(self.broker));
        let wait_ms = i64::from(config.replica_fetch_wait_max_ms);
        FetchRequest {
            replica_id: config.node_id,
            replica_state: ReplicaState {
                replica_id: config.node_id,
                replica_epoch: member.broker_epoch,
            },
            max_wait_ms: resume_ms.unwrap_or(wait_ms).min(wait_ms) as i32,
            min_bytes: config.replica_fetch_min_bytes,
            max_bytes: config.replica_fetch_response_max_bytes,
            ..self.session.request()
        }
    }

    /// Passes over a partition that was not asked for.
    async fn deliver(&mut self, id: PartitionId, data: PartitionData) {
        if !self.partitions.contains_key(&id) || !self.leave_out(id) {
            return;
        }
        Throttle::Follower.spend(id, data.records.size(), self.broker);
        let (broker, leader_epoch) = (self.broker, self.partitions[&id].leader_epoch);
        let answer = match data.error_code {
            ErrorCode::NONE if data.diverging_epoch.epoch >= 0 => {
                let truncate = Truncate {
                    leader_epoch,
                    shared_epoch: LeaderEpoch(data.diverging_epoch.epoch),
                    offset: data.diverging_epoch.end_offset,
                };
                Ok(broker.ask_partition(id, truncate))
            }
            ErrorCode::NONE => {
                let append = AppendAsFollower {
                    leader_epoch,
                    records: data.records.into_received(),
                    high_watermark: data.high_watermark,
                    log_start_offset: data.log_start_offset,
                };
                Ok(broker.ask_partition(id, append))
            }
            ErrorCode::OFFSET_OUT_OF_RANGE => {
                let name = self.partitions[&id].name.clone();
                (self.leader_offsets(&name, leader_epoch).await).map(|leader| {
                    broker.ask_partition(
                        id,
                        OutOfRange {
                            leader_epoch,
                            leader,
                        },
                    )
                })
            }
            code => Err(code.into()),
        };
        let answer = answer.inspect_err(|error| self.pause(id, error));
        if let Some(followed) = self.partitions.get_mut(&id) {
            followed.next_position = answer.ok();
        }
    }

    async fn leader_offsets(
        &mut self,
        name: &TopicPartition,
        epoch: LeaderEpoch,
    ) -> ApiResult<Range<Offset>> {
        // The start first, so that it cannot have passed the end.
        let start = self.list_offset(name, epoch, EARLIEST).await?;
        Ok(start..self.list_offset(name, epoch, LATEST).await?)
    }

    async fn list_offset(
        &mut self,
        name: &TopicPartition,
        current_leader_epoch: LeaderEpoch,
        timestamp: Timestamp,
    ) -> ApiResult<Offset> {
        let partition = ListOffsetsPartition {
            partition_index: name.index,
            current_leader_epoch,
            timestamp,
        };
        let request = ListOffsetsRequest {
            replica_id: self.broker.config().node_id,
            topics: vec![ListOffsetsTopic {
                name: name.topic.clone(),
                partitions: vec![partition],
            }],
            ..Default::default()
        };
        let response = call_broker(
            self.broker,
            &mut self.connection,
            self.leader,
            &request,
            4..=9,
        )
        .await;
        let response =
            response.map_err(|it| ErrorCode::NETWORK_EXCEPTION.because(it.to_string()))?;
        match response.topics.first().and_then(|it| it.partitions.first()) {
            Some(found) if found.error_code.is_error() => Err(found.error_code.into()),
            Some(found) if found.offset >= Offset(0) => Ok(found.offset),
            _ => Err(ErrorCode::OFFSET_NOT_AVAILABLE.into()),
        }
    }

    fn resume(&mut self, id: PartitionId) {
        if let Some(followed) = self.partitions.get_mut(&id).filter(|it| it.pause_ms > 0) {
            followed.pause_ms = 0;
            (followed.outage).end(&self.actor, &format!("replicate {}", followed.name));
        }
    }

    /// Only an error that outlasts a change of leader is logged.
    fn pause(&mut self, id: PartitionId, error: &ApiError) {
        let longest_ms =
            i64::from(self.broker.config().replica_fetch_backoff_ms).max(FIRST_PAUSE_MS);
        if let Some(followed) = self.partitions.get_mut(&id) {
            if followed.pause_ms == longest_ms {
                let work = format!("replicate {}", followed.name);
                followed.outage.begin(&self.actor, &work, error);
            }
            followed.pause_ms = (2 * followed.pause_ms).clamp(FIRST_PAUSE_MS, longest_ms);
            followed.paused_until = self.broker.now() + followed.pause_ms;
            followed.next_position = None;
        }
    }
}
