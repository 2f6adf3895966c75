//! Chooses new replicas for partitions, so that little data moves and the brokers end up even.

use std::collections::BTreeMap;

use crate::types::Text;

pub struct Placement(BTreeMap<i32, Candidate>);

#[derive(Default)]
struct Candidate {
    rack: Option<Text>,
    replicas: usize,
    /// The partitions whose preferred leader it is.
    firsts: usize,
    /// Those of them that are of the topic being placed.
    firsts_in_topic: usize,
}

impl Placement {
    /// `brokers` may be chosen, and have these racks. `assignments` are those of all partitions.
    pub fn new<'a>(
        brokers: impl IntoIterator<Item = (i32, Option<Text>)>,
        assignments: impl IntoIterator<Item = &'a [i32]>,
    ) -> Self {
        let candidate = |rack| Candidate {
            rack,
            ..Candidate::default()
        };
        let brokers = brokers.into_iter().map(|(id, rack)| (id, candidate(rack)));
        let mut placement = Self(brokers.collect());
        (assignments.into_iter()).for_each(|it| placement.count(it, 1));
        placement
    }

    pub fn broker_count(&self) -> usize {
        self.0.len()
    }

    /// A topic's partitions are busy together, so its own leaders are shared out first.
    pub fn begin_topic<'a>(&mut self, assignments: impl IntoIterator<Item = &'a [i32]>) {
        self.0.values_mut().for_each(|it| it.firsts_in_topic = 0);
        for first in assignments.into_iter().filter_map(<[i32]>::first) {
            self.0
                .entry(*first)
                .and_modify(|it| it.firsts_in_topic += 1);
        }
    }

    fn count(&mut self, replicas: &[i32], step: isize) {
        for (place, id) in replicas.iter().enumerate() {
            if let Some(broker) = self.0.get_mut(id) {
                broker.replicas = broker.replicas.saturating_add_signed(step);
                for firsts in [&mut broker.firsts, &mut broker.firsts_in_topic] {
                    *firsts = firsts.saturating_add_signed(step * isize::from(place == 0));
                }
            }
        }
    }

    /// Takes one replica at a time: one that exists if it can, then one in another rack, then the
    /// broker with the fewest. With `spreads`, that one exists counts last.
    pub fn place(&mut self, old: &[i32], factor: usize, spreads: bool) -> Vec<i32> {
        self.count(old, -1);
        let mut new = Vec::new();
        for _ in 0..factor.min(self.0.len()) {
            let free = self.0.iter().filter(|(id, _)| !new.contains(*id));
            let best = free.min_by_key(|(id, it)| {
                let shares_rack =
                    |other: &&i32| it.rack.is_some() && self.0[*other].rack == it.rack;
                let (in_rack, is_new) = (new.iter().filter(shares_rack).count(), !old.contains(id));
                (is_new && !spreads, in_rack, it.replicas, is_new)
            });
            new.extend(best.map(|(id, _)| *id));
        }
        new.sort_by_key(|id| old.iter().position(|it| it == id).unwrap_or(old.len()));
        if spreads || new != old {
            let load = |it: &Candidate| (it.firsts_in_topic, it.firsts);
            let first = (0..new.len()).min_by_key(|place| load(&self.0[&new[*place]]));
            new.rotate_left(first.unwrap_or(0));
        }
        self.count(&new, 1);
        new
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Brokers are numbered from 1, and each has the rack of its letter, or none for `-`.
    fn placed(racks: &str, old: &[&[i32]], factor: usize, spreads: bool) -> Vec<Vec<i32>> {
        let racks = racks
            .chars()
            .map(|it| (it != '-').then(|| it.to_string().into()));
        let mut placement = Placement::new((1..).zip(racks), old.iter().copied());
        placement.begin_topic(old.iter().copied());
        (old.iter().map(|it| placement.place(it, factor, spreads))).collect()
    }

    #[test]
    fn a_lone_brokers_partitions_grow_and_share_their_leaders_out() {
        let new = placed("---", &[&[1], &[1], &[1]], 3, false);
        assert_eq!(new, [[2, 3, 1], [3, 1, 2], [1, 2, 3]]);
    }

    #[test]
    fn each_topic_has_its_own_leaders_shared_out() {
        let mut placement = Placement::new((1..=3).map(|id| (id, None)), [&[1][..]; 33]);
        for count in [30, 3] {
            placement.begin_topic(vec![&[1][..]; count]);
            let firsts = Vec::from_iter((0..count).map(|_| placement.place(&[1], 3, false)[0]));
            let of = |id| firsts.iter().filter(|it| **it == id).count();
            assert_eq!([1, 2, 3].map(of), [count / 3; 3]);
        }
    }

    #[test]
    fn what_fits_stays_and_a_broker_that_is_left_out_is_replaced() {
        let new = placed("---", &[&[2, 1], &[1, 2], &[4, 1]], 2, false);
        assert_eq!(new, [[2, 1], [1, 2], [3, 1]]);
    }

    #[test]
    fn another_rack_comes_before_an_emptier_broker() {
        assert_eq!(placed("aab", &[&[1], &[3], &[3]], 2, false)[0], [1, 3]);
    }

    #[test]
    fn spreading_fills_a_new_broker_and_then_changes_nothing() {
        let new = placed("----", &[&[1, 2, 3][..]; 8], 3, true);
        for id in 1..=4 {
            assert_eq!(
                new.iter().filter(|it| it.contains(&id)).count(),
                6,
                "{new:?}"
            );
            assert_eq!(new.iter().filter(|it| it[0] == id).count(), 2, "{new:?}");
        }
        let again = Vec::from_iter(new.iter().map(Vec::as_slice));
        assert_eq!(placed("----", &again, 3, true), new);
    }
}
