//! `klamm txn`.

use std::path::{Path, PathBuf};
use std::time::Duration;

use super::print::{self, or_dash, table, whole_duration};
use super::{Failure, Http, diagram, fault, mermaid};
use crate::inspect::fold;
use crate::inspect::views::{
    Cluster, Excerpt, Messages, Step, Story, Transaction, TransactionDetail, Unreachable,
};
use crate::tools::recording::{self, LastTransitions, Recording};

/// How often `--follow` asks for more, where it has no stream.
const FOLLOW_EVERY: Duration = Duration::from_millis(100);

#[derive(clap::Subcommand)]
pub enum Command {
    /// Lists every transactional id with its state, partitions and time left
    List {
        /// Only the ids in this state, such as Ongoing
        #[arg(long)]
        state: Option<String>,
    },
    /// Shows one id's state, its changes of epoch and its timeline
    Show {
        id: String,
        /// Goes on printing the timeline as it grows
        #[arg(long)]
        follow: bool,
        /// Prints the timeline as a Mermaid sequence diagram
        #[arg(long, conflicts_with_all = ["follow", "json"])]
        mermaid: bool,
        /// Draws the messages between the broker's actors; needs klamm.messages.keep=true
        #[arg(long)]
        actors: bool,
        /// Shows each partition of a wide transaction, in place of one line for all
        #[arg(long)]
        unfold: bool,
        /// Also writes one HTML file that replays the timeline step by step
        #[arg(long, value_name = "FILE.html", conflicts_with = "follow")]
        save: Option<PathBuf>,
    },
    /// Aborts an open transaction through the coordinator, and fences its producer
    Abort { id: String },
}

pub(super) fn run(command: Command, http: &Http) -> Result<(), Failure> {
    match command {
        Command::List { state } => {
            let all: Vec<_> = http.get("/api/transactions", &[("state", state.as_deref())])?;
            http.show(&all, |all| listing(all));
            // A lone broker refuses.
            let nodes = http
                .get::<Cluster>("/api/cluster", &[])
                .unwrap_or_default()
                .nodes;
            let absent = nodes.into_iter().filter_map(|it| {
                Some(Unreachable {
                    node: it.id,
                    cause: it.error?,
                })
            });
            print::warn_of(&Vec::from_iter(absent));
        }
        Command::Show {
            id,
            follow,
            mermaid,
            actors,
            unfold,
            save,
        } => {
            let mut detail: TransactionDetail =
                http.get("/api/transaction", &[("id", Some(&id))])?;
            save.map_or(Ok(()), |path| save_run(&id, &path, http))?;
            if actors {
                let messages = messages_of(&id, None, http)?;
                (detail.timeline, detail.cursor) = (messages.steps, messages.cursor);
            }
            let next = match detail.cursor.clone() {
                Some(cursor) => ("cursor", cursor),
                None => (
                    "after",
                    detail
                        .timeline
                        .last()
                        .map_or(0, |it| it.sequence)
                        .to_string(),
                ),
            };
            if actors || mermaid || (follow && http.json) {
                print::warn_of(&detail.unreachable);
            }
            if !unfold && !http.json {
                detail.timeline = fold(detail.timeline);
            }
            let steps = &detail.timeline;
            match (follow, mermaid) {
                (true, _) if actors => return follow_messages(&id, steps, next, http),
                (true, _) => return keep_following(&detail, next, http),
                _ if actors && steps.is_empty() => return Err(Failure::NoMessagesOf(id)),
                (_, false) if actors => http.show(steps, |steps| diagram::draw(steps)),
                (_, true) => print::lines(mermaid::diagram(&detail.timeline)),
                _ => http.show(&detail, portrait),
            }
        }
        Command::Abort { id } => {
            let aborted = http.post("/api/transaction/abort", &[("id", Some(&id))], None)?;
            http.show(&aborted, |it: &Transaction| {
                let (state, epoch) = (&it.state, it.producer_epoch);
                vec![format!(
                    "{id} is aborted, and now in {state} at epoch {epoch}"
                )]
            });
        }
    }
    Ok(())
}

