//! Who a client is, and what it may do.

mod plain;
mod sasl;
pub mod scram;
mod subject;
mod tls;

pub use sasl::{Failure, Route, Sasl};
pub use tls::{Tls, random_nonce};
