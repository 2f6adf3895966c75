//! Judges any broker by what its clients saw. `docs/histories.md` lists the violations.
//!
//! A [`Checker`] is told each event in the order of time. Sorting aside, its time and memory are
//! linear, and records that are sent and read together cost as much as one.

mod checker;
mod copies;
mod cycles;
mod fields;
mod file;
mod log;
mod names;
mod pieces;
mod reading;
#[cfg(test)]
mod tests;
mod transactions;
mod violation;

pub use checker::Checker;
pub use file::{FileError, check_lines};
pub use log::{End, Read, Write};
pub use names::{ClientNumber, Line, Names, PartitionNumber, RecordNumber, TxnNumber};
pub use violation::{Kind, Verdict, Violation};
