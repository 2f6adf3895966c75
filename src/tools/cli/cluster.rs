//! Runs a cluster on this machine until it is told to stop.

use std::path::{Path, PathBuf};
use std::time::Duration;

use super::serve::{self, LAB_SETTINGS, OPEN_LOGS_MAX, ServeError, Serving};
use crate::config::{Config, ConfigError, Sources};
use crate::embed::cluster::{NodeCount, Plan, PortChoice, RunningCluster};
use crate::events::make_room_for_nodes;
use crate::server::{Addresses, StartError};
use crate::tools::client::{Cluster, Failure, NewTopic};
use crate::tools::running::Signals;
use crate::types::{ErrorCode, TxnProtocol};

/// Not a lone broker's, so that both can be tried in one directory.
const DATA_DIRECTORY: &str = "./klamm-cluster-data";
const LOOK_EVERY: Duration = Duration::from_millis(1);
const CREATION_LIMIT: Duration = Duration::from_secs(60);

#[derive(clap::Args)]
pub struct Arguments {
    /// 1, 3, 5, 7 or 9; each is a broker and a controller
    #[arg(
        long,
        value_name = "COUNT",
        default_value = "3",
        allow_negative_numbers = true
    )]
    nodes: NodeCount,

    /// Changes one setting of every node, over any KAFKA_* variable; may be given many times
    #[arg(long = "override", value_name = "KEY=VALUE")]
    overrides: Vec<String>,

    /// Keeps the data in a directory that goes with the cluster [default: in ./klamm-cluster-data]
    #[arg(long)]
    ephemeral: bool,

    /// The port of node 1, from which the others follow in steps of 100; 0 takes free ones [default: 9092]
    #[arg(long)]
    port: Option<u16>,

    #[command(flatten)]
    serving: Serving,
}

pub fn run(arguments: Arguments) -> Result<(), ServeError> {
    let ready_file = arguments.serving.claim_ready_file()?;
    let directory = serve::temporary_directory_if(arguments.ephemeral)?;
    let temporary = directory.as_ref().map(|it| it.path());
    let (plan, warnings) = plan(&arguments, temporary)?;
    make_room_for_nodes();
    (arguments.serving).prepare_process(plan.common(), warnings, temporary)?;

    let mut runtime = tokio::runtime::Builder::new_current_thread();
    let runtime = runtime.enable_all().build().map_err(StartError::Runtime)?;
    let outcome = runtime.block_on(async {
        let mut signals = Signals::catch().map_err(ServeError::Signals)?;
        let cluster = RunningCluster::spawn(plan, OPEN_LOGS_MAX)?;
        let serve = async {
            let addresses = await_readiness(&cluster).await?;
            create_topics(&addresses, &arguments.serving.topics).await?;
            (ready_file.iter()).try_for_each(|it| it.write(&addresses))?;
            addresses.announce();
            std::future::pending().await
        };
        let outcome = tokio::select! {
            _ = signals.next() => Ok(()),
            failed = serve => failed,
        };
        drop(ready_file);
        // A second signal does not wait for the disk, which recovery is built to survive.
        tokio::select! {
            _ = tokio::task::spawn_blocking(|| cluster.shut_down()) => {}
            _ = signals.next() => {}
        }
        outcome
    });
    runtime.shutdown_background();
    outcome
}

/// Also returns warnings.
fn plan(
    arguments: &Arguments,
    temporary: Option<&Path>,
) -> Result<(Plan, Vec<String>), ServeError> {
    let setting = |(key, value): &(&str, &str)| format!("{key}={value}");
    let load = |overrides: &[String]| -> Result<(Config, Vec<String>), ConfigError> {
        Config::load(&Sources {
            file: None,
            variables: &std::env::vars_os().collect::<Vec<_>>(),
            overrides,
        })
    };
    let mut overrides = Vec::new();
    if arguments.ephemeral {
        overrides.extend(LAB_SETTINGS.iter().map(setting));
    }
    overrides.extend(arguments.overrides.iter().cloned());
    let (given, mut warnings) = load(&overrides)?;
    let usual = (given.is_built_in("log.dirs")).then(|| PathBuf::from(DATA_DIRECTORY));
    let directory = temporary.map(Path::to_owned).or(usual);
    overrides.extend(directory.map(|it| format!("log.dirs={}", it.display())));
    if arguments.port == Some(0) && given.is_built_in("klamm.http.listener") {
        overrides.push("klamm.http.listener=127.0.0.1:0".into());
    }
    let ports = arguments.port.map_or(PortChoice::AsSet, PortChoice::Given);
    let mut plan = Plan::new(arguments.nodes, ports, |own| {
        let all = overrides.iter().cloned().chain(own.iter().map(setting));
        load(&Vec::from_iter(all)).map(|(config, _)| config)
    })?;
    warnings.append(&mut plan.warnings);
    Ok((plan, warnings))
}

async fn await_readiness(cluster: &RunningCluster) -> Result<Addresses, ServeError> {
    loop {
        if let Some(outcome) = cluster.readiness() {
            return Ok(outcome.map(|()| cluster.addresses())?);
        }
        tokio::time::sleep(LOOK_EVERY).await;
    }
}

async fn create_topics(addresses: &Addresses, topics: &[NewTopic]) -> Result<(), ServeError> {
    let cluster = Cluster::new(vec![addresses.listeners[0].1.to_string()], CREATION_LIMIT);
    let client = cluster.client("klamm", TxnProtocol::V1);
    for topic in topics {
        // Without retries, so that a listener that asks for a login is reported at once.
        let created: Result<_, Failure> = match client.metadata().await {
            Ok(_) => client.create(topic.definition()).await,
            Err(failure) => Err(failure
                .with_hint("--topic needs a first listener with no TLS and no SASL")
                .into()),
        };
        match created {
            Err(it) if it.code() != Some(ErrorCode::TOPIC_ALREADY_EXISTS) => {
                return Err(ServeError::TopicOfCluster(topic.name.clone(), it));
            }
            _ => {}
        }
    }
    Ok(())
}
