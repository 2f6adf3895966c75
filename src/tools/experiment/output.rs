//! Reports as a table, as JSON or as CSV.

use std::io::{self, Write};

use serde::Serialize;
use serde_json::{Value, json};

use super::measure::{Phase, Report};
use super::summary::{Figure, Summary, varied};
use crate::events::escape;

pub const VIOLATIONS_SHOWN_MAX: usize = 20;
pub const PASS_MEANS: &str = "every transaction is all or nothing, in order, and there once";

/// Columns that are added go after `verdict`, so that those of a plan and of a phase keep their places.
const LEADING_PLAN_COLUMNS: usize = 10;
const LEADING_PHASE_COLUMNS: usize = 9;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Format {
    /// With each run's broker, if there are several.
    Table {
        names_brokers: bool,
    },
    /// With the spread so far, if runs are repeated.
    Json {
        has_spread: bool,
    },
    Csv,
}

/// Prints the newest report, so that a sweep that is cut short leaves what it has measured.
pub fn print_latest(out: &mut impl Write, format: Format, reports: &[Report]) -> io::Result<()> {
    let Some((report, earlier)) = reports.split_last() else {
        return Ok(());
    };
    match format {
        Format::Table { names_brokers } => {
            if !earlier.is_empty() {
                writeln!(out)?;
            }
            if names_brokers {
                writeln!(out, "broker={}", escape(&report.broker))?;
            }
            print_table(out, report)
        }
        Format::Json { has_spread } => {
            let mut object = json!(report);
            object["verdict"] = verdict(report.violations.len()).into();
            if has_spread {
                object["spread"] = spread_of(&Summary::of(report, reports));
            }
            writeln!(out, "{}", escape(object.to_string()))
        }
        Format::Csv => print_csv(out, report, earlier.is_empty()),
    }
}

pub fn verdict(violations: usize) -> &'static str {
    match violations {
        0 => "PASS",
        _ => "FAIL",
    }
}

fn spread_of(summary: &Summary<'_>) -> Value {
    let of_phase = |phase| {
        let spread = |figure| summary.spread(phase, figure);
        let figures = json!({
            "per_second": spread(|it| it.per_second),
            "p50_ms": spread(|it| it.p50_ms),
            "p99_ms": spread(|it| it.p99_ms),
        });
        (text(&phase), figures)
    };
    summary.phases().into_iter().map(of_phase).collect()
}

/// As in JSON, but without quotes, and empty for null.
pub fn text(value: &impl Serialize) -> String {
    match json!(value) {
        Value::Null => String::new(),
        Value::String(text) => text,
        other => other.to_string(),
    }
}

fn fields(object: &impl Serialize) -> Vec<(String, String)> {
    let value = json!(object);
    let entries = value.as_object().into_iter().flatten();
    entries.map(|(name, it)| (name.clone(), text(it))).collect()
}

fn print_csv(out: &mut impl Write, report: &Report, with_header: bool) -> io::Result<()> {
    let counts = &report.counts;
    let totals = fields(&json!({
        "committed": counts.committed,
        "aborted": counts.aborted,
        "in_doubt": counts.in_doubt,
        "retries": counts.retries,
        "violations": report.violations.len(),
        "verdict": verdict(report.violations.len()),
        "broker": csv_cell(&report.broker),
        "repetition": report.repetition,
        "unsent": counts.unsent,
    }));
    let plan = fields(&report.plan);
    let plan = plan.split_at(LEADING_PLAN_COLUMNS);
    for (index, phase) in report.phases.iter().enumerate() {
        let phase = fields(phase);
        let phase = phase.split_at(LEADING_PHASE_COLUMNS);
        let row = [plan.0, phase.0, &totals, plan.1, phase.1].concat();
        let (names, values): (Vec<_>, Vec<_>) = row.into_iter().unzip();
        if with_header && index == 0 {
            writeln!(out, "{}", names.join(","))?;
        }
        writeln!(out, "{}", values.join(","))?;
    }
    Ok(())
}

/// An apostrophe keeps a spreadsheet from taking the text for a formula.
fn csv_cell(text: &str) -> String {
    let guard = if text.starts_with(['=', '+', '-', '@']) {
        "'"
    } else {
        ""
    };
    let text = format!("{guard}{}", escape(text));
    match text.contains([',', '"']) {
        true => format!("\"{}\"", text.replace('"', "\"\"")),
        false => text,
    }
}

