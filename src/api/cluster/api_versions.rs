//! ApiVersions: the APIs that are served, and the features that are switched on.

use std::ops::RangeInclusive;

use crate::api::{Api, Context, Listeners, ServedApis};
use crate::broker::Broker;
use crate::config::Config;
use crate::metadata::feature;
use crate::protocol::messages::api_versions::*;
use crate::protocol::{Encoded, encode_response};
use crate::types::{ApiKey, ErrorCode};

impl Api for ApiVersionsRequest {
    const VERSIONS: RangeInclusive<i16> = 0..=5;
    const LISTENERS: Listeners = Listeners::Both;

    async fn serve(self, broker: &impl Broker, context: &Context) -> ApiVersionsResponse {
        let config = broker.config();
        let software = [&self.client_software_name, &self.client_software_version];
        let names_target = [self.cluster_id.is_some(), self.node_id != -1];
        if (context.version >= 3 && !software.iter().all(|it| is_software_label(it)))
            || names_target[0] != names_target[1]
        {
            return self.refuse(context, ErrorCode::INVALID_REQUEST);
        }
        if let Some(cluster_id) = &self.cluster_id
            && (cluster_id, self.node_id) != (&broker.environment().cluster_id(), config.node_id)
        {
            return self.refuse(context, ErrorCode::REBOOTSTRAP_REQUIRED);
        }

        let mut api_keys: Vec<_> = context.apis.offered(config).map(entry).collect();
        api_keys.sort_by_key(|api| api.api_key);
        let image = broker.metadata();
        let finalized = image.finalized_features().map(|(name, level)| {
            let level = level.min(highest_offered(context.apis, config, &name));
            FinalizedFeatureKey {
                name,
                max_version_level: level,
                min_version_level: level,
            }
        });
        let finalized: Vec<_> = finalized.filter(|it| it.max_version_level > 0).collect();
        let is_finalized = |name| finalized.iter().any(|it| &*it.name == name);
        // Kafka's tools show the features that are supported, and a lone broker serves none of these.
        let kept = feature::KEPT.into_iter();
        let kept = kept.filter(|(name, _)| {
            broker.member().is_some() || !config.is_broker() || is_finalized(*name)
        });
        let supported = feature::SERVED.into_iter().chain(kept);
        let supported = supported.map(|(name, levels)| SupportedFeatureKey {
            name: name.into(),
            min_version: *levels.start(),
            max_version: *levels.end(),
        });
        // Clients before v4 cannot read a feature whose lowest level is 0.
        let is_readable = |it: &SupportedFeatureKey| context.version >= 4 || it.min_version > 0;
        ApiVersionsResponse {
            api_keys,
            supported_features: supported.filter(is_readable).collect(),
            finalized_features_epoch: image.offset.0.max(0),
            finalized_features: finalized,
            ..Default::default()
        }
    }

    fn refuse(&self, _: &Context, error_code: ErrorCode) -> ApiVersionsResponse {
        ApiVersionsResponse {
            error_code,
            ..Default::default()
        }
    }
}

/// A feature is reported below the log's level if its requests are capped away, or a setting says so.
fn highest_offered(apis: ServedApis, config: &Config, name: &str) -> i16 {
    let offers = |key, version| apis.is_offered(config, key, version);
    let offers_v2 = offers(ApiKey::Produce, 12)
        && offers(ApiKey::EndTxn, 5)
        && offers(ApiKey::TxnOffsetCommit, 5);
    match name {
        _ if !config.is_broker() => i16::MAX,
        feature::TRANSACTIONS if offers_v2 => config.transaction_version,
        feature::TRANSACTIONS => 1,
        feature::GROUPS if !offers(ApiKey::ConsumerGroupHeartbeat, 0) => 0,
        _ => i16::MAX,
    }
}

/// The reply to a version that is not served, in the v0 layout that every client can read.
pub fn unsupported_version(apis: ServedApis, config: &Config, correlation_id: i32) -> Encoded {
    let is_capped = |key| config.api_max_versions.iter().any(|(it, _)| *it == key);
    // The old brokers that a cap imitates did not say which versions they do serve.
    let hint = apis
        .offered(config)
        .filter(|(key, _)| *key == ApiKey::ApiVersions && !is_capped(*key));
    let response = ApiVersionsResponse {
        error_code: ErrorCode::UNSUPPORTED_VERSION,
        api_keys: hint.map(entry).collect(),
        ..Default::default()
    };
    encode_response::<ApiVersionsRequest>(&response, 0, correlation_id)
}

fn entry((key, versions): (ApiKey, RangeInclusive<i16>)) -> ApiVersion {
    ApiVersion {
        api_key: key.code(),
        min_version: *versions.start(),
        max_version: *versions.end(),
    }
}

fn is_software_label(label: &str) -> bool {
    let is_plain = |it: char| it.is_ascii_alphanumeric();
    label.starts_with(is_plain)
        && label.ends_with(is_plain)
        && label
            .chars()
            .all(|it| is_plain(it) || it == '-' || it == '.')
}
