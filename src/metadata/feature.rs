//! The features whose levels the metadata log records.

use std::ops::RangeInclusive;

pub const METADATA: &str = "metadata.version";
pub const TRANSACTIONS: &str = "transaction.version";
pub const GROUPS: &str = "group.version";
pub const ELIGIBLE_LEADERS: &str = "eligible.leader.replicas.version";
pub const KRAFT: &str = "kraft.version";
pub const SHARE_GROUPS: &str = "share.version";
pub const STREAMS_GROUPS: &str = "streams.version";

/// The metadata level of Kafka 4.4.
pub const METADATA_LEVEL: i16 = 33;
/// The metadata level from which an ACL's host may be a range of addresses.
pub const ADDRESS_RANGES_LEVEL: i16 = 32;
/// The metadata level from which a log directory can be closed to new replicas.
pub const CORDONED_DIRECTORIES_LEVEL: i16 = 30;
/// The metadata level that Kafka needs for transaction protocol V2.
pub const TRANSACTIONS_V2_LEVEL: i16 = 24;
/// The metadata level from which the log may hold eligible leader replicas.
pub const ELIGIBLE_LEADERS_LEVEL: i16 = 23;
/// The metadata level from which the controller knows each replica's log directory.
pub const DIRECTORIES_LEVEL: i16 = 17;
/// The metadata level from which an ISR shrinks within a leader epoch.
pub const SHRINK_KEEPS_EPOCH_LEVEL: i16 = 12;
/// The metadata level from which the log may hold SCRAM credentials.
pub const SCRAM_LEVEL: i16 = 11;
/// The metadata levels that brought new records or fields. No downgrade can pass one.
pub const FORMAT_CHANGES: [i16; 10] = [8, 11, 13, 14, 15, 17, 23, 30, 32, 33];

pub type Levels = (&'static str, RangeInclusive<i16>);

pub const SERVED: [Levels; 5] = [
    (GROUPS, 0..=1),
    (METADATA, 7..=METADATA_LEVEL),
    // Level 2 only lets a group name a dead-letter queue. Kafka 4.4 starts at it.
    (SHARE_GROUPS, 0..=2),
    (STREAMS_GROUPS, 0..=1),
    (TRANSACTIONS, 0..=2),
];
/// These ask nothing of a broker but to keep their records, or to leave them to the controller.
pub const KEPT: [Levels; 2] = [(ELIGIBLE_LEADERS, 0..=1), (KRAFT, 0..=1)];
