//! The flags by which a command finds its cluster, and its first contact there.

use std::time::{Duration, Instant};

use super::{Client, ClientProperties, Cluster, Failure, TxnProducer};
use crate::network::ClientError;
use crate::types::TxnProtocol;

const DEFAULT_ADDRESS: &str = "localhost:9092";
const DEFAULT_PORT: u16 = 9092;
/// An address that stays silent for this long at first is taken to be wrong.
const FIRST_REPLY_LIMIT: Duration = Duration::from_secs(10);
/// A script may have started its broker in the line before.
const START_UP_LIMIT: Duration = Duration::from_millis(500);
const START_UP_PAUSE: Duration = Duration::from_millis(50);

#[derive(clap::Args)]
pub struct ClusterArguments {
    /// Brokers of the cluster, Klamm or any other [default: localhost:9092]
    #[arg(
        short,
        long,
        value_name = "HOST:PORT",
        value_delimiter = ',',
        env = "KLAMM_BOOTSTRAP"
    )]
    #[arg(aliases = ["bootstrap-server", "brokers"], global = true, help_heading = "Connection")]
    bootstrap: Vec<String>,

    #[command(flatten)]
    properties: ClientProperties,

    /// How long a request is retried, once the cluster has been reached
    #[arg(long, value_name = "DURATION", default_value = "60s", value_parser = humantime::parse_duration)]
    #[arg(global = true, help_heading = "Connection")]
    timeout: Duration,
}

impl ClusterArguments {
    pub async fn connect(&self) -> Result<Client, Failure> {
        self.connect_or(|| Ok(DEFAULT_ADDRESS.into())).await
    }

    /// The client speaks the newest transaction protocol that the cluster offers.
    pub async fn connect_or(
        &self,
        default_address: impl FnOnce() -> Result<String, Failure>,
    ) -> Result<Client, Failure> {
        let loaded = self.properties.load()?;
        let given = [&self.bootstrap, &loaded.bootstrap].map(|all| {
            let texts = all.iter().map(|it| it.trim()).filter(|it| !it.is_empty());
            texts.map(complete_address).collect::<Result<Vec<_>, _>>()
        });
        let addresses = match given {
            [Ok(flag), Ok(file)] if flag.is_empty() && file.is_empty() => vec![default_address()?],
            [Ok(flag), file] if flag.is_empty() => file?,
            [flag, _] => flag?,
        };
        let has_login = loaded.security.login.is_some();
        let patience = self.timeout.min(FIRST_REPLY_LIMIT);
        let mut cluster = Cluster::new(addresses, patience).with_security(loaded.security);
        let id = loaded.client_id.as_deref().unwrap_or("klamm");
        let started = Instant::now();
        let protocol = loop {
            match first_contact(&cluster, id).await {
                Err(ClientError::NoReply { reason, .. })
                    if reason.contains("refused") && started.elapsed() < START_UP_LIMIT =>
                {
                    tokio::time::sleep(START_UP_PAUSE).await;
                }
                outcome => break outcome.map_err(|it| with_likely_cause(it, has_login))?,
            }
        };
        cluster.patience = self.timeout;
        Ok(cluster.client(id, protocol))
    }
}

/// A SASL listener lets anyone ask for versions, and nobody for metadata.
async fn first_contact(cluster: &Cluster, id: &str) -> Result<TxnProtocol, ClientError> {
    let protocol = cluster.newest_protocol().await?;
    cluster.client(id, protocol).metadata().await?;
    Ok(protocol)
}

fn with_likely_cause(failure: ClientError, has_login: bool) -> ClientError {
    let hint = match &failure {
        ClientError::NoReply { reason, .. } if reason.contains("TLS") => return failure,
        ClientError::NoReply { reason, .. }
            if !has_login && (reason.contains("closed") || reason.contains("reset")) =>
        {
            "if it asks for TLS or SASL, give the client properties with --command-config"
        }
        _ => "is a broker running there? --bootstrap names another address",
    };
    failure.with_hint(hint)
}

/// As for Kafka's clients, a protocol in front means nothing. As for kcat, the port may be left out.
fn complete_address(text: &str) -> Result<String, Failure> {
    let address = text
        .split_once("://")
        .map_or(text, |(_, rest)| rest)
        .trim_end_matches('/');
    let (host, port) = match address.rsplit_once(':').filter(|_| !address.ends_with(']')) {
        Some((host, port)) => (host, port.parse().ok().filter(|it| *it > 0)),
        None => (address, Some(DEFAULT_PORT)),
    };
    let host = if host.is_empty() { "localhost" } else { host };
    let invalid = || {
        Failure::Usage(format!(
            "{text:?} is not HOST:PORT, with a port from 1 to 65535"
        ))
    };
    port.map(|port| format!("{host}:{port}"))
        .ok_or_else(invalid)
}

// How a transactional producer differs from the default.
#[derive(Clone, Default, clap::Args)]
pub struct TransactionArguments {
    /// The transaction protocol [default: the newest that the broker offers]
    #[arg(long, value_parser = ["v1", "v2"], ignore_case = true)]
    protocol: Option<String>,

    /// The broker aborts a transaction that is open for longer [default: 1m, or 15m if you type it]
    #[arg(long, value_name = "DURATION", value_parser = humantime::parse_duration)]
    transaction_timeout: Option<Duration>,
}

impl TransactionArguments {
    /// With those of `older` for what is not given.
    pub fn or(self, older: &Self) -> Self {
        Self {
            protocol: self.protocol.or(older.protocol.clone()),
            transaction_timeout: self.transaction_timeout.or(older.transaction_timeout),
        }
    }

    /// `client` has the newest protocol on offer.
    pub fn producer(
        &self,
        mut client: Client,
        transactional_id: &str,
        is_typed: bool,
    ) -> Result<TxnProducer, Failure> {
        /// The longest that a broker allows by default.
        const TYPED_TIMEOUT: Duration = Duration::from_secs(900);
        match self
            .protocol
            .as_ref()
            .map(|it| it.eq_ignore_ascii_case("v1"))
        {
            Some(true) => client.protocol = TxnProtocol::V1,
            Some(false) if client.protocol == TxnProtocol::V1 => {
                let cause = "the broker does not offer transaction.version 2; use --protocol v1";
                return Err(Failure::Usage(cause.into()));
            }
            _ => {}
        }
        let mut producer = TxnProducer::new(client, transactional_id);
        if let Some(timeout) = self
            .transaction_timeout
            .or(is_typed.then_some(TYPED_TIMEOUT))
        {
            producer.timeout_ms = timeout.as_millis().try_into().unwrap_or(i32::MAX);
        }
        Ok(producer)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_address_may_be_written_in_several_ways() {
        for (text, address) in [
            ("kafka", Some("kafka:9092")),
            (":19092", Some("localhost:19092")),
            ("SASL_SSL://kafka:1/", Some("kafka:1")),
            ("[::1]", Some("[::1]:9092")),
            ("[::1]:7", Some("[::1]:7")),
            ("kafka:", None),
            ("kafka:65536", None),
        ] {
            assert_eq!(complete_address(text).ok().as_deref(), address);
        }
    }
}
