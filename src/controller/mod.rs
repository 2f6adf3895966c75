//! The controller's state machine: the only writer of the metadata log.

use std::ops::Range;
use std::sync::Arc;

use crate::config::Config;
use crate::metadata::Image;
use crate::record::Batch;
use crate::types::{Handle, Machine, Reply, Timestamp};

pub struct Controller {
    image: Arc<Image>,
}

pub enum Effect {}

impl Controller {
    pub fn new(_config: Arc<Config>, _rng: fastrand::Rng) -> Self {
        let image = Arc::default();
        Self { image }
    }

    /// Applies a batch of the metadata log at start-up.
    pub fn replay(&mut self, _batch: &Batch) -> Result<(), String> {
        Ok(())
    }

    /// Ends the replay. Records that the log still lacks become the first effects.
    pub fn finish_replay(&mut self, _now: Timestamp) -> Result<(), String> {
        Ok(())
    }

    pub fn image(&self) -> Arc<Image> {
        self.image.clone()
    }
}

impl Machine for Controller {
    type Effect = Effect;

    fn name(&self) -> &str {
        "controller"
    }

    fn next_effect(&mut self) -> Option<Effect> {
        None
    }
}

/// Reserves a block of producer ids, and answers once the reservation is durable.
#[derive(Debug)]
pub struct AllocateProducerIds;

impl Handle<AllocateProducerIds> for Controller {
    type Output = Range<i64>;

    fn handle(&mut self, _: AllocateProducerIds, _reply: Reply<Range<i64>>, _now: Timestamp) {}
}
