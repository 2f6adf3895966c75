//! What reading the input gives, whichever form it has.

use regex_lite::Regex;

/// Bytes that followed each other on a connection: one frame, or several.
#[derive(Debug, Default, PartialEq)]
pub struct Chunk {
    pub bytes: Vec<u8>,
    /// The API that a tester's heading names for a response.
    pub response_to: Option<String>,
}

#[derive(Debug, PartialEq, thiserror::Error)]
pub enum HexError {
    #[error("there is no hex in the input")]
    Empty,
    #[error("the input is raw bytes, not hex; pipe it through xxd first")]
    Binary,
    #[error("line {line}: {word:?} is not hex")]
    NotHex { line: usize, word: String },
    #[error("line {line}: {word:?} has an odd number of hex digits, and a byte takes two")]
    OddDigits { line: usize, word: String },
    #[error("line {line}: {word} is more than a byte holds")]
    NotAByte { line: usize, word: String },
    #[error(
        "line {line}: its offset does not follow from the {count} bytes before it; is a line missing?"
    )]
    Gap { line: usize, count: usize },
    #[error("the input is over {} MiB", INPUT_MAX_BYTES >> 20)]
    TooLong,
}

pub const INPUT_MAX_BYTES: usize = 16 << 20;

pub(super) fn pattern(pattern: &str) -> Regex {
    Regex::new(pattern).expect("the pattern is a constant")
}

pub(super) fn shortened(word: &str) -> String {
    const SHOWN_MAX: usize = 24;
    let more = word.chars().nth(SHOWN_MAX).map(|_| '…');
    word.chars().take(SHOWN_MAX).chain(more).collect()
}
