//! What one operation on one group may use, and what it leaves behind.

use std::fmt;

use tracing::{info, warn};

use super::offsets::Sequence;
use super::records::Record;
use crate::config::Config;
use crate::coordinator::runtime::{DeferredReply, defer};
use crate::events::Events;
use crate::metadata::MetadataImage;
use crate::partition::VerificationGuard;
use crate::types::{ApiError, ApiResult, Client, ErrorCode, Producer, Reply, Text, Timestamp};

pub const ACTOR: &str = "group-coordinator";

pub struct Step<'a> {
    pub group_id: &'a Text,
    pub now: Timestamp,
    pub config: &'a Config,
    pub events: &'a Events,
    pub image: &'a MetadataImage,
    pub topics_version: u64,
    pub rng: &'a mut fastrand::Rng,
    pub group_count: usize,
    /// Of the batch that this step writes.
    pub sequence: Sequence,
    pub output: Output,
}

#[derive(Default)]
pub struct Output {
    /// One batch, so a crash keeps all of them or none.
    pub records: Vec<Record>,
    pub transaction: Option<InTransaction>,
    pub replies: Vec<DeferredReply>,
}

#[derive(Clone, Debug, serde::Serialize)]
pub struct InTransaction {
    pub transactional_id: Text,
    pub producer: Producer,
    pub guard: Option<VerificationGuard>,
    pub client: Client,
}

impl Step<'_> {
    pub fn write(&mut self, record: Record) {
        self.output.records.push(record);
    }

    /// The reply leaves once this step's records, and all before them, are committed.
    pub fn reply<T: Send + 'static>(&mut self, reply: Reply<T>, outcome: ApiResult<T>) {
        self.output.replies.push(defer(reply, outcome));
    }

    pub fn tell(&self, event: &'static str, what: fmt::Arguments<'_>) {
        let group_id = &**self.group_id;
        info!(actor = ACTOR, event, group_id, "{group_id}: {what}");
    }

    /// Must precede the change that makes a vacant group exist.
    pub fn admit_group(&self) -> ApiResult<()> {
        let max = self.config.max_groups;
        if self.group_count < max as usize {
            return Ok(());
        }
        let group_id = &**self.group_id;
        let reason =
            format!("group {group_id} cannot be created: klamm.max.groups ({max}) is reached");
        warn!(actor = ACTOR, event = "group.refused", group_id, "{reason}");
        Err(ErrorCode::POLICY_VIOLATION.because(reason))
    }
}

pub fn not_found(reason: String) -> ApiError {
    ErrorCode::GROUP_ID_NOT_FOUND.because(reason)
}
