//! The topics of an image. Two images share all that a change left alone, so copying one, and
//! finding what has changed, cost the same however many topics there are.

use std::sync::Arc;

use imbl::OrdMap;
use imbl::ordmap::DiffItem;

use super::Topic;
use crate::types::{Text, TopicId};

#[derive(Clone, Default, PartialEq)]
pub(super) struct Topics {
    by_name: OrdMap<Text, Shared>,
    by_id: OrdMap<TopicId, Shared>,
    /// The names that have a '.' or a '_', by `metric_name`.
    by_metric_name: OrdMap<Text, Text>,
    partition_count: usize,
}

/// Spares the comparison of a topic with itself.
#[derive(Clone)]
struct Shared(Arc<Topic>);

impl PartialEq for Shared {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0) || self.0 == other.0
    }
}

/// One topic as it was and as it is. At least one of the two exists.
#[derive(Debug, PartialEq)]
pub struct TopicChange<'a> {
    pub old: Option<&'a Arc<Topic>>,
    pub new: Option<&'a Arc<Topic>>,
}

/// Kafka's metric names cannot tell these two characters apart.
fn metric_name(name: &str) -> Option<Text> {
    (name.contains(['.', '_'])).then(|| name.replace('.', "_").into())
}

impl Topics {
    pub fn by_name(&self, name: &str) -> Option<&Arc<Topic>> {
        self.by_name.get(name).map(|it| &it.0)
    }

    pub fn by_id(&self, id: TopicId) -> Option<&Arc<Topic>> {
        self.by_id.get(&id).map(|it| &it.0)
    }

    pub fn colliding_with(&self, name: &str) -> Option<&Text> {
        self.by_metric_name.get(&metric_name(name)?)
    }

    pub fn iter(&self) -> impl ExactSizeIterator<Item = &Arc<Topic>> {
        self.by_name.values().map(|it| &it.0)
    }

    pub fn partition_count(&self) -> usize {
        self.partition_count
    }

    pub fn add(&mut self, topic: Arc<Topic>) {
        (self.by_metric_name).extend(metric_name(&topic.name).map(|it| (it, topic.name.clone())));
        self.put(topic);
    }

    pub fn remove(&mut self, id: TopicId) -> Option<()> {
        if let Some(name) = metric_name(&self.take(id)?.name) {
            self.by_metric_name.remove(&name);
        }
        Some(())
    }

    /// Takes the topic out of both maps first, so that it is copied only if an older image has it.
    pub fn edit<T>(&mut self, id: TopicId, edit: impl FnOnce(&mut Topic) -> T) -> Option<T> {
        let mut topic = self.take(id)?;
        let output = edit(Arc::make_mut(&mut topic));
        self.put(topic);
        Some(output)
    }

    fn put(&mut self, topic: Arc<Topic>) {
        self.partition_count += topic.partitions.len();
        (self.by_name).insert(topic.name.clone(), Shared(topic.clone()));
        self.by_id.insert(topic.id, Shared(topic));
    }

    fn take(&mut self, id: TopicId) -> Option<Arc<Topic>> {
        let Shared(topic) = self.by_id.remove(&id)?;
        self.by_name.remove(&topic.name);
        self.partition_count -= topic.partitions.len();
        Some(topic)
    }

    pub fn changes_since<'a>(&'a self, old: &'a Self) -> impl Iterator<Item = TopicChange<'a>> {
        let pairs = old.by_name.diff(&self.by_name).flat_map(|item| match item {
            DiffItem::Add(_, new) => vec![(None, Some(&new.0))],
            DiffItem::Remove(_, old) => vec![(Some(&old.0), None)],
            DiffItem::Update {
                old: (_, Shared(old)),
                new: (_, Shared(new)),
            } => match old.id == new.id {
                true => vec![(Some(old), Some(new))],
                false => vec![(Some(old), None), (None, Some(new))],
            },
        });
        pairs.map(|(old, new)| TopicChange { old, new })
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;
    use crate::types::Uuid;

    fn add(topics: &mut Topics, name: &str, rng: &mut fastrand::Rng) {
        topics.add(Arc::new(Topic {
            name: name.into(),
            id: TopicId(Uuid::random(rng)),
            partitions: Vec::new(),
            config: Arc::default(),
            overrides: Default::default(),
        }));
    }

    #[test]
    fn the_changes_are_those_that_a_pass_over_all_topics_finds() {
        let (mut rng, mut topics) = (fastrand::Rng::with_seed(1), Topics::default());
        for _ in 0..200 {
            let old = topics.clone();
            for _ in 0..rng.usize(..20) {
                let name = format!("topic.{}", rng.usize(..600));
                match topics.by_name(&name).map(|it| it.id) {
                    Some(id) if rng.bool() => topics.remove(id),
                    Some(id) => topics.edit(id, |it| it.partitions.push(Arc::default())),
                    None => None,
                };
                if topics.by_name(&name).is_none() && rng.u8(..4) > 0 {
                    add(&mut topics, &name, &mut rng);
                }
            }
            let ids = BTreeSet::from_iter(old.iter().chain(topics.iter()).map(|it| it.id));
            let expected = ids.into_iter().map(|id| TopicChange {
                old: old.by_id(id),
                new: topics.by_id(id),
            });
            let mut found = Vec::from_iter(topics.changes_since(&old));
            found.sort_by_key(|it| it.old.or(it.new).map(|it| it.id));
            assert_eq!(
                found,
                Vec::from_iter(expected.filter(|it| it.old != it.new))
            );
            let counts = topics.iter().map(|it| it.partitions.len());
            assert_eq!(topics.partition_count(), counts.sum::<usize>());
            assert_eq!(topics.by_metric_name.len(), topics.iter().len());
        }
    }
}
