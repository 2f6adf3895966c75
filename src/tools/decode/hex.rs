//! Finds the bytes in what people paste: bare hex, literals from programs, and dumps with offsets.

use super::dump;
use super::input::{Chunk, HexError, INPUT_MAX_BYTES, pattern, shortened};

pub fn parse(input: &[u8]) -> Result<Vec<Chunk>, HexError> {
    if input.len() > INPUT_MAX_BYTES {
        return Err(HexError::TooLong);
    }
    // A byte order mark may name UTF-16.
    let (text, ..) = encoding_rs::UTF_8.decode(input);
    if text.contains('\0') {
        return Err(HexError::Binary);
    }
    let text = text.replace("\r\n", "\n").replace('\r', "\n");
    let text = text.replace('\u{a0}', " ");
    let text = match text.contains('\x1b') {
        true => pattern(r"\x1b\[[0-9;]*m")
            .replace_all(&text, "")
            .into_owned(),
        false => text,
    };
    let mut chunks = match dump::read(&text)? {
        Some(chunks) => chunks,
        None => vec![Chunk {
            bytes: without_offsets(text.trim())?,
            response_to: None,
        }],
    };
    chunks.retain(|it| !it.bytes.is_empty());
    match chunks.is_empty() {
        true => Err(HexError::Empty),
        false => Ok(chunks),
    }
}

fn without_offsets(text: &str) -> Result<Vec<u8>, HexError> {
    let unquoted = |quote| {
        text.strip_prefix('b')?
            .strip_prefix(quote)?
            .strip_suffix(quote)
    };
    if let Some(literal) = unquoted('\'').or_else(|| unquoted('"')) {
        return from_literal(literal);
    }
    // Of a declaration in C, as Wireshark exports it, only the list counts.
    let is_declaration = |line: &str| line.contains('=') && line.contains('{');
    let mut words = Vec::new();
    for (number, line) in (1..).zip(text.lines()) {
        let code = ["//", "/*", "#"]
            .iter()
            .fold(line, |it, start| it.split(start).next().unwrap_or(it));
        let code = match is_declaration(code) {
            true => code.split_once('{').map_or(code, |it| it.1),
            false => code,
        };
        let split = code.split(|it: char| it.is_whitespace() || ",:;-\\\"'`[]{}()".contains(it));
        words.extend(split.filter(|it| !it.is_empty()).map(|it| (number, it)));
    }
    // As Rust, Go and Python print a list of bytes.
    let is_decimal = text.starts_with('[')
        && words
            .iter()
            .all(|(_, it)| it.len() <= 3 && it.bytes().all(|it| it.is_ascii_digit()))
        && words.iter().any(|(_, it)| it.len() != 2);
    match is_decimal {
        true => words.into_iter().map(from_decimal).collect(),
        false => from_hex(&words, text.starts_with('[')),
    }
}

fn from_decimal((line, word): (usize, &str)) -> Result<u8, HexError> {
    let word = word.to_owned();
    word.parse().map_err(|_| HexError::NotAByte { line, word })
}

/// A line may end in the middle of a byte, as where a terminal has wrapped it.
fn from_hex(words: &[(usize, &str)], is_list: bool) -> Result<Vec<u8>, HexError> {
    let mut digits = String::new();
    for (index, (line, word)) in words.iter().copied().enumerate() {
        let prefixes = ["0x", "0X", "x"];
        let prefixed = prefixes.iter().find_map(|it| word.strip_prefix(it));
        let bare = prefixed.unwrap_or(word);
        let stray = bare.find(|it: char| !it.is_ascii_hexdigit());
        if bare.is_empty() || stray.is_some() {
            // Of a long word, the part that shows what is wrong.
            let word = shortened(
                stray
                    .filter(|it| *it > 16)
                    .map_or(word, |it| &bare[it - 8..]),
            );
            return Err(HexError::NotHex { line, word });
        }
        if bare.len() == 1 && (is_list || prefixed.is_some()) {
            digits.push('0');
        }
        digits.push_str(bare);
        let is_wrapped = words.get(index + 1).is_some_and(|next| next.0 > line);
        if digits.len() % 2 == 1 && !is_wrapped {
            let word = shortened(word);
            return Err(HexError::OddDigits { line, word });
        }
    }
    Ok(::hex::decode(digits).expect("they are pairs of hex digits"))
}

/// The inside of `b'\x00\x04test'`, as Python and Rust print bytes.
fn from_literal(literal: &str) -> Result<Vec<u8>, HexError> {
    let (mut bytes, mut rest) = (Vec::new(), literal.as_bytes());
    loop {
        let (byte, length) = match rest {
            [] => return Ok(bytes),
            [b'\\', b'x', digits @ ..] => match digits.get(..2).map(::hex::decode) {
                Some(Ok(byte)) => (byte[0], 4),
                _ => {
                    let word = String::from_utf8_lossy(&rest[..rest.len().min(4)]).into();
                    return Err(HexError::NotHex { line: 1, word });
                }
            },
            [b'\\', b'n', ..] => (b'\n', 2),
            [b'\\', b'r', ..] => (b'\r', 2),
            [b'\\', b't', ..] => (b'\t', 2),
            [b'\\', b'0', ..] => (0, 2),
            [b'\\', escaped, ..] => (*escaped, 2),
            [byte, ..] => (*byte, 1),
        };
        bytes.push(byte);
        rest = &rest[length..];
    }
}
