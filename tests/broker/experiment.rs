//! `klamm experiment`, as a script would run it.

use std::io::{BufRead, BufReader, Write};
use std::net::{TcpListener, TcpStream};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;
use tempfile::TempDir;

use crate::support::{PATIENCE, Setup, klamm};

pub struct Finished {
    pub status: Option<i32>,
    pub output: String,
    pub errors: String,
}

impl Finished {
    /// The JSON reports of a run that has ended with `status`.
    pub fn reports(&self, status: i32) -> Vec<Value> {
        assert_eq!(self.status, Some(status), "{}{}", self.output, self.errors);
        let parse = |line| serde_json::from_str(line).expect(line);
        self.output.lines().map(parse).collect()
    }
}

pub fn command(flags: &str, temporary: &TempDir) -> Command {
    let mut command = klamm();
    command.arg("experiment").args(flags.split_whitespace());
    command.env("TMPDIR", temporary.path());
    command
}

fn assert_empty(temporary: &TempDir) {
    assert_eq!(temporary.path().read_dir().unwrap().count(), 0);
}

/// Also checks that nothing is left behind.
pub fn experiment(flags: &str, settings: &[&str]) -> Finished {
    let temporary = TempDir::new().unwrap();
    let overrides = settings.iter().flat_map(|setting| ["--override", setting]);
    let done = command(flags, &temporary).args(overrides).output().unwrap();
    assert_empty(&temporary);
    Finished {
        status: done.status.code(),
        output: String::from_utf8(done.stdout).unwrap(),
        errors: String::from_utf8(done.stderr).unwrap(),
    }
}

pub fn with_faults(flags: &str, rules: &str) -> Finished {
    let flags = format!("--json --transactions 10 {flags}");
    let rules = format!("klamm.faults.rules={rules}");
    experiment(&flags, &["klamm.faults.enable=true", &rules])
}

#[test]
fn a_load_on_a_cluster_holds_through_the_death_of_a_node() {
    let done = with_faults("--nodes 3", "after-marker crash skip=20");
    assert_eq!(done.reports(0).len(), 1);
    assert!(
        done.errors.contains("was killed, and is started again"),
        "{}",
        done.errors
    );
}

#[test]
fn with_no_arguments_it_gives_a_verdict() {
    let done = experiment("", &[]);
    assert_eq!(done.status, Some(0), "{}", done.errors);
    for text in ["p99 ms", "\ncommit ", "\nread-uncommitted ", "\nPASS: "] {
        assert!(done.output.contains(text), "{}", done.output);
    }
}

#[test]
fn a_list_makes_a_sweep_and_a_seed_repeats_its_choices() {
    let flags = "--json --protocol v1,v2 --producers 1,2 --transactions 12 --abort-ratio 0.5";
    let reports = experiment(flags, &[]).reports(0);
    let outline = |it: &Value| {
        let total = it["committed"].as_u64().unwrap() + it["aborted"].as_u64().unwrap();
        let (protocol, second_phase) = (&it["plan"]["protocol"], &it["phases"][1]["phase"]);
        format!("{protocol} {total} {second_phase}").replace('"', "")
    };
    let expected = [
        "V1 12 add-partitions",
        "V1 24 add-partitions",
        "V2 12 produce",
        "V2 24 produce",
    ];
    assert_eq!(reports.iter().map(outline).collect::<Vec<_>>(), expected);
    assert_eq!(reports[1]["aborted"], reports[3]["aborted"]);
    assert!((1..24).contains(&reports[1]["aborted"].as_u64().unwrap()));
}

#[test]
fn csv_has_one_header_and_a_row_for_each_phase() {
    let flags = "--csv --seed 1,2 --transactions 2 --abort-ratio 0";
    let output = experiment(flags, &[]).output;
    let rows: Vec<Vec<_>> = output.lines().map(|it| it.split(',').collect()).collect();
    assert_eq!(
        (rows.len(), rows[0][0]),
        (1 + 2 * 8, "protocol"),
        "{output}"
    );
    for row in &rows[1..] {
        assert_eq!((row.len(), row[24]), (rows[0].len(), "PASS"));
    }
    // Scripts may go by a column's place.
    assert!(output.starts_with(
        "protocol,producers,transactions,topics,partitions,partitions_per_transaction,records,\
         record_size,abort_ratio,seed,phase,count,per_second,records_per_second,\
         megabytes_per_second,p50_ms,p90_ms,p99_ms,max_ms,committed,aborted,in_doubt,retries,\
         violations,verdict,"
    ));
}

