//! Why a request failed, and whether to send it again.

use std::time::{Duration, Instant};

use crate::types::{ApiKey, ErrorCode};

/// What the Java client and librdkafka wait after CONCURRENT_TRANSACTIONS.
const CONCURRENT_BACKOFF: Duration = Duration::from_millis(20);
const BACKOFF_MIN: Duration = Duration::from_millis(50);
const BACKOFF_MAX: Duration = Duration::from_secs(1);

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Failure {
    /// The request may or may not have taken effect.
    #[error("no reply from {address}: {reason}")]
    NoReply { address: String, reason: String },
    #[error("{0} was refused with {1}")]
    Refused(ApiKey, ErrorCode),
    /// Nothing that the client does would help.
    #[error("{0}")]
    Fatal(String),
}

impl Failure {
    pub fn code(&self) -> Option<ErrorCode> {
        match self {
            Self::Refused(_, code) => Some(*code),
            _ => None,
        }
    }

    fn is_retriable(&self) -> bool {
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
            Self::Fatal(_) => false,
        }
    }
}

/// The retries of one request.
pub struct Backoff {
    started: Instant,
    patience: Duration,
    next: Duration,
}

impl Backoff {
    pub fn new(patience: Duration) -> Self {
        Self {
            started: Instant::now(),
            patience,
            next: BACKOFF_MIN,
        }
    }

    /// How long to wait before trying again.
    pub fn after(&mut self, failure: &Failure) -> Result<Duration, Failure> {
        if !failure.is_retriable() {
            return Err(failure.clone());
        }
        if self.started.elapsed() >= self.patience {
            let patience = humantime::format_duration(self.patience);
            return Err(Failure::Fatal(format!(
                "gave up after {patience} (--timeout): {failure}"
            )));
        }
        if failure.code() == Some(ErrorCode::CONCURRENT_TRANSACTIONS) {
            return Ok(CONCURRENT_BACKOFF);
        }
        let doubled = (2 * self.next).min(BACKOFF_MAX);
        Ok(std::mem::replace(&mut self.next, doubled))
    }
}
