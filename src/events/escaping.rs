//! Keeps users' text from forging a line or steering a terminal.

use std::fmt::Write;

/// Whether a character could end a line, steer a terminal or reorder the text around it.
fn is_unsafe_to_print(character: char) -> bool {
    character.is_control() || matches!(character, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// Appends `text` to `out`. `is_json` also escapes what a JSON string must.
pub fn push_escaped(out: &mut String, text: &str, is_json: bool) {
    // Every character to escape has one of these bytes, and the story's arrow has none.
    let is_suspect = |byte: u8| matches!(byte, ..b' ' | b'"' | b'\\' | 0x7f..=0x81 | 0xc2);
    // With no early exit, this looks at many bytes at once.
    if !text.bytes().fold(false, |any, byte| any | is_suspect(byte)) {
        return out.push_str(text);
    }
    let mut copied = 0;
    for (at, character) in text.char_indices() {
        let is_quoted = is_json && matches!(character, '"' | '\\');
        if is_quoted || is_unsafe_to_print(character) {
            out.push_str(&text[copied..at]);
            copied = at + character.len_utf8();
            let _ = match is_quoted {
                true => write!(out, "\\{character}"),
                false => write!(out, "\\u{:04x}", u32::from(character)),
            };
        }
    }
    out.push_str(&text[copied..]);
}

/// Writes each unsafe character as `\uXXXX`, which JSON reads back.
pub fn escape(text: impl AsRef<str>) -> String {
    let mut escaped = String::new();
    push_escaped(&mut escaped, text.as_ref(), false);
    escaped
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn exactly_the_unsafe_characters_are_escaped() {
        for character in '\0'..='\u{ffff}' {
            let text = format!("a{character}b");
            assert_eq!(
                escape(&text) != text,
                is_unsafe_to_print(character),
                "{character:?}"
            );
            let mut json = String::from('"');
            push_escaped(&mut json, &text, true);
            assert_eq!(
                serde_json::from_str::<String>(&(json + "\"")).unwrap(),
                text
            );
        }
    }
}
