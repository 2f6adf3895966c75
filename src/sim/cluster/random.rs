//! Transactions and plain writes under random kills, power cuts, broken links, elections and
//! reassignments.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::rc::Rc;

use super::{BROKERS, CONTROLLER, Cluster, Links, ScriptedController, Trouble};
use crate::protocol::Request;
use crate::protocol::messages::produce::ProduceResponse;
use crate::record::{Batch, BatchBuilder};
use crate::sim::client::{At, Writer, batch_of, init_request, produce_request};
use crate::sim::random::check_seeds;
use crate::sim::scheduler::Scheduler;
use crate::types::{
    ErrorCode, Offset, Producer, ProducerEpoch, ProducerId, TxnProtocol, TxnResult, internal,
};

const QUICK_SEEDS: std::ops::Range<u64> = 0..3;
const FAULT_COUNT: usize = 30;
const STATE: At<'_> = (internal::TRANSACTIONS, 0);
const DATA: [At<'_>; 2] = [("a", 0), ("a", 1)];
const ALL: [At<'_>; 3] = [DATA[0], DATA[1], STATE];

/// What the clients share.
struct Clients {
    scheduler: Rc<Scheduler>,
    links: Rc<Links>,
    controller: Rc<ScriptedController>,
    rng: RefCell<fastrand::Rng>,
    is_stopping: Cell<bool>,
    /// By the value that it wrote: whether a transaction is committed, if its producer can know.
    transactions: RefCell<BTreeMap<String, Option<bool>>>,
}

impl Clients {
    async fn pause(&self, max_ms: i64) {
        let pause_ms = self.rng.borrow_mut().i64(1..=max_ms);
        self.scheduler
            .sleep_until(self.scheduler.now() + pause_ms)
            .await;
    }

    /// Asks the leader of `at` until it succeeds, or fails for a reason that will not pass.
    async fn call<R: Request>(
        &self,
        at: At<'_>,
        version: i16,
        request: R,
        code_of: fn(&R::Response) -> ErrorCode,
    ) -> Result<R::Response, ErrorCode> {
        loop {
            let leader = self.controller.partition(at).leader;
            if let Some(response) = self.links.call(leader, version, &request).await {
                match code_of(&response) {
                    ErrorCode::NONE => return Ok(response),
                    ErrorCode(3 | 6 | 7 | 14 | 15 | 16 | 19 | 51) => {}
                    code => return Err(code),
                }
            }
            self.pause(200).await;
        }
    }

    /// Returns the offset of each value, which is its sequence.
    async fn write_plainly(self: Rc<Self>) -> Vec<(Offset, String)> {
        let (producer, mut acknowledged) = (
            Producer::new(ProducerId(1 << 40), ProducerEpoch(0)),
            Vec::new(),
        );
        while !self.is_stopping.get() {
            let sequence = acknowledged.len() as i32;
            let builder = BatchBuilder::new(self.scheduler.now()).producer(producer, sequence);
            let value = format!("plain {sequence}");
            let request = produce_request(None, DATA[0], batch_of(builder, &[&value]).to_bytes());
            let response = self.call(DATA[0], 9, request, produce_error).await.unwrap();
            acknowledged.push((
                response.responses[0].partition_responses[0].base_offset,
                value,
            ));
            self.pause(200).await;
        }
        acknowledged
    }

    async fn run_transactions(self: Rc<Self>, protocol: TxnProtocol) {
        let id = format!("{protocol:?}");
        loop {
            // This also ends what the last producer left open.
            let init = init_request(Some(&id), Producer::NONE);
            let response = self.call(STATE, 5, init, |it| it.error_code).await.unwrap();
            let mut writer = Writer {
                id: id.as_str().into(),
                producer: Producer::new(response.producer_id, response.producer_epoch),
                protocol,
                sequences: BTreeMap::new(),
            };
            if self.is_stopping.get() {
                return;
            }
            while !self.is_stopping.get() && self.transact(&mut writer).await.is_ok() {}
        }
    }

    async fn transact(&self, writer: &mut Writer) -> Result<(), ErrorCode> {
        let value = format!("transaction {}", self.transactions.borrow().len());
        let note = |is_committed| {
            self.transactions
                .borrow_mut()
                .insert(value.clone(), is_committed)
        };
        note(Some(false));
        for at in DATA {
            if writer.protocol == TxnProtocol::V1 {
                let added = self.call(STATE, 3, writer.add_request(at), |it| {
                    it.results_by_topic_v3_and_below[0].results_by_partition[0].partition_error_code
                });
                added.await?;
            }
            let request = writer.produce_request_at(self.scheduler.now(), at, &value);
            self.call(at, writer.version(10, 12), request, produce_error)
                .await?;
            *writer.sequences.entry((at.0.into(), at.1)).or_default() += 1;
            self.pause(100).await;
        }
        let commits = self.rng.borrow_mut().u8(..4) > 0;
        note((!commits).then_some(false));
        let end = writer.end_request(TxnResult::from_committed(commits));
        let response = self
            .call(STATE, writer.version(4, 5), end, |it| it.error_code)
            .await?;
        note(Some(commits));
        if writer.protocol == TxnProtocol::V2 {
            writer.continue_as(Producer::new(response.producer_id, response.producer_epoch));
        }
        Ok(())
    }
}

fn produce_error(response: &ProduceResponse) -> ErrorCode {
    response.responses[0].partition_responses[0].error_code
}

fn start_if_down(cluster: &mut Cluster, id: i32) {
    if !cluster.running().contains(&id) {
        cluster.links.heal(id, CONTROLLER);
        cluster.start(id);
        cluster.slow_down(id, 10);
    }
}

fn inject_fault(cluster: &mut Cluster) {
    let mut rng = cluster.rng.fork();
    let (id, at) = (rng.i32(1..=3), ALL[rng.usize(..ALL.len())]);
    let partition = cluster.controller.partition(at);
    let fault = rng.u8(..16);
    tracing::info!("fault {fault} strikes broker {id} or {at:?}");
    match fault {
        0 | 1 => cluster.kill(id),
        2 | 3 => cluster.cut_power(id),
        4 if rng.bool() => BROKERS.into_iter().for_each(|id| cluster.cut_power(id)),
        4 if cluster.running().contains(&id) => {
            cluster.links.heal(id, CONTROLLER);
            cluster.stop(id);
        }
        5 => cluster.controller.fence(id),
        6 | 7 if partition.isr.contains(&id) => cluster.controller.elect(at, id),
        8 if rng.bool() => cluster.controller.fail_over(),
        8 => {
            let mut replicas = BROKERS;
            rng.shuffle(&mut replicas);
            (cluster.controller).reassign(at, &replicas[..rng.usize(2..=3)]);
        }
        9 => cluster.links.isolate(id),
        10..=12 => {
            let troubles = [
                Trouble::Cut,
                Trouble::HeldRequests,
                Trouble::HeldReplies,
                Trouble::LostReplies,
            ];
            cluster
                .links
                .disturb(id, rng.i32(0..=3), None, troubles[rng.usize(..4)]);
        }
        _ => cluster.links.heal_all(),
    }
    cluster.advance(rng.i64(0..600));
    for id in BROKERS.into_iter().filter(|_| rng.bool()) {
        start_if_down(cluster, id);
    }
}

/// No replica has, or ever had, another batch below its high watermark than any other.
fn check_agreement(cluster: &Cluster, committed: &mut BTreeMap<At<'static>, Vec<Batch>>) {
    for (id, at) in cluster
        .running()
        .into_iter()
        .flat_map(|id| ALL.map(|at| (id, at)))
    {
        let Some(described) = cluster.try_describe(id, at) else {
            continue;
        };
        let mut batches = cluster.batches(id, at);
        batches.retain(|it| it.header.base_offset < described.high_watermark);
        let known = committed.entry(at).or_default();
        let shared = batches.len().min(known.len());
        assert!(
            batches[..shared] == known[..shared],
            "broker {id} disagrees on {at:?}"
        );
        known.extend(batches.drain(shared..));
    }
}

fn run(seed: u64) {
    let settings = [
        ("replica.lag.time.max.ms", "1000"),
        ("request.timeout.ms", "2000"),
        ("broker.heartbeat.interval.ms", "300"),
        ("broker.session.timeout.ms", "1500"),
        ("leader.imbalance.check.interval.seconds", "3"),
        ("replica.high.watermark.checkpoint.interval.ms", "700"),
        ("log.roll.ms", ["2000", "600000"][seed as usize % 2]),
    ];
    let mut cluster = Cluster::with_seed(seed, &settings);
    let min_isr = [("min.insync.replicas", ["2", "2", "1"][seed as usize % 3])];
    cluster.create_topic("a", &[&[2, 3, 1], &[3, 1, 2]], &min_isr);
    cluster.create_topic(internal::TRANSACTIONS, &[&BROKERS], &min_isr);
    BROKERS.into_iter().for_each(|id| cluster.slow_down(id, 10));
    cluster.controller.notice_failures(cluster.links.clone());
    let clients = Rc::new(Clients {
        scheduler: cluster.scheduler.clone(),
        links: cluster.links.clone(),
        controller: cluster.controller.clone(),
        rng: cluster.rng.fork().into(),
        is_stopping: Cell::new(false),
        transactions: RefCell::default(),
    });
    let scheduler = cluster.scheduler.clone();
    let plain = scheduler.spawn_outside(clients.clone().write_plainly());
    let transactional = [TxnProtocol::V1, TxnProtocol::V2]
        .map(|protocol| scheduler.spawn_outside(clients.clone().run_transactions(protocol)));

    let mut committed = BTreeMap::new();
    for _ in 0..FAULT_COUNT {
        inject_fault(&mut cluster);
        check_agreement(&cluster, &mut committed);
    }
    cluster.links.heal_all();
    BROKERS
        .into_iter()
        .for_each(|id| start_if_down(&mut cluster, id));
    (ALL.into_iter()).for_each(|at| cluster.controller.reassign(at, &BROKERS));
    // Clients must get on once the faults have ended.
    let before = clients.transactions.borrow().len();
    for _ in 0..3 {
        cluster.settle();
    }
    assert!(
        clients
            .transactions
            .borrow()
            .values()
            .filter(|it| **it == Some(true))
            .count()
            > 0
    );
    assert!(
        clients.transactions.borrow().len() > before,
        "transactions have stalled"
    );
    clients.is_stopping.set(true);
    let acknowledged = scheduler.wait(plain);
    transactional.into_iter().for_each(|it| scheduler.wait(it));
    cluster.settle();
    cluster.settle();
    check_agreement(&cluster, &mut committed);
    for at in ALL {
        assert_eq!(cluster.isr(at), BROKERS, "{at:?}");
        assert!(
            BROKERS
                .iter()
                .all(|id| cluster.batches(*id, at) == committed[&at]),
            "{at:?}"
        );
    }

    let values = committed[&DATA[0]]
        .iter()
        .map(|it| (it.header.base_offset, super::values_of(it).concat()));
    assert_eq!(
        Vec::from_iter(values.filter(|it| it.1.starts_with("plain"))),
        acknowledged
    );
    let transactions = clients.transactions.take();
    for id in BROKERS {
        let reads = DATA.map(|at| cluster[id].read_committed(at));
        for (value, is_committed) in &transactions {
            let counts = reads
                .each_ref()
                .map(|read| read.iter().filter(|it| *it == value).count());
            let expected = usize::from(is_committed.unwrap_or(counts[0] > 0));
            assert_eq!(counts, [expected; 2], "{value} on broker {id}");
        }
        for described in DATA.map(|at| cluster.describe(id, at)) {
            assert_eq!(described.last_stable_offset, described.log_end_offset);
        }
    }
}

#[test]
fn replicas_agree_and_nothing_is_lost_or_torn_under_random_faults() {
    check_seeds(QUICK_SEEDS, |seed, _| {
        std::panic::catch_unwind(|| run(seed)).is_ok()
    });
}
