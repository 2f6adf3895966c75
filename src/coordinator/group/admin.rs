//! Listing, describing and deleting groups.

use super::shard::GroupCoordinator;
use super::state::{Group, Membership};
use crate::protocol::messages::list_groups::ListedGroup;
use crate::protocol::messages::{
    consumer_group_describe, describe_groups, share_group_describe, streams_group_describe,
};
use crate::types::{ErrorCode, Handle, PartitionId, Reply, Text, Timestamp};

#[derive(Debug, serde::Serialize)]
pub struct ListGroups;

impl Handle<ListGroups> for GroupCoordinator {
    type Output = Vec<ListedGroup>;

    fn handle(&mut self, _: ListGroups, reply: Reply<Self::Output>, now: Timestamp) {
        let listed = |(group_id, group): (&Text, &Group)| {
            let (_, group_type) = group.membership.group_type();
            let (protocol_type, state) = match &group.membership {
                Membership::Classic(group) => (group.protocol_type(), group.state()),
                Membership::Consumer(group) => (group_type.into(), group.state()),
                Membership::Share(group) => (group_type.into(), group.share_state()),
                Membership::Streams(group) => (group_type.into(), group.streams_state()),
            };
            let listed = ListedGroup {
                group_id: group_id.clone(),
                protocol_type,
                group_state: state.into(),
                group_type: group_type.into(),
            };
            (group_id.clone(), listed)
        };
        self.collect(reply, now, |shard| {
            shard.groups.iter().map(listed).collect()
        });
    }
}

#[derive(Debug, serde::Serialize)]
pub struct DescribeClassicGroup(pub Text);

impl Handle<DescribeClassicGroup> for GroupCoordinator {
    type Output = describe_groups::DescribedGroup;

    fn handle(&mut self, asked: DescribeClassicGroup, reply: Reply<Self::Output>, now: Timestamp) {
        self.answer(&asked.0, reply, now, |group, step| {
            group.check_exists(step)?;
            let Membership::Classic(classic) = &group.membership else {
                return Err(group.membership.wrong_type(step));
            };
            Ok(classic.describe(step))
        });
    }
}

#[derive(Debug, serde::Serialize)]
pub struct DescribeConsumerGroup(pub Text);

impl Handle<DescribeConsumerGroup> for GroupCoordinator {
    type Output = consumer_group_describe::DescribedGroup;

    fn handle(&mut self, asked: DescribeConsumerGroup, reply: Reply<Self::Output>, now: Timestamp) {
        self.answer(&asked.0, reply, now, |group, step| {
            group.check_exists(step)?;
            Ok(group.consumer(step)?.describe(step))
        });
    }
}

#[derive(Debug, serde::Serialize)]
pub struct DescribeShareGroup(pub Text);

impl Handle<DescribeShareGroup> for GroupCoordinator {
    type Output = share_group_describe::DescribedGroup;

    fn handle(&mut self, asked: DescribeShareGroup, reply: Reply<Self::Output>, now: Timestamp) {
        self.answer(&asked.0, reply, now, |group, step| {
            Ok(group.share(step)?.describe(step))
        });
    }
}

#[derive(Debug, serde::Serialize)]
pub struct DescribeStreamsGroup(pub Text);

impl Handle<DescribeStreamsGroup> for GroupCoordinator {
    type Output = streams_group_describe::DescribedGroup;

    fn handle(&mut self, asked: DescribeStreamsGroup, reply: Reply<Self::Output>, now: Timestamp) {
        self.answer(&asked.0, reply, now, |group, step| {
            Ok(group.streams(step)?.describe(step))
        });
    }
}

/// A share group is not deleted while it has states: it is answered with their partitions.
#[derive(Debug, serde::Serialize)]
pub struct DeleteGroup(pub Text);

impl Handle<DeleteGroup> for GroupCoordinator {
    type Output = Vec<PartitionId>;

    fn handle(&mut self, asked: DeleteGroup, reply: Reply<Self::Output>, now: Timestamp) {
        self.answer(&asked.0, reply, now, |group, step| {
            group.check_exists(step)?;
            if group.has_members() {
                return Err(ErrorCode::NON_EMPTY_GROUP.into());
            }
            let states = group
                .share(step)
                .map(|it| it.begin_deletion(step))
                .unwrap_or_default();
            if states.is_empty() {
                let count = group.delete_offsets_if(step, |_, _| true);
                group.dissolve(step);
                let what = format_args!("deleted by request, with {count} offset(s)");
                step.tell("group.deleted", what);
            }
            Ok(states)
        });
    }
}
