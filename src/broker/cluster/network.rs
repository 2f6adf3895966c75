//! How a node reaches others: over sockets, or in the simulator.

use std::ops::RangeInclusive;

use crate::network::ClientError;
use crate::protocol::Request;
use crate::types::Timestamp;

/// Each has its own TLS and SASL settings.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Peer {
    Controller,
    Broker,
}

/// It has a clock, because a broker joins its cluster before any of its actors runs.
pub trait Network: Clone + 'static {
    type Connection: 'static;

    async fn connect(&self, peer: Peer, address: &str) -> Result<Self::Connection, ClientError>;

    /// In the newest version that both sides speak.
    async fn send<R: Request>(
        &self,
        connection: &mut Self::Connection,
        request: &R,
        spoken: RangeInclusive<i16>,
    ) -> Result<R::Response, ClientError>;

    /// Whether nothing listens at the address. It may wait long for a node that is silent.
    async fn refuses(&self, address: &str) -> bool;

    fn now(&self) -> Timestamp;

    async fn sleep_ms(&self, duration_ms: i64);
}
