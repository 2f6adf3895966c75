//! The targets for what only a cluster reads: other nodes' frames, snapshots and the Raft log.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::rc::Rc;
use std::sync::Arc;

use bytes::Bytes;

use super::{frames, sealed};
use crate::broker::Broker;
use crate::config::Config;
use crate::metadata::{Replay, SnapshotId};
use crate::protocol::Request;
use crate::raft::Stored;
use crate::record::Batch;
use crate::sim::START;
use crate::sim::client::{Writer, init_request};
use crate::sim::nodes::{Nodes, combined};
use crate::sim::platform::BROKER_PORT;
use crate::storage::{Disk, MemoryFileSystem, RaftFile, Store};
use crate::types::{LeaderEpoch, Offset, Producer, TxnProtocol, TxnResult};

const SETTINGS: [(&str, &str); 4] = [
    ("metadata.log.max.record.bytes.between.snapshots", "1500"),
    ("controller.quorum.fetch.timeout.ms", "300"),
    ("replica.fetch.backoff.ms", "50"),
    ("initial.broker.registration.timeout.ms", "500"),
];

/// Sends it to every broker, so that the right one gets it.
fn ask_all<R: Request + Clone + 'static>(
    nodes: &Nodes,
    version: i16,
    request: R,
) -> Vec<R::Response> {
    let call = |id| {
        nodes
            .links
            .clone()
            .call((id, BROKER_PORT), version, request.clone())
    };
    let calls = [1, 2, 3].map(|id| nodes.scheduler.spawn_outside(call(id)));
    nodes.scheduler.advance(60);
    calls
        .into_iter()
        .filter_map(|mut it| it.try_recv().ok()?)
        .collect()
}

/// Nodes found a cluster, commit a transaction, and lose and regain their active controller. Any of
/// it may fail, since `tamper` is given every frame between them.
fn run_cluster(tamper: impl FnMut(Bytes) -> Bytes + 'static) -> Nodes {
    use crate::protocol::messages::create_topics::*;
    let nodes = Nodes::stopped(&combined(3), &SETTINGS);
    nodes.links.tamper.replace(Some(Box::new(tamper)));
    nodes.hosts.values().for_each(|it| drop(it.start()));
    nodes.scheduler.advance(300);
    let topics = vec![CreatableTopic {
        name: "a".into(),
        num_partitions: 3,
        replication_factor: 3,
        ..Default::default()
    }];
    ask_all(
        &nodes,
        7,
        CreateTopicsRequest {
            topics,
            ..Default::default()
        },
    );
    let inits = [(); 3].map(|()| ask_all(&nodes, 5, init_request(Some("tx"), Producer::NONE)));
    if let Some(init) = inits.iter().flatten().rfind(|it| !it.error_code.is_error()) {
        let writer = Writer {
            id: "tx".into(),
            producer: Producer::new(init.producer_id, init.producer_epoch),
            protocol: TxnProtocol::V2,
            sequences: BTreeMap::new(),
        };
        for index in 0..3 {
            ask_all(
                &nodes,
                12,
                writer.produce_request_at(START, ("a", index), "value"),
            );
        }
        ask_all(&nodes, 5, writer.end_request(TxnResult::Commit));
    }
    nodes[1].kill();
    nodes.scheduler.advance(150);
    drop(nodes[1].start());
    nodes.scheduler.advance(300);
    nodes
}

/// The first two bytes say which frame between the nodes is replaced by the rest.
pub fn peer(input: &[u8]) {
    let Some((index, rest)) = input.split_first_chunk() else {
        return;
    };
    let (mut left, replacement) = (
        i32::from(u16::from_be_bytes(*index)),
        Bytes::from(rest.to_vec()),
    );
    run_cluster(move |frame| {
        left -= 1;
        if left == -1 {
            replacement.clone()
        } else {
            frame
        }
    });
}

/// A frame of each size stands for its kind.
pub fn peer_seeds() -> Vec<Vec<u8>> {
    let (seeds, mut count) = (Rc::new(RefCell::new(BTreeMap::new())), 0_u16);
    let kept = seeds.clone();
    run_cluster(move |frame| {
        (kept.borrow_mut()).insert(frame.len(), [&count.to_be_bytes()[..], &frame].concat());
        count += 1;
        frame
    });
    seeds.take().into_values().collect()
}

/// What a node takes as a snapshot or as the log, it can write as a snapshot and read again.
pub fn snapshot(input: &[u8]) {
    let new_replay = || Replay::new(Arc::new(Config::default()));
    let (batches, rest) = sealed(input);
    let bytes = Vec::from_iter(batches.iter().map(Batch::to_bytes).chain([rest])).concat();
    let id = SnapshotId {
        end_offset: Offset(100),
        epoch: LeaderEpoch(1),
    };
    let (mut of_snapshot, mut of_log) = (new_replay(), new_replay());
    let outcomes = [
        of_snapshot.snapshot(id, bytes.into()),
        batches.iter().try_for_each(|it| of_log.batch(it)),
    ];
    for (outcome, replay) in outcomes.into_iter().zip([of_snapshot, of_log]) {
        if outcome.is_ok() {
            new_replay()
                .snapshot(id, replay.image().snapshot(START))
                .unwrap();
        }
    }
}

pub fn snapshot_seeds() -> Vec<Vec<u8>> {
    let nodes = run_cluster(|frame| frame);
    let node = nodes.controller(nodes.active_id());
    let (log, _) = (node.quorum().unwrap().applied).batches_from(Offset(0), usize::MAX);
    vec![node.metadata().snapshot(START).into(), log.into()]
}

fn raft_file(disk: Arc<MemoryFileSystem>) -> RaftFile {
    let (config, rng) = (combined(3).config_of(2, &[]), fastrand::Rng::with_seed(0));
    Store::open(Disk::new(disk, 4), &config, rng)
        .unwrap()
        .raft_file()
}

/// The input has the contents of each frame, after its size. What is read can be written and read again.
pub fn raft_log(input: &[u8]) {
    use crate::storage::FileSystem;
    let disk = MemoryFileSystem::new();
    disk.create_directory("/data".as_ref()).unwrap();
    let (mut file, frames) = (raft_file(disk), frames(input, usize::MAX).0);
    let Some((first, later)) = frames.split_first() else {
        return;
    };
    file.replace(first).unwrap();
    later.iter().for_each(|it| file.append(it).unwrap());
    if let Ok(Some(stored)) = Stored::recover(&mut file) {
        file.replace(&stored.first_frame()).unwrap();
        let again = Stored::recover(&mut file).unwrap().unwrap();
        assert_eq!(again.first_frame(), stored.first_frame());
    }
}

pub fn raft_log_seeds() -> Vec<Vec<u8>> {
    let nodes = run_cluster(|frame| frame);
    nodes[2].kill();
    let disk = (nodes[2].disk.borrow()).after_power_cut(&mut nodes.scheduler.fork_rng());
    let frames = raft_file(disk)
        .recover()
        .unwrap()
        .expect("it has a Raft log");
    let sized = |it: &Bytes| [&(it.len() as u32).to_be_bytes()[..], it].concat();
    vec![frames.iter().flat_map(sized).collect()]
}
