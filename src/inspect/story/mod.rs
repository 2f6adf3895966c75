//! Joins what each node saw into one story.
//!
//! No two machines share a clock. Each step has a time on the clock of the process that joins, which
//! is right to within a round trip. `causes` finds what must come first, by requests, epochs and
//! offsets, and that overrules those times.

mod causes;
mod cursor;
#[cfg(test)]
mod tests;
mod tidy;

use std::collections::HashMap;

use serde::{Deserialize, Serialize};

use self::causes::Causes;
pub use self::cursor::{Cursor, Life};
use super::views::Step;

/// What one node saw between a start and a stop.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Part {
    pub life: Life,
    /// In order, each with its time in microseconds.
    pub steps: Vec<(i64, Step)>,
    /// How far those times may be off.
    pub error_us: i64,
}

/// A step before it has its place.
struct Seen {
    step: Step,
    life: Life,
    at_us: i64,
    error_us: i64,
}

impl Seen {
    fn is(&self, kind: &str) -> bool {
        self.step.kind == kind
    }

    fn number(&self, field: &str) -> Option<i64> {
        self.step.fields[field].as_i64()
    }

    fn partition(&self) -> Option<&str> {
        self.step.fields["partition"].as_str()
    }

    /// Those of a request between nodes, or else its one.
    fn partitions(&self) -> impl Iterator<Item = &str> {
        let listed = self.step.fields["partitions"]
            .as_array()
            .into_iter()
            .flatten();
        (listed.filter_map(|it| it.as_str())).chain(self.partition())
    }
}

/// The steps that come after `since`, up to the last that lies within `until`.
///
/// Nodes answer one after another, so a later answer may show the effect of what an earlier one
/// lacks. `until` is where the nodes stood before any of them was asked, which has no such gap.
/// With an `id`, only those changes of replicas are told that bear on it.
pub fn join(
    parts: Vec<Part>,
    id: Option<&str>,
    since: &Cursor,
    until: &Cursor,
) -> (Vec<Step>, Cursor) {
    let seen = flatten(parts, id);
    let causes = Causes::among(&seen);
    let mut order = in_causal_order(&seen, &causes);
    let is_within = |cursor: &Cursor, it: &Seen| cursor.has(it.life, it.step.sequence);
    let last = order.iter().rposition(|it| is_within(until, &seen[*it]));
    order.truncate(last.map_or(0, |it| it + 1));

    let mut cursor = since.clone();
    cursor.include(until);
    // A replayed step may stand before others that its node saw first.
    for it in order
        .iter()
        .map(|it| &seen[*it])
        .filter(|it| !it.is("replayed"))
    {
        cursor.advance(it.life, it.step.sequence);
    }
    let told = (1..).zip(tidy::tell(&seen, &order, &causes, id));
    let news = told.filter(|(_, (index, step))| {
        let it = &seen[*index];
        !since.has(it.life, step.sequence) && is_within(&cursor, it)
    });
    let steps = news.map(|(sequence, (_, step))| Step { sequence, ..step });
    (steps.collect(), cursor)
}

/// A partition knows only the producer. Its id is what any coordinator says it is.
fn flatten(parts: Vec<Part>, id: Option<&str>) -> Vec<Seen> {
    let mut all = Vec::new();
    for Part {
        life,
        steps,
        error_us,
    } in parts
    {
        all.extend(steps.into_iter().map(|(at_us, step)| Seen {
            step,
            life,
            at_us,
            error_us,
        }));
    }
    let named = all.iter().filter(|it| it.step.state.is_some());
    let ids: HashMap<i64, String> = named
        .filter_map(|it| Some((it.number("producer_id")?, it.step.transactional_id.clone())))
        .collect();
    all.retain_mut(|it| {
        let producer = it.number("producer_id");
        if it.step.transactional_id.is_empty() {
            let known = id.or_else(|| ids.get(&producer?).map(String::as_str));
            it.step.transactional_id = known.unwrap_or_default().into();
        }
        producer.is_none() || !it.step.transactional_id.is_empty()
    });
    all
}

/// By time, with each step's causes drawn ahead of it. Causes that form a circle cannot all be
/// true, and the last that is found is passed over.
fn in_causal_order(seen: &[Seen], causes: &Causes) -> Vec<usize> {
    let mut by_time = Vec::from_iter((0..seen.len()).filter(|it| !causes.is_copy(*it)));
    by_time.sort_by_key(|it| seen[*it].at_us);
    let (mut order, mut is_visited) = (Vec::new(), vec![false; seen.len()]);
    for start in by_time {
        // A replayed step has only its writer's clock to go by, so it waits for its causes.
        let waits =
            seen[start].is("replayed") && causes.of(start).iter().any(|it| !is_visited[*it]);
        if waits || std::mem::replace(&mut is_visited[start], true) {
            continue;
        }
        let mut path = vec![start];
        while let Some(&step) = path.last() {
            let open = causes.of(step).iter().filter(|it| !is_visited[**it]);
            match open.min_by_key(|it| seen[**it].at_us) {
                Some(&cause) => {
                    is_visited[cause] = true;
                    path.push(cause);
                }
                None => order.extend(path.pop()),
            }
        }
    }
    order
}
