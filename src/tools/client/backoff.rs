//! When to send a failed request again.

use std::time::{Duration, Instant};

use crate::network::ClientError;
use crate::types::ErrorCode;

/// What the Java client and librdkafka wait after CONCURRENT_TRANSACTIONS.
const CONCURRENT_BACKOFF: Duration = Duration::from_millis(20);
const BACKOFF_MIN: Duration = Duration::from_millis(50);
const BACKOFF_MAX: Duration = Duration::from_secs(1);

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
    pub fn after(&mut self, failure: &ClientError) -> Result<Duration, ClientError> {
        if !failure.is_retriable() {
            return Err(failure.clone());
        }
        if self.started.elapsed() >= self.patience {
            let patience = humantime::format_duration(self.patience);
            return Err(ClientError::Fatal(format!(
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
