//! Once the faults have stopped, every node serves, every ISR fills and every transaction ends, in
//! bounded time.

use std::rc::Rc;

use super::registers::GROUP;
use super::routing::Target;
use super::world::World;
use crate::broker::Broker;
use crate::coordinator::group::DescribeClassicGroup;
use crate::coordinator::transaction::DescribeTransaction;
use crate::partition::{Assignment, DescribePartition};
use crate::protocol::messages::list_transactions::ListTransactionsRequest;
use crate::sim::SimBroker;
use crate::types::{ErrorCode, code_of, internal};

/// Longer than any transaction's timeout, any stray request's delay and any retry in the broker.
const SETTLING_MAX_MS: i64 = 3000;
const SETTLING_STEP_MS: i64 = 50;

pub async fn await_settled(world: &World, problem: impl AsyncFn() -> Option<String>) {
    let deadline = world.scheduler.now() + SETTLING_MAX_MS * world.time_scale();
    while let Some(problem) = problem().await {
        assert!(world.scheduler.now() < deadline, "{problem} for good");
        world.sleep_ms(SETTLING_STEP_MS).await;
    }
}

/// What keeps a cluster from having every copy, while clients may still be at work.
pub fn cluster_problem(world: &World) -> Option<String> {
    if let Some(host) = world.hosts.iter().find(|it| !it.is_ready()) {
        return Some(format!("node {} is not ready", host.id));
    }
    let invariants = world.invariants.borrow();
    let Some(image) = &invariants.image else {
        return Some("there is no metadata".into());
    };
    for host in &world.hosts {
        let has_all = |node: SimBroker| node.metadata().offset == image.offset;
        if !host
            .broker()
            .into_iter()
            .chain(host.controller())
            .all(has_all)
        {
            return Some(format!("node {} lacks metadata", host.id));
        } else if host.broker().is_some() && image.live_broker(host.id).is_none() {
            return Some(format!("broker {} is fenced", host.id));
        }
        let Some(controller) = host.controller() else {
            continue;
        };
        let quorum = controller.quorum()?;
        if quorum.is_changing_voters() {
            return Some(format!("controller {} is changing voters", host.id));
        }
        let mut namesakes = quorum
            .voters()
            .into_iter()
            .filter(|it| it.key.node_id == host.id);
        if namesakes.any(|it| it.key != quorum.own.key) {
            return Some(format!(
                "controller {} has not replaced its lost log",
                host.id
            ));
        }
    }
    let wants_preferred = world.config.auto_leader_rebalance_enable;
    let mut partitions = image.topics().flat_map(|it| &it.partitions);
    let unsettled = partitions.find(|it| {
        it.is_under_replicated()
            || it.is_reassigning()
            || !it.isr.contains(&it.leader)
            || wants_preferred && it.leader != it.replicas[0]
    });
    unsettled.map(|it| format!("a partition is {it:?}"))
}

/// For when the clients have stopped too.
pub async fn any_problem(world: &Rc<World>) -> Option<String> {
    if world.open_requests.get() > 0 {
        return Some("a request is unanswered".into());
    }
    let in_cluster = || {
        Some(world)
            .filter(|it| !it.is_lone())
            .and_then(|it| cluster_problem(it))
    };
    if let Some(problem) = in_cluster() {
        return Some(problem);
    }
    for (host, broker) in Vec::from_iter(world.brokers()) {
        if let Some(part) = recovering(&broker).await {
            return Some(format!("{part} does not serve on node {}", host.id));
        }
        let request = ListTransactionsRequest {
            state_filters: ["Ongoing", "PrepareCommit", "PrepareAbort"]
                .map(Into::into)
                .into(),
            ..Default::default()
        };
        let response = world.call_at(host.clone(), 1, &request, world.flight());
        let response = response.await.expect("a reply");
        if let Some(open) = response.transaction_states.first() {
            return Some(format!(
                "{} is {}",
                open.transactional_id, open.transaction_state
            ));
        } else if response.error_code.is_error() {
            return Some(format!("node {} answers {}", host.id, response.error_code));
        }
    }
    in_cluster()
}

/// A partition or a coordinator that is yet to load, or to try again after a shortage.
async fn recovering(broker: &SimBroker) -> Option<String> {
    let (image, node_id) = (broker.metadata(), broker.config().node_id);
    for replica in image
        .topics()
        .flat_map(|it| Assignment::all_of(it, node_id))
    {
        let described = broker.ask_partition(replica.id, DescribePartition).await;
        let is_lone = broker.member().is_none();
        if !described.is_ok_and(|it| is_lone || it.high_watermark == it.log_end_offset) {
            return Some(replica.name.to_string());
        }
    }
    let group = broker.ask_group_coordinator(DescribeClassicGroup(GROUP.into()));
    let mut answers = vec![(internal::OFFSETS, GROUP, code_of(&group.await))];
    for id in ["first", "second"] {
        let described = broker.ask_txn_coordinator(DescribeTransaction(id.into()));
        answers.push((internal::TRANSACTIONS, id, code_of(&described.await)));
    }
    let is_waiting = |&(topic, key, code): &(_, &str, _)| {
        let leads = Target::Coordinator(topic, key.into()).leader_in(&image) == Some(node_id);
        match code {
            ErrorCode::COORDINATOR_NOT_AVAILABLE => leads || broker.member().is_none(),
            ErrorCode::COORDINATOR_LOAD_IN_PROGRESS | ErrorCode::NOT_COORDINATOR => leads,
            _ => false,
        }
    };
    let waiting = answers.into_iter().find(is_waiting);
    waiting.map(|(_, key, _)| format!("the coordinator of {key}"))
}
