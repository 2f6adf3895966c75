//! The APIs of consumer and streams groups, and their offsets.

pub(super) mod common;
mod consumer_group_describe;
mod consumer_group_heartbeat;
mod delete_groups;
mod describe_groups;
pub(super) mod describing;
mod heartbeat;
mod join_group;
mod leave_group;
mod list_groups;
mod offset_commit;
mod offset_delete;
mod offset_fetch;
mod streams_group_describe;
mod streams_group_heartbeat;
mod sync_group;
