//! The crate's public API: clusters inside this process.

use std::io::{ErrorKind, Write};
use std::net::TcpStream;
use std::process::Stdio;
use std::time::{Duration, Instant};

use kafka_protocol::messages::metadata_request::MetadataRequestTopic;
use kafka_protocol::messages::*;
use kafka_protocol::records::RecordBatchDecoder;
use klamm::Cluster;

use crate::support::{Client, PATIENCE, Sender, batch, klamm, name, produce_request, wait_until};

const TOPIC: &str = "orders";
const REQUEST_TIMED_OUT: i16 = 7;
const NOT_ENOUGH_REPLICAS: i16 = 19;
const SHORT_SESSIONS: [(&str, &str); 2] = [
    ("broker.session.timeout.ms", "3000"),
    ("broker.heartbeat.interval.ms", "200"),
];

fn connect(cluster: &Cluster, node: i32) -> Client {
    Client::connect(cluster.address(node).unwrap())
}

/// Waits until `node` knows a leader of the topic, which this creates, and these replicas in sync.
fn await_isr(cluster: &Cluster, node: i32, isr: &[i32]) -> i32 {
    let topic = MetadataRequestTopic::default().with_name(Some(name(TOPIC)));
    let request = MetadataRequest::default().with_topics(Some(vec![topic]));
    let mut leader = -1;
    wait_until(&format!("the ISR {isr:?}"), || {
        let mut topic = connect(cluster, node).call(1, &request).topics.remove(0);
        let partition = topic.partitions.pop().unwrap_or_default();
        let mut found = Vec::from_iter(partition.isr_nodes.iter().map(|it| it.0));
        found.sort();
        leader = partition.leader_id.0;
        found == isr && isr.contains(&leader)
    });
    leader
}

fn write(cluster: &Cluster, node: i32, timeout_ms: i32) -> i16 {
    let request = produce_request(TOPIC, 0, -1, batch(Sender::Plain, 0, 1, &[b"one"]));
    let reply = connect(cluster, node).call(9, &request.with_timeout_ms(timeout_ms));
    reply.responses[0].partition_responses[0].error_code
}

/// A node may learn that it leads after another has told of it.
fn write_soon(cluster: &Cluster, leader: i32) {
    wait_until("a write", || write(cluster, leader, 60_000) == 0);
}

fn count_records(cluster: &Cluster, leader: i32) -> usize {
    let mut bytes = connect(cluster, leader).fetch(TOPIC, 0);
    RecordBatchDecoder::decode_all(&mut bytes).unwrap().len()
}

fn without(node: i32) -> Vec<i32> {
    (1..=3).filter(|it| *it != node).collect()
}

#[test]
fn writes_outlive_the_stop_and_the_death_of_their_leader() {
    let cluster = Cluster::start(3).unwrap();
    let addresses = cluster.bootstrap_servers();
    for (round, end) in [Cluster::stop, Cluster::kill].into_iter().enumerate() {
        let old = await_isr(&cluster, 1, &[1, 2, 3]);
        write_soon(&cluster, old);
        end(&cluster, old).unwrap();
        assert!(!cluster.is_running(old));
        let new = await_isr(&cluster, without(old)[0], &without(old));
        write_soon(&cluster, new);
        assert_eq!(count_records(&cluster, new), 2 * round + 2);
        cluster.restart(old).unwrap();
        assert!(cluster.is_running(old));
    }

    (1..=3).for_each(|node| cluster.kill(node).unwrap());
    cluster.restart(1).unwrap();
    assert!(!cluster.is_running(1), "it has no majority");
    (2..=3).for_each(|node| cluster.restart(node).unwrap());
    let leader = await_isr(&cluster, 3, &[1, 2, 3]);
    wait_until("every node", || (1..=3).all(|it| cluster.is_running(it)));
    write_soon(&cluster, leader);
    assert_eq!(count_records(&cluster, leader), 5);
    assert_eq!(cluster.bootstrap_servers(), addresses);
}

#[test]
fn a_silent_node_is_replaced_and_comes_back() {
    let cluster = Cluster::start_with(3, &SHORT_SESSIONS).unwrap();
    let frozen = await_isr(&cluster, 1, &[1, 2, 3]);
    cluster.freeze(frozen).unwrap();
    let mut client = connect(&cluster, frozen);
    let asked = client.send(0, &ApiVersionsRequest::default());
    await_isr(&cluster, without(frozen)[0], &without(frozen));
    client.socket.set_nonblocking(true).unwrap();
    let unanswered = client.socket.peek(&mut [0]).unwrap_err();
    assert_eq!(unanswered.kind(), ErrorKind::WouldBlock);
    client.socket.set_nonblocking(false).unwrap();
    cluster.thaw(frozen).unwrap();
    client.receive::<ApiVersionsRequest>(0, asked);

    let isolated = await_isr(&cluster, without(frozen)[0], &[1, 2, 3]);
    write_soon(&cluster, isolated);
    cluster.isolate(isolated).unwrap();
    assert_eq!(write(&cluster, isolated, 100), REQUEST_TIMED_OUT);
    let new = await_isr(&cluster, without(isolated)[0], &without(isolated));
    write_soon(&cluster, new);
    cluster.heal_all();
    await_isr(&cluster, new, &[1, 2, 3]);
    // The write that timed out is gone.
    assert_eq!(count_records(&cluster, new), 2);
}

