//! What the shell holds, and one step from its command to the report of what it caused.

mod commands;
mod faults;
mod nodes;

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::time::{Duration, Instant};

use super::command::Command;
use super::completion::Names;
use super::consumers::Consumer;
use super::lab::Lab;
use super::observer::{Observer, aligned, step_lines};
use super::producers::Producer;
use crate::faults::control::ClusterStatus;
use crate::inspect::views::Pause;
use crate::tools::client::{Client, Failure};
use crate::tools::recording::{self, Recording};
use crate::types::{ErrorCode, Text, TxnResult};

const LOOK_EVERY: Duration = Duration::from_millis(5);
/// After this a person gets the prompt back, and hears of the outcome with a later step.
const TYPED_WAIT_MAX: Duration = Duration::from_secs(10);
/// How long a request gets to show that the pause of its transaction does not hold it.
const PAUSED_WAIT: Duration = Duration::from_millis(200);
/// The same for EndTxn, which is answered before most points.
const PAUSED_END_WAIT: Duration = Duration::from_secs(3);
const OBSERVER_PATIENCE: Duration = Duration::from_secs(10);

pub struct Session {
    client: Client,
    lab: Option<Lab>,
    observer: Observer,
    producers: BTreeMap<String, Producer>,
    consumers: BTreeMap<String, Consumer>,
    topics: BTreeSet<Text>,
    recording: Recording,
    /// How many of the recording's steps have been reported.
    steps_shown: usize,
    shows_messages: bool,
    is_down: bool,
    pauses: Vec<Pause>,
    wait_max: Duration,
    /// Of a cluster, as last reported.
    nodes: Option<ClusterStatus>,
    /// The step has silenced a node, and the user may want to go on before a timeout notices that.
    is_in_haste: bool,
}

impl Session {
    pub fn new(client: Client, lab: Option<Lab>, is_typed: bool) -> Result<Self, Failure> {
        let mut recording = Recording::new("klamm shell");
        lab.iter()
            .try_for_each(|lab| lab.skip_history(&mut recording))?;
        let mut cluster = client.cluster().clone();
        let wait_max = if is_typed {
            TYPED_WAIT_MAX
        } else {
            cluster.patience
        };
        cluster.patience = cluster.patience.min(OBSERVER_PATIENCE);
        let mut session = Self {
            observer: Observer::new(cluster.client("klamm-shell", client.protocol)),
            client,
            lab,
            producers: BTreeMap::new(),
            consumers: BTreeMap::new(),
            topics: BTreeSet::new(),
            recording,
            steps_shown: 0,
            shows_messages: false,
            is_down: false,
            pauses: Vec::new(),
            wait_max,
            nodes: None,
            is_in_haste: false,
        };
        session.note_nodes();
        Ok(session)
    }

    pub async fn greeting(&mut self) -> [String; 2] {
        let known = self.client.topics(None).await.unwrap_or_default().topics;
        (self.topics).extend(
            known
                .into_iter()
                .filter(|it| !it.is_internal)
                .filter_map(|it| it.name),
        );
        let address = self.client.cluster().address(0);
        let place = match &self.lab {
            Some(lab) if lab.is_own() => {
                format!(
                    "A throwaway Klamm is at {address}; watch it at http://{}",
                    lab.http_address
                )
            }
            Some(_) => format!("Connected to Klamm at {address}."),
            None => format!(
                "Connected to {address}. If that is Klamm, --http shows more, and allows pauses."
            ),
        };
        let advice =
            "Try: topic orders 2, init a, begin a, send a orders x y, commit a. `help` lists all.";
        [place, advice.into()]
    }

    pub fn names(&self) -> Names {
        Names {
            producers: self.producers.keys().cloned().collect(),
            consumers: self.consumers.keys().cloned().collect(),
            topics: self.topics.iter().map(ToString::to_string).collect(),
        }
    }

    /// Returns what to print, even if the step has failed.
    pub async fn step(
        &mut self,
        line: &str,
        command: Command,
    ) -> (Vec<String>, Result<(), Failure>) {
        // What has happened since the last step, such as a timeout, is not this one's doing.
        let mut lines = self.catch_up().await;
        lines.extend(self.note_nodes());
        self.recording.say(line);
        let (said, outcome) = match self.execute(command).await {
            Ok(said) => (said, Ok(())),
            Err(failure) if is_outcome(&failure) => (vec![failure.to_string()], Ok(())),
            Err(failure) => (Vec::new(), Err(failure)),
        };
        let (reported, of_tasks) = self.report(said).await;
        lines.extend(reported);
        (lines, outcome.and(of_tasks))
    }

    /// The same with no command.
    pub async fn look(&mut self) -> Vec<String> {
        let (mut lines, outcome) = self.report(Vec::new()).await;
        lines.extend(outcome.err().map(|it| it.to_string()));
        lines
    }

    async fn catch_up(&mut self) -> Vec<String> {
        let has_news = match &self.lab {
            Some(lab) if !self.is_down => {
                lab.capture(&mut self.recording).is_err()
                    || self.recording.steps().len() > self.steps_shown
            }
            _ => false,
        };
        let mut tasks = self.producers.values().filter_map(|it| it.task.as_ref());
        if !has_news && !tasks.any(|it| it.handle.is_finished()) {
            return Vec::new();
        }
        let mut lines = self.look().await;
        if !lines.is_empty() {
            lines.insert(0, "meanwhile:".into());
        }
        lines
    }

