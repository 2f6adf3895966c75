//! Why a request to a broker failed, and whether sending it again can help.

use crate::types::{ApiKey, ErrorCode};

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum ClientError {
    /// The request may or may not have taken effect.
    #[error("no reply from {address}: {reason}")]
    NoReply { address: String, reason: String },
    #[error("{0} was refused with {1}")]
    Refused(ApiKey, ErrorCode),
    /// TLS or SASL failed, on either side.
    #[error("cannot log in to {address}: {reason}")]
    NotAdmitted { address: String, reason: String },
    /// Nothing that the client does would help.
    #[error("{0}")]
    Fatal(String),
}

impl ClientError {
    pub fn code(&self) -> Option<ErrorCode> {
        match self {
            Self::Refused(_, code) => Some(*code),
            _ => None,
        }
    }

    /// Adds the likely cause to a silence.
    pub fn with_hint(mut self, hint: &str) -> Self {
        if let Self::NoReply { reason, .. } = &mut self {
            reason.extend(["; ", hint]);
        }
        self
    }

    pub fn is_retriable(&self) -> bool {
        const RETRIABLE: &[ErrorCode] = &[
            ErrorCode::CORRUPT_MESSAGE,
            ErrorCode::UNKNOWN_TOPIC_OR_PARTITION,
            ErrorCode::LEADER_NOT_AVAILABLE,
            ErrorCode::NOT_LEADER_OR_FOLLOWER,
            ErrorCode::REQUEST_TIMED_OUT,
            ErrorCode::REPLICA_NOT_AVAILABLE,
            ErrorCode::NETWORK_EXCEPTION,
            ErrorCode::COORDINATOR_LOAD_IN_PROGRESS,
            ErrorCode::COORDINATOR_NOT_AVAILABLE,
            ErrorCode::NOT_COORDINATOR,
            ErrorCode::NOT_ENOUGH_REPLICAS,
            ErrorCode::NOT_ENOUGH_REPLICAS_AFTER_APPEND,
            ErrorCode::NOT_CONTROLLER,
            ErrorCode::CONCURRENT_TRANSACTIONS,
            ErrorCode::KAFKA_STORAGE_ERROR,
            ErrorCode::FENCED_LEADER_EPOCH,
            ErrorCode::UNKNOWN_LEADER_EPOCH,
            ErrorCode::OFFSET_NOT_AVAILABLE,
            ErrorCode::THROTTLING_QUOTA_EXCEEDED,
        ];
        match self {
            Self::NoReply { .. } => true,
            Self::Refused(_, code) => RETRIABLE.contains(code),
            Self::NotAdmitted { .. } | Self::Fatal(_) => false,
        }
    }
}
