//! How a client command runs and ends: its exit status, signals, and a reader that goes away.

use std::io::{self, ErrorKind, IsTerminal, Write};
use std::os::fd::AsFd;
use std::process::ExitCode;
use std::time::Duration;

use tokio::io::Interest;
use tokio::net::unix::pipe;
use tokio::signal::unix::{Signal, SignalKind, signal};
use tokio::task::LocalSet;
use tokio_util::sync::CancellationToken;

use super::client::Failure;
use crate::events::escape;

/// How long a command has to abort its transaction or leave its group, once it is told to stop.
const STOP_LIMIT: Duration = Duration::from_secs(10);
/// What a shell reports for a process that SIGINT has ended.
const INTERRUPTED: u8 = 130;

pub fn run_to_end(work: impl Future<Output = Result<(), Failure>>) -> ExitCode {
    let run = || {
        let runtime = tokio::runtime::Builder::new_current_thread()
            .enable_all()
            .build()?;
        let outcome = LocalSet::new().block_on(&runtime, work);
        // A thread may still be waiting for input, or for a reader of the output.
        runtime.shutdown_background();
        outcome
    };
    match run() {
        Ok(()) => ExitCode::SUCCESS,
        Err(Failure::Io(error)) if error.kind() == ErrorKind::BrokenPipe => ExitCode::SUCCESS,
        Err(Failure::Interrupted) => INTERRUPTED.into(),
        Err(failure) => {
            warn(failure);
            ExitCode::FAILURE
        }
    }
}

/// One line on standard error. It may quote a broker or a user.
pub fn warn(text: impl ToString) {
    let _ = writeln!(io::stderr(), "klamm: {}", escape(text.to_string()));
}

/// The signal of a terminal that is closed.
pub struct Hangup(Option<Signal>);

impl Hangup {
    /// Catching it would undo `nohup`, under which standard error is never a terminal.
    pub fn catch_if(is_wanted: bool) -> io::Result<Self> {
        let caught =
            (is_wanted && io::stderr().is_terminal()).then(|| signal(SignalKind::hangup()));
        caught.transpose().map(Self)
    }

    pub async fn next(&mut self) {
        match &mut self.0 {
            Some(signal) => signal.recv().await.unwrap_or_default(),
            None => std::future::pending().await,
        }
    }
}

pub struct Signals {
    interrupt: Signal,
    terminate: Signal,
    hangup: Hangup,
}

impl Signals {
    /// From now on these no longer end the process.
    pub fn catch() -> io::Result<Self> {
        Ok(Self {
            interrupt: signal(SignalKind::interrupt())?,
            terminate: signal(SignalKind::terminate())?,
            hangup: Hangup::catch_if(true)?,
        })
    }

    /// True for Ctrl-C.
    pub async fn next(&mut self) -> bool {
        tokio::select! {
            _ = self.interrupt.recv() => true,
            _ = self.terminate.recv() => false,
            () = self.hangup.next() => false,
        }
    }
}

/// A first signal asks the work to stop, and a second one ends it.
pub async fn until_stopped(
    work: impl AsyncFnOnce(&CancellationToken) -> Result<(), Failure>,
) -> Result<(), Failure> {
    let (mut signals, stop) = (Signals::catch()?, CancellationToken::new());
    let watch = async {
        signals.next().await;
        stop.cancel();
        let _ = tokio::time::timeout(STOP_LIMIT, signals.next()).await;
    };
    tokio::select! {
        // So that the work knows of a signal that came with the end of its input.
        biased;
        () = watch => Err(Failure::Interrupted),
        outcome = work(&stop) => outcome,
    }
}

/// Returns once standard output is a pipe that nobody reads, even if nothing is being written.
pub async fn output_closed() {
    let copy = io::stdout().as_fd().try_clone_to_owned();
    // The checked way would make the pipe non-blocking for its other users too.
    match copy.and_then(pipe::Sender::from_owned_fd_unchecked) {
        Ok(output) => drop(output.ready(Interest::ERROR).await),
        // A file cannot be watched, and has no reader to lose.
        Err(_) => std::future::pending().await,
    }
}

/// Such as `1 record` or `2 records`.
pub fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}
