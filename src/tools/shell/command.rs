//! The shell's commands. Completion goes by the names of their values.

use std::path::PathBuf;
use std::time::Duration;

use clap::Parser;
use clap::builder::NonEmptyStringValueParser;
use clap::error::ErrorKind;

use crate::tools::cli::inspect::control::{LinkCommand, NodeCommand};
use crate::tools::client::TransactionArguments;
use crate::types::Text;

const NODE_HELP: &str = "A node is a number, `controller`, a producer for its coordinator, or a partition for its leader.";

#[derive(Parser)]
#[command(
    multicall = true,
    help_template = "{subcommands}\n\n`help COMMAND` tells more. Tab completes."
)]
pub enum Command {
    /// Creates a topic
    Topic {
        #[arg(value_name = "NAME")]
        name: String,
        /// [default: the broker's num.partitions]
        partitions: Option<String>,
    },
    /// Names a producer, which sends nothing yet
    Producer(NewProducer),
    /// Has a producer claim its transactional id; names it first if it is new
    Init(NewProducer),
    /// Begins a transaction
    Begin { producer: String },
    /// Sends a record for each value
    #[command(alias = "produce")]
    Send(Send),
    /// Adds a group's offsets to the transaction: where a consumer stands, or one that you give
    #[command(alias = "add-offsets")]
    Offsets {
        producer: String,
        /// A consumer that has a group, or a group
        #[arg(value_name = "CONSUMER|GROUP")]
        source: String,
        /// Such as orders-0, after a group
        #[arg(value_name = "TOPIC-PARTITION", requires = "offset")]
        partition: Option<String>,
        #[arg(value_parser = clap::value_parser!(i64).range(0..))]
        offset: Option<i64>,
    },
    /// Commits a producer's transaction, or a consumer's offsets
    Commit {
        #[arg(value_name = "PRODUCER|CONSUMER")]
        name: String,
    },
    /// Aborts a producer's transaction
    Abort { producer: String },
    /// Starts a second producer with the same transactional id, which fences the first
    Fence {
        producer: String,
        /// [default: the first one's name with a number]
        name: Option<String>,
    },
    /// Names a consumer, which reads committed records unless told otherwise
    Consumer(NewConsumer),
    /// Prints what a consumer can read now
    #[command(aliases = ["read", "consume"])]
    Poll {
        consumer: String,
        /// At most this many records
        #[arg(default_value_t = 100)]
        count: usize,
    },
    /// Prints a topic's latest records and markers, and the fate of each
    Log {
        #[arg(value_name = "TOPIC")]
        topic: String,
    },
    /// Lists the producers, consumers and partitions
    #[command(alias = "status")]
    Show,
    /// Holds the next commit or abort at a point, or at each point
    Pause(Where),
    /// Lets a paused transaction go on to its next point
    Step { producer: Option<String> },
    /// Lets what is paused run to its end
    #[command(alias = "release")]
    Resume { producer: Option<String> },
    /// Crashes the broker, now or at a point; with only a name, crashes that producer or consumer
    Crash(Where),
    /// Starts the broker again on its data, or each node that is down
    Restart,
    /// Stops, kills, freezes or restarts a node of a cluster
    #[command(subcommand, after_help = NODE_HELP)]
    Node(NodeCommand),
    /// Cuts, delays or heals the links of a cluster
    #[command(subcommand, after_help = NODE_HELP)]
    Link(LinkCommand),
    /// Adds a fault rule, such as: after-request disconnect api=Produce
    Fault {
        point: String,
        action: String,
        #[arg(value_name = "KEY=VALUE")]
        options: Vec<String>,
    },
    /// Shows the messages between the broker's actors too, or stops that
    #[command(alias = "actors")]
    Messages {
        #[arg(value_parser = ["on", "off"], default_value = "on")]
        switch: String,
    },
    /// Waits, as for a transaction's timeout
    #[command(alias = "wait")]
    Sleep {
        /// Such as 500ms or 2s
        #[arg(value_parser = humantime::parse_duration)]
        duration: Duration,
    },
    /// Writes a page that replays the run so far
    Save { file: PathBuf },
    /// Aborts what is open, and ends the shell
    #[command(alias = "exit")]
    Quit,
}

#[derive(clap::Args)]
pub struct NewProducer {
    #[arg(value_name = "PRODUCER")]
    pub name: String,
    /// [default: its name]
    #[arg(value_parser = NonEmptyStringValueParser::new())]
    pub transactional_id: Option<String>,
    #[arg(
        long = "transactional-id",
        hide = true,
        conflicts_with = "transactional_id"
    )]
    #[arg(value_parser = NonEmptyStringValueParser::new())]
    pub id_as_flag: Option<String>,
    /// It uses no transactions
    #[arg(long, conflicts_with_all = ["transactional_id", "id_as_flag"])]
    pub plain: bool,
    #[command(flatten)]
    pub options: TransactionArguments,
}

#[derive(clap::Args)]
pub struct Send {
    pub producer: String,
    /// orders, whose partitions take turns; orders-1 or orders:1; or orders:all for each partition
    #[arg(value_name = "TOPIC")]
    pub place: String,
    #[arg(required = true, value_name = "VALUE", allow_negative_numbers = true)]
    pub values: Vec<String>,
    /// Also chooses the partition, as the Java client does
    #[arg(short, long)]
    pub key: Option<String>,
}

#[derive(clap::Args)]
pub struct NewConsumer {
    pub name: String,
    #[arg(required = true, value_name = "TOPIC")]
    pub topics: Vec<String>,
    /// It begins at this group's offsets, and can commit them
    #[arg(short, long)]
    pub group: Option<Text>,
    /// It also reads records of open and aborted transactions
    #[arg(long, alias = "read-uncommitted")]
    pub uncommitted: bool,
}

#[derive(clap::Args)]
pub struct Where {
    /// A producer, a point, or both: before-prepare, after-prepare, after-marker or before-complete
    #[arg(value_name = "PRODUCER|POINT", num_args = ..=2)]
    pub words: Vec<String>,
}

pub enum Parsed {
    Nothing,
    Help(String),
    Command(Command),
}

/// Words, quotes and `#` are as in a POSIX shell.
pub fn parse(line: &str) -> Result<Parsed, String> {
    let mut words = shlex::split(line).ok_or("a quote is not closed")?;
    let Some(first) = words.first_mut() else {
        return Ok(Parsed::Nothing);
    };
    first.make_ascii_lowercase();
    match Command::try_parse_from(&words) {
        Ok(command) => Ok(Parsed::Command(command)),
        Err(it) if it.kind() == ErrorKind::DisplayHelp => Ok(Parsed::Help(it.to_string())),
        Err(it) if it.kind() == ErrorKind::InvalidSubcommand => {
            let word = &words[usize::from(words[0] == "help" && words.len() > 1)];
            Err(format!("there is no command {word:?}; `help` lists them"))
        }
        Err(it) => {
            let text = it.to_string();
            let parts = text.split("\n\n").filter(|it| !it.starts_with("For more"));
            let parts = parts.map(|it| Vec::from_iter(it.split_whitespace()).join(" "));
            Err(Vec::from_iter(parts)
                .join(". ")
                .trim_start_matches("error: ")
                .into())
        }
    }
}
