//! `klamm topic`, `group`, `produce`, `consume` and `shell`, as a user runs them.

mod admin;
mod cluster;
mod failures;
mod records;
mod shell;
mod tutorial;

use std::io::{BufRead, BufReader, Lines, Write};
use std::process::{Child, ChildStdout, Command, Output, Stdio};

use rustix::process::{Pid, Signal, kill_process};

use crate::support::{Broker, Setup, klamm};

/// A throwaway broker with a topic of one partition, `one`, and one of three, `three`.
fn start() -> Broker {
    Setup::new()
        .flags("--ephemeral --topic one:1,three:3")
        .start()
}

fn command(line: &str) -> Command {
    let mut command = klamm();
    command.args(shlex::split(line).unwrap());
    command
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped());
    command
}

fn run(line: &str, input: impl AsRef<[u8]>) -> Output {
    let mut child = command(line).spawn().unwrap();
    let (mut pipe, input) = (child.stdin.take().unwrap(), input.as_ref().to_vec());
    // A command that fails does not read it.
    std::thread::spawn(move || pipe.write_all(&input));
    child.wait_with_output().unwrap()
}

fn text(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes).into()
}

#[track_caller]
fn printed(output: Output) -> String {
    assert!(
        output.status.success(),
        "{}{}",
        text(&output.stdout),
        text(&output.stderr)
    );
    text(&output.stdout)
}

/// The command must fail with one line, which has `cause` in it.
#[track_caller]
fn assert_fails(output: Output, cause: &str) {
    let message = text(&output.stderr);
    assert!(message.contains(cause), "no {cause:?} in {message:?}");
    assert_eq!(
        (output.status.code(), message.lines().count()),
        (Some(1), 1),
        "{message}"
    );
}

fn sorted(text: &str) -> Vec<&str> {
    let mut lines = Vec::from_iter(text.lines());
    lines.sort();
    lines
}

impl Broker {
    fn line(&self, line: &str) -> String {
        format!("{line} --bootstrap {}", self.addresses[0])
    }

    fn try_feed(&self, line: &str, input: impl AsRef<[u8]>) -> Output {
        run(&self.line(line), input)
    }

    #[track_caller]
    fn feed(&self, line: &str, input: impl AsRef<[u8]>) -> String {
        printed(self.try_feed(line, input))
    }

    #[track_caller]
    fn ask(&self, line: &str) -> String {
        self.feed(line, "")
    }

    #[track_caller]
    fn json(&self, line: &str) -> serde_json::Value {
        serde_json::from_str(&self.ask(&format!("{line} --json"))).unwrap()
    }

    fn spawn(&self, line: &str) -> Running {
        let mut child = command(&self.line(line)).spawn().unwrap();
        let lines = Some(BufReader::new(child.stdout.take().unwrap()).lines());
        Running { child, lines }
    }
}

struct Running {
    child: Child,
    lines: Option<Lines<BufReader<ChildStdout>>>,
}

impl Running {
    fn write(&mut self, text: &str) {
        self.child
            .stdin
            .as_mut()
            .unwrap()
            .write_all(text.as_bytes())
            .unwrap();
    }

    fn read_line(&mut self) -> String {
        self.lines
            .as_mut()
            .unwrap()
            .next()
            .expect("it has ended")
            .unwrap()
    }

    fn interrupt(&mut self) -> Option<i32> {
        // `wait` would close its input, which ends it in another way.
        let _input = self.child.stdin.take();
        kill_process(Pid::from_child(&self.child), Signal::INT).unwrap();
        self.child.wait().unwrap().code()
    }

    /// Closes its input, and returns its status and what it has written to standard error.
    fn finish(&mut self) -> (Option<i32>, String) {
        let status = self.child.wait().unwrap();
        (
            status.code(),
            std::io::read_to_string(self.child.stderr.take().unwrap()).unwrap(),
        )
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}
