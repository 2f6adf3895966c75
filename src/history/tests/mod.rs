//! Histories are written here in a short notation, which `expand` turns into the file format.

mod files;
mod legal;
mod random;
mod violations;

use serde_json::{Value, json};

use super::{Kind, Verdict, check_lines};

/// A partition is a letter and a digit. A client whose name begins with `u` reads uncommitted.
fn expand(event: &str) -> String {
    let mut words = event.trim_start_matches('*').split_whitespace();
    let kind = words.next().unwrap();
    let fixed = match kind {
        "send" => "client partition value transaction copy_of",
        "ack" | "refused" => "value offset",
        "commit" | "committed" | "aborted" => "transaction",
        "read" => "client partition offset value transaction",
        "seek" | "rebalance" => "client partition offset",
        "end" => "client partition last_stable_offset high_watermark",
        _ => "node",
    };
    let mut object = json!({"type": kind});
    for (field, word) in fixed.split(' ').zip(words) {
        object[field] = match field {
            "partition" => {
                object["topic"] = word[..1].into();
                word[1..].parse::<i64>().unwrap().into()
            }
            _ => word.parse::<i64>().map_or(word.into(), Value::from),
        };
        if field == "client" && word.starts_with('u') && ["read", "end"].contains(&kind) {
            object["isolation"] = "read_uncommitted".into();
        }
    }
    object.to_string()
}

fn events(history: &str) -> Vec<&str> {
    let events = history.split([';', '\n']).map(str::trim);
    events.filter(|it| !it.is_empty()).collect()
}

fn file(events: &[&str]) -> String {
    events.iter().map(|it| expand(it) + "\n").collect()
}

fn judge(history: &str) -> Verdict {
    check_lines(&file(&events(history))).unwrap()
}

fn kinds(verdict: &Verdict) -> Vec<Kind> {
    verdict.violations.iter().map(|it| it.kind).collect()
}

/// Each violation must also be found in its own lines, without the rest of the history.
#[track_caller]
fn assert_lines_suffice(events: &[&str], verdict: &Verdict) {
    for violation in &verdict.violations {
        let lines = violation.lines.iter();
        let part: Vec<_> = lines.map(|it| events[it.get() as usize - 1]).collect();
        let found = kinds(&check_lines(&file(&part)).unwrap());
        assert!(found.contains(&violation.kind), "{violation:?}: {part:#?}");
    }
}
