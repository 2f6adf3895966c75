//! The subcommands that are clients of a broker's HTTP listener.

mod fault;
mod http;
mod mermaid;
mod print;
mod txn;
mod why;

use self::http::Http;
use crate::events::escape;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Lists, shows and aborts the transactions of a running broker
    Txn {
        #[command(subcommand)]
        command: txn::Command,
        #[command(flatten)]
        http: Http,
    },
    /// Explains what holds a topic's readers back, and what their lag is made of
    Why {
        topic: String,
        /// Counts from this group's offsets, not from the start of the log
        #[arg(long)]
        group: Option<String>,
        #[command(flatten)]
        http: Http,
    },
    /// Pauses, delays, fails or crashes a broker that has klamm.faults.enable=true
    Fault {
        #[command(subcommand)]
        command: fault::Command,
        #[command(flatten)]
        http: Http,
    },
}

pub fn run(command: Command) -> Result<(), String> {
    let outcome = match command {
        Command::Txn { command, http } => txn::run(command, &http),
        Command::Why { topic, group, http } => why::run(&topic, group.as_deref(), &http),
        Command::Fault { command, http } => fault::run(command, &http),
    };
    outcome.map_err(|failure| escape(failure.to_string()))
}

#[derive(Debug, thiserror::Error)]
enum Failure {
    #[error(
        "cannot reach a broker at {address}: {cause}; is it running, with klamm.http.listener set? \
         --http names another address"
    )]
    Unreachable { address: String, cause: String },
    #[error("{0}")]
    Other(String),
}
