//! Formats a `tracing` event as one line: aligned text, or a flat JSON object.

use std::cell::RefCell;
use std::fmt::{self, Write};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::SystemTime;

use tracing::field::{Field, Visit};
use tracing::span::{Attributes, Id};
use tracing::{Event, Level, Subscriber};
use tracing_subscriber::layer::{Context, Layer};
use tracing_subscriber::registry::LookupSpan;

use super::escaping::Escaping;
use crate::config::LogFormat;

/// Wide enough for `partition/__consumer_offsets-49` from the start.
static ACTOR_WIDTH: AtomicUsize = AtomicUsize::new(31);
const ACTOR_WIDTH_MAX: usize = 56;

/// Widens the actor column when an actor starts, so that it does not shift in the middle of a story.
pub fn make_room_for_actor(name: &str) {
    ACTOR_WIDTH.fetch_max(name.len().min(ACTOR_WIDTH_MAX), Relaxed);
}

pub struct LineLayer {
    format: LogFormat,
    emit: fn(&str),
}

impl LineLayer {
    pub fn new(format: LogFormat, emit: fn(&str)) -> Self {
        Self { format, emit }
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
    let mut line = Line::default();
    line.begin(format, Level::WARN);
    line.text_field("actor", &"log");
    line.text_field("event", &"log.dropped");
    line.number_field("count", &count);
    let message = format!("{count} lines were dropped here, because the log's reader was too slow");
    line.text_field("message", &message);
    line.finish().to_owned()
}

#[derive(Default)]
struct Line {
    is_json: bool,
    out: String,
    actor: String,
    message: String,
    span_fields: String,
}

impl Line {
    fn begin(&mut self, format: LogFormat, level: Level) {
        self.is_json = format == LogFormat::Json;
        for part in [
            &mut self.out,
            &mut self.actor,
            &mut self.message,
            &mut self.span_fields,
        ] {
            part.clear();
        }
        let time = humantime::format_rfc3339_millis(SystemTime::now());
        if self.is_json {
            let _ = write!(self.out, "{{\"time\":\"{time}\",\"level\":\"{level}\"");
        } else {
            let _ = write!(self.out, "{time}");
            self.out.drain(.."2000-01-01T".len());
            self.out.pop();
            let _ = write!(self.out, " {:5} ", level.as_str());
        }
    }

    fn text_field(&mut self, name: &str, value: &dyn fmt::Display) {
        let is_json = self.is_json;
        let out = match name {
            "message" => &mut self.message,
            "actor" => &mut self.actor,
            _ if is_json => {
                let _ = write!(self.out, ",\"{name}\":\"");
                let _ = write!(Escaping(&mut self.out, true), "{value}");
                return self.out.push('"');
            }
            _ => return,
        };
        let _ = write!(Escaping(out, is_json), "{value}");
    }

    fn number_field(&mut self, name: &str, value: &dyn fmt::Display) {
        if self.is_json {
            let _ = write!(self.out, ",\"{name}\":{value}");
        }
    }

    fn finish(&mut self) -> &str {
        let Self {
            out,
            actor,
            message,
            span_fields,
            ..
        } = self;
        let _ = if self.is_json {
            writeln!(
                out,
                "{span_fields},\"actor\":\"{actor}\",\"message\":\"{message}\"}}"
            )
        } else {
            let width = ACTOR_WIDTH.load(Relaxed);
            match span_fields.strip_prefix(' ') {
                Some(fields) => writeln!(out, "{actor:width$} {message} [{fields}]"),
                None => writeln!(out, "{actor:width$} {message}"),
            }
        };
        out
    }
}

impl Visit for Line {
    fn record_debug(&mut self, field: &Field, value: &dyn fmt::Debug) {
        self.text_field(field.name(), &format_args!("{value:?}"));
    }

    fn record_str(&mut self, field: &Field, value: &str) {
        self.text_field(field.name(), &value);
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
