//! Gets log lines to standard output without ever making the broker wait for their reader.

use std::io::{self, BufWriter, Stdout, Write};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use tracing::level_filters::LevelFilter;
use tracing_appender::non_blocking::{NonBlocking, NonBlockingBuilder};
use tracing_subscriber::filter::{ParseError, Targets};
use tracing_subscriber::layer::SubscriberExt;

use super::line::{self, LineLayer};
use super::repeats::Repeats;
use crate::config::LogFormat;

/// The target of the lines that no filter hides.
pub const ALWAYS: &str = "klamm::always";

const QUEUE_MAX_BYTES: usize = 4 << 20;
const QUEUE_MAX_LINES: usize = 8192;
const WRITE_BYTES: usize = 32 << 10;
/// After a write the writer rests, so that a busy broker wakes it rarely.
const REST: Duration = Duration::from_millis(5);
/// How long an exit waits for a reader that has stalled.
const FLUSH_LIMIT: Duration = Duration::from_millis(300);

static QUEUE: OnceLock<(NonBlocking, LogFormat)> = OnceLock::new();
/// The queue counts only lines, and a client's text can make one long.
static QUEUED_BYTES: AtomicUsize = AtomicUsize::new(0);
static DROPPED_LINES: AtomicU64 = AtomicU64::new(0);
static REPEATS: Mutex<Repeats> = Mutex::new(Repeats::new());
/// The end of the last period of repeats that a thread was started for.
static TIMER: Mutex<Option<Instant>> = Mutex::new(None);

#[derive(Debug, thiserror::Error)]
#[error("RUST_LOG={setting:?}: {cause}; use a value such as warn or klamm=debug")]
pub struct FilterError {
    setting: String,
    cause: ParseError,
}

/// Sends this process's `tracing` events to standard output, filtered by `RUST_LOG`.
pub fn start_log(format: LogFormat) -> Result<(), FilterError> {
    let setting = std::env::var("RUST_LOG").unwrap_or_default();
    let filter = match setting.trim() {
        "" => Ok(Targets::new().with_target("klamm", LevelFilter::INFO)),
        directives => directives.parse(),
    };
    let filter = filter.map_err(|cause| FilterError { setting, cause })?;
    let output = Output {
        stdout: BufWriter::with_capacity(WRITE_BYTES, io::stdout()),
        format,
        unflushed_bytes: 0,
    };
    let builder = NonBlockingBuilder::default().thread_name("log");
    let (queue, guard) = builder.buffered_lines_limit(QUEUE_MAX_LINES).finish(output);
    // Its drop prints to standard output if the reader has stalled, and so would never return.
    std::mem::forget(guard);
    QUEUE.get_or_init(|| (queue, format));
    let subscriber = tracing_subscriber::registry()
        .with(LineLayer::new(format, admit, enqueue))
        .with(filter.with_target(ALWAYS, LevelFilter::INFO));
    // A program that calls `klamm::main` may have a subscriber of its own, and keeps it.
    let _ = tracing::subscriber::set_global_default(subscriber);
    Ok(())
}

/// Waits, for a bounded time, until every line has been written.
pub fn flush_log() {
    report_repeats(None);
    let started = Instant::now();
    while QUEUED_BYTES.load(Relaxed) > 0 && started.elapsed() < FLUSH_LIMIT {
        std::thread::sleep(Duration::from_millis(1));
    }
}

fn admit(event: &str, message: &str) -> bool {
    let now = Instant::now();
    report_repeats(Some(now));
    let mut repeats = REPEATS.lock();
    let is_admitted = repeats.admit(event, message, now);
    if let (false, Some(end)) = (is_admitted, repeats.ends_at())
        && TIMER.lock().replace(end) != Some(end)
    {
        // If it cannot start, the next such line or the exit brings the count.
        let _ = std::thread::Builder::new().spawn(move || {
            std::thread::sleep(end - now);
            report_repeats(Some(end));
        });
    }
    is_admitted
}

/// Ends the period of repeats if it is over by `now`; with `None`, in any case.
fn report_repeats(now: Option<Instant>) {
    let mut repeats = REPEATS.lock();
    let is_over = now.is_none_or(|now| repeats.ends_at().is_some_and(|end| end <= now));
    if let (true, Some((_, format))) = (is_over, QUEUE.get()) {
        for (event, count) in repeats.end_period() {
            enqueue(&line::about_repeats(*format, &event, count));
        }
    }
}

/// A short line counts as its share of the queue, so one limit covers both bytes and lines.
fn charge_bytes(line: &[u8]) -> usize {
    line.len().max(QUEUE_MAX_BYTES / QUEUE_MAX_LINES)
}

fn enqueue(line: &str) {
    let Some((queue, _)) = QUEUE.get() else {
        return;
    };
    let charge =
        |queued| (queued < QUEUE_MAX_BYTES).then(|| queued + charge_bytes(line.as_bytes()));
    match QUEUED_BYTES.fetch_update(Relaxed, Relaxed, charge) {
        Ok(_) => drop(queue.clone().write(line.as_bytes())),
        Err(_) => drop(DROPPED_LINES.fetch_add(1, Relaxed)),
    }
}

/// Is given one line at a time, and flushed whenever the queue is empty. With no reader left there
/// is nobody to tell of an error, and the broker carries on.
struct Output {
    stdout: BufWriter<Stdout>,
    format: LogFormat,
    unflushed_bytes: usize,
}

impl Output {
    fn release(&mut self) {
        let _ = self.stdout.flush();
        QUEUED_BYTES.fetch_sub(std::mem::take(&mut self.unflushed_bytes), Relaxed);
    }
}

impl Write for Output {
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        if self.unflushed_bytes >= QUEUE_MAX_BYTES / 16 {
            self.release();
        }
        let _ = self.stdout.write_all(line);
        self.unflushed_bytes += charge_bytes(line);
        Ok(line.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        let _ = self.stdout.flush();
        if let count @ 1.. = DROPPED_LINES.swap(0, Relaxed) {
            let notice = line::about_dropped(self.format, count);
            let _ = self.stdout.write_all(notice.as_bytes());
        }
        self.release();
        std::thread::sleep(REST);
        Ok(())
    }
}
