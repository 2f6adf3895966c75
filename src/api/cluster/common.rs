//! What the cluster APIs have in common: the address at which a client is told to reach the broker.

use crate::api::{Context, Endpoint};
use crate::broker::Broker;
use crate::config::{ADVERTISED_LISTENERS, advertised_in};

/// What an admin request has set for the client's listener, or else what the broker started with.
pub fn advertised(broker: &impl Broker, context: &Context) -> Endpoint {
    let (image, mut endpoint) = (broker.metadata(), context.advertised.clone());
    let mut layers = image.broker_settings().into_iter();
    let changed = layers.find_map(|settings| settings.get(ADVERTISED_LISTENERS));
    if let Some(listener) = changed.and_then(|text| advertised_in(text, &endpoint.listener)) {
        endpoint.host = listener.advertised_host.map_or(endpoint.host, Into::into);
        endpoint.port = listener.advertised_port.unwrap_or(endpoint.port);
    }
    endpoint
}
