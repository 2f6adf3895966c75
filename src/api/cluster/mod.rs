//! The APIs by which a client logs in and finds its way around the cluster.

pub(super) mod api_versions;
mod describe_cluster;
mod describe_quorum;
mod describe_topic_partitions;
mod find_coordinator;
mod metadata;
mod sasl_authenticate;
mod sasl_handshake;
