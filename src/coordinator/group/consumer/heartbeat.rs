//! ConsumerGroupHeartbeat, by which members join, report, get partitions and leave.

use super::{Consumer, target};
use crate::config::Config;
use crate::coordinator::group::modern::partitions::{Partitions, for_heartbeat, partitions_of};
use crate::coordinator::group::modern::{AWAY, JOINING, LEAVING, check_heartbeat, is_blank};
use crate::coordinator::group::step::{Step, not_found};
use crate::coordinator::group::values::{IfClassic, MemberValue};
use crate::coordinator::group::{GroupCoordinator, GroupRequest};
use crate::protocol::messages::consumer_group_heartbeat::{
    ConsumerGroupHeartbeatRequest, ConsumerGroupHeartbeatResponse as Response,
};
use crate::security::Access;
use crate::types::{ApiResult, ErrorCode, Handle, Reply, Text, Timestamp, Uuid};

type Request = ConsumerGroupHeartbeatRequest;

impl Handle<GroupRequest<ConsumerGroupHeartbeatRequest>> for GroupCoordinator {
    type Output = Response;

    fn handle(&mut self, beat: GroupRequest<Request>, reply: Reply<Response>, now: Timestamp) {
        let request = &beat.request;
        if let Err(refusal) = check(request, beat.version, &self.config) {
            return reply.send(Err(refusal));
        }
        self.answer(&request.group_id, reply, now, |group, step| {
            match request.member_epoch {
                LEAVING | AWAY => {
                    group.check_exists(step)?;
                    let (ids, member_epoch) = (
                        (&request.member_id, &request.instance_id),
                        request.member_epoch,
                    );
                    group.with_downgrade(step, |it, step| {
                        it.consumer(step)?.leave(ids, member_epoch, step)
                    })?;
                    return Ok(Response {
                        member_id: Some(request.member_id.clone()),
                        member_epoch,
                        ..Default::default()
                    });
                }
                JOINING => group.become_consumer(step)?,
                _ if group.is_vacant() => {
                    let reason = format!("there is no consumer group {}", step.group_id);
                    return Err(not_found(reason));
                }
                _ => {}
            }
            group.consumer(step)?.heartbeat(&beat, step)
        });
    }
}

fn check(request: &Request, version: i16, config: &Config) -> ApiResult<()> {
    let (epoch, regex) = (request.member_epoch, &request.subscribed_topic_regex);
    let is_joining = epoch == JOINING;
    let faults = [
        (
            // Version 0 leaves it to the coordinator to name a new member.
            is_blank(&request.member_id) && (version > 0 || epoch > 0 || epoch == LEAVING),
            "the member id is blank",
        ),
        (
            is_joining && request.rebalance_timeout_ms == -1,
            "a join needs a rebalance timeout",
        ),
        (
            is_joining && !request.topic_partitions.as_ref().is_some_and(Vec::is_empty),
            "a join needs an empty list of owned partitions",
        ),
        (
            is_joining && request.subscribed_topic_names.is_none() && regex.is_none(),
            "a join needs topic names or a regular expression",
        ),
        (
            epoch == AWAY && request.instance_id.is_none(),
            "only a static member can step away",
        ),
        (epoch < AWAY, "there is no such member epoch"),
    ];
    let ids = [
        ("group id", Some(&request.group_id)),
        ("instance id", request.instance_id.as_ref()),
        ("rack", request.rack_id.as_ref()),
    ];
    check_heartbeat(ids, &faults)?;
    let offered = || (config.group_consumer_assignors.iter()).map(|kind| kind.name());
    if let Some(wanted) = &request.server_assignor
        && offered().all(|name| *name != **wanted)
    {
        return Err(ErrorCode::UNSUPPORTED_ASSIGNOR.because(format!(
            "there is no assignor {wanted}; use one of {}",
            offered().collect::<Vec<_>>().join(", ")
        )));
    }
    (regex.iter()).try_for_each(|regex| target::compile(regex).map(drop))
}

