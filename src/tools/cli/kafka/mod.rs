//! The subcommands that are clients of any Kafka broker.

mod broker;
mod consume;
pub mod format;
mod group;
pub mod input;
mod output;
mod placement;
mod produce;
pub mod quorum;
mod replicas;
mod topic;

use std::process::ExitCode;

use crate::tools::client::{Client, ClusterArguments, Failure};
use crate::tools::running::{run_to_end, until_stopped};

#[derive(clap::Subcommand)]
#[command(defer = true)]
pub enum Command {
    /// Creates, lists, describes, moves and deletes topics, on any Kafka broker
    #[command(alias = "topics")]
    Topic(Admin<topic::Command>),
    /// Lists, describes and deletes consumer groups
    #[command(alias = "groups")]
    Group(Admin<group::Command>),
    /// Lists a cluster's brokers, and unregisters those that are gone
    #[command(alias = "brokers")]
    Broker(Admin<broker::Command>),
    /// Describes a cluster's controllers, and adds and removes voters
    Quorum(Admin<quorum::Command>),
    /// Sends a record for each line of standard input, if you like in one transaction
    Produce(Box<produce::Arguments>),
    /// Prints a topic's committed values, and waits for more
    Consume(Box<consume::Arguments>),
}

#[derive(clap::Args)]
pub struct Admin<C: clap::Subcommand> {
    #[command(subcommand)]
    command: C,
    /// Prints JSON in place of a table
    #[arg(long, global = true)]
    json: bool,
    #[command(flatten)]
    cluster: ClusterArguments,
}

impl<C: clap::Subcommand> Admin<C> {
    async fn run(
        self,
        run: impl AsyncFnOnce(C, &Client, bool) -> Result<(), Failure>,
    ) -> Result<(), Failure> {
        run(self.command, &self.cluster.connect().await?, self.json).await
    }
}

pub fn run(command: Command) -> ExitCode {
    run_to_end(async {
        match command {
            Command::Topic(it) => it.run(topic::run).await,
            Command::Group(it) => it.run(group::run).await,
            Command::Broker(it) => it.run(broker::run).await,
            Command::Quorum(it) => it.run(quorum::run).await,
            Command::Produce(it) => until_stopped(async |stop| produce::run(&it, stop).await).await,
            Command::Consume(it) => until_stopped(async |stop| consume::run(&it, stop).await).await,
        }
    })
}
