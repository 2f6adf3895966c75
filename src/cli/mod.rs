//! The `klamm` command.

mod dump;
mod experiment;
mod inspect;
mod serve;

use std::process::ExitCode;

use clap::Parser;

/// A Kafka-compatible broker that explains its transactions.
#[derive(Parser)]
#[command(name = "klamm", version, args_conflicts_with_subcommands = true)]
struct CommandLine {
    #[command(flatten)]
    serve: serve::Arguments,

    #[command(subcommand)]
    command: Option<Command>,
}

#[derive(clap::Subcommand)]
enum Command {
    #[command(flatten)]
    Inspect(inspect::Command),
    /// Runs transactions against a broker, measures them, and checks what they left
    Experiment(Box<crate::experiment::Options>),
    /// Shows the batches in log files, and whether each record is committed, aborted or open
    Dump(dump::DumpArguments),
}

/// Runs the `klamm` command with this process's arguments.
pub fn main() -> ExitCode {
    let command_line = CommandLine::parse();
    let outcome = match command_line.command {
        None => serve::run(command_line.serve),
        Some(Command::Experiment(options)) => return experiment::run(&options),
        Some(Command::Inspect(command)) => inspect::run(command),
        Some(Command::Dump(arguments)) => return dump::run(&arguments),
    };
    crate::events::flush_log();
    match outcome {
        Ok(()) => ExitCode::SUCCESS,
        Err(problem) => {
            eprintln!("klamm: {problem}");
            ExitCode::FAILURE
        }
    }
}
