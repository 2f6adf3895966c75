//! Runs the commands of `docs/tutorial.md` as they are written, and compares what they print.
//!
//! The environment gives the broker free ports, and tells the other commands of them. A line `…`
//! in the tutorial stands for output that differs from run to run.

use std::path::Path;
use std::process::{Command, Stdio};

use super::{printed, sorted};
use crate::support::{Broker, Setup, TRANSACTION_WAIT, klamm};

const PROMPTS: [&str; 2] = ["$ ", "klamm> "];

/// The commands after one prompt, each with the lines that follow it.
fn commands(transcript: &str, prompt: &str) -> Vec<(String, String)> {
    let split = |part: &str| {
        let (command, output) = part.split_once('\n').unwrap_or((part, ""));
        (command.into(), output.into())
    };
    format!("\n{transcript}")
        .split(&format!("\n{prompt}"))
        .skip(1)
        .map(split)
        .collect()
}

/// Partitions work side by side, so the order of lines may differ.
#[track_caller]
fn compare(command: &str, printed: &str, written: &str) {
    let (mut printed_lines, mut written_lines) = (sorted(printed), sorted(written));
    if written_lines.contains(&"…") {
        written_lines.retain(|it| *it != "…");
        printed_lines.retain(|it| written_lines.contains(it));
    }
    assert_eq!(
        printed_lines, written_lines,
        "`{command}` printed:\n{printed}"
    );
}

fn shell(line: &str, directory: &Path) -> Command {
    let binaries = Path::new(klamm().get_program())
        .parent()
        .unwrap()
        .to_owned();
    let path = format!("{}:{}", binaries.display(), std::env::var("PATH").unwrap());
    let mut command = Command::new("sh");
    command
        .env_clear()
        .env("PATH", path)
        .current_dir(directory)
        .stdin(Stdio::null());
    command.args(["-c", &format!("exec 2>&1; {line}")]);
    command
}

#[test]
fn the_tutorial_runs_as_it_is_written() {
    let blocks = include_str!("../../../docs/tutorial.md")
        .split("```console\n")
        .skip(1);
    let transcript: String = blocks.map(|it| it.split("```").next().unwrap()).collect();
    let (directory, mut broker) = (tempfile::tempdir().unwrap(), None::<Broker>);
    for (line, written) in commands(&transcript, PROMPTS[0]) {
        let mut command = shell(&line, directory.path());
        if let Some(flags) = line
            .strip_prefix("klamm ")
            .filter(|it| it.starts_with("--"))
        {
            let setup = (Setup::bare().flags(flags).set(TRANSACTION_WAIT))
                .variable("KAFKA_LISTENERS", "PLAINTEXT://127.0.0.1:0")
                .variable("KAFKA_KLAMM_HTTP_LISTENER", "127.0.0.1:0");
            broker = Some(setup.start());
        } else if line.starts_with("klamm shell") {
            let steps = commands(&written, PROMPTS[1]);
            let script = directory.path().join("typed");
            std::fs::write(
                &script,
                String::from_iter(steps.iter().map(|it| format!("{}\n", it.0))),
            )
            .unwrap();
            let output = printed(
                command
                    .stdin(std::fs::File::open(script).unwrap())
                    .output()
                    .unwrap(),
            );
            let played = commands(&output, PROMPTS[1]);
            assert_eq!(played.len(), steps.len(), "{output}");
            for ((step, written), (_, printed)) in steps.iter().zip(played) {
                compare(step, &printed, written);
            }
        } else {
            let addresses = &broker
                .as_ref()
                .expect("a broker is started first")
                .addresses;
            command.env("KLAMM_BOOTSTRAP", addresses[0].to_string());
            command.env("KLAMM_HTTP", addresses[1].to_string());
            compare(&line, &printed(command.output().unwrap()), &written);
        }
    }
    for lesson in [
        "committed",
        "aborted",
        "PRODUCER_FENCED",
        "the broker has crashed",
    ] {
        assert!(
            transcript.contains(lesson),
            "the tutorial no longer shows {lesson:?}"
        );
    }
    assert!(directory.path().join("run.html").exists());
}
