//! A `read_committed` reader that follows a run, and times when it has each committed transaction.
//!
//! It waits in long polls, as a consumer does. It reads only the batches' headers, since it shares
//! the producers' thread; the records are verified when the run is read back.

use std::cell::{Cell, RefCell};
use std::collections::{BTreeMap, HashMap};
use std::convert::Infallible;
use std::time::{Duration, Instant};

use futures_util::future::select_all;

use super::ledger::TxnName;
use super::measure::{Phase, Stopwatch};
use crate::network::ClientError;
use crate::protocol::messages::fetch::{FetchPartition, FetchRequest, FetchResponse, FetchTopic};
use crate::record::Batch;
use crate::tools::client::{Client, Cluster, Target};
use crate::types::{Offset, TopicPartition, TxnProtocol};

/// These three are the Java consumer's defaults.
const MAX_WAIT: Duration = Duration::from_millis(500);
const FETCH_BYTES: i32 = 50 << 20;
const PARTITION_BYTES: i32 = 1 << 20;
const RETRY_PAUSE: Duration = Duration::from_millis(20);

pub struct Visibility<'a> {
    partitions: &'a [TopicPartition],
    positions: RefCell<HashMap<TopicPartition, Position>>,
    awaited: RefCell<HashMap<TxnName, Awaited>>,
    is_reading: Cell<bool>,
    stopwatch: &'a RefCell<Stopwatch>,
}

#[derive(Default)]
struct Position {
    next: Offset,
    /// By the offset of each one's last batch.
    awaited: BTreeMap<Offset, TxnName>,
}

/// A commit that has been asked for.
pub struct Commit {
    pub name: TxnName,
    pub due: Instant,
    pub asked: Instant,
    pub records: u64,
}

/// The reader may have a transaction before its producer has the reply to EndTxn, or after.
struct Awaited {
    commit: Commit,
    partitions_missing: usize,
    seen: Instant,
    is_confirmed: bool,
}

impl<'a> Visibility<'a> {
    pub fn new(
        partitions: &'a [TopicPartition],
        stopwatch: &'a RefCell<Stopwatch>,
        is_reading: bool,
    ) -> Self {
        let start = |it: &TopicPartition| (it.clone(), Position::default());
        Self {
            partitions,
            positions: RefCell::new(partitions.iter().map(start).collect()),
            awaited: RefCell::default(),
            is_reading: is_reading.into(),
            stopwatch,
        }
    }

    /// Comes before EndTxn is sent, with the offset of the transaction's last batch in each partition.
    pub fn expect(&self, commit: Commit, last_batches: &HashMap<TopicPartition, Offset>) {
        // The reply to a batch that was resent may have no offset.
        if !self.is_reading.get() || last_batches.values().any(|it| *it < Offset(0)) {
            return;
        }
        let (mut positions, mut partitions_missing) = (self.positions.borrow_mut(), 0);
        for (partition, offset) in last_batches {
            if let Some(position) = positions.get_mut(partition).filter(|it| it.next <= *offset) {
                position.awaited.insert(*offset, commit.name);
                partitions_missing += 1;
            }
        }
        let awaited = Awaited {
            seen: commit.asked,
            commit,
            partitions_missing,
            is_confirmed: false,
        };
        self.awaited
            .borrow_mut()
            .insert(awaited.commit.name, awaited);
    }

    /// Only a commit that the broker has confirmed gives a sample.
    pub fn conclude(&self, name: TxnName, is_confirmed: bool) {
        match is_confirmed {
            true => self.update(name, |it| it.is_confirmed = true),
            false => drop(self.awaited.borrow_mut().remove(&name)),
        }
    }

