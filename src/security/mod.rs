//! Who a client is, and what it may do.

mod access;
mod algorithms;
mod client;
mod filter;
pub mod hosts;
mod login;
mod oauth;
mod plain;
mod quotas;
mod sasl;
pub mod scram;
mod stores;
mod subject;
mod tls;
mod verifier;

pub use access::{Access, CLUSTER_NAME, Target};
pub use algorithms::ring_provider;
pub use client::ClientSecurity;
pub use filter::AclFilter;
pub use login::LoginExchange;
pub use oauth::{KeySet, Keys, parse_keys};
pub use quotas::{ConnectionPermit, ConnectionQuotas};
pub use sasl::{Failure, Route, Sasl};
pub use tls::{NoPrincipal, Tls, TlsError, random_nonce};
