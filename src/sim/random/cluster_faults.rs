//! What befalls the nodes of a cluster and their links. Faults overlap, and each passes by itself.

use std::cell::Cell;
use std::path::Path;
use std::rc::Rc;
use std::sync::Arc;

use futures_util::future::join_all;

use super::coverage;
use super::history::NEVER;
use super::settling::{await_settled, cluster_problem};
use super::world::World;
use crate::broker::Broker;
use crate::config::Durability;
use crate::protocol::messages::add_raft_voter::AddRaftVoterRequest;
use crate::protocol::messages::alter_partition_reassignments::*;
use crate::protocol::messages::elect_leaders::ElectLeadersRequest;
use crate::protocol::messages::remove_raft_voter::RemoveRaftVoterRequest;
use crate::sim::host::Host;
use crate::sim::links::Trouble;
use crate::sim::scheduler::Clock;
use crate::storage::{Access, DiskFault, FileSystem, MemoryFileSystem};

const FAULTS_PER_RUN: usize = 8;
/// Longer than any stray request is late.
const CALM_MS: i64 = 1200;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fault {
    Kill,
    KillAll,
    Stop,
    PowerCut,
    PowerCutOfAll,
    Freeze,
    BadDisk,
    MissingDisk,
    Isolation,
    OneWayCut,
    Resets,
    ClockJump,
    Reassignment,
    PreferredElection,
    ChangeOfVoters,
}

use Fault::*;

pub const FAULTS: [Fault; 15] = [
    Kill,
    KillAll,
    Stop,
    PowerCut,
    PowerCutOfAll,
    Freeze,
    BadDisk,
    MissingDisk,
    Isolation,
    OneWayCut,
    Resets,
    ClockJump,
    Reassignment,
    PreferredElection,
    ChangeOfVoters,
];

/// A host, and what restarts its process.
struct Node {
    host: Rc<Host>,
    /// The faults that keep it down.
    outage_count: Cell<u32>,
    /// As it was before a directory went missing, until the node has fetched that again.
    whole_disk: Cell<Option<Arc<MemoryFileSystem>>>,
}

pub struct Nemesis {
    world: Rc<World>,
    nodes: Vec<Node>,
}

impl Nemesis {
    /// Starts the nodes, and from then on each that is down.
    pub fn start(world: &Rc<World>) -> Rc<Self> {
        let node = |host: &Rc<Host>| {
            let drift_per_mille = world.pick(&[0, 0, -50, -5, 5, 50]);
            (host.scheduler.clock()).set(Clock {
                drift_per_mille,
                offset_ms: 0,
            });
            Node {
                host: host.clone(),
                outage_count: Cell::new(0),
                whole_disk: Cell::new(None),
            }
        };
        let (world, nodes) = (world.clone(), world.hosts.iter().map(node).collect());
        let nemesis = Rc::new(Self { world, nodes });
        let scheduler = &nemesis.world.scheduler;
        scheduler.spawn_outside(nemesis.clone().keep_running());
        nemesis
    }

    async fn keep_running(self: Rc<Self>) {
        loop {
            for node @ Node {
                host, outage_count, ..
            } in &self.nodes
            {
                if let Some(failure) = host.failure.take() {
                    self.world
                        .note(format_args!("node {} fails: {failure}", host.id));
                    // A dead process's registration can look like that of a restart, and so end a live one.
                    let is_displaced = failure.contains("registered by another process")
                        && self
                            .world
                            .history
                            .borrow()
                            .stray_registrations
                            .contains(&host.id);
                    assert!(
                        is_displaced
                            || failure.contains("(os error")
                            || failure.ends_with("the process is dead")
                            || failure.contains("Mount or restore") && self.restore_last_copy(node),
                        "node {} fails: {failure}",
                        host.id
                    );
                }
                if !host.is_running() && outage_count.get() == 0 && self.world.chance(70) {
                    drop(self.world.start(host));
                }
            }
            self.world.sleep(0..4).await;
        }
    }

    /// The other replicas can be fenced before a dead node is, which leaves it the only one to elect.
    /// It then refuses to start without its directory, and an operator has to bring that back.
    fn restore_last_copy(&self, node: &Node) -> bool {
        let invariants = self.world.invariants.borrow();
        let topics = invariants.image.iter().flat_map(|it| it.topics());
        let mut partitions = topics.flat_map(|it| &it.partitions);
        let is_needed = partitions.any(|it| it.depends_on(node.host.id));
        let disk = node.whole_disk.take().filter(|_| is_needed);
        disk.map(|it| node.host.disk.replace(it)).is_some()
    }

