//! RE2/J's syntax of groups, flags, alternatives and repetitions.
//!
//! Only whether a name matches is asked, so captures and greed are checked and then dropped.

use std::collections::BTreeSet;
use std::mem;

use regex_syntax::hir::{Class, ClassUnicode, Hir, Look, Repetition};

use super::alphabet::{Alphabet, class_of};
use super::classes::Scanner;
use super::{COMPILED_MAX_BYTES, DEPTH_MAX, PatternError};

const REPEAT_MAX: u32 = 1000;

#[derive(Clone, Copy, Default)]
struct Flags {
    ignores_case: bool,
    is_multiline: bool,
    dot_takes_newline: bool,
}

struct Node {
    hir: Hir,
    depth: usize,
}

#[derive(Default)]
struct Group {
    flags: Flags,
    alternatives: Vec<Node>,
    sequence: Vec<Node>,
}

struct Parser<'a> {
    text: Scanner<'a>,
    name_max_bytes: usize,
    group: Group,
    enclosing: Vec<Group>,
    group_names: BTreeSet<&'a str>,
    class_bytes: usize,
}

/// The least and the most times.
type Counts = (u32, Option<u32>);

pub fn parse(
    pattern: &str,
    alphabet: Alphabet,
    name_max_bytes: usize,
) -> Result<Hir, PatternError> {
    let mut parser = Parser {
        text: Scanner::new(pattern, alphabet),
        name_max_bytes,
        group: Group::default(),
        enclosing: Vec::new(),
        group_names: BTreeSet::new(),
        class_bytes: 0,
    };
    let mut follows_repetition = false;
    while !parser.text.rest.is_empty() {
        // RE2/J takes even a plain `{` for one, and so refuses `{*`.
        let is_repetition = parser.text.rest.starts_with(['*', '+', '?', '{']);
        match parser.counts()? {
            Some(_) if follows_repetition => {
                return Err(parser.text.error("a repetition is repeated"));
            }
            Some(counts) => parser.repeat(counts)?,
            None => parser.item()?,
        }
        follows_repetition = is_repetition;
    }
    match parser.enclosing.is_empty() {
        true => Ok(parser.group.close()?.hir),
        false => Err(parser.text.error("a `(` is not closed")),
    }
}

