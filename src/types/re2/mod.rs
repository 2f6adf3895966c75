//! The regular expressions that clients send. Kafka gives them to RE2/J, and matches whole names.
//!
//! No Rust library has that syntax, so it is parsed here and matched by `regex-automata`. A pattern
//! is compiled for the characters and the length that the names can have, which keeps it small.

mod alphabet;
mod classes;
mod parser;
#[cfg(test)]
mod tests;

use regex_automata::hybrid::dfa::{Cache, DFA};
use regex_automata::nfa::thompson::{Compiler, WhichCaptures};
use regex_automata::{Anchored, Input};
use regex_syntax::hir::{Hir, Look};

use self::alphabet::Alphabet;

/// As for any string in Kafka's protocol.
const PATTERN_MAX_BYTES: usize = i16::MAX as usize;
const COMPILED_MAX_BYTES: usize = 2 << 20;
/// The compiler recurses, with 11 KiB of stack for each level in a debug build.
const DEPTH_MAX: usize = 100;

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum PatternError {
    #[error("{fault}, after {position} characters; the syntax is that of RE2/J")]
    Syntax {
        fault: &'static str,
        position: usize,
    },
    #[error("it is longer than {PATTERN_MAX_BYTES} bytes")]
    TooLong,
    #[error("it takes more than {COMPILED_MAX_BYTES} bytes once its repetitions are written out")]
    TooLarge,
    #[error("it is nested more than {DEPTH_MAX} deep")]
    TooDeep,
}

pub struct Pattern {
    automaton: DFA,
    cache: Cache,
}

impl Pattern {
    /// For ASCII names of up to `name_max_bytes`.
    pub fn for_ascii(pattern: &str, name_max_bytes: usize) -> Result<Self, PatternError> {
        Self::new(pattern, Alphabet::new([]), name_max_bytes)
    }

    /// For these names only.
    pub fn for_names<'a>(
        pattern: &str,
        names: impl Iterator<Item = &'a str> + Clone,
    ) -> Result<Self, PatternError> {
        let alphabet = Alphabet::new(names.clone().flat_map(str::chars));
        Self::new(pattern, alphabet, names.map(str::len).max().unwrap_or(0))
    }

    fn new(pattern: &str, alphabet: Alphabet, name_max_bytes: usize) -> Result<Self, PatternError> {
        if pattern.len() > PATTERN_MAX_BYTES {
            return Err(PatternError::TooLong);
        }
        let parsed = parser::parse(pattern, alphabet, name_max_bytes)?;
        let whole = Hir::concat(vec![parsed, Hir::look(Look::End)]);
        let limits = regex_automata::nfa::thompson::Config::new()
            .which_captures(WhichCaptures::None)
            .nfa_size_limit(Some(COMPILED_MAX_BYTES));
        let compiled = Compiler::new().configure(limits).build_from_hir(&whole);
        let automaton = DFA::builder()
            .configure(DFA::config().skip_cache_capacity_check(true))
            .build_from_nfa(compiled.or(Err(PatternError::TooLarge))?)
            .or(Err(PatternError::TooLarge))?;
        let cache = automaton.create_cache();
        Ok(Self { automaton, cache })
    }

    pub fn matches(&mut self, name: &str) -> bool {
        let input = Input::new(name).anchored(Anchored::Yes);
        // A search fails only where it has been configured to give up.
        let found = self.automaton.try_search_fwd(&mut self.cache, &input);
        found.is_ok_and(|it| it.is_some())
    }
}
