//! The two ways to share partitions out among members.

use std::collections::{BTreeMap, BTreeSet};

use crate::config::Assignor;
use crate::coordinator::group::modern::partitions::Partitions;
use crate::types::{PartitionId, TopicId};

/// Each topic's partition count.
pub type Topics = BTreeMap<TopicId, i32>;

pub struct Subscriber {
    pub topics: Topics,
    /// Its last target going in, and its new one coming out.
    pub partitions: Partitions,
}

pub fn assign(assignor: Assignor, members: &mut [Subscriber]) {
    match assignor {
        Assignor::Uniform => uniform(members),
        Assignor::Range => range(members),
    }
}

/// For each topic and its partition count, the positions of its subscribers.
fn audiences(members: &[Subscriber]) -> BTreeMap<(TopicId, i32), Vec<usize>> {
    let mut audiences = BTreeMap::<_, Vec<_>>::new();
    for (position, member) in members.iter().enumerate() {
        for (&topic, &count) in &member.topics {
            audiences.entry((topic, count)).or_default().push(position);
        }
    }
    audiences
}

/// Cuts each topic into runs, so that topics of one size are split alike and can be joined.
fn range(members: &mut [Subscriber]) {
    (members.iter_mut()).for_each(|member| member.partitions.clear());
    for ((topic, count), audience) in audiences(members) {
        let (share, extra) = (
            count as usize / audience.len(),
            count as usize % audience.len(),
        );
        let mut partitions = (0..count).map(|index| PartitionId { topic, index });
        for (rank, position) in audience.into_iter().enumerate() {
            let run = partitions.by_ref().take(share + usize::from(rank < extra));
            members[position].partitions.extend(run);
        }
    }
}

/// Evens out the counts, and moves a partition only to that end.
fn uniform(members: &mut [Subscriber]) {
    let mut taken = Partitions::new();
    for Subscriber { topics, partitions } in members.iter_mut() {
        partitions.retain(|partition| {
            let count = topics.get(&partition.topic);
            count.is_some_and(|count| partition.index < *count) && taken.insert(*partition)
        });
    }
    // Topics with few subscribers leave the least choice, so they go first.
    let mut audiences: Vec<_> = audiences(members).into_iter().collect();
    audiences.sort_by_key(|(_, audience)| audience.len());
    for ((topic, count), audience) in audiences {
        let mut loads = by_load(members, audience);
        for partition in (0..count).map(|index| PartitionId { topic, index }) {
            if !taken.contains(&partition)
                && let Some((load, position)) = loads.pop_first()
            {
                members[position].partitions.insert(partition);
                loads.insert((load + 1, position));
            }
        }
    }
    // Each move lowers the sum of the loads' squares, so this ends.
    while even_out(members) {}
}

fn by_load(
    members: &[Subscriber],
    positions: impl IntoIterator<Item = usize>,
) -> BTreeSet<(usize, usize)> {
    let load = |position: usize| (members[position].partitions.len(), position);
    positions.into_iter().map(load).collect()
}

/// Moves partitions from the fullest members to the emptiest that want them. Says whether it did.
fn even_out(members: &mut [Subscriber]) -> bool {
    let mut loads = by_load(members, 0..members.len());
    let mut has_moved = false;
    while let Some((most, giver)) = loads.pop_last() {
        let mut takers = loads.iter().take_while(|(load, _)| load + 1 < most);
        let found = takers.find_map(|&(load, taker)| {
            let mut offered = members[giver].partitions.iter().rev();
            let wanted = offered.find(|offer| members[taker].topics.contains_key(&offer.topic));
            Some((load, taker, *wanted?))
        });
        if let Some((load, taker, partition)) = found {
            members[giver].partitions.remove(&partition);
            members[taker].partitions.insert(partition);
            loads.remove(&(load, taker));
            loads.extend([(load + 1, taker), (most - 1, giver)]);
            has_moved = true;
        }
    }
    has_moved
}

#[cfg(test)]
mod tests {
    use proptest::collection::vec;
    use proptest::prelude::*;

    use super::*;
    use crate::types::Uuid;

    fn subscriber(counts: &[i32], wants: &[bool]) -> Subscriber {
        let topics = (0..).map(|id| TopicId(Uuid(id))).zip(counts.to_vec());
        let wanted = topics.zip(wants).filter(|(_, is_wanted)| **is_wanted);
        Subscriber {
            topics: wanted.map(|(topic, _)| topic).collect(),
            partitions: Partitions::new(),
        }
    }

    fn check_each_partition_has_one_subscriber(members: &[Subscriber]) {
        let given = members.iter().flat_map(|member| {
            let partitions = member.partitions.iter();
            partitions.filter(|p| p.index < member.topics[&p.topic])
        });
        let given: Vec<_> = given.collect();
        let total: i32 = audiences(members).keys().map(|(_, count)| count).sum();
        assert_eq!(given.len(), total as usize);
        assert_eq!(BTreeSet::from_iter(given).len(), total as usize);
    }

    proptest! {
        #[test]
        fn any_subscriptions_are_served(
            counts in vec(1..12, 4),
            wants in vec(vec(any::<bool>(), 4), 1..7),
        ) {
            let mut members: Vec<_> = wants.iter().map(|w| subscriber(&counts, w)).collect();
            range(&mut members);
            check_each_partition_has_one_subscriber(&members);
            members.swap_remove(0);
            uniform(&mut members);
            check_each_partition_has_one_subscriber(&members);
            prop_assert!(!even_out(&mut members));
        }

        #[test]
        fn uniform_moves_only_the_newcomers_share(counts in vec(1..20, 3), size in 1..8_usize) {
            let member = || subscriber(&counts, &[true; 3]);
            let mut members: Vec<_> = std::iter::repeat_with(member).take(size).collect();
            uniform(&mut members);
            let before: Vec<_> = members.iter().map(|m| m.partitions.clone()).collect();
            members.push(member());
            uniform(&mut members);
            let share = counts.iter().sum::<i32>() as usize / members.len();
            for (old, new) in before.iter().zip(&members) {
                prop_assert!(new.partitions.is_subset(old));
                prop_assert!((share..=share + 1).contains(&new.partitions.len()));
            }
            prop_assert_eq!(members[size].partitions.len(), share);
        }
    }
}
