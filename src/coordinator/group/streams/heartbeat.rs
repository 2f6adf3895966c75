//! StreamsGroupHeartbeat, by which members join, report, get tasks and leave.

use std::collections::BTreeMap;

use super::Streams;
use super::assignor::{self, Worker};
use super::tasks::{ROLES, Role, TaskId, Tasks, listed, tasks_of};
use super::topology::{Configured, configure, invalid};
use crate::coordinator::group::modern::{AWAY, JOINING, LEAVING, check_heartbeat};
use crate::coordinator::group::records::Record;
use crate::coordinator::group::state::{Group, Membership};
use crate::coordinator::group::step::Step;
use crate::coordinator::group::values::StreamsMemberValue;
use crate::coordinator::group::{GroupCoordinator, GroupRequest};
use crate::protocol::messages::create_topics::CreatableTopic;
use crate::protocol::messages::streams_group_heartbeat::*;
use crate::types::{ApiResult, ErrorCode, Handle, Reply, Text, Timestamp};

/// Kafka's defaults. Members report their offsets this often, and nothing here depends on the lag.
const TASK_OFFSET_INTERVAL_MS: i32 = 60_000;
const ACCEPTABLE_RECOVERY_LAG: i64 = 10_000;

type Beat = GroupRequest<StreamsGroupHeartbeatRequest>;

#[derive(Debug, Default, serde::Serialize)]
pub struct StreamsHeartbeat {
    pub response: StreamsGroupHeartbeatResponse,
    /// For the handler to create, if the member may.
    pub missing_topics: Vec<CreatableTopic>,
}

impl Handle<GroupRequest<StreamsGroupHeartbeatRequest>> for GroupCoordinator {
    type Output = StreamsHeartbeat;

    fn handle(&mut self, beat: Beat, reply: Reply<StreamsHeartbeat>, now: Timestamp) {
        let request = &beat.request;
        if let Err(refusal) = check(request) {
            return reply.send(Err(refusal));
        }
        self.answer(&request.group_id, reply, now, |group, step| {
            if let Some(topology) = &request.topology {
                group.take_topology(topology.clone().sorted(), step)?;
            }
            let streams = group.streams(step)?;
            let mut answer = StreamsHeartbeat::default();
            if let LEAVING | AWAY = request.member_epoch {
                streams.identify(&request.member_id, &request.instance_id, step)?;
                streams.take_stop_request(request, step);
                streams.leave(
                    (&request.member_id, &request.instance_id),
                    request.member_epoch,
                    step,
                )?;
                answer.response.member_epoch = request.member_epoch;
            } else {
                answer = streams.heartbeat(&beat, step)?;
            }
            answer.response.member_id = request.member_id.clone();
            Ok(answer)
        });
    }
}

fn check(request: &StreamsGroupHeartbeatRequest) -> ApiResult<()> {
    let (epoch, is_joining) = (request.member_epoch, request.member_epoch == JOINING);
    let lists = [
        &request.active_tasks,
        &request.standby_tasks,
        &request.warmup_tasks,
    ];
    let subtopologies = || request.topology.iter().flat_map(|it| &it.subtopologies);
    let ids = [
        ("member id", Some(&request.member_id)),
        ("group id", Some(&request.group_id)),
        ("rack", request.rack_id.as_ref()),
    ];
    let faults = [
        (
            request
                .instance_id
                .as_ref()
                .is_some_and(|it| it.trim().is_empty()),
            "the instance id is blank",
        ),
        (
            is_joining && request.rebalance_timeout_ms == -1,
            "a join needs a rebalance timeout",
        ),
        (
            is_joining
                && !lists
                    .iter()
                    .all(|it| it.as_ref().is_some_and(Vec::is_empty)),
            "a join needs empty lists of tasks",
        ),
        (
            is_joining != request.topology.is_some(),
            "a join needs a topology, and no other heartbeat may have one",
        ),
        (
            epoch == AWAY && request.instance_id.is_none(),
            "only a static member can step away",
        ),
        (epoch < AWAY, "there is no such member epoch"),
        (
            lists.iter().any(|it| it.is_some() != lists[0].is_some()),
            "give all three lists of tasks, or none",
        ),
        (
            subtopologies().any(|it| !it.source_topic_regex.is_empty()),
            "a source topic cannot be a regular expression",
        ),
    ];
    check_heartbeat(ids, &faults)?;
    let mut changelogs = subtopologies().flat_map(|it| &it.state_changelog_topics);
    match changelogs.find(|it| it.partitions != 0) {
        Some(it) => Err(invalid(format!(
            "the changelog {} gets its size from its tasks",
            it.name
        ))),
        None => Ok(()),
    }
}

