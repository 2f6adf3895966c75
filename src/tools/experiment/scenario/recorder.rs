//! Records a story for `--save`, with each paragraph at the step where the terminal has it.

use std::io;

use serde_json::Value;

use crate::tools::recording::{CaptionKind, Recording};

/// They come after the user's settings, since the recording depends on them.
pub const SETTINGS: [&str; 3] = [
    "klamm.http.listener=127.0.0.1:0",
    "klamm.http.token=",
    "klamm.messages.keep=true",
];

/// What the broker does unasked, and so may be ahead of the story: as log events, and as steps.
const UNASKED_EVENTS: [&str; 3] = ["txn.transition", "txn.write_markers", "txn.marker"];
const UNASKED_KINDS: [&str; 3] = ["transition", "write-markers", "marker"];

pub struct Recorder {
    recording: Recording,
    /// Of the HTTP listener, while the broker is up.
    address: Option<String>,
    /// How many of `UNASKED_EVENTS` the story has shown.
    told_count: usize,
}

impl Recorder {
    pub fn new(title: &str) -> Self {
        Self {
            recording: Recording::new(title),
            address: None,
            told_count: 0,
        }
    }

    /// Is given each line of the log as the story reaches it.
    pub fn hear(&mut self, line: &Value) {
        self.recording.add_from_log(line);
        if line["event"] == "broker.ready" {
            self.address = line["http"].as_str().map(Into::into);
        }
        self.told_count += usize::from(UNASKED_EVENTS.iter().any(|it| line["event"] == *it));
    }

    pub fn caption(&mut self, kind: CaptionKind, text: &str) -> io::Result<()> {
        if let Some(address) = &self.address {
            self.recording.capture(address, None)?;
        }
        let steps = self.recording.steps();
        let mut unasked = (0..steps.len()).filter(|&at| UNASKED_KINDS.contains(&&*steps[at].kind));
        let at = unasked.nth(self.told_count).unwrap_or(steps.len());
        self.recording.caption(at, kind, text);
        Ok(())
    }

    pub fn crashed(&mut self) {
        self.address = None;
        self.recording.crashed();
    }

    pub fn finish(mut self, verdict: &str) -> io::Result<Recording> {
        if let Some(address) = &self.address {
            self.recording.capture(address, None)?;
        }
        self.recording.note(verdict);
        Ok(self.recording)
    }
}
