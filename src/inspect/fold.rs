//! Folds what a wide transaction does in each of its partitions into one step for all of them.

use std::collections::{HashMap, HashSet};

use super::views::Step;
use crate::types::{TopicPartition, internal};

/// Steps over no more partitions than this are shown one by one.
const UNFOLDED_MAX: usize = 8;

/// Nothing is folded across a change of state or of coordinator, so each of those stays, and in its place.
pub fn fold(steps: Vec<Step>) -> Vec<Step> {
    let (mut folded, mut stretch) = (Vec::new(), Vec::new());
    for step in steps {
        let is_turn = matches!(&*step.kind, "takeover" | "control");
        if is_turn || (step.state.is_some() && !is_addition(&step)) {
            folded.extend(fold_stretch(std::mem::take(&mut stretch)));
            folded.push(step);
        } else {
            stretch.push(step);
        }
    }
    folded.extend(fold_stretch(stretch));
    folded
}

fn is_addition(step: &Step) -> bool {
    step.state.as_deref() == Some("Ongoing") && step.previous_state == step.state
}

/// Whether a lane is a partition of a user's topic.
pub fn is_partition(lane: &str) -> bool {
    TopicPartition::from_directory_name(bare(lane))
        .is_some_and(|it| !internal::is_internal(&it.topic))
}

fn partitions_of(step: &Step) -> impl Iterator<Item = &String> {
    let named = step.from.iter().chain(&step.to).chain(&step.added);
    named.filter(|it| is_partition(it))
}

fn fold_stretch(steps: Vec<Step>) -> Vec<Step> {
    let partitions = steps.iter().flat_map(partitions_of).map(|it| bare(it));
    if partitions.collect::<HashSet<_>>().len() <= UNFOLDED_MAX {
        return steps;
    }
    let (mut groups, mut positions) = (Vec::<Vec<Step>>::new(), HashMap::new());
    for step in steps {
        let others = |lanes: &[String]| -> Vec<String> {
            (lanes.iter().filter(|it| !is_partition(it)).cloned()).collect()
        };
        let lanes = [others(&step.from), others(&step.to)];
        let key = (step.kind.clone(), common_label(&step), lanes);
        let position = *positions.entry(key).or_insert(groups.len());
        groups.resize_with(groups.len().max(position + 1), Vec::new);
        groups[position].push(step);
    }
    groups.iter().map(|alike| merge(alike)).collect()
}

fn bare(lane: &str) -> &str {
    lane.strip_prefix("partition/").unwrap_or(lane)
}

/// A step's label without its offsets.
fn common_label(step: &Step) -> String {
    match (&*step.kind, &step.result) {
        ("append", _) => "append".into(),
        ("marker", Some(result)) => format!("{result} marker"),
        _ => step.label.clone(),
    }
}

/// It has the time of the first, and the duration of the slowest.
fn merge(alike: &[Step]) -> Step {
    let first = alike[0].clone();
    if alike.len() == 1 {
        let folded = u64::from(partitions_of(&first).nth(1).is_some());
        return Step { folded, ..first };
    }
    let union = |of: fn(&Step) -> &Vec<String>| -> Vec<String> {
        let mut seen = HashSet::new();
        (alike
            .iter()
            .flat_map(of)
            .filter(|it| seen.insert(*it))
            .cloned())
        .collect()
    };
    let mut step = Step {
        folded: alike.len() as u64,
        label: format!("{} ×{}", common_label(&first), alike.len()),
        from: union(|it| &it.from),
        to: union(|it| &it.to),
        added: union(|it| &it.added),
        duration_ms: (alike.iter().filter_map(|it| it.duration_ms)).reduce(f64::max),
        request: (first.request.clone())
            .filter(|_| alike.iter().all(|it| it.request == first.request)),
        node: (first.node).filter(|_| alike.iter().all(|it| it.node == first.node)),
        fields: serde_json::Value::Null,
        ..first
    };
    if alike.iter().any(|it| it.detail != step.detail) {
        step.detail = match &Vec::from_iter(partitions_of(&step).map(|it| bare(it)))[..] {
            [] => format!("the first: {}", step.detail),
            [one] => format!("in {one}"),
            [first, rest @ ..] => format!("in {first} and {} more", rest.len()),
        };
    }
    step
}
