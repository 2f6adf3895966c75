//! The brokers that a sweep runs on: how they are named and reached, and what they say of themselves.

use std::cell::RefCell;
use std::path::PathBuf;
use std::time::Duration;

use super::{ExperimentError, bootstrap};
use crate::metadata::Resource;
use crate::network::ClientError;
use crate::protocol::messages::describe_configs::{
    DescribeConfigsRequest, DescribeConfigsResource,
};
use crate::security::ClientSecurity;
use crate::tools::client::{Client, ClientProperties, Cluster, Target};
use crate::types::{Text, TxnProtocol};

const TEMPORARY_NAME: &str = "Klamm";
const NAME_MAX_CHARS: usize = 200;
/// The `config_source` of a setting that nobody has changed.
const DEFAULT_SOURCE: i8 = 5;
/// Whether a broker syncs decides a comparison, so the first of these that it has is always shown.
const DURABILITY_KEYS: [&str; 2] = ["klamm.durability", "log.flush.interval.messages"];

#[derive(clap::Args)]
pub struct Brokers {
    /// Runs against this cluster, Klamm or Kafka [default: a temporary Klamm]
    #[arg(long, value_name = "HOST:PORT", value_delimiter = ',')]
    bootstrap: Vec<String>,

    /// What the results call that cluster [default: its address, or Klamm]
    #[arg(long, value_parser = parse_name)]
    name: Option<String>,

    /// Runs the same sweep on this cluster too, in alternation; may be given many times
    #[arg(long, value_name = "NAME=HOST:PORT", value_parser = parse_against)]
    against: Vec<(String, Vec<String>)>,

    /// Client properties for that cluster alone, in place of the common ones
    #[arg(long, value_name = "NAME=FILE", value_parser = parse_against_config)]
    against_config: Vec<(String, PathBuf)>,

    #[command(flatten)]
    properties: ClientProperties,
}

fn parse_name(text: &str) -> Result<String, String> {
    match text.trim().chars().count() {
        1..=NAME_MAX_CHARS => Ok(text.trim().to_owned()),
        _ => Err(format!("a name has from 1 to {NAME_MAX_CHARS} characters")),
    }
}

fn parse_against(text: &str) -> Result<(String, Vec<String>), String> {
    const EXPECTED: &str = "expected NAME=HOST:PORT, such as kafka=localhost:9092";
    let (name, addresses) = text.rsplit_once('=').ok_or(EXPECTED)?;
    let addresses: Vec<_> = addresses
        .split(',')
        .map(|it| it.trim().to_owned())
        .collect();
    let has_port = |address: &String| {
        (address.rsplit_once(':'))
            .is_some_and(|(host, port)| !host.is_empty() && port.parse::<u16>().is_ok())
    };
    match addresses.iter().all(has_port) {
        true => Ok((parse_name(name)?, addresses)),
        false => Err(EXPECTED.into()),
    }
}

fn parse_against_config(text: &str) -> Result<(String, PathBuf), String> {
    let (name, path) = text.rsplit_once('=').ok_or("expected NAME=FILE")?;
    Ok((parse_name(name)?, path.into()))
}

impl Brokers {
    pub fn are_several(&self) -> bool {
        !self.against.is_empty()
    }

    /// The first is that of `--bootstrap`, or the temporary one, which `wants_temporary` asks for.
    pub fn list(
        &self,
        patience: Duration,
        wants_temporary: bool,
    ) -> Result<Vec<Measured>, ExperimentError> {
        let common = self.properties.load()?;
        let addresses = match self.bootstrap.is_empty() && !self.are_several() && !wants_temporary {
            true => common.bootstrap,
            false => self.bootstrap.clone(),
        };
        let (default_name, security) = match addresses.is_empty() {
            true if self.properties.are_given() && !self.are_several() => {
                return Err(ExperimentError::UnusedProperties);
            }
            true => (TEMPORARY_NAME.to_owned(), ClientSecurity::default()),
            false => (addresses.join(","), common.security.clone()),
        };
        let name = self.name.clone().unwrap_or(default_name);
        let mut all = vec![Measured::new(
            name,
            "--bootstrap",
            addresses,
            patience,
            security,
        )];
        for (name, addresses) in self.against.iter().cloned() {
            if all.iter().any(|it| it.name == name) {
                return Err(ExperimentError::SameName(name));
            }
            let security = match self.against_config.iter().rfind(|it| it.0 == name) {
                Some((_, path)) => ClientProperties::of_file(path.clone()).load()?.security,
                None => common.security.clone(),
            };
            all.push(Measured::new(
                name,
                "--against",
                addresses,
                patience,
                security,
            ));
        }
        let mut configured = self.against_config.iter().map(|(name, _)| name);
        match configured.find(|name| self.against.iter().all(|it| it.0 != **name)) {
            Some(name) => Err(ExperimentError::UnknownName(name.clone())),
            None => Ok(all),
        }
    }
}

