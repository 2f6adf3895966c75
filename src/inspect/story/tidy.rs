//! Tells once what several nodes saw, and leaves out what does not bear on the story.

use std::collections::{HashMap, HashSet};

use super::Seen;
use super::causes::Causes;
use crate::inspect::fold::is_partition;
use crate::inspect::views::Step;
use crate::types::internal;

/// The steps that are told, in `order`, each with its place in `seen`.
pub fn tell(
    seen: &[Seen],
    order: &[usize],
    causes: &Causes,
    id: Option<&str>,
) -> Vec<(usize, Step)> {
    let mut teller = Teller {
        is_of_one_id: id.is_some(),
        ..Teller::default()
    };
    // Only the coordinator knows how long a marker took.
    let answers = causes.markers.iter();
    let durations: HashMap<_, _> = answers
        .map(|(answer, marker)| (*marker, seen[*answer].step.duration_ms))
        .collect();
    let mut told = Vec::new();
    for &index in order {
        let it = &seen[index];
        let is_echo = it.step.error.is_none() && causes.markers.contains_key(&index);
        if let Some(mut step) = teller.word(it).filter(|_| !is_echo) {
            step.duration_ms = step.duration_ms.or_else(|| *durations.get(&index)?);
            told.push((index, step));
        }
    }
    told
}

#[derive(Default)]
struct Teller<'a> {
    is_of_one_id: bool,
    has_begun: bool,
    is_unfinished: bool,
    /// Of each partition that is in the story so far, the last offset that it has written there.
    written: HashMap<&'a str, Option<i64>>,
    /// Each change of a replica that has been told, by its kind, partition and epochs.
    changes: HashSet<(&'a str, &'a str, [Option<i64>; 2])>,
    /// Why each leader of `__transaction_state` was elected, by partition and epoch.
    elections: HashMap<(&'a str, Option<i64>), &'a str>,
    /// For each id, the node that has last begun phase two, unless another has taken over since.
    phase_two: HashMap<&'a str, Option<i32>>,
    /// The partitions that a node has sent an id's marker to since it began phase two.
    sent: HashMap<(&'a str, Option<i32>), HashSet<&'a str>>,
}

impl<'a> Teller<'a> {
    fn word(&mut self, it: &'a Seen) -> Option<Step> {
        let (id, mut step) = (&*it.step.transactional_id, it.step.clone());
        match &*step.kind {
            "leader" | "isr" | "truncation" => return self.is_news(it).then_some(step),
            "control" => return (self.has_begun || !self.is_of_one_id).then_some(step),
            "append" | "marker" => {
                let last = self.written.entry(it.partition()?).or_default();
                *last = it.number("last_offset").max(*last);
            }
            "takeover" => {
                let election = (it.partition()?, it.number("coordinator_epoch"));
                step.detail = self
                    .elections
                    .get(&election)
                    .map_or(step.detail, |it| (*it).into());
                self.written.entry(election.0).or_default();
                self.phase_two.remove(id);
            }
            "write-markers" => {
                if !step.detail.is_empty() {
                    step.detail = "resumed by the new coordinator".into();
                }
                self.phase_two.insert(id, step.node);
                self.sent.remove(&(id, step.node));
            }
            "send-markers" => {
                let sent = self.sent.entry((id, step.node)).or_default();
                let is_retry = it.partitions().any(|it| sent.contains(it));
                sent.extend(it.partitions());
                if is_retry {
                    step.detail = format!("again, {}", step.detail);
                } else if self.phase_two.get(id) == Some(&step.node) {
                    return None;
                }
                let epoch = it.number("coordinator_epoch")?;
                step.detail = format!("{}, in coordinator epoch {epoch}", step.detail);
            }
            _ => {}
        }
        self.has_begun = true;
        if let Some(state) = &step.state {
            self.is_unfinished = state == "Ongoing" || state.starts_with("Prepare");
        }
        (it.step.added.iter()).for_each(|added| _ = self.written.entry(added).or_default());
        Some(step)
    }

    /// Each replica reports a change of leader or ISR, and a truncation is its own.
    fn is_news(&mut self, it: &'a Seen) -> bool {
        let Some(partition) = it.partition() else {
            return false;
        };
        let epochs = ["leader_epoch", "partition_epoch"].map(|name| it.number(name));
        if !it.is("truncation") && !self.changes.insert((&it.step.kind, partition, epochs)) {
            return false;
        }
        // The takeover tells of it.
        if it.is("leader")
            && partition.starts_with(internal::TRANSACTIONS)
            && it.number("leader").is_some()
        {
            self.elections
                .insert((partition, epochs[0]), &it.step.detail);
            return false;
        }
        let (written, is_users) = (self.written.get(partition), is_partition(partition));
        if it.is("isr") && !is_users {
            return false;
        }
        if !self.is_of_one_id {
            return is_users || written.is_some();
        }
        // Once a transaction has ended, only the loss of records can change what became of it.
        let may_lose = match &*it.step.kind {
            "truncation" => written.is_some_and(|last| *last >= it.number("first_offset")),
            _ => it.step.fields["is_unclean"] == true,
        };
        written.is_some() && (self.is_unfinished || may_lose)
    }
}
