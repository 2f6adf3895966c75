//! Gets log lines to standard output without ever making the broker wait for their reader.

use std::io::{self, Write};
use std::time::{Duration, Instant};

use parking_lot::{Condvar, Mutex};
use tracing::level_filters::LevelFilter;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::layer::SubscriberExt;

use super::line::{self, LineLayer};
use super::repeats::Repeats;
use crate::config::LogFormat;

/// The target of the lines that no filter hides.
pub const ALWAYS: &str = "klamm::always";

const BUFFER_MAX_BYTES: usize = 4 << 20;
/// After a write the writer rests, so that a busy broker wakes it rarely.
const REST: Duration = Duration::from_millis(5);
/// How long an exit waits for a reader that has stalled.
const FLUSH_LIMIT: Duration = Duration::from_millis(300);

struct Buffer {
    text: String,
    dropped_lines: u64,
    repeats: Repeats,
    /// The process is about to exit, so the count of repeats cannot wait for its period's end.
    is_flushing: bool,
    is_being_written: bool,
}

static BUFFER: Mutex<Buffer> = Mutex::new(Buffer {
    text: String::new(),
    dropped_lines: 0,
    repeats: Repeats::new(),
    is_flushing: false,
    is_being_written: false,
});
static FILLED: Condvar = Condvar::new();
static WRITTEN: Condvar = Condvar::new();

/// Sends this process's `tracing` events to standard output, filtered by `RUST_LOG`.
pub fn start_log(format: LogFormat) -> Result<(), String> {
    let setting = std::env::var("RUST_LOG").unwrap_or_default();
    let filter = match setting.trim() {
        "" => Targets::new().with_target("klamm", LevelFilter::INFO),
        directives => directives.parse().map_err(|error| {
            format!("RUST_LOG={setting:?}: {error}; use a value such as warn or klamm=debug")
        })?,
    };
    let subscriber = tracing_subscriber::registry()
        .with(LineLayer::new(format, admit, enqueue))
        .with(filter.with_target(ALWAYS, LevelFilter::INFO));
    tracing::subscriber::set_global_default(subscriber).map_err(|error| error.to_string())?;
    let writer = std::thread::Builder::new().name("log".into());
    let started = writer.spawn(move || write_for_ever(format));
    started
        .map(drop)
        .map_err(|error| format!("cannot start the log's thread: {error}"))
}

/// Waits, for a bounded time, until every line has been written.
pub fn flush_log() {
    let mut buffer = BUFFER.lock();
    buffer.is_flushing = buffer.repeats.ends_at().is_some();
    FILLED.notify_one();
    let has_lines = |it: &mut Buffer| it.is_flushing || it.is_being_written || !it.text.is_empty();
    WRITTEN.wait_while_for(&mut buffer, has_lines, FLUSH_LIMIT);
}

fn admit(event: &str, message: &str) -> bool {
    BUFFER.lock().repeats.admit(event, message, Instant::now())
}

fn enqueue(line: &str) {
    let mut buffer = BUFFER.lock();
    if buffer.text.len() >= BUFFER_MAX_BYTES {
        buffer.dropped_lines += 1;
        return;
    }
    if buffer.text.is_empty() {
        FILLED.notify_one();
    }
    buffer.text.push_str(line);
}

fn write_for_ever(format: LogFormat) {
    let mut text = String::new();
    loop {
        let mut buffer = BUFFER.lock();
        let is_idle = |buffer: &mut Buffer| buffer.text.is_empty() && !buffer.is_flushing;
        match buffer.repeats.ends_at() {
            Some(end) => _ = FILLED.wait_while_until(&mut buffer, is_idle, end),
            None => FILLED.wait_while(&mut buffer, is_idle),
        }
        std::mem::swap(&mut buffer.text, &mut text);
        let is_period_over = (buffer.repeats.ends_at()).is_some_and(|end| end <= Instant::now());
        if std::mem::take(&mut buffer.is_flushing) || is_period_over {
            let repeats = buffer.repeats.end_period();
            text.extend(repeats.map(|(event, count)| line::about_repeats(format, &event, count)));
        }
        let dropped_lines = std::mem::take(&mut buffer.dropped_lines);
        buffer.is_being_written = true;
        drop(buffer);

        if dropped_lines > 0 {
            text.push_str(&line::about_dropped(format, dropped_lines));
        }
        // With no reader left there is nobody to tell, and the broker carries on.
        let _ = io::stdout().lock().write_all(text.as_bytes());
        text.clear();
        BUFFER.lock().is_being_written = false;
        WRITTEN.notify_all();
        std::thread::sleep(REST);
    }
}
