//! The parts of RE2/J's syntax that stand for one character: escapes and classes.

use regex_syntax::hir::ClassUnicode;

use super::PatternError;
use super::alphabet::{Alphabet, class_of, class_of_each};

/// Each has the first and the last character of its ranges, in pairs.
const POSIX_CLASSES: [(&str, &str); 14] = [
    ("alnum", "09AZaz"),
    ("alpha", "AZaz"),
    ("ascii", "\0\x7f"),
    ("blank", "\t\t  "),
    ("cntrl", "\0\x1f\x7f\x7f"),
    ("digit", "09"),
    ("graph", "!~"),
    ("lower", "az"),
    ("print", " ~"),
    ("punct", "!/:@[`{~"),
    ("space", "\t\r  "),
    ("upper", "AZ"),
    ("word", "09AZ__az"),
    ("xdigit", "09AFaf"),
];
const PERL_CLASSES: [(char, &str); 3] = [('d', "09"), ('s', "\t\n\x0c\r  "), ('w', "09AZ__az")];
/// RE2/J's `(?i)\p{Ll}` takes the capitals of only these letters, which have more than two forms.
const FOLDED_IN_LL: &str = "ksåǆǉǌǳβθικμπρσφωṡß";

pub struct Scanner<'a> {
    whole: &'a str,
    pub rest: &'a str,
    pub alphabet: Alphabet,
}

impl<'a> Scanner<'a> {
    pub fn new(pattern: &'a str, alphabet: Alphabet) -> Self {
        Self {
            whole: pattern,
            rest: pattern,
            alphabet,
        }
    }

    pub fn error(&self, fault: &'static str) -> PatternError {
        let read = &self.whole[..self.whole.len() - self.rest.len()];
        let position = read.chars().count();
        PatternError::Syntax { fault, position }
    }

    pub fn take_char(&mut self) -> Option<char> {
        let mut chars = self.rest.chars();
        let first = chars.next();
        self.rest = chars.as_str();
        first
    }

    pub fn take(&mut self, prefix: &str) -> bool {
        let rest = self.rest.strip_prefix(prefix);
        rest.map(|rest| self.rest = rest).is_some()
    }

