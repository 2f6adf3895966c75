//! Fits a topology to the topics that exist: how many tasks it has, and which topics it lacks.

use std::collections::{BTreeMap, BTreeSet};

use crate::metadata::MetadataImage;
use crate::protocol::messages::create_topics::{CreatableTopic, CreatableTopicConfig};
use crate::protocol::messages::streams_group_heartbeat::{
    INCORRECTLY_PARTITIONED_TOPICS, MISSING_INTERNAL_TOPICS, MISSING_SOURCE_TOPICS, Status,
    Subtopology, TopicInfo, Topology,
};
use crate::types::{ApiError, ApiResult, ErrorCode, Text};

const SUBTOPOLOGIES_MAX: usize = 2000;
const TASKS_MAX: i64 = 100_000;
/// A status names no more topics than this.
const NAMED_MAX: usize = 3;

#[derive(Default, PartialEq)]
pub struct Configured {
    /// The partitions of each source topic, and those that each internal topic must have.
    pub counts: BTreeMap<Text, i32>,
    /// Why no task can be assigned.
    pub problem: Option<Status>,
    pub missing: Vec<CreatableTopic>,
}

enum Fault {
    /// It passes when the topics change.
    Status(i8, String),
    Invalid(String),
}

impl Topology {
    /// The order of the subtopologies means nothing.
    pub(super) fn sorted(mut self) -> Self {
        (self.subtopologies).sort_by(|a, b| a.subtopology_id.cmp(&b.subtopology_id));
        self
    }

    /// Of one that is sorted.
    pub(super) fn subtopology(&self, id: &Text) -> Option<&Subtopology> {
        let found = self
            .subtopologies
            .binary_search_by(|it| it.subtopology_id.cmp(id));
        self.subtopologies.get(found.ok()?)
    }
}

impl Subtopology {
    /// The topics whose partitions make its tasks.
    pub fn inputs(&self) -> impl Iterator<Item = &Text> {
        let repartitioned = self.repartition_source_topics.iter().map(|it| &it.name);
        self.source_topics.iter().chain(repartitioned)
    }

    pub(super) fn task_count(&self, counts: &BTreeMap<Text, i32>) -> Option<i32> {
        self.inputs().filter_map(|it| counts.get(it).copied()).max()
    }
}

/// The error is for a topology that no topics could fit.
pub fn configure(topology: &Topology, image: &MetadataImage) -> ApiResult<Configured> {
    let mut configured = Configured::default();
    match configured.fit(&topology.subtopologies, image) {
        Ok(()) => {}
        Err(Fault::Status(status_code, detail)) => {
            let status_detail = detail.into();
            configured.problem = Some(Status {
                status_code,
                status_detail,
            });
        }
        Err(Fault::Invalid(reason)) => return Err(invalid(reason)),
    }
    Ok(configured)
}

pub fn invalid(reason: String) -> ApiError {
    ErrorCode::STREAMS_INVALID_TOPOLOGY.because(reason)
}

fn some_of<'a>(names: impl ExactSizeIterator<Item = &'a Text>) -> String {
    let more = names.len().saturating_sub(NAMED_MAX);
    let named = Vec::from_iter(names.take(NAMED_MAX).map(|it| &**it)).join(", ");
    match more {
        0 => named,
        _ => format!("{named} and {more} more"),
    }
}

impl Configured {
    fn fit(&mut self, all: &[Subtopology], image: &MetadataImage) -> Result<(), Fault> {
        let ids = BTreeSet::from_iter(all.iter().map(|it| &it.subtopology_id));
        if ids.len() < all.len() || all.len() > SUBTOPOLOGIES_MAX {
            let reason = format!(
                "a topology has up to {SUBTOPOLOGIES_MAX} subtopologies, each with its own id"
            );
            return Err(Fault::Invalid(reason));
        }
        let mut absent = BTreeSet::new();
        for name in all.iter().flat_map(|it| &it.source_topics) {
            match image.topic(name) {
                Some(topic) => _ = self.counts.insert(name.clone(), topic.partition_count()),
                None => _ = absent.insert(name),
            }
        }
        if !absent.is_empty() {
            let detail = format!(
                "these source topics are missing: {}",
                some_of(absent.into_iter())
            );
            return Err(Fault::Status(MISSING_SOURCE_TOPICS, detail));
        }
        self.size_repartition_topics(all)?;
        all.iter().try_for_each(|it| self.copartition(it))?;
        let mut task_count = 0;
        for it in all {
            let no_input =
                || Fault::Invalid(format!("subtopology {} reads no topic", it.subtopology_id));
            let count = it.task_count(&self.counts).ok_or_else(no_input)?;
            (self.counts).extend(
                it.state_changelog_topics
                    .iter()
                    .map(|it| (it.name.clone(), count)),
            );
            task_count += i64::from(count.max(0));
        }
        if task_count > TASKS_MAX {
            return Err(Fault::Invalid(format!(
                "it has {task_count} tasks, and may have {TASKS_MAX}"
            )));
        }
        self.find_missing(all, image)
    }

