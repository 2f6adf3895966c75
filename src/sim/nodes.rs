//! Whole processes, controllers included, for a test that says what happens to them.

use std::collections::BTreeMap;
use std::ops::Index;
use std::rc::Rc;

use super::client::{batch_of, produce_request, unless_error};
use super::host::{Host, Layout};
use super::links::Links;
use super::platform::{BROKER_PORT, CONTROLLER_PORT};
use super::scheduler::Scheduler;
use super::{START, SimBroker};
use crate::broker::Broker;
use crate::protocol::Request;
use crate::protocol::messages::create_topics::*;
use crate::record::BatchBuilder;
use crate::storage::MemoryFileSystem;
use crate::types::{ErrorCode, LeaderEpoch};

/// Longer than any timeout of the quorum.
pub const LONG_MS: i64 = 20_000;

pub struct Nodes {
    pub scheduler: Rc<Scheduler>,
    pub links: Rc<Links>,
    pub hosts: BTreeMap<i32, Rc<Host>>,
}

pub fn combined(count: i32) -> Layout {
    Layout {
        controllers: (1..=count).collect(),
        brokers: (1..=count).collect(),
        lists_voters: true,
    }
}

impl Nodes {
    pub fn stopped(layout: &Layout, settings: &[(&str, &str)]) -> Self {
        let scheduler = Scheduler::new(START, fastrand::Rng::with_seed(1));
        let mut nodes = Self {
            links: Links::new(scheduler.clone(), scheduler.fork_rng()),
            hosts: BTreeMap::new(),
            scheduler,
        };
        (layout.ids().into_iter()).for_each(|id| nodes.add(layout, id, settings));
        nodes
    }

    pub fn started(layout: &Layout, settings: &[(&str, &str)]) -> Self {
        let nodes = Self::stopped(layout, settings);
        nodes.start(&layout.ids());
        nodes.until(|| nodes.voters() == layout.controllers);
        nodes
    }

    pub fn add(&mut self, layout: &Layout, id: i32, settings: &[(&str, &str)]) {
        let host = Host::new(layout.config_of(id, settings), &self.scheduler, &self.links);
        self.hosts.insert(id, host);
    }

    /// Returns once they are ready.
    #[track_caller]
    pub fn start(&self, ids: &[i32]) {
        ids.iter().for_each(|id| drop(self[*id].start()));
        self.until(|| ids.iter().all(|id| self[*id].is_ready()));
    }

    pub fn wipe(&self, id: i32) {
        self[id].kill();
        self[id].disk.replace(MemoryFileSystem::new());
    }

    /// Returns how long it took.
    #[track_caller]
    pub fn until(&self, holds: impl Fn() -> bool) -> i64 {
        let began = self.scheduler.now();
        while !holds() {
            let failures = Vec::from_iter(self.hosts.values().map(|it| &it.failure));
            assert!(self.scheduler.now() - began < LONG_MS, "{failures:?}");
            self.scheduler.advance(1);
        }
        self.scheduler.now() - began
    }

    #[track_caller]
    pub fn await_failure(&self, id: i32) -> String {
        self.until(|| !self[id].is_running());
        self[id].failure.take().expect("it has failed")
    }

    /// The one of the latest epoch.
    pub fn active(&self) -> Option<(LeaderEpoch, i32)> {
        let epoch_of = |it: &Rc<Host>| Some((it.controller()?.quorum()?.active_epoch()?, it.id));
        self.hosts.values().filter_map(epoch_of).max()
    }

    pub fn active_id(&self) -> i32 {
        self.until(|| self.active().is_some());
        self.active().unwrap().1
    }

    pub fn controller(&self, id: i32) -> SimBroker {
        self[id].controller().expect("it runs")
    }

    /// As the active controller has them.
    pub fn voters(&self) -> Vec<i32> {
        let node = self.active().map(|(_, id)| self.controller(id));
        let voters = node.iter().flat_map(|it| it.quorum().unwrap().voters());
        voters.map(|it| it.key.node_id).collect()
    }

    pub fn others(&self, id: i32) -> Vec<i32> {
        self.hosts.keys().copied().filter(|it| *it != id).collect()
    }

    pub fn call<R: Request + 'static>(
        &self,
        at: (i32, u16),
        version: i16,
        request: R,
    ) -> R::Response {
        let called = self.links.clone().call(at, version, request);
        let called = self.scheduler.spawn_outside(called);
        self.scheduler.wait(called).expect("a reply")
    }

    pub fn call_active<R: Request + 'static>(&self, version: i16, request: R) -> R::Response {
        self.call((self.active_id(), CONTROLLER_PORT), version, request)
    }

    /// With one partition, through the first of `replicas`, which leads it.
    pub fn try_to_create(&self, name: &str, replicas: &[i32]) -> CreatableTopicResult {
        let request = CreateTopicsRequest {
            topics: vec![CreatableTopic {
                name: name.into(),
                num_partitions: -1,
                replication_factor: -1,
                assignments: vec![CreatableReplicaAssignment {
                    partition_index: 0,
                    broker_ids: replicas.into(),
                }],
                ..Default::default()
            }],
            timeout_ms: 10_000,
            validate_only: false,
        };
        (self.call((replicas[0], BROKER_PORT), 7, request).topics).remove(0)
    }

    #[track_caller]
    pub fn create(&self, name: &str, replicas: &[i32]) {
        let result = self.try_to_create(name, replicas);
        assert_eq!(result.error_code, ErrorCode::NONE, "{result:?}");
        self.scheduler.advance(50);
    }

    /// With `acks=all`. Returns the offset.
    pub fn write(&self, id: i32, topic: &str) -> Result<i64, ErrorCode> {
        let batch = batch_of(BatchBuilder::new(self.scheduler.now()), &["value"]);
        let request = produce_request(None, (topic, 0), batch.to_bytes());
        let response = self.call((id, BROKER_PORT), 9, request);
        let result = &response.responses[0].partition_responses[0];
        unless_error(result.error_code, result.base_offset.0)
    }

    /// Whether its broker and its controller both do.
    pub fn knows(&self, id: i32, topic: &str) -> bool {
        let mut nodes = self[id].broker().into_iter().chain(self[id].controller());
        self[id].is_ready() && nodes.all(|it| it.metadata().topic(topic).is_some())
    }

    pub fn leader_seen_by(&self, id: i32, topic: &str) -> Option<i32> {
        Some(self[id].broker()?.metadata().topic(topic)?.partitions[0].leader)
    }
}

impl Index<i32> for Nodes {
    type Output = Rc<Host>;

    fn index(&self, id: i32) -> &Rc<Host> {
        &self.hosts[&id]
    }
}

impl Drop for Nodes {
    fn drop(&mut self) {
        self.hosts.values().for_each(|it| it.kill());
        self.scheduler.clear();
    }
}
