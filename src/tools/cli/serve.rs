//! Runs a broker until it is told to stop.

use std::io;
use std::path::{Path, PathBuf};

use rustix::process::{Resource, Rlimit, Signal, getpid, getrlimit, kill_process, setrlimit};
use tempfile::TempDir;
use tokio::signal::unix::{SignalKind, signal};

use super::ready_file::{ReadyFile, ReadyFileError};
use crate::actors::SocketNetwork;
use crate::config::{ADVERTISED_LISTENERS, Config, ConfigError, Sources, list_items};
use crate::embed::cluster::{ClusterStartError, PlanError};
use crate::events::{FilterError, escape, flush_log, start_log};
use crate::security::{Tls, TlsError};
use crate::server::{Host, Server, StartError, new_system};
use crate::tools::client::{Failure, NewTopic};
use crate::tools::running::Hangup;
use crate::types::{ApiError, ErrorCode, Text};

pub const OPEN_LOGS_MAX: usize = 16_384;
/// What a throwaway broker has switched on.
pub const LAB_SETTINGS: [(&str, &str); 2] = [
    ("klamm.faults.enable", "true"),
    ("klamm.messages.keep", "true"),
];

#[derive(clap::Args)]
pub struct Arguments {
    /// Kafka's server.properties [default: localhost:9092, with data in ./klamm-data]
    file: Option<PathBuf>,

    /// Changes one setting, over the file and any KAFKA_* variable; may be given many times
    #[arg(long = "override", value_name = "KEY=VALUE")]
    overrides: Vec<String>,

    /// Keeps the data in a directory that goes with the broker; without a file, also allows faults
    #[arg(long)]
    ephemeral: bool,

    /// The port of the first listener; 0 takes a free one
    #[arg(long)]
    port: Option<u16>,

    /// Checks the settings, prints those that were given, and starts no broker
    #[arg(long, conflicts_with = "ready_file")]
    check: bool,

    #[command(flatten)]
    serving: Serving,
}

// What a broker and a cluster share.
#[derive(clap::Args)]
pub struct Serving {
    /// Creates a topic before the broker is ready, unless it exists; may be given many times
    #[arg(long = "topic", value_name = "NAME:PARTITIONS", value_delimiter = ',', value_parser = NewTopic::parse)]
    pub topics: Vec<NewTopic>,

    /// Writes the bound addresses to this file once the broker is ready, one a line
    #[arg(long, value_name = "PATH")]
    ready_file: Option<PathBuf>,

    /// Ends at once when standard input closes or has a line, so as not to outlive the program that started it
    #[arg(long)]
    until_stdin_closes: bool,
}

impl Serving {
    pub fn claim_ready_file(&self) -> Result<Option<ReadyFile>, ReadyFileError> {
        self.ready_file.clone().map(ReadyFile::claim).transpose()
    }

    pub fn prepare_process(
        &self,
        config: &Config,
        mut warnings: Vec<String>,
        temporary_directory: Option<&Path>,
    ) -> Result<(), FilterError> {
        let contradiction = config.contradiction.as_ref();
        warnings.extend(contradiction.map(|it| format!("Kafka would refuse these settings: {it}")));
        start_log(config.log_format)?;
        abort_on_panic();
        raise_descriptor_limit();
        if self.until_stdin_closes {
            let directory = temporary_directory.map(Path::to_owned);
            std::thread::spawn(move || {
                let _ = io::stdin().read_line(&mut String::new());
                flush_log();
                directory.as_deref().inspect(|it| remove_while_in_use(it));
                std::process::exit(0);
            });
        }
        for warning in warnings {
            tracing::warn!(actor = "broker", event = "config.warning", "{warning}");
        }
        Ok(())
    }
}

