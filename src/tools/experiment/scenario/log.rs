//! Which lines of the broker's log a story shows.

use std::collections::HashMap;

use serde_json::Value;

use crate::events::escape;
use crate::types::internal;

const SHOWN_EVENTS: [&str; 8] = [
    "txn.",
    "produce.",
    "group.",
    "fault.",
    "node.",
    "link.",
    "quorum.elected",
    "log.truncated",
];

#[derive(Default)]
pub struct LogFilter {
    /// By actor and event, since every replica tells of the same change.
    last_told: HashMap<(String, String), String>,
}

impl LogFilter {
    pub fn shown(&mut self, line: &Value) -> Option<String> {
        let [level, event, actor, message] = ["level", "event", "actor", "message"]
            .map(|name| line[name].as_str().unwrap_or_default());
        let is_shown = match event {
            _ if level == "TRACE" => false,
            // A node that is gone is told of once, and not by each task that misses it.
            "peer.failed" => false,
            "replica.role" if line["leader_epoch"] == 0 || message.starts_with("follows") => false,
            "replica.role" | "isr.changed" => {
                let last = self
                    .last_told
                    .insert((actor.into(), event.into()), message.into());
                last.is_none_or(|it| it != message) && line["topic"] != internal::OFFSETS
            }
            _ => level != "INFO" || SHOWN_EVENTS.iter().any(|it| event.starts_with(it)),
        };
        let node = match (&line["node"], actor) {
            (Value::Number(node), _) => format!("node {node}  "),
            (_, "cluster") => " ".repeat("node 1  ".len()),
            _ => String::new(),
        };
        is_shown.then(|| escape(format!("   | {node}{actor:21} {message}")))
    }
}
