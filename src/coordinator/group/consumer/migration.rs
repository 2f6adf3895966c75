//! A group with members changes its protocol: to KIP-848 when the first such member joins, and back
//! when the last has left. Each keeps its partitions, and its generation becomes its member epoch.

use super::Consumer;
use super::subscription::{
    self, Assignment, PROTOCOL_TYPE, Subscription, encode_assignment, partitions_in,
};
use crate::config::MigrationPolicy;
use crate::coordinator::group::classic::Classic;
use crate::coordinator::group::modern::partitions::Partitions;
use crate::coordinator::group::modern::{Current, Protocol};
use crate::coordinator::group::state::{Group, Membership};
use crate::coordinator::group::step::{Step, not_found};
use crate::coordinator::group::values::{
    ClassicMemberValue, ClassicMetadata, ClassicValue, MemberValue,
};
use crate::protocol::messages::join_group::JoinGroupRequestProtocol;
use crate::types::{ApiResult, Text};

impl Group {
    /// For a member that joins with KIP-848.
    pub(super) fn become_consumer(&mut self, step: &mut Step) -> ApiResult<()> {
        self.check_admitted(step)?;
        let Membership::Classic(classic) = &mut self.membership else {
            return Ok(());
        };
        let mut consumer = Consumer::default();
        let members = upgraded_members(classic, step).map_err(|why| {
            not_found(format!(
                "classic group {} cannot move to KIP-848: {why}",
                step.group_id
            ))
        })?;
        if !members.is_empty() {
            consumer.epoch = classic.generation();
            classic.interrupt(step);
        }
        if !self.is_vacant() {
            self.dissolve(step);
        }
        if !members.is_empty() {
            let what = format_args!("moves to KIP-848 with {} classic member(s)", members.len());
            step.tell("group.migrated", what);
            step.write(consumer.own.epoch_record(Some(consumer.epoch)));
            for (id, details, held) in members {
                let current = Current::stable(consumer.epoch, held.clone());
                consumer.add(&id, details, held, current, step);
            }
            consumer.set_target(consumer.target.clone(), step);
            consumer.resume(step);
        }
        self.membership = Membership::Consumer(consumer.into());
        Ok(())
    }

    /// Runs what may take the last KIP-848 member out of a group, and then goes back to the classic
    /// protocol if it has.
    pub fn with_downgrade<T>(
        &mut self,
        step: &mut Step,
        operation: impl FnOnce(&mut Self, &mut Step) -> T,
    ) -> T {
        let before = self.consumer(step).map(|it| it.epoch);
        let output = operation(self, step);
        if let (Ok(old_epoch), Membership::Consumer(consumer)) = (before, &self.membership)
            && let Some(value) = consumer.downgraded(old_epoch.max(consumer.target_epoch), step)
        {
            let is_settled = consumer.epoch == old_epoch && consumer.state() == "Stable";
            self.dissolve(step);
            let what = format_args!("moves to the classic protocol, which all its members speak");
            step.tell("group.migrated", what);
            let classic = Classic::take_over(value, is_settled, step);
            self.membership = Membership::Classic(classic.into());
        }
        output
    }
}

fn upgraded_members(
    classic: &Classic,
    step: &Step,
) -> Result<Vec<(Text, MemberValue, Partitions)>, &'static str> {
    use MigrationPolicy::{Bidirectional, Upgrade};

    let members = Vec::from_iter(classic.stored_members());
    if members.is_empty() {
        return Ok(Vec::new());
    } else if !matches!(
        step.config.group_consumer_migration_policy,
        Bidirectional | Upgrade
    ) {
        return Err("group.consumer.migration.policy forbids it while the group has members");
    } else if !classic.is_of_consumers() {
        return Err("its members are not consumers");
    } else if members.len() > step.config.group_consumer_max_size as usize {
        return Err("it is larger than group.consumer.max.size");
    }
    let upgraded = |(stored, protocols): (ClassicMemberValue, &[JoinGroupRequestProtocol])| {
        let subscription = protocols
            .first()
            .and_then(|it| subscription::decode(&it.metadata));
        let subscription: Subscription = subscription.ok_or("a subscription is malformed")?;
        let assignment = match stored.assignment.is_empty() {
            // In the middle of a rebalance, it has what it says that it has kept.
            true => Assignment {
                assigned_partitions: subscription.owned_partitions.clone(),
                user_data: None,
            },
            false => {
                subscription::decode(&stored.assignment).ok_or("an assignment is malformed")?
            }
        };
        if assignment.user_data.is_some_and(|it| !it.is_empty()) {
            return Err("its assignor has data of its own, which would be lost");
        }
        let details = MemberValue {
            instance_id: stored.group_instance_id,
            client_id: stored.client_id,
            client_host: stored.client_host,
            rebalance_timeout_ms: stored.rebalance_timeout,
            ..subscription.into_details(ClassicMetadata {
                session_timeout_ms: stored.session_timeout,
                supported_protocols: protocols.to_vec(),
            })
        };
        let held = partitions_in(&assignment.assigned_partitions, step.image);
        Ok((stored.member_id, details, held))
    };
    members.into_iter().map(upgraded).collect()
}

impl Consumer {
    /// `None` if the group is to stay as it is.
    fn downgraded(&self, generation: i32, step: &Step) -> Option<ClassicValue> {
        use MigrationPolicy::{Bidirectional, Downgrade};

        let classics: Vec<_> = self
            .details()
            .map(MemberValue::classic)
            .collect::<Option<_>>()?;
        if !matches!(
            step.config.group_consumer_migration_policy,
            Bidirectional | Downgrade
        ) || classics.len() > step.config.group_max_size as usize
        {
            return None;
        }
        let metadata_for = |classic: &ClassicMetadata, name: &Text| {
            let found = classic
                .supported_protocols
                .iter()
                .find(|it| it.name == *name);
            found.map(|it| it.metadata.clone())
        };
        let mut names = classics
            .first()?
            .supported_protocols
            .iter()
            .map(|it| &it.name);
        let protocol =
            names.find(|name| classics.iter().all(|it| metadata_for(it, name).is_some()))?;
        let members = self
            .members
            .all()
            .iter()
            .zip(&classics)
            .map(|((id, member), classic)| {
                let (details, held) = (member.details.clone(), member.current.assigned.keys());
                ClassicMemberValue {
                    member_id: id.clone(),
                    group_instance_id: details.instance_id,
                    client_id: details.client_id,
                    client_host: details.client_host,
                    rebalance_timeout: details.rebalance_timeout_ms,
                    session_timeout: classic.session_timeout_ms,
                    subscription: metadata_for(classic, protocol).unwrap_or_default(),
                    assignment: encode_assignment(held, &classic.supported_protocols, step.image),
                }
            });
        Some(ClassicValue {
            protocol_type: PROTOCOL_TYPE.into(),
            generation,
            protocol: Some(protocol.clone()),
            leader: self.members.all().keys().next().cloned(),
            current_state_timestamp: step.now,
            members: members.collect(),
        })
    }
}
