//! What a step has caused, as any Kafka broker tells it, and as Klamm does.

use std::collections::{BTreeMap, HashMap, HashSet};

use super::producers::list_offsets;
use crate::events::escape;
use crate::inspect::fold;
use crate::inspect::views::Step;
use crate::network::ClientError;
use crate::protocol::messages::describe_transactions::TransactionState;
use crate::tools::cli::inspect::print::{self, table};
use crate::tools::client::{Client, LATEST, Offsets};
use crate::types::Isolation::{ReadCommitted, ReadUncommitted};
use crate::types::{Offset, Producer, Text, TopicPartition};

/// Changes in more partitions than this are only counted.
const PARTITIONS_SHOWN_MAX: usize = 8;

pub struct Observer {
    pub client: Client,
    /// By transactional id, with the words in which it was last reported.
    transactions: BTreeMap<Text, (Option<TransactionState>, String)>,
    /// Each with its last stable offset and its high watermark.
    partitions: BTreeMap<TopicPartition, [Offset; 2]>,
    groups: BTreeMap<Text, Offsets>,
}

/// Where something has happened, and what.
pub type Cause = (String, String);

fn line(place: &str, what: &str) -> Cause {
    (escape(place), what.into())
}

pub fn aligned(causes: &[Cause]) -> Vec<String> {
    const PLACE_WIDTH_MIN: usize = 26;
    let widths = causes.iter().map(|(place, _)| place.chars().count());
    let width = widths.fold(PLACE_WIDTH_MIN, usize::max);
    let padding = |place: &str| " ".repeat(width - place.chars().count());
    let line = |(place, what): &Cause| format!("  {place}{}  {what}", padding(place));
    causes.iter().map(line).collect()
}

impl Observer {
    pub fn new(client: Client) -> Self {
        Self {
            client,
            transactions: BTreeMap::new(),
            partitions: BTreeMap::new(),
            groups: BTreeMap::new(),
        }
    }

    pub fn watch_transaction(&mut self, id: &Text) {
        self.transactions.entry(id.clone()).or_default();
    }

    pub fn watches(&self, id: &str) -> bool {
        self.transactions.contains_key(id)
    }

    pub async fn watch_partitions(
        &mut self,
        partitions: &[TopicPartition],
    ) -> Result<(), ClientError> {
        let mut new = partitions.to_vec();
        new.retain(|it| !self.partitions.contains_key(it));
        let found = self.ends_of(&new).await?;
        self.partitions.extend(found);
        Ok(())
    }

    pub async fn watch_group(&mut self, group: &Text) -> Result<(), ClientError> {
        if !self.groups.contains_key(group) {
            let offsets = self.client.committed_offsets(group, None, false).await?;
            self.groups.insert(group.clone(), offsets);
        }
        Ok(())
    }

    /// Asks the coordinators, and returns the ids whose markers are, or may be, still on their way.
    pub async fn ending(&mut self) -> Vec<Text> {
        let mut ending = Vec::new();
        for (id, (known, _)) in &mut self.transactions {
            let described = self.client.describe_transaction(id).await;
            let is_ending = match &described {
                Ok(it) => it.transaction_state.starts_with("Prepare"),
                Err(failure) => failure.is_retriable(),
            };
            ending.extend(is_ending.then(|| id.clone()));
            *known = described.ok();
        }
        ending
    }

    /// As `ending` has last found it.
    pub fn state_of(&self, id: &str) -> Option<String> {
        let it = self.transactions.get(id)?.0.as_ref()?;
        let producer = Producer::new(it.producer_id, it.producer_epoch);
        let partitions = it.topics.iter().flat_map(|topic| {
            (topic.partitions.iter()).map(|index| TopicPartition::new(topic.topic.clone(), *index))
        });
        let mut partitions = Vec::from_iter(partitions);
        partitions.sort();
        let places = match Vec::from_iter(partitions.iter().map(ToString::to_string)) {
            names if names.is_empty() => String::new(),
            names => format!(" in {}", print::list(&names)),
        };
        Some(format!("{}{places} ({producer})", it.transaction_state))
    }

    pub fn changed_states(&mut self) -> Vec<Cause> {
        let states = Vec::from_iter(self.transactions.keys().map(|id| self.state_of(id)));
        let mut lines = Vec::new();
        for ((id, (_, reported)), state) in self.transactions.iter_mut().zip(states) {
            if let Some(state) = state.filter(|it| it != reported) {
                lines.push(line("coordinator", &format!("{id} is {state}")));
                *reported = state;
            }
        }
        lines
    }

