//! JoinGroup: who is let in, and whether that takes a rebalance.

use super::{Classic, Details, Member, State};
use crate::coordinator::group::state::{Group, Membership};
use crate::coordinator::group::step::Step;
use crate::coordinator::group::{GroupCoordinator, GroupRequest};
use crate::protocol::messages::join_group::{
    ID_REQUIRED_SINCE, JoinGroupRequest, JoinGroupResponse,
};
use crate::types::{ApiResult, ErrorCode, Handle, Reply, Text, Timestamp};

type Join = GroupRequest<JoinGroupRequest>;

/// A client that gave up on its first join never learns its id, so nothing else would remove it.
const NEW_MEMBER_TIMEOUT_MS: i64 = 5 * 60_000;
const SKIP_ASSIGNMENT_SINCE: i16 = 9;

impl Handle<GroupRequest<JoinGroupRequest>> for GroupCoordinator {
    type Output = JoinGroupResponse;

    fn handle(&mut self, join: Join, reply: Reply<JoinGroupResponse>, now: Timestamp) {
        let request = &join.request;
        self.answer_later(&request.group_id, reply, now, |group, step, reply| {
            let outcome = match group.open_to(request, step) {
                Ok(Some(classic)) => return classic.join(&join, reply, step),
                Ok(None) => {
                    group.with_downgrade(step, |it, step| it.consumer(step)?.join(&join, step))
                }
                Err(refusal) => Err(refusal),
            };
            if let Err(refusal) = &outcome {
                step.tell(
                    "group.refused",
                    format_args!("refused {}: {refusal}", join.client),
                );
            }
            step.reply(reply, outcome);
        });
    }
}

impl Group {
    /// Checks a join, and makes an empty KIP-848 or streams group a classic one. `None` for a KIP-848
    /// group that has members.
    fn open_to(
        &mut self,
        request: &JoinGroupRequest,
        step: &mut Step,
    ) -> ApiResult<Option<&mut Classic>> {
        let config = step.config;
        let (min, max) = (
            config.group_min_session_timeout_ms,
            config.group_max_session_timeout_ms,
        );
        if !(min..=max).contains(&request.session_timeout_ms) {
            return Err(ErrorCode::INVALID_SESSION_TIMEOUT.because(format!(
                "its session timeout of {} ms is not between group.min.session.timeout.ms ({min}) \
                 and group.max.session.timeout.ms ({max})",
                request.session_timeout_ms
            )));
        }
        if self.is_vacant() && !request.member_id.is_empty() {
            return Err(ErrorCode::UNKNOWN_MEMBER_ID.because("the group does not exist"));
        }
        self.check_admitted(step)?;
        let yields = match &self.membership {
            Membership::Classic(_) | Membership::Share(_) => false,
            Membership::Consumer(consumer) if consumer.has_members() => return Ok(None),
            Membership::Consumer(_) | Membership::Streams(_) => !self.has_members(),
        };
        if yields {
            Classic::default().check_join(request, step)?;
            self.dissolve(step);
        }
        let (_, group_type) = self.membership.group_type();
        let Membership::Classic(classic) = &mut self.membership else {
            return Err(ErrorCode::INCONSISTENT_GROUP_PROTOCOL
                .because(format!("the id belongs to a {group_type} group")));
        };
        classic.check_join(request, step)?;
        Ok(Some(classic))
    }
}

impl Classic {
    fn check_join(&self, request: &JoinGroupRequest, step: &Step) -> ApiResult<()> {
        let (member_id, instance_id) = (&request.member_id, &request.group_instance_id);
        let members = &self.members;
        let replaced = instance_id.as_ref().and_then(|id| members.owner_of(id));
        // What it said before does not count against it.
        let own = members.all().get(replaced.unwrap_or(member_id));
        let other_count = members.all().len() - usize::from(own.is_some());

        let max = step.config.group_max_size;
        let is_joining = own.is_some_and(|it| it.joining.is_some());
        let is_full = match self.state {
            State::PreparingRebalance => {
                members.joining_count() - usize::from(is_joining) >= max as usize
            }
            _ => own.is_none() && other_count >= max as usize,
        };
        if is_full {
            let reason = format!("the group has reached group.max.size ({max})");
            return Err(ErrorCode::GROUP_MAX_SIZE_REACHED.because(reason));
        }

        // The leader gets everyone's metadata in one reply, and the log stores it in one record.
        let others_bytes =
            members.metadata_bytes() - own.map_or(0, |it| it.details().metadata_bytes());
        let own_bytes: usize = request.protocols.iter().map(|it| it.metadata.len()).sum();
        if others_bytes + own_bytes > step.config.socket_request_max_bytes as usize {
            return Err(ErrorCode::GROUP_MAX_SIZE_REACHED
                .because("the members' metadata together would exceed socket.request.max.bytes"));
        }

        let supported = own
            .map(|it| it.details().protocol_names())
            .unwrap_or_default();
        let is_shared = |name: &Text| {
            members.supporter_count(name) - usize::from(supported.contains(name)) == other_count
        };
        if request.protocol_type.is_empty()
            || (self.has_members() && request.protocol_type != self.protocol_type)
            || !request.protocols.iter().any(|own| is_shared(&own.name))
        {
            return Err(ErrorCode::INCONSISTENT_GROUP_PROTOCOL
                .because("it offers no protocol (assignor) that all members support"));
        }

        let is_promised = instance_id.is_none() && self.promised_ids.contains(member_id);
        if !member_id.is_empty() && !is_promised {
            self.check_member(member_id, instance_id)?;
        }
        Ok(())
    }

