//! The APIs of share groups: membership, records, offsets, and the share coordinator's own.

mod acquisition;
mod alter_share_group_offsets;
mod delete_share_group_offsets;
mod describe_share_group_offsets;
mod members;
mod share_acknowledge;
mod share_fetch;
mod share_group_describe;
mod share_group_heartbeat;
mod share_group_state;
pub(super) mod states;
