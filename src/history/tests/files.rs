//! The file format: what it lets pass, and what it says of the rest.

use super::*;

fn refusal(text: &str) -> String {
    check_lines(text).unwrap_err().to_string()
}

#[test]
fn blank_lines_notes_and_line_ends_keep_the_numbers_of_lines() {
    let text = "\r\n{\"type\":\"note\",\"note\":{\"any\":1}}\r\n  \r\n\u{feff} {\"type\":\"crash\",\"node\":1,\"time\":2.5}";
    let verdict = check_lines(text).unwrap();
    assert_eq!(verdict.violations[0].lines[0].get(), 4);
}

#[test]
fn a_number_is_its_digits_and_null_is_absent() {
    let text = r#"{"type":"send","client":1,"topic":"t","partition":0,"value":17,"transaction":null}
        {"type":"ack","value":17,"offset":-1001}
        {"type":"read","client":1,"topic":"t","partition":0,"offset":3,"value":"17","isolation":"READ_COMMITTED"}"#;
    assert_eq!(check_lines(text).unwrap().violations, []);
}

#[test]
fn a_broken_line_is_named_with_its_cause() {
    for (line, expected) in [
        (r#"{"type":"cra"#, "EOF while parsing a string at column 12"),
        (r#"{'type':'crash'}"#, "key must be a string at column 2"),
        (r#"[{"type":"crash"}]"#, "one object on each line"),
        (r#"{"node":1}"#, r#""type" is missing"#),
        (
            r#"{"type":"poll"}"#,
            r#""type" is "poll", and must be send,"#,
        ),
        (
            r#"{"type":"crash","node":1.5}"#,
            r#""node" is 1.5, and must"#,
        ),
        (r#"{"type":"note","nod":1}"#, r#"has no field "nod""#),
        (
            &expand("read c a0 -1 x"),
            r#""offset" is -1, and must be a"#,
        ),
        (
            &expand("seek c a4294967296"),
            r#""partition" is 4294967296"#,
        ),
        (&expand("seek c a0 first"), r#""offset" is "first""#),
    ] {
        let message = refusal(&format!("\n{line}"));
        assert!(message.starts_with("line 2: "), "{message}");
        assert!(message.contains(expected), "{message}");
    }
}

#[test]
fn a_history_that_contradicts_itself_is_refused() {
    for (history, expected) in [
        ("ack x 0", r#"line 1: no earlier line sends value "x""#),
        (
            "send p a0 x; send q a1 x",
            r#"line 2: value "x" was sent on line 1"#,
        ),
        (
            "read c a0 0 x; send p a0 x",
            r#"line 2: value "x" was read on line 1"#,
        ),
        (
            "send p a0 x; ack x; refused x",
            r#"line 3: the send of value "x" was"#,
        ),
        (
            "commit T; send p a0 x T",
            r#"line 2: transaction "T" was closed on line 1"#,
        ),
        (
            "aborted T; commit T",
            r#"line 2: transaction "T" was closed"#,
        ),
        (
            "commit T; committed T; aborted T",
            r#"line 3: transaction "T" was"#,
        ),
        ("committed T", r#"line 1: no earlier "commit" line"#),
        (
            "end c a0 0 0; send p a0 x",
            r#"line 2: a-0 was read to its "end""#,
        ),
        (
            "send p a0 x T y",
            r#"line 1: no earlier line sends value "y""#,
        ),
    ] {
        let message = refusal(&file(&events(history)));
        assert!(message.starts_with(expected), "{message}");
    }
}

#[test]
fn a_history_with_no_send_does_not_pass() {
    for text in ["", r#"{"type":"note"}"#, &expand("end c a0 0 0")] {
        assert!(refusal(text).contains("nothing to check"), "{text}");
    }
}