    fn join(&mut self, join: &Join, reply: Reply<JoinGroupResponse>, step: &mut Step) {
        if !self.is_stored {
            self.store(step);
        }
        let request = &join.request;
        if self.promised_ids.remove(&request.member_id) {
            return self.add(request.member_id.clone(), join, reply, step);
        }
        if !request.member_id.is_empty() {
            return self.rejoin(join, reply, step);
        }
        let instance_id = request.group_instance_id.as_ref();
        let member_id = new_member_id(instance_id.unwrap_or(&join.client.id), step.rng);
        match instance_id.map(|id| self.members.owner_of(id).cloned()) {
            Some(Some(old_id)) => self.replace(&old_id, member_id, join, reply, step),
            None if join.version >= ID_REQUIRED_SINCE => {
                let lapses_at = step.now + i64::from(request.session_timeout_ms);
                self.promised_ids.insert(member_id.clone(), lapses_at);
                let response = JoinGroupResponse {
                    error_code: ErrorCode::MEMBER_ID_REQUIRED,
                    member_id,
                    ..Default::default()
                };
                step.reply(reply, Ok(response));
            }
            _ => self.add(member_id, join, reply, step),
        }
    }

    fn add(&mut self, id: Text, join: &Join, reply: Reply<JoinGroupResponse>, step: &mut Step) {
        let mut member = Member::new(details_of(join));
        (member.is_new, member.joining) = (true, Some(reply));
        member.expires_at = step.now + NEW_MEMBER_TIMEOUT_MS;
        let client = &join.client;
        step.tell("group.joined", format_args!("{id} joined ({client})"));
        self.protocol_type = join.request.protocol_type.clone();
        self.leader.get_or_insert_with(|| id.clone());
        self.members.insert(id.clone(), member);
        self.wait_for_more_members(step);
        self.rebalance(format_args!("{id} joined"), step);
    }

    fn rejoin(&mut self, join: &Join, reply: Reply<JoinGroupResponse>, step: &mut Step) {
        let (request, member_id) = (&join.request, &join.request.member_id);
        let is_leader = self.leader.as_ref() == Some(member_id);
        let Some(member) = self.members.all().get(member_id) else {
            return step.reply(reply, Err(ErrorCode::UNKNOWN_MEMBER_ID.into()));
        };
        // Such a member lost its reply. A stable group's leader rejoins to assign afresh.
        if member.details().protocols == request.protocols
            && (self.state == State::CompletingRebalance
                || (self.state == State::Stable && !is_leader))
        {
            self.keep_alive(member_id, step.now);
            return step.reply(reply, Ok(self.join_response(member_id)));
        }
        self.members.set_details(member_id, details_of(join));
        self.members.edit(member_id, |member| {
            member.refuse_waiting(ErrorCode::REBALANCE_IN_PROGRESS, step);
            member.joining = Some(reply);
        });
        match request.reason.as_deref().unwrap_or_default() {
            "" => self.rebalance(format_args!("{member_id} joined again"), step),
            reason => self.rebalance(format_args!("{member_id} joined again: {reason}"), step),
        }
    }

    /// A static member has restarted. It takes its place back, if possible without a rebalance.
    fn replace(
        &mut self,
        old_id: &Text,
        new_id: Text,
        join: &Join,
        reply: Reply<JoinGroupResponse>,
        step: &mut Step,
    ) {
        self.members.set_details(old_id, details_of(join));
        let mut member = self.members.remove(old_id).unwrap_or_default();
        member.refuse_waiting(ErrorCode::FENCED_INSTANCE_ID, step);
        member.keep_alive(step.now);
        member.is_new = false;
        self.members.insert(new_id.clone(), member);
        let was_leader = self.leader.as_ref() == Some(old_id);
        if was_leader {
            self.leader = Some(new_id.clone());
        }
        let what = format_args!("{new_id} took over from {old_id}, whose instance id it has");
        step.tell("group.joined", what);

        if self.state != State::Stable || self.choose_protocol() != self.protocol {
            self.members.edit(&new_id, |it| it.joining = Some(reply));
            return self.rebalance(format_args!("{new_id} restarted"), step);
        }
        self.subscribed_topics = self.read_subscriptions();
        self.store(step);
        let mut response = self.join_response(&new_id);
        if was_leader && join.version >= SKIP_ASSIGNMENT_SINCE {
            response.skip_assignment = true;
        } else if was_leader {
            // An older client is kept from assigning by not being told that it leads.
            response.leader = old_id.clone();
            response.members.clear();
        }
        step.reply(reply, Ok(response));
    }
}

fn details_of(join: &Join) -> Details {
    let request = &join.request;
    Details {
        instance_id: request.group_instance_id.clone(),
        client_id: join.client.id.clone(),
        client_host: join.client_host(),
        session_timeout_ms: request.session_timeout_ms,
        rebalance_timeout_ms: match request.rebalance_timeout_ms {
            ..0 => request.session_timeout_ms,
            given => given,
        },
        protocols: request.protocols.clone(),
    }
}

/// `prefix`, cut short enough for the wire, and a random UUID.
fn new_member_id(prefix: &str, rng: &mut fastrand::Rng) -> Text {
    let (a, b, c, d) = (rng.u32(..), rng.u16(..), rng.u16(..), rng.u16(..));
    let e = rng.u64(..1 << 48);
    format!("{prefix:.4096}-{a:08x}-{b:04x}-{c:04x}-{d:04x}-{e:012x}").into()
}
