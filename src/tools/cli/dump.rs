//! Prints what a data directory, a partition or a segment holds.

use std::io::{self, BufWriter, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use crate::events::escape;
use crate::tools::dump::{self, FindError, Line, Log};

#[derive(clap::Args)]
pub struct DumpArguments {
    /// A data directory, a partition's directory or a segment, Klamm's or Kafka's
    path: PathBuf,

    /// Prints one JSON object a line, with keys and values in full
    #[arg(long)]
    json: bool,
}

#[derive(Debug, thiserror::Error)]
enum DumpError {
    #[error(transparent)]
    Find(#[from] FindError),
    #[error(transparent)]
    Print(#[from] io::Error),
}

/// Status 1 says that there is damage, and 2 that there is no dump.
pub fn run(arguments: &DumpArguments) -> ExitCode {
    let mut is_damaged = false;
    match dump(arguments, &mut is_damaged) {
        Ok(()) => ExitCode::from(u8::from(is_damaged)),
        Err(problem) => {
            eprintln!("klamm: {}", escape(problem.to_string()));
            ExitCode::from(2)
        }
    }
}

fn dump(arguments: &DumpArguments, is_damaged: &mut bool) -> Result<(), DumpError> {
    let logs = dump::find(&arguments.path)?;
    if let Some(journal) = dump::journal_ahead_of(&logs) {
        eprintln!(
            "klamm: {} may hold transactions that the segments lack; a running broker \
             writes them in a moment, and a killed one at its next start",
            escape(journal.display().to_string())
        );
    }
    match print(&logs, arguments.json, is_damaged) {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => Err(error.into()),
        _ => Ok(()),
    }
}

fn print(logs: &[Log], as_json: bool, is_damaged: &mut bool) -> io::Result<()> {
    let mut out = BufWriter::new(io::stdout().lock());
    // `__consumer_offsets` alone has fifty partitions, most of them empty.
    let is_left_out = |log: &&Log| !as_json && logs.len() > 1 && log.is_empty();
    for log in logs.iter().filter(|log| !is_left_out(log)) {
        log.walk(&mut |line| {
            *is_damaged |= matches!(line, Line::Damage { .. });
            match as_json {
                true => writeln!(out, "{}", line.to_json(&log.name)),
                false => writeln!(out, "{}", line.to_text(&log.name)),
            }
        })?;
    }
    match logs.iter().filter(is_left_out).count() {
        0 => {}
        count => writeln!(out, "empty logs, not shown: {count}")?,
    }
    out.flush()
}
