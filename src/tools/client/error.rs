//! Why a command that is a client of a cluster fails.

use std::io;

use super::PropertiesError;
use crate::network::ClientError;
use crate::record::BatchError;
use crate::types::{ApiError, ErrorCode, Offset, Text, TopicPartition};

#[derive(Debug, thiserror::Error)]
pub enum Failure {
    #[error("{}{}", .0, meaning(.0.code().unwrap_or_default()))]
    Client(#[from] ClientError),
    #[error(transparent)]
    Properties(#[from] PropertiesError),
    #[error("there is no topic {0:?}")]
    NoTopic(Text),
    #[error("there is no group {0:?}")]
    NoGroup(Text),
    #[error("{topic} has no partition {index}; its last is {}", .count - 1)]
    NoPartition { topic: Text, index: i32, count: i32 },
    #[error("cannot {action}: {refusal}{}", meaning(.refusal.code))]
    Refused { action: String, refusal: ApiError },
    #[error("cannot read {0} at offset {1}: {2}")]
    Unreadable(TopicPartition, Offset, BatchError),
    /// The user has asked for what cannot be.
    #[error("{0}")]
    Usage(String),
    #[error("line {line}: {problem}")]
    Input { line: u64, problem: String },
    #[error("{0}")]
    Io(#[from] io::Error),
    #[error("{0}")]
    Other(Box<dyn std::error::Error>),
    #[error("it was interrupted")]
    Interrupted,
}

impl Failure {
    /// Fails if `code` is an error. `reason` is the broker's.
    pub fn check(action: String, code: ErrorCode, reason: Option<Text>) -> Result<(), Self> {
        let reason = reason.map(|it| it.trim_end_matches('.').into());
        let refusal = ApiError {
            code,
            reason: reason.filter(|it: &Text| !it.is_empty()),
        };
        match code {
            ErrorCode::NONE => Ok(()),
            _ => Err(Self::Refused { action, refusal }),
        }
    }

    pub fn check_topic(
        verb: &str,
        topic: &Text,
        code: ErrorCode,
        reason: Option<Text>,
    ) -> Result<(), Self> {
        match code {
            ErrorCode::UNKNOWN_TOPIC_OR_PARTITION => Err(Self::NoTopic(topic.clone())),
            _ => Self::check(format!("{verb} the topic {topic:?}"), code, reason),
        }
    }

    pub fn check_partition(topic: &Text, index: i32, count: usize) -> Result<(), Self> {
        let (topic, count) = (topic.clone(), count as i32);
        match (0..count).contains(&index) {
            true => Ok(()),
            false => Err(Self::NoPartition {
                topic,
                index,
                count,
            }),
        }
    }

    /// The error with which a broker has refused.
    pub fn code(&self) -> Option<ErrorCode> {
        match self {
            Self::Client(failure) => failure.code(),
            Self::Refused { refusal, .. } => Some(refusal.code),
            _ => None,
        }
    }
}

/// What the name of an error leaves unsaid, as the end of a sentence.
fn meaning(code: ErrorCode) -> &'static str {
    match code {
        ErrorCode::PRODUCER_FENCED | ErrorCode::INVALID_PRODUCER_EPOCH => {
            "; another producer has taken the transactional id, or the transaction was aborted for it, as by its timeout"
        }
        ErrorCode::INVALID_TRANSACTION_TIMEOUT => {
            "; give a --transaction-timeout above 0 and within the broker's transaction.max.timeout.ms"
        }
        ErrorCode::INVALID_TXN_STATE => {
            "; the coordinator has no open transaction of this producer"
        }
        ErrorCode::MESSAGE_TOO_LARGE => "; the topic's max.message.bytes is the limit",
        ErrorCode::UNSTABLE_OFFSET_COMMIT => "; an open transaction holds offsets of the group",
        ErrorCode::NON_EMPTY_GROUP => "; stop its members first",
        ErrorCode::INCONSISTENT_GROUP_PROTOCOL => {
            "; the group's members use none of the assignors range, roundrobin and cooperative-sticky"
        }
        ErrorCode::TOPIC_AUTHORIZATION_FAILED
        | ErrorCode::GROUP_AUTHORIZATION_FAILED
        | ErrorCode::CLUSTER_AUTHORIZATION_FAILED
        | ErrorCode::TRANSACTIONAL_ID_AUTHORIZATION_FAILED => "; no ACL allows it to this user",
        _ => "",
    }
}
