//! Changing the settings of topics and groups, and the broker's defaults for topics, at run time.

use std::collections::BTreeSet;

use super::features::MIN_ISR;
use super::shard::{Controller, MetadataShard};
use crate::config::{
    ADVERTISED_LISTENERS, Config, FOLLOWER_RATE, GroupConfig, Kind, LEADER_RATE, TopicConfig,
    check_advertised, list_items,
};
use crate::metadata::{MetadataImage, Resource, Settings, check_topic_name, feature};
use crate::types::{ApiError, ApiResult, ErrorCode, Handle, Reply, Text, Timestamp};

const UNCLEAN_ELECTIONS: &str = "unclean.leader.election.enable";
/// Of one resource. A broker takes keys that nobody knows, so nothing else bounds it.
const SETTINGS_MAX_BYTES: usize = 256 << 10;

/// The answer has one outcome for each alteration, in order.
#[derive(Debug, serde::Serialize)]
pub struct AlterConfigs {
    pub alterations: Vec<Alteration>,
    pub validate_only: bool,
}

#[derive(Debug, serde::Serialize)]
pub struct Alteration {
    pub resource: Resource,
    /// The settings that no edit names are removed.
    pub replaces_all: bool,
    pub edits: Vec<(Text, Edit)>,
}

pub enum Edit {
    Set(Text),
    Delete,
    /// Adds items to a list.
    Append(Text),
    Subtract(Text),
}

/// A value may be a password, so the debug log gets none.
impl std::fmt::Debug for Edit {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.write_str(match self {
            Self::Set(_) => "SET",
            Self::Delete => "DELETE",
            Self::Append(_) => "APPEND",
            Self::Subtract(_) => "SUBTRACT",
        })
    }
}

crate::types::serialize_as_text!("{:?}": Edit);

impl Handle<AlterConfigs> for Controller {
    type Output = Vec<ApiResult<()>>;

    fn handle(&mut self, request: AlterConfigs, reply: Reply<Self::Output>, now: Timestamp) {
        self.operate(request.validate_only, reply, now, |controller| {
            let alter = |alteration| controller.alter(alteration, now);
            Ok(request.alterations.iter().map(alter).collect())
        });
    }
}

impl MetadataShard {
    fn alter(&mut self, alteration: &Alteration, now: Timestamp) -> ApiResult<()> {
        let (resource, changes) = (
            &alteration.resource,
            alteration.check(&self.config, &self.head)?,
        );
        if changes.is_empty() {
            return Ok(());
        }
        let line = describe(resource, &changes);
        let is_changed = |name: &str| changes.iter().any(|(key, _)| &**key == name);
        let (moves_min_isr, may_elect) = (is_changed(MIN_ISR), is_changed(UNCLEAN_ELECTIONS));
        for (key, value) in changes {
            self.add(resource.record(key, value));
        }
        if moves_min_isr && !self.is_lone() {
            self.update_eligible_leaders(format!("{MIN_ISR} has changed"));
        }
        if may_elect && !self.is_lone() {
            self.update_leaders(format!("{UNCLEAN_ELECTIONS} has changed"));
        }
        self.conclude("settings.changed", line, now);
        Ok(())
    }
}

impl Alteration {
    /// Returns what it would change in `image`.
    pub fn check(&self, config: &Config, image: &MetadataImage) -> ApiResult<Vec<Change>> {
        let (resource, checker) = (&self.resource, Checker { config, image });
        checker.check_resource(resource)?;
        let old = image.settings(resource);
        let new = edited(old, self)?;
        let keys: BTreeSet<&Text> = old.keys().chain(new.keys()).collect();
        let changed = keys
            .into_iter()
            .filter(|key| old.get(*key) != new.get(*key));
        let changes: Vec<_> = changed
            .map(|key| (key.clone(), new.get(key).cloned()))
            .collect();
        match resource.kind {
            Resource::TOPIC => checker.check_topic(&resource.name, &new)?,
            Resource::GROUP => checker.check_group(old.is_empty(), &new, &changes)?,
            _ => checker.check_broker(&resource.name, &new, &changes)?,
        }
        Ok(changes)
    }
}

struct Checker<'a> {
    config: &'a Config,
    image: &'a MetadataImage,
}