impl Parser<'_> {
    fn item(&mut self) -> Result<(), PatternError> {
        let (text, flags) = (&mut self.text, self.group.flags);
        let (start, end) = match flags.is_multiline {
            true => (Look::StartLF, Look::EndLF),
            false => (Look::Start, Look::End),
        };
        let assertions = [
            ("^", start),
            ("$", end),
            (r"\A", Look::Start),
            (r"\z", Look::End),
            (r"\b", Look::WordAscii),
            (r"\B", Look::WordAsciiNegate),
        ];
        if let Some((_, look)) = assertions.into_iter().find(|it| text.take(it.0)) {
            self.push(Hir::look(look));
            Ok(())
        } else if text.take("(") {
            self.open_group()
        } else if text.take(")") {
            let outer = (self.enclosing.pop()).ok_or_else(|| text.error("a `)` closes nothing"))?;
            let inner = mem::replace(&mut self.group, outer).close()?;
            self.group.sequence.push(inner);
            Ok(())
        } else if text.take("|") {
            self.group.end_alternative()
        } else if text.take(r"\Q") {
            let quoted = (text.take_until(r"\E")).unwrap_or_else(|| mem::take(&mut text.rest));
            quoted
                .chars()
                .try_for_each(|it| self.push_character(it.into()))
        } else if text.take(".") {
            let left_out = (!flags.dot_takes_newline).then_some(('\n', '\n'));
            let class = text.alphabet.all_but(&class_of(left_out));
            self.push_class(class)
        } else if text.take("[") {
            let class = text.bracketed(flags.ignores_case)?;
            self.push_class(class)
        } else if let Some(class) = text.escaped_class(flags.ignores_case)? {
            self.push_class(class)
        } else {
            let code = text.character()?;
            self.push_character(code)
        }
    }

    fn push_character(&mut self, code: u32) -> Result<(), PatternError> {
        self.push_class(self.text.range(code, code, self.group.flags.ignores_case))
    }

    fn push_class(&mut self, class: ClassUnicode) -> Result<(), PatternError> {
        self.class_bytes += size_of_val(class.ranges());
        if self.class_bytes > COMPILED_MAX_BYTES {
            return Err(PatternError::TooLarge);
        }
        self.push(Hir::class(Class::Unicode(class)));
        Ok(())
    }

    fn push(&mut self, hir: Hir) {
        self.group.sequence.push(Node { hir, depth: 0 });
    }

    /// What follows a `(`, which may also only set flags.
    fn open_group(&mut self) -> Result<(), PatternError> {
        let (text, mut flags) = (&mut self.text, self.group.flags);
        if text.take("?P<") || text.take("?<") {
            let is_word = |it: u8| it == b'_' || it.is_ascii_alphanumeric();
            let name = text.take_until(">").unwrap_or_default();
            if name.is_empty() || !name.bytes().all(is_word) {
                return Err(text.error("a group's name must be a word; there is no lookbehind"));
            }
            if !self.group_names.insert(name) {
                return Err(text.error("two groups have one name"));
            }
        } else if text.take("?") {
            let (mut is_set, mut follows_minus) = (true, false);
            loop {
                let letter = text.take_char();
                match letter {
                    Some('i') => flags.ignores_case = is_set,
                    Some('m') => flags.is_multiline = is_set,
                    Some('s') => flags.dot_takes_newline = is_set,
                    Some('U') => {}
                    Some('-') if is_set => is_set = false,
                    Some(':') if !follows_minus => break,
                    Some(')') if !follows_minus => {
                        self.group.flags = flags;
                        return Ok(());
                    }
                    _ => {
                        return Err(
                            text.error("the flags are i, m, s and U; there is no lookahead")
                        );
                    }
                }
                follows_minus = letter == Some('-');
            }
        }
        let inner = Group {
            flags,
            ..Group::default()
        };
        self.enclosing.push(mem::replace(&mut self.group, inner));
        Ok(())
    }

    /// Takes a repetition, if one comes next. Braces that hold anything but counts are plain characters.
    fn counts(&mut self) -> Result<Option<Counts>, PatternError> {
        let text = &mut self.text;
        let signs = [("*", (0, None)), ("+", (1, None)), ("?", (0, Some(1)))];
        let (least, most) = if let Some((_, counts)) = signs.into_iter().find(|it| text.take(it.0))
        {
            counts
        } else if let Some((counts, rest)) = braced_counts(text.rest) {
            text.rest = rest;
            counts
        } else {
            return Ok(None);
        };
        if !(least..=REPEAT_MAX).contains(&most.unwrap_or(least)) {
            return Err(text.error("a repetition's counts must rise, and to 1000 at most"));
        }
        let _is_lazy = text.take("?");
        Ok(Some((least, most)))
    }

    /// Drops what the length of a name makes pointless, since the compiler writes each repetition out.
    fn repeat(&mut self, (mut least, most): Counts) -> Result<(), PatternError> {
        let last = self.group.sequence.pop();
        let Node { hir, depth } =
            last.ok_or_else(|| self.text.error("there is nothing to repeat"))?;
        let shortest = hir.properties().minimum_len();
        if shortest == Some(0) && hir.properties().look_set().is_empty() {
            least = 0;
        }
        let is_too_long = |it: usize| it.saturating_mul(least as usize) > self.name_max_bytes;
        let repeated = match shortest.is_some_and(is_too_long) || least > 0 && hir == Hir::fail() {
            true => Hir::fail(),
            false => Hir::repetition(Repetition {
                min: least,
                max: most.filter(|it| *it <= 1 || (*it as usize) < self.name_max_bytes),
                greedy: true,
                sub: Box::new(hir),
            }),
        };
        self.group.sequence.push(Node::above(repeated, depth)?);
        Ok(())
    }
}

fn braced_counts(text: &str) -> Option<(Counts, &str)> {
    let inside = text.strip_prefix('{')?;
    let after = inside.trim_start_matches(|it: char| it.is_ascii_digit() || it == ',');
    let count = |digits: &str| match digits.as_bytes() {
        [] | [b'0', _, ..] => None,
        _ if digits.contains(',') => None,
        _ => Some(digits.parse().unwrap_or(u32::MAX)),
    };
    let inside = &inside[..inside.len() - after.len()];
    let counts = match inside.split_once(',').unwrap_or((inside, inside)) {
        (least, "") => (count(least)?, None),
        (least, most) => (count(least)?, Some(count(most)?)),
    };
    Some((counts, after.strip_prefix('}')?))
}

impl Group {
    fn end_alternative(&mut self) -> Result<(), PatternError> {
        let alternative = Node::join(mem::take(&mut self.sequence), Hir::concat)?;
        self.alternatives.push(alternative);
        Ok(())
    }

    fn close(mut self) -> Result<Node, PatternError> {
        self.end_alternative()?;
        Node::join(self.alternatives, Hir::alternation)
    }
}

impl Node {
    fn above(hir: Hir, inner_depth: usize) -> Result<Self, PatternError> {
        match inner_depth + 1 {
            depth @ ..=DEPTH_MAX => Ok(Self { hir, depth }),
            _ => Err(PatternError::TooDeep),
        }
    }

    fn join(nodes: Vec<Self>, join: fn(Vec<Hir>) -> Hir) -> Result<Self, PatternError> {
        let nodes = match <[Self; 1]>::try_from(nodes) {
            Ok([only]) => return Ok(only),
            Err(nodes) => nodes,
        };
        let depth = nodes.iter().map(|it| it.depth).max().unwrap_or(0);
        Self::above(join(nodes.into_iter().map(|it| it.hir).collect()), depth)
    }
}
