//! `klamm check`, on the example of its page and on files as they are saved.

use std::fs::File;
use std::process::Output;

use serde_json::{Value, json};

use crate::support::klamm;

const PAGE: &str = include_str!("../../docs/histories.md");

fn block(language: &str) -> &'static str {
    let (_, rest) = PAGE.split_once(&format!("```{language}\n")).unwrap();
    rest.split_once("```").unwrap().0
}

fn check(history: impl AsRef<[u8]>, arguments: &[&str]) -> (i32, String) {
    let home = tempfile::tempdir().unwrap();
    let path = home.path().join("history.jsonl");
    std::fs::write(&path, history).unwrap();
    let mut command = klamm();
    command.current_dir(&home).stdin(File::open(path).unwrap());
    let Output {
        status,
        stdout,
        stderr,
    } = command.arg("check").args(arguments).output().unwrap();
    let text = String::from_utf8([stdout, stderr].concat()).unwrap();
    (status.code().unwrap(), text)
}

#[test]
fn the_example_prints_what_the_page_shows_however_it_is_saved() {
    let (history, shown) = (block("json"), block("console").split_once('\n').unwrap().1);
    let windows = format!("\u{feff}{}", history.replace('\n', "\r\n"));
    let utf16 = windows.encode_utf16().flat_map(u16::to_le_bytes).collect();
    for saved in [history.into(), windows.into_bytes(), utf16] {
        for file in ["history.jsonl", "-"] {
            assert_eq!(check(&saved, &[file]), (1, shown.into()));
        }
    }
}

#[test]
fn json_has_the_numbers_of_the_lines() {
    let (status, text) = check(block("json"), &["--json", "-"]);
    let verdict: Value = serde_json::from_str(&text).unwrap();
    assert_eq!((status, &verdict["counts"]), (1, &json!({"torn": 1})));
    assert_eq!(
        verdict["violations"][0]["lines"],
        json!([1, 2, 4, 5, 8, 10, 11])
    );
}

#[test]
fn a_legal_history_passes() {
    let open: Vec<_> = block("json").lines().take(4).collect();
    let passed = (0, "PASS: no violation in 4 lines\n".into());
    assert_eq!(check(open.join("\n"), &["-"]), passed);
}

#[test]
fn a_file_that_cannot_be_judged_is_status_2() {
    for (bytes, file, expected) in [
        (&b""[..], "absent", "klamm: absent: No such file"),
        (b"", "history.jsonl", "nothing to check"),
        (b"\n{\"note\":\"\xe9\"}", "-", "line 2: it is not UTF-8"),
        (
            b"\n\n{\"type\":\"se",
            "-",
            "line 3: it is not one whole JSON",
        ),
    ] {
        let (status, text) = check(bytes, &[file]);
        assert!(status == 2 && text.contains(expected), "{text}");
    }
}

#[test]
fn a_name_cannot_steer_the_terminal() {
    let (status, text) = check("{\"type\":\"crash\",\"node\":\"\u{9b}2J\u{202e}\"}", &["-"]);
    assert!(status == 1 && text.is_ascii(), "{text:?}");
}
