//! What all connections share: a count of them, and a budget of bytes and buffers for their frames.

use std::sync::Arc;

use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio_util::sync::CancellationToken;

use super::buffers::Buffers;
use super::codec::SMALL_FRAME_BYTES;
use crate::config::Config;

/// Twice what clients send by default.
const ORDINARY_FRAME_BYTES: usize = 2 << 20;

#[derive(Clone)]
pub struct ConnectionLimits {
    connections: Arc<Semaphore>,
    when_full: Arc<str>,
    /// Ordinary frames have a share of their own, so that huge ones cannot crowd them out.
    ordinary_bytes: Arc<Semaphore>,
    huge_bytes: Arc<Semaphore>,
    pub buffers: Buffers,
    pub stopping: CancellationToken,
}

impl ConnectionLimits {
    pub fn new(config: &Config, descriptors: usize) -> Self {
        let permits = |count: usize| Arc::new(Semaphore::new(count.min(Semaphore::MAX_PERMITS)));
        let configured = config.max_connections as usize;
        let budget_bytes = config.queued_max_request_bytes as usize;
        let ordinary_bytes = (budget_bytes / 4).max(ORDINARY_FRAME_BYTES);
        let huge_bytes = budget_bytes.saturating_sub(ordinary_bytes);
        Self {
            connections: permits(configured.min(descriptors)),
            when_full: match configured <= descriptors {
                true => format!("max.connections ({configured}) is reached"),
                false => format!("`ulimit -n` leaves room for only {descriptors} connections"),
            }
            .into(),
            ordinary_bytes: permits(ordinary_bytes),
            huge_bytes: permits(huge_bytes.max(config.socket_request_max_bytes as usize)),
            buffers: Buffers::default(),
            stopping: CancellationToken::new(),
        }
    }

    /// A place for one more connection, or the reason why there is none.
    pub fn admit(&self) -> Result<OwnedSemaphorePermit, &str> {
        let slot = self.connections.clone().try_acquire_owned();
        slot.or(Err(&self.when_full))
    }

    /// Waits for room for a frame. Small ones need none: a connection holds at most two.
    pub async fn reserve(&self, size_bytes: usize) -> Option<OwnedSemaphorePermit> {
        let share = match size_bytes {
            _ if size_bytes <= SMALL_FRAME_BYTES => return None,
            ..=ORDINARY_FRAME_BYTES => &self.ordinary_bytes,
            _ => &self.huge_bytes,
        };
        share
            .clone()
            .acquire_many_owned(size_bytes as u32)
            .await
            .ok()
    }
}