impl Group {
    pub fn streams(&mut self, step: &Step) -> ApiResult<&mut Streams> {
        self.check_exists(step)?;
        match &mut self.membership {
            Membership::Streams(streams) => Ok(streams),
            other => Err(other.wrong_type(step)),
        }
    }

    /// Makes a classic group that has no members a streams group. As in Kafka, the topology then stays.
    fn take_topology(&mut self, topology: Topology, step: &mut Step) -> ApiResult<()> {
        match &self.membership {
            Membership::Classic(classic) if !classic.has_members() => self.check_admitted(step)?,
            Membership::Streams(it)
                if it.own.topology.epoch <= topology.epoch && it.own.topology != topology =>
            {
                let reason = "the topology differs from the group's; delete the group to change it";
                return Err(ErrorCode::INVALID_REQUEST.because(reason));
            }
            _ => return Ok(()),
        }
        configure(&topology, step.image)?;
        if !self.is_vacant() {
            self.dissolve(step);
        }
        step.write(Record::StreamsTopology(Some(topology.clone())));
        let mut streams = Streams::default();
        streams.own.topology = topology;
        self.membership = Membership::Streams(streams.into());
        Ok(())
    }
}

impl Streams {
    fn heartbeat(&mut self, beat: &Beat, step: &mut Step) -> ApiResult<StreamsHeartbeat> {
        let (request, id) = (&beat.request, &beat.request.member_id);
        let (is_joining, settings) = (
            request.member_epoch == JOINING,
            step.image.group_config(step.group_id),
        );
        let owned = owned_tasks(request);
        if !is_joining {
            let member = self.identify(id, &request.instance_id, step)?;
            (member.current).check_epoch(request.member_epoch, owned.as_ref())?;
        }
        // Before anything changes, since this can still fail.
        let configured = match self.own.configured.is_none() || self.has_news_of_topics(step) {
            true => Some(
                configure(&self.own.topology, step.image)
                    .inspect_err(|_| self.own.configured = None)?,
            ),
            false => None,
        };
        let mut reason = configured.and_then(|it| self.take_configured(it));
        self.check_tasks(owned.iter().flatten().map(|it| &it.1))
            .inspect_err(|_| self.own.configured = None)?;
        if is_joining {
            let max_size = step.config.group_streams_max_size;
            let room = self.make_room((id, &request.instance_id), max_size, |_| false, step);
            room.inspect_err(|_| self.own.configured = None)?;
        }
        if !self.has_members() && settings.initial_rebalance_delay_ms > 0 {
            self.own.delayed_until = Some(step.now + settings.initial_rebalance_delay_ms.into());
        }
        let old_endpoint = self
            .members
            .all()
            .get(id)
            .and_then(|it| it.details.user_endpoint.clone());
        reason = self.update_member(beat, step).or(reason);
        let basis = (self.problem().is_none(), settings.num_standby_replicas);
        if std::mem::replace(&mut self.own.basis, basis) != basis {
            reason.get_or_insert("its topics or settings changed".into());
        }
        reason.inspect(|it| self.raise_epoch(format_args!("{it}"), step));
        self.own.delayed_until.take_if(|it| *it <= step.now);
        let is_deferred = self.own.delayed_until.is_some() || self.may_defer_assignment(id);
        if self.epoch > self.target_epoch && !is_deferred {
            self.assign(step);
        }
        let has_changed = self.advance(id, owned.as_ref(), step);
        self.keep_alive(id, &settings, step.now);
        self.take_stop_request(request, step);
        self.take_offsets(request);

        let member = &self.members.all()[id];
        let endpoint = &member.details.user_endpoint;
        if *endpoint != old_endpoint || has_changed && endpoint.is_some() {
            self.own.endpoints_epoch = self.own.endpoints_epoch.wrapping_add(1);
        }
        let tasks = (is_joining || has_changed).then(|| listed(member.current.assigned.keys()));
        let [active_tasks, standby_tasks, warmup_tasks] =
            tasks.map(|it| it.map(Some)).unwrap_or_default();
        let lacks_endpoints = request.endpoint_information_epoch != self.own.endpoints_epoch;
        let response = StreamsGroupHeartbeatResponse {
            member_epoch: member.current.epoch,
            heartbeat_interval_ms: settings.streams_heartbeat_interval_ms,
            task_offset_interval_ms: TASK_OFFSET_INTERVAL_MS,
            acceptable_recovery_lag: ACCEPTABLE_RECOVERY_LAG,
            status: Some(self.statuses(member.details.topology_epoch)),
            active_tasks,
            standby_tasks,
            warmup_tasks,
            endpoint_information_epoch: self.own.endpoints_epoch,
            partitions_by_user_endpoint: lacks_endpoints.then(|| self.endpoints(step)),
            ..Default::default()
        };
        let missing_topics = self
            .own
            .configured
            .iter()
            .flat_map(|it| it.missing.clone())
            .collect();
        Ok(StreamsHeartbeat {
            response,
            missing_topics,
        })
    }

