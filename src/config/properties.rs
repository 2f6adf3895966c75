//! Java's properties syntax, in whatever encoding an editor saved it.

use std::borrow::Cow;

use encoding_rs::{UTF_8, UTF_16BE, UTF_16LE, WINDOWS_1252};

/// One `key=value` entry. Neither has white space around it.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Property {
    pub key: String,
    pub value: String,
    /// The line on which the entry starts, from 1.
    pub line: usize,
}

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("line {line}: {problem}")]
pub struct SyntaxError {
    line: usize,
    problem: &'static str,
}

/// The entries in file order. Where a key repeats, the last one counts.
pub fn parse(bytes: &[u8]) -> Result<Vec<Property>, SyntaxError> {
    let text = decode(bytes).replace("\r\n", "\n");
    // Some Windows tools end a file with Ctrl-Z.
    let text = text.trim_end_matches('\x1a');
    let mut lines = text.split(['\n', '\r']).map(trim).zip(1..);
    let mut properties = Vec::new();
    while let Some((first, line)) = lines.next() {
        if first.is_empty() || first.starts_with(['#', '!']) {
            continue;
        }
        let mut entry = first.to_owned();
        while ends_in_lone_backslash(&entry) {
            entry.pop();
            let Some((next, _)) = lines.next() else { break };
            entry.push_str(next);
        }
        let error = |problem| SyntaxError { line, problem };
        if entry.contains('\0') {
            return Err(error("this is not text; save the file as UTF-8"));
        }
        let (key, value) = split(&entry);
        let (key, value) = unescape(key)
            .zip(unescape(value))
            .ok_or_else(|| error(r"\u needs four hex digits after it; write \\ for a backslash"))?;
        properties.push(Property { key, value, line });
    }
    Ok(properties)
}

/// A byte-order mark overrules the encoding chosen here. Kafka reads a file without one as Latin-1.
pub fn decode(bytes: &[u8]) -> Cow<'_, str> {
    let encoding = match bytes {
        [1..=255, 0, ..] => UTF_16LE,
        [0, 1..=255, ..] => UTF_16BE,
        _ if str::from_utf8(bytes).is_ok() => UTF_8,
        _ => WINDOWS_1252,
    };
    encoding.decode(bytes).0
}

/// Byte-order marks and zero-width spaces are as invisible in an editor as white space.
pub(super) fn is_blank(c: char) -> bool {
    c.is_whitespace() || matches!(c, '\u{feff}' | '\u{200b}')
}

fn trim(text: &str) -> &str {
    text.trim_matches(is_blank)
}

fn ends_in_lone_backslash(text: &str) -> bool {
    text.bytes().rev().take_while(|&b| b == b'\\').count() % 2 == 1
}

/// The key ends at the first `=`, `:` or white space that is not escaped.
fn split(entry: &str) -> (&str, &str) {
    let mut escaped = false;
    let end = entry.find(|c| {
        let ends_key = !escaped && (c == '=' || c == ':' || is_blank(c));
        escaped = !escaped && c == '\\';
        ends_key
    });
    let (key, rest) = entry.split_at(end.unwrap_or(entry.len()));
    let rest = trim(rest);
    (key, rest.strip_prefix(['=', ':']).unwrap_or(rest))
}

fn unescape(text: &str) -> Option<String> {
    // UTF-16, because `\u` escapes may pair up as surrogates.
    let mut units = Vec::new();
    let mut chars = text.chars();
    while let Some(mut c) = chars.next() {
        if c == '\\' {
            c = match chars.next() {
                Some('t') => '\t',
                Some('n') => '\n',
                Some('r') => '\r',
                Some('f') => '\x0c',
                Some('u') => {
                    let mut digit = || chars.next()?.to_digit(16);
                    let unit = (0..4).try_fold(0, |unit, _| Some(unit * 16 + digit()?))?;
                    units.push(u16::try_from(unit).ok()?);
                    continue;
                }
                Some(other) => other,
                None => break,
            };
        }
        units.extend_from_slice(c.encode_utf16(&mut [0; 2]));
    }
    Some(trim(&String::from_utf16_lossy(&units)).to_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn entries(bytes: &[u8]) -> Vec<String> {
        let show = |p: Property| format!("{}|{}|{}", p.line, p.key, p.value);
        parse(bytes).unwrap().into_iter().map(show).collect()
    }

    #[test]
    fn reads_every_separator_and_escape() {
        let text = br"# comment \
            ! another
            a=1
            b : 2
            c 3
            d
            e\=f\ g = x=y\t\u00e9\ud83d\ude00\\
            h=one, \
              # two,\
              three";
        let expected = [
            "3|a|1",
            "4|b|2",
            "5|c|3",
            "6|d|",
            "7|e=f g|x=y\té😀\\",
            "8|h|one, # two,three",
        ];
        assert_eq!(entries(text), expected);
    }

    #[test]
    fn every_way_of_saving_gives_the_same_entries() {
        let text = "#\ndir=/é,\\\n  /b\nn=1";
        let utf16 = |text: &str, bytes: fn(u16) -> [u8; 2]| -> Vec<u8> {
            text.encode_utf16().flat_map(bytes).collect()
        };
        let marked = format!("\u{feff}{text}");
        let files = [
            text.into(),
            marked.clone().into(),
            text.replace('\n', "\r\n").into(),
            text.replace('\n', "\r").into(),
            text.replace('\n', " \t\n").into(),
            text.replace('=', "\u{a0}=\u{a0}").into(),
            format!("{text}\r\n\x1a").into(),
            text.chars().map(|c| c as u8).collect(),
            utf16(text, u16::to_le_bytes),
            utf16(text, u16::to_be_bytes),
            utf16(&marked, u16::to_le_bytes),
            utf16(&marked, u16::to_be_bytes),
        ];
        for file in files {
            assert_eq!(entries(&file), ["2|dir|/é,/b", "4|n|1"], "{file:?}");
        }
    }

    #[test]
    fn names_the_line_of_a_bad_escape() {
        let error = parse(b"a=1\nlog.dirs=C:\\users").unwrap_err();
        assert!(error.to_string().starts_with(r"line 2: \u needs"));
    }
}
