//! Reads many partitions, with one Fetch under way at each leader, so that none waits for another.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::rc::Rc;
use std::time::Duration;

use futures_util::StreamExt;
use futures_util::future::LocalBoxFuture;
use futures_util::stream::FuturesUnordered;

use super::batches::visible_batches;
use super::{Backoff, Client, EARLIEST, Failure, LATEST, NO_LEADER, Offsets, Target, by_topic};
use crate::network::ClientError;
use crate::protocol::Request;
use crate::protocol::messages::fetch::{
    FetchPartition, FetchRequest, FetchResponse, FetchTopic, PartitionData,
};
use crate::record::Batch;
use crate::types::{ErrorCode, Isolation, Offset, TopicPartition};

/// Kafka's defaults.
const PARTITION_MAX_BYTES: i32 = 1 << 20;
const FETCH_MAX_BYTES: i32 = 50 << 20;
const WAIT_MAX: Duration = Duration::from_millis(500);

pub struct Consumer {
    client: Rc<Client>,
    isolation: Isolation,
    /// What is read, and from where. It may be changed between polls.
    pub positions: Offsets,
    fetches: FuturesUnordered<LocalBoxFuture<'static, Reply>>,
    busy_leaders: HashSet<String>,
    /// A reply is filled in the order of the request, so the partitions take turns at the front.
    turn: usize,
    failure: Option<ClientError>,
    failing: BTreeSet<TopicPartition>,
    backoff: Option<Backoff>,
}

struct Reply {
    leader: String,
    asked: Offsets,
    outcome: Result<FetchResponse, ClientError>,
}

pub struct Fetched {
    pub partition: TopicPartition,
    /// The first batch may begin before this.
    pub from: Offset,
    pub next: Offset,
    /// With markers, and without what the isolation level hides.
    pub batches: Vec<Batch>,
    /// The log has no offset `from`, and `next` is its nearer end.
    pub is_out_of_range: bool,
}

impl Consumer {
    pub fn new(client: Client, isolation: Isolation, positions: Offsets) -> Self {
        Self {
            client: client.into(),
            isolation,
            positions,
            fetches: FuturesUnordered::new(),
            busy_leaders: HashSet::new(),
            turn: 0,
            failure: None,
            failing: BTreeSet::new(),
            backoff: None,
        }
    }

    /// Returns what one leader has sent, which may be nothing, and moves the positions past it.
    /// If it is cancelled, no position has moved.
    pub async fn poll(&mut self) -> Result<Vec<Fetched>, Failure> {
        self.back_off().await?;
        self.start_fetches().await;
        let Some(reply) = self.fetches.next().await else {
            if self.failure.is_none() {
                tokio::time::sleep(WAIT_MAX).await;
            }
            return Ok(Vec::new());
        };
        self.busy_leaders.remove(&reply.leader);
        let response = reply.outcome.and_then(|it| match it.error_code {
            ErrorCode::NONE => Ok(it.responses),
            code => Err(ClientError::Refused(FetchRequest::KEY, code)),
        });
        let topics = response.unwrap_or_else(|failure| {
            self.fail(reply.asked.keys().cloned(), failure);
            Vec::new()
        });
        let mut all = Vec::new();
        for topic in topics {
            for data in topic.partitions {
                let partition = TopicPartition::new(topic.topic.clone(), data.partition_index);
                if let Some(&from) = self.positions.get(&partition)
                    && reply.asked.get(&partition) == Some(&from)
                {
                    all.extend(self.take(partition, from, data).await?);
                }
            }
        }
        self.turn += all.len();
        (self.positions).extend(all.iter().map(|it| (it.partition.clone(), it.next)));
        Ok(all)
    }

    async fn back_off(&mut self) -> Result<(), Failure> {
        self.failing.retain(|it| self.positions.contains_key(it));
        if self.failing.is_empty() {
            self.backoff = None;
        }
        if let Some(failure) = self.failure.take() {
            if failure.code() == Some(ErrorCode::UNKNOWN_TOPIC_OR_PARTITION) {
                self.check_topics().await?;
            }
            let new = || Backoff::new(self.client.cluster.patience);
            let pause = self.backoff.get_or_insert_with(new).after(&failure)?;
            self.client.routes.borrow_mut().clear();
            tokio::time::sleep(pause).await;
        }
        Ok(())
    }

