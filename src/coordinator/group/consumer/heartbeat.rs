//! ConsumerGroupHeartbeat, by which members join, report, get partitions and leave.

use std::cmp::Ordering;

use super::member::{Current, Member, Progress};
use super::{Consumer, Partitions, by_topic, partitions_of, stored, target};
use crate::config::Config;
use crate::coordinator::group::records::{MemberValue, Record};
use crate::coordinator::group::state::{Group, Membership};
use crate::coordinator::group::step::{Step, not_found};
use crate::coordinator::group::{GroupCoordinator, GroupRequest};
use crate::protocol::messages::consumer_group_heartbeat::{
    Assignment, ConsumerGroupHeartbeatRequest, ConsumerGroupHeartbeatResponse as Response,
    TopicPartitions,
};
use crate::security::Access;
use crate::types::{ApiResult, ErrorCode, Handle, Reply, Text, Timestamp, Uuid};

const JOINING: i32 = 0;
const LEAVING: i32 = -1;
/// A static member that will be back, and keeps its partitions for one session.
const AWAY: i32 = -2;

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
                    return group.consumer(step)?.leave(request, step);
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
    let is_blank = |text: &Text| text.trim().is_empty();
    let (epoch, regex) = (request.member_epoch, &request.subscribed_topic_regex);
    let is_joining = epoch == JOINING;
    let faults = [
        (
            // Version 0 leaves it to the coordinator to name a new member.
            is_blank(&request.member_id) && (version > 0 || epoch > 0 || epoch == LEAVING),
            "the member id is blank",
        ),
        (is_blank(&request.group_id), "the group id is blank"),
        (
            request.instance_id.as_ref().is_some_and(is_blank),
            "the instance id is blank",
        ),
        (
            request.rack_id.as_ref().is_some_and(is_blank),
            "the rack is blank",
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
    if let Some((_, reason)) = faults.into_iter().find(|(is_fault, _)| *is_fault) {
        return Err(ErrorCode::INVALID_REQUEST.because(reason));
    }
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

impl Group {
    fn become_consumer(&mut self, step: &mut Step) -> ApiResult<()> {
        self.check_admitted(step)?;
        let Membership::Classic(classic) = &self.membership else {
            return Ok(());
        };
        if classic.has_members() {
            return Err(not_found(format!(
                "group {} has live classic members; stop them before changing its protocol",
                step.group_id
            )));
        }
        if !self.is_vacant() {
            self.dissolve(step);
        }
        self.membership = Membership::Consumer(Consumer::default());
        Ok(())
    }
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
            self.make_room(&member_id, &request.instance_id, step)?;
        } else {
            let member = self.identify(&member_id, &request.instance_id, step)?;
            check_epoch(request.member_epoch, &member.current, owned.as_ref())?;
        }
        let acls = || step.image.acls.clone();
        let access = Access::of(&beat.principal, &beat.client, step.config, acls);
        self.update_member(&member_id, beat, &access, step);
        self.follow_topics(&access, step);
        if self.epoch > self.target_epoch {
            self.assign(step);
        }
        let has_changed = self.advance(&member_id, owned.as_ref(), step);

        // A client sends every field after an error, when it may have missed an assignment.
        let is_full_request = request.rebalance_timeout_ms != -1
            && owned.is_some()
            && (request.subscribed_topic_names.is_some()
                || request.subscribed_topic_regex.is_some());
        let member = self.members.entry(member_id.clone()).or_default();
        let settings = step.image.group_config(step.group_id);
        member.keep_alive(step.now, settings.session_timeout_ms);
        Ok(Response {
            member_id: Some(member_id),
            member_epoch: member.current.epoch,
            heartbeat_interval_ms: settings.heartbeat_interval_ms,
            assignment: (has_changed || is_full_request).then(|| assignment_of(&member.current)),
            ..Default::default()
        })
    }

    /// Checks that a member may join, and hands it what its instance had before.
    fn make_room(
        &mut self,
        id: &Text,
        instance_id: &Option<Text>,
        step: &mut Step,
    ) -> ApiResult<()> {
        let Some((instance_id, (old_id, old))) =
            (instance_id.as_ref()).and_then(|instance| Some((instance, self.owner_of(instance)?)))
        else {
            let max = step.config.group_consumer_max_size;
            if self.members.len() >= max as usize && !self.members.contains_key(id) {
                return Err(ErrorCode::GROUP_MAX_SIZE_REACHED.because(format!(
                    "the group has reached group.consumer.max.size ({max})"
                )));
            }
            return Ok(());
        };
        if old.current.epoch != AWAY {
            return match old_id == id {
                true => Ok(()),
                false => Err(ErrorCode::UNRELEASED_INSTANCE_ID.because(format!(
                    "{id} cannot take instance id {instance_id} until {old_id} leaves"
                ))),
            };
        }
        let old_id = old_id.clone();
        let (mut member, target) = self.forget(&old_id, step);
        if self.members.contains_key(id) {
            self.remove(id, "is removed: it returns as another instance", step);
        }
        (member.current.epoch, member.current.previous_epoch) = (JOINING, JOINING);
        step.write(Record::Member(id.clone(), Some(member.details.clone())));
        step.write(stored::target(id, &target));
        step.write(stored::current(id, &member.current));
        self.members.insert(id.clone(), member);
        self.target.insert(id.clone(), target);
        let what = format_args!("{id} took over from {old_id} as instance {instance_id}");
        step.tell("group.joined", what);
        Ok(())
    }

    /// A field that a heartbeat leaves out is unchanged.
    fn update_member(
        &mut self,
        id: &Text,
        beat: &GroupRequest<Request>,
        access: &Access,
        step: &mut Step,
    ) {
        let old = self.members.get(id).map(|member| &member.details);
        let details = updated(old.cloned().unwrap_or_default(), beat);
        if old == Some(&details) {
            return;
        }
        let reason = match old {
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
        if old.is_none() {
            let client = &beat.client;
            step.tell("group.joined", format_args!("{id} joined ({client})"));
        }
        step.write(Record::Member(id.clone(), Some(details.clone())));
        self.members.entry(id.clone()).or_default().details = details;
        if let Some(reason) = reason {
            self.drop_unused_matches(step);
            let regex = self.members[id].regex().cloned();
            if let Some(regex) = regex.filter(|regex| !self.matches.contains_key(regex)) {
                self.resolve(regex, access, step);
            }
            self.raise_epoch(format_args!("{id} {reason}"), step);
        }
    }

    /// Says whether the member's partitions changed.
    fn advance(&mut self, id: &Text, owned: Option<&Partitions>, step: &mut Step) -> bool {
        let is_held_by_another = |partition: &_| {
            let mut others = self.members.iter().filter(|(other, _)| *other != id);
            others.any(|(_, member)| member.current.held_since(partition).is_some())
        };
        let no_target = Partitions::new();
        let target = self.target.get(id).unwrap_or(&no_target);
        let current = &self.members[id].current;
        let Some(next) = current.advance(self.target_epoch, target, owned, is_held_by_another)
        else {
            return false;
        };
        let has_changed = !next.assigned.keys().eq(current.assigned.keys());
        let (epoch, count) = (next.epoch, next.assigned.len());
        let outlook = match next.progress {
            Progress::Stable => String::new(),
            Progress::Revoking => format!(", and must give up {}", next.revoking.len()),
            Progress::Waiting => format!(", and waits for {}", target.len() - count),
        };
        let what = format_args!("{id} has {count} partition(s) at epoch {epoch}{outlook}");
        step.tell("group.assigned", what);
        step.write(stored::current(id, &next));
        let member = self.members.entry(id.clone()).or_default();
        (member.current, member.revoke_by) = (next, None);
        has_changed
    }

    fn leave(&mut self, request: &Request, step: &mut Step) -> ApiResult<Response> {
        let member_id = &request.member_id;
        self.identify(member_id, &request.instance_id, step)?;
        match self.members.get_mut(member_id) {
            Some(member) if request.member_epoch == AWAY => {
                member.step_away();
                step.write(stored::current(member_id, &member.current));
                let what = format_args!("{member_id} is away; its partitions wait for one session");
                step.tell("group.left", what);
            }
            _ => self.remove(member_id, "left", step),
        }
        Ok(Response {
            member_id: Some(member_id.clone()),
            member_epoch: request.member_epoch,
            ..Default::default()
        })
    }
}

impl Member {
    fn step_away(&mut self) {
        let current = &mut self.current;
        (current.epoch, current.progress) = (AWAY, Progress::Stable);
        current.revoking.clear();
        // Its successor starts from epoch 0, and may commit for these partitions at once.
        (current.assigned.values_mut()).for_each(|since| *since = JOINING);
        self.revoke_by = None;
    }
}

/// The previous epoch is accepted from a member that may only have lost the last reply.
fn check_epoch(claimed: i32, current: &Current, owned: Option<&Partitions>) -> ApiResult<()> {
    let is_assigned = |partition| current.assigned.contains_key(partition);
    let is_retry = || {
        claimed == current.previous_epoch && owned.is_some_and(|all| all.iter().all(is_assigned))
    };
    let relation = match claimed.cmp(&current.epoch) {
        Ordering::Greater => "greater",
        Ordering::Less if !is_retry() => "smaller",
        _ => return Ok(()),
    };
    Err(ErrorCode::FENCED_MEMBER_EPOCH.because(format!(
        "member epoch {claimed} is {relation} than the coordinator's {}; the member must join again",
        current.epoch
    )))
}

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
        is_classic: false,
    }
}

fn assignment_of(current: &Current) -> Assignment {
    let topics = by_topic(current.assigned.keys()).into_iter();
    let topics = topics.map(|(topic_id, partitions)| TopicPartitions {
        topic_id,
        partitions,
    });
    Assignment {
        topic_partitions: topics.collect(),
    }
}
