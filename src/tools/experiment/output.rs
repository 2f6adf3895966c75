//! Reports as a table, as JSON or as CSV.

use std::io::{self, Write};

use serde::Serialize;
use serde_json::{Value, json};

use super::measure::{Phase, Report};

const VIOLATIONS_SHOWN_MAX: usize = 20;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Format {
    Table,
    Json,
    Csv,
}

/// Prints the newest report, so that a sweep that is cut short leaves what it has measured.
pub fn print_latest(out: &mut impl Write, format: Format, reports: &[Report]) -> io::Result<()> {
    let Some((report, earlier)) = reports.split_last() else {
        return Ok(());
    };
    match format {
        Format::Table if earlier.is_empty() => print_table(out, report),
        Format::Table => writeln!(out).and_then(|()| print_table(out, report)),
        Format::Json => {
            let mut object = json!(report);
            object["verdict"] = verdict(report).into();
            writeln!(out, "{object}")
        }
        Format::Csv => print_csv(out, report, earlier.is_empty()),
    }
}

fn verdict(report: &Report) -> &'static str {
    match report.violations.is_empty() {
        true => "PASS",
        false => "FAIL",
    }
}

fn text(value: &Value) -> String {
    (value.as_str()).map_or_else(|| value.to_string(), str::to_owned)
}

fn fields(object: &impl Serialize) -> Vec<(String, String)> {
    let value = json!(object);
    let entries = value.as_object().into_iter().flatten();
    entries.map(|(name, it)| (name.clone(), text(it))).collect()
}

fn print_csv(out: &mut impl Write, report: &Report, with_header: bool) -> io::Result<()> {
    let totals = json!({
        "committed": report.committed,
        "aborted": report.aborted,
        "in_doubt": report.in_doubt,
        "retries": report.retries,
        "violations": report.violations.len(),
        "verdict": verdict(report),
    });
    for (index, phase) in report.phases.iter().enumerate() {
        let row = [fields(&report.plan), fields(phase), fields(&totals)].concat();
        let (names, values): (Vec<_>, Vec<_>) = row.into_iter().unzip();
        if with_header && index == 0 {
            writeln!(out, "{}", names.join(","))?;
        }
        writeln!(out, "{}", values.join(","))?;
    }
    Ok(())
}

fn print_table(out: &mut impl Write, report: &Report) -> io::Result<()> {
    let settings = fields(&report.plan).into_iter();
    let settings: Vec<_> = settings.map(|(name, it)| format!("{name}={it}")).collect();
    for line in settings.chunks(5) {
        writeln!(out, "{}", line.join(" ").replace('_', "-"))?;
    }
    writeln!(out)?;

    let titles = "phase,count,per s,records/s,MB/s,p50 ms,p90 ms,p99 ms,max ms".split(',');
    let mut rows = vec![titles.map(str::to_owned).collect()];
    rows.extend(report.phases.iter().map(|it| {
        let mut row = vec![text(&json!(it.phase)), it.count.to_string()];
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

    writeln!(
        out,
        "\n{} committed, {} aborted, {} in doubt; {} retries",
        report.committed, report.aborted, report.in_doubt, report.retries
    )?;
    for (failure, count) in &report.failures {
        writeln!(out, "{count} cut short because {failure}")?;
    }
    match report.violations.len() {
        0 => writeln!(
            out,
            "PASS: every transaction is all or nothing, in order, and there once"
        ),
        count => {
            writeln!(out, "FAIL: violations found: {count}")?;
            let mut shown = report.violations.iter().take(VIOLATIONS_SHOWN_MAX);
            shown.try_for_each(|it| writeln!(out, "  {}: {}", text(&json!(it.kind)), it.detail))
        }
    }
}

/// One row for each run, led by the settings that differ between them.
pub fn print_comparison(out: &mut impl Write, reports: &[Report]) -> io::Result<()> {
    let plans: Vec<_> = reports.iter().map(|it| fields(&it.plan)).collect();
    let varies = |column: &usize| plans.iter().any(|it| it[*column] != plans[0][*column]);
    let columns: Vec<_> = (0..plans[0].len()).filter(varies).collect();
    let varied = columns.iter().map(|it| plans[0][*it].0.replace('_', "-"));
    let titles = "transactions/s,records/s,p50 ms,p99 ms,verdict".split(',');
    let mut rows = vec![varied.chain(titles.map(str::to_owned)).collect()];
    for (report, plan) in reports.iter().zip(&plans) {
        let mut row: Vec<_> = columns.iter().map(|it| plan[*it].1.clone()).collect();
        for it in (report.phases.iter()).filter(|it| it.phase == Phase::Transaction) {
            row.extend([it.per_second, it.records_per_second].map(|rate| format!("{rate:.0}")));
            row.extend([it.p50_ms, it.p99_ms].map(|ms| format!("{ms:.2}")));
        }
        row.push(verdict(report).into());
        rows.push(row);
    }
    writeln!(out)?;
    print_aligned(out, &rows)
}

fn print_aligned(out: &mut impl Write, rows: &[Vec<String>]) -> io::Result<()> {
    for row in rows {
        for (column, cell) in row.iter().enumerate() {
            let cells = rows.iter().filter_map(|row| row.get(column));
            let width = cells.map(String::len).max().unwrap_or_default();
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
    let _ = writeln!(io::stderr(), "{}", crate::events::escape(text));
}
