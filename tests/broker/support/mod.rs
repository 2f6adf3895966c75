mod client;
mod process;

pub use client::{Client, Sender, batch, fetch_request, name, produce_request, text};
pub use process::{Broker, PATIENCE, Setup, TRANSACTION_WAIT, klamm, wait_until};
