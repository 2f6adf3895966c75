//! A run that is being recorded, and the one HTML file that replays it.

use std::collections::{BTreeMap, HashMap};
use std::fs::{self, OpenOptions};
use std::io::{self, BufReader};
use std::path::Path;
use std::time::Duration;

use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use crate::inspect::saved_page;
use crate::inspect::views::{Excerpt, Record, Snapshot, Step};

const PATIENCE: Duration = Duration::from_secs(60);

#[derive(Default, Serialize)]
pub struct Recording {
    title: String,
    steps: Vec<Step>,
    captions: Vec<Caption>,
    partitions: BTreeMap<String, Records>,
    /// The sequence up to which the running broker's steps are here.
    #[serde(skip)]
    after: u64,
    /// The same, for a cluster.
    #[serde(skip)]
    cursor: Option<String>,
    #[serde(skip)]
    transitions: LastTransitions,
    /// How a cluster stood after so many steps.
    snapshots: Vec<(usize, Snapshot)>,
}

/// The last transition that a reader has of each id. Once the node that made it is gone, a cluster
/// tells all the transitions again, from the next coordinator's log.
#[derive(Default)]
pub struct LastTransitions(HashMap<String, (Option<String>, Value)>);

impl LastTransitions {
    pub fn drop_repeats(&mut self, steps: &mut Vec<Step>) {
        let record = |it: &Step| (it.state.clone(), it.fields["updated_ms"].clone());
        let is_known = |it: &&Step| {
            it.kind == "replayed" && self.0.get(&it.transactional_id) == Some(&record(it))
        };
        let known = steps
            .iter()
            .filter(is_known)
            .map(|it| (it.transactional_id.clone(), it.sequence));
        let known = HashMap::<_, _>::from_iter(known);
        steps.retain(|it| {
            it.kind != "replayed" || known.get(&it.transactional_id) < Some(&it.sequence)
        });
        let transitions = steps.iter().filter(|it| it.state.is_some());
        (self.0).extend(transitions.map(|it| (it.transactional_id.clone(), record(it))));
    }
}

#[derive(Serialize)]
struct Caption {
    /// How many steps come before it.
    at: usize,
    kind: CaptionKind,
    text: String,
}

#[derive(Clone, Copy, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum CaptionKind {
    /// Introduces the steps that follow.
    Say,
    /// Tells an outcome of those before.
    Note,
    Crash,
}

#[derive(Default, Serialize)]
struct Records {
    last_stable_offset: i64,
    by_offset: BTreeMap<i64, Record>,
}

impl Recording {
    pub fn new(title: &str) -> Self {
        Self {
            title: title.into(),
            ..Self::default()
        }
    }

    pub fn after(&self) -> u64 {
        self.after
    }

    pub fn steps(&self) -> &[Step] {
        &self.steps
    }

    /// Asks a broker's HTTP listener for what is new. This blocks.
    pub fn capture(&mut self, address: &str, token: Option<&str>) -> io::Result<()> {
        let query = match (&self.cursor, self.after) {
            (Some(cursor), _) => format!("cursor={cursor}"),
            (None, 0) => String::new(),
            (None, after) => format!("after={after}"),
        };
        let mut excerpt: Excerpt = fetch(address, token, &format!("excerpt?{query}"))?;
        if let Some(snapshot) = &mut excerpt.snapshot {
            snapshot.control = fetch(address, token, "control").ok();
        }
        self.add(excerpt);
        Ok(())
    }

    /// Leaves out what the broker has seen so far.
    pub fn skip_past(&mut self, address: &str, token: Option<&str>) -> io::Result<()> {
        let excerpt: Excerpt = fetch(address, token, &format!("excerpt?after={}", u64::MAX))?;
        (self.after, self.cursor) = (excerpt.sequence, excerpt.cursor);
        Ok(())
    }

    pub fn add(&mut self, mut excerpt: Excerpt) {
        if let Some(snapshot) = excerpt.snapshot {
            self.transitions.drop_repeats(&mut excerpt.steps);
            let numbered = (self.steps.len() as u64 + 1..).zip(excerpt.steps);
            (self.steps).extend(numbered.map(|(sequence, step)| Step { sequence, ..step }));
            self.snapshots.pop_if(|(at, _)| *at == self.steps.len());
            self.snapshots.push((self.steps.len(), snapshot));
            self.cursor = excerpt.cursor;
        } else {
            let after = self.after;
            (self.steps).extend(excerpt.steps.into_iter().filter(|it| it.sequence > after));
            self.after = after.max(excerpt.sequence);
        }
        for strip in excerpt.strips {
            let known = self.partitions.entry(strip.partition).or_default();
            known.last_stable_offset = strip.last_stable_offset;
            (known.by_offset).extend(strip.records.into_iter().map(|it| (it.offset, it)));
        }
    }

    /// Takes the steps from the line that a `crash` fault logs. False for any other line.
    pub fn add_from_log(&mut self, line: &Value) -> bool {
        let excerpt = (line["excerpt"].as_str()).and_then(|it| serde_json::from_str(it).ok());
        excerpt.map(|it| self.add(it)).is_some()
    }

    pub fn say(&mut self, text: &str) {
        self.caption(self.steps.len(), CaptionKind::Say, text);
    }

    pub fn note(&mut self, text: &str) {
        self.caption(self.steps.len(), CaptionKind::Note, text);
    }

    /// A restarted broker counts its steps from the start.
    pub fn crashed(&mut self) {
        self.caption(self.steps.len(), CaptionKind::Crash, "the broker is gone");
        self.after = 0;
    }

    /// Puts a caption after the first `at` steps, but never before an earlier caption.
    pub fn caption(&mut self, at: usize, kind: CaptionKind, text: &str) {
        let at = at.max(self.captions.last().map_or(0, |it| it.at));
        let text = text.into();
        self.captions.push(Caption { at, kind, text });
    }
}

fn fetch<T: DeserializeOwned>(address: &str, token: Option<&str>, path: &str) -> io::Result<T> {
    let config = ureq::Agent::config_builder().proxy(None).max_redirects(0);
    let agent = ureq::Agent::from(config.timeout_global(Some(PATIENCE)).build());
    let host = address.trim_start_matches("http://").trim_end_matches('/');
    let mut request = agent.get(format!("http://{host}/api/{path}"));
    if let Some(token) = token {
        request = request.header("authorization", format!("Bearer {token}"));
    }
    let failed = |cause| io::Error::other(format!("cannot record from {address}: {cause}"));
    let body = request.call().map_err(|it| failed(it.to_string()))?;
    let body = BufReader::new(body.into_body().into_reader());
    serde_json::from_reader(body).map_err(|it| failed(it.to_string()))
}

/// Lets a run fail before it starts. It leaves no file behind, and one that exists as it is.
pub fn check_path(path: &Path) -> io::Result<()> {
    let is_new = path.symlink_metadata().is_err();
    let opened = OpenOptions::new().append(true).create(true).open(path);
    opened.map_err(|error| cannot_write(path, error))?;
    match is_new {
        true => fs::remove_file(path),
        false => Ok(()),
    }
}

pub fn save(path: &Path, runs: &[Recording]) -> io::Result<()> {
    fs::write(path, saved_page(json!(runs))).map_err(|error| cannot_write(path, error))
}

fn cannot_write(path: &Path, error: io::Error) -> io::Error {
    let message = format!("cannot write {}: {error}", path.display());
    io::Error::new(error.kind(), message)
}