impl Checker<'_> {
    fn check_resource(&self, resource: &Resource) -> ApiResult<()> {
        let (name, node_id) = (&*resource.name, self.config.node_id);
        let reason = match resource.kind {
            Resource::TOPIC if name.is_empty() => {
                "a topic needs a name; set defaults on the broker".into()
            }
            Resource::TOPIC => return check_topic_name(name),
            Resource::BROKER if name.is_empty() || name == node_id.to_string() => return Ok(()),
            Resource::BROKER => match name.parse::<i32>() {
                Ok(id) if !self.config.is_broker() => {
                    return match self.image.brokers.contains_key(&id) {
                        true => Ok(()),
                        false => Err(ErrorCode::BROKER_ID_NOT_REGISTERED
                            .because(format!("broker {id} is not registered"))),
                    };
                }
                Ok(_) => format!("this is node {node_id}, not node {name}"),
                Err(_) => format!("{name} is not a node id"),
            },
            Resource::BROKER_LOGGER => "Klamm's log level is set by RUST_LOG.".into(),
            Resource::CLIENT_METRICS => "Klamm collects no client metrics.".into(),
            Resource::GROUP if name.is_empty() => "a group needs a name".into(),
            Resource::GROUP => return Ok(()),
            kind => format!("there is no resource of type {kind}"),
        };
        Err(ErrorCode::INVALID_REQUEST.because(reason))
    }

    fn check_topic(&self, name: &str, settings: &Settings) -> ApiResult<()> {
        check_topic_settings(self.image.topic_defaults(), settings)?;
        if self.image.topic(name).is_none() {
            let reason = format!("there is no topic {name}");
            return Err(ErrorCode::UNKNOWN_TOPIC_OR_PARTITION.because(reason));
        }
        Ok(())
    }

    fn check_group(&self, is_new: bool, settings: &Settings, changes: &[Change]) -> ApiResult<()> {
        for (key, value) in changes {
            if let Some(value) = value {
                let checked = GroupConfig::check(self.config, key, value);
                checked.map_err(|problem| invalid_config(problem.message(key, value)))?;
            }
        }
        if let Some(kind) = GroupConfig::new(self.config, settings).with_slow_heartbeats() {
            return Err(invalid_config(format!(
                "keep {kind}.heartbeat.interval.ms below {kind}.session.timeout.ms"
            )));
        }
        let max = self.config.max_groups;
        if is_new && self.image.groups_with_settings().count() >= max as usize {
            let reason = format!("klamm.max.groups ({max}) groups already have settings.");
            return Err(ErrorCode::POLICY_VIOLATION.because(reason));
        }
        Ok(())
    }

    /// A default for all brokers also reaches those of Kafka, which can change more at run time.
    fn is_for_kafka(&self, name: &str, key: &str) -> bool {
        self.config.cluster.is_some() && name.is_empty() && Config::is_dynamic_in_kafka(key)
    }

    fn check_broker(&self, name: &str, settings: &Settings, changes: &[Change]) -> ApiResult<()> {
        let invalid = |reason: String| ErrorCode::INVALID_REQUEST.because(reason);
        // The rest is for the broker that forwards the request, which may be Kafka's, to check.
        let own = if self.config.is_broker() {
            changes
        } else {
            &[]
        };
        let set = own.iter().filter(|(_, value)| value.is_some());
        let fixed: Vec<&str> = set
            .map(|(key, _)| &**key)
            .filter(|key| Config::is_read_only(key) && !self.is_for_kafka(name, key))
            .collect();
        if !fixed.is_empty() {
            let keys = fixed.join(", ");
            return Err(invalid(format!("only a restart can change {keys}")));
        }
        if settings
            .iter()
            .map(|(key, value)| key.len() + value.len())
            .sum::<usize>()
            > SETTINGS_MAX_BYTES
        {
            return Err(invalid(format!(
                "A broker's settings may take {SETTINGS_MAX_BYTES} bytes."
            )));
        }
        let mut defaults = self.image.topic_defaults().clone();
        for (key, value) in settings {
            let result = defaults.set_by_synonym(key, value);
            result.map_err(|problem| invalid(problem.message(key, value)))?;
        }
        check_agreement(&defaults).map_err(|it| invalid(it.to_string()))?;
        for (key, value) in own {
            if let Some(value) = value {
                let checked = self.config.check_value(key, value.trim());
                checked.map_err(|problem| invalid(problem.message(key, value)))?;
                if [LEADER_RATE, FOLLOWER_RATE].contains(&&**key)
                    && value.trim().parse::<u64>().is_err()
                {
                    return Err(invalid(format!("{key} takes a number of bytes per second")));
                }
            }
        }
        if let Some((key, Some(value))) = own.iter().find(|it| &*it.0 == ADVERTISED_LISTENERS) {
            let checked = check_advertised(self.config, value);
            checked.map_err(|problem| invalid(problem.message(key, value)))?;
        }

        // Kafka relies on these two rules, and may be the next to open the directory.
        let min_isr = changes.iter().find(|(key, _)| &**key == MIN_ISR);
        let reason = match min_isr {
            _ if self.image.feature_level(feature::ELIGIBLE_LEADERS) == 0 => return Ok(()),
            Some(_) if !name.is_empty() => format!("set {MIN_ISR} for all brokers, not for one"),
            Some((_, None)) => format!("give {MIN_ISR} a new value in place of deleting it"),
            _ => return Ok(()),
        };
        Err(invalid_config(format!(
            "{reason}: eligible leader replicas depend on it"
        )))
    }
}

