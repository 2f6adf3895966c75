//! `klamm shell`: named producers and consumers that take one step at a time.

mod command;
mod completion;
mod consumers;
mod input;
mod lab;
mod observer;
mod producers;
mod session;

use std::io::{self, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use self::command::{Command, Parsed};
use self::input::Input;
use self::lab::Lab;
use self::session::Session;
use super::client::{ClusterArguments, Failure, NewTopic};
use super::recording::check_path;
use super::running::{Signals, run_to_end, warn};
use crate::embed::cluster::NodeCount;
use crate::events::escape;

const PROMPT: &str = "klamm> ";

#[derive(clap::Args)]
#[command(mut_arg("bootstrap", |it| it.help("Brokers of a cluster, Klamm or any other [default: a throwaway Klamm]")))]
pub struct Arguments {
    /// A file with one command on each line [default: standard input]
    script: Option<PathBuf>,

    /// Writes a page that replays the run, with no broker and no network
    #[arg(long, value_name = "FILE.html")]
    save: Option<PathBuf>,

    /// Creates a topic first, unless it exists; may be given many times
    #[arg(long = "topic", value_name = "NAME:PARTITIONS", value_delimiter = ',', value_parser = NewTopic::parse)]
    topics: Vec<NewTopic>,

    /// Makes the throwaway Klamm a cluster of 1, 3, 5, 7 or 9 nodes
    #[arg(long, value_name = "COUNT", allow_negative_numbers = true)]
    nodes: Option<NodeCount>,

    /// Changes a setting of the throwaway Klamm; may be given many times
    #[arg(long = "override", value_name = "KEY=VALUE")]
    overrides: Vec<String>,

    /// The klamm.http.listener of the Klamm at --bootstrap, for its inner steps, pauses and crashes
    #[arg(long, value_name = "ADDRESS", env = "KLAMM_HTTP")]
    http: Option<String>,

    /// That broker's klamm.http.token, if it has one
    #[arg(long, env = "KLAMM_HTTP_TOKEN", hide_env_values = true)]
    token: Option<String>,

    #[command(flatten)]
    cluster: ClusterArguments,
}

pub fn run(arguments: &Arguments) -> ExitCode {
    run_to_end(async {
        arguments.save.as_deref().map(check_path).transpose()?;
        let mut signals = Signals::catch()?;
        let mut input = Input::open(arguments.script.as_deref())?;
        let mut session = tokio::select! {
            session = start(arguments, input.is_typed()) => session?,
            _ = signals.next() => return Err(Failure::Interrupted),
        };
        let outcome = converse(&mut session, &mut input, &mut signals).await;
        let closing = tokio::select! {
            lines = session.close() => lines,
            _ = signals.next() => Vec::new(),
        };
        // A run that has failed is worth a look too.
        let saved = arguments
            .save
            .as_deref()
            .map(|path| session.save(path))
            .transpose()?;
        outcome.and(print(closing.into_iter().chain(saved)))
    })
}

async fn start(arguments: &Arguments, is_typed: bool) -> Result<Session, Failure> {
    let mut lab = None;
    let start_own = || {
        Ok(lab
            .insert(Lab::own(&arguments.overrides, arguments.nodes)?)
            .address())
    };
    let client = match arguments.http {
        Some(_) => arguments.cluster.connect().await?,
        None => arguments.cluster.connect_or(start_own).await?,
    };
    if lab.is_none() {
        if !arguments.overrides.is_empty() || arguments.nodes.is_some() {
            let flag = if arguments.nodes.is_some() {
                "--nodes"
            } else {
                "--override"
            };
            let cause =
                format!("{flag} is for the throwaway broker, and this shell is given another");
            return Err(Failure::Usage(cause));
        }
        let cluster_id = client.metadata().await?.cluster_id.unwrap_or_default();
        let remote = |address| Lab::remote(address, arguments.token.clone(), &cluster_id);
        lab = arguments.http.as_deref().map(remote).transpose()?;
    }
    let mut session = Session::new(client, lab, is_typed)?;
    for topic in &arguments.topics {
        session.create_topic(topic).await?;
    }
    Ok(session)
}

async fn converse(
    session: &mut Session,
    input: &mut Input,
    signals: &mut Signals,
) -> Result<(), Failure> {
    let is_typed = input.is_typed();
    if is_typed {
        print(session.greeting().await)?;
    }
    for number in 1.. {
        let line = tokio::select! {
            line = input.next(session.names()) => line?,
            _ = signals.next() => return Err(Failure::Interrupted),
        };
        let Some((line, is_shown)) = line else { break };
        if !is_shown && !line.is_empty() {
            print([format!("{PROMPT}{line}")])?;
        }
        let outcome = match command::parse(&line) {
            Ok(Parsed::Command(Command::Quit)) => break,
            Ok(Parsed::Help(text)) => print(text.lines()),
            Ok(Parsed::Nothing) if !is_shown => Ok(()),
            Ok(Parsed::Nothing) => print(session.look().await),
            Ok(Parsed::Command(command)) => tokio::select! {
                (lines, outcome) = session.step(&line, command) => print(lines).and(outcome),
                is_ctrl_c = signals.next() => match is_ctrl_c && is_typed {
                    true => print([""]),
                    false => return Err(Failure::Interrupted),
                },
            },
            Err(problem) => Err(Failure::Usage(problem)),
        };
        match outcome {
            Err(Failure::Io(error)) if error.kind() == io::ErrorKind::BrokenPipe => {
                return Err(error.into());
            }
            Err(failure) if is_typed => warn(failure),
            Err(failure) => {
                return Err(Failure::Input {
                    line: number,
                    problem: failure.to_string(),
                });
            }
            Ok(()) => {}
        }
    }
    Ok(())
}

fn print(lines: impl IntoIterator<Item = impl AsRef<str>>) -> Result<(), Failure> {
    let text: String = lines.into_iter().map(|line| escape(line) + "\n").collect();
    Ok(io::stdout().write_all(text.as_bytes())?)
}
