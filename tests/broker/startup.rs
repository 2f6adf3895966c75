//! Starting, stopping, and refusing to start.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::process::Command;
use std::time::{Duration, SystemTime};

use kafka_protocol::messages::MetadataRequest;
use rustix::process::Signal;

use crate::support::{Client, Sender, Setup, batch, klamm, produce_request};

#[test]
fn help_and_version_are_printed() {
    let print = |flag| String::from_utf8(klamm().arg(flag).output().unwrap().stdout).unwrap();
    assert_eq!(
        print("--version"),
        format!("klamm {}\n", env!("CARGO_PKG_VERSION"))
    );
    assert!(print("--help").contains("--override <KEY=VALUE>"));
}

#[test]
fn data_survives_each_way_of_stopping() {
    let setup = Setup::new();
    let mut stored = Vec::new();
    setup.start().connect().create_topic("kept", 1);
    for (offset, signal) in (0..).zip([Signal::TERM, Signal::INT, Signal::KILL]) {
        let mut broker = setup.start();
        let mut client = broker.connect();
        client.call(
            9,
            &produce_request("kept", 0, -1, batch(Sender::Plain, 0, 1, &[b"value"])),
        );
        stored.extend(batch(Sender::Plain, offset, 1, &[b"value"]));
        assert_eq!(broker.stop_with(signal).success(), signal != Signal::KILL);
        assert_eq!(broker.events("broker.ready").len(), 1);
    }
    assert_eq!(setup.start().connect().fetch("kept", 0), stored);
    assert!(setup.data().join("meta.properties").exists());
}

#[test]
fn a_refusal_names_the_setting_and_the_cure() {
    let running = Setup::new().start();
    let same_port = format!("listeners=PLAINTEXT://{}", running.addresses[0]);
    let blocked = Setup::new().set("log.dirs=file/data");
    fs::write(blocked.home().join("file"), "").unwrap();
    let other_node = Setup::new();
    other_node.start().stop();

    let cases = [
        (
            running.setup.clone(),
            ["log.dirs", "in use by another broker"],
        ),
        (
            Setup::new().set(&same_port),
            ["listeners", "choose another"],
        ),
        (blocked, ["log.dirs", "can write to"]),
        (other_node.set("node.id=2"), ["node.id", "set node.id=1"]),
        (
            Setup::new().set("num.partitions=many"),
            ["num.partitions", "many"],
        ),
        (
            Setup::new().file("missing.properties"),
            ["missing.properties", "No such file"],
        ),
        (
            Setup::new().set("listeners=SASL_SSL://:0"),
            ["listeners", "SASL_SSL"],
        ),
    ];
    for (setup, expected) in cases {
        let message = setup.refusal();
        assert!(expected.iter().all(|it| message.contains(it)), "{message}");
    }
    running.connect().assert_served();
}

#[test]
fn a_file_from_any_editor_sets_listeners_and_directories() {
    let setup = Setup::bare().file("server.properties");
    let text = "\u{feff}# Saved on Windows\r\n\
        listeners = INSIDE://:0,\\\r\n    OUTSIDE://127.0.0.1:0  \r\n\
        listener.security.protocol.map=INSIDE:PLAINTEXT,OUTSIDE:PLAINTEXT\r\n\
        advertised.listeners: OUTSIDE://kafka.example:1234\r\n\
        log.dirs=one,two\r\nklamm.log.format=json\r\nno.such.key=1\r\nnor.this=2";
    fs::write(setup.home().join("server.properties"), text).unwrap();
    let broker = setup.start();

    let advertised = |index: usize| {
        let port = broker.addresses[index].port();
        let mut client = Client::connect(([127, 0, 0, 1], port).into());
        let node = client
            .call(1, &MetadataRequest::default())
            .brokers
            .remove(0);
        format!("{}:{}", node.host, node.port)
    };
    assert_eq!(
        advertised(0),
        format!("127.0.0.1:{}", broker.addresses[0].port())
    );
    assert_eq!(advertised(1), "kafka.example:1234");
    assert!(setup.home().join("two/meta.properties").exists());
    let warnings = broker.events("config.warning");
    assert_eq!(warnings.len(), 1);
    assert!(
        warnings[0]["message"]
            .as_str()
            .unwrap()
            .contains("no.such.key")
    );
}

/// A stand-in for cargo counts the builds, since a real one would take minutes.
#[test]
fn the_script_builds_only_when_the_binary_is_missing_or_stale() {
    let root = tempfile::tempdir().unwrap();
    let path = |name: &str| root.path().join(name);
    for directory in ["src", "config", "bin"] {
        fs::create_dir(path(directory)).unwrap();
    }
    for file in ["Cargo.toml", "Cargo.lock", "src/main.rs"] {
        fs::write(path(file), "").unwrap();
    }
    let cargo = "cd \"$(dirname \"$0\")/..\"; echo >>builds; ln -sf /bin/echo target/release/klamm";
    fs::write(path("bin/cargo"), cargo).unwrap();
    fs::set_permissions(path("bin/cargo"), fs::Permissions::from_mode(0o755)).unwrap();
    let script = Path::new(env!("CARGO_MANIFEST_DIR")).join("your_program.sh");
    fs::copy(script, path("your_program.sh")).unwrap();

    let builds_after_a_run = || {
        let mut command = Command::new("sh");
        command
            .arg(path("your_program.sh"))
            .arg("an argument")
            .current_dir("/");
        command.env("PATH", format!("{}:/usr/bin:/bin", path("bin").display()));
        let output = command.env_remove("CARGO_TARGET_DIR").output().unwrap();
        assert_eq!(output.stdout, b"an argument\n", "{output:?}");
        fs::read(path("builds")).unwrap().len()
    };
    assert_eq!([builds_after_a_run(), builds_after_a_run()], [1, 1]);
    let source = fs::File::options()
        .write(true)
        .open(path("src/main.rs"))
        .unwrap();
    source
        .set_modified(SystemTime::now() + Duration::from_secs(60))
        .unwrap();
    assert_eq!(builds_after_a_run(), 2);
}