#[test]
fn a_write_waits_for_a_link_that_is_delayed_or_cut() {
    let cluster = Cluster::start(3).unwrap();
    let leader = await_isr(&cluster, 1, &[1, 2, 3]);
    let (follower, delay) = (without(leader)[0], Duration::from_millis(100));
    write_soon(&cluster, leader);

    cluster.delay(follower, leader, delay).unwrap();
    let began = Instant::now();
    write_soon(&cluster, leader);
    assert!(
        began.elapsed() >= 2 * delay,
        "the record and the next fetch both cross"
    );

    cluster.cut(leader, follower).unwrap();
    assert_eq!(write(&cluster, leader, 100), REQUEST_TIMED_OUT);
    cluster.heal(leader, follower).unwrap();
    write_soon(&cluster, leader);
}

#[test]
fn of_five_nodes_two_may_die_and_one_replica_takes_no_write() {
    let cluster = Cluster::start(5).unwrap();
    let topic = MetadataRequestTopic::default().with_name(Some(name(TOPIC)));
    let request = MetadataRequest::default().with_topics(Some(vec![topic]));
    let mut replicas = Vec::new();
    wait_until("the topic", || {
        let mut reply = connect(&cluster, 1).call(1, &request);
        replicas = reply.topics[0]
            .partitions
            .pop()
            .unwrap_or_default()
            .replica_nodes;
        !replicas.is_empty()
    });
    let [survivor, one, other] = Vec::from_iter(replicas.iter().map(|it| it.0))[..] else {
        panic!("the replicas are {replicas:?}");
    };
    cluster.kill(one).unwrap();
    cluster.kill(other).unwrap();
    await_isr(&cluster, survivor, &[survivor]);
    assert_eq!(write(&cluster, survivor, 60_000), NOT_ENOUGH_REPLICAS);
}

#[test]
fn a_crash_rule_kills_one_node_and_the_timeline_goes_on() {
    for nodes in [1, 3] {
        let cluster = Cluster::start(nodes).unwrap();
        let all = Vec::from_iter(1..=nodes as i32);
        await_isr(&cluster, 1, &all);
        let crash = cluster.add_fault("before-complete crash").unwrap();
        let mut producer = klamm();
        producer.args([
            "produce",
            TOPIC,
            "-q",
            "--transactional-id",
            "shop",
            "--bootstrap",
        ]);
        producer.arg(cluster.bootstrap_servers());
        let mut producer = producer.stdin(Stdio::piped()).spawn().unwrap();
        producer.stdin.take().unwrap().write_all(b"tea\n").unwrap();
        crash.wait(PATIENCE).unwrap();

        let down = Vec::from_iter(all.iter().filter(|it| !cluster.is_running(**it)));
        assert_eq!(down.len(), 1);
        cluster.restart(*down[0]).unwrap();
        let is_complete = |it: &klamm::Step| it.state.as_deref() == Some("CompleteCommit");
        wait_until("the commit", || {
            cluster.timeline("shop").iter().any(is_complete)
        });
        assert!(producer.wait().unwrap().success());
    }
}

#[test]
fn mistakes_are_named_and_a_drop_leaves_nothing() {
    fn refusal<T: std::fmt::Debug>(outcome: Result<T, klamm::Error>, cause: &str) {
        let message = outcome.unwrap_err().to_string();
        assert!(message.contains(cause), "{message}");
    }
    for nodes in [0, 2, 11, usize::MAX] {
        refusal(Cluster::start(nodes), "1, 3, 5, 7 or 9 nodes");
    }
    refusal(
        Cluster::start_with(3, &[("node.id", "4")]),
        "node.id cannot be set",
    );
    refusal(
        Cluster::start_with(3, &[("num.partition", "4")]),
        "no setting",
    );

    let cluster = Cluster::start_with(3, &[("klamm.http.listener", "127.0.0.1:0")]).unwrap();
    refusal(cluster.kill(4), "there is no node 4");
    refusal(cluster.cut(0, 1), "there is no node 0");
    refusal(cluster.cut(2, 2), "two different nodes");
    refusal(cluster.delay(1, 2, Duration::ZERO), "from 1 ms to 1 hour");
    refusal(cluster.delay(1, 2, Duration::MAX), "from 1 ms to 1 hour");
    cluster.kill(1).unwrap();
    refusal(cluster.freeze(1), "node 1 is down");
    cluster.freeze(2).unwrap();
    cluster.isolate(3).unwrap();

    let directory = cluster.data_directory(2).unwrap().to_owned();
    let addresses = [
        cluster.address(2),
        cluster.address(3),
        cluster.http_address(),
    ];
    assert!(directory.join("meta.properties").exists());
    drop(cluster);
    assert!(!directory.exists());
    for address in addresses {
        wait_until("a closed port", || {
            TcpStream::connect(address.unwrap()).is_err()
        });
    }
}
