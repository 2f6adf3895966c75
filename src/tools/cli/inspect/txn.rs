//! `klamm txn`.

use std::path::{Path, PathBuf};
use std::time::Duration;

use super::print::{self, or_dash, table, whole_duration};
use super::{Failure, Http, diagram, fault, mermaid};
use crate::inspect::fold;
use crate::inspect::views::{Messages, Step, Transaction, TransactionDetail};
use crate::tools::recording::{self, Recording};

/// How often `--actors --follow` asks for more.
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
                detail.timeline = messages_of(&id, 0, http)?;
            }
            let last = detail.timeline.last().map_or(0, |it| it.sequence);
            if !unfold && !http.json {
                detail.timeline = fold(detail.timeline);
            }
            let steps = &detail.timeline;
            match (follow, mermaid) {
                (true, _) if actors => return follow_messages(&id, steps, last, http),
                (true, _) => return keep_following(&detail, last, http),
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
    run.add(http.get("/api/excerpt", &[("id", Some(id))])?);
    if run.steps().is_empty() {
        return Err(Failure::NoTimelineOf(id.into()));
    }
    recording::save(path, &[run]).map_err(Failure::NotSaved)
}

fn messages_of(id: &str, after: u64, http: &Http) -> Result<Vec<Step>, Failure> {
    let after = after.to_string();
    let query = [("id", Some(id)), ("after", Some(&after))];
    let Messages { enabled, steps } = http.get("/api/transaction/messages", &query)?;
    enabled.then_some(steps).ok_or(Failure::NoMessages)
}

/// In lines, since the lanes of what is to come are not known.
fn follow_messages(id: &str, first: &[Step], mut after: u64, http: &Http) -> Result<(), Failure> {
    let print_step = |step: &Step| match http.json {
        true => print::json(serde_json::to_string(step)),
        false => print::lines([diagram::line(step)]),
    };
    first.iter().for_each(print_step);
    loop {
        std::thread::sleep(FOLLOW_EVERY);
        for step in messages_of(id, after, http)? {
            print_step(&step);
            after = step.sequence;
        }
    }
}

fn keep_following(detail: &TransactionDetail, after: u64, http: &Http) -> Result<(), Failure> {
    let print_step = |step: &Step| match http.json {
        true => print::json(serde_json::to_string(step)),
        false => print::lines([step_line(step)]),
    };
    match http.json {
        true => detail.timeline.iter().for_each(print_step),
        false => print::lines(portrait(detail)),
    }
    let after = after.to_string();
    let query = [
        ("id", Some(&*detail.transaction.transactional_id)),
        ("after", Some(&after)),
    ];
    http.follow("/api/events", &query, |step| print_step(&step))
}

fn listing(all: &[Transaction]) -> Vec<String> {
    let row = |it: &Transaction| {
        let paused = if it.paused.is_some() { " (paused)" } else { "" };
        vec![
            it.transactional_id.clone(),
            it.state.clone() + paused,
            it.producer_id.to_string(),
            it.producer_epoch.to_string(),
            or_dash(it.age_ms.map(whole_duration)),
            or_dash(it.time_left_ms.map(whole_duration)),
            print::list(&it.partitions),
        ]
    };
    table(
        "TRANSACTIONAL ID|STATE|PRODUCER|EPOCH|AGE|TIME LEFT|PARTITIONS",
        all.iter().map(row),
    )
}

fn portrait(detail: &TransactionDetail) -> Vec<String> {
    let it = &detail.transaction;
    let timeout = whole_duration(it.timeout_ms.into());
    let facts = [
        ("Id", Some(it.transactional_id.clone())),
        ("State", Some(it.state.clone())),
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
    lines.extend([String::new(), columns("TIME", "TOOK", "WHERE", "WHAT")]);
    lines.extend(detail.timeline.iter().map(step_line));
    lines
}

fn step_line(step: &Step) -> String {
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
        &took,
        &place,
        what.trim_end(),
    )
}

/// The widths are fixed, so that the lines of `--follow` fit those before them.
fn columns(time: &str, took: &str, place: &str, what: &str) -> String {
    format!("{time:12}  {took:>8}  {place:26}  {what}")
}
