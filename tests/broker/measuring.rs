//! What `klamm experiment` measures, and how it compares brokers.

use std::io::{BufRead, BufReader};
use std::net::TcpListener;
use std::process::Stdio;

use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::experiment::{command, experiment, with_faults};
use crate::support::{Setup, klamm};

fn phase<'a>(report: &'a Value, name: &str) -> &'a Value {
    let mut phases = report["phases"].as_array().unwrap().iter();
    phases
        .find(|it| it["phase"] == name)
        .unwrap_or(&Value::Null)
}

fn figure(report: &Value, name: &str, field: &str) -> f64 {
    phase(report, name)[field].as_f64().unwrap()
}

fn ended(report: &Value) -> u64 {
    report["committed"].as_u64().unwrap() + report["aborted"].as_u64().unwrap()
}

#[test]
fn a_slow_second_phase_shows_in_visible() {
    let flags = "--protocol v1,v2 --producers 1,4";
    let reports = with_faults(flags, "after-prepare delay ms=20 take=all").reports(0);
    assert_eq!(reports.len(), 4);
    for report in &reports {
        assert!(figure(report, "visible", "p50_ms") >= 20.0, "{report}");
        assert!(figure(report, "end-to-end", "mean_ms") > figure(report, "visible", "mean_ms"));
        assert_eq!(phase(report, "visible")["count"], report["committed"]);
    }
}

#[test]
fn visible_waits_for_the_last_partition() {
    // Markers go one at a time, so the last of three waits twice.
    let reports = with_faults("--producers 1", "after-marker delay ms=15 take=all").reports(0);
    assert!(figure(&reports[0], "visible", "p50_ms") >= 30.0);
}

#[test]
fn the_reader_can_be_off_and_a_failed_one_is_named() {
    let reports = experiment("--json --transactions 3 --reader off,on", &[]).reports(0);
    let has_visible = |it| !phase(it, "visible").is_null();
    assert_eq!(
        reports.iter().map(has_visible).collect::<Vec<_>>(),
        [false, true]
    );

    // The first Fetch only waits for the topic's leader.
    let rules = "klamm.faults.rules=before-request error api=Fetch code=OFFSET_OUT_OF_RANGE skip=2";
    let flags = "--topics 1 --partitions 1 --partitions-per-transaction 1 --producers 1 --rate 50 --transactions 9";
    let done = experiment(flags, &["klamm.faults.enable=true", rules]);
    assert_eq!(done.status, Some(0), "{}", done.errors);
    assert!(
        done.errors
            .contains("has stopped: Fetch was refused with OFFSET_OUT_OF_RANGE")
    );
    assert!(
        done.output.contains("were not seen by the reader"),
        "{}",
        done.output
    );
}

#[test]
fn a_stall_counts_against_every_transaction_that_was_due_in_it() {
    // All ten are due within 90 ms, and only the first is held.
    let rules = "before-request delay ms=500 api=Produce";
    let report = &with_faults("--producers 1 --rate 100", rules).reports(0)[0];
    for name in ["queued", "transaction", "end-to-end"] {
        assert!(figure(report, name, "p50_ms") >= 410.0, "{report}");
    }
}

#[test]
fn a_rate_is_for_all_producers_and_what_falls_behind_is_counted() {
    let flags = "--json --producers 3 --rate 40,1000000 --duration 500ms";
    let reports = experiment(flags, &[]).reports(0);
    for (report, due) in reports.iter().zip([20, 500_000]) {
        assert_eq!(ended(report) + report["unsent"].as_u64().unwrap(), due);
    }
    assert!(figure(&reports[0], "transaction", "per_second") <= 40.0);
    assert!(reports[1]["unsent"].as_u64() > Some(0));
}

#[test]
fn a_duration_takes_the_place_of_a_count() {
    let report = &experiment("--json --duration 300ms", &[]).reports(0)[0];
    let plan = &report["plan"];
    assert_eq!(
        (&plan["transactions"], &plan["duration_seconds"]),
        (&Value::Null, &json!(0.3))
    );
    let seconds = ended(report) as f64 / figure(report, "transaction", "per_second");
    assert!(seconds > 0.299, "{report}");
}