pub fn temporary_directory_if(is_wanted: bool) -> Result<Option<TempDir>, ServeError> {
    let directory = is_wanted.then(|| TempDir::with_prefix("klamm-"));
    directory.transpose().map_err(ServeError::NoDirectory)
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
    #[error("--ephemeral: cannot make a temporary directory: {0}")]
    NoDirectory(io::Error),
    #[error("--topic {0}: {1}")]
    Topic(Text, ApiError),
    #[error("--topic {0}: {1}")]
    TopicOfCluster(Text, Failure),
    #[error(transparent)]
    Plan(#[from] PlanError),
    #[error(transparent)]
    Cluster(#[from] ClusterStartError),
}

pub fn run(arguments: Arguments) -> Result<(), ServeError> {
    let ready_file = arguments.serving.claim_ready_file()?;
    let directory = temporary_directory_if(arguments.ephemeral)?;
    let directory_path = directory.as_ref().map(TempDir::path);
    let (config, warnings) = load(&arguments, directory_path)?;
    if arguments.check {
        check(&config)?;
        return print_settings(&config, &warnings).map_err(ServeError::Print);
    }
    arguments
        .serving
        .prepare_process(&config, warnings, directory_path)?;

    let system = new_system()?;
    let outcome = system.block_on(async {
        let listen = |kind| signal(kind).map_err(ServeError::Signals);
        // Until this point a signal kills the process, which recovery is built to survive.
        let server = start(config, &arguments, directory_path).await?;
        let (mut terminate, mut interrupt) = (
            listen(SignalKind::terminate())?,
            listen(SignalKind::interrupt())?,
        );
        // A closed terminal would otherwise leave the temporary directory behind.
        let mut hangup = Hangup::catch_if(arguments.ephemeral).map_err(ServeError::Signals)?;
        create_topics(&server, &arguments.serving.topics).await?;
        if let Some(file) = &ready_file {
            file.write(&server.addresses)?;
        }
        server.addresses.announce();
        let outcome = tokio::select! {
            _ = terminate.recv() => Ok(()),
            _ = interrupt.recv() => Ok(()),
            () = hangup.next() => Ok(()),
            error = server.failure() => Err(StartError::from(error).into()),
        };
        drop(ready_file);
        server.stop().await;
        outcome
    });
    // Dropping it would wait for the syncs that the stop has given up on.
    std::mem::forget(system);
    outcome
}

/// Turns the flags into overrides, so that the broker describes the settings that it runs with.
fn load(
    arguments: &Arguments,
    directory: Option<&Path>,
) -> Result<(Config, Vec<String>), ConfigError> {
    let load = |overrides: &[String]| {
        Config::load(&Sources {
            file: arguments.file.as_deref(),
            variables: &std::env::vars_os().collect::<Vec<_>>(),
            overrides,
        })
    };
    let mut overrides = Vec::new();
    if arguments.ephemeral && arguments.file.is_none() {
        overrides.extend(LAB_SETTINGS.map(|(key, value)| format!("{key}={value}")));
    }
    overrides.extend(arguments.overrides.iter().cloned());
    if let Some(directory) = directory {
        overrides.push(format!("log.dirs={}", directory.display()));
        overrides.push(format!("metadata.log.dir={}", directory.display()));
    }
    if let Some(port) = arguments.port {
        overrides.extend(listeners_on(port, &load(&overrides)?.0));
    }
    load(&overrides)
}

/// Moves the first listener to `port`, and with it an advertised port that is the same.
fn listeners_on(port: u16, config: &Config) -> Vec<String> {
    let first = &config.listeners[0];
    let moved = |item: &str| match item.rsplit_once(':') {
        Some((rest, old))
            if old.parse() == Ok(first.port)
                && rest
                    .to_ascii_uppercase()
                    .starts_with(&format!("{}://", first.name)) =>
        {
            format!("{rest}:{port}")
        }
        _ => item.to_owned(),
    };
    let given = |key| config.given.get(key).cloned();
    let listeners = given("listeners").or(config.get("listeners"));
    let lists = [
        ("listeners", listeners),
        (ADVERTISED_LISTENERS, given(ADVERTISED_LISTENERS)),
    ];
    let setting = |(key, list): (_, Option<String>)| {
        Some(format!(
            "{key}={}",
            Vec::from_iter(list_items(&list?).map(moved)).join(",")
        ))
    };
    lists.into_iter().filter_map(setting).collect()
}

/// A broker that is started beside another leaves the page's usual port to that one.
async fn start(
    mut config: Config,
    arguments: &Arguments,
    directory: Option<&Path>,
) -> Result<Server, StartError> {
    let host = || {
        let directory = directory.map(Path::to_owned);
        Host {
            crash: Box::new(move || kill_this_process(directory.as_deref())),
            observer: None,
            timelines: None,
            open_logs_max: OPEN_LOGS_MAX,
            faults: None,
            links: None,
        }
    };
    if arguments.port.is_none() || !config.is_built_in("klamm.http.listener") {
        return Server::start(config, host()).await;
    }
    if arguments.port != Some(0) {
        match Server::start(config.clone(), host()).await {
            Err(StartError::Http(_)) => {}
            started => return started,
        }
    }
    config.http_listener = Some("127.0.0.1:0".into());
    Server::start(config, host()).await
}

async fn create_topics(server: &Server, topics: &[NewTopic]) -> Result<(), ServeError> {
    if topics.is_empty() {
        return Ok(());
    }
    let outcomes = server
        .create_topics(topics.iter().map(NewTopic::definition).collect())
        .await;
    let names = Vec::from_iter(topics.iter().map(|it| &*it.name)).join(",");
    let outcomes = outcomes.map_err(|refusal| ServeError::Topic(names.into(), refusal))?;
    for (topic, outcome) in topics.iter().zip(outcomes) {
        if let Some(refusal) = outcome
            .err()
            .filter(|it| it.code != ErrorCode::TOPIC_ALREADY_EXISTS)
        {
            return Err(ServeError::Topic(topic.name.clone(), refusal));
        }
    }
    Ok(())
}

/// What loading the settings leaves open.
fn check(config: &Config) -> Result<(), ServeError> {
    if let Some(contradiction) = config.contradiction.clone() {
        return Err(contradiction.into());
    }
    for settings in config.listeners.iter().filter_map(|it| it.tls.as_ref()) {
        Tls::load(settings)?;
    }
    if let Some(cluster) = &config.cluster {
        SocketNetwork::new(config, cluster)?;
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

fn kill_this_process(temporary_directory: Option<&Path>) {
    flush_log();
    temporary_directory.inspect(|it| remove_while_in_use(it));
    kill_process(getpid(), Signal::KILL).expect("a process may signal itself");
}

/// A file that the broker makes meanwhile fails an attempt.
fn remove_while_in_use(directory: &Path) {
    const ATTEMPTS: usize = 5;
    let _ = (0..ATTEMPTS).any(|_| std::fs::remove_dir_all(directory).is_ok());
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
