//! The controller's state machine: the only writer of the metadata log.
//!
//! A request is checked against the head, the image with every accepted record in it, and then adds
//! its own records there. Changes are committed in rounds, one at a time: append, sync, publish.
//! Every answer waits for its round, so that none tells of a state that a crash could undo or that
//! the next request would not see.

mod acls;
mod configs;
mod credentials;
mod partitions;
mod producer_ids;
mod start;
#[cfg(test)]
mod tests;
mod topics;

use std::sync::Arc;

use tracing::{error, info};

pub use acls::{CreateAcls, DeleteAcls};
pub use configs::{AlterConfigs, Alteration, Edit};
pub use credentials::{AlterCredentials, CredentialChange};
pub use partitions::{CreatePartitions, check_replicas};
pub use producer_ids::AllocateProducerIds;
pub use topics::{CreateTopics, DeleteTopics};

use crate::config::Config;
use crate::metadata::{Image, Record, Replay};
use crate::record::Batch;
use crate::types::{Handle, Machine, Outcome, Refusal, Reply, Timestamp};

const NAME: &str = "controller";

pub struct Controller {
    config: Arc<Config>,
    rng: fastrand::Rng,
    /// Until start-up is over.
    replay: Option<Replay>,
    head: Image,
    /// The round that takes new changes.
    open: Round,
    committing: Option<Round>,
    bytes_since_snapshot: i64,
    /// Why the log takes no more writes. The head is then ahead of it for good.
    failure: Option<Refusal>,
}

#[derive(Default)]
struct Round {
    batches: Vec<Batch>,
    /// A log event and a line for each batch, told once it is true.
    news: Vec<(&'static str, String)>,
    waiting: Vec<Waiter>,
}

type Waiter = Box<dyn FnOnce(Outcome<()>) + Send>;

pub enum Effect {
    /// Append the batches, publish the image once they are durable, and answer with `Committed`.
    Commit {
        batches: Vec<Batch>,
        image: Arc<Image>,
        /// The image should also be saved as a snapshot.
        snapshot: bool,
    },
}

#[derive(Debug)]
pub struct Committed(pub Outcome<()>);

impl Controller {
    pub fn new(config: Arc<Config>, rng: fastrand::Rng) -> Self {
        Self {
            replay: Some(Replay::new(config.clone())),
            head: Image::new(config.clone()),
            config,
            rng,
            open: Round::default(),
            committing: None,
            bytes_since_snapshot: 0,
            failure: None,
        }
    }

    /// The head, for start-up. Later images arrive by being published.
    pub fn image(&self) -> Arc<Image> {
        Arc::new(self.head.clone())
    }

    /// Accepts one change, which a crash keeps whole or not at all.
    fn write(&mut self, records: &[Record], event: &'static str, line: String, now: Timestamp) {
        for record in records {
            let applied = self.head.apply(record);
            applied.expect("a change was checked against the head");
        }
        self.head.offset = self.head.offset + records.len() as i64;
        self.open.batches.push(Record::batch(records, now));
        self.open.news.push((event, line));
    }

    /// Runs one request. With `validate_only`, its changes are then taken back.
    fn operate<T: Send + 'static>(
        &mut self,
        validate_only: bool,
        reply: Reply<T>,
        operation: impl FnOnce(&mut Self) -> T,
    ) {
        if let Some(failure) = &self.failure {
            return reply.send(Err(failure.clone()));
        }
        let before = validate_only.then(|| (self.head.clone(), self.open.batches.len()));
        let output = operation(self);
        if let Some((head, batch_count)) = before {
            self.head = head;
            self.open.batches.truncate(batch_count);
            self.open.news.truncate(batch_count);
        }
        let round = match &mut self.committing {
            _ if !self.open.batches.is_empty() => &mut self.open,
            Some(committing) => committing,
            None => return reply.ok(output),
        };
        let answer = move |outcome: Outcome<()>| reply.send(outcome.map(|()| output));
        round.waiting.push(Box::new(answer));
    }
}

impl Machine for Controller {
    type Effect = Effect;

    fn name(&self) -> &str {
        NAME
    }

    fn next_effect(&mut self) -> Option<Effect> {
        if self.committing.is_some() || self.open.batches.is_empty() {
            return None;
        }
        let batches = std::mem::take(&mut self.open.batches);
        self.committing = Some(std::mem::take(&mut self.open));

        let sizes = batches.iter().map(|batch| batch.header.size_bytes as i64);
        self.bytes_since_snapshot += sizes.sum::<i64>();
        let limit_bytes = self.config.metadata_log_max_record_bytes_between_snapshots;
        let snapshot = self.bytes_since_snapshot >= limit_bytes;
        if snapshot {
            self.bytes_since_snapshot = 0;
        }
        Some(Effect::Commit {
            batches,
            image: self.image(),
            snapshot,
        })
    }
}

impl Handle<Committed> for Controller {
    type Output = ();

    fn handle(&mut self, Committed(outcome): Committed, reply: Reply<()>, _now: Timestamp) {
        let mut round = self.committing.take().expect("a round was started");
        match &outcome {
            Ok(()) => {
                for (event, line) in round.news {
                    info!(actor = NAME, event, "{line}");
                }
            }
            Err(refusal) => {
                error!(
                    actor = NAME,
                    event = "metadata.failed",
                    "the metadata log cannot be written ({refusal}); \
                     topics and settings cannot change until the broker restarts"
                );
                round.waiting.extend(std::mem::take(&mut self.open).waiting);
                self.failure = Some(refusal.clone());
            }
        }
        for answer in round.waiting {
            answer(outcome.clone());
        }
        reply.ok(());
    }
}