    /// First the outcomes, then the causes, and last what is left waiting.
    async fn report(&mut self, mut said: Vec<String>) -> (Vec<String>, Result<(), Failure>) {
        let pauses = self.settle().await;
        let (mut outcome, mut waiting) = (Ok(()), Vec::new());
        for (name, producer) in &mut self.producers {
            match producer.task.take_if(|it| it.handle.is_finished()) {
                Some(mut task) => match (&mut task.handle)
                    .await
                    .expect("a finished task was not aborted")
                {
                    Ok(line) => said.push(line),
                    Err(failure) if is_outcome(&failure) => said.push(format!("{name}: {failure}")),
                    Err(failure) => outcome = Err(failure),
                },
                None => waiting.extend(
                    (producer.task.iter())
                        .map(|it| format!("{name} waits for the reply to its {}", it.verb)),
                ),
            }
        }
        said.extend(self.note_nodes());
        let mut closing = self.note_pauses(pauses);
        let causes = self.causes().await;
        if !said.is_empty() || !causes.is_empty() || !closing.is_empty() {
            closing.extend(waiting);
        } else if outcome.is_ok() {
            closing = waiting;
        }
        said.iter()
            .chain(&closing)
            .for_each(|line| self.recording.note(line));
        if self.lab.is_none() {
            causes
                .iter()
                .for_each(|line| self.recording.note(line.trim()));
        }
        ([said, causes, closing].concat(), outcome)
    }

    /// Waits until nothing moves but by a fault rule's leave. Returns what is paused, or `None` if
    /// the broker is down.
    async fn settle(&mut self) -> Option<Vec<Pause>> {
        let (started, limit) = (Instant::now(), self.take_wait_limit());
        loop {
            // In this order, since a reply comes before the markers, and those before a pause or a crash.
            let tasks = self.producers.values().filter_map(|it| {
                let task = it.task.as_ref().filter(|task| !task.handle.is_finished())?;
                Some((
                    it.transactional_id.clone(),
                    ["commit", "abort"].contains(&task.verb),
                ))
            });
            let tasks = Vec::from_iter(tasks);
            let ending = self.observer.ending().await;
            let pauses = self.lab.as_ref().map_or(Some(Vec::new()), Lab::pauses)?;
            let pause_of = |id: &str| {
                (pauses.iter()).find(|it| it.transactional_id.as_deref().is_none_or(|it| it == id))
            };
            let is_held = |(id, is_end): &(Text, bool)| match pause_of(id) {
                Some(it) if *is_end && it.api.is_none() && it.point != "before-prepare" => {
                    started.elapsed() > PAUSED_END_WAIT
                }
                pause => pause.is_some() && started.elapsed() > PAUSED_WAIT,
            };
            let is_settled =
                tasks.iter().all(is_held) && ending.iter().all(|id| pause_of(id).is_some());
            if is_settled || started.elapsed() > limit {
                return Some(pauses);
            }
            tokio::time::sleep(LOOK_EVERY.max(started.elapsed() / 10)).await;
        }
    }

    async fn causes(&mut self) -> Vec<String> {
        let mut lines = self.observer.changed_states();
        if let Some(lab) = &self.lab {
            let failure = (!self.is_down)
                .then(|| lab.capture(&mut self.recording).err())
                .flatten();
            let mut steps = self.recording.steps()[self.steps_shown..].to_vec();
            self.steps_shown += steps.len();
            steps.retain(|it| {
                (lab.is_own() || self.observer.watches(&it.transactional_id))
                    && (self.shows_messages || !["message", "answer"].contains(&&*it.kind))
            });
            lines = step_lines(steps);
            lines.extend(failure.map(|it| ("the shell".into(), it.to_string())));
        }
        if !self.is_down {
            let offsets = self.observer.changed_offsets().await;
            let blind = |it| vec![("the shell".into(), format!("cannot see the offsets: {it}"))];
            lines.extend(offsets.unwrap_or_else(blind));
        }
        aligned(&lines)
    }

    /// Leaves another's broker as it was found: with no rule of the shell, and no reader held back.
    pub async fn close(&mut self) -> Vec<String> {
        if self.is_down || self.lab.as_ref().is_some_and(Lab::is_own) {
            return Vec::new();
        }
        let removed = self.lab.as_mut().map(Lab::remove_rules);
        let mut lines = Vec::from_iter(removed.and_then(Result::err).map(|it| it.to_string()));
        self.wait_max = self.wait_max.min(TYPED_WAIT_MAX);
        lines.extend(self.look().await);
        for producer in self
            .producers
            .values_mut()
            .filter(|it| it.has_open_transaction())
        {
            let _ = producer.end(TxnResult::Abort);
        }
        // A producer that was fenced is refused again, which is no news.
        let aborts = self.look().await.into_iter();
        lines.extend(
            aborts
                .filter(|it| it.contains(" has aborted"))
                .map(|it| format!("as the shell ends, {it}")),
        );
        lines
    }

    pub fn save(&self, path: &Path) -> Result<String, Failure> {
        recording::save(path, std::slice::from_ref(&self.recording))?;
        Ok(format!("saved the run to {}", path.display()))
    }
}

/// A refusal by the rules of transactions is something that a step can cause, and no mistake.
fn is_outcome(failure: &Failure) -> bool {
    const OF_ACCESS_OR_SETTINGS: [ErrorCode; 5] = [
        ErrorCode::TOPIC_AUTHORIZATION_FAILED,
        ErrorCode::GROUP_AUTHORIZATION_FAILED,
        ErrorCode::CLUSTER_AUTHORIZATION_FAILED,
        ErrorCode::TRANSACTIONAL_ID_AUTHORIZATION_FAILED,
        ErrorCode::INVALID_TRANSACTION_TIMEOUT,
    ];
    failure
        .code()
        .is_some_and(|code| !OF_ACCESS_OR_SETTINGS.contains(&code))
}
