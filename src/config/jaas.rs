//! The syntax of JAAS files and of `sasl.jaas.config`. No error here quotes its input.

use std::collections::BTreeMap;
use std::iter::Peekable;

use super::properties::is_blank;

const FLAGS: [&str; 4] = ["required", "requisite", "sufficient", "optional"];

/// `class flag key=value ...;`
#[derive(Clone)]
pub struct LoginModule {
    pub class: String,
    pub options: BTreeMap<String, String>,
}

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("line {line}: expected {expected}")]
pub struct SyntaxError {
    line: usize,
    expected: &'static str,
}

/// The value of `sasl.jaas.config`.
pub fn parse_module(text: &str) -> Result<LoginModule, SyntaxError> {
    let mut parser = Parser::new(text, "=;")?;
    let module = parser.module()?;
    match parser.tokens.peek() {
        None => Ok(module),
        Some(_) => Err(parser.error("only one login module")),
    }
}

/// Each `Name { module ... };` by its name.
pub fn parse_file(text: &str) -> Result<BTreeMap<String, Vec<LoginModule>>, SyntaxError> {
    let mut parser = Parser::new(&text.replace("\r\n", "\n").replace('\r', "\n"), "=;{}")?;
    let mut sections = BTreeMap::new();
    while parser.tokens.peek().is_some() {
        let name = parser.word("a section's name, such as KafkaServer")?;
        if sections.contains_key(&name) {
            return Err(parser.error("a section's name that is not used before"));
        }
        parser.expect('{', "{ after the section's name")?;
        let mut modules = Vec::new();
        while !parser.take('}') {
            modules.push(parser.module()?);
        }
        parser.expect(';', "; after }")?;
        sections.insert(name, modules);
    }
    Ok(sections)
}

#[derive(PartialEq)]
enum Token {
    Word(String),
    Mark(char),
}

struct Parser {
    /// Each with its line.
    tokens: Peekable<std::vec::IntoIter<(Token, usize)>>,
    /// Of the last token taken.
    line: usize,
}

impl Parser {
    fn new(text: &str, marks: &str) -> Result<Self, SyntaxError> {
        // Some Windows tools end a file with Ctrl-Z.
        let (mut tokens, mut rest, mut line) = (Vec::new(), text.trim_end_matches('\x1a'), 1);
        while let Some(first) = rest.chars().next() {
            let error = |expected| SyntaxError { line, expected };
            // Java has no such comments, but people write them, as in the settings file.
            let is_hash_comment = first == '#' && tokens.last().is_none_or(|(_, it)| *it < line);
            let mut push = |token| tokens.push((token, line));
            let length = if is_blank(first) {
                first.len_utf8()
            } else if rest.starts_with("//") || is_hash_comment {
                rest.find('\n').unwrap_or(rest.len())
            } else if let Some(comment) = rest.strip_prefix("/*") {
                comment.find("*/").ok_or(error("*/ after /*"))? + "/**/".len()
            } else if marks.contains(first) {
                push(Token::Mark(first));
                1
            } else if "“”„‘’".contains(first) {
                return Err(error("straight quotes"));
            } else {
                let ends_word = |it| is_blank(it) || marks.contains(it) || "\"'".contains(it);
                let length = match first {
                    '"' | '\'' => quoted_length(rest, first).ok_or(error("a closing quote"))?,
                    _ => rest.find(ends_word).unwrap_or(rest.len()),
                };
                push(Token::Word(unquote(&rest[..length])));
                length
            };
            line += rest[..length].matches('\n').count();
            rest = &rest[length..];
        }
        let tokens = tokens.into_iter().peekable();
        Ok(Self { tokens, line: 1 })
    }

    fn error(&self, expected: &'static str) -> SyntaxError {
        let line = self.line;
        SyntaxError { line, expected }
    }

    fn take(&mut self, mark: char) -> bool {
        let taken = self.tokens.next_if(|(it, _)| *it == Token::Mark(mark));
        taken.map(|(_, line)| self.line = line).is_some()
    }

    fn expect(&mut self, mark: char, expected: &'static str) -> Result<(), SyntaxError> {
        self.take(mark).then_some(()).ok_or(self.error(expected))
    }

    fn word(&mut self, expected: &'static str) -> Result<String, SyntaxError> {
        let Some((Token::Word(word), line)) = self.tokens.next() else {
            return Err(self.error(expected));
        };
        self.line = line;
        Ok(word)
    }

    fn module(&mut self) -> Result<LoginModule, SyntaxError> {
        let class = self.word("a login module's class, or }")?;
        let expected = "`required` after the login module's class";
        if !FLAGS.contains(&&*self.word(expected)?.to_ascii_lowercase()) {
            return Err(self.error(expected));
        }
        let mut options = BTreeMap::new();
        while !self.take(';') {
            let expected = "key=\"value\", or ; after the last one";
            let key = self.word(expected)?;
            self.expect('=', expected)?;
            options.insert(key, self.word(expected)?);
        }
        Ok(LoginModule { class, options })
    }
}

/// With both quotes, which must be on one line.
fn quoted_length(text: &str, quote: char) -> Option<usize> {
    let mut chars = text.char_indices().skip(1);
    loop {
        match chars.next()? {
            (_, '\\') => drop(chars.next()),
            (_, '\n') => return None,
            (index, it) if it == quote => return Some(index + 1),
            _ => {}
        }
    }
}

pub fn unquote(word: &str) -> String {
    let Some(inner) = word.strip_prefix(['"', '\'']) else {
        return word.to_owned();
    };
    let mut chars = inner[..inner.len() - 1].chars();
    let unescape = || match chars.next()? {
        '\\' => chars.next().map(|escaped| match escaped {
            'n' => '\n',
            'r' => '\r',
            't' => '\t',
            other => other,
        }),
        plain => Some(plain),
    };
    std::iter::from_fn(unescape).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn options_may_be_quoted_or_bare() {
        let text = r#"a.Module Required user_admin = "a; \"b\" x=y" 'user_b@c'=ba{re ;"#;
        let options = Vec::from_iter(parse_module(text).unwrap().options);
        let options: Vec<_> = options.iter().map(|(a, b)| (&**a, &**b)).collect();
        assert_eq!(
            options,
            [("user_admin", r#"a; "b" x=y"#), ("user_b@c", "ba{re")]
        );
        assert!(parse_module(text.trim_end_matches(';')).is_err());
        assert!(parse_module(&text.repeat(2)).is_err());
    }

    #[test]
    fn a_file_has_sections_and_comments() {
        let text = "/* a\n b */ One{ a required x=\"//\"; // y=1;\r b optional;};\r\n # c\nTwo {};";
        let sections = parse_file(text).unwrap();
        assert_eq!(Vec::from_iter(sections.keys()), ["One", "Two"]);
        let [a, b] = &sections["One"][..] else {
            panic!("there are two modules");
        };
        assert_eq!((&*a.options["x"], &*b.class), ("//", "b"));
    }

    #[test]
    fn an_error_names_the_line() {
        let files = [
            "A {\n a required\n x=\"1\"\n};",
            "A {\n a required;\n}",
            "A {\n a required x=\"1;\n y=\"2\"; };",
            "A { a required\n x=“1”; };",
            "A {};\nA {};",
        ];
        let errors = files.map(|text| parse_file(text).err().unwrap().to_string());
        insta::assert_snapshot!(errors.join("\n"), @r#"
        line 3: expected key="value", or ; after the last one
        line 3: expected ; after }
        line 2: expected a closing quote
        line 2: expected straight quotes
        line 2: expected a section's name that is not used before
        "#);
    }
}
