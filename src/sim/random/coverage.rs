//! Counts the faults and the rare paths that runs reach, since runs that miss one say nothing of it.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::fmt::{Debug, Display};

use tracing::field::{Field, Visit};
use tracing_subscriber::Layer;
use tracing_subscriber::layer::Context;

thread_local! {
    static COUNTS: RefCell<BTreeMap<String, u64>> = RefCell::default();
}

pub fn count(name: impl Display) {
    COUNTS.with_borrow_mut(|it| *it.entry(name.to_string()).or_default() += 1);
}

pub fn take() -> BTreeMap<String, u64> {
    COUNTS.take()
}

/// Counts the lines of the log by their `event`.
pub struct LogEvents;

impl Visit for LogEvents {
    fn record_str(&mut self, field: &Field, value: &str) {
        if field.name() == "event" {
            count(value);
        }
    }

    fn record_debug(&mut self, _: &Field, _: &dyn Debug) {}
}

impl<S: tracing::Subscriber> Layer<S> for LogEvents {
    fn on_event(&self, event: &tracing::Event<'_>, _: Context<'_, S>) {
        event.record(&mut Self);
    }
}
