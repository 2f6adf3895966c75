//! A Klamm of the experiment's own: a child process, on a free port, in a temporary directory.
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
    pub fn new(settings: Vec<String>, log_filter: &'static str) -> Result<Self, ExperimentError> {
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
    pub fn directory_of(&self, partition: &str) -> PathBuf {
        let log_dirs = self.log_dirs();
        let candidates = log_dirs
            .split(',')
            .map(|it| Path::new(it.trim()).join(partition));
        candidates.max_by_key(|it| it.exists()).unwrap_or_default()
    }

    /// Starts the broker, and returns its address and what it logged on the way.
    ///
    /// Fault rules apply to the first start alone; one that crashes it would do so for ever.
    pub async fn start(&mut self) -> Result<(String, Vec<Value>), ExperimentError> {
        let spawned = self.spawn();
        self.process = Some(spawned.map_err(ExperimentError::Spawn)?);
        (self.settings).retain(|setting| !is_fault_rules(setting));
        let ready = tokio::time::timeout(START_LIMIT, self.await_ready()).await;
        ready.unwrap_or(Err(ExperimentError::NotReady))
    }

    fn spawn(&self) -> std::io::Result<Process> {
        let own = [
            format!("log.dirs={}", self.log_dirs()),
            "klamm.log.format=json".to_owned(),
        ];
        let mut command = Command::new(std::env::current_exe()?);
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

    async fn await_ready(&mut self) -> Result<(String, Vec<Value>), ExperimentError> {
        let mut lines = Vec::new();
        while let Some(line) = self.next_line().await {
            if line["event"] == "broker.ready" {
                let address = plaintext_address(line["listeners"].as_str().unwrap_or_default())?;
                lines.push(line);
                return Ok((address, lines));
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

fn plaintext_address(listeners: &str) -> Result<String, ExperimentError> {
    let found = (listeners.split(',')).find_map(|it| it.strip_prefix("PLAINTEXT://"));
    let missing = || ExperimentError::NoPlaintextListener(listeners.into());
    found.map(Into::into).ok_or_else(missing)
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