#[test]
fn a_warm_up_is_checked_and_not_measured() {
    let flags = "--producers 1 --abort-ratio 0.5";
    let cold = &with_faults(flags, "").reports(0)[0];
    let flags = format!("{flags} --warmup 100ms");
    let warm = &with_faults(&flags, "").reports(0)[0];
    assert!(warm["warmup_transactions"].as_u64() > Some(0));
    for field in ["committed", "aborted"] {
        assert_eq!(warm[field], cold[field], "{field}");
    }
    assert_eq!(phase(warm, "transaction")["count"], 10);

    let denial = "after-request error code=INVALID_TXN_STATE api=EndTxn";
    let flags = "--producers 1 --abort-ratio 0 --warmup 1s";
    assert_eq!(with_faults(flags, denial).reports(1)[0]["committed"], 10);
}

#[test]
fn batches_are_stored_with_the_chosen_codec() {
    let kept = TempDir::new().unwrap();
    let flags = "--json --transactions 2 --keep-topics --compression none,gzip,snappy,lz4,zstd";
    let reports = experiment(flags, &[&format!("log.dirs={}", kept.path().display())]).reports(0);
    let dump = klamm().args(["dump", "--json"]).arg(kept.path()).output();
    let dump = String::from_utf8(dump.unwrap().stdout)
        .unwrap()
        .to_lowercase();
    for (report, codec) in reports
        .iter()
        .zip(["none", "gzip", "snappy", "lz4", "zstd"])
    {
        assert_eq!(report["plan"]["compression"], codec);
        assert!(
            dump.contains(&format!("\"compression\":\"{codec}\"")),
            "{codec}"
        );
    }
}

#[test]
fn brokers_alternate_under_a_protocol_that_all_offer() {
    let old = Setup::new().set("klamm.transaction.version=1").start();
    let flags = format!(
        "--transactions 2 --producers 1,2 --repeat 2 --against =1,\"old\"={}",
        old.addresses[0]
    );
    let reports = experiment(&format!("--json {flags} --name new"), &[]).reports(0);
    let outline = |it: &Value| {
        json!([
            it["repetition"],
            it["plan"]["producers"],
            it["broker"],
            it["plan"]["protocol"]
        ])
    };
    let expected = [(1, 1), (1, 2), (2, 1), (2, 2)].map(|(run, producers)| {
        ["new", "=1,\"old\""].map(|name| json!([run, producers, name, "V1"]))
    });
    assert_eq!(
        reports.iter().map(outline).collect::<Vec<_>>(),
        expected.as_flattened()
    );

    let [first, second] = [3, 7].map(|run| figure(&reports[run], "commit", "p50_ms"));
    let spread = &reports[7]["spread"]["commit"]["p50_ms"];
    assert_eq!(
        [&spread["min"], &spread["max"]],
        [first.min(second), first.max(second)]
    );

    let table = experiment(&flags, &[]).output;
    let (_, comparison) = table
        .split_once("The median of 2 runs (lowest-highest):\n")
        .unwrap();
    assert_eq!(comparison.matches("PASS\n").count(), 4, "{table}");
    let csv = experiment(&format!("--csv {flags}"), &[]).output;
    assert!(csv.contains(",PASS,\"'=1,\"\"old\"\"\",2,"), "{csv}");
}

#[test]
fn a_login_is_used_and_a_refused_one_is_named() {
    let module = "org.apache.kafka.common.security.plain.PlainLoginModule required";
    let broker = (Setup::new().set("listeners=SASL_PLAINTEXT://127.0.0.1:0"))
        .set("sasl.enabled.mechanisms=PLAIN")
        .set(&format!(
            "listener.name.sasl_plaintext.plain.sasl.jaas.config={module} user_ann=\"sesame\";"
        ))
        .start();
    let (home, address) = (TempDir::new().unwrap(), broker.addresses[0]);
    let [right, wrong] = ["sesame", "barley"].map(|password| {
        let path = home.path().join(password);
        let login = format!("sasl.jaas.config={module} username=\"ann\" password=\"{password}\";");
        std::fs::write(
            &path,
            format!("security.protocol=SASL_PLAINTEXT\nsasl.mechanism=PLAIN\n{login}"),
        )
        .unwrap();
        path.display().to_string()
    });
    for (flags, status, words) in [
        (format!("--bootstrap {address} -F {right}"), 0, ""),
        (format!("--against safe={address} -F {right}"), 0, ""),
        (
            format!("--against safe={address} -F {wrong} --against-config safe={right}"),
            0,
            "",
        ),
        (
            format!("--bootstrap {address} -F {wrong}"),
            2,
            "refuses the user",
        ),
        (
            format!("--against safe={address} -F {wrong}"),
            2,
            "klamm: safe: ",
        ),
        (format!("--bootstrap {address}"), 2, "SASL"),
        (
            format!("-F {right}"),
            2,
            "are for --bootstrap and --against",
        ),
    ] {
        let done = experiment(&format!("--transactions 1 {flags}"), &[]);
        assert_eq!(done.status, Some(status), "{flags}: {}", done.errors);
        assert!(done.errors.contains(words), "{flags}: {}", done.errors);
    }
}

