//! The regular expressions of settings, which Kafka applies to a whole name. Those of clients are in `re2`.

use regex_lite::{Error, Regex, RegexBuilder};

/// The time that a match takes is linear in the size of the compiled pattern.
const COMPILED_MAX_BYTES: usize = 64 << 10;

pub fn whole_match(pattern: &str) -> Result<Regex, Error> {
    let build = |pattern: &str| {
        let mut builder = RegexBuilder::new(pattern);
        builder.size_limit(COMPILED_MAX_BYTES).build()
    };
    // On its own first, or `a)(b` would pass.
    build(pattern).and_then(|_| build(&format!("^(?:{pattern})$")))
}
