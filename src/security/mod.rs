//! Who a client is, and what it may do.

mod access;
mod filter;
pub mod hosts;
mod plain;
mod sasl;
pub mod scram;
mod subject;
mod tls;

pub use access::{Access, CLUSTER_NAME, Target};
pub use filter::AclFilter;
pub use sasl::{Failure, Route, Sasl};
pub use tls::{Tls, random_nonce};
