//! The subcommands that are clients of any Kafka broker.

mod consume;
pub mod format;
mod group;
pub mod input;
mod produce;
mod topic;

use std::process::ExitCode;

use crate::tools::client::ClusterArguments;
use crate::tools::running::{run_to_end, until_stopped};

#[derive(clap::Subcommand)]
#[command(defer = true)]
pub enum Command {
    /// Creates, lists, describes and deletes topics, on any Kafka broker
    #[command(alias = "topics")]
    Topic {
        #[command(subcommand)]
        command: topic::Command,
        /// Prints JSON in place of a table
        #[arg(long, global = true)]
        json: bool,
        #[command(flatten)]
        cluster: ClusterArguments,
    },
    /// Lists, describes and deletes consumer groups
    #[command(alias = "groups")]
    Group {
        #[command(subcommand)]
        command: group::Command,
        /// Prints JSON in place of a table
        #[arg(long, global = true)]
        json: bool,
        #[command(flatten)]
        cluster: ClusterArguments,
    },
    /// Sends a record for each line of standard input, if you like in one transaction
    Produce(Box<produce::Arguments>),
    /// Prints a topic's committed values, and waits for more
    Consume(Box<consume::Arguments>),
}

pub fn run(command: Command) -> ExitCode {
    run_to_end(async {
        match command {
            Command::Topic {
                command,
                json,
                cluster,
            } => topic::run(command, &cluster.connect().await?, json).await,
            Command::Group {
                command,
                json,
                cluster,
            } => group::run(command, &cluster.connect().await?, json).await,
            Command::Produce(it) => until_stopped(async |stop| produce::run(&it, stop).await).await,
            Command::Consume(it) => until_stopped(async |stop| consume::run(&it, stop).await).await,
        }
    })
}
