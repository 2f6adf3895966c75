//! A Klamm of the experiment's own: a broker or a cluster in a child process, on free ports, in a temporary directory.
//!
//! It is not an embedded broker, because a scenario narrates its log and has it killed in earnest,
//! and a load should measure the broker that users run.

use std::io::{BufRead, BufReader, Read};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use serde_json::Value;
use tempfile::TempDir;
use tokio::sync::mpsc::{UnboundedReceiver, unbounded_channel};

use super::ExperimentError;
use super::output::note;
use crate::config::key_of;
use crate::embed::cluster::{NodeCount, directory_of};
use crate::faults::control::{ClusterStatus, LinkOrder, NodeAction, NodeOrder};
use crate::tools::cli::inspect::Http;

/// However slow the machine, a broker that is not ready by then is stuck.
const START_LIMIT: Duration = Duration::from_secs(120);

/// What the experiment needs to reach a cluster's nodes.
const CONTROL_SETTINGS: [&str; 3] = [
    "klamm.http.listener=127.0.0.1:0",
    "klamm.http.token=",
    "klamm.faults.enable=true",
];

/// The fields are dropped in this order, so the directory outlives the process.
pub struct TemporaryBroker {
    process: Option<Process>,
    directory: TempDir,
    settings: Vec<String>,
    log_filter: &'static str,
    /// `None` for a lone broker.
    pub nodes: Option<NodeCount>,
    /// Of a cluster, once it is ready.
    http: Http,
}

struct Process {
    child: Child,
    log: UnboundedReceiver<Value>,
}

impl Drop for Process {
    fn drop(&mut self) {
        // Both fail only if the process is gone already.
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

impl TemporaryBroker {
    /// `settings` are `KEY=VALUE` pairs, and `log_filter` is a value for `RUST_LOG`.
    pub fn new(
        settings: Vec<String>,
        nodes: Option<NodeCount>,
        log_filter: &'static str,
    ) -> Result<Self, ExperimentError> {
        let directory =
            TempDir::with_prefix("klamm-experiment-").map_err(ExperimentError::NoDirectory)?;
        if value_of(&settings, "klamm.log.format")
            .is_some_and(|it| !it.eq_ignore_ascii_case("json"))
        {
            note(
                "ignoring --override klamm.log.format: the experiment reads the broker's log as JSON",
            );
        }
        Ok(Self {
            process: None,
            directory,
            settings,
            log_filter,
            nodes,
            http: Http::new("", None),
        })
    }

    fn log_dirs(&self) -> String {
        let chosen = ["log.dirs", "log.dir"]
            .into_iter()
            .find_map(|key| value_of(&self.settings, key));
        let own = || self.directory.path().join("data").display().to_string();
        chosen.map_or_else(own, Into::into)
    }

    /// Of a partition such as `orders-0`, in whichever log directory has it.
    pub fn directory_of(&self, node: Option<i32>, partition: &str) -> PathBuf {
        let log_dirs = self.log_dirs();
        let candidates = log_dirs
            .split(',')
            .map(|it| Path::new(it.trim()))
            .map(|it| {
                node.map_or(it.into(), |node| directory_of(it, node))
                    .join(partition)
            });
        candidates.max_by_key(|it| it.exists()).unwrap_or_default()
    }

    /// Starts the broker, and returns its addresses and what it logged on the way.
    ///
    /// Fault rules apply to the first start alone; one that crashes it would do so for ever.
    pub async fn start(&mut self) -> Result<(Vec<String>, Vec<Value>), ExperimentError> {
        let spawned = self.spawn();
        self.process = Some(spawned.map_err(ExperimentError::Spawn)?);
        (self.settings).retain(|setting| !is_fault_rules(setting));
        let ready = tokio::time::timeout(START_LIMIT, self.await_ready()).await;
        ready.unwrap_or(Err(ExperimentError::NotReady))
    }

    fn spawn(&self) -> std::io::Result<Process> {
        let mut own = vec![
            format!("log.dirs={}", self.log_dirs()),
            "klamm.log.format=json".to_owned(),
        ];
        let mut command = Command::new(std::env::current_exe()?);
        if let Some(nodes) = self.nodes {
            command.args(["cluster", "--nodes", &nodes.get().to_string()]);
            own.extend(CONTROL_SETTINGS.map(Into::into));
        } else {
            // A file of its own keeps the shipped settings, and their fixed ports, out of it.
            let file = self.directory.path().join("server.properties");
            std::fs::write(&file, "transaction.state.log.num.partitions=1\n")?;
            command.arg(file);
        }
        // The last of several wins.
        let listeners = ["listeners=PLAINTEXT://127.0.0.1:0".to_owned()];
        for setting in listeners.iter().chain(&self.settings).chain(&own) {
            command.arg("--override").arg(setting);
        }
        // Variables that are meant for another broker must not change what is measured.
        for (name, value) in std::env::vars_os() {
            if key_of(&name.to_string_lossy(), &value.to_string_lossy()).is_some() {
                command.env_remove(name);
            }
        }
        let command = (command.arg("--until-stdin-closes"))
            .env("RUST_LOG", self.log_filter)
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped());
        let (sender, log) = unbounded_channel();
        let child = command.spawn()?;
        let mut process = Process { child, log };
        let output = process.child.stdout.take().map(BufReader::new);
        std::thread::Builder::new().spawn(move || {
            let lines = output.into_iter().flat_map(BufRead::lines);
            (lines.map_while(Result::ok))
                .filter_map(|line| serde_json::from_str(&line).ok())
                .try_for_each(|line| sender.send(line))
        })?;
        Ok(process)
    }

    async fn await_ready(&mut self) -> Result<(Vec<String>, Vec<Value>), ExperimentError> {
        let mut lines = Vec::new();
        while let Some(line) = self.next_line().await {
            if line["event"] == "broker.ready" {
                let addresses =
                    plaintext_addresses(line["listeners"].as_str().unwrap_or_default())?;
                self.http = Http::new(line["http"].as_str().unwrap_or_default(), None);
                lines.push(line);
                return Ok((addresses, lines));
            }
            lines.push(line);
        }
        Err(ExperimentError::NotStarted(self.reap()))
    }

    /// The next line of the log, or `None` once the process has ended.
    pub async fn next_line(&mut self) -> Option<Value> {
        self.process.as_mut()?.log.recv().await
    }

    /// Once the log has ended, says how the process did.
    pub fn reap(&mut self) -> String {
        let Some(mut process) = self.process.take() else {
            return "it is not running".into();
        };
        let mut last_words = String::new();
        if let Some(mut errors) = process.child.stderr.take() {
            let _ = errors.read_to_string(&mut last_words);
        }
        match (last_words.trim(), process.child.wait()) {
            ("", Ok(status)) => status.to_string(),
            (words, _) => words.trim_start_matches("klamm: ").to_owned(),
        }
    }
}

/// What can be done to a cluster.
impl TemporaryBroker {
    pub fn cluster_status(&self) -> Result<ClusterStatus, ExperimentError> {
        Ok(self.http.cluster_status()?)
    }