    fn problem(&self) -> Option<&Status> {
        self.own.configured.as_ref()?.problem.as_ref()
    }

    /// Each with the number of its standby copies. There are none while topics are missing.
    fn tasks(&self) -> BTreeMap<TaskId, usize> {
        let mut tasks = BTreeMap::new();
        if let Some(ready) = self
            .own
            .configured
            .as_ref()
            .filter(|it| it.problem.is_none())
        {
            for it in &self.own.topology.subtopologies {
                let copies = if it.state_changelog_topics.is_empty() {
                    0
                } else {
                    self.own.basis.1 as usize
                };
                let partitions = 0..it.task_count(&ready.counts).unwrap_or(0);
                tasks.extend(partitions.map(|index| ((it.subtopology_id.clone(), index), copies)));
            }
        }
        tasks
    }

    /// Returns why the group needs another target, if it does.
    fn take_configured(&mut self, configured: Configured) -> Option<String> {
        let old = self.own.configured.replace(configured);
        let active = self
            .target
            .values()
            .flatten()
            .filter(|it| it.0 == Role::Active);
        let is_assigned = self.epoch > self.target_epoch || active.count() == self.tasks().len();
        (old.is_some() && old != self.own.configured || !is_assigned)
            .then(|| "its topics changed".into())
    }

