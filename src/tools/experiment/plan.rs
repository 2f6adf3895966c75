//! The shape of a load, and the sweep over several.

use std::time::Duration;

use clap::builder::{PossibleValuesParser, TypedValueParser};
use clap::value_parser;
use serde::{Serialize, Serializer};

use super::ExperimentError;
use super::schedule::Length;
use crate::record::Compression;
use crate::tools::client::parse_compression;
use crate::types::TxnProtocol;

const PLANS_MAX: usize = 10_000;
const DURATION_MAX: Duration = Duration::from_secs(30 * 24 * 3600);

// Each combination of the lists' values is one plan.
#[derive(clap::Args)]
#[command(next_help_heading = "The load (a list such as 1,4,16 makes a sweep)")]
pub struct Sweep {
    /// Producers that run at once
    #[arg(long, value_name = "N", value_delimiter = ',', default_value = "4",
          value_parser = value_parser!(u32).range(1..=10_000))]
    producers: Vec<u32>,

    /// Transactions that each producer runs
    #[arg(long, value_name = "N", value_delimiter = ',', default_value = "100",
          value_parser = value_parser!(u32).range(1..))]
    transactions: Vec<u32>,

    /// Topics
    #[arg(long, value_name = "N", value_delimiter = ',', default_value = "2",
          value_parser = value_parser!(u32).range(1..=10_000))]
    topics: Vec<u32>,

    /// Partitions in each topic [default: 3, or as many as one transaction needs]
    #[arg(long, value_name = "N", value_delimiter = ',',
          value_parser = value_parser!(u32).range(1..=10_000))]
    partitions: Vec<u32>,

    /// Partitions that each transaction writes to
    #[arg(long, value_name = "N", value_delimiter = ',', default_value = "3",
          value_parser = value_parser!(u32).range(1..=10_000))]
    partitions_per_transaction: Vec<u32>,

    /// Records that a transaction writes to each of its partitions
    #[arg(long, value_name = "N", value_delimiter = ',', default_value = "10",
          value_parser = value_parser!(u32).range(1..))]
    records: Vec<u32>,

    /// The size of each record's value
    #[arg(long, value_name = "BYTES", value_delimiter = ',', default_value = "100",
          value_parser = value_parser!(u32).range(..=64 << 20))]
    record_size: Vec<u32>,

    /// The share of transactions that abort, from 0 to 1
    #[arg(long, value_name = "RATIO", value_delimiter = ',', default_value = "0.1",
          value_parser = parse_ratio)]
    abort_ratio: Vec<f64>,

    /// Decides partitions, aborts and values
    #[arg(long, value_name = "N", value_delimiter = ',', default_value = "1")]
    seed: Vec<u64>,

    /// The codec of the producers' batches: none, gzip, snappy, lz4 or zstd
    #[arg(long, value_name = "CODEC", value_delimiter = ',', default_value = "none",
          value_parser = parse_compression)]
    compression: Vec<Compression>,

    /// Transactions per second, of all producers together; latency counts from when each was due
    #[arg(long, value_name = "N|max", value_delimiter = ',', default_value = "max",
          value_parser = parse_rate)]
    rate: Vec<Rate>,

    /// Whether a read_committed reader follows the load, which gives the phase `visible`
    #[arg(long, value_name = "on,off", value_delimiter = ',', default_value = "on",
          hide_possible_values = true,
          value_parser = PossibleValuesParser::new(["on", "off"]).map(|it| it == "on"))]
    reader: Vec<bool>,

    /// Produces for this long, such as 30s, in place of a number of transactions
    #[arg(long, value_name = "DURATION", conflicts_with = "transactions",
          help_heading = TIMING, value_parser = parse_duration)]
    duration: Option<Duration>,

    /// Produces for this long before each run is measured
    #[arg(long, value_name = "DURATION", default_value = "0s",
          help_heading = TIMING, value_parser = parse_warmup)]
    warmup: Duration,

    /// Runs the whole sweep this many times, and gives each figure's median, lowest and highest
    #[arg(long, value_name = "N", default_value = "1", help_heading = TIMING,
          value_parser = value_parser!(u32).range(1..=1000))]
    pub repeat: u32,
}

const TIMING: &str = "Timing";

/// Transactions per second. Without one, each begins when the last has ended.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Rate(pub Option<f64>);

fn parse_rate(text: &str) -> Result<Rate, &'static str> {
    match text.parse() {
        Ok(rate @ 0.01..=1e7) => Ok(Rate(Some(rate))),
        _ if text == "max" => Ok(Rate(None)),
        _ => Err("expected transactions per second, from 0.01 to 10000000, or max"),
    }
}

fn parse_warmup(text: &str) -> Result<Duration, &'static str> {
    let duration = humantime::parse_duration(text)
        .ok()
        .filter(|it| *it <= DURATION_MAX);
    duration.ok_or("expected a time with its unit, such as 500ms, 10s or 2m, and at most 30d")
}

fn parse_duration(text: &str) -> Result<Duration, &'static str> {
    let duration = Some(parse_warmup(text)?).filter(|it| !it.is_zero());
    duration.ok_or("expected a time above zero")
}