impl Consumer {
    fn heartbeat(&mut self, beat: &GroupRequest<Request>, step: &mut Step) -> ApiResult<Response> {
        let request = &beat.request;
        let owned: Option<Partitions> = request.topic_partitions.as_ref().map(|topics| {
            let topics = topics.iter();
            (topics.flat_map(|topic| partitions_of(topic.topic_id, &topic.partitions))).collect()
        });
        let member_id = match request.member_id.is_empty() {
            true => Uuid::random(step.rng).to_string().into(),
            false => request.member_id.clone(),
        };
        if request.member_epoch == JOINING {
            // A member of the classic protocol cannot say that it is away.
            let (max_size, is_classic) =
                (step.config.group_consumer_max_size, |it: &MemberValue| {
                    it.classic().is_some()
                });
            self.make_room(
                (&member_id, &request.instance_id),
                max_size,
                is_classic,
                step,
            )?;
        } else {
            let member = self.identify(&member_id, &request.instance_id, step)?;
            (member.current).check_epoch(request.member_epoch, owned.as_ref())?;
        }
        let old = self
            .members
            .all()
            .get(&member_id)
            .map(|it| it.details.clone());
        let details = updated(old.unwrap_or_default(), beat);
        let has_changed = self.take_heartbeat(&member_id, details, owned.as_ref(), beat, step);

        // A client sends every field after an error, when it may have missed an assignment.
        let is_full_request = request.rebalance_timeout_ms != -1
            && owned.is_some()
            && (request.subscribed_topic_names.is_some()
                || request.subscribed_topic_regex.is_some());
        let current = &self.members.all()[&member_id].current;
        Ok(Response {
            member_id: Some(member_id),
            member_epoch: current.epoch,
            heartbeat_interval_ms: step.image.group_config(step.group_id).heartbeat_interval_ms,
            assignment: (has_changed || is_full_request)
                .then(|| for_heartbeat(current.assigned.keys())),
            ..Default::default()
        })
    }

    /// For a member that has been let in. Says whether its partitions changed.
    pub(super) fn take_heartbeat<R>(
        &mut self,
        id: &Text,
        details: MemberValue,
        owned: Option<&Partitions>,
        sent: &GroupRequest<R>,
        step: &mut Step,
    ) -> bool {
        let acls = || step.image.acls.clone();
        let access = Access::of(&sent.principal, &sent.client, step.config, acls);
        if !self.members.all().contains_key(id) {
            step.tell(
                "group.joined",
                format_args!("{id} joined ({})", sent.client),
            );
        }
        // A classic member's later heartbeats assign nothing.
        let is_classic = details.classic().is_some();
        self.update_member(id, details, &access, step);
        self.follow_topics(&access, step);
        if self.epoch > self.target_epoch && (is_classic || !self.may_defer_assignment(id)) {
            self.assign(step);
        }
        let has_changed = self.advance(id, owned, step);
        self.keep_alive(id, &step.image.group_config(step.group_id), step.now);
        self.members.set_timers(id, |it| it.answer_by = None);
        has_changed
    }

    fn update_member(&mut self, id: &Text, details: MemberValue, access: &Access, step: &mut Step) {
        let reason = match self.members.all().get(id).map(|member| &member.details) {
            Some(old) if *old == details => return,
            None => Some("joined"),
            Some(old)
                if old.subscribed_topic_names != details.subscribed_topic_names
                    || old.subscribed_topic_regex != details.subscribed_topic_regex =>
            {
                Some("changed its subscription")
            }
            Some(old) if old.server_assignor != details.server_assignor => {
                Some("asks for another assignor")
            }
            Some(_) => None,
        };
        let regex = details.regex().cloned();
        self.set_details(id, details, step);
        if let Some(reason) = reason {
            self.drop_unused_matches(step);
            if let Some(regex) = regex.filter(|regex| !self.own.0.contains_key(regex)) {
                self.resolve(regex, access, step);
            }
            self.raise_epoch(format_args!("{id} {reason}"), step);
        }
    }
}

/// A field that a heartbeat leaves out is unchanged.
fn updated(old: MemberValue, beat: &GroupRequest<Request>) -> MemberValue {
    let request = &beat.request;
    let names = request.subscribed_topic_names.clone().map(|mut names| {
        names.sort();
        names.dedup();
        names
    });
    let regex = request.subscribed_topic_regex.clone();
    MemberValue {
        instance_id: request.instance_id.clone().or(old.instance_id),
        rack_id: request.rack_id.clone().or(old.rack_id),
        client_id: beat.client.id.clone(),
        client_host: beat.client_host(),
        subscribed_topic_names: names.unwrap_or(old.subscribed_topic_names),
        subscribed_topic_regex: regex.or(old.subscribed_topic_regex),
        rebalance_timeout_ms: match request.rebalance_timeout_ms {
            -1 => old.rebalance_timeout_ms,
            given => given,
        },
        server_assignor: request.server_assignor.clone().or(old.server_assignor),
        is_classic: IfClassic(None),
    }
}
