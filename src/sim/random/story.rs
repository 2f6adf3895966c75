//! The course of one run: clients work while faults strike, the faults stop, and all is checked.

use std::rc::Rc;

use futures_util::future::join_all;

use super::cluster_faults::Nemesis;
use super::history::PLACES;
use super::queue::{self, Queue};
use super::settling::{any_problem, await_settled};
use super::world::World;
use super::{admin, lone_faults, model, producer, reader, registers, transactions};
use crate::broker::Broker;
use crate::config::Durability;
use crate::metadata::MetadataImage;
use crate::partition::DescribePartition;
use crate::sim::scheduler::Pace;
use crate::types::internal;

pub async fn tell(world: Rc<World>) {
    let nemesis = (!world.is_lone()).then(|| Nemesis::start(&world));
    let queue = world.chance(25).then(Rc::<Queue>::default);
    work_under_faults(&world, nemesis.as_ref(), queue.as_ref()).await;
    audit(&world, queue.as_ref()).await;

    // Every part of the broker serves again, and what it then holds survives one more restart.
    admin::create_again(&world).await;
    await_settled(&world, async || any_problem(&world).await).await;
    let committed = transactions::commit_everywhere(&world, "first").await;
    committed.expect("a transaction commits once the faults have stopped");
    if world.chance(50) {
        match nemesis {
            Some(nemesis) => nemesis.restart_all().await,
            None => lone_faults::restart(&world).await,
        }
        audit(&world, queue.as_ref()).await;
    }
    if let Err(complaint) = model::judge(&world.history.borrow()) {
        panic!("{complaint}");
    }
    if world.is_lone() && world.config.durability == Durability::Process {
        check_start_after_power_cut(&world).await;
    }
}

async fn work_under_faults(
    world: &Rc<World>,
    nemesis: Option<&Rc<Nemesis>>,
    queue: Option<&Rc<Queue>>,
) {
    let pace = Pace {
        work_max_ms: world.pick(&[1, 3, 10]),
        stall_percent: world.pick(&[0, 1, 3]),
        stall_max_ms: world.pick(&[5, 20]),
    };
    let mishap_percent = world.pick(&[0, 5, 15, 30]);
    world.note(format_args!(
        "{:?} {pace:?}, mishaps {mishap_percent}%",
        world.config.given
    ));
    world
        .hosts
        .iter()
        .for_each(|it| it.scheduler.set_pace(pace));
    world.mishap_percent.set(Some(mishap_percent));

    let (scheduler, shared) = (&world.scheduler, || world.clone());
    let mut clients = vec![
        scheduler.spawn_outside(admin::administer(shared())),
        scheduler.spawn_outside(producer::produce_idempotently(shared())),
        scheduler.spawn_outside(transactions::run_transactions(shared(), "first", false)),
        scheduler.spawn_outside(transactions::run_transactions(shared(), "second", false)),
        scheduler.spawn_outside(registers::use_offsets(shared())),
        scheduler.spawn_outside(reader::read(shared())),
    ];
    if world.chance(40) {
        clients.push(scheduler.spawn_outside(transactions::run_transactions(
            shared(),
            "first",
            true,
        )));
    }
    for (queue, id) in queue.into_iter().flat_map(|it| [(it, "one"), (it, "two")]) {
        clients.push(scheduler.spawn_outside(queue::consume(shared(), queue.clone(), id)));
    }
    match nemesis {
        Some(nemesis) => nemesis.cause_faults().await,
        None => lone_faults::cause_faults(shared()).await,
    }

    world.announce(format_args!("the faults stop"));
    world.is_busy.set(false);
    world.mishap_percent.set(Some(0));
    join_all(clients).await;
    world.mishap_percent.set(None);
    (world.hosts.iter()).for_each(|it| it.scheduler.set_pace(Pace::default()));
}

/// Waits for every transaction to end, then reads all that the broker holds.
async fn audit(world: &Rc<World>, queue: Option<&Rc<Queue>>) {
    // In a cluster the first request for a group has its topic created, and is refused.
    let lacks_offsets = |image: &MetadataImage| image.topic(internal::OFFSETS).is_none();
    while (world.invariants.borrow().image.as_ref()).is_some_and(lacks_offsets) {
        registers::look_up_offsets(world, false).await;
        world.sleep(1..5).await;
    }
    await_settled(world, async || any_problem(world).await).await;
    for place in PLACES {
        reader::scan(world, place).await;
    }
    let offsets = registers::look_up_offsets(world, true).await;
    offsets.expect("the offsets are stable once every transaction has ended");
    registers::look_up_setting(world).await.expect("a reply");
    if let Some(queue) = queue {
        queue::drain(world, queue).await;
    }
}

/// In `process` mode a power cut may lose any record, but every partition must open again.
async fn check_start_after_power_cut(world: &World) {
    let host = &world.hosts[0];
    world.cut_power(host);
    let has_started = world.start(host).await;
    assert!(
        has_started,
        "no start after a power cut: {:?}",
        host.failure
    );
    let broker = host.broker().expect("it has started");
    for topic in broker.metadata().topics() {
        for id in (0..).map_while(|index| topic.partition_id(index)) {
            let described = broker.ask_partition(id, DescribePartition).await;
            described.expect("every partition is online after a power cut");
        }
    }
}