#[test]
fn a_transaction_larger_than_a_batch_is_split() {
    let flags = "--json --producers 1 --transactions 2 --records 30 --record-size 50000";
    assert_eq!(experiment(flags, &[]).reports(0)[0]["verdict"], "PASS");
}

#[test]
fn it_outlasts_a_crash_between_markers() {
    for protocol in ["--protocol v1", "--protocol v2"] {
        let done = with_faults(protocol, "after-marker crash skip=30");
        assert!(done.reports(0)[0]["retries"].as_u64() > Some(0));
        assert_eq!(done.errors.matches("started a temporary Klamm").count(), 2);
    }
}

#[test]
fn it_resends_when_replies_are_lost() {
    let rules = "after-request disconnect api=Produce skip=3 take=3; \
                 after-request disconnect api=EndTxn skip=5 take=3; \
                 before-request error code=NOT_LEADER_OR_FOLLOWER api=Produce skip=12";
    for protocol in ["--protocol v1", "--protocol v2"] {
        let report = &with_faults(protocol, rules).reports(0)[0];
        assert!(report["retries"].as_u64() >= Some(7), "{report}");
        assert_eq!(report["in_doubt"], 0);
    }
}

#[test]
fn a_commit_with_no_clear_answer_may_go_either_way() {
    let rules = "before-request error code=UNKNOWN_SERVER_ERROR api=EndTxn; \
                 after-request error code=UNKNOWN_SERVER_ERROR api=EndTxn skip=4";
    let report = &with_faults("--abort-ratio 0 --producers 1", rules).reports(0)[0];
    assert_eq!(
        (&report["in_doubt"], &report["committed"]),
        (&2.into(), &8.into())
    );
}

#[test]
fn a_broker_that_denies_a_commit_it_made_is_caught() {
    let rules = "after-request error code=INVALID_TXN_STATE api=EndTxn skip=3";
    let report = &with_faults("--abort-ratio 0 --producers 1", rules).reports(1)[0];
    assert_eq!(report["verdict"], "FAIL");
    assert_eq!(report["violations"][0]["kind"], "aborted-but-visible");
}

#[test]
fn it_speaks_old_versions_and_deletes_its_topics() {
    let caps = "klamm.api.max.versions=ApiVersions:1,Produce:5,Fetch:7,Metadata:5,CreateTopics:2,\
                DeleteTopics:1,FindCoordinator:1,InitProducerId:0,AddPartitionsToTxn:0,EndTxn:0";
    let broker = Setup::new().set(caps).start();
    let flags = format!(
        "--json --transactions 3 --bootstrap {}",
        broker.addresses[0]
    );
    let done = experiment(&flags, &[]);
    assert_eq!(done.reports(0)[0]["plan"]["protocol"], "V1");
    assert!(!done.errors.contains("left on the broker"));
    let kept = experiment(&format!("{flags} --keep-topics"), &[]);
    assert!(
        kept.errors
            .contains("left on the broker: klamm-experiment-")
    );
    let refused = experiment(&format!("{flags} --protocol v2"), &[]);
    assert!(refused.errors.contains("use --protocol v1"));
}