    /// Returns once the last has passed.
    pub async fn cause_faults(self: &Rc<Self>) {
        let (world, mut ongoing) = (&self.world, Vec::new());
        // The founding of the quorum has its share of them.
        if world.chance(85) {
            while world.history.borrow().acks.len() < 10 {
                world.sleep(1..5).await;
            }
        }
        for _ in 0..FAULTS_PER_RUN {
            let (fault, index) = (world.pick(&FAULTS), world.below(self.nodes.len()));
            let loses_data = world.config.durability == Durability::Process;
            match fault {
                PowerCutOfAll if loses_data => continue,
                MissingDisk | PowerCut if fault == MissingDisk || loses_data => {
                    join_all(ongoing.drain(..)).await;
                    self.lose_data(fault, &self.nodes[index]).await;
                }
                _ => {
                    let nemesis = self.clone();
                    let strike = async move { nemesis.strike(fault, &nemesis.nodes[index]).await };
                    ongoing.push(world.scheduler.spawn_outside(strike));
                }
            }
            world.sleep(0..=world.pick(&[5, 50, 150])).await;
        }
        join_all(ongoing).await;
    }

    /// In `sync` mode by a power cut.
    pub async fn restart_all(&self) {
        let is_durable = self.world.config.durability == Durability::Sync;
        let fault = if is_durable { PowerCutOfAll } else { KillAll };
        self.strike(fault, &self.nodes[0]).await;
    }

    fn duration(&self) -> impl Future<Output = ()> + use<> {
        let max_ms = self.world.pick(&[50, 500, 2000]);
        self.world.sleep_ms(self.world.below(max_ms) as i64)
    }

    fn announce(&self, fault: Fault, node: &Node) {
        (self.world).announce(format_args!("{fault:?} at node {}", node.host.id));
        coverage::count(format_args!("{fault:?}"));
    }

    async fn keep_down(&self, node: &Node, end_process: impl Future) {
        node.outage_count.update(|it| it + 1);
        end_process.await;
        self.duration().await;
        node.outage_count.update(|it| it - 1);
    }

    async fn strike(&self, fault: Fault, node: &Node) {
        let (world, host) = (&self.world, &node.host);
        self.announce(fault, node);
        match fault {
            Kill => {
                // Between any two steps, and not only when all is at rest.
                (world.crash_at).set((world.turn() + world.below(300) as u64, host.id));
                self.keep_down(node, world.sleep(1..5)).await;
                if matches!(world.crash_at.get(), (turn, id) if turn != NEVER && id == host.id) {
                    world.kill(host);
                }
            }
            Stop => self.keep_down(node, world.stop(host)).await,
            PowerCut => self.keep_down(node, async { world.cut_power(host) }).await,
            KillAll | PowerCutOfAll => {
                for Node { host, .. } in &self.nodes {
                    match fault {
                        KillAll => world.kill(host),
                        _ => world.cut_power(host),
                    }
                }
                join_all(self.nodes.iter().map(|it| self.keep_down(it, async {}))).await;
            }
            Freeze => {
                host.scheduler.set_frozen(true);
                self.duration().await;
                host.scheduler.set_frozen(false);
            }
            BadDisk => self.spoil_disk(host).await,
            Isolation | OneWayCut | Resets => self.cut_links(fault, host.id).await,
            ClockJump => {
                world.latest_time();
                let offset_ms = world.pick(&[-3000, -300, 0, 300, 3000]);
                (host.scheduler.clock()).update(|it| Clock { offset_ms, ..it });
            }
            Reassignment => _ = self.reassign().await,
            PreferredElection => {
                let request = ElectLeadersRequest::default();
                world.call(2, &request, world.flight()).await;
            }
            ChangeOfVoters => _ = self.change_voters(host).await,
            MissingDisk => unreachable!("it comes alone"),
        }
    }