    fn check_tasks<'a>(&self, mut tasks: impl Iterator<Item = &'a TaskId>) -> ApiResult<()> {
        let Some(ready) = self
            .own
            .configured
            .as_ref()
            .filter(|it| it.problem.is_none())
        else {
            return Ok(());
        };
        let count = |id| self.own.topology.subtopology(id)?.task_count(&ready.counts);
        match tasks.find(|(id, index)| !(0..count(id).unwrap_or(0)).contains(index)) {
            Some((id, index)) => Err(ErrorCode::INVALID_REQUEST
                .because(format!("the topology has no task {id}_{index}"))),
            None => Ok(()),
        }
    }

    /// A field that a heartbeat leaves out is unchanged. Returns why the group needs another target.
    fn update_member(&mut self, beat: &Beat, step: &mut Step) -> Option<String> {
        let (request, id) = (&beat.request, &beat.request.member_id);
        let known = self.members.all().get(id).map(|it| &it.details);
        let old = known.cloned().unwrap_or_default();
        let kept_endpoint = old
            .user_endpoint
            .filter(|_| request.member_epoch != JOINING);
        let mut details = StreamsMemberValue {
            instance_id: request.instance_id.clone().or(old.instance_id),
            rack_id: request.rack_id.clone().or(old.rack_id),
            client_id: beat.client.id.clone(),
            client_host: beat.client_host(),
            rebalance_timeout_ms: Some(request.rebalance_timeout_ms)
                .filter(|it| *it != -1)
                .unwrap_or(old.rebalance_timeout_ms),
            topology_epoch: request
                .topology
                .as_ref()
                .map_or(old.topology_epoch, |it| it.epoch),
            process_id: request.process_id.clone().unwrap_or(old.process_id),
            user_endpoint: request.user_endpoint.clone().or(kept_endpoint),
            client_tags: request.client_tags.clone().unwrap_or(old.client_tags),
        };
        details.client_tags.sort_by(|a, b| a.key.cmp(&b.key));
        // A static member that restarts with another address or client id keeps its tasks.
        let place = |it: &StreamsMemberValue| {
            (
                it.topology_epoch,
                it.rack_id.clone(),
                it.client_tags.clone(),
                it.process_id.clone(),
            )
        };
        let reason = match known {
            Some(old) if *old == details => return None,
            Some(old) if request.instance_id.is_some() && place(old) == place(&details) => None,
            Some(_) => Some(format!("{id} has changed")),
            None => {
                step.tell(
                    "group.joined",
                    format_args!("{id} joined ({})", beat.client),
                );
                Some(format!("{id} joined"))
            }
        };
        self.set_details(id, details, step);
        reason
    }

    fn assign(&mut self, step: &mut Step) {
        let (nothing, members) = (Tasks::new(), self.members.all());
        let workers = Vec::from_iter(members.iter().map(|(id, member)| Worker {
            process_id: &member.details.process_id,
            old: self.target.get(id).unwrap_or(&nothing),
        }));
        let target = members
            .keys()
            .cloned()
            .zip(assignor::assign(&self.tasks(), &workers))
            .collect();
        self.set_target(target, step);
    }

    fn take_stop_request(&mut self, request: &StreamsGroupHeartbeatRequest, step: &Step) {
        if request.shutdown_application && self.own.stopped_by.is_none() {
            let id = self.own.stopped_by.insert(request.member_id.clone());
            step.tell(
                "group.stopping",
                format_args!("{id} asks all members to stop"),
            );
        }
    }

    fn take_offsets(&mut self, request: &StreamsGroupHeartbeatRequest) {
        for (index, reported) in [&request.task_offsets, &request.task_end_offsets]
            .into_iter()
            .enumerate()
        {
            if let Some(reported) = reported {
                self.own
                    .offsets
                    .retain(|id, _| self.members.all().contains_key(id));
                self.own
                    .offsets
                    .entry(request.member_id.clone())
                    .or_default()[index] = reported.clone();
            }
        }
    }

    fn statuses(&self, topology_epoch: i32) -> Vec<Status> {
        let status = |status_code, detail: String| Status {
            status_code,
            status_detail: Text::from(detail),
        };
        let own = &self.own;
        let stale = (topology_epoch < own.topology.epoch).then(|| {
            status(
                STALE_TOPOLOGY,
                format!("the group's topology is at epoch {}", own.topology.epoch),
            )
        });
        let delayed = own.delayed_until.map(|_| {
            status(
                ASSIGNMENT_DELAYED,
                "the group waits for more members".into(),
            )
        });
        let stopped = (own.stopped_by.as_ref()).map(|id| {
            status(
                SHUTDOWN_APPLICATION,
                format!("member {id} has asked all to stop"),
            )
        });
        [stale, delayed, self.problem().cloned(), stopped]
            .into_iter()
            .flatten()
            .collect()
    }
}

fn owned_tasks(request: &StreamsGroupHeartbeatRequest) -> Option<Tasks> {
    let mut owned = Tasks::new();
    for (role, list) in ROLES.into_iter().zip([
        &request.active_tasks,
        &request.standby_tasks,
        &request.warmup_tasks,
    ]) {
        owned.extend(
            list.as_ref()?
                .iter()
                .flat_map(|it| tasks_of(role, &it.subtopology_id, &it.partitions)),
        );
    }
    Some(owned)
}
