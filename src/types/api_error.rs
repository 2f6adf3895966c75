//! How the broker says no to a client.

use std::fmt;

use super::{ErrorCode, Text};

pub type ApiResult<T> = Result<T, ApiError>;

/// A Kafka error code, and the reason in words where there is more to say.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ApiError {
    pub code: ErrorCode,
    pub reason: Option<Text>,
}

impl ErrorCode {
    pub fn because(self, reason: impl Into<Text>) -> ApiError {
        ApiError {
            code: self,
            reason: Some(reason.into()),
        }
    }
}

impl From<ErrorCode> for ApiError {
    fn from(code: ErrorCode) -> Self {
        Self { code, reason: None }
    }
}

impl fmt::Display for ApiError {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.reason {
            Some(reason) => write!(formatter, "{}: {reason}", self.code),
            None => self.code.fmt(formatter),
        }
    }
}

/// The code that goes on the wire for `outcome`.
pub fn code_of<T>(outcome: &ApiResult<T>) -> ErrorCode {
    match outcome {
        Ok(_) => ErrorCode::NONE,
        Err(refusal) => refusal.code,
    }
}