#[test]
fn a_mistake_is_named_before_any_run() {
    let closed = TcpListener::bind("127.0.0.1:0")
        .unwrap()
        .local_addr()
        .unwrap();
    let many = (1..=101)
        .map(|it| it.to_string())
        .collect::<Vec<_>>()
        .join(",");
    for (flags, cause) in [
        (
            &*format!("--bootstrap {closed}"),
            &*format!("no reply from {closed}"),
        ),
        (&format!("--against gone={closed}"), "gone: no reply from"),
        (&format!("--against {closed}"), "expected NAME=HOST:PORT"),
        (&format!("--against ={closed}"), "a name has from 1"),
        (
            &format!("--against Klamm={closed}"),
            "two brokers are named",
        ),
        ("--against kafka=localhost", "expected NAME=HOST:PORT"),
        ("--against-config kafka=file", "no --against does"),
        (
            "--report /dev/null/report.html",
            "cannot write the report /dev/null/report.html",
        ),
        ("--duration 1s --transactions 5", "cannot be used with"),
        ("--duration 0s", "above zero"),
        ("--warmup 5", "with its unit"),
        ("--rate 0", "transactions per second"),
        ("--rate NaN", "transactions per second"),
        ("--compression zip", "zstd"),
        (
            &format!("--seed {many} --records {many}"),
            "more than 10000 combinations",
        ),
    ] {
        let done = experiment(flags, &[]);
        assert_eq!(done.status, Some(2), "{flags}: {}", done.errors);
        assert!(done.errors.contains(cause), "{flags}: {}", done.errors);
        assert!(!done.errors.contains("run 1 of"), "{flags}");
    }
}

#[test]
fn a_topic_that_goes_missing_ends_the_run() {
    let rules = "before-request error code=UNKNOWN_TOPIC_OR_PARTITION api=Produce take=all";
    let done = with_faults("--timeout 2s", rules);
    assert_eq!(done.status, Some(2));
    assert!(
        done.errors.contains("UNKNOWN_TOPIC_OR_PARTITION"),
        "{}",
        done.errors
    );
}

#[test]
fn a_closed_pipe_ends_it_quietly() {
    for format in ["", "--json", "--csv"] {
        let (temporary, (reader, writer)) = (TempDir::new().unwrap(), std::io::pipe().unwrap());
        drop(reader);
        let mut command = command(&format!("--transactions 1 --repeat 3 {format}"), &temporary);
        let done = command.stdout(writer).output().unwrap();
        let errors = String::from_utf8(done.stderr).unwrap();
        assert_eq!(done.status.code(), Some(128 + Signal::PIPE.as_raw()));
        assert!(
            errors.lines().last().unwrap().starts_with("run "),
            "{errors}"
        );
    }
}

#[test]
fn a_long_run_shows_progress_and_an_interrupted_sweep_leaves_its_report() {
    let (temporary, home) = (TempDir::new().unwrap(), TempDir::new().unwrap());
    let path = home.path().join("report.html");
    let mut command = command("--rate 20 --transactions 1,100000 --report", &temporary);
    let command = command.arg(&path).stdout(Stdio::null());
    let mut child = command.stderr(Stdio::piped()).spawn().unwrap();
    let mut lines = BufReader::new(child.stderr.as_mut().unwrap()).lines();
    assert!(lines.any(|line| line.unwrap().starts_with("run 2 of 2: producing, 0%, ")));
    kill_process(Pid::from_child(&child), Signal::INT).unwrap();
    assert_eq!(child.wait().unwrap().code(), Some(130));
    let page = std::fs::read_to_string(path).unwrap();
    assert!(page.contains("Only 1 of 2 runs have finished") && page.contains("<svg"));
}