    async fn ends_of(
        &self,
        partitions: &[TopicPartition],
    ) -> Result<BTreeMap<TopicPartition, [Offset; 2]>, ClientError> {
        let high_watermarks = self
            .client
            .list_offsets(partitions, LATEST, ReadUncommitted)
            .await?;
        let stable = self
            .client
            .list_offsets(partitions, LATEST, ReadCommitted)
            .await?;
        let ends = |it: &TopicPartition| {
            (
                it.clone(),
                [stable[it], high_watermarks[it].max(stable[it])],
            )
        };
        Ok(partitions.iter().map(ends).collect())
    }

    pub async fn changed_offsets(&mut self) -> Result<Vec<Cause>, ClientError> {
        let mut changed = self
            .ends_of(&Vec::from_iter(self.partitions.keys().cloned()))
            .await?;
        changed.retain(|it, ends| self.partitions.insert(it.clone(), *ends) != Some(*ends));
        let mut lines = Vec::new();
        if changed.len() > PARTITIONS_SHOWN_MAX {
            let held = changed
                .values()
                .filter(|[stable, end]| stable < end)
                .count();
            let what =
                format!("their offsets have moved; {held} of them are held by an open transaction");
            lines.push(line(&format!("{} partitions", changed.len()), &what));
            changed.clear();
        }
        for (partition, [stable, end]) in changed {
            let holder = match stable < end {
                true => format!(", held by {}", self.holder_of(&partition).await),
                false => String::new(),
            };
            let what = format!("last stable offset {stable}, high watermark {end}{holder}");
            lines.push(line(&partition.to_string(), &what));
        }
        for (group, known) in &mut self.groups {
            let mut changed = self.client.committed_offsets(group, None, false).await?;
            changed.retain(|it, offset| known.insert(it.clone(), *offset) != Some(*offset));
            if !changed.is_empty() {
                lines.push(line(
                    &format!("group {group}"),
                    &format!("stands in {}", list_offsets(&changed)),
                ));
            }
        }
        Ok(lines)
    }

    async fn holder_of(&self, partition: &TopicPartition) -> String {
        let Ok(Some(holder)) = self.client.holder_of(partition).await else {
            return "an open transaction".into();
        };
        let mut known = self.transactions.values().filter_map(|(it, _)| it.as_ref());
        let known = known.find(|it| it.producer_id == holder);
        known.map_or(format!("producer {holder}"), |it| {
            it.transactional_id.to_string()
        })
    }

    pub fn partition_table(&self) -> Vec<String> {
        let row = |(it, [stable, end]): (&TopicPartition, &[Offset; 2])| {
            vec![it.to_string(), stable.to_string(), end.to_string()]
        };
        table(
            "PARTITION|LAST STABLE|HIGH WATERMARK",
            self.partitions.iter().map(row),
        )
    }
}

/// Klamm's own account. Left out are replies that report nothing, requests that are sent again,
/// and of what a restart has replayed, all but each id's last state.
pub fn step_lines(steps: Vec<Step>) -> Vec<Cause> {
    let replayed = steps.iter().filter(|it| it.kind == "replayed");
    let last_replayed: HashMap<_, _> = replayed
        .map(|it| (it.transactional_id.clone(), it.sequence))
        .collect();
    let mut seen = HashSet::new();
    let mut by_id: BTreeMap<String, Vec<Step>> = BTreeMap::new();
    for step in steps {
        let is_shown = match &*step.kind {
            "replayed" => last_replayed[&step.transactional_id] == step.sequence,
            "reply" | "verification-reply" if step.error.is_none() => false,
            "reply" | "request" | "refusal" => seen.insert((
                step.transactional_id.clone(),
                step.label.clone(),
                step.from.clone(),
                step.to.clone(),
            )),
            _ => true,
        };
        if is_shown {
            by_id
                .entry(step.transactional_id.clone())
                .or_default()
                .push(step);
        }
    }
    let has_many_ids = by_id.keys().filter(|it| !it.is_empty()).count() > 1;
    let mut steps = Vec::from_iter(by_id.into_values().flat_map(fold));
    steps.sort_by_key(|it| it.sequence);
    let lanes = |names: &[String]| match names {
        [first, _, ..] => format!("{first} +{}", names.len() - 1),
        _ => names.concat(),
    };
    let word = |step: &Step| {
        let place = match step.to.is_empty() {
            true if step.from.is_empty() => "cluster".into(),
            true => lanes(&step.from),
            false => format!("{} → {}", lanes(&step.from), lanes(&step.to)),
        };
        let id = if has_many_ids && !step.transactional_id.is_empty() {
            format!("{}: ", step.transactional_id)
        } else {
            String::new()
        };
        let what = match (&*step.kind, &*step.detail) {
            ("request" | "fault" | "release", _) | (_, "") => format!("{id}{}", step.label),
            (_, detail) => format!("{id}{}: {detail}", step.label),
        };
        match step.node {
            Some(node) => line(&format!("[node {node}] {place}"), &what),
            None => line(&place, &what),
        }
    };
    steps.iter().map(word).collect()
}
