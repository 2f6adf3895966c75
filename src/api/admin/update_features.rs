//! UpdateFeatures v0-2: raises or lowers the levels of a cluster's features.

use std::ops::RangeInclusive;

use super::common::take_repeated;
use crate::api::common::error_fields;
use crate::api::{Api, Context};
use crate::broker::quorum::name_voters;
use crate::broker::{Broker, change_metadata};
use crate::controller::{FeatureUpdate, UpdateFeatures};
use crate::metadata::feature;
use crate::protocol::messages::update_features::*;
use crate::security::Target;
use crate::types::{ApiResult, ErrorCode, Operation};

const UPGRADE: i8 = 1;
const SAFE_DOWNGRADE: i8 = 2;
const UNSAFE_DOWNGRADE: i8 = 3;

impl Api for UpdateFeaturesRequest {
    const VERSIONS: RangeInclusive<i16> = 0..=2;
    const IS_FOR_CONTROLLER: bool = true;

    fn authorize(&self, context: &Context) -> ApiResult<()> {
        context.access.require(Operation::Alter, Target::Cluster)
    }

    async fn serve(mut self, broker: &impl Broker, _: &Context) -> UpdateFeaturesResponse {
        if !take_repeated(&mut self.feature_updates, |it| it.feature.clone()).is_empty() {
            let reason = "the request names one feature twice";
            return response(&self, Err(ErrorCode::INVALID_REQUEST.because(reason)));
        }
        let updates = self.feature_updates.iter().map(|it| FeatureUpdate {
            name: it.feature.clone(),
            level: it.max_version_level,
            is_downgrade: match it.upgrade_type {
                UPGRADE => Some(it.allow_downgrade),
                SAFE_DOWNGRADE | UNSAFE_DOWNGRADE => Some(true),
                _ => None,
            },
        });
        let request = UpdateFeatures {
            updates: updates.collect(),
            validate_only: self.validate_only,
        };
        let raises_kraft = |it: &FeatureUpdate| &*it.name == feature::KRAFT && it.level > 0;
        if broker.quorum().is_none() && request.updates.iter().any(raises_kraft) {
            let reason = "kraft.version cannot be raised: a lone broker has no quorum";
            return response(
                &self,
                Err(ErrorCode::INVALID_UPDATE_VERSION.because(reason)),
            );
        }
        let names_voters = !request.validate_only && request.updates.iter().any(raises_kraft);
        let outcome = match change_metadata(broker, request).await {
            Ok(()) if names_voters => name_voters(broker).await,
            outcome => outcome,
        };
        response(&self, outcome)
    }

    fn timeout_ms(&self) -> Option<i32> {
        Some(self.timeout_ms)
    }

    fn refuse(&self, context: &Context, code: ErrorCode) -> UpdateFeaturesResponse {
        response(self, Err(context.refusal(code)))
    }
}

/// The old versions list the features after a success.
fn response(request: &UpdateFeaturesRequest, outcome: ApiResult<()>) -> UpdateFeaturesResponse {
    let (error_code, error_message) = error_fields(&outcome);
    let updated = request.feature_updates.iter().filter(|_| outcome.is_ok());
    let results = updated.map(|it| UpdatableFeatureResult {
        feature: it.feature.clone(),
        ..Default::default()
    });
    UpdateFeaturesResponse {
        throttle_time_ms: 0,
        error_code,
        error_message,
        results: results.collect(),
    }
}
