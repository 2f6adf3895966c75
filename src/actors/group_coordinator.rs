//! The group coordinator actor: holds the members and the offsets of each group.
//!
//! Its rules are in `coordinator/group/`, and `broker/coordinator_effects.rs` carries out its effects.
//!
//! Membership:
//!
//! - `GroupRequest<JoinGroupRequest>`: joins a classic group, and waits for the rebalance.
//! - `GroupRequest<SyncGroupRequest>`: gives a member the assignment that its group's leader made.
//! - `GroupRequest<HeartbeatRequest>`: keeps a member of a classic group alive.
//! - `GroupRequest<LeaveGroupRequest>`: removes members.
//! - `GroupRequest<ConsumerGroupHeartbeatRequest>`: joins, stays in or leaves a KIP-848 group.
//! - `GroupRequest<ShareGroupHeartbeatRequest>`: the same for a share group.
//! - `GroupRequest<StreamsGroupHeartbeatRequest>`: the same for a streams group.
//!
//! A share group's states, which the share coordinator holds:
//!
//! - `ResetShareOffsets`: records that some are about to start over.
//! - `DeleteShareOffsets`: records that some are about to be deleted.
//! - `ShareStatesChanged`: records what has been done.
//! - `ListSharePartitions`: lists the partitions that have one.
//!
//! Offsets:
//!
//! - `CommitOffsets`: stores offsets, at once or as part of a transaction.
//! - `EndTransaction`: writes a transaction's marker, and applies or drops its offsets.
//! - `ReadOffsets`: gives a group's committed and pending offsets.
//! - `DeleteOffsets`: removes a group's offsets in some partitions.
//!
//! For operators:
//!
//! - `ListGroups`: lists the groups.
//! - `DescribeClassicGroup`: gives the state and members of a classic group.
//! - `DescribeConsumerGroup`: the same for a KIP-848 group.
//! - `DescribeShareGroup`: the same for a share group.
//! - `DescribeStreamsGroup`: the same for a streams group.
//! - `DeleteGroup`: removes an empty group with its offsets.
//!
//! From the runtime that all coordinators share:
//!
//! - `MetadataChanged`: the metadata has changed, so shards are loaded or dropped with their leadership.
//! - `Loaded<S>`: a shard has been read from its log.
//! - `Written`: a write has been committed or has failed.

use super::machine::{MachineActor, assert_actor};
use crate::coordinator::group::GroupCoordinator;

pub type GroupCoordinatorActor = MachineActor<GroupCoordinator>;

const _: () = assert_actor::<GroupCoordinatorActor>();
