//! JoinGroup, SyncGroup and Heartbeat from a member of a KIP-848 group.
//!
//! Its generation is its member epoch. A join is its heartbeat, which takes it one step towards its
//! target, and whenever another step is due it is told that the group is rebalancing.

use super::subscription::{self, PROTOCOL_TYPE, Subscription, encode_assignment, partitions_in};
use super::{Consumer, ConsumerMember};
use crate::config::MigrationPolicy;
use crate::coordinator::group::GroupRequest;
use crate::coordinator::group::modern::{Progress, Protocol};
use crate::coordinator::group::step::Step;
use crate::coordinator::group::values::{ClassicMetadata, IfClassic, MemberValue};
use crate::protocol::messages::heartbeat::HeartbeatRequest;
use crate::protocol::messages::join_group::{
    ID_REQUIRED_SINCE, JoinGroupRequest, JoinGroupResponse,
};
use crate::protocol::messages::sync_group::{SyncGroupRequest, SyncGroupResponse};
use crate::types::{ApiResult, ErrorCode, Text, Uuid};

impl Consumer {
    pub fn join(
        &mut self,
        join: &GroupRequest<JoinGroupRequest>,
        step: &mut Step,
    ) -> ApiResult<JoinGroupResponse> {
        let (request, max_size) = (&join.request, step.config.group_consumer_max_size);
        let (instance_id, is_new) = (&request.group_instance_id, request.member_id.is_empty());
        let subscription = self.check_protocols(request, step)?;
        let id = match is_new {
            true => Uuid::random(step.rng).to_string().into(),
            false => request.member_id.clone(),
        };
        match instance_id {
            Some(_) if is_new => self.make_room((&id, instance_id), max_size, |_| true, step)?,
            Some(_) => _ = self.identify(&id, instance_id, step)?,
            None => self.check_size(&id, max_size)?,
        }
        if is_new && instance_id.is_none() && join.version >= ID_REQUIRED_SINCE {
            return Ok(JoinGroupResponse {
                error_code: ErrorCode::MEMBER_ID_REQUIRED,
                member_id: id,
                ..Default::default()
            });
        }
        let owned = partitions_in(&subscription.owned_partitions, step.image);
        let rebalance_timeout_ms = match request.rebalance_timeout_ms {
            ..0 => request.session_timeout_ms,
            given => given,
        };
        let details = MemberValue {
            instance_id: instance_id.clone(),
            client_id: join.client.id.clone(),
            client_host: join.client_host(),
            rebalance_timeout_ms,
            ..subscription.into_details(ClassicMetadata {
                session_timeout_ms: request.session_timeout_ms,
                supported_protocols: request.protocols.clone(),
            })
        };
        self.take_heartbeat(&id, details, Some(&owned), join, step);
        let limit = step.now + rebalance_timeout_ms.into();
        self.members
            .set_timers(&id, |it| it.answer_by = Some(limit));
        Ok(JoinGroupResponse {
            generation_id: self.members.all()[&id].current.epoch,
            protocol_type: Some(PROTOCOL_TYPE.into()),
            protocol_name: Some(request.protocols[0].name.clone()),
            member_id: id,
            ..Default::default()
        })
    }

    /// The classic members must have an assignor in common, for when the last other has left.
    fn check_protocols(&self, request: &JoinGroupRequest, step: &Step) -> ApiResult<Subscription> {
        let is_shared = |name: &Text| {
            let mut others = self.details().filter_map(MemberValue::classic);
            others.all(|it| it.supported_protocols.iter().any(|it| it.name == *name))
        };
        let reason = if step.config.group_consumer_migration_policy == MigrationPolicy::Disabled {
            "the group uses KIP-848, and group.consumer.migration.policy is disabled"
        } else if &*request.protocol_type != PROTOCOL_TYPE
            || !request.protocols.iter().any(|it| is_shared(&it.name))
        {
            "it offers no protocol (assignor) that all classic members support"
        } else if let Some(subscription) = subscription::decode(&request.protocols[0].metadata) {
            return Ok(subscription);
        } else {
            "its subscription is malformed"
        };
        Err(ErrorCode::INCONSISTENT_GROUP_PROTOCOL.because(reason))
    }

