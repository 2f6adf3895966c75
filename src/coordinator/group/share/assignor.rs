//! Gives every member a partition, and every partition a member, in even shares.

use std::collections::{BTreeMap, BTreeSet};

use crate::coordinator::group::modern::partitions::Partitions;
use crate::types::PartitionId;

/// Shares `partitions` out among members that all want them. `old` is each one's last target, of
/// which it keeps what it can.
pub fn share_out(partitions: &Partitions, old: &[&Partitions]) -> Vec<Partitions> {
    let readers = old.len().div_ceil(partitions.len().max(1));
    let total = readers * partitions.len();
    let (share, mut extra) = (total / old.len(), total % old.len());
    let mut places: BTreeMap<PartitionId, usize> =
        partitions.iter().map(|it| (*it, readers)).collect();
    let mut keep = |old: &&Partitions| {
        let mut kept = Partitions::new();
        for partition in old.iter() {
            let has_room = kept.len() < share || kept.len() == share && extra > 0;
            if let Some(left) = places
                .get_mut(partition)
                .filter(|left| **left > 0 && has_room)
            {
                (*left, extra) = (*left - 1, extra - usize::from(kept.len() == share));
                kept.insert(*partition);
            }
        }
        kept
    };
    let mut targets = Vec::from_iter(old.iter().map(&mut keep));
    let mut loads = BTreeSet::from_iter(targets.iter().map(Partitions::len).zip(0..));
    for (partition, left) in places {
        let lacking = loads
            .iter()
            .filter(|(_, it): &&(_, usize)| !targets[*it].contains(&partition));
        for (load, member) in Vec::from_iter(lacking.take(left).copied()) {
            targets[member].insert(partition);
            loads.remove(&(load, member));
            loads.insert((load + 1, member));
        }
    }
    targets
}

#[cfg(test)]
mod tests {
    use proptest::collection::vec;
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #[test]
        fn all_have_work_and_keep_it_while_nothing_changes(sizes in vec((1..9_usize, 1..9), 1..5)) {
            let mut targets = Vec::new();
            for (member_count, partition_count) in sizes {
                let topic = Default::default();
                let partitions = Partitions::from_iter((0..partition_count).map(|index| PartitionId { topic, index }));
                targets.resize(member_count, Partitions::new());
                targets = share_out(&partitions, &Vec::from_iter(&targets));
                prop_assert!(targets.iter().all(|it| !it.is_empty()));
                prop_assert_eq!(&Partitions::from_iter(targets.iter().flatten().copied()), &partitions);
                let loads = || targets.iter().map(Partitions::len);
                prop_assert!(loads().max() <= loads().min().map(|it| it + 1));
                prop_assert_eq!(&share_out(&partitions, &Vec::from_iter(&targets)), &targets);
            }
        }
    }
}
