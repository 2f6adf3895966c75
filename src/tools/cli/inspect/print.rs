//! All output passes through here, so that users' text can never steer a terminal.

use std::io::{ErrorKind, Write};
use std::time::{Duration, SystemTime};

use crate::events::escape;
use crate::inspect::views::Unreachable;

pub fn lines(lines: impl IntoIterator<Item = impl AsRef<str>>) {
    let mut out = std::io::stdout().lock();
    for line in lines {
        match writeln!(out, "{}", escape(line)) {
            Ok(()) => {}
            // The reader has had enough, as `head` does.
            Err(error) if error.kind() == ErrorKind::BrokenPipe => std::process::exit(0),
            Err(error) => {
                eprintln!("klamm: cannot write the output: {error}");
                std::process::exit(1);
            }
        }
    }
}

pub fn absence(it: &Unreachable) -> String {
    format!("node {} cannot be reached: {}", it.node, it.cause)
}

/// On standard error, where the output has no place for it.
pub fn warn_of(absent: &[Unreachable]) {
    (absent.iter()).for_each(|it| eprintln!("klamm: {}", escape(absence(it))));
}

pub fn json(text: serde_json::Result<String>) {
    lines(text.expect("a view is plain data").lines());
}

/// Aligned lines. `header` names the columns, with `|` between them.
pub fn table(header: &str, rows: impl IntoIterator<Item = Vec<String>>) -> Vec<String> {
    let header = header.split('|').map(Into::into).collect();
    let escaped = |row: Vec<String>| row.iter().map(escape).collect();
    let rows: Vec<Vec<String>> = std::iter::once(header).chain(rows).map(escaped).collect();
    let width = |column: usize| {
        rows.iter()
            .filter_map(|row| Some(row.get(column)?.chars().count()))
            .max()
    };
    let widths: Vec<_> = (0..rows[0].len()).filter_map(width).collect();
    let align = |row: &Vec<String>| {
        let padding = |cell: &String, width| " ".repeat(width + 2 - cell.chars().count());
        let cells = row
            .iter()
            .zip(&widths)
            .map(|(cell, width)| cell.clone() + &padding(cell, width));
        cells.collect::<String>().trim_end().to_owned()
    };
    rows.iter().map(align).collect()
}

pub fn or_dash(value: Option<impl ToString>) -> String {
    value.map_or("-".into(), |it| it.to_string())
}

/// The first few names.
pub fn list(names: &[String]) -> String {
    const SHOWN_MAX: usize = 6;
    match names.split_at_checked(SHOWN_MAX) {
        Some((shown, rest @ [_, ..])) => format!("{} and {} more", shown.join(", "), rest.len()),
        _ if names.is_empty() => "-".into(),
        _ => names.join(", "),
    }
}

pub fn duration(ms: f64) -> String {
    match ms {
        ..10.0 => format!("{ms:.2} ms"),
        ..1000.0 => format!("{ms:.0} ms"),
        ..120_000.0 => format!("{:.1} s", ms / 1000.0),
        _ => humantime::format_duration(Duration::from_secs(ms as u64 / 1000)).to_string(),
    }
}

pub fn whole_duration(ms: i64) -> String {
    match ms {
        ..1000 => format!("{ms} ms"),
        _ => duration(ms as f64),
    }
}

/// In UTC, as the log has it.
pub fn date_and_time(epoch_ms: i64) -> String {
    const LAST_MS: i64 = 253_402_300_799_999;
    let time = SystemTime::UNIX_EPOCH + Duration::from_millis(epoch_ms.clamp(0, LAST_MS) as u64);
    humantime::format_rfc3339_millis(time).to_string()
}

pub fn time_of_day(epoch_ms: i64) -> String {
    let text = date_and_time(epoch_ms);
    text["2000-01-01T".len()..text.len() - 1].into()
}
