//! Runs a broker until it is told to stop.

use std::io;
use std::path::PathBuf;

use rustix::process::{Resource, Rlimit, Signal, getpid, getrlimit, kill_process, setrlimit};
use tokio::signal::unix::{SignalKind, signal};

use super::ready_file::{ReadyFile, ReadyFileError};
use crate::config::{Config, ConfigError, Sources};
use crate::events::{FilterError, escape, flush_log, start_log};
use crate::security::{Tls, TlsError};
use crate::server::{Host, Server, StartError, new_system};

const OPEN_LOGS_MAX: usize = 16_384;

#[derive(clap::Args)]
pub struct Arguments {
    /// Kafka's server.properties [default: localhost:9092, with data in ./klamm-data]
    file: Option<PathBuf>,

    /// Changes one setting, over the file and any KAFKA_* variable; may be given many times
    #[arg(long = "override", value_name = "KEY=VALUE")]
    overrides: Vec<String>,

    /// Checks the settings, prints those that were given, and starts no broker
    #[arg(long, conflicts_with = "ready_file")]
    check: bool,

    /// Writes the bound addresses to this file once the broker is ready, one a line
    #[arg(long, value_name = "PATH")]
    ready_file: Option<PathBuf>,

    /// Keeps an experiment's broker from outliving an experiment that is killed
    #[arg(long, hide = true)]
    until_stdin_closes: bool,
}

#[derive(Debug, thiserror::Error)]
pub enum ServeError {
    #[error(transparent)]
    ReadyFile(#[from] ReadyFileError),
    #[error(transparent)]
    Config(#[from] ConfigError),
    #[error(transparent)]
    Tls(#[from] TlsError),
    #[error(transparent)]
    Print(io::Error),
    #[error(transparent)]
    LogFilter(#[from] FilterError),
    #[error(transparent)]
    Start(#[from] StartError),
    #[error("cannot watch signals: {0}")]
    Signals(io::Error),
}

pub fn run(arguments: Arguments) -> Result<(), ServeError> {
    let ready_file = arguments.ready_file.map(ReadyFile::claim).transpose()?;
    let (config, mut warnings) = Config::load(&Sources {
        file: arguments.file.as_deref(),
        variables: &std::env::vars_os().collect::<Vec<_>>(),
        overrides: &arguments.overrides,
    })?;
    if arguments.check {
        check(&config)?;
        return print_settings(&config, &warnings).map_err(ServeError::Print);
    }
    let contradiction = config.contradiction.as_ref();
    warnings.extend(contradiction.map(|it| format!("Kafka would refuse these settings: {it}")));
    start_log(config.log_format)?;
    abort_on_panic();
    raise_descriptor_limit();
    if arguments.until_stdin_closes {
        std::thread::spawn(|| {
            let _ = io::stdin().read_line(&mut String::new());
            std::process::exit(0);
        });
    }
    for warning in warnings {
        tracing::warn!(actor = "broker", event = "config.warning", "{warning}");
    }

    let system = new_system()?;
    let outcome = system.block_on(async {
        let listen = |kind| signal(kind).map_err(ServeError::Signals);
        let host = Host {
            crash: Box::new(kill_this_process),
            observer: None,
            open_logs_max: OPEN_LOGS_MAX,
        };
        // Until this point a signal kills the process, which recovery is built to survive.
        let server = Server::start(config, host)?;
        let (mut terminate, mut interrupt) = (
            listen(SignalKind::terminate())?,
            listen(SignalKind::interrupt())?,
        );
        if let Some(file) = &ready_file {
            file.write(&server.addresses)?;
        }
        server.announce();
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
        drop(ready_file);
        server.stop().await;
        Ok(())
    });
    // Dropping it would wait for the syncs that the stop has given up on.
    std::mem::forget(system);
    outcome
}

/// What loading the settings leaves open.
fn check(config: &Config) -> Result<(), ServeError> {
    if let Some(contradiction) = config.contradiction.clone() {
        return Err(contradiction.into());
    }
    for settings in config.listeners.iter().filter_map(|it| it.tls.as_ref()) {
        Tls::load(settings)?;
    }
    Ok(())
}

fn print_settings(config: &Config, warnings: &[String]) -> io::Result<()> {
    for warning in warnings {
        eprintln!("klamm: {warning}");
    }
    let line = |(key, given): (&String, &String)| {
        let value = config.get(key).unwrap_or(given.clone());
        escape(format!("{key}={value}")) + "\n"
    };
    super::print(config.given.iter().map(line).collect::<String>().as_bytes())
}

fn kill_this_process() {
    flush_log();
    kill_process(getpid(), Signal::KILL).expect("a process may signal itself");
}

/// A panic would otherwise end one actor in silence, and leave the rest to wait for it.
fn abort_on_panic() {
    std::panic::set_hook(Box::new(|panic| {
        flush_log();
        eprintln!("klamm: an invariant is broken, so the broker stops: {panic}");
        std::process::abort();
    }));
}

/// The JVM does the same for Kafka. If it fails, the lower limit is lived with.
fn raise_descriptor_limit() {
    /// macOS reports no maximum, and may refuse any limit above this one.
    const OPEN_MAX: u64 = 10_240;
    let Rlimit { current, maximum } = getrlimit(Resource::Nofile);
    let current = maximum.or(current.map(|it| it.max(OPEN_MAX)));
    let _ = setrlimit(Resource::Nofile, Rlimit { current, maximum });
}
