//! Lays the states that a leader writes over those that are stored.

use std::collections::BTreeMap;

use crate::protocol::messages::write_share_group_state::StateBatch;
use crate::types::Offset;

/// The result is in order, and has nothing before `start`. Where batches overlap, the higher delivery
/// count wins, and then the later state. So writes that overtake each other end up alike.
pub fn combine<'a>(
    batches: impl Iterator<Item = &'a StateBatch>,
    start: Offset,
) -> Vec<StateBatch> {
    let mut edges = Vec::new();
    for batch in batches.filter(|it| it.last_offset >= start.max(it.first_offset)) {
        let rank = (batch.delivery_count, batch.delivery_state);
        edges.push((batch.first_offset.max(start).0, rank, 1));
        edges.push((batch.last_offset.0.saturating_add(1), rank, -1));
    }
    edges.sort_unstable();
    let (mut open, mut combined) = (BTreeMap::<_, i32>::new(), Vec::<StateBatch>::new());
    for (index, &(offset, rank, change)) in edges.iter().enumerate() {
        let count = open.remove(&rank).unwrap_or(0) + change;
        open.extend((count != 0).then_some((rank, count)));
        let end = edges
            .get(index + 1)
            .map(|it| it.0)
            .filter(|it| *it > offset);
        let Some((end, (&winner, _))) = end.zip(open.last_key_value()) else {
            continue;
        };
        match combined.last_mut() {
            Some(it)
                if it.last_offset.0 + 1 == offset
                    && (it.delivery_count, it.delivery_state) == winner =>
            {
                it.last_offset = Offset(end - 1);
            }
            _ => combined.push(StateBatch {
                first_offset: Offset(offset),
                last_offset: Offset(end - 1),
                delivery_count: winner.0,
                delivery_state: winner.1,
            }),
        }
    }
    combined
}

#[cfg(test)]
mod tests {
    use proptest::collection::vec;
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #[test]
        fn each_offset_gets_the_highest_state_that_covers_it(
            given in vec((0..30_i64, 0..8_i64, 0..3_i16, 0..5_i8), 0..8),
            start in -1..20_i64,
        ) {
            let given = Vec::from_iter(given.into_iter().map(|it| StateBatch {
                first_offset: Offset(it.0),
                last_offset: Offset(it.0 + it.1),
                delivery_count: it.2,
                delivery_state: it.3,
            }));
            let ranks = |batches: &[StateBatch], offset| {
                let covering = batches.iter().filter(|it| (it.first_offset.0..=it.last_offset.0).contains(&offset));
                Vec::from_iter(covering.map(|it| (it.delivery_count, it.delivery_state)))
            };
            let combined = combine(given.iter(), Offset(start));
            for offset in 0..40 {
                let highest = ranks(&given, offset).into_iter().max().filter(|_| offset >= start);
                prop_assert_eq!(ranks(&combined, offset), Vec::from_iter(highest));
            }
        }
    }
}
