//! `--report`: one HTML file, with no script, that needs nothing else.
//!
//! Text from a user or a broker reaches the page only through `html::text`, or as a label of a plot.

mod figures;
mod html;
mod plot;
mod tables;

use std::io;
use std::time::SystemTime;

use self::html::{list, number, text};
use super::brokers::Measured;
use super::measure::Report;
use super::output::{self, PASS_MEANS, VIOLATIONS_SHOWN_MAX};
use super::summary::{Summary, varied};

const STYLE: &str = include_str!("report.css");
const REMARKS_SHOWN_MAX: usize = 50;

pub fn page(brokers: &[Measured], reports: &[Report], runs_planned: usize) -> io::Result<String> {
    let names: Vec<_> = brokers.iter().map(|it| it.name.as_str()).collect();
    let title = text(&match names.split_at(1) {
        (only, []) => format!("Transactions on {}", only[0]),
        (first, others) => format!("Transactions: {} against {}", first[0], others.join(", ")),
    });
    let summaries = Summary::all(reports);
    let mut body = verdict(&summaries, reports, runs_planned);
    if !reports.is_empty() {
        body += &figures::sections(&summaries, &names)?;
        body += &tables::results(&summaries);
    }
    body += &tables::settings(&summaries, brokers);
    Ok(format!(
        r#"<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<title>{title}</title>
<style>{STYLE}</style>
<main>
<header><h1>{title}</h1><p>{origin}</p></header>
{body}
</main>
</html>
"#,
        origin = origin(),
    ))
}

fn origin() -> String {
    let time = humantime::format_rfc3339_seconds(SystemTime::now()).to_string();
    let time = time.replace('T', " ").replace('Z', " UTC");
    let cores = std::thread::available_parallelism().map_or(1, usize::from);
    let (system, processor) = (std::env::consts::OS, std::env::consts::ARCH);
    let build = if cfg!(debug_assertions) {
        ", a slow debug build,"
    } else {
        ""
    };
    let version = env!("CARGO_PKG_VERSION");
    format!("Measured by klamm {version}{build} on {system} {processor} with {cores} cores, {time}")
}

fn verdict(summaries: &[Summary<'_>], reports: &[Report], runs_planned: usize) -> String {
    let checked = |it: &Report| it.counts.transactions() + it.counts.warmup_transactions;
    let transactions = number(reports.iter().map(checked).sum::<u64>() as f64);
    let violations = reports.iter().map(|it| it.violations.len()).sum();
    let (word, sentence) = match violations {
        _ if reports.is_empty() => ("NONE", "There is no verdict on atomicity.".to_owned()),
        0 => (
            "PASS",
            format!("Atomicity held: {PASS_MEANS}. Transactions checked: {transactions}."),
        ),
        _ => (
            "FAIL",
            format!(
                "Atomicity did not hold. Violations: {violations}. Transactions checked: {transactions}."
            ),
        ),
    };

    let (flags, mut findings, mut remarks) = (varied(summaries), Vec::new(), Vec::new());
    if reports.len() < runs_planned {
        remarks.push(format!(
            "Only {} of {runs_planned} runs have finished.",
            reports.len()
        ));
    }
    for report in reports {
        let settings = flags
            .iter()
            .map(|(flag, _)| format!(", {flag} {}", report.plan.value_of(flag)));
        let run = format!(
            "{}{}, run {}",
            report.broker,
            settings.collect::<String>(),
            report.repetition
        );
        let shown = report.violations.iter().take(VIOLATIONS_SHOWN_MAX);
        findings
            .extend(shown.map(|it| format!("{run}: {}: {}", output::text(&it.kind), it.detail)));
        remarks.extend(report.remarks().iter().map(|it| format!("{run}: {it}")));
    }
    format!(
        "<section id=\"verdict\" class=\"{word}\"><p><strong>{word}</strong> {sentence}</p>{}{}</section>\n",
        list(&findings, REMARKS_SHOWN_MAX),
        list(&remarks, REMARKS_SHOWN_MAX),
    )
}