fn parse_ratio(text: &str) -> Result<f64, &'static str> {
    let ratio = text.parse().ok().filter(|it| (0.0..=1.0).contains(it));
    ratio.ok_or("expected a number from 0 to 1")
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Plan {
    pub protocol: TxnProtocol,
    pub producers: u32,
    /// `None` if the run has a `duration`.
    pub transactions: Option<u32>,
    pub topics: u32,
    pub partitions: u32,
    pub partitions_per_transaction: u32,
    pub records: u32,
    pub record_size: u32,
    pub abort_ratio: f64,
    pub seed: u64,
    #[serde(serialize_with = "as_codec_name")]
    pub compression: Compression,
    pub rate: Rate,
    pub reader: bool,
    #[serde(rename = "duration_seconds", serialize_with = "as_seconds")]
    pub duration: Option<Duration>,
    #[serde(rename = "warmup_seconds", serialize_with = "as_seconds")]
    pub warmup: Duration,
}

fn codec_name(codec: Compression) -> String {
    format!("{codec:?}").to_lowercase()
}

fn as_codec_name<S: Serializer>(codec: &Compression, out: S) -> Result<S::Ok, S::Error> {
    codec_name(*codec).serialize(out)
}

fn as_seconds<S: Serializer>(
    time: &(impl Into<Option<Duration>> + Copy),
    out: S,
) -> Result<S::Ok, S::Error> {
    (*time).into().map(|it| it.as_secs_f64()).serialize(out)
}

/// A part of a plan, as it is typed.
pub struct Setting {
    pub flag: &'static str,
    pub value: String,
}

impl Plan {
    pub fn length(&self) -> Length {
        let count = Length::Transactions(self.transactions.unwrap_or_default());
        self.duration.map_or(count, Length::Time)
    }

    pub fn settings(&self) -> Vec<Setting> {
        let time = |time| {
            humantime::format_duration(time)
                .to_string()
                .replace(' ', "")
        };
        let settings = [
            ("protocol", format!("{:?}", self.protocol)),
            ("producers", self.producers.to_string()),
            match self.length() {
                Length::Transactions(count) => ("transactions", count.to_string()),
                Length::Time(duration) => ("duration", time(duration)),
            },
            ("topics", self.topics.to_string()),
            ("partitions", self.partitions.to_string()),
            (
                "partitions-per-transaction",
                self.partitions_per_transaction.to_string(),
            ),
            ("records", self.records.to_string()),
            ("record-size", self.record_size.to_string()),
            ("abort-ratio", format!("{:?}", self.abort_ratio)),
            ("seed", self.seed.to_string()),
            ("compression", codec_name(self.compression)),
            (
                "rate",
                self.rate.0.map_or("max".into(), |it| it.to_string()),
            ),
            ("reader", if self.reader { "on" } else { "off" }.into()),
            ("warmup", time(self.warmup)),
        ];
        settings.map(|(flag, value)| Setting { flag, value }).into()
    }

    pub fn value_of(&self, flag: &str) -> String {
        let found = self.settings().into_iter().find(|it| it.flag == flag);
        found.map(|it| it.value).unwrap_or_default()
    }
}

impl Sweep {
    pub fn plans(&self, protocols: &[TxnProtocol]) -> Result<Vec<Plan>, ExperimentError> {
        let first = |&protocol| Plan {
            protocol,
            producers: 0,
            transactions: None,
            topics: 0,
            partitions: 0,
            partitions_per_transaction: 0,
            records: 0,
            record_size: 0,
            abort_ratio: 0.0,
            seed: 0,
            compression: Compression::None,
            rate: Rate(None),
            reader: true,
            duration: self.duration,
            warmup: self.warmup,
        };
        let mut plans: Vec<Plan> = protocols.iter().map(first).collect();
        macro_rules! vary {
            ($($field:ident),*) => {$(
                if plans.len() * self.$field.len() > PLANS_MAX {
                    return Err(ExperimentError::TooManyPlans(PLANS_MAX));
                }
                if !self.$field.is_empty() {
                    let varied = |plan| self.$field.iter().map(move |&it| Plan { $field: it.into(), ..plan });
                    plans = plans.into_iter().flat_map(varied).collect();
                }
            )*};
        }
        vary!(producers);
        if self.duration.is_none() {
            vary!(transactions);
        }
        vary!(topics, partitions);
        vary!(partitions_per_transaction, records, record_size);
        vary!(abort_ratio, seed, compression, rate, reader);

        for plan in &mut plans {
            let (topics, wanted) = (plan.topics, plan.partitions_per_transaction);
            if self.partitions.is_empty() {
                let widest = self.partitions_per_transaction.iter().max();
                plan.partitions = widest.unwrap_or(&wanted).div_ceil(topics).max(3);
            }
            if wanted > topics * plan.partitions {
                let partitions = plan.partitions;
                return Err(ExperimentError::TooFewPartitions {
                    wanted,
                    topics,
                    partitions,
                });
            }
        }
        Ok(plans)
    }
}
