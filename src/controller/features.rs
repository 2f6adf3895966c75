//! The levels of the cluster's features, which every registered broker must support.

use super::shard::{Controller, MetadataShard};
use crate::metadata::records::FeatureLevelRecord;
use crate::metadata::{MetadataImage, Record, Resource, feature};
use crate::types::{ErrorCode, Handle, Reply, Text, Timestamp};

pub(super) const MIN_ISR: &str = "min.insync.replicas";

/// All of the updates are made, or none.
#[derive(Debug, serde::Serialize)]
pub struct UpdateFeatures {
    pub updates: Vec<FeatureUpdate>,
    pub validate_only: bool,
}

#[derive(Debug, serde::Serialize)]
pub struct FeatureUpdate {
    pub name: Text,
    pub level: i16,
    /// `None` for a type of update that is neither.
    pub is_downgrade: Option<bool>,
}

impl Handle<UpdateFeatures> for Controller {
    type Output = ();

    fn handle(&mut self, request: UpdateFeatures, reply: Reply<()>, now: Timestamp) {
        self.operate(request.validate_only, reply, now, |controller| {
            let mut updates = request.updates;
            // Other features depend on this one.
            updates.sort_by_key(|it| &*it.name != feature::METADATA);
            let (mut proposed, mut records) = (controller.head.clone(), Vec::new());
            let mut lines = Vec::new();
            for update in &updates {
                let FeatureUpdate { name, level, .. } = update;
                check_update(&proposed, update).map_err(|problem| {
                    let reason = format!("{name} cannot be set to {level}: {problem}");
                    ErrorCode::INVALID_UPDATE_VERSION.because(reason)
                })?;
                // The quorum keeps its own level, in control records.
                if *level != current_level(&proposed, name) && &**name != feature::KRAFT {
                    let record = feature_record(name, *level);
                    proposed.apply(&record).expect("any level can follow any");
                    records.push(record);
                    lines.push(format!("{name} to {level}"));
                }
            }
            records.into_iter().for_each(|it| controller.add(it));
            controller.require_min_isr();
            controller.update_eligible_leaders("a feature has changed");
            controller.conclude("features.changed", format!("set {}", lines.join(", ")), now);
            Ok(())
        });
    }
}

impl MetadataShard {
    /// Eligible leaders are safe only if the controller and all brokers agree on the minimum ISR.
    pub(super) fn require_min_isr(&mut self) {
        if self.head.feature_level(feature::ELIGIBLE_LEADERS) == 0 {
            return;
        }
        let cluster = Resource::new(Resource::BROKER, "");
        if !self.head.settings(&cluster).contains_key(MIN_ISR) {
            let min_isr = self.config.topic_defaults.min_insync_replicas.to_string();
            self.add(cluster.record(MIN_ISR.into(), Some(min_isr.into())));
        }
        for id in self.head.brokers.clone().keys() {
            let broker = Resource::new(Resource::BROKER, id.to_string());
            if self.head.settings(&broker).contains_key(MIN_ISR) {
                self.add(broker.record(MIN_ISR.into(), None));
            }
        }
    }
}

#[derive(Debug, thiserror::Error)]
enum Problem {
    #[error("the update is neither an upgrade nor a downgrade")]
    UnknownType,
    #[error("there is no such feature")]
    UnknownFeature,
    #[error("the controller supports {0} to {1}")]
    Controller(i16, i16),
    #[error("broker {0} supports {1} to {2}")]
    Broker(i32, i16, i16),
    #[error("it is at {0}, so ask for a downgrade")]
    Lower(i16),
    #[error("it is at {0}, so that is no downgrade")]
    Higher(i16),
    #[error("level {0} changed the records, so a downgrade might lose metadata")]
    FormatChanged(i16),
    #[error("it needs metadata.version {}", feature::ELIGIBLE_LEADERS_LEVEL)]
    Dependency,
    #[error("the log has named the voters, and cannot stop doing so")]
    Quorum,
}

fn current_level(image: &MetadataImage, name: &str) -> i16 {
    let finalized = image.finalized_features().find(|it| &*it.0 == name);
    finalized.map_or(0, |(_, level)| level)
}

fn check_update(image: &MetadataImage, update: &FeatureUpdate) -> Result<(), Problem> {
    let (name, level) = (&*update.name, update.level);
    let is_downgrade = update.is_downgrade.ok_or(Problem::UnknownType)?;
    let mut known = feature::SERVED.into_iter().chain(feature::KEPT);
    let (_, levels) = (known.find(|it| it.0 == name)).ok_or(Problem::UnknownFeature)?;
    if !levels.contains(&level) {
        return Err(Problem::Controller(*levels.start(), *levels.end()));
    }
    for (id, broker) in image.brokers.iter() {
        let levels = broker.supported_levels(name);
        if !levels.contains(&level) {
            return Err(Problem::Broker(*id, *levels.start(), *levels.end()));
        }
    }
    let current = current_level(image, name);
    let passed =
        (feature::FORMAT_CHANGES.into_iter()).rfind(|it| (level + 1..=current).contains(it));
    let is_old = image.feature_level(feature::METADATA) < feature::ELIGIBLE_LEADERS_LEVEL;
    match (name, passed) {
        _ if level < current && !is_downgrade => Err(Problem::Lower(current)),
        _ if level > current && is_downgrade => Err(Problem::Higher(current)),
        (feature::METADATA, Some(passed)) => Err(Problem::FormatChanged(passed)),
        (feature::ELIGIBLE_LEADERS, _) if level > 0 && is_old => Err(Problem::Dependency),
        (feature::KRAFT, _) if level < current => Err(Problem::Quorum),
        _ => Ok(()),
    }
}

pub(super) fn feature_record(name: &str, feature_level: i16) -> Record {
    let name = name.into();
    Record::FeatureLevel(FeatureLevelRecord {
        name,
        feature_level,
    })
}
