//! Runs the `klamm` binary.

use std::io::{BufRead, BufReader};
use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::Arc;
use std::sync::mpsc::{Receiver, sync_channel};
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;
use tempfile::TempDir;

use super::Client;

/// How long any one thing may take before a test gives up. No test asserts a speed.
pub const PATIENCE: Duration = Duration::from_secs(120);
/// However slow the disk, no request is answered CONCURRENT_TRANSACTIONS.
pub const TRANSACTION_WAIT: &str = "klamm.transaction.wait.ms=120000";
/// Beyond this many unread lines, the broker's log has a stalled reader.
const UNREAD_LINES_MAX: usize = 2000;

pub fn wait_until(what: &str, mut holds: impl FnMut() -> bool) {
    let started = Instant::now();
    while !holds() {
        assert!(started.elapsed() < PATIENCE, "never saw {what}");
        std::thread::sleep(Duration::from_millis(2));
    }
}

pub fn klamm() -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_klamm"));
    for (name, _) in std::env::vars_os() {
        if name == "CLUSTER_ID"
            || ["KAFKA_", "KLAMM_"]
                .iter()
                .any(|it| name.to_string_lossy().starts_with(it))
        {
            command.env_remove(name);
        }
    }
    command.env_remove("RUST_LOG").stdin(Stdio::null());
    command
}

/// How to start a broker: on a free port and in a temporary directory, unless told otherwise.
#[derive(Clone)]
pub struct Setup {
    home: Arc<TempDir>,
    arguments: Vec<String>,
    variables: Vec<(String, String)>,
}

impl Setup {
    pub fn new() -> Self {
        Self::bare()
            .set("listeners=PLAINTEXT://127.0.0.1:0")
            .set("klamm.http.listener=")
            .set("klamm.log.format=json")
            .set(TRANSACTION_WAIT)
    }

    /// With no setting overridden. The working directory is the temporary one.
    pub fn bare() -> Self {
        Self {
            home: TempDir::new().unwrap().into(),
            arguments: Vec::new(),
            variables: Vec::new(),
        }
    }

    pub fn set(mut self, setting: &str) -> Self {
        self.arguments.extend(["--override".into(), setting.into()]);
        self
    }

    pub fn file(mut self, path: impl AsRef<Path>) -> Self {
        self.arguments.push(path.as_ref().display().to_string());
        self
    }

    pub fn flags(mut self, flags: &str) -> Self {
        self.arguments
            .extend(flags.split_whitespace().map(Into::into));
        self
    }

    pub fn ready_file(mut self, path: &str) -> Self {
        self.arguments.extend(["--ready-file".into(), path.into()]);
        self
    }

    pub fn variable(mut self, name: &str, value: &str) -> Self {
        self.variables.push((name.into(), value.into()));
        self
    }

    pub fn rust_log(self, filter: &str) -> Self {
        self.variable("RUST_LOG", filter)
    }

    pub fn home(&self) -> &Path {
        self.home.path()
    }

    /// The default log directory.
    pub fn data(&self) -> PathBuf {
        self.home().join("klamm-data")
    }

    fn command(&self) -> Command {
        let mut command = klamm();
        command.args(&self.arguments).current_dir(self.home());
        command.envs(self.variables.iter().cloned());
        command
    }

    pub fn start(&self) -> Broker {
        let mut child = self.command().stdout(Stdio::piped()).spawn().unwrap();
        let mut output = BufReader::new(child.stdout.take().unwrap()).lines();
        let (sender, unread) = sync_channel(UNREAD_LINES_MAX);
        std::thread::spawn(move || output.try_for_each(|line| sender.send(line.ok()?).ok()));
        let mut broker = Broker {
            setup: self.clone(),
            child,
            unread,
            lines: Vec::new(),
            addresses: Vec::new(),
        };
        let ready = broker.wait_for_line(" is ready on ");
        let listeners = ready
            .rsplit(" is ready on ")
            .next()
            .unwrap()
            .split("://")
            .skip(1);
        let address = |rest: &str| rest.split([',', '"', ' ', ';']).next()?.parse().ok();
        broker.addresses = listeners.filter_map(address).collect();
        broker
    }

    /// The one line with which the broker refuses to start.
    pub fn refusal(&self) -> String {
        let output = self.command().output().unwrap();
        let message = String::from_utf8(output.stderr).unwrap();
        assert_eq!(
            (output.status.code(), message.lines().count()),
            (Some(1), 1),
            "{message}"
        );
        message
    }
}

pub struct Broker {
    /// Starting it again restarts this broker, on its data.
    pub setup: Setup,
    child: Child,
    unread: Receiver<String>,
    /// The log, as far as it has been read.
    pub lines: Vec<String>,
    pub addresses: Vec<SocketAddr>,
}

impl Broker {
    pub fn connect(&self) -> Client {
        Client::connect(([127, 0, 0, 1], self.addresses[0].port()).into())
    }

    /// Reads on in the log, to the next line that contains `text`.
    pub fn wait_for_line(&mut self, text: &str) -> String {
        loop {
            let Ok(line) = self.unread.recv_timeout(PATIENCE) else {
                panic!("no line with {text:?} in:\n{}", self.lines.join("\n"));
            };
            self.lines.push(line.clone());
            if line.contains(text) {
                return line;
            }
        }
    }

    /// The lines read so far that are about `event`. The log must be JSON.
    pub fn events(&self, event: &str) -> Vec<Value> {
        let parse = |line: &String| serde_json::from_str::<Value>(line).expect(line);
        let objects = self.lines.iter().map(parse);
        objects.filter(|object| object["event"] == event).collect()
    }

    /// Reads the rest of the log, too.
    pub fn stop_with(&mut self, signal: Signal) -> ExitStatus {
        kill_process(Pid::from_child(&self.child), signal).unwrap();
        self.lines.extend(std::iter::from_fn(|| {
            self.unread.recv_timeout(PATIENCE).ok()
        }));
        self.child.wait().unwrap()
    }

    pub fn stop(&mut self) {
        assert!(self.stop_with(Signal::TERM).success());
    }
}

impl Drop for Broker {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}
