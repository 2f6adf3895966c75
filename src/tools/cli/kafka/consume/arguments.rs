//! The flags of `klamm consume`.

use clap::builder::NonEmptyStringValueParser;

use super::start::Start;
use crate::tools::cli::kafka::format::{Format, Literal};
use crate::tools::client::ClusterArguments;
use crate::types::Text;

#[derive(clap::Args)]
pub struct Arguments {
    #[arg(required = true, value_name = "TOPIC")]
    pub(super) topics: Vec<Text>,
    /// Where to begin: start, end, an offset, -N before the end, or @TIME such as @-5m or @2030-01-31T12:00:00Z
    #[arg(short, long, default_value = "start", allow_hyphen_values = true, value_parser = Start::parse)]
    pub(super) offset: Start,
    /// Reads only these partitions
    #[arg(
        short,
        long = "partition",
        value_name = "0,1",
        value_delimiter = ',',
        alias = "partitions"
    )]
    pub(super) partitions: Vec<i32>,
    /// Reads as a member of this group: from its offsets, and with a commit of what is printed
    #[arg(short, long, short_alias = 'G', conflicts_with = "partitions")]
    #[arg(value_parser = NonEmptyStringValueParser::new())]
    pub(super) group: Option<String>,
    /// Reads as a member of this share group, whose settings decide where it begins and what it sees
    #[arg(long, value_name = "GROUP", value_parser = NonEmptyStringValueParser::new())]
    #[arg(conflicts_with_all = ["group", "partitions", "offset", "uncommitted", "isolation", "markers"])]
    pub(super) share_group: Option<String>,
    /// What a member of a share group says of each record that it has printed
    #[arg(long, value_enum, default_value = "accept", requires = "share_group")]
    pub(super) acknowledge: Verdict,
    /// Ends after what can be read now, and does not wait for more
    #[arg(short = 'e', long)]
    pub(super) until_end: bool,
    /// Ends after this many records
    #[arg(short, long, value_name = "COUNT", short_alias = 'c', aliases = ["count", "max-messages"])]
    pub(super) num: Option<u64>,
    /// Also prints records of open and aborted transactions
    #[arg(long, alias = "read-uncommitted")]
    pub(super) uncommitted: bool,
    /// The same choice in Kafka's words
    #[arg(
        long,
        alias = "isolation-level",
        conflicts_with = "uncommitted",
        ignore_case = true
    )]
    #[arg(value_name = "LEVEL", value_parser = ["read_committed", "read_uncommitted"])]
    pub(super) isolation: Option<String>,
    /// Also prints the markers that end transactions
    #[arg(long, alias = "print-control-records")]
    pub(super) markers: bool,
    /// Prints each record as a line of JSON
    #[arg(short = 'J', long, conflicts_with_all = ["format", "key_separator"])]
    pub(super) json: bool,
    /// Such as '%p %o %k %v\n', with %t topic, %p partition, %o offset, %k key, %v value, %h headers, %T timestamp
    #[arg(short, long, value_parser = Format::parse, conflicts_with = "key_separator")]
    pub(super) format: Option<Format>,
    /// Prints each record's key and this before its value
    #[arg(short = 'K', long, value_name = "TEXT", value_parser = Literal::parse)]
    pub(super) key_separator: Option<Literal>,
    #[command(flatten)]
    pub(super) cluster: ClusterArguments,
}

/// With the numbers of Kafka's acknowledge types.
#[derive(Clone, Copy, clap::ValueEnum)]
pub enum Verdict {
    Accept = 1,
    Release = 2,
    Reject = 3,
}
