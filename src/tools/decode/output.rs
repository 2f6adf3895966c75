//! Prints a frame's fields, as a table or as JSON.

use std::io::{self, Write};

use bytes::Bytes;
use serde_json::json;

use super::choice::Choice;
use super::frame::Direction;
use super::walk::{Break, Name, Row, counted, path_of};
use crate::events::escape;

/// Of one field.
const SHOWN_MAX_BYTES: usize = 8;

pub struct Output<'a, W> {
    out: &'a mut W,
    is_json: bool,
}

impl<'a, W: Write> Output<'a, W> {
    pub fn new(out: &'a mut W, is_json: bool) -> Self {
        Self { out, is_json }
    }

    /// Returns where and how the frame breaks, if it does.
    pub fn frame(
        &mut self,
        number: usize,
        bytes: &Bytes,
        choice: &Choice,
    ) -> io::Result<Option<String>> {
        let (outcome, reading) = (&choice.outcome, choice.outcome.reading);
        let direction = match reading.direction {
            Direction::Request => "request",
            Direction::Response { .. } => "response",
        };
        let size_bytes = reading.limit - reading.start;
        if self.is_json {
            let (api, version) = outcome
                .api
                .map(|(key, version)| (key.name(), version))
                .unzip();
            let heading = json!({
                "frame": number, "api": api, "version": version, "direction": direction,
                "size_bytes": size_bytes, "notes": choice.notes,
            });
            self.line(&heading.to_string())?;
        } else {
            let what = outcome
                .api
                .map_or("Unknown frame".into(), |(key, version)| {
                    format!("{key} v{version} {direction}")
                });
            let bare = if reading.has_size {
                ""
            } else {
                ", without its size"
            };
            if number > 1 {
                self.line("")?;
            }
            self.line(&format!("{what}, {}{bare}", counted(size_bytes, "byte")))?;
            self.line(&columns("OFFSET   HEX", "BYTES", "FIELD", "TYPE", "VALUE"))?;
        }
        let mut written = Ok(());
        let mut print = |row: Row<'_>| {
            if written.is_ok() {
                written = self.row(number, &row);
            }
        };
        reading.walk(bytes, Some(&mut print));
        written?;

        let problems = choice.size_problem.iter().chain(&outcome.problem);
        for problem in problems.clone() {
            self.problem(number, &bytes[problem.offset..reading.limit], problem)?;
        }
        if !self.is_json {
            choice.notes.iter().try_for_each(|note| self.line(note))?;
        }
        Ok(problems
            .map(placed)
            .reduce(|first, second| format!("{first}; and {second}")))
    }

    fn row(&mut self, number: usize, row: &Row<'_>) -> io::Result<()> {
        if self.is_json {
            let field = json!({
                "frame": number, "offset": row.offset, "field": path_of(row.path), "type": row.kind,
                "hex": hex::encode(row.bytes), "value": row.value,
            });
            return match row.bytes.is_empty() {
                true => Ok(()),
                false => self.line(&field.to_string()),
            };
        }
        let offset = row.offset.filter(|_| !row.bytes.is_empty());
        let (parents, name): (_, &[Name]) = row.path.split_at(row.path.len() - 1);
        let name = "  ".repeat(parents.len()) + &path_of(name);
        let offset = offset.map(offsets).unwrap_or_default();
        self.line(&columns(
            &offset,
            &first_bytes(row.bytes),
            &name,
            row.kind,
            row.value,
        ))
    }

    fn problem(&mut self, number: usize, rest: &[u8], problem: &Break) -> io::Result<()> {
        let Break {
            offset,
            path,
            cause,
        } = problem;
        self.line(&match self.is_json {
            true => json!({ "frame": number, "offset": offset, "field": path, "error": cause })
                .to_string(),
            false => {
                let within = if path.is_empty() {
                    String::new()
                } else {
                    format!(" in {path}")
                };
                let words = format!("✗ BROKEN{within}: {cause}");
                columns(&offsets(*offset), &first_bytes(rest), &words, "", "")
            }
        })
    }

    fn line(&mut self, line: &str) -> io::Result<()> {
        writeln!(self.out, "{}", escape(line.trim_end()))
    }
}

fn placed(
    Break {
        offset,
        path,
        cause,
    }: &Break,
) -> String {
    match path.is_empty() {
        true => format!("at offset {offset} (0x{offset:x}): {cause}"),
        false => format!("at offset {offset} (0x{offset:x}), in {path}: {cause}"),
    }
}

/// In hex too, as dumps count.
fn offsets(offset: usize) -> String {
    format!("{offset:6}  {offset:04x}")
}

fn first_bytes(bytes: &[u8]) -> String {
    let shown = bytes
        .iter()
        .take(SHOWN_MAX_BYTES)
        .map(|it| format!("{it:02x}"));
    Vec::from_iter(shown).join(" ")
        + if bytes.len() > SHOWN_MAX_BYTES {
            "…"
        } else {
            ""
        }
}

/// The widths are fixed, so that a frame of any size is printed as it is read.
fn columns(offset: &str, bytes: &str, field: &str, kind: &str, value: &str) -> String {
    format!("{offset:12}  {bytes:24}  {field:36} {kind:15} {value}")
}
