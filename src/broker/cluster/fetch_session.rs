//! A follower's side of an incremental fetch session (KIP-227).

use std::collections::{BTreeMap, HashMap};

use foldhash::fast::RandomState;

use super::calls::by_topic;
use crate::protocol::messages::fetch::{FetchPartition, FetchRequest, FetchTopic, ForgottenTopic};
use crate::types::PartitionId;

#[derive(Default)]
pub(super) struct FetchSession {
    id: i32,
    /// Of the next request. 0 asks for a new session, and closes the old.
    epoch: i32,
    /// What the next request is about.
    partitions: HashMap<PartitionId, FetchPartition, RandomState>,
    /// Those that have been touched since the last request, each as the leader knows it.
    touched: BTreeMap<PartitionId, Option<FetchPartition>>,
    full_fetches: usize,
}

impl FetchSession {
    /// `None` leaves a partition out.
    pub fn set(&mut self, id: PartitionId, wanted: Option<FetchPartition>) {
        let known = match wanted {
            Some(wanted) => self.partitions.insert(id, wanted),
            None => self.partitions.remove(&id),
        };
        self.touched.entry(id).or_insert(known);
    }

    pub fn is_empty(&self) -> bool {
        self.partitions.is_empty()
    }

    /// It lists only what the leader does not know.
    pub fn request(&mut self) -> FetchRequest {
        let (mut listed, mut forgotten) = (Vec::new(), Vec::new());
        for (id, known) in std::mem::take(&mut self.touched) {
            match self.partitions.get(&id) {
                wanted if wanted == known.as_ref() || self.epoch == 0 => {}
                Some(wanted) => listed.push((id.topic, wanted.clone())),
                None => forgotten.push((id.topic, id.index)),
            }
        }
        if self.epoch == 0 {
            listed.extend(
                self.partitions
                    .iter()
                    .map(|(id, it)| (id.topic, it.clone())),
            );
            listed.sort_by_key(|(topic, it)| (*topic, it.partition));
            // A reply has a limit, so the same partitions must not always come first.
            let first = self.full_fetches % listed.len().max(1);
            listed.rotate_left(first);
            self.full_fetches += 1;
        }
        let forgotten = by_topic(forgotten).into_iter();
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
    }
}
