//! Gets log lines to standard output without ever making the broker wait for their reader.

use std::io::{self, Write};
use std::time::Duration;

use parking_lot::{Condvar, Mutex};
use tracing::level_filters::LevelFilter;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::layer::SubscriberExt;

use super::line::{self, LineLayer};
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
    is_being_written: bool,
}

static BUFFER: Mutex<Buffer> = Mutex::new(Buffer {
    text: String::new(),
    dropped_lines: 0,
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
        .with(LineLayer::new(format, enqueue))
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
    let has_lines = |buffer: &mut Buffer| buffer.is_being_written || !buffer.text.is_empty();
    WRITTEN.wait_while_for(&mut BUFFER.lock(), has_lines, FLUSH_LIMIT);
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
        FILLED.wait_while(&mut buffer, |buffer| buffer.text.is_empty());
        std::mem::swap(&mut buffer.text, &mut text);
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
