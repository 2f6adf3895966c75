//! The rules of replication that are easy to get wrong, each on a simulated cluster. A test's comment
//! names the change to Kafka that brought its rule.

mod cleanup;
mod durability;
mod epochs;
mod garbage;
mod isr;
mod throttles;
mod watermark;

use crate::protocol::messages::fetch::{FetchRequest, PartitionData, ReplicaState};
use crate::record::{Batch, BatchBuilder};
use crate::sim::client::{At, batch_of, fetch_request};
use crate::sim::cluster::Cluster;
use crate::types::{Isolation, LeaderEpoch, Producer, ProducerEpoch, ProducerId};

const A: At<'_> = ("a", 0);
const PRODUCER: Producer = Producer {
    id: ProducerId(500),
    epoch: ProducerEpoch(0),
};

type Settings<'a> = &'a [(&'static str, &'static str)];

/// Broker 1 leads `A`, and all of `replicas` know that its first record, `a`, is committed.
fn start(replicas: &[i32], settings: Settings<'_>) -> Cluster {
    start_with_seed(0, replicas, settings)
}

fn start_with_seed(seed: u64, replicas: &[i32], settings: Settings<'_>) -> Cluster {
    let cluster = Cluster::with_seed(seed, settings);
    cluster.create_topic("a", &[replicas], &[]);
    cluster[1].produce_values(A, &["a"]);
    cluster.advance(600);
    cluster
}

fn sequenced(cluster: &Cluster, sequence: i32, value: &str) -> Batch {
    let builder = BatchBuilder::new(cluster.scheduler.now());
    batch_of(builder.producer(PRODUCER, sequence), &[value])
}

/// Takes a follower out of the ISR and keeps it from fetching. Its broker is active again afterwards.
fn leave_behind(cluster: &Cluster, follower: i32) {
    cluster.isolate(follower);
    cluster.controller.fence(follower);
    cluster.settle();
}

/// A fetch of `A` in the current leader epoch, by a consumer.
fn fetch_at(cluster: &Cluster, offset: i64) -> FetchRequest {
    let partition = cluster.controller.partition(A);
    let mut request = fetch_request(&[(A, offset)], Isolation::ReadUncommitted);
    request.topics[0].topic_id = partition.topic_id;
    request.topics[0].partitions[0].current_leader_epoch = partition.leader_epoch;
    request
}

/// The same in a follower's name. Its log ends at `offset`, in `last_epoch`.
fn follower_fetch(
    cluster: &Cluster,
    replica_id: i32,
    offset: i64,
    last_epoch: i32,
) -> FetchRequest {
    let mut request = fetch_at(cluster, offset);
    request.topics[0].partitions[0].last_fetched_epoch = last_epoch;
    request.replica_state = ReplicaState {
        replica_id,
        replica_epoch: cluster.controller.broker_epoch(replica_id),
    };
    request
}

/// Returns once the broker has done what the fetch calls for.
fn send_fetch(cluster: &Cluster, to: i32, request: FetchRequest) -> PartitionData {
    let data = cluster[to]
        .call(18, request)
        .responses
        .remove(0)
        .partitions
        .remove(0);
    cluster.advance(20);
    data
}

fn high_watermark(cluster: &Cluster, id: i32) -> i64 {
    cluster.describe(id, A).high_watermark.0
}

fn leader_epoch(cluster: &Cluster) -> LeaderEpoch {
    cluster.controller.partition(A).leader_epoch
}
