//! The `klamm` command.

mod serve;

use std::process::ExitCode;

use clap::Parser;

/// A Kafka-compatible broker that explains its transactions.
#[derive(Parser)]
#[command(name = "klamm", version)]
struct CommandLine {
    #[command(flatten)]
    serve: serve::Arguments,
}

/// Runs the `klamm` command with this process's arguments.
pub fn main() -> ExitCode {
    let outcome = serve::run(CommandLine::parse().serve);
    crate::events::flush_log();
    match outcome {
        Ok(()) => ExitCode::SUCCESS,
        Err(problem) => {
            eprintln!("klamm: {problem}");
            ExitCode::FAILURE
        }
    }
}
