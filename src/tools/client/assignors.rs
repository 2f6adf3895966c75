//! What the members of a classic consumer group tell each other, and how its leader shares out
//! the partitions.

use std::collections::{BTreeMap, HashMap};

use bytes::Bytes;

use super::by_topic;
use crate::protocol::messages::join_group::JoinGroupResponseMember;
use crate::protocol::messages::sync_group::SyncGroupRequestAssignment;
use crate::protocol::{Layout, NEVER_FLEXIBLE, Reader, Wire, Writer, wire};
use crate::types::{Text, TopicPartition};

/// Between them, the defaults of the Java client, librdkafka and franz-go.
pub const ASSIGNORS: [&str; 3] = ["range", ROUND_ROBIN, COOPERATIVE];
const ROUND_ROBIN: &str = "roundrobin";
const COOPERATIVE: &str = "cooperative-sticky";
/// Later versions only add fields at the end.
const VERSION: i16 = 1;

wire! {
    pub struct Subscription {
        topics: Vec<Text>,
        user_data: Option<Bytes>,
        owned_partitions: Vec<Partitions> [since 1],
    }

    pub struct Assignment {
        assigned_partitions: Vec<Partitions>,
        user_data: Option<Bytes>,
    }

    pub struct Partitions {
        topic: Text,
        partitions: Vec<i32>,
    }
}

fn encode(message: &impl Wire) -> Bytes {
    let mut writer = Writer::new(Layout::new(VERSION, NEVER_FLEXIBLE));
    writer.write(&VERSION);
    writer.write(message);
    writer.into_plain_bytes()
}

/// What cannot be read counts as empty, as an assignment is during a rebalance.
fn decode<T: Wire + Default>(bytes: &Bytes) -> T {
    const BUDGET_BYTES: usize = 64 << 20;
    let mut reader = Reader::new(bytes.clone(), Layout::new(0, NEVER_FLEXIBLE), BUDGET_BYTES);
    reader.layout.version = reader.read().unwrap_or(0);
    reader.read().unwrap_or_default()
}

fn each(topics: &[Partitions]) -> impl Iterator<Item = TopicPartition> {
    topics.iter().flat_map(|it| {
        (it.partitions.iter()).map(|index| TopicPartition::new(it.topic.clone(), *index))
    })
}

/// This client gives up its partitions before it joins, so it owns none.
pub fn subscription(topics: &[Text]) -> Bytes {
    encode(&Subscription {
        topics: topics.into(),
        ..Subscription::default()
    })
}

pub fn assigned_partitions(assignment: &Bytes) -> Vec<TopicPartition> {
    each(&decode::<Assignment>(assignment).assigned_partitions).collect()
}

pub struct Members(BTreeMap<Text, Subscription>);

impl Members {
    pub fn new(members: &[JoinGroupResponseMember]) -> Self {
        let read = |it: &JoinGroupResponseMember| (it.member_id.clone(), decode(&it.metadata));
        Self(members.iter().map(read).collect())
    }

    pub fn topics(&self) -> Vec<Text> {
        let mut topics = Vec::from_iter(self.0.values().flat_map(|it| it.topics.clone()));
        topics.sort();
        topics.dedup();
        topics
    }

    /// `partitions` are in order.
    pub fn assign(
        &self,
        assignor: &str,
        partitions: &[TopicPartition],
    ) -> Vec<SyncGroupRequestAssignment> {
        let mut owners = HashMap::new();
        for (member, it) in self.0.iter().filter(|_| assignor == COOPERATIVE) {
            owners.extend(each(&it.owned_partitions).map(|partition| (partition, member)));
        }
        let mut shares: BTreeMap<_, _> = self.0.keys().map(|it| (it, Vec::new())).collect();
        let mut turn = 0;
        for of_topic in partitions.chunk_by(|a, b| a.topic == b.topic) {
            let readers = self
                .0
                .iter()
                .filter(|(_, it)| it.topics.contains(&of_topic[0].topic));
            let readers = Vec::from_iter(readers.map(|(member, _)| member));
            for (place, partition) in of_topic.iter().enumerate().filter(|_| !readers.is_empty()) {
                let reader = readers[match assignor {
                    ROUND_ROBIN => turn % readers.len(),
                    _ => place * readers.len() / of_topic.len(),
                }];
                turn += 1;
                // Its owner sees that it has lost the partition, lets go, and starts a second round.
                if owners.get(partition).is_none_or(|owner| *owner == reader) {
                    shares.entry(reader).or_default().push(partition);
                }
            }
        }
        let assignment = |(member, share): (&Text, Vec<&TopicPartition>)| {
            let topics = by_topic(share.into_iter().map(|it| (it, it.index)));
            let topics = topics.map(|(topic, partitions)| Partitions { topic, partitions });
            SyncGroupRequestAssignment {
                member_id: member.clone(),
                assignment: encode(&Assignment {
                    assigned_partitions: topics.collect(),
                    user_data: None,
                }),
            }
        };
        shares.into_iter().map(assignment).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn shares(assignor: &str, owned_by_b: Vec<i32>) -> String {
        let b = Subscription {
            topics: vec!["t".into(), "u".into()],
            user_data: None,
            owned_partitions: vec![Partitions {
                topic: "t".into(),
                partitions: owned_by_b,
            }],
        };
        let members = [("a", subscription(&["t".into()])), ("b", encode(&b))];
        let members = members.map(|(id, metadata)| JoinGroupResponseMember {
            member_id: id.into(),
            metadata,
            ..JoinGroupResponseMember::default()
        });
        let partitions = [("t", 0), ("t", 1), ("t", 2), ("u", 0)];
        let partitions = partitions.map(|(topic, index)| TopicPartition::new(topic, index));
        let assigned = Members::new(&members).assign(assignor, &partitions);
        let shares = assigned
            .iter()
            .map(|it| assigned_partitions(&it.assignment));
        format!("{:?}", Vec::from_iter(shares))
    }

    #[test]
    fn each_partition_goes_to_one_member_that_wants_it() {
        assert_eq!(shares("range", vec![0]), "[[t-0, t-1], [t-2, u-0]]");
        assert_eq!(shares(ROUND_ROBIN, vec![]), "[[t-0, t-2], [t-1, u-0]]");
    }

    #[test]
    fn a_cooperative_member_lets_go_before_its_partition_moves() {
        assert_eq!(shares(COOPERATIVE, vec![0, 2]), "[[t-1], [t-2, u-0]]");
        assert_eq!(shares(COOPERATIVE, vec![2]), "[[t-0, t-1], [t-2, u-0]]");
    }
}
