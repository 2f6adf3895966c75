//! Reads dumps whose lines begin with an offset: those of xxd, hexdump, od, tcpdump, Wireshark and
//! the CodeCrafters tester.

use super::input::{Chunk, HexError, INPUT_MAX_BYTES, pattern, shortened};

struct Line<'a> {
    number: usize,
    offset: &'a str,
    /// Wireshark indents what the other side of a connection sent.
    indent: usize,
    /// The bytes, and perhaps a column of text after them.
    rest: &'a str,
    /// It follows a `*`, which stands for repeats of the line before.
    ends_repeats: bool,
    response_to: Option<&'a str>,
}

/// `None` if `text` is no dump. Lines around the dump, such as a prompt or a log, are passed over.
pub fn read(text: &str) -> Result<Option<Vec<Chunk>>, HexError> {
    let heading = pattern(r#"Hexdump of received "?(\w*)"#);
    let (mut lines, mut ends_repeats, mut response_to) = (Vec::new(), false, None);
    let mut separator = None;
    for (number, whole) in (1..).zip(text.lines()) {
        if whole.contains("Hexdump of") {
            response_to = heading
                .captures(whole)
                .and_then(|it| Some(it.get(1)?.as_str()));
        }
        ends_repeats |= whole.trim() == "*";
        let line = without_tag(whole);
        let trimmed = line.trim_start();
        let start = trimmed.strip_prefix("0x").unwrap_or(trimmed);
        let (offset, rest) = start.split_at(hex_length(start));
        let is_dump = match lines.first() {
            _ if !(4..=16).contains(&offset.len()) => false,
            None => begins_dump(offset, rest),
            Some(_) if rest.trim().is_empty() => offset.len() >= 6,
            Some(_) => Some(separator_of(rest)) == separator && rest.starts_with([':', ' ', '\t']),
        };
        if is_dump {
            separator.get_or_insert(separator_of(rest));
            lines.push(Line {
                number,
                offset,
                indent: line.len() - trimmed.len(),
                rest: rest
                    .trim_start_matches([' ', '\t', ':'])
                    .trim_start_matches('|')
                    .trim(),
                ends_repeats: std::mem::take(&mut ends_repeats),
                response_to,
            });
        }
    }
    if lines.is_empty() {
        return Ok(None);
    }
    let goes_on = |before: &Line<'_>, line: &Line<'_>| {
        // Where every line is indented, a paste may have lost the indent of the first.
        let is_next =
            before.number == lines[0].number && u64::from_str_radix(line.offset, 16) == Ok(16);
        !is_zero(line.offset) && (before.indent == line.indent || is_next)
    };
    lines
        .chunk_by(goes_on)
        .map(chunk_of)
        .collect::<Result<_, _>>()
        .map(Some)
}

/// Takes off `remote: [tester::#AB1] `.
fn without_tag(mut line: &str) -> &str {
    while let Some(tagged) = line
        .trim_start()
        .trim_start_matches("remote:")
        .trim_start()
        .strip_prefix('[')
        && let Some((_, rest)) = tagged.split_once("] ")
    {
        line = rest;
    }
    line
}

/// What stands between the offset and the bytes, besides blanks.
fn separator_of(rest: &str) -> Option<char> {
    rest.trim_start()
        .chars()
        .next()
        .filter(|it| ":|".contains(*it))
}

fn hex_length(text: &str) -> usize {
    text.bytes().take_while(u8::is_ascii_hexdigit).count()
}

fn is_zero(offset: &str) -> bool {
    offset.bytes().all(|it| it == b'0')
}

/// Whether the digits that begin a line are an offset, and not the first bytes of bare hex.
fn begins_dump(offset: &str, rest: &str) -> bool {
    let pairs = rest
        .split_whitespace()
        .take_while(|it| it.len() == 2 && hex_length(it) == 2);
    let separated = rest.strip_prefix(": ").or(rest.strip_prefix(" | "));
    separated.is_some_and(|it| hex_length(it.trim_start()) >= 2)
        // od and plain hexdump.
        || offset.len() == 7 && is_zero(offset) && rest.starts_with(' ')
        || offset.len() == 6 && is_zero(offset) && pairs.clone().count() >= 8
        || rest.starts_with("  ") && pairs.count() >= if is_zero(offset) { 1 } else { 8 }
}

fn chunk_of(lines: &[Line<'_>]) -> Result<Chunk, HexError> {
    // od counts in octal, which shows in the offset that follows sixteen bytes.
    let is_old_style = lines[0].offset.len() == 7;
    let is_octal = is_old_style
        && lines.get(1).is_some_and(|second| {
            let count = bytes_of(&lines[0], false).len() as u64;
            let offset = u64::from_str_radix(second.offset, 8);
            !second.ends_repeats && offset.is_ok_and(|it| count.abs_diff(it) <= 1 && it > 7)
        });
    let offset_of = |line: &Line<'_>| {
        usize::from_str_radix(line.offset, if is_octal { 8 } else { 16 }).unwrap_or(usize::MAX)
    };
    let (start, mut bytes, mut last_start) = (offset_of(&lines[0]), Vec::new(), 0);
    for line in lines {
        let wanted = offset_of(line).saturating_sub(start);
        if line.ends_repeats && last_start < bytes.len() {
            if wanted > INPUT_MAX_BYTES / 16 {
                return Err(HexError::TooLong);
            }
            let repeated = last_start..bytes.len();
            while bytes.len() < wanted {
                bytes.extend_from_within(repeated.clone());
            }
        }
        if wanted > bytes.len() || wanted <= last_start && !bytes.is_empty() {
            let (line, count) = (line.number, bytes.len());
            return Err(HexError::Gap { line, count });
        }
        // What is too much was text that looks like hex, or the padding of a last word.
        bytes.truncate(wanted);
        last_start = wanted;
        check_groups(line)?;
        bytes.extend(bytes_of(line, is_old_style));
    }
    Ok(Chunk {
        bytes,
        response_to: lines[0].response_to.map(Into::into),
    })
}

/// The part of a line before its column of text, which follows a bar or a wide gap.
fn hex_part<'a>(line: &Line<'a>) -> &'a str {
    const HALF: usize = "00 00 00 00 00 00 00 00".len();
    let rest = line.rest.split('|').next().unwrap_or_default();
    let is_between_halves =
        |at: usize| at == HALF && rest.as_bytes()[2] == b' ' && !rest[at..].starts_with("   ");
    let mut gaps = rest.match_indices("  ").map(|(at, _)| at);
    &rest[..gaps
        .find(|at| !is_between_halves(*at))
        .unwrap_or(rest.len())]
}

/// Where pasting has made one space of many, the text follows the bytes at once.
fn groups<'a>(line: &Line<'a>) -> impl Iterator<Item = &'a str> {
    let words = hex_part(line).split_whitespace();
    let width = words.clone().next().map_or(0, str::len);
    words.take_while(move |it| hex_length(it) == it.len() && it.len() % 2 == 0 && it.len() <= width)
}

/// A word that is no group is a slip, unless it can be the column of text.
fn check_groups(line: &Line<'_>) -> Result<(), HexError> {
    let has_column = hex_part(line).trim_end().len() < line.rest.len();
    match hex_part(line).split_whitespace().nth(groups(line).count()) {
        Some(word) if has_column || word.len() <= 4 && !word.contains('.') => {
            Err(HexError::NotHex {
                line: line.number,
                word: shortened(word),
            })
        }
        _ => Ok(()),
    }
}

/// Without options, od and hexdump print words with their low byte first.
fn bytes_of(line: &Line<'_>, is_low_first: bool) -> Vec<u8> {
    let bytes = |group| {
        let mut bytes = hex::decode(group).unwrap_or_default();
        if is_low_first {
            bytes.reverse();
        }
        bytes
    };
    groups(line).flat_map(bytes).collect()
}