fn save_run(id: &str, path: &Path, http: &Http) -> Result<(), Failure> {
    let mut run = Recording::new("klamm txn show");
    let mut excerpt: Excerpt = http.get("/api/excerpt", &[("id", Some(id))])?;
    if let Some(snapshot) = &mut excerpt.snapshot {
        snapshot.control = http.get("/api/control", &[]).ok();
    }
    run.add(excerpt);
    if run.steps().is_empty() {
        return Err(Failure::NoTimelineOf(id.into()));
    }
    recording::save(path, &[run]).map_err(Failure::NotSaved)
}

/// The parameter that asks for what follows: a lone broker's `after`, or a cluster's `cursor`.
type Next = (&'static str, String);

fn messages_of(id: &str, next: Option<&Next>, http: &Http) -> Result<Messages, Failure> {
    let next = next.map(|(name, value)| (*name, Some(&**value)));
    let query = Vec::from_iter([("id", Some(id))].into_iter().chain(next));
    let messages: Messages = http.get("/api/transaction/messages", &query)?;
    messages
        .enabled
        .then_some(messages)
        .ok_or(Failure::NoMessages)
}

/// In lines, since the lanes of what is to come are not known.
fn follow_messages(id: &str, first: &[Step], mut next: Next, http: &Http) -> Result<(), Failure> {
    let print_step = |step: &Step| match http.json {
        true => print::json(serde_json::to_string(step)),
        false => print::lines([diagram::line(step)]),
    };
    first.iter().for_each(print_step);
    loop {
        std::thread::sleep(FOLLOW_EVERY);
        let Messages { steps, cursor, .. } = match messages_of(id, Some(&next), http) {
            Err(Failure::Unavailable(_)) => continue,
            messages => messages?,
        };
        steps.iter().for_each(print_step);
        next.1 = cursor
            .or(steps.last().map(|it| it.sequence.to_string()))
            .unwrap_or(next.1);
    }
}

fn keep_following(
    detail: &TransactionDetail,
    (name, mut value): Next,
    http: &Http,
) -> Result<(), Failure> {
    let print_step = |step: &Step| match http.json {
        true => print::json(serde_json::to_string(step)),
        false => print::lines([step_line(step, detail.cursor.is_some())]),
    };
    match http.json {
        true => detail.timeline.iter().for_each(print_step),
        false => print::lines(portrait(detail)),
    }
    let id = ("id", Some(&*detail.transaction.transactional_id));
    if detail.cursor.is_none() {
        return http.follow("/api/events", &[id, (name, Some(&value))], |step| {
            print_step(&step)
        });
    }
    let (mut transitions, mut absent) = (LastTransitions::default(), detail.unreachable.clone());
    transitions.drop_repeats(&mut detail.timeline.clone());
    loop {
        std::thread::sleep(FOLLOW_EVERY);
        let mut story: Story = match http.get("/api/story", &[id, (name, Some(&value))]) {
            // Another node will answer, or this one once it is back.
            Err(Failure::Unavailable(_)) => continue,
            story => story?,
        };
        let mut gone = story.unreachable.clone();
        gone.retain(|it| absent.iter().all(|known| known.node != it.node));
        print::warn_of(&gone);
        transitions.drop_repeats(&mut story.steps);
        story.steps.iter().for_each(print_step);
        (value, absent) = (story.cursor, story.unreachable);
    }
}

fn listing(all: &[Transaction]) -> Vec<String> {
    let row = |it: &Transaction| {
        let paused = if it.paused.is_some() { " (paused)" } else { "" };
        let mut row = vec![
            it.transactional_id.clone(),
            it.state.clone() + paused,
            it.producer_id.to_string(),
            it.producer_epoch.to_string(),
            or_dash(it.age_ms.map(whole_duration)),
            or_dash(it.time_left_ms.map(whole_duration)),
        ];
        row.extend(it.coordinator.map(|it| format!("node {}", it.node)));
        row.push(print::list(&it.partitions));
        row
    };
    let coordinator = match all.iter().any(|it| it.coordinator.is_some()) {
        true => "COORDINATOR|",
        false => "",
    };
    let header =
        format!("TRANSACTIONAL ID|STATE|PRODUCER|EPOCH|AGE|TIME LEFT|{coordinator}PARTITIONS");
    table(&header, all.iter().map(row))
}

fn portrait(detail: &TransactionDetail) -> Vec<String> {
    let it = &detail.transaction;
    let timeout = whole_duration(it.timeout_ms.into());
    let in_cluster = detail.cursor.is_some();
    let coordinator = match it.coordinator {
        Some(it) => format!("node {}, epoch {}", it.node, it.epoch),
        None => "none answers, so the state is the last that was seen".into(),
    };
    let facts = [
        ("Id", Some(it.transactional_id.clone())),
        ("State", Some(it.state.clone())),
        ("Coordinator", in_cluster.then_some(coordinator)),
        ("Paused", it.paused.as_ref().map(fault::place_of)),
        (
            "Producer",
            Some(format!("{}, epoch {}", it.producer_id, it.producer_epoch)),
        ),
        ("Client", it.client.clone()),
        ("Age", it.age_ms.map(whole_duration)),
        (
            "Time left",
            it.time_left_ms
                .map(|ms| format!("{} of {timeout}", whole_duration(ms))),
        ),
        ("Partitions", it.age_ms.map(|_| print::list(&it.partitions))),
        ("Holds back", it.age_ms.map(|_| print::list(&detail.holds))),
    ];
    let known = facts
        .into_iter()
        .filter_map(|(name, value)| Some(format!("{name:12}{}", value?)));
    let mut lines: Vec<_> = known.collect();
    lines.extend(
        detail
            .unreachable
            .iter()
            .map(|it| format!("Unreachable node {}: {}", it.node, it.cause)),
    );
    let epochs = detail.epochs.iter().map(|it| {
        vec![
            print::date_and_time(it.time_ms),
            it.producer_id.to_string(),
            it.producer_epoch.to_string(),
            or_dash(it.client.as_ref()),
            it.cause.clone(),
        ]
    });
    lines.push(String::new());
    lines.extend(table("EPOCH CHANGED|PRODUCER|EPOCH|CLIENT|CAUSE", epochs));
    let node = in_cluster.then_some("NODE");
    lines.extend([
        String::new(),
        columns("TIME", node, "TOOK", "WHERE", "WHAT"),
    ]);
    lines.extend(detail.timeline.iter().map(|it| step_line(it, in_cluster)));
    lines
}

fn step_line(step: &Step, in_cluster: bool) -> String {
    let lanes = |names: &[String]| match names {
        [first, _, ..] => format!("{first} +{}", names.len() - 1),
        _ => print::list(names),
    };
    let place = match step.to.is_empty() {
        true => lanes(&step.from),
        false => format!("{} → {}", lanes(&step.from), lanes(&step.to)),
    };
    let took = step.duration_ms.map(print::duration).unwrap_or_default();
    let what = format!("{:31} {}", step.label, step.detail);
    columns(
        &print::time_of_day(step.time_ms),
        in_cluster.then(|| or_dash(step.node)).as_deref(),
        &took,
        &place,
        what.trim_end(),
    )
}

/// The widths are fixed, so that the lines of `--follow` fit those before them.
fn columns(time: &str, node: Option<&str>, took: &str, place: &str, what: &str) -> String {
    let node = node.map(|it| format!("{it:>4}  ")).unwrap_or_default();
    format!("{time:12}  {node}{took:>8}  {place:26}  {what}")
}