    async fn spoil_disk(&self, host: &Rc<Host>) {
        let world = &self.world;
        let (after, percent) = (world.below(30) as u32, world.pick(&[10, 50, 100]));
        let faults = [
            DiskFault::Halt { after },
            DiskFault::FailedWrite { after },
            DiskFault::FailedSync { after },
            DiskFault::FullDisk { percent },
            DiskFault::NoDescriptors { percent },
        ];
        let process = || host.is_ready().then(|| host.start_count.get());
        let before = process();
        world.inject(host, world.pick(&faults));
        self.duration().await;
        // Service must return by itself after a shortage, unless a start met it. Other failures call
        // for a restart.
        if host.disk.borrow().heal() || before.is_none() || process() != before {
            world.kill(host);
        }
    }

    async fn cut_links(&self, fault: Fault, id: i32) {
        let (world, links) = (&self.world, &self.world.links);
        let mut others = Vec::from_iter(world.hosts.iter().map(|it| it.id));
        others.retain(|it| *it != id && (fault == Isolation || world.chance(60)));
        let is_outward = world.chance(50);
        for &other in &others {
            let (from, to) = if is_outward { (id, other) } else { (other, id) };
            match fault {
                Resets => links.disturb(
                    from,
                    to,
                    None,
                    world.pick(&[Trouble::Cut, Trouble::LostReplies]),
                ),
                _ => links.block(from, to),
            }
            if fault == Isolation {
                links.block(to, from);
            }
        }
        self.duration().await;
        for other in others {
            links.heal(id, other);
            links.heal(other, id);
        }
    }

    async fn reassign(&self) -> Option<()> {
        let world = &self.world;
        let image = world.invariants.borrow().image.clone()?;
        let mut rng = world.fork();
        let topic = rng.choice(Vec::from_iter(image.topics()))?;
        let mut replicas = Vec::from_iter(image.brokers.keys().copied());
        rng.shuffle(&mut replicas);
        replicas.truncate(rng.usize(2..=3));
        let request = AlterPartitionReassignmentsRequest {
            topics: vec![ReassignableTopic {
                name: topic.name.clone(),
                partitions: vec![ReassignablePartition {
                    partition_index: rng.i32(0..topic.partition_count()),
                    // This cancels one that is under way.
                    replicas: world.chance(90).then_some(replicas),
                }],
            }],
            ..Default::default()
        };
        world.call(1, &request, world.flight()).await.map(drop)
    }

    /// Takes a controller's vote away, and mostly gives it back.
    async fn change_voters(&self, host: &Host) -> Option<()> {
        let world = &self.world;
        let (voter_id, voter_directory_id) =
            (host.id, host.controller()?.quorum()?.own.directory_id);
        let removal = RemoveRaftVoterRequest {
            cluster_id: None,
            voter_id,
            voter_directory_id,
        };
        world.call(0, &removal, world.flight()).await;
        self.duration().await;
        let addition = world.chance(80).then(|| AddRaftVoterRequest {
            timeout_ms: 1000,
            voter_id,
            voter_directory_id,
            ..Default::default()
        })?;
        world.call(1, &addition, world.flight()).await.map(drop)
    }

    /// No cluster survives the loss of its last copy, so this waits until others have all, and the
    /// next fault until this node has it again. Clients go on meanwhile.
    async fn lose_data(&self, fault: Fault, node: &Node) {
        let (world, host) = (&self.world, &node.host);
        let mishap_percent = world.mishap_percent.replace(Some(0));
        world.sleep_ms(CALM_MS).await;
        await_settled(world, async || cluster_problem(world)).await;
        let voters = (world.hosts.iter()).find_map(|it| Some(it.controller()?.quorum()?.voters()));
        let voters = voters.expect("it has settled");
        let keeps_majority = voters.len() > 2 || voters.iter().all(|it| it.key.node_id != host.id);
        if world.brokers().count() > 1 && (keeps_majority || fault == PowerCut) {
            self.announce(fault, node);
            world.cut_power(host);
            if fault == MissingDisk {
                let (disk, directory) = (host.disk.borrow(), world.pick(&world.config.log_dirs));
                let copy = disk.after_power_cut(&mut fastrand::Rng::with_seed(0));
                node.whole_disk.set(Some(copy));
                // A mere controller need not have made it.
                let _ = disk.remove_directory(&directory);
                disk.open(Path::new("/"), Access::Read)
                    .unwrap()
                    .sync()
                    .unwrap();
            }
            self.keep_down(node, async {}).await;
            await_settled(world, async || cluster_problem(world)).await;
            node.whole_disk.take();
        }
        world.mishap_percent.set(mishap_percent);
    }
}
