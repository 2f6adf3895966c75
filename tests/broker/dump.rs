//! `klamm dump`, on directories that a real broker wrote.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Output;
use std::time::SystemTime;

use serde_json::Value;
use tempfile::TempDir;

use crate::experiment::experiment;
use crate::support::klamm;

const SEGMENT: &str = "shipments-0/00000000000000000000.log";

/// Has an aborted and a committed transaction, each with a record and a group's offset.
fn data_directory() -> TempDir {
    let data = TempDir::new().unwrap();
    let setting = format!("log.dirs={}", data.path().display());
    let done = experiment("--scenario consume-transform-produce", &[&setting]);
    assert_eq!(done.status, Some(0), "{}{}", done.output, done.errors);
    data
}

fn dump(path: &Path, flags: &[&str]) -> Output {
    klamm().arg("dump").arg(path).args(flags).output().unwrap()
}

fn files(path: &Path) -> Vec<(PathBuf, SystemTime, Vec<u8>)> {
    let modified = path.metadata().unwrap().modified().unwrap();
    let mut found = vec![(path.into(), modified, fs::read(path).unwrap_or_default())];
    let children = fs::read_dir(path).into_iter().flatten();
    found.extend(children.flat_map(|child| files(&child.unwrap().path())));
    found
}

#[test]
fn it_decodes_the_internal_logs_and_changes_nothing() {
    let data = data_directory();
    let before = files(data.path());
    let output = dump(data.path(), &["--json"]);
    assert_eq!(output.status.code(), Some(0));
    assert_eq!(files(data.path()), before);

    let text = String::from_utf8(output.stdout).unwrap();
    let lines: Vec<Value> = text.lines().map(|it| it.parse().unwrap()).collect();
    let column = |log: &str, pointer: &str| {
        let of_log = lines.iter().filter(|line| line["log"] == log);
        let cells: Vec<_> = of_log
            .filter_map(|it| it.pointer(pointer)?.as_str())
            .collect();
        cells.join(" ")
    };
    assert_eq!(column("shipments-0", "/fate"), "aborted committed");
    assert_eq!(column("shipments-0", "/result"), "ABORT COMMIT");
    assert_eq!(column("__consumer_offsets-0", "/fate"), "aborted committed");
    assert_eq!(
        column("__consumer_offsets-0", "/fields/partition"),
        "orders-0 orders-0"
    );
    let states = column("__transaction_state-0", "/fields/state");
    assert!(states.starts_with("Empty Ongoing PrepareCommit CompleteCommit Empty"));
    let names = column("__cluster_metadata-0", "/fields/name");
    assert!(names.contains("orders payments shipments"), "{names}");
}

#[test]
fn the_status_tells_damage_from_a_wrong_path() {
    let data = data_directory();
    let segment = data.path().join(SEGMENT);
    let mut bytes = fs::read(&segment).unwrap();
    bytes[70] ^= 1;
    fs::write(&segment, bytes).unwrap();
    let output = dump(&segment, &[]);
    let text = String::from_utf8(output.stdout).unwrap();
    assert_eq!(output.status.code(), Some(1));
    assert!(
        text.contains("DAMAGE at byte 0") && text.contains("1 committed"),
        "{text}"
    );

    let empty = TempDir::new().unwrap();
    for (path, cause) in [
        (data.path().join("missing"), "No such file"),
        (data.path().join("meta.properties"), "holds no batches"),
        (empty.path().into(), "no segments"),
    ] {
        let output = dump(&path, &[]);
        let message = String::from_utf8(output.stderr).unwrap();
        assert_eq!(output.status.code(), Some(2));
        assert!(message.contains(cause), "{message}");
    }
}

#[test]
fn it_warns_of_a_journal_that_is_ahead_of_the_segments() {
    let data = data_directory();
    let segment = data.path().join(SEGMENT);
    assert_eq!(dump(data.path(), &[]).stderr, b"");
    fs::write(data.path().join("klamm.journal.behind"), []).unwrap();
    for path in [data.path(), segment.parent().unwrap(), &segment] {
        let output = dump(path, &[]);
        let message = String::from_utf8(output.stderr).unwrap();
        assert_eq!(output.status.code(), Some(0));
        assert!(message.contains("klamm.journal.behind"), "{message}");
    }
}

#[test]
fn a_closed_pipe_ends_it_quietly() {
    let data = data_directory();
    let (_, closed) = std::io::pipe().unwrap();
    let mut command = klamm();
    let output = command
        .arg("dump")
        .arg(data.path())
        .stdout(closed)
        .output()
        .unwrap();
    assert_eq!((output.status.code(), output.stderr), (Some(0), Vec::new()));
}
