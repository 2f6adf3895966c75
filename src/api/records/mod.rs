//! The APIs that write, read and delete records.

mod delete_records;
mod fetch;
mod list_offsets;
mod offset_for_leader_epoch;
pub(super) mod produce;