    /// Takes `end` too. Without one, takes nothing.
    pub fn take_until(&mut self, end: &str) -> Option<&'a str> {
        let taken;
        (taken, self.rest) = self.rest.split_once(end)?;
        Some(taken)
    }

    /// The code points may be surrogates, which no name holds.
    pub fn range(&self, low: u32, high: u32, ignores_case: bool) -> ClassUnicode {
        let low = char::from_u32(low).unwrap_or('\u{e000}');
        let high = char::from_u32(high).unwrap_or('\u{d7ff}');
        let class = class_of((low <= high).then_some((low, high)));
        self.alphabet.select(class, ignores_case)
    }

    /// What follows a `[`.
    pub fn bracketed(&mut self, ignores_case: bool) -> Result<ClassUnicode, PatternError> {
        let is_negated = self.take("^");
        let mut class = ClassUnicode::empty();
        // The first `]` is a member.
        loop {
            let member = match self.posix_class(ignores_case)? {
                Some(member) => member,
                None => match self.escaped_class(ignores_case)? {
                    Some(member) => member,
                    None => self.bracketed_range(ignores_case)?,
                },
            };
            class.union(&member);
            if self.take("]") {
                return Ok(self.finish(class, false, is_negated));
            }
        }
    }

    fn bracketed_range(&mut self, ignores_case: bool) -> Result<ClassUnicode, PatternError> {
        let low = self.character()?;
        let high = match !self.rest.starts_with("-]") && self.take("-") {
            true => self.character()?,
            false => low,
        };
        match low <= high {
            true => Ok(self.range(low, high, ignores_case)),
            false => Err(self.error("a range ends before it begins")),
        }
    }

    fn posix_class(&mut self, ignores_case: bool) -> Result<Option<ClassUnicode>, PatternError> {
        let is_one = self.rest.starts_with("[:");
        let Some(opened) = is_one.then(|| self.take_until(":]")).flatten() else {
            return Ok(None);
        };
        let (name, is_negated) = signed(opened.strip_prefix("[:").unwrap_or_default());
        let known = POSIX_CLASSES.iter().find(|it| it.0 == name);
        let (_, ends) = known.ok_or_else(|| self.error("there is no such POSIX class"))?;
        Ok(Some(self.finish(paired(ends), ignores_case, is_negated)))
    }

    /// Such as `\d` or `\p{Greek}`, if one comes next.
    pub fn escaped_class(
        &mut self,
        ignores_case: bool,
    ) -> Result<Option<ClassUnicode>, PatternError> {
        let &[b'\\', letter, ..] = self.rest.as_bytes() else {
            return Ok(None);
        };
        let (kind, mut is_negated) = (
            letter.to_ascii_lowercase().into(),
            letter.is_ascii_uppercase(),
        );
        let class = if let Some((_, ends)) = PERL_CLASSES.iter().find(|it| it.0 == kind) {
            self.rest = &self.rest[2..];
            paired(ends)
        } else if kind == 'p' {
            self.rest = &self.rest[2..];
            let name = match self.take("{") {
                true => self.take_until("}").map(str::to_owned),
                false => self.take_char().map(String::from),
            };
            let (name, has_caret) = signed(name.as_deref().unwrap_or_default());
            is_negated ^= has_caret;
            let table = self.alphabet.table(name);
            let mut table = table.ok_or_else(|| self.error("there is no such Unicode class"))?;
            if name == "Ll" && ignores_case {
                table.union(&self.alphabet.select(class_of_each(FOLDED_IN_LL), true));
                return Ok(Some(self.finish(table, false, is_negated)));
            }
            table
        } else {
            return Ok(None);
        };
        Ok(Some(self.finish(class, ignores_case, is_negated)))
    }

    fn finish(&self, class: ClassUnicode, ignores_case: bool, is_negated: bool) -> ClassUnicode {
        let class = self.alphabet.select(class, ignores_case);
        match is_negated {
            true => self.alphabet.all_but(&class),
            false => class,
        }
    }

    /// The code point of a plain or an escaped character.
    pub fn character(&mut self) -> Result<u32, PatternError> {
        match self.take_char() {
            Some('\\') => (self.escape()).ok_or_else(|| self.error("there is no such escape")),
            Some(plain) => Ok(plain.into()),
            None => Err(self.error("a `[` is not closed")),
        }
    }

    fn escape(&mut self) -> Option<u32> {
        let octal_digits = (self.rest.bytes().take(3)).take_while(|it| matches!(it, b'0'..=b'7'));
        let count = octal_digits.count();
        // One digit would be a backreference.
        if count > 1 || self.rest.starts_with('0') {
            return self.number(count, 8);
        }
        let escaped = match self.take_char()? {
            'x' if self.take("{") => {
                let code = self.number(self.rest.find('}')?, 16)?;
                return (self.take("}") && code <= char::MAX.into()).then_some(code);
            }
            'x' => return self.number(2, 16),
            'a' => '\x07',
            'f' => '\x0c',
            'n' => '\n',
            'r' => '\r',
            't' => '\t',
            'v' => '\x0b',
            other if other.is_ascii_alphanumeric() => return None,
            other => other,
        };
        Some(escaped.into())
    }

    fn number(&mut self, digit_count: usize, radix: u32) -> Option<u32> {
        let digits;
        (digits, self.rest) = self.rest.split_at_checked(digit_count)?;
        (u32::from_str_radix(digits, radix).ok()).filter(|_| !digits.starts_with('+'))
    }
}

fn signed(name: &str) -> (&str, bool) {
    name.strip_prefix('^')
        .map_or((name, false), |it| (it, true))
}

fn paired(ends: &str) -> ClassUnicode {
    class_of((ends.as_bytes().chunks(2)).map(|pair| (pair[0].into(), pair[1].into())))
}