/// One cluster of the experiment.
pub struct Measured {
    pub name: String,
    flag: &'static str,
    /// A temporary broker has none.
    pub addresses: Vec<String>,
    security: ClientSecurity,
    pub cluster: Cluster,
    /// For the report.
    pub description: RefCell<Description>,
}

#[derive(Default)]
pub struct Description {
    pub cluster_id: Option<Text>,
    pub brokers: usize,
    /// Those of one broker that are not defaults. A secret has no value.
    pub settings: Vec<(Text, Option<Text>)>,
    /// Why the settings could not be read.
    pub problem: Option<ClientError>,
}

impl Measured {
    fn new(
        name: String,
        flag: &'static str,
        addresses: Vec<String>,
        patience: Duration,
        security: ClientSecurity,
    ) -> Self {
        Self {
            name,
            flag,
            cluster: Cluster::new(addresses.clone(), patience).with_security(security.clone()),
            addresses,
            security,
            description: RefCell::default(),
        }
    }

    pub fn is_temporary(&self) -> bool {
        self.addresses.is_empty()
    }

    pub fn client(&self) -> Client {
        self.cluster.client("klamm-experiment", TxnProtocol::V1)
    }

    /// Returns the newest protocol that it offers. Does not retry, so a wrong address fails at once.
    pub async fn reach(&self) -> Result<TxnProtocol, ExperimentError> {
        if self.is_temporary() {
            return Ok(self.cluster.newest_protocol().await?);
        }
        let (addresses, patience) = (&self.addresses, self.cluster.patience);
        let answering = bootstrap::check(self.flag, addresses, patience, &self.security);
        self.cluster.move_to(answering.await?);
        let protocol = self.cluster.newest_protocol().await?;
        // A SASL listener tells a stranger its versions, and closes on any other request.
        match self.client().metadata().await {
            Err(failure @ ClientError::NoReply { .. }) if self.security.login.is_none() => {
                let hint = "if it asks for SASL, give the client properties with --command-config";
                Err(failure.with_hint(hint).into())
            }
            _ => Ok(protocol),
        }
    }

    /// A broker that keeps its settings to itself can still be measured.
    pub async fn describe(&self) {
        let mut description = Description::default();
        description.problem = self.ask(&mut description).await.err();
        self.description.replace(description);
    }

    async fn ask(&self, description: &mut Description) -> Result<(), ClientError> {
        let client = self.client();
        let metadata = client.metadata().await?;
        (description.cluster_id, description.brokers) =
            (metadata.cluster_id, metadata.brokers.len());
        let request = DescribeConfigsRequest {
            resources: vec![DescribeConfigsResource {
                resource_type: Resource::BROKER,
                resource_name: metadata.controller_id.to_string().into(),
                configuration_keys: None,
            }],
            ..DescribeConfigsRequest::default()
        };
        let described = client.call_once(&Target::Controller, &request).await?;
        let mut settings: Vec<_> = described
            .results
            .into_iter()
            .flat_map(|it| it.configs)
            .collect();
        let has = |key: &&str| settings.iter().any(|it| *it.name == **key);
        let durability = DURABILITY_KEYS.into_iter().find(has);
        settings.retain(|it| it.config_source != DEFAULT_SOURCE || Some(&*it.name) == durability);
        settings.sort_by(|one, other| one.name.cmp(&other.name));
        let shown = settings
            .into_iter()
            .map(|it| (it.name, it.value.filter(|_| !it.is_sensitive)));
        description.settings = shown.collect();
        Ok(())
    }
}