    /// One that is given no size has as many partitions as the subtopology that writes it has tasks.
    fn size_repartition_topics(&mut self, all: &[Subtopology]) -> Result<(), Fault> {
        let sources = || all.iter().flat_map(|it| &it.repartition_source_topics);
        let fixed = sources().filter(|it| it.partitions != 0);
        (self.counts).extend(fixed.map(|it| (it.name.clone(), it.partitions)));
        let mut waiting = Vec::from_iter(all);
        loop {
            let before = waiting.len();
            waiting.retain(|it| {
                let Some(count) = it.task_count(&self.counts) else {
                    return true;
                };
                (it.repartition_sink_topics.iter())
                    .for_each(|it| _ = self.counts.entry(it.clone()).or_insert(count));
                false
            });
            if waiting.len() == before {
                break;
            }
        }
        match sources().find(|it| !self.counts.contains_key(&it.name)) {
            Some(it) => Err(Fault::Invalid(format!(
                "nothing gives {} its number of partitions",
                it.name
            ))),
            None => Ok(()),
        }
    }

    /// Topics that are joined must be of one size. Repartition topics that are given none adapt.
    fn copartition(&mut self, subtopology: &Subtopology) -> Result<(), Fault> {
        for group in &subtopology.copartition_groups {
            let sources = group
                .source_topics
                .iter()
                .map(|it| Some((subtopology.source_topics.get(*it as usize)?, true)));
            let repartitioned = group.repartition_source_topics.iter().map(|it| {
                let topic = subtopology.repartition_source_topics.get(*it as usize)?;
                Some((&topic.name, topic.partitions != 0))
            });
            let topics: Option<Vec<_>> = sources.chain(repartitioned).collect();
            let topics = topics.ok_or_else(|| {
                Fault::Invalid("a copartition group names a topic that is not listed".into())
            })?;
            let sizes = |only_fixed: bool| {
                let wanted = topics
                    .iter()
                    .filter(|(_, is_fixed)| *is_fixed || !only_fixed);
                BTreeSet::from_iter(wanted.map(|(name, _)| self.counts[*name]))
            };
            if sizes(true).len() > 1 {
                let names = some_of(topics.iter().map(|it| it.0));
                let detail =
                    format!("these topics are joined, but differ in their partitions: {names}");
                return Err(Fault::Status(INCORRECTLY_PARTITIONED_TOPICS, detail));
            }
            let size = sizes(true).pop_last().or(sizes(false).pop_last());
            (self.counts).extend(
                topics
                    .iter()
                    .filter_map(|(name, _)| Some(((*name).clone(), size?))),
            );
        }
        Ok(())
    }

    fn find_missing(&mut self, all: &[Subtopology], image: &MetadataImage) -> Result<(), Fault> {
        let internal = all.iter().flat_map(|it| {
            it.repartition_source_topics
                .iter()
                .chain(&it.state_changelog_topics)
        });
        let mut missing = Vec::new();
        for (name, topic) in BTreeMap::from_iter(internal.map(|it| (&it.name, it))) {
            match (
                image.topic(name).map(|it| it.partition_count()),
                self.counts[name],
            ) {
                (None, count) => missing.push(definition(topic, count)),
                (Some(found), count) if found != count => {
                    let detail = format!("{name} has {found} partition(s), and needs {count}");
                    return Err(Fault::Status(INCORRECTLY_PARTITIONED_TOPICS, detail));
                }
                _ => {}
            }
        }
        self.missing = missing;
        match some_of(self.missing.iter().map(|it| &it.name)) {
            names if names.is_empty() => Ok(()),
            names => Err(Fault::Status(
                MISSING_INTERNAL_TOPICS,
                format!("these internal topics are missing: {names}"),
            )),
        }
    }
}

fn definition(topic: &TopicInfo, num_partitions: i32) -> CreatableTopic {
    let configs = topic.topic_configs.iter().map(|it| CreatableTopicConfig {
        name: it.key.clone(),
        value: Some(it.value.clone()),
    });
    CreatableTopic {
        name: topic.name.clone(),
        num_partitions,
        replication_factor: Some(topic.replication_factor)
            .filter(|it| *it != 0)
            .unwrap_or(-1),
        assignments: Vec::new(),
        configs: configs.collect(),
    }
}
