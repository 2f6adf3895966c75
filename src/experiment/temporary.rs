//! A Klamm of the experiment's own: a child process, on a free port, in a temporary directory.
//!
//! It is not an embedded broker, because a scenario narrates its log and has it killed in earnest,
//! and a load should measure the broker that users run.

use std::io::{BufRead, BufReader, Read};
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use serde_json::Value;
use tempfile::TempDir;
use tokio::sync::mpsc::{UnboundedReceiver, unbounded_channel};

use crate::config::key_of;

/// However slow the machine, a broker that is not ready by then is stuck.
const START_LIMIT: Duration = Duration::from_secs(120);

/// The fields are dropped in this order, so the directory outlives the process.
pub struct TemporaryBroker {
    process: Option<Process>,
    directory: TempDir,
    settings: Vec<String>,
    log_filter: &'static str,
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
    pub fn new(settings: Vec<String>, log_filter: &'static str) -> Result<Self, String> {
        let directory = TempDir::with_prefix("klamm-experiment-")
            .map_err(|error| format!("cannot make a temporary directory: {error}"))?;
        Ok(Self {
            process: None,
            directory,
            settings,
            log_filter,
        })
    }

    pub fn data_directory(&self) -> PathBuf {
        let mut settings = self.settings.iter().rev();
        let chosen = settings.find_map(|setting| setting.strip_prefix("log.dirs="));
        chosen.map_or_else(|| self.directory.path().join("data"), PathBuf::from)
    }

    /// Starts the broker, and returns its address and what it logged on the way.
    ///
    /// Fault rules apply to the first start alone; one that crashes it would do so for ever.
    pub async fn start(&mut self) -> Result<(String, Vec<Value>), String> {
        let spawned = self.spawn();
        self.process = Some(spawned.map_err(|error| format!("cannot start a broker: {error}"))?);
        (self.settings).retain(|setting| !setting.starts_with("klamm.faults.rules="));
        let ready = tokio::time::timeout(START_LIMIT, self.await_ready()).await;
        ready.unwrap_or(Err("the temporary broker did not become ready".into()))
    }

    fn spawn(&self) -> std::io::Result<Process> {
        let own = [
            "listeners=PLAINTEXT://127.0.0.1:0".to_owned(),
            format!("log.dirs={}", self.data_directory().display()),
            "klamm.log.format=json".to_owned(),
        ];
        let mut command = Command::new(std::env::current_exe()?);
        for setting in self.settings.iter().chain(&own) {
            command.arg("--override").arg(setting);
        }
        // Variables that are meant for another broker must not change what is measured.
        for (name, value) in std::env::vars_os() {
            if key_of(&name.to_string_lossy(), &value.to_string_lossy()).is_some() {
                command.env_remove(name);
            }
        }
        // A file of its own keeps the shipped settings, and their fixed ports, out of it.
        let file = self.directory.path().join("server.properties");
        std::fs::write(&file, "transaction.state.log.num.partitions=1\n")?;
        let command = (command.arg(file).arg("--until-stdin-closes"))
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

    async fn await_ready(&mut self) -> Result<(String, Vec<Value>), String> {
        let mut lines = Vec::new();
        while let Some(line) = self.next_line().await {
            let listeners = line["listeners"].as_str().unwrap_or_default();
            let address = listeners.strip_prefix("PLAINTEXT://").map(str::to_owned);
            let address = address.filter(|_| line["event"] == "broker.ready");
            lines.push(line);
            if let Some(address) = address {
                return Ok((address, lines));
            }
        }
        let reason = self.reap();
        Err(format!("the temporary broker did not start: {reason}"))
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
