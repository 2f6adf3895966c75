//! The `klamm` command.

mod check;
mod cluster;
mod dump;
mod experiment;
pub(super) mod inspect;
pub(super) mod kafka;
mod ready_file;
mod serve;

use std::fmt::Display;
use std::io::{self, Write};
use std::process::ExitCode;

use clap::{CommandFactory, Parser};

pub use self::serve::LAB_SETTINGS;

/// A Kafka-compatible broker that explains its transactions.
#[derive(Parser)]
#[command(name = "klamm", version, args_conflicts_with_subcommands = true)]
struct CommandLine {
    #[command(flatten)]
    serve: serve::Arguments,

    #[command(subcommand)]
    command: Option<Command>,
}

// Deferred, so that a broker does not load the code of commands that it never runs.
#[derive(clap::Subcommand)]
#[command(defer = true)]
enum Command {
    /// Runs a cluster on this machine, in one process, until Ctrl-C
    Cluster(cluster::Arguments),
    #[command(flatten)]
    Kafka(kafka::Command),
    /// Takes named producers and consumers through transactions, and shows what each step causes
    Shell(Box<super::shell::Arguments>),
    #[command(flatten)]
    Inspect(inspect::Command),
    /// Runs transactions against a broker, measures them, and checks what they left
    Experiment(Box<crate::tools::experiment::Options>),
    /// Judges a history of what clients sent and read, and shows each violation with its lines
    Check(check::Arguments),
    /// Shows the batches in log files, and whether each record is committed, aborted or open
    Dump(dump::DumpArguments),
    /// Explains frames of the Kafka protocol, given as hex, and says where a broken one breaks
    Decode(crate::tools::decode::Arguments),
    /// Prints a script that completes this command's arguments in a shell
    Completions { shell: clap_complete::Shell },
}

/// Runs the `klamm` command with this process's arguments.
pub fn main() -> ExitCode {
    let command_line = CommandLine::parse();
    match command_line.command {
        None => finish(serve::run(command_line.serve)),
        Some(Command::Cluster(arguments)) => finish(cluster::run(arguments)),
        Some(Command::Kafka(command)) => kafka::run(command),
        Some(Command::Shell(arguments)) => super::shell::run(&arguments),
        Some(Command::Experiment(options)) => experiment::run(&options),
        Some(Command::Inspect(command)) => {
            let escaped = |failure: inspect::Failure| crate::events::escape(failure.to_string());
            finish(inspect::run(command).map_err(escaped))
        }
        Some(Command::Check(arguments)) => check::run(&arguments),
        Some(Command::Dump(arguments)) => dump::run(&arguments),
        Some(Command::Decode(arguments)) => finish(crate::tools::decode::run(&arguments)),
        Some(Command::Completions { shell }) => finish(print_completions(shell)),
    }
}

fn finish(outcome: Result<(), impl Display>) -> ExitCode {
    crate::events::flush_log();
    match outcome {
        Ok(()) => ExitCode::SUCCESS,
        Err(problem) => {
            eprintln!("klamm: {problem}");
            ExitCode::FAILURE
        }
    }
}

fn print_completions(shell: clap_complete::Shell) -> io::Result<()> {
    // Into memory, since the generator panics when a write fails.
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut CommandLine::command(), "klamm", &mut script);
    print(&script)
}

/// A reader that has had enough, as `head` does, is no failure.
fn print(text: &[u8]) -> io::Result<()> {
    match io::stdout().write_all(text) {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => Err(error),
        _ => Ok(()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn summaries(command: &clap::Command) -> Vec<String> {
        let listed = command.get_subcommands();
        listed
            .filter(|subcommand| subcommand.get_name() != "help")
            .map(|subcommand| format!("{:?}", subcommand.get_about()))
            .collect()
    }

    // Deferred arguments are added last, so a doc comment on their struct would win.
    #[test]
    fn a_commands_help_opens_with_the_line_that_lists_it() {
        let mut command = CommandLine::command();
        let listed = summaries(&command);
        command.build();
        assert_eq!(summaries(&command), listed);
    }
}
