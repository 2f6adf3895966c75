//! Keeps users' text from forging a line or steering a terminal.

use std::fmt::{self, Write};

/// Whether a character could end a line, steer a terminal or reorder the text around it.
fn is_unsafe_to_print(character: char) -> bool {
    character.is_control() || matches!(character, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// Escapes as it writes. The flag also escapes what a JSON string must.
pub struct Escaping<'a>(pub &'a mut String, pub bool);

impl Write for Escaping<'_> {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        let Self(out, is_json) = self;
        let is_plain = |byte: u8| (b' '..=b'~').contains(&byte) && byte != b'"' && byte != b'\\';
        if text.bytes().all(is_plain) {
            return out.write_str(text);
        }
        text.chars().try_for_each(|character| match character {
            '"' | '\\' if *is_json => write!(out, "\\{character}"),
            _ if is_unsafe_to_print(character) => write!(out, "\\u{:04x}", u32::from(character)),
            _ => out.write_char(character),
        })
    }
}

/// Writes each unsafe character as `\uXXXX`, which JSON reads back.
pub fn escape(text: impl AsRef<str>) -> String {
    let mut escaped = String::new();
    let _ = Escaping(&mut escaped, false).write_str(text.as_ref());
    escaped
}
