//! SyncGroup, Heartbeat and LeaveGroup.

use super::{Classic, Member, State};
use crate::coordinator::group::state::{Group, Membership};
use crate::coordinator::group::step::Step;
use crate::coordinator::group::{GroupCoordinator, GroupRequest};
use crate::protocol::messages::heartbeat::{HeartbeatRequest, HeartbeatResponse};
use crate::protocol::messages::leave_group::{
    LeaveGroupRequest, LeaveGroupResponse, MemberIdentity, MemberResponse,
};
use crate::protocol::messages::sync_group::{SyncGroupRequest, SyncGroupResponse};
use crate::types::{ApiResult, ErrorCode, Handle, Reply, Text, Timestamp, code_of};

impl Group {
    fn classic(&mut self) -> ApiResult<&mut Classic> {
        match &mut self.membership {
            Membership::Classic(classic) => Ok(classic),
            _ => Err(ErrorCode::UNKNOWN_MEMBER_ID.into()),
        }
    }
}

impl Handle<GroupRequest<SyncGroupRequest>> for GroupCoordinator {
    type Output = SyncGroupResponse;

    fn handle(
        &mut self,
        sync: GroupRequest<SyncGroupRequest>,
        reply: Reply<Self::Output>,
        now: Timestamp,
    ) {
        let request = &sync.request;
        self.answer_later(&request.group_id, reply, now, |group, step, reply| {
            if let Membership::Consumer(consumer) = &mut group.membership {
                let outcome = consumer.sync(request, step);
                return step.reply(reply, outcome);
            }
            let classic = group.classic();
            match classic.and_then(|classic| classic.check_sync(request).map(|()| classic)) {
                Ok(classic) => classic.sync(request, reply, step),
                Err(refusal) => step.reply(reply, Err(refusal)),
            }
        });
    }
}

impl Handle<GroupRequest<HeartbeatRequest>> for GroupCoordinator {
    type Output = HeartbeatResponse;

    fn handle(
        &mut self,
        beat: GroupRequest<HeartbeatRequest>,
        reply: Reply<Self::Output>,
        now: Timestamp,
    ) {
        let request = &beat.request;
        self.answer(&request.group_id, reply, now, |group, step| {
            if let Membership::Consumer(consumer) = &mut group.membership {
                return (consumer.classic_heartbeat(request, step))
                    .map(|()| HeartbeatResponse::default());
            }
            let classic = group.classic()?;
            let (member_id, instance_id) = (&request.member_id, &request.group_instance_id);
            classic.check_current(member_id, instance_id, request.generation_id)?;
            classic.keep_alive(member_id, now);
            classic.check_not_preparing()?;
            Ok(HeartbeatResponse::default())
        });
    }
}

/// The request must name its members as version 3 does.
impl Handle<GroupRequest<LeaveGroupRequest>> for GroupCoordinator {
    type Output = LeaveGroupResponse;

    fn handle(
        &mut self,
        ask: GroupRequest<LeaveGroupRequest>,
        reply: Reply<Self::Output>,
        now: Timestamp,
    ) {
        self.answer(&ask.request.group_id, reply, now, |group, step| {
            let members = group.with_downgrade(step, |group, step| {
                let leave = |leaver: &MemberIdentity| {
                    let outcome = match &mut group.membership {
                        Membership::Classic(classic) => classic.leave(leaver, step),
                        Membership::Consumer(consumer) => consumer.expel(leaver, step),
                        _ => Err(ErrorCode::UNKNOWN_MEMBER_ID.into()),
                    };
                    MemberResponse {
                        member_id: leaver.member_id.clone(),
                        group_instance_id: leaver.group_instance_id.clone(),
                        error_code: code_of(&outcome),
                    }
                };
                ask.request.members.iter().map(leave).collect()
            });
            Ok(LeaveGroupResponse {
                members,
                ..Default::default()
            })
        });
    }
}

impl Classic {
    fn check_not_preparing(&self) -> ApiResult<()> {
        match self.state {
            State::PreparingRebalance => Err(ErrorCode::REBALANCE_IN_PROGRESS.into()),
            _ => Ok(()),
        }
    }

    fn check_sync(&self, request: &SyncGroupRequest) -> ApiResult<()> {
        let (member_id, instance_id) = (&request.member_id, &request.group_instance_id);
        self.check_current(member_id, instance_id, request.generation_id)?;
        let differs = |claimed: &Option<Text>, own| claimed.is_some() && claimed.as_ref() != own;
        if differs(&request.protocol_type, Some(&self.protocol_type))
            || differs(&request.protocol_name, self.protocol.as_ref())
        {
            return Err(ErrorCode::INCONSISTENT_GROUP_PROTOCOL.into());
        }
        self.check_not_preparing()
    }

    fn sync(
        &mut self,
        request: &SyncGroupRequest,
        reply: Reply<SyncGroupResponse>,
        step: &mut Step,
    ) {
        self.members.edit(&request.member_id, |member| {
            member.refuse_waiting(ErrorCode::REBALANCE_IN_PROGRESS, step);
            (member.owes_sync, member.syncing) = (false, Some(reply));
        });
        let is_leader = self.leader.as_ref() == Some(&request.member_id);
        let assigns = self.state == State::CompletingRebalance && is_leader;
        if assigns {
            self.take_assignment(request, step);
        }
        let mut answer = |member: &mut Member| {
            if let Some(reply) = member.syncing.take() {
                member.keep_alive(step.now);
                let response = SyncGroupResponse {
                    protocol_type: Some(self.protocol_type.clone()),
                    protocol_name: self.protocol.clone(),
                    assignment: member.assignment.clone(),
                    ..Default::default()
                };
                step.reply(reply, Ok(response));
            }
        };
        if assigns {
            self.members.edit_all(|_, member| answer(member));
        } else if self.state == State::Stable {
            self.members.edit(&request.member_id, answer);
        }
    }

    fn take_assignment(&mut self, request: &SyncGroupRequest, step: &mut Step) {
        for given in &request.assignments {
            (self.members).edit(&given.member_id, |it| {
                it.assignment = given.assignment.clone()
            });
        }
        self.state = State::Stable;
        self.store(step);
        let (generation, protocol) = (self.generation, self.protocol.clone().unwrap_or_default());
        let what = format_args!("generation {generation} is stable, assigned by {protocol}");
        step.tell("group.stable", what);
    }

    fn leave(&mut self, leaver: &MemberIdentity, step: &mut Step) -> ApiResult<()> {
        if self.promised_ids.remove(&leaver.member_id) {
            match self.state {
                State::Stable | State::CompletingRebalance => {
                    self.rebalance(format_args!("{} left", leaver.member_id), step);
                }
                _ => self.end_join_phase_if_all_joined(step),
            }
            return Ok(());
        }
        let instance_id = &leaver.group_instance_id;
        // An admin tool names only the instance.
        let owner = instance_id
            .as_ref()
            .and_then(|id| self.members.owner_of(id));
        let owner = owner.filter(|_| leaver.member_id.is_empty());
        let member_id = owner.unwrap_or(&leaver.member_id).clone();
        self.check_member(&member_id, instance_id)?;
        match leaver.reason.as_deref().unwrap_or_default() {
            "" => self.remove(&member_id, format_args!("left"), step),
            reason => self.remove(&member_id, format_args!("left: {reason}"), step),
        }
        self.rebalance(format_args!("{member_id} left"), step);
        Ok(())
    }
}
