//! KIP-848 groups, whose members are given partitions. They also take members of the classic
//! protocol, so that an application can change protocols one member at a time.

mod assignors;
mod classic_members;
mod heartbeat;
mod migration;
mod stored;
mod subscription;
mod target;

use std::collections::{BTreeMap, BTreeSet};

use super::commit_request::CommitOffsets;
use super::modern::partitions::named;
use super::modern::{Member, ModernGroup};
use super::step::Step;
use super::values::MemberValue;
use crate::protocol::messages::consumer_group_describe as describe;
use crate::protocol::messages::leave_group::MemberIdentity;
use crate::types::{ApiResult, ErrorCode, PartitionId, Text};

pub type Consumer = ModernGroup<Regexes>;
/// Its topic names are sorted.
type ConsumerMember = Member<MemberValue, PartitionId>;

/// The topics that each subscribed regular expression matches.
#[derive(Default)]
pub struct Regexes(BTreeMap<Text, BTreeSet<Text>>);

impl MemberValue {
    fn regex(&self) -> Option<&Text> {
        (self.subscribed_topic_regex.as_ref()).filter(|regex| !regex.is_empty())
    }
}

impl Consumer {
    fn details(&self) -> impl Iterator<Item = &MemberValue> {
        self.members.all().values().map(|it| &it.details)
    }

    pub fn is_subscribed_to(&self, topic: &str) -> bool {
        let names = |it: &MemberValue| {
            it.subscribed_topic_names
                .binary_search_by(|it| (**it).cmp(topic))
        };
        self.own.0.values().any(|topics| topics.contains(topic))
            || self.details().any(|it| names(it).is_ok())
    }

    pub fn check_committer(&self, commit: &CommitOffsets, step: &Step) -> ApiResult<()> {
        let (claimed, member_id) = (commit.claim.epoch, &commit.claim.member_id);
        let Member {
            details, current, ..
        } = self.member(member_id, step)?;
        let code = match details.classic() {
            Some(_) => ErrorCode::ILLEGAL_GENERATION,
            None if commit.knows_member_epochs => ErrorCode::STALE_MEMBER_EPOCH,
            None => return Err(ErrorCode::UNSUPPORTED_VERSION.into()),
        };
        match current.may_commit(claimed, commit.offsets.iter().map(|it| Some(it.partition))) {
            true => Ok(()),
            false => Err(code.because(format!(
                "{member_id} is at epoch {}, not {claimed}",
                current.epoch
            ))),
        }
    }

    /// LeaveGroup, from a member of the classic protocol or from an admin tool.
    pub fn expel(&mut self, leaver: &MemberIdentity, step: &mut Step) -> ApiResult<()> {
        let instance_id = &leaver.group_instance_id;
        let owner = instance_id
            .as_ref()
            .and_then(|id| self.members.owner_of(id));
        let owner = owner.filter(|_| leaver.member_id.is_empty());
        let member_id = owner.map_or(&leaver.member_id, |(id, _)| id).clone();
        self.identify(&member_id, instance_id, step)?;
        self.remove(&member_id, "is removed by request", step);
        Ok(())
    }

    pub fn describe(&self, step: &Step) -> describe::DescribedGroup {
        let members = self.members.all().iter().map(|(member_id, member)| {
            let details = member.details.clone();
            describe::Member {
                member_type: match details.classic() {
                    Some(_) => describe::CLASSIC_MEMBER,
                    None => describe::CONSUMER_MEMBER,
                },
                member_id: member_id.clone(),
                instance_id: details.instance_id,
                rack_id: details.rack_id,
                member_epoch: member.current.epoch,
                client_id: details.client_id,
                client_host: details.client_host,
                subscribed_topic_names: details.subscribed_topic_names,
                subscribed_topic_regex: details.subscribed_topic_regex,
                assignment: named(member.current.held(), step.image),
                target_assignment: named(
                    self.target.get(member_id).into_iter().flatten(),
                    step.image,
                ),
            }
        });
        describe::DescribedGroup {
            group_id: step.group_id.clone(),
            group_state: self.state().into(),
            group_epoch: self.epoch,
            assignment_epoch: self.target_epoch,
            assignor_name: self.assignor(step.config).name().into(),
            members: members.collect(),
            ..Default::default()
        }
    }
}
