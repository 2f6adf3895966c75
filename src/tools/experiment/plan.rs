//! The shape of a load, and the sweep over several.

use clap::value_parser;

use super::ExperimentError;
use crate::types::TxnProtocol;

/// Every flag takes a list, and each combination is one run.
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
}

fn parse_ratio(text: &str) -> Result<f64, &'static str> {
    let ratio = text.parse().ok().filter(|it| (0.0..=1.0).contains(it));
    ratio.ok_or("expected a number from 0 to 1")
}

#[derive(Clone, Copy, Debug, serde::Serialize)]
pub struct Plan {
    pub protocol: TxnProtocol,
    pub producers: u32,
    pub transactions: u32,
    pub topics: u32,
    pub partitions: u32,
    pub partitions_per_transaction: u32,
    pub records: u32,
    pub record_size: u32,
    pub abort_ratio: f64,
    pub seed: u64,
}

impl Sweep {
    pub fn plans(&self, protocols: &[TxnProtocol]) -> Result<Vec<Plan>, ExperimentError> {
        let first = |&protocol| Plan {
            protocol,
            producers: 0,
            transactions: 0,
            topics: 0,
            partitions: 0,
            partitions_per_transaction: 0,
            records: 0,
            record_size: 0,
            abort_ratio: 0.0,
            seed: 0,
        };
        let mut plans: Vec<Plan> = protocols.iter().map(first).collect();
        macro_rules! vary {
            ($($field:ident),*) => {$(
                if !self.$field.is_empty() {
                    let varied = |plan| self.$field.iter().map(move |&$field| Plan { $field, ..plan });
                    plans = plans.into_iter().flat_map(varied).collect();
                }
            )*};
        }
        vary!(producers, transactions, topics, partitions);
        vary!(partitions_per_transaction, records, record_size);
        vary!(abort_ratio, seed);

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
