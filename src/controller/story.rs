//! Tells in the log what the controller has decided, and why, once that is committed.

use std::sync::Arc;

use super::partition_change::Choice;
use crate::metadata::PartitionRegistration;
use crate::types::{Text, TopicPartition};

pub(super) const ACTOR: &str = "controller";
/// A broker's loss can change thousands of partitions. The rest are told at the debug level.
const PARTITIONS_TOLD_MAX: usize = 10;

/// What one change has to tell.
#[derive(Default)]
pub(super) struct Story {
    /// A log event and its line.
    pub headline: Option<(&'static str, String)>,
    pub partitions: Vec<PartitionStory>,
}

pub(super) struct PartitionStory {
    pub name: TopicPartition,
    pub old: Arc<PartitionRegistration>,
    pub new: Arc<PartitionRegistration>,
    pub choice: Choice,
    pub cause: Text,
}

impl Story {
    pub fn tell(&self) {
        if let Some((event, line)) = &self.headline {
            tracing::info!(actor = ACTOR, event, "{line}");
        }
        let mut count = 0;
        for story in &self.partitions {
            let Some(event) = story.event() else { continue };
            let (actor, topic, partition) = (ACTOR, &*story.name.topic, story.name.index);
            if story.may_lose_records() {
                tracing::warn!(actor, event, topic, partition, "{}", story.line());
                continue;
            }
            count += 1;
            if count <= PARTITIONS_TOLD_MAX {
                tracing::info!(actor, event, topic, partition, "{}", story.line());
            } else {
                tracing::debug!(actor, event, topic, partition, "{}", story.line());
            }
        }
        if count > PARTITIONS_TOLD_MAX {
            let rest = count - PARTITIONS_TOLD_MAX;
            let line = format!("changed {rest} more of the partitions, as the debug log shows");
            tracing::info!(actor = ACTOR, event = "partitions.changed", "{line}");
        }
    }
}

impl PartitionStory {
    /// With one replica there was never another copy to elect.
    fn may_lose_records(&self) -> bool {
        self.choice.is_unclean() && self.old.replicas.len() > 1
    }

    fn event(&self) -> Option<&'static str> {
        let (old, new) = (&self.old, &self.new);
        Some(match self.choice {
            _ if self.may_lose_records() => "leader.unclean",
            _ if old.replicas != new.replicas || old.is_reassigning() != new.is_reassigning() => {
                "replicas.changed"
            }
            Choice::Nobody if old.leader != new.leader => "leader.lost",
            _ if old.leader != new.leader => "leader.elected",
            _ if !old.electable().eq(new.electable()) || old.isr != new.isr => "isr.altered",
            _ => return None,
        })
    }

    fn line(&self) -> String {
        let (old, new) = (&self.old, &self.new);
        let mut parts = Vec::new();
        if old.leader != new.leader {
            let (leader, epoch) = (new.leader, new.leader_epoch.0);
            let standing = match self.choice {
                Choice::Nobody => None,
                Choice::InSync => Some("is in sync"),
                Choice::Eligible => Some("has all that was committed"),
                _ if !self.may_lose_records() => Some("is the only replica"),
                Choice::LastKnown => Some("led last but may have lost records since"),
                Choice::OutOfSync => Some("was not in sync, so committed records may be lost"),
            };
            parts.push(match standing {
                Some(it) => format!("broker {leader} leads in leader epoch {epoch}, and {it}"),
                None => "no replica that has all committed records can lead".into(),
            });
        }
        let eligible = [old, new].map(|it| Vec::from_iter(it.eligible_leaders()));
        for (what, from, to) in [
            ("replicas", &old.replicas, &new.replicas),
            ("adding", &old.adding_replicas, &new.adding_replicas),
            ("removing", &old.removing_replicas, &new.removing_replicas),
            ("ISR", &old.isr, &new.isr),
            ("eligible", &eligible[0], &eligible[1]),
        ] {
            if from != to {
                parts.push(format!("{what} {from:?} → {to:?}").replace(", ", ","));
            }
        }
        format!("{}: {}: {}", self.name, self.cause, parts.join("; "))
    }
}