/// A key and its new value, if it has one.
type Change = (Text, Option<Text>);

fn invalid_config(reason: String) -> ApiError {
    ErrorCode::INVALID_CONFIG.because(reason)
}

fn edited(old: &Settings, alteration: &Alteration) -> ApiResult<Settings> {
    let mut settings = match alteration.replaces_all {
        true => Settings::new(),
        false => old.clone(),
    };
    for (key, edit) in &alteration.edits {
        let value = match edit {
            Edit::Delete => {
                settings.remove(key);
                continue;
            }
            Edit::Set(value) => value.clone(),
            Edit::Append(items) | Edit::Subtract(items) => {
                let setting = match alteration.resource.kind {
                    Resource::TOPIC => TopicConfig::setting(key),
                    Resource::GROUP => GroupConfig::setting(key),
                    _ => TopicConfig::setting_with_synonym(key),
                };
                let list = setting
                    .filter(|setting| setting.kind == Kind::List)
                    .ok_or_else(|| {
                        invalid_config(format!("{key} is not a list, so it cannot take {edit:?}"))
                    })?;
                let default = TopicConfig::default().get(list.key).unwrap_or_default();
                let current = settings.get(key).map_or(&*default, |value| value);
                edit_list(current, items, matches!(edit, Edit::Append(_))).into()
            }
        };
        settings.insert(key.clone(), value);
    }
    Ok(settings)
}

fn edit_list(current: &str, items: &str, append: bool) -> String {
    let named: BTreeSet<&str> = list_items(items).collect();
    let mut seen = BTreeSet::new();
    let all = list_items(current).chain(list_items(items));
    let kept = all.filter(|item| (append || !named.contains(item)) && seen.insert(*item));
    kept.collect::<Vec<_>>().join(",")
}

pub(super) fn check_topic_settings(defaults: &TopicConfig, settings: &Settings) -> ApiResult<()> {
    if let Some(key) = settings
        .keys()
        .find(|key| TopicConfig::setting(key).is_none())
    {
        return Err(invalid_config(format!("topics have no setting {key}")));
    }
    let mut config = defaults.clone();
    for (key, value) in settings {
        if value.len() > i16::MAX as usize {
            return Err(invalid_config(format!("the value of {key} is too long")));
        }
        let result = config.set(key, value);
        result.map_err(|problem| invalid_config(problem.message(key, value)))?;
    }
    check_agreement(&config).map_err(|it| invalid_config(it.to_string()))
}

#[derive(Debug, thiserror::Error)]
enum Disagreement {
    #[error("min.compaction.lag.ms ({min}) exceeds max.compaction.lag.ms ({max})")]
    CompactionLags { min: i64, max: i64 },
    #[error("Klamm has no tiered storage; leave remote.storage.enable false")]
    TieredStorage,
}

/// The rules that span settings.
fn check_agreement(config: &TopicConfig) -> Result<(), Disagreement> {
    let (min, max) = (config.min_compaction_lag_ms, config.max_compaction_lag_ms);
    if min > max {
        return Err(Disagreement::CompactionLags { min, max });
    }
    if config.remote_storage_enable {
        return Err(Disagreement::TieredStorage);
    }
    Ok(())
}

fn describe(resource: &Resource, changes: &[Change]) -> String {
    let is_broker = resource.kind == Resource::BROKER;
    let has_effect =
        |key: &str| key == ADVERTISED_LISTENERS || TopicConfig::setting_with_synonym(key).is_some();
    let describe = |(key, value): &Change| match value {
        None => format!("{key:?} removed"),
        Some(value) if !is_broker || has_effect(key) => {
            format!("{key}={value:?}")
        }
        Some(_) => format!("{key:?} stored, with no effect on Klamm"),
    };
    let changes = changes.iter().map(describe).collect::<Vec<_>>().join(", ");
    match resource.kind {
        Resource::TOPIC => format!("changed topic {}: {changes}", resource.name),
        Resource::GROUP => format!("changed group {:?}: {changes}", resource.name),
        _ => format!("changed the broker's settings: {changes}"),
    }
}
