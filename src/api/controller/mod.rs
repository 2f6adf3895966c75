//! The APIs that brokers call on the active controller, on their own behalf.

mod allocate_producer_ids;
mod alter_partition;
mod assign_replicas_to_dirs;
mod broker_heartbeat;
mod broker_registration;
