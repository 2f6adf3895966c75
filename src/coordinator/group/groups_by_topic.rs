//! Finds the groups that a topic's deletion concerns.

use std::collections::{BTreeMap, BTreeSet};

use super::offsets::Offsets;
use crate::types::Text;

/// The groups that have offsets in each topic, committed or pending.
#[derive(Default)]
pub struct GroupsByTopic(BTreeMap<Text, BTreeSet<Text>>);

impl GroupsByTopic {
    pub fn take(&mut self, topic: &Text) -> Option<(Text, BTreeSet<Text>)> {
        self.0.remove_entry(topic)
    }

    /// Follows every change to a group's offsets in `topic`.
    pub fn update(&mut self, topic: &Text, group_id: &Text, offsets: &Offsets) {
        if offsets.has_topic(topic) {
            (self.0.entry(topic.clone()).or_default()).insert(group_id.clone());
        } else if let Some(groups) = self.0.get_mut(topic)
            && groups.remove(group_id)
            && groups.is_empty()
        {
            self.0.remove(topic);
        }
    }
}
