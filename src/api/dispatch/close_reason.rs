//! Why a request costs its client the connection. The text goes to the log.

use crate::faults::RuleId;
use crate::protocol::DecodeError;
use crate::security::Failure;
use crate::types::{ApiKey, ErrorCode};

#[derive(Debug, thiserror::Error)]
pub enum CloseReason {
    #[error("malformed request header: {0}")]
    MalformedHeader(DecodeError),
    #[error("unknown API key {0}")]
    UnknownApi(i16),
    #[error("{0} v{1} is not served")]
    NotServed(ApiKey, i16),
    #[error("the controller does not serve {0} v{1}")]
    NotServedByController(ApiKey, i16),
    #[error("malformed {0} v{1}: {2}")]
    MalformedBody(ApiKey, i16, DecodeError),
    #[error("Produce v{0} has a message format that Kafka 4 dropped")]
    OldMessageFormat(i16),
    #[error("a Produce with acks=0 failed with {0}")]
    ProduceFailed(ErrorCode),
    #[error(transparent)]
    Authentication(#[from] Failure),
    #[error("fault rule {0} says so")]
    Fault(RuleId),
    /// The broker that forwarded the request is told so, and asks another.
    #[error("this controller is not the active one")]
    NotController,
}