#[test]
fn a_run_that_cannot_be_made_names_the_cause() {
    let web_server = TcpListener::bind("127.0.0.1:0").unwrap();
    let wrong_port = format!("--bootstrap {}", web_server.local_addr().unwrap());
    let answering = std::thread::spawn(move || {
        let (mut client, _) = web_server.accept().unwrap();
        client.write_all(b"HTTP/1.1 400 Bad Request\r\n").unwrap();
        client
    });
    for (flags, cause) in [
        (&*wrong_port, "speaks HTTP, and is not a Kafka listener"),
        ("--abort-ratio 2", "from 0 to 1"),
        ("--topics 1 --partitions 2", "make only 2"),
        ("--record-size 2000000", "MESSAGE_TOO_LARGE"),
        ("--override klamm.durability=none", "klamm.durability"),
        ("--override listeners=nonsense", "listeners cannot be"),
        (
            "--override listeners=OWN://127.0.0.1:0 --override listener.security.protocol.map=OWN:PLAINTEXT",
            "needs a listener named PLAINTEXT",
        ),
    ] {
        let done = experiment(flags, &[]);
        assert_eq!(done.status, Some(2), "{flags}: {}", done.errors);
        assert!(done.errors.contains(cause), "{flags}: {}", done.errors);
    }
    answering.join().unwrap();
}

#[test]
fn each_override_takes_effect_or_is_named() {
    let kept = TempDir::new().unwrap();
    let port = TcpListener::bind("127.0.0.1:0")
        .unwrap()
        .local_addr()
        .unwrap();
    let settings = [
        &format!("listeners=PLAINTEXT://{port}"),
        &format!(" log.dir = {}", kept.path().display()),
        "klamm.log.format=text",
    ];
    let done = experiment("--json --transactions 1", &settings);
    assert_eq!(done.reports(0).len(), 1);
    assert!(done.errors.contains(&format!("Klamm on {port}")));
    assert!(done.errors.contains("ignoring --override klamm.log.format"));
    assert!(kept.path().join("meta.properties").exists());

    let story = experiment("--scenario commit", &["no.such.key=1"]);
    assert!(story.errors.contains("no.such.key"), "{}", story.errors);
}

#[test]
fn a_bootstrap_list_must_name_one_cluster() {
    let start = |id: &str| {
        Setup::new()
            .set(&format!("klamm.cluster.id={id}"))
            .set("listeners=A://127.0.0.1:0,B://127.0.0.1:0")
            .set("listener.security.protocol.map=A:PLAINTEXT,B:PLAINTEXT")
            .start()
    };
    let [one, twin, other] = ["first", "first", "second"].map(start);
    for (second, status) in [
        (&one.addresses[0], 0),
        (&one.addresses[1], 0),
        (&twin.addresses[0], 2),
        (&other.addresses[0], 2),
    ] {
        let flags = format!("--transactions 1 --bootstrap {},{second}", one.addresses[0]);
        let done = experiment(&flags, &[]);
        assert_eq!(done.status, Some(status), "{}", done.errors);
        assert_eq!(done.errors.contains("names two clusters"), status == 2);
    }
}

/// Returns once the load runs, with a connection to its broker.
fn start_long_run(temporary: &TempDir) -> (Child, TcpStream) {
    let mut command = command("--producers 1 --transactions 100000", temporary);
    let mut child = command.stderr(Stdio::piped()).spawn().unwrap();
    let mut lines = BufReader::new(child.stderr.as_mut().unwrap()).lines();
    let mut after = |text: &str| {
        let rest = |line: String| Some(line.strip_prefix(text)?.to_owned());
        lines.find_map(|line| rest(line.unwrap())).unwrap()
    };
    let connection = TcpStream::connect(after("started a temporary Klamm on ")).unwrap();
    after("run 1 of 1");
    (child, connection)
}

fn await_end_of(connection: &TcpStream) {
    let started = Instant::now();
    connection.set_nonblocking(true).unwrap();
    let is_open = |error: std::io::Error| error.kind() == std::io::ErrorKind::WouldBlock;
    while connection.peek(&mut [0]).is_err_and(is_open) {
        assert!(started.elapsed() < PATIENCE, "the broker is still running");
        std::thread::sleep(Duration::from_millis(10));
    }
}

#[test]
fn a_signal_ends_the_temporary_broker() {
    for signal in [Signal::INT, Signal::TERM, Signal::KILL] {
        let temporary = TempDir::new().unwrap();
        let (mut child, connection) = start_long_run(&temporary);
        kill_process(Pid::from_child(&child), signal).unwrap();
        let status = child.wait().unwrap();
        await_end_of(&connection);
        if signal != Signal::KILL {
            assert_eq!(status.code(), Some(128 + signal.as_raw()));
            assert_empty(&temporary);
        }
    }
}
