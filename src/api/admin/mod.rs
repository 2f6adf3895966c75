//! The APIs that manage topics, settings, ACLs and users.

mod alter_client_quotas;
mod alter_configs;
mod alter_partition_reassignments;
mod alter_user_scram_credentials;
mod common;
mod create_acls;
mod create_partitions;
mod create_topics;
mod delete_acls;
mod delete_topics;
mod describe_acls;
mod describe_client_quotas;
mod describe_configs;
mod describe_log_dirs;
mod describe_user_scram_credentials;
mod elect_leaders;
mod incremental_alter_configs;
mod list_config_resources;
mod list_partition_reassignments;
mod unregister_broker;
mod update_features;
