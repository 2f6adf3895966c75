//! Share groups (KIP-932), whose members may be given the same partition, and share out its records.
//!
//! Nothing is revoked, so a member has its target at once. A partition is assigned only when the
//! share coordinator has a state for it.

mod assignor;
mod heartbeat;
mod requests;
mod states;
mod stored;

use std::collections::BTreeMap;

use self::states::StatePartitions;
use super::modern::ModernGroup;
use super::modern::partitions::named;
use super::step::Step;
use crate::protocol::messages::share_group_describe::{DescribedGroup, Member};
use crate::types::TopicId;

pub use self::requests::{
    DeleteShareOffsets, ListSharePartitions, ResetShareOffsets, ShareStatesChanged,
};
pub use self::states::Initialization;

pub type Share = ModernGroup<ShareTopics>;

#[derive(Default)]
pub struct ShareTopics {
    states: StatePartitions,
    /// The partition counts of the subscribed topics, as they were last seen.
    subscribed: Option<BTreeMap<TopicId, i32>>,
}

impl Share {
    pub fn share_state(&self) -> &'static str {
        match self.has_members() {
            true => "Stable",
            false => "Empty",
        }
    }

    pub fn describe(&self, step: &Step) -> DescribedGroup {
        let members = self.members.all().iter().map(|(id, member)| {
            let details = member.details.clone();
            Member {
                member_id: id.clone(),
                rack_id: details.rack_id,
                member_epoch: member.current.epoch,
                client_id: details.client_id,
                client_host: details.client_host,
                subscribed_topic_names: details.subscribed_topic_names,
                assignment: named(member.current.held(), step.image),
            }
        });
        DescribedGroup {
            group_id: step.group_id.clone(),
            group_state: self.share_state().into(),
            group_epoch: self.epoch,
            assignment_epoch: self.target_epoch,
            assignor_name: "simple".into(),
            members: members.collect(),
            ..Default::default()
        }
    }
}
