//! The report's figures and settings, as tables.

use super::html::{number, table, text};
use crate::tools::experiment::brokers::Measured;
use crate::tools::experiment::measure::{Counts, Phase};
use crate::tools::experiment::output::{self, verdict};
use crate::tools::experiment::summary::{Figure, Summary, values_by_flag, varied};

const HEADLINES: [(&str, Phase, Figure); 5] = [
    ("transactions/s", Phase::Transaction, |it| it.per_second),
    ("p50 ms", Phase::Transaction, |it| it.p50_ms),
    ("p99 ms", Phase::Transaction, |it| it.p99_ms),
    ("visible p50 ms", Phase::Visible, |it| it.p50_ms),
    ("visible p99 ms", Phase::Visible, |it| it.p99_ms),
];
const OF_PHASE: [(&str, Figure); 7] = [
    ("count", |it| it.count as f64),
    ("per s", |it| it.per_second),
    ("mean ms", |it| it.mean_ms),
    ("p50 ms", |it| it.p50_ms),
    ("p90 ms", |it| it.p90_ms),
    ("p99 ms", |it| it.p99_ms),
    ("max ms", |it| it.max_ms),
];

fn cell(summary: &Summary<'_>, phase: Phase, figure: Figure) -> String {
    match summary.spread(phase, figure) {
        None => "–".to_owned(),
        Some(it) if summary.runs.len() == 1 => number(it.median),
        Some(it) => format!(
            "{} <small>{}–{}</small>",
            number(it.median),
            number(it.min),
            number(it.max)
        ),
    }
}

pub fn results(summaries: &[Summary<'_>]) -> String {
    let flags: Vec<_> = varied(summaries)
        .into_iter()
        .map(|(flag, _)| flag)
        .collect();
    let titles = [
        &flags[..],
        &["broker", "verdict"],
        &HEADLINES.map(|it| it.0),
    ]
    .concat();
    let (mut rows, mut details) = (Vec::new(), String::new());
    for summary in summaries {
        let mut row: Vec<_> = flags
            .iter()
            .map(|it| text(&summary.plan.value_of(it)))
            .collect();
        let word = verdict(summary.violations());
        row.extend([
            text(summary.broker),
            format!("<b class=\"{word}\">{word}</b>"),
        ]);
        row.extend(HEADLINES.map(|(_, phase, figure)| cell(summary, phase, figure)));
        rows.push(row);
        let settings = flags
            .iter()
            .map(|it| format!(", {it} {}", summary.plan.value_of(it)));
        details += &every_phase(
            summary,
            &format!("{}{}", summary.broker, settings.collect::<String>()),
        );
    }
    let about = match summaries[0].runs.len() {
        1 => "One run each, so the spread is unknown. <code>--repeat</code> shows it.".to_owned(),
        runs => format!("The median of {runs} runs, and below it the lowest and the highest."),
    };
    let table = table("Results", &titles, flags.len() + 2, &rows);
    format!(
        "<section id=\"results\"><h2>Results</h2><p>{about}</p>{table}<h3>Every phase</h3>{details}</section>\n"
    )
}

fn every_phase(summary: &Summary<'_>, name: &str) -> String {
    let row = |phase| {
        let figures = OF_PHASE.map(|(_, figure)| cell(summary, phase, figure));
        [output::text(&phase)].into_iter().chain(figures).collect()
    };
    let rows: Vec<_> = summary.phases().into_iter().map(row).collect();
    let total = |count: fn(&Counts) -> u64| {
        number(summary.runs.iter().map(|it| count(&it.counts)).sum::<u64>() as f64)
    };
    format!(
        "<details><summary>{}</summary><p>In all: {} committed, {} aborted, {} in doubt; {} retries.</p>{}</details>\n",
        text(name),
        total(|it| it.committed),
        total(|it| it.aborted),
        total(|it| it.in_doubt),
        total(|it| it.retries),
        table(
            name,
            &[&["phase"][..], &OF_PHASE.map(|it| it.0)].concat(),
            1,
            &rows
        ),
    )
}

pub fn settings(summaries: &[Summary<'_>], brokers: &[Measured]) -> String {
    let mut load: Vec<_> = (values_by_flag(summaries).into_iter())
        .map(|(flag, values)| (format!("--{flag}"), values.join(",")))
        .collect();
    load.extend(
        summaries
            .first()
            .map(|it| ("--repeat".into(), it.runs.len().to_string())),
    );
    let cards: String = brokers.iter().map(broker).collect();
    format!(
        "<section id=\"settings\"><h2>Settings</h2><p>Every run had new topics. A broker's settings are those that it \
         reported as changed from its defaults, and whether it syncs.</p><div class=\"cards\">\
         <article><h3>The load</h3>{}</article>{cards}</div></section>\n",
        pairs(load)
    )
}

fn broker(broker: &Measured) -> String {
    let description = broker.description.borrow();
    let mut about = match broker.is_temporary() {
        true => "A temporary Klamm on the client's machine".to_owned(),
        false => format!("At {}", broker.addresses.join(", ")),
    };
    if let Some(id) = &description.cluster_id {
        about += &format!(". Cluster id: {id}. Brokers: {}", description.brokers);
    }
    if let Some(problem) = &description.problem {
        about += &format!(". Its settings could not be read: {problem}");
    }
    let settings = (description.settings.iter()).map(|(key, value)| {
        (
            key.to_string(),
            value.as_deref().unwrap_or("(hidden)").to_owned(),
        )
    });
    format!(
        "<article><h3>{}</h3><p>{}.</p>{}</article>",
        text(&broker.name),
        text(&about),
        pairs(settings)
    )
}

fn pairs(all: impl IntoIterator<Item = (String, String)>) -> String {
    let pair = |(key, value): (String, String)| {
        format!(
            "<div><dt>{}</dt><dd>{}</dd></div>",
            text(&key),
            text(&value)
        )
    };
    format!("<dl>{}</dl>", all.into_iter().map(pair).collect::<String>())
}
