//! The crate's public API: a broker or a cluster inside another program, most often a test.
//!
//! Nothing here may touch what belongs to that program: its signals, limits, panic hook,
//! environment or `tracing` subscriber.

pub(crate) mod cluster;
mod fault;
mod ports;
mod run;
mod step;
mod witness;

use std::fmt;
use std::net::{Ipv4Addr, SocketAddr};
use std::path::Path;
use std::sync::Arc;

pub use cluster::Cluster;
pub use fault::Fault;
pub use step::Step;
use tempfile::TempDir;

use self::ports::Ports;
use self::run::{Ending, OPEN_LOGS_MAX, Run, Started, Surroundings};
use self::witness::Witness;
use crate::config::Config;

/// A broker that runs on threads of its own, so it needs no async runtime and disturbs none.
///
/// Dropping it ends it as [`crash`](Self::crash) does, and removes its temporary directory.
#[must_use = "dropping a Broker ends it"]
pub struct Broker {
    // The fields are dropped in this order, so the ports and the directory outlive the run.
    run: Run,
    started: Started,
    witness: Arc<Witness>,
    config: Config,
    _ports: Ports,
    _directory: TempDir,
}

impl Broker {
    /// Starts a broker on a free loopback port and an empty temporary directory. It accepts
    /// connections when this returns.
    pub fn start() -> Result<Self, Error> {
        Self::start_with(&[])
    }

    /// The same, with settings as in `server.properties`. An unknown key is an error.
    ///
    /// ```
    /// let broker = klamm::Broker::start_with(&[("num.partitions", "3")])?;
    /// # Ok::<(), klamm::Error>(())
    /// ```
    pub fn start_with(settings: &[(&str, &str)]) -> Result<Self, Error> {
        let directory = temporary_directory()?;
        let own = [
            ("listeners", "PLAINTEXT://127.0.0.1:0"),
            ("log.dirs", &directory.path().display().to_string()),
            ("klamm.http.listener", ""),
            ("klamm.faults.enable", "true"),
        ];
        let mut config = Config::from_layers(&[&own, settings]).map_err(Error::new)?;
        let ports = Ports::choose(&mut config);
        let witness = Arc::default();
        let run = Run::spawn(config.clone(), alone_with(&witness));
        // A rule that crashes the broker would otherwise do so after every restart.
        config.faults_rules.clear();
        Ok(Self {
            started: run.await_start().map_err(Error)?,
            run,
            witness,
            config,
            _ports: ports,
            _directory: directory,
        })
    }

    /// The address of the first listener, for a client's `bootstrap.servers`. Restarts keep it.
    pub fn address(&self) -> SocketAddr {
        reachable(self.started.addresses.listeners[0].1)
    }

    /// The address of the listener that has this name in the `listeners` setting.
    pub fn listener_address(&self, name: &str) -> Option<SocketAddr> {
        let mut listeners = self.started.addresses.listeners.iter();
        let (_, address) = listeners.find(|(known, _)| known.eq_ignore_ascii_case(name))?;
        Some(reachable(*address))
    }

    /// The address of the web page and the HTTP API, if `klamm.http.listener` is set.
    pub fn http_address(&self) -> Option<SocketAddr> {
        self.started.addresses.http.map(reachable)
    }

    /// The temporary directory, or else the first of the `log.dirs` that were given.
    pub fn data_directory(&self) -> &Path {
        &self.config.log_dirs[0]
    }

    /// Adds a rule, written as `POINT ACTION [key=value]...`. It lasts until the broker goes down.
    ///
    /// ```
    /// let broker = klamm::Broker::start()?;
    /// let pause = broker.add_fault("after-marker pause transactional-id=checkout")?;
    /// assert_eq!(pause.times_fired(), 0);
    /// # Ok::<(), klamm::Error>(())
    /// ```
    pub fn add_fault(&self, rule: &str) -> Result<Fault, Error> {
        Fault::add(rule, &self.started.faults, &self.witness)
    }

    /// What has happened to a transactional id, oldest first. It is empty for an unknown id.
    ///
    /// It can still be read once the broker is down. After a restart it begins with the
    /// transitions that the broker replayed.
    pub fn timeline(&self, transactional_id: &str) -> Vec<Step> {
        self.witness.steps(transactional_id)
    }

    /// The steps of all ids after a sequence, for the shell. It too can be read after a crash.
    pub(crate) fn excerpt(&self, after: u64) -> crate::inspect::views::Excerpt {
        crate::inspect::excerpt(&self.witness.timeline, None, after)
    }

    /// False after [`stop`](Self::stop), [`crash`](Self::crash) or a `crash` fault, until a restart.
    pub fn is_running(&self) -> bool {
        !self.witness.is_down()
    }

    /// Stops cleanly, as on SIGTERM, and keeps the data. It does nothing to a broker that is down.
    pub fn stop(&mut self) {
        self.run.end(Ending::Stop);
    }

    /// Stops as on SIGKILL: connections are cut and nothing is flushed, so the next start has to
    /// recover. It does nothing to a broker that is down.
    pub fn crash(&mut self) {
        self.run.end(Ending::Crash);
    }

    /// Starts again on the same ports and data, with no fault rules. A broker that is still running
    /// is first stopped cleanly.
    pub fn restart(&mut self) -> Result<(), Error> {
        let witness = Arc::default();
        self.run.restart(self.config.clone(), alone_with(&witness));
        self.started = self.run.await_start().map_err(Error)?;
        self.witness = witness;
        Ok(())
    }
}

fn alone_with(witness: &Arc<Witness>) -> Surroundings {
    Surroundings {
        witness: Some(witness.clone()),
        open_logs_max: OPEN_LOGS_MAX,
        ..Surroundings::default()
    }
}

fn temporary_directory() -> Result<TempDir, Error> {
    TempDir::with_prefix("klamm-")
        .map_err(|error| Error::new(format!("cannot make a temporary directory: {error}")))
}

/// A listener on every interface is also on loopback.
fn reachable(address: SocketAddr) -> SocketAddr {
    match address.ip().is_unspecified() {
        true => (Ipv4Addr::LOCALHOST, address.port()).into(),
        false => address,
    }
}

impl fmt::Debug for Broker {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        (formatter.debug_struct("Broker"))
            .field("address", &self.address())
            .field("data_directory", &self.data_directory())
            .field("is_running", &self.is_running())
            .finish_non_exhaustive()
    }
}

/// Why a call failed, as one line for a person to read. The wording may change.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Error(String);

impl Error {
    fn new(problem: impl fmt::Display) -> Self {
        Self(problem.to_string())
    }
}

/// Has `cargo test` compile the guide's examples.
#[cfg(doctest)]
#[doc = include_str!("../../docs/embedding.md")]
struct Guide;
