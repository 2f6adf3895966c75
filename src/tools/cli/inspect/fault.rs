//! `klamm fault`. The broker checks the rules, so that they mean the same here and in its settings.

use std::time::{Duration, Instant};

use serde::Serialize;

use super::print::{self, or_dash, table};
use super::{Failure, Http};
use crate::inspect::views::{Fault, Pause};

const PATH: &str = "/api/faults";
const LOOK_EVERY: Duration = Duration::from_millis(20);

#[derive(clap::Subcommand)]
pub enum Command {
    /// Adds a rule, which by default fires once
    Add(Box<Rule>),
    /// Lists the rules, how often each has fired, and what it holds
    List,
    /// Returns once a rule has fired
    Wait {
        /// The rule's number [default: the newest]
        rule: Option<u64>,
        /// Waits until it has fired this often in all
        #[arg(long, default_value_t = 1)]
        times: u64,
        /// Fails after this long, such as 30s [default: never]
        #[arg(long, value_parser = humantime::parse_duration)]
        timeout: Option<Duration>,
    },
    /// Lets what is paused go on; the rules stay
    Release {
        /// The rule's number [default: all]
        rule: Option<u64>,
    },
    /// Removes rules, and lets what they hold go on
    Clear {
        /// The rule's number [default: all]
        rule: Option<u64>,
    },
}

#[derive(clap::Args, Serialize)]
pub struct Rule {
    /// before-prepare, after-prepare, after-marker, before-complete, before-request or after-request
    point: String,
    /// pause, delay or crash; at a request, also error or disconnect
    action: String,
    /// Only for this transactional id
    #[arg(long, value_name = "ID")]
    transactional_id: Option<String>,
    /// Only where this topic takes part
    #[arg(long)]
    topic: Option<String>,
    /// Only where this partition of the topic takes part
    #[arg(long)]
    partition: Option<i32>,
    /// Only for requests of this API, such as Produce
    #[arg(long)]
    api: Option<String>,
    /// Lets this many hits pass first [default: 0]
    #[arg(long, value_name = "COUNT")]
    skip: Option<u32>,
    /// Fires this many times, or on `all` hits [default: 1]
    #[arg(long, value_name = "COUNT")]
    take: Option<String>,
    /// The length of a delay
    #[arg(long)]
    ms: Option<u32>,
    /// The Kafka error to answer with, by name or number
    #[arg(long, allow_negative_numbers = true)]
    code: Option<String>,
}

pub(super) fn run(command: Command, http: &Http) -> Result<(), Failure> {
    let text = |rule: Option<u64>| rule.map(|it| it.to_string());
    match command {
        Command::Add(rule) => {
            let added = http.post(PATH, &[], serde_json::to_value(rule).ok())?;
            http.show(&added, |it: &Fault| {
                vec![format!("added rule {}: {}", it.id, it.rule)]
            });
        }
        Command::List => http.show(&http.get::<Vec<_>>(PATH, &[])?, |all| listing(all)),
        Command::Wait {
            rule,
            times,
            timeout,
        } => {
            let fired = wait(text(rule), times, timeout, http)?;
            http.show(&fired, |it| {
                let held = it
                    .holds
                    .iter()
                    .map(|pause| format!("{} is paused {}", subject_of(pause), place_of(pause)));
                std::iter::once(format!("rule {} has fired: {}", it.id, it.rule))
                    .chain(held)
                    .collect()
            });
        }
        Command::Release { rule } => {
            let released: Vec<Pause> = http.post(
                "/api/faults/release",
                &[("rule", text(rule).as_deref())],
                None,
            )?;
            let line = |it: &Pause| format!("released {}, paused {}", subject_of(it), place_of(it));
            http.show(&released, |all| each_or(all, line, "nothing was paused"));
        }
        Command::Clear { rule } => {
            let cleared: Vec<Fault> = http.delete(PATH, &[("rule", text(rule).as_deref())])?;
            let line = |it: &Fault| format!("removed rule {}: {}", it.id, it.rule);
            http.show(&cleared, |all| each_or(all, line, "there were no rules"));
        }
    }
    Ok(())
}

fn wait(
    rule: Option<String>,
    times: u64,
    timeout: Option<Duration>,
    http: &Http,
) -> Result<Fault, Failure> {
    let newest = |rule: Option<&str>| {
        let found = http.get::<Vec<Fault>>(PATH, &[("rule", rule)])?.pop();
        found.ok_or(Failure::NoRule)
    };
    let (started, mut fault) = (Instant::now(), newest(rule.as_deref())?);
    let id = fault.id.to_string();
    while fault.fired < times {
        if fault.left.is_some_and(|left| fault.fired + left < times) {
            return Err(Failure::NeverFires { id, times });
        }
        if let Some(limit) = timeout.filter(|limit| started.elapsed() >= *limit) {
            return Err(Failure::TimedOut { id, limit });
        }
        std::thread::sleep(LOOK_EVERY);
        fault = match newest(Some(&id)) {
            // Going away is all that a broker says when such a rule fires.
            Err(Failure::Unreachable { .. }) if fault.action == "crash" => {
                return Ok(Fault {
                    fired: fault.fired + 1,
                    ..fault
                });
            }
            found => found?,
        };
    }
    Ok(fault)
}

fn listing(all: &[Fault]) -> Vec<String> {
    let row = |it: &Fault| {
        vec![
            it.id.to_string(),
            it.rule.clone(),
            it.hits.to_string(),
            it.fired.to_string(),
            it.left.map_or("all".into(), |left| left.to_string()),
            print::list(&it.holds.iter().map(subject_of).collect::<Vec<_>>()),
        ]
    };
    table("ID|RULE|HITS|FIRED|LEFT|HOLDS", all.iter().map(row))
}

fn each_or<T>(items: &[T], line: impl Fn(&T) -> String, otherwise: &str) -> Vec<String> {
    match items {
        [] => vec![otherwise.into()],
        _ => items.iter().map(line).collect(),
    }
}

fn subject_of(pause: &Pause) -> String {
    or_dash(pause.transactional_id.as_ref().or(pause.api.as_ref()))
}

pub(super) fn place_of(pause: &Pause) -> String {
    let what = pause.partition.as_ref().or(pause.api.as_ref());
    let what = what.map(|it| format!(" of {it}")).unwrap_or_default();
    format!("at {}{what} by fault rule {}", pause.point, pause.rule)
}
