//! UnregisterBroker v0 and UpdateFeatures v0-2, which a member of a cluster forwards to its
//! controller. A lone broker does not offer them, so neither is ever served here.

use std::ops::RangeInclusive;

use crate::api::{Api, Context, Listeners};
use crate::broker::Broker;
use crate::protocol::messages::unregister_broker::*;
use crate::protocol::messages::update_features::*;
use crate::types::ErrorCode;

impl Api for UnregisterBrokerRequest {
    const VERSIONS: RangeInclusive<i16> = 0..=0;
    const IS_FOR_CONTROLLER: bool = true;
    const LISTENERS: Listeners = Listeners::Cluster;

    async fn serve(self, _: &impl Broker, context: &Context) -> UnregisterBrokerResponse {
        self.refuse(context, ErrorCode::UNSUPPORTED_VERSION)
    }

    fn refuse(&self, _: &Context, error_code: ErrorCode) -> UnregisterBrokerResponse {
        UnregisterBrokerResponse {
            error_code,
            ..Default::default()
        }
    }
}

impl Api for UpdateFeaturesRequest {
    const VERSIONS: RangeInclusive<i16> = 0..=2;
    const IS_FOR_CONTROLLER: bool = true;
    const LISTENERS: Listeners = Listeners::Cluster;

    async fn serve(self, _: &impl Broker, context: &Context) -> UpdateFeaturesResponse {
        self.refuse(context, ErrorCode::UNSUPPORTED_VERSION)
    }

    fn refuse(&self, _: &Context, error_code: ErrorCode) -> UpdateFeaturesResponse {
        UpdateFeaturesResponse {
            error_code,
            ..Default::default()
        }
    }
}
