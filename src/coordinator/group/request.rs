//! A client's request, as the coordinator gets it.

use std::sync::Arc;

use crate::types::{Client, Principal, Text};

/// A request that the coordinator answers whole. The handler keeps it too, to word a refusal.
#[derive(Debug, serde::Serialize)]
pub struct GroupRequest<R> {
    pub request: Arc<R>,
    pub version: i16,
    pub client: Client,
    pub principal: Principal,
}

impl<R> GroupRequest<R> {
    /// As Java prints an address, which is what Kafka's tools expect.
    pub(super) fn client_host(&self) -> Text {
        format!("/{}", self.client.address.ip().to_canonical()).into()
    }
}
