//! The course of one run: clients work while faults strike, the faults stop, and all is checked.

use std::rc::Rc;

use futures_util::future::join_all;

use super::history::PLACES;
use super::world::World;
use super::{admin, faults, model, producer, reader, registers, transactions};
use crate::broker::Broker;
use crate::config::Durability;
use crate::coordinator::group::DescribeClassicGroup;
use crate::coordinator::transaction::DescribeTransaction;
use crate::partition::DescribePartition;
use crate::protocol::messages::list_transactions::ListTransactionsRequest;
use crate::sim::scheduler::Pace;
use crate::types::{ErrorCode, code_of};

/// Longer than any transaction's timeout, any stray request's delay and any retry in the broker.
const SETTLING_MAX_MS: i64 = 3000;
const SETTLING_STEP_MS: i64 = 50;

pub async fn tell(world: Rc<World>) {
    work_under_faults(&world).await;
    audit(&world).await;

    // Every part of the broker serves again, and what it then holds survives one more restart.
    admin::create_again(&world).await;
    let committed = transactions::commit_everywhere(&world, "first").await;
    committed.expect("a transaction commits once the faults have stopped");
    if world.chance(50) {
        faults::restart(&world).await;
        audit(&world).await;
    }
    if let Err(complaint) = model::judge(&world.history.borrow()) {
        panic!("{complaint}");
    }
    if world.config.durability == Durability::Process {
        check_start_after_power_cut(&world).await;
    }
}

async fn work_under_faults(world: &Rc<World>) {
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
    world.scheduler.set_pace(pace);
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
    faults::cause_faults(shared()).await;

    world.note(format_args!("the faults stop"));
    world.is_busy.set(false);
    world.mishap_percent.set(Some(0));
    join_all(clients).await;
    world.mishap_percent.set(None);
    world.scheduler.set_pace(Pace::default());
}

/// Waits for every transaction to end, then reads all that the broker holds.
async fn audit(world: &Rc<World>) {
    let deadline = world.scheduler.now() + SETTLING_MAX_MS;
    while let Some(unsettled) = unsettled(world).await {
        assert!(world.scheduler.now() < deadline, "{unsettled} for good");
        world.sleep(SETTLING_STEP_MS..=SETTLING_STEP_MS).await;
    }
    for place in PLACES {
        reader::scan(world, place).await;
    }
    let offsets = registers::look_up_offsets(world, true).await;
    offsets.expect("the offsets are stable once every transaction has ended");
    registers::look_up_setting(world).await.expect("a reply");
}

async fn unsettled(world: &Rc<World>) -> Option<String> {
    if world.stray_requests.get() > 0 {
        return Some("a request is unanswered".into());
    }
    if let Some(part) = recovering(world).await {
        return Some(format!("{part} does not serve"));
    }
    let request = ListTransactionsRequest {
        state_filters: ["Ongoing", "PrepareCommit", "PrepareAbort"]
            .map(Into::into)
            .into(),
        ..Default::default()
    };
    let response = world
        .call(1, &request, world.flight())
        .await
        .expect("a reply");
    let open = response.transaction_states.first();
    open.map(|it| format!("{} is {}", it.transactional_id, it.transaction_state))
}

/// A partition or a coordinator that a shortage has kept from starting, and that is yet to try again.
async fn recovering(world: &World) -> Option<String> {
    let broker = world.broker.borrow().clone().expect("it is running");
    for topic in broker.metadata().topics() {
        for id in (0..).map_while(|index| topic.partition_id(index)) {
            if broker.ask_partition(id, DescribePartition).await.is_err() {
                return Some(format!("{}-{}", topic.name, id.index));
            }
        }
    }
    let codes = [
        code_of(
            &broker
                .ask_group_coordinator(DescribeClassicGroup("any".into()))
                .await,
        ),
        code_of(
            &broker
                .ask_txn_coordinator(DescribeTransaction("first".into()))
                .await,
        ),
        code_of(
            &broker
                .ask_txn_coordinator(DescribeTransaction("second".into()))
                .await,
        ),
    ];
    (codes.contains(&ErrorCode::COORDINATOR_NOT_AVAILABLE)).then(|| "a coordinator".into())
}

/// In `process` mode a power cut may lose any record, but every partition must open again.
async fn check_start_after_power_cut(world: &World) {
    world.cut_power();
    if let Err(problem) = world.start_broker() {
        panic!("the broker does not start after a power cut: {problem}");
    }
    let broker = world.broker.borrow().clone().expect("it has started");
    for topic in broker.metadata().topics() {
        for id in (0..).map_while(|index| topic.partition_id(index)) {
            let described = broker.ask_partition(id, DescribePartition).await;
            described.expect("every partition is online after a power cut");
        }
    }
}
