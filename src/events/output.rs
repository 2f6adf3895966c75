//! Gets log lines to standard output without ever making the broker wait for their reader.

use std::io::{self, Write};
use std::sync::OnceLock;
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

const PENDING_MAX_BYTES: usize = 4 << 20;
/// After a write the writer rests, so that a busy broker wakes it rarely.
const REST: Duration = Duration::from_millis(5);
/// How long an exit waits for a reader that has stalled.
const FLUSH_LIMIT: Duration = Duration::from_millis(300);

static WRITER: OnceLock<(NonBlocking, LogFormat)> = OnceLock::new();
/// Lines gather here, and the writer is sent only a call to fetch them. To send it each line would
/// triple what a line costs.
static PENDING: Mutex<Pending> = Mutex::new(Pending {
    text: String::new(),
    dropped_count: 0,
    is_being_written: false,
});
static REPEATS: Mutex<Repeats> = Mutex::new(Repeats::new());
/// The end of the last period of repeats that a thread was started for.
static TIMER: Mutex<Option<Instant>> = Mutex::new(None);

struct Pending {
    text: String,
    dropped_count: u64,
    is_being_written: bool,
}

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
    let shows_openraft = setting.contains("openraft");
    let filter = filter.map_err(|cause| FilterError { setting, cause })?;
    // It tells of every request that fails, and the quorum's own lines say what matters of that.
    let filter = match shows_openraft {
        true => filter,
        false => filter.with_target("openraft", LevelFilter::OFF),
    };
    let text = String::new();
    let builder = NonBlockingBuilder::default().thread_name("log");
    // One call that waits is as good as many.
    let (writer, guard) = builder
        .buffered_lines_limit(1)
        .finish(Output { format, text });
    // Its drop prints to standard output if the reader has stalled, and so would never return.
    std::mem::forget(guard);
    WRITER.get_or_init(|| (writer, format));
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
    let has_lines = |pending: &Pending| pending.is_being_written || !pending.text.is_empty();
    while has_lines(&PENDING.lock()) && started.elapsed() < FLUSH_LIMIT {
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
    if let (true, Some((_, format))) = (is_over, WRITER.get()) {
        for (event, count) in repeats.end_period() {
            enqueue(&line::about_repeats(*format, &event, count));
        }
    }
}

fn enqueue(line: &str) {
    let mut pending = PENDING.lock();
    if pending.text.len() >= PENDING_MAX_BYTES {
        pending.dropped_count += 1;
        return;
    }
    let is_first = pending.text.is_empty();
    pending.text.push_str(line);
    drop(pending);
    if is_first && let Some((writer, _)) = WRITER.get() {
        let _ = writer.clone().write(b"\n");
    }
}

/// With no reader left there is nobody to tell of an error, and the broker carries on.
struct Output {
    format: LogFormat,
    text: String,
}

impl Write for Output {
    fn write(&mut self, call: &[u8]) -> io::Result<usize> {
        let mut pending = PENDING.lock();
        std::mem::swap(&mut pending.text, &mut self.text);
        pending.is_being_written = true;
        let dropped_count = std::mem::take(&mut pending.dropped_count);
        drop(pending);
        if dropped_count > 0 {
            self.text += &line::about_dropped(self.format, dropped_count);
        }
        let _ = io::stdout().lock().write_all(self.text.as_bytes());
        self.text.clear();
        PENDING.lock().is_being_written = false;
        std::thread::sleep(REST);
        Ok(call.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
