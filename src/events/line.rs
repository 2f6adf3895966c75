//! Formats a `tracing` event as one line: aligned text, or a flat JSON object.

use std::cell::{Cell, RefCell};
use std::fmt::{self, Write};
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::time::{SystemTime, UNIX_EPOCH};

use tracing::field::{Field, Visit};
use tracing::span::{Attributes, Id};
use tracing::{Event, Level, Subscriber};
use tracing_subscriber::layer::{Context, Layer};
use tracing_subscriber::registry::LookupSpan;

use super::escaping::push_escaped;
use super::repeats::is_limited;
use crate::config::LogFormat;

/// Wide enough for `partition/__consumer_offsets-49` from the start.
static ACTOR_WIDTH: AtomicUsize = AtomicUsize::new(31);
const ACTOR_WIDTH_MAX: usize = 56;
const SPACES: &str = match str::from_utf8(&[b' '; ACTOR_WIDTH_MAX + 1]) {
    Ok(spaces) => spaces,
    Err(_) => unreachable!(),
};

/// Widens the actor column when an actor starts, so that it does not shift in the middle of a story.
pub fn make_room_for_actor(name: &str) {
    ACTOR_WIDTH.fetch_max(name.len().min(ACTOR_WIDTH_MAX), Relaxed);
}

thread_local!(static NODE: Cell<Option<i32>> = const { Cell::new(None) });
static HAS_NODE_COLUMN: AtomicBool = AtomicBool::new(false);

/// For a process that runs several nodes. Call it before the first line, so that all are aligned.
pub fn make_room_for_nodes() {
    HAS_NODE_COLUMN.store(true, Relaxed);
}

/// From here on, this thread's lines are marked as that node's.
pub fn set_thread_node(node: Option<i32>) {
    NODE.set(node);
}

pub fn thread_node() -> Option<i32> {
    NODE.get()
}

pub struct LineLayer {
    format: LogFormat,
    /// Is given the event and the message of a line that may repeat, and says whether to write it.
    admit: fn(&str, &str) -> bool,
    emit: fn(&str),
}

impl LineLayer {
    pub fn new(format: LogFormat, admit: fn(&str, &str) -> bool, emit: fn(&str)) -> Self {
        Self {
            format,
            admit,
            emit,
        }
    }
}

/// A span's fields, formatted once for all the lines within it.
struct SpanFields(String);

impl<S: Subscriber + for<'a> LookupSpan<'a>> Layer<S> for LineLayer {
    fn on_new_span(&self, attributes: &Attributes<'_>, id: &Id, context: Context<'_, S>) {
        let mut fields = String::new();
        attributes.record(&mut |field: &Field, value: &dyn fmt::Debug| {
            let _ = match self.format {
                LogFormat::Text => write!(fields, " {field}={value:?}"),
                LogFormat::Json => write!(fields, ",\"{field}\":{value:?}"),
            };
        });
        if let Some(span) = context.span(id) {
            span.extensions_mut().insert(SpanFields(fields));
        }
    }

    fn on_event(&self, event: &Event<'_>, context: Context<'_, S>) {
        thread_local!(static LINE: RefCell<Line> = RefCell::default());
        LINE.with_borrow_mut(|line| {
            line.begin(self.format, *event.metadata().level());
            event.record(line);
            if !line.limited_event.is_empty() && !(self.admit)(&line.limited_event, &line.message) {
                return;
            }
            if let Some(span) = context.event_span(event)
                && let Some(SpanFields(fields)) = span.extensions().get()
            {
                line.span_fields.push_str(fields);
            }
            (self.emit)(line.finish());
        });
    }
}

pub fn about_dropped(format: LogFormat, count: u64) -> String {
    let message = format!("{count} lines were dropped here, because the log's reader was too slow");
    about_the_log(
        format,
        &[("event", "log.dropped"), ("message", &message)],
        count,
    )
}

pub fn about_repeats(format: LogFormat, event: &str, count: u64) -> String {
    let message =
        format!("{count} more lines of {event} were left out, because it keeps repeating");
    let fields = [
        ("event", "log.repeated"),
        ("repeated", event),
        ("message", &message),
    ];
    about_the_log(format, &fields, count)
}

fn about_the_log(format: LogFormat, fields: &[(&str, &str)], count: u64) -> String {
    let mut line = Line::default();
    line.begin(format, Level::WARN);
    for (name, text) in [("actor", "log")].iter().chain(fields) {
        line.text_field(name, |out| out.push_str(text));
    }
    line.number_field("count", &count);
    line.finish().to_owned()
}

