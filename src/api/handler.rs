//! What a handler is, and what it knows of a request besides its body.

use std::ops::RangeInclusive;

use super::meter::Meter;
use crate::broker::Broker;
use crate::broker::cluster::Sender;
use crate::config::Config;
use crate::protocol::Request;
use crate::security::Access;
use crate::types::{
    ApiError, ApiKey, ApiResult, Client, ErrorCode, Principal, Text, TopicPartition, TxnResult,
};

/// A request that the broker serves. `dispatch` lists them all.
pub trait Api: Request + Clone {
    const VERSIONS: RangeInclusive<i16>;
    /// In a cluster a broker passes such a request on as it is, and the controller calls `serve`.
    const IS_FOR_CONTROLLER: bool = false;
    const LISTENERS: Listeners = match Self::IS_FOR_CONTROLLER {
        true => Listeners::Both,
        false => Listeners::Broker,
    };

    /// What the client must be allowed for `serve` to be called at all. A request that can be
    /// denied in part asks `context.access` as it is served.
    fn authorize(&self, _: &Context) -> ApiResult<()> {
        Ok(())
    }

    async fn serve(self, broker: &impl Broker, context: &Context) -> Self::Response;

    /// What a member of a cluster checks before it forwards the request: the reply, if it does not.
    fn answer_before_forwarding(&self, _: &impl Broker, _: &Context) -> Option<Self::Response> {
        None
    }

    /// How long the client waits for a request that is for the controller, if it says so.
    fn timeout_ms(&self) -> Option<i32> {
        None
    }

    /// The reply that fails the whole request with `code`.
    fn refuse(&self, context: &Context, code: ErrorCode) -> Self::Response;

    /// The transaction on whose timeline the request and its reply appear, with the three below.
    fn transactional_id(&self) -> Option<&Text> {
        None
    }

    /// How the request ends its transaction.
    fn txn_result(&self) -> Option<TxnResult> {
        None
    }

    /// The partitions that the request writes to, as far as they exist.
    fn written_partitions(&self, _: &impl Broker) -> Vec<TopicPartition> {
        Vec::new()
    }

    /// Only an API that has a `transactional_id` need tell.
    fn first_error(_: &Self::Response) -> ErrorCode {
        ErrorCode::NONE
    }
}

/// Where an API is offered.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Listeners {
    Broker,
    Controller,
    Both,
    /// As `Both`, but not by a lone broker.
    Cluster,
}

impl Listeners {
    pub(super) fn include(self, config: &Config) -> bool {
        match self {
            Self::Broker => config.is_broker(),
            Self::Controller => !config.is_broker(),
            Self::Both => true,
            Self::Cluster => config.cluster.is_some(),
        }
    }
}

#[derive(Clone, Debug)]
pub struct Context {
    pub version: i16,
    pub client: Client,
    pub principal: Principal,
    /// By the ACLs as they were when the request started.
    pub access: Access,
    pub meter: Meter,
    /// As the broker was started. Replies take it through `advertised`, since it can be changed.
    pub advertised: Endpoint,
    pub apis: ServedApis,
    /// Why the request is being refused, where its code does not tell.
    pub cause: Option<Text>,
}

#[derive(Clone, Debug)]
pub struct Endpoint {
    /// The name of the listener that it leads to.
    pub listener: Text,
    pub host: Text,
    pub port: u16,
}

impl Context {
    pub fn refusal(&self, code: ErrorCode) -> ApiError {
        let reason = self.cause.clone();
        ApiError { code, reason }
    }

    pub fn sender(&self) -> Sender<'_> {
        Sender {
            client: &self.client,
            principal: &self.principal,
        }
    }
}

/// The APIs that have a handler, with their versions.
#[derive(Clone, Copy, Debug)]
pub struct ServedApis(pub &'static [(ApiKey, RangeInclusive<i16>, Listeners)]);

impl ServedApis {
    /// What is left of them for this node's role, and after `klamm.api.max.versions`.
    pub fn offered(self, config: &Config) -> impl Iterator<Item = (ApiKey, RangeInclusive<i16>)> {
        let usable = (self.0.iter()).filter(|(.., listeners)| listeners.include(config));
        usable.filter_map(|(key, versions, _)| {
            let cap = config.api_max_versions.iter().find(|(it, _)| it == key);
            let highest = cap.map_or(i16::MAX, |(_, cap)| *cap).min(*versions.end());
            (highest >= *versions.start()).then_some((*key, *versions.start()..=highest))
        })
    }

    pub fn is_offered(self, config: &Config, key: ApiKey, version: i16) -> bool {
        (self.offered(config))
            .any(|(offered, versions)| offered == key && versions.contains(&version))
    }
}
