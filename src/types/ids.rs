//! The names of topics, partitions and clients.

use std::fmt;
use std::net::SocketAddr;
use std::str::FromStr;

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;

use super::Text;

/// Kafka's 128-bit id, written as URL-safe base64.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Uuid(pub u128);

impl Uuid {
    pub const ZERO: Self = Self(0);
    /// In place of a log directory's id: the broker has yet to choose one.
    pub const UNASSIGNED_DIRECTORY: Self = Self(1);
    /// In place of a log directory's id: the replica's files have failed.
    pub const LOST_DIRECTORY: Self = Self(2);

    /// Whether it can name a log directory. Kafka keeps the first ids for "unknown" and the like.
    pub fn is_directory(self) -> bool {
        self.0 >= 100
    }

    /// Avoids the ids that Kafka reserves, and those that a command line would take for a flag.
    pub fn random(rng: &mut fastrand::Rng) -> Self {
        loop {
            let id = Self(rng.u128(1 << 64..));
            if !id.to_string().starts_with('-') {
                return id;
            }
        }
    }
}

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("{text:?} is not 16 bytes in base64")]
pub struct InvalidUuid {
    text: Text,
}

impl FromStr for Uuid {
    type Err = InvalidUuid;

    /// Other programs write these ids padded, or in the standard alphabet.
    fn from_str(text: &str) -> Result<Self, InvalidUuid> {
        let canonical = text
            .trim_end_matches('=')
            .replace('+', "-")
            .replace('/', "_");
        let bytes = URL_SAFE_NO_PAD.decode(canonical).ok();
        bytes
            .and_then(|bytes| bytes.try_into().ok())
            .map(|bytes| Self(u128::from_be_bytes(bytes)))
            .ok_or_else(|| InvalidUuid { text: text.into() })
    }
}

impl fmt::Display for Uuid {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.pad(&URL_SAFE_NO_PAD.encode(self.0.to_be_bytes()))
    }
}

impl fmt::Debug for Uuid {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, formatter)
    }
}

#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct TopicId(pub Uuid);

impl TopicId {
    pub const ZERO: Self = Self(Uuid::ZERO);
    pub const METADATA: Self = Self(Uuid(1));
}

impl fmt::Display for TopicId {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(formatter)
    }
}

impl fmt::Debug for TopicId {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(formatter)
    }
}

/// Where a message is routed. Unlike a name, it never reaches a re-created topic.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, serde::Serialize)]
pub struct PartitionId {
    pub topic: TopicId,
    pub index: i32,
}

impl PartitionId {
    pub const METADATA: Self = Self {
        topic: TopicId::METADATA,
        index: 0,
    };
}

/// A partition by name, shown as its directory is named: `orders-3`.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct TopicPartition {
    pub topic: Text,
    pub index: i32,
}

impl TopicPartition {
    pub fn new(topic: impl Into<Text>, index: i32) -> Self {
        let topic = topic.into();
        Self { topic, index }
    }

    pub fn from_directory_name(name: &str) -> Option<Self> {
        let (topic, index) = name.rsplit_once('-')?;
        Some(Self::new(topic, index.parse().ok()?))
    }
}

impl fmt::Display for TopicPartition {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}-{}", self.topic, self.index)
    }
}

impl fmt::Debug for TopicPartition {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, formatter)
    }
}

/// Who sent a request.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Client {
    pub id: Text,
    pub address: SocketAddr,
}

impl fmt::Display for Client {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{} at {}", self.id, self.address)
    }
}

/// The topics in which the broker keeps its own state.
pub mod internal {
    pub const TRANSACTIONS: &str = "__transaction_state";
    pub const OFFSETS: &str = "__consumer_offsets";
    pub const SHARE_STATE: &str = "__share_group_state";
    pub const METADATA: &str = "__cluster_metadata";

    pub fn is_internal(topic: &str) -> bool {
        matches!(topic, TRANSACTIONS | OFFSETS | SHARE_STATE)
    }

    /// The partition that holds a transactional id or a group: Java's string hash, as in Kafka.
    pub fn partition_for(key: &str, partition_count: i32) -> i32 {
        let step = |hash: i32, unit: u16| hash.wrapping_mul(31).wrapping_add(unit.into());
        let hash = key.encode_utf16().fold(0, step);
        hash.checked_abs().unwrap_or(0) % partition_count
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn keys_hash_as_in_java() {
        let partition = |key| internal::partition_for(key, 50);
        assert_eq!(partition("spring-kafka-evo-consumer-004"), 15);
        // The one hash that has no absolute value.
        assert_eq!(partition("polygenelubricants"), 0);
    }

    #[test]
    fn ids_parse_padded_and_unpadded() {
        let id = Uuid(u128::MAX - 7);
        assert_eq!(id.to_string().parse(), Ok(id));
        assert_eq!("////////////////////+A==".parse(), Ok(id));
        assert!("short".parse::<Uuid>().is_err());
    }
}
