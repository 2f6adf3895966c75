//! The subcommands that are clients of a broker's HTTP listener.

pub mod control;
pub mod diagram;
mod fault;
mod http;
mod mermaid;
pub mod print;
mod txn;
mod why;

use std::time::Duration;

use serde::de::IgnoredAny;

pub use self::http::Http;
use crate::faults::control::ControlError;

#[derive(clap::Subcommand)]
#[command(defer = true)]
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
    /// Succeeds if a broker serves, for a probe where there is no curl
    Health {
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
    /// Stops, kills, freezes and restarts the nodes of a `klamm cluster`
    #[command(alias = "nodes")]
    Node {
        #[command(subcommand)]
        command: control::NodeCommand,
        #[command(flatten)]
        http: Http,
    },
    /// Cuts, delays and heals the links between the nodes of a `klamm cluster`
    #[command(alias = "links")]
    Link {
        #[command(subcommand)]
        command: control::LinkCommand,
        #[command(flatten)]
        http: Http,
    },
}

pub fn run(command: Command) -> Result<(), Failure> {
    match command {
        Command::Txn { command, http } => txn::run(command, &http),
        Command::Why { topic, group, http } => why::run(&topic, group.as_deref(), &http),
        Command::Health { http } => http.get::<IgnoredAny>("/health", &[]).map(drop),
        Command::Fault { command, http } => fault::run(command, &http),
        Command::Node { command, http } => control::run_node(&command, &http),
        Command::Link { command, http } => control::run_link(&command, &http),
    }
}

#[derive(Debug, thiserror::Error)]
pub enum Failure {
    #[error(
        "cannot reach a broker at {address}: {cause}; is it running, with klamm.http.listener set? \
         --http names another address"
    )]
    Unreachable { address: String, cause: String },
    #[error("{address} does not answer as Klamm does: {cause}")]
    NotKlamm { address: String, cause: String },
    #[error("{0:?} is not an address; write --http as host:port, as in 127.0.0.1:9094")]
    NotAnAddress(String),
    #[error(
        "{0} closed the connection without an answer; --http takes the broker's \
         klamm.http.listener, not the port of its Kafka clients"
    )]
    NotHttp(String),
    #[error("the broker at {0} has gone")]
    Gone(String),
    #[error("give the broker's klamm.http.token with --token or in KLAMM_HTTP_TOKEN")]
    Unauthorized,
    /// In the broker's words.
    #[error("{0}")]
    Refused(String),
    /// The same, for what may pass.
    #[error("{0}")]
    Unavailable(String),
    #[error(
        "this broker keeps no messages between actors; start it with klamm.messages.keep=true, \
         or with klamm.log.messages=true to log them too"
    )]
    NoMessages,
    #[error(
        "the broker has no messages of {0:?}: it keeps only the latest, and none from before its start"
    )]
    NoMessagesOf(String),
    #[error("there is nothing to save: the broker has forgotten the timeline of {0:?}")]
    NoTimelineOf(String),
    #[error(transparent)]
    NotSaved(std::io::Error),
    #[error(
        "only `klamm cluster` has nodes and links to act on; --http takes the address that it prints"
    )]
    NoCluster,
    #[error("{0:?} is not the number of a node")]
    NotANode(String),
    #[error(transparent)]
    Control(#[from] ControlError),
    #[error("there is no rule to wait for")]
    NoRule,
    #[error("rule {id} will never fire {times} times")]
    NeverFires { id: String, times: u64 },
    #[error("rule {id} did not fire within {}", humantime::format_duration(*.limit))]
    TimedOut { id: String, limit: Duration },
}