fn print_table(out: &mut impl Write, report: &Report) -> io::Result<()> {
    let settings = report.plan.settings().into_iter();
    let settings: Vec<_> = settings
        .map(|it| format!("{}={}", it.flag, it.value))
        .collect();
    for line in settings.chunks(5) {
        writeln!(out, "{}", line.join(" "))?;
    }
    writeln!(out)?;

    let titles = "phase,count,per s,records/s,MB/s,p50 ms,p90 ms,p99 ms,max ms".split(',');
    let mut rows = vec![titles.map(str::to_owned).collect()];
    rows.extend(report.phases.iter().map(|it| {
        let mut row = vec![text(&it.phase), it.count.to_string()];
        row.push(format!("{:.0}", it.per_second));
        row.extend(match it.records_per_second > 0.0 {
            true => [
                format!("{:.0}", it.records_per_second),
                format!("{:.2}", it.megabytes_per_second),
            ],
            false => ["-".into(), "-".into()],
        });
        row.extend([it.p50_ms, it.p90_ms, it.p99_ms, it.max_ms].map(|ms| format!("{ms:.2}")));
        row
    }));
    print_aligned(out, &rows)?;

    let counts = &report.counts;
    writeln!(
        out,
        "\n{} committed, {} aborted, {} in doubt; {} retries",
        counts.committed, counts.aborted, counts.in_doubt, counts.retries
    )?;
    for remark in report.remarks() {
        writeln!(out, "{remark}")?;
    }
    match report.violations.len() {
        0 => writeln!(out, "PASS: {PASS_MEANS}"),
        count => {
            writeln!(out, "FAIL: violations found: {count}")?;
            let mut shown = report.violations.iter().take(VIOLATIONS_SHOWN_MAX);
            shown.try_for_each(|it| writeln!(out, "  {}: {}", text(&it.kind), it.detail))
        }
    }
}

/// One row for each plan on each broker, led by the settings that differ between them.
pub fn print_comparison(out: &mut impl Write, reports: &[Report]) -> io::Result<()> {
    const FIGURES: [(&str, Phase, Figure, usize); 5] = [
        ("transactions/s", Phase::Transaction, |it| it.per_second, 0),
        (
            "records/s",
            Phase::Transaction,
            |it| it.records_per_second,
            0,
        ),
        ("p50 ms", Phase::Transaction, |it| it.p50_ms, 2),
        ("p99 ms", Phase::Transaction, |it| it.p99_ms, 2),
        ("visible p50 ms", Phase::Visible, |it| it.p50_ms, 2),
    ];
    let summaries = Summary::all(reports);
    let flags: Vec<_> = varied(&summaries)
        .into_iter()
        .map(|(flag, _)| flag)
        .collect();
    let names_brokers = reports.iter().any(|it| it.broker != reports[0].broker);
    let titles = (flags
        .iter()
        .copied()
        .chain(names_brokers.then_some("broker")))
    .chain(FIGURES.map(|(title, ..)| title))
    .chain(["verdict"]);
    let mut rows = vec![titles.map(str::to_owned).collect()];
    for summary in &summaries {
        let mut row: Vec<_> = flags.iter().map(|it| summary.plan.value_of(it)).collect();
        row.extend(names_brokers.then(|| escape(summary.broker)));
        row.extend(FIGURES.map(
            |(_, phase, figure, places)| match summary.spread(phase, figure) {
                None => "-".to_owned(),
                Some(it) if summary.runs.len() == 1 => format!("{:.places$}", it.median),
                Some(it) => format!(
                    "{:.places$} ({:.places$}-{:.places$})",
                    it.median, it.min, it.max
                ),
            },
        ));
        row.push(verdict(summary.violations()).into());
        rows.push(row);
    }
    writeln!(out)?;
    if let runs @ 2.. = summaries[0].runs.len() {
        writeln!(out, "The median of {runs} runs (lowest-highest):")?;
    }
    print_aligned(out, &rows)
}

fn print_aligned(out: &mut impl Write, rows: &[Vec<String>]) -> io::Result<()> {
    let width = |column: usize| rows.iter().map(|row| row[column].chars().count()).max();
    let widths: Vec<_> = (0..rows[0].len()).filter_map(width).collect();
    for row in rows {
        for (column, (cell, &width)) in row.iter().zip(&widths).enumerate() {
            match column {
                0 => write!(out, "{cell:<width$}")?,
                _ => write!(out, "  {cell:>width$}")?,
            }
        }
        writeln!(out)?;
    }
    Ok(())
}

pub fn pass_on_warning(line: &serde_json::Value) {
    if line["level"] == "WARN" || line["level"] == "ERROR" {
        note(line["message"].as_str().unwrap_or_default());
    }
}

/// Standard output is for results alone.
pub fn note(text: &str) {
    let _ = writeln!(io::stderr(), "{}", escape(text));
}
