//! A follower's side of an incremental fetch session (KIP-227).

use std::collections::BTreeMap;

use super::calls::by_topic;
use crate::protocol::messages::fetch::{FetchPartition, FetchRequest, FetchTopic, ForgottenTopic};
use crate::types::PartitionId;

#[derive(Default)]
pub(super) struct FetchSession {
    id: i32,
    /// Of the next request. 0 asks for a new session, and closes the old.
    epoch: i32,
    /// What the last request was about.
    partitions: BTreeMap<PartitionId, FetchPartition>,
    full_fetches: usize,
}

impl FetchSession {
    /// A request for `wanted` that lists only what the leader does not know.
    pub fn request(&mut self, wanted: BTreeMap<PartitionId, FetchPartition>) -> FetchRequest {
        let known = std::mem::replace(&mut self.partitions, wanted);
        let listed = self
            .partitions
            .iter()
            .filter(|(id, it)| known.get(id) != Some(it));
        let mut listed = Vec::from_iter(listed.map(|(id, it)| (id.topic, it.clone())));
        if self.epoch == 0 {
            // A reply has a limit, so the same partitions must not always come first.
            let first = self.full_fetches % listed.len().max(1);
            listed.rotate_left(first);
            self.full_fetches += 1;
        }
        let forgotten = known.keys().filter(|id| !self.partitions.contains_key(id));
        let forgotten = by_topic(forgotten.map(|id| (id.topic, id.index))).into_iter();
        let topics = by_topic(listed)
            .into_iter()
            .map(|(topic_id, partitions)| FetchTopic {
                topic_id,
                partitions,
                ..Default::default()
            });
        let forgotten = forgotten.map(|(topic_id, partitions)| ForgottenTopic {
            topic_id,
            partitions,
            ..Default::default()
        });
        FetchRequest {
            session_id: self.id,
            session_epoch: self.epoch,
            topics: topics.collect(),
            forgotten_topics_data: forgotten.collect(),
            ..Default::default()
        }
    }

    /// `id` is the reply's, and 0 if the leader keeps no session.
    pub fn answered(&mut self, id: i32) {
        match id {
            0 => self.start_over(),
            _ => (self.id, self.epoch) = (id, self.epoch.checked_add(1).unwrap_or(1)),
        }
    }

    pub fn start_over(&mut self) {
        self.epoch = 0;
        self.partitions.clear();
    }
}