    /// Tells a deleted topic from one that a broker has yet to hear of.
    async fn check_topics(&self) -> Result<(), Failure> {
        let names = BTreeSet::from_iter(self.failing.iter().map(|it| it.topic.clone()));
        (self.client.partitions_of(&Vec::from_iter(names)).await).map(drop)
    }

    fn fail(&mut self, partitions: impl IntoIterator<Item = TopicPartition>, failure: ClientError) {
        self.failing.extend(partitions);
        if self.failure.as_ref().is_none_or(ClientError::is_retriable) {
            self.failure = Some(failure);
        }
    }

    async fn start_fetches(&mut self) {
        let mut by_leader: BTreeMap<String, Offsets> = BTreeMap::new();
        let mut looked_up = HashSet::new();
        for (partition, position) in self.positions.clone() {
            let target = Target::Leader(partition.clone());
            let leader = match self.client.route(&target) {
                None if looked_up.insert(partition.topic.clone()) => {
                    self.client.locate(&target).await
                }
                known => known.ok_or_else(|| self.failure.clone().unwrap_or(NO_LEADER)),
            };
            match leader {
                Ok(leader) if self.busy_leaders.contains(&leader) => {}
                Ok(leader) => drop(
                    by_leader
                        .entry(leader)
                        .or_default()
                        .insert(partition, position),
                ),
                Err(failure) => self.fail([partition], failure),
            }
        }
        for (leader, asked) in by_leader {
            let (client, request) = (self.client.clone(), self.request(&asked));
            self.busy_leaders.insert(leader.clone());
            self.fetches.push(Box::pin(async move {
                let outcome = client.exchange(&leader, &request).await;
                Reply {
                    leader,
                    asked,
                    outcome,
                }
            }));
        }
    }

    fn request(&self, positions: &Offsets) -> FetchRequest {
        let partitions = positions.iter().map(|(partition, position)| {
            let fetch = FetchPartition {
                partition: partition.index,
                fetch_offset: *position,
                partition_max_bytes: PARTITION_MAX_BYTES,
                ..FetchPartition::default()
            };
            (partition, fetch)
        });
        let mut partitions = Vec::from_iter(partitions);
        partitions.rotate_left(self.turn % positions.len());
        let topics = by_topic(partitions.into_iter()).map(|(topic, partitions)| FetchTopic {
            topic,
            partitions,
            ..FetchTopic::default()
        });
        FetchRequest {
            max_wait_ms: WAIT_MAX.min(self.client.cluster.patience / 2).as_millis() as i32,
            min_bytes: 1,
            max_bytes: FETCH_MAX_BYTES,
            isolation_level: i8::from(self.isolation == Isolation::ReadCommitted),
            topics: topics.collect(),
            ..FetchRequest::default()
        }
    }

    async fn take(
        &mut self,
        partition: TopicPartition,
        from: Offset,
        data: PartitionData,
    ) -> Result<Option<Fetched>, Failure> {
        let is_out_of_range = data.error_code == ErrorCode::OFFSET_OUT_OF_RANGE;
        let (batches, next) = match data.error_code {
            ErrorCode::NONE => visible_batches(data)
                .map_err(|error| Failure::Unreadable(partition.clone(), from, error))?,
            _ if is_out_of_range => (Vec::new(), Some(self.nearer_end(&partition, from).await?)),
            code => {
                self.fail([partition], ClientError::Refused(FetchRequest::KEY, code));
                return Ok(None);
            }
        };
        self.failing.remove(&partition);
        Ok(next.map(|next| Fetched {
            partition,
            from,
            next,
            batches,
            is_out_of_range,
        }))
    }

    async fn nearer_end(
        &self,
        partition: &TopicPartition,
        from: Offset,
    ) -> Result<Offset, Failure> {
        let end = async |which| {
            let wanted = std::slice::from_ref(partition);
            let offsets = self
                .client
                .list_offsets(wanted, which, self.isolation)
                .await;
            offsets.map(|it| it[partition])
        };
        Ok(from.min(end(LATEST).await?).max(end(EARLIEST).await?))
    }
}
