//! Judges a history file, and prints each violation with the lines that show it.

use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use serde_json::json;

use crate::events::escape;
use crate::history::{FileError, Kind, Verdict, Violation, check_lines};

/// Of each kind. One fault tends to show many times over.
const SHOWN_MAX: usize = 5;

#[derive(clap::Args)]
pub struct Arguments {
    /// A history with one JSON object a line, or - for standard input
    file: PathBuf,

    /// Prints one JSON object, with up to 1,000 violations of each kind
    #[arg(long)]
    json: bool,
}

#[derive(Debug, thiserror::Error)]
enum CheckError {
    #[error(transparent)]
    Io(#[from] io::Error),
    #[error(transparent)]
    File(#[from] FileError),
}

/// Status 1 says that there is a violation, and 2 that there is no verdict.
pub fn run(arguments: &Arguments) -> ExitCode {
    match check(arguments) {
        Ok(verdict) => ExitCode::from(u8::from(!verdict.violations.is_empty())),
        Err(problem) => {
            let file = arguments.file.display();
            eprintln!("klamm: {}", escape(format!("{file}: {problem}")));
            ExitCode::from(2)
        }
    }
}

fn check(arguments: &Arguments) -> Result<Verdict, CheckError> {
    let bytes = read(&arguments.file)?;
    // A byte order mark may name UTF-16.
    let (text, _, is_undecodable) = encoding_rs::UTF_8.decode(&bytes);
    if is_undecodable {
        return Err(FileError::undecodable(&text).into());
    }
    let verdict = check_lines(&text)?;
    let lines: Vec<_> = text.lines().collect();
    let output = match arguments.json {
        true => vec![as_json(&verdict, lines.len())],
        false => as_text(&verdict, &lines),
    };
    let output: String = output.iter().map(|it| escape(it) + "\n").collect();
    super::print(output.as_bytes())?;
    Ok(verdict)
}

fn read(file: &Path) -> io::Result<Vec<u8>> {
    if file != Path::new("-") {
        return std::fs::read(file);
    }
    let mut bytes = Vec::new();
    io::stdin().read_to_end(&mut bytes)?;
    Ok(bytes)
}

fn as_json(verdict: &Verdict, lines: usize) -> String {
    let one = |it: &Violation| json!({"kind": it.kind, "detail": it.detail, "lines": it.lines});
    let object = json!({
        "verdict": if verdict.violations.is_empty() { "PASS" } else { "FAIL" },
        "lines": lines,
        "counts": verdict.counts,
        "violations": Vec::from_iter(verdict.violations.iter().map(one)),
    });
    object.to_string()
}

fn as_text(verdict: &Verdict, lines: &[&str]) -> Vec<String> {
    let (mut output, width) = (Vec::new(), lines.len().to_string().len());
    let kinds = verdict
        .violations
        .chunk_by(|one, next| one.kind == next.kind);
    for violation in kinds.flat_map(|all| all.iter().take(SHOWN_MAX)) {
        output.push(format!("{}: {}", violation.kind.name(), violation.detail));
        for number in &violation.lines {
            let line = lines[number.get() as usize - 1].trim();
            output.push(format!("  {number:>width$}  {line}"));
        }
        output.push(String::new());
    }
    let count = |(kind, count): (&Kind, _)| format!("{count} {}", kind.name());
    let counts: Vec<_> = verdict.counts.iter().map(count).collect();
    output.push(match counts.is_empty() {
        true => format!("PASS: no violation in {} lines", lines.len()),
        false => format!("FAIL: {}", counts.join(", ")),
    });
    output
}