    fn classic_member(
        &self,
        (id, instance_id): (&Text, &Option<Text>),
        generation: i32,
        step: &Step,
    ) -> ApiResult<(&ConsumerMember, &ClassicMetadata)> {
        let member = self.identify(id, instance_id, step)?;
        let classic = member
            .details
            .classic()
            .ok_or(ErrorCode::UNKNOWN_MEMBER_ID)?;
        if member.current.epoch != generation {
            let reason = format!(
                "{id} is at generation {}, not {generation}",
                member.current.epoch
            );
            return Err(ErrorCode::ILLEGAL_GENERATION.because(reason));
        }
        Ok((member, classic))
    }

    fn ask_to_join(&mut self, id: &Text, step: &Step) -> crate::types::ApiError {
        let limit = step.now + self.members.all()[id].details.rebalance_timeout_ms.into();
        self.members
            .set_timers(id, |it| _ = it.answer_by.get_or_insert(limit));
        ErrorCode::REBALANCE_IN_PROGRESS.into()
    }

    pub fn sync(
        &mut self,
        request: &SyncGroupRequest,
        step: &Step,
    ) -> ApiResult<SyncGroupResponse> {
        let (id, generation) = (&request.member_id, request.generation_id);
        let (member, classic) =
            self.classic_member((id, &request.group_instance_id), generation, step)?;
        let (current, protocols) = (&member.current, &classic.supported_protocols);
        if request
            .protocol_type
            .as_ref()
            .is_some_and(|it| &**it != PROTOCOL_TYPE)
            || request
                .protocol_name
                .as_ref()
                .is_some_and(|it| *it != protocols[0].name)
        {
            return Err(ErrorCode::INCONSISTENT_GROUP_PROTOCOL.into());
        } else if self.target_epoch > current.epoch && current.progress != Progress::Revoking {
            return Err(self.ask_to_join(id, step));
        }
        let assignment = encode_assignment(current.assigned.keys(), protocols, step.image);
        self.keep_alive(id, &step.image.group_config(step.group_id), step.now);
        self.members.set_timers(id, |it| it.answer_by = None);
        Ok(SyncGroupResponse {
            protocol_type: request.protocol_type.clone(),
            protocol_name: request.protocol_name.clone(),
            assignment,
            ..Default::default()
        })
    }

    pub fn classic_heartbeat(&mut self, request: &HeartbeatRequest, step: &Step) -> ApiResult<()> {
        let (id, generation) = (&request.member_id, request.generation_id);
        let current = &self
            .classic_member((id, &request.group_instance_id), generation, step)?
            .0
            .current;
        let is_due = match current.progress {
            // With only classic members left, no other heartbeat would work the target out.
            _ if current.epoch < self.epoch => true,
            Progress::Stable => false,
            Progress::Revoking => true,
            Progress::Waiting => {
                let mut wanted = self.target.get(id).into_iter().flatten();
                !wanted.any(|it| Protocol::is_taken(self, id, it))
            }
        };
        self.keep_alive(id, &step.image.group_config(step.group_id), step.now);
        match is_due {
            true => Err(self.ask_to_join(id, step)),
            false => Ok(()),
        }
    }
}

impl Subscription {
    pub(super) fn into_details(mut self, classic: ClassicMetadata) -> MemberValue {
        self.topics.sort();
        self.topics.dedup();
        MemberValue {
            rack_id: self.rack_id.filter(|it| !it.is_empty()),
            subscribed_topic_names: self.topics,
            is_classic: IfClassic(Some(classic)),
            ..MemberValue::default()
        }
    }
}