    fn update(&self, name: TxnName, change: impl FnOnce(&mut Awaited)) {
        let mut all = self.awaited.borrow_mut();
        let Some(awaited) = all.get_mut(&name) else {
            return;
        };
        change(awaited);
        if awaited.is_confirmed && awaited.partitions_missing == 0 {
            let (commit, mut stopwatch) = (&awaited.commit, self.stopwatch.borrow_mut());
            stopwatch.note(Phase::Visible, awaited.seen - commit.asked, commit.records);
            stopwatch.note(Phase::EndToEnd, awaited.seen - commit.due, commit.records);
            all.remove(&name);
        }
    }

    pub fn has_caught_up(&self) -> bool {
        self.awaited.borrow().is_empty()
    }

    /// Gives up on the transactions that the reader does not have yet.
    pub fn forget(&self) {
        self.awaited.take();
    }

    /// Reads until it is dropped. Returns a failure that trying again would not mend.
    pub async fn read(&self, cluster: &Cluster, protocol: TxnProtocol) -> Option<ClientError> {
        // A poll must end well before the client takes the broker's silence for a failure.
        let max_wait = MAX_WAIT.min(cluster.patience / 2);
        while self.is_reading.get() {
            // A new client looks for the leaders again.
            let client = cluster.client("klamm-experiment-reader", protocol);
            let Err(failure) = self.read_from_leaders(&client, max_wait).await;
            if !failure.is_retriable() {
                self.is_reading.set(false);
                self.forget();
                return Some(failure);
            }
            tokio::time::sleep(RETRY_PAUSE).await;
        }
        None
    }

    async fn read_from_leaders(
        &self,
        client: &Client,
        max_wait: Duration,
    ) -> Result<Infallible, ClientError> {
        let mut by_leader: BTreeMap<String, Vec<&TopicPartition>> = BTreeMap::new();
        for partition in self.partitions {
            let leader = client.locate(&Target::Leader(partition.clone())).await?;
            by_leader.entry(leader).or_default().push(partition);
        }
        let poll = async |mut partitions: Vec<&TopicPartition>| {
            let leader = Target::Leader(partitions[0].clone());
            loop {
                let request = self.request(&partitions, max_wait);
                self.receive(client.call_once(&leader, &request).await?);
                // When a reply is full, the last partitions get nothing.
                partitions.rotate_left(1);
            }
        };
        select_all(by_leader.into_values().map(|it| Box::pin(poll(it))))
            .await
            .0
    }

    fn request(&self, partitions: &[&TopicPartition], max_wait: Duration) -> FetchRequest {
        let positions = self.positions.borrow();
        let of_partition = |partition: &&TopicPartition| FetchPartition {
            partition: partition.index,
            fetch_offset: positions[*partition].next,
            partition_max_bytes: PARTITION_BYTES,
            ..FetchPartition::default()
        };
        let of_topic = |partitions: &[&TopicPartition]| FetchTopic {
            topic: partitions[0].topic.clone(),
            partitions: partitions.iter().map(of_partition).collect(),
            ..FetchTopic::default()
        };
        let topics = partitions.chunk_by(|one, next| one.topic == next.topic);
        FetchRequest {
            max_wait_ms: max_wait.as_millis() as i32,
            min_bytes: 1,
            max_bytes: FETCH_BYTES,
            isolation_level: 1,
            topics: topics.map(of_topic).collect(),
            ..FetchRequest::default()
        }
    }

    fn receive(&self, response: FetchResponse) {
        let (now, mut positions) = (Instant::now(), self.positions.borrow_mut());
        for topic in response.responses {
            for data in topic.partitions {
                let partition = TopicPartition::new(topic.topic.clone(), data.partition_index);
                let Some(position) = positions.get_mut(&partition) else {
                    continue;
                };
                let mut bytes = data.records.into_received();
                while let Ok(batch) = Batch::split_from(&mut bytes) {
                    position.next = batch.header.next_offset();
                }
                while let Some(first) = position.awaited.first_entry()
                    && *first.key() < position.next
                {
                    self.update(first.remove(), |it| {
                        it.partitions_missing -= 1;
                        it.seen = now;
                    });
                }
            }
        }
    }
}