/// Formatting is most of what a line costs, so its parts are pushed where they can be.
#[derive(Default)]
struct Line {
    is_json: bool,
    out: String,
    /// These three are not yet escaped.
    actor: String,
    message: String,
    value: String,
    span_fields: String,
    /// Empty for an event that is not limited.
    limited_event: String,
    /// Kept for the other lines of the same millisecond.
    time: String,
    time_ms: u128,
}

impl Line {
    fn begin(&mut self, format: LogFormat, level: Level) {
        self.is_json = format == LogFormat::Json;
        for part in [
            &mut self.out,
            &mut self.actor,
            &mut self.message,
            &mut self.span_fields,
            &mut self.limited_event,
        ] {
            part.clear();
        }
        self.read_clock();
        let (out, time, level) = (&mut self.out, self.time.as_str(), level.as_str());
        if self.is_json {
            out.extend(["{\"time\":\"", time, "\",\"level\":\"", level, "\""]);
        } else {
            let time_of_day = &time["2000-01-01T".len()..time.len() - "Z".len()];
            out.extend([
                time_of_day,
                " ",
                level,
                &SPACES[level.len().."ERROR ".len()],
            ]);
        }
        if HAS_NODE_COLUMN.load(Relaxed) {
            let _ = match (self.is_json, thread_node()) {
                (true, Some(node)) => write!(out, ",\"node\":{node}"),
                (true, None) => Ok(()),
                (false, Some(node)) => write!(out, "node {node}  "),
                (false, None) => out.write_str("        "),
            };
        }
    }

    fn read_clock(&mut self) {
        let now = SystemTime::now();
        let now_ms = now
            .duration_since(UNIX_EPOCH)
            .map_or(0, |it| it.as_millis());
        if std::mem::replace(&mut self.time_ms, now_ms) != now_ms || self.time.is_empty() {
            self.time.clear();
            let _ = write!(self.time, "{}", humantime::format_rfc3339_millis(now));
        }
    }

    fn text_field(&mut self, name: &str, write: impl FnOnce(&mut String)) {
        match name {
            "message" => write(&mut self.message),
            "actor" => write(&mut self.actor),
            // A message's fields are JSON already.
            "fields" if self.is_json => {
                self.value.clear();
                write(&mut self.value);
                self.out.push_str(",\"fields\":");
                push_escaped(&mut self.out, &self.value, false);
            }
            _ if self.is_json => {
                self.value.clear();
                write(&mut self.value);
                push_json_field(&mut self.out, name, &self.value);
            }
            _ => {}
        }
    }

    fn number_field(&mut self, name: &str, value: &dyn fmt::Display) {
        if self.is_json {
            let _ = write!(self.out, ",\"{name}\":{value}");
        }
    }

    fn finish(&mut self) -> &str {
        let out = &mut self.out;
        if self.is_json {
            out.push_str(&self.span_fields);
            push_json_field(out, "actor", &self.actor);
            push_json_field(out, "message", &self.message);
            out.push('}');
        } else {
            // Actors' names are ASCII, so their bytes are their width.
            let padding = ACTOR_WIDTH.load(Relaxed).saturating_sub(self.actor.len());
            push_escaped(out, &self.actor, false);
            out.push_str(&SPACES[..=padding]);
            push_escaped(out, &self.message, false);
            if let Some(fields) = self.span_fields.strip_prefix(' ') {
                out.extend([" [", fields, "]"]);
            }
        }
        out.push('\n');
        out
    }
}

fn push_json_field(out: &mut String, name: &str, text: &str) {
    out.extend([",\"", name, "\":\""]);
    push_escaped(out, text, true);
    out.push('"');
}

impl Visit for Line {
    fn record_debug(&mut self, field: &Field, value: &dyn fmt::Debug) {
        self.text_field(field.name(), |out| _ = write!(out, "{value:?}"));
    }

    fn record_str(&mut self, field: &Field, value: &str) {
        if field.name() == "event" && is_limited(value) {
            self.limited_event.push_str(value);
        }
        self.text_field(field.name(), |out| out.push_str(value));
    }

    fn record_i64(&mut self, field: &Field, value: i64) {
        self.number_field(field.name(), &value);
    }

    fn record_u64(&mut self, field: &Field, value: u64) {
        self.number_field(field.name(), &value);
    }

    fn record_bool(&mut self, field: &Field, value: bool) {
        self.number_field(field.name(), &value);
    }
}