    pub fn act_on_node(&self, order: NodeOrder) -> Result<(), ExperimentError> {
        Ok(self.http.act_on_node(order).map(drop)?)
    }

    pub fn begin_restart(&self, node: i32) -> Result<(), ExperimentError> {
        let action = NodeAction::Restart;
        Ok(self.http.order_node(NodeOrder { node, action }).map(drop)?)
    }

    pub fn act_on_links(&self, order: &LinkOrder) -> Result<(), ExperimentError> {
        Ok(self.http.act_on_links(order).map(drop)?)
    }

    pub fn add_fault(&self, rule: Value) -> Result<(), ExperimentError> {
        Ok(self
            .http
            .post::<Value>("/api/faults", &[], Some(rule))
            .map(drop)?)
    }

    pub fn release_faults(&self) -> Result<(), ExperimentError> {
        Ok(self
            .http
            .post::<Value>("/api/faults/release", &[], None)
            .map(drop)?)
    }
}

fn plaintext_addresses(listeners: &str) -> Result<Vec<String>, ExperimentError> {
    let found = (listeners.split(',')).filter_map(|it| it.strip_prefix("PLAINTEXT://"));
    match Vec::from_iter(found.map(Into::into)) {
        found if found.is_empty() => Err(ExperimentError::NoPlaintextListener(listeners.into())),
        found => Ok(found),
    }
}

/// The value, if `setting` is for `key`. As for the broker, spaces around either do not count.
fn value_if<'a>(setting: &'a str, key: &str) -> Option<&'a str> {
    let (given, value) = setting.split_once('=')?;
    (given.trim() == key).then(|| value.trim())
}

fn value_of<'a>(settings: &'a [String], key: &str) -> Option<&'a str> {
    settings.iter().rev().find_map(|it| value_if(it, key))
}

pub fn is_fault_rules(setting: &str) -> bool {
    value_if(setting, "klamm.faults.rules").is_some()
}
