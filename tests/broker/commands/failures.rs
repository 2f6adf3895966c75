//! A wrong address, a missing topic, TLS and SASL, and a closed pipe.

use std::io::Write;

use super::{assert_fails, command, printed, run, start, text};
use crate::security::{Authority, USERS};
use crate::support::Setup;

const COMMANDS: [&str; 9] = [
    "topic create new",
    "topic list",
    "topic describe one",
    "group list",
    "group describe g",
    "produce one",
    "consume one -e",
    "shell",
    "topic delete one",
];

#[test]
fn a_wrong_address_is_named() {
    // Bound and not listening, so it refuses, and nobody else can take it.
    let closed = tokio::net::TcpSocket::new_v4().unwrap();
    closed.bind(([127, 0, 0, 1], 0).into()).unwrap();
    let address = closed.local_addr().unwrap();
    std::thread::scope(|scope| {
        for line in COMMANDS {
            let cause = format!("no reply from {address}: Connection refused");
            scope.spawn(move || assert_fails(run(&format!("{line} -b {address}"), ""), &cause));
        }
    });
    assert_fails(run("topic list -b 127.0.0.1:port", ""), "is not HOST:PORT");
    let broker = start();
    printed(run(
        &format!("topic list -b {address},{}", broker.addresses[0]),
        "",
    ));
}

#[test]
fn a_missing_topic_is_named_and_not_created() {
    let broker = start();
    for line in [
        "topic describe none",
        "topic delete none",
        "produce none",
        "consume none",
        "consume one none -g g",
    ] {
        assert_fails(broker.try_feed(line, "a\n"), "there is no topic \"none\"");
    }
    let script = "init a\nbegin a\nsend a none x\n";
    assert_fails(
        broker.try_feed("shell", script),
        "line 3: there is no topic \"none\"",
    );
    for line in ["produce three -p 3", "consume three -p 0,3"] {
        assert_fails(broker.try_feed(line, ""), "three has no partition 3");
    }
    assert!(!broker.ask("topic list").contains("none"));
}

#[test]
fn a_closed_pipe_ends_each_command_quietly() {
    let broker = start();
    broker.feed("produce one", "a\n");
    broker.ask("consume one -g g -e");
    for line in COMMANDS {
        let (reader, writer) = std::io::pipe().unwrap();
        drop(reader);
        let mut child = command(&broker.line(line)).stdout(writer).spawn().unwrap();
        let _ = child.stdin.take().unwrap().write_all(b"show\n");
        let output = child.wait_with_output().unwrap();
        assert_eq!(
            (output.status.code(), &*text(&output.stderr)),
            (Some(0), ""),
            "{line}"
        );
    }

    // No further record comes whose printing would fail.
    broker.feed("produce three", "a\n");
    let mut consumer = broker.spawn("consume three");
    consumer.read_line();
    consumer.lines = None;
    assert_eq!(consumer.finish(), (Some(0), String::new()));
}

#[test]
fn a_login_is_made_or_its_refusal_named() {
    let broker = (Setup::new().flags("--topic one").set(USERS))
        .set("listeners=SASL_PLAINTEXT://127.0.0.1:0")
        .set("sasl.enabled.mechanisms=PLAIN,SCRAM-SHA-512")
        .set("klamm.scram.initial.users=SCRAM-SHA-512=[name=ann,password=sesame]")
        .start();
    let with = |properties: String| {
        let mut file = tempfile::NamedTempFile::new_in(broker.setup.home()).unwrap();
        write!(
            file,
            "\u{feff}security.protocol=SASL_PLAINTEXT \r\n{properties}"
        )
        .unwrap();
        format!("--command-config {}", file.keep().unwrap().1.display())
    };
    let java = |password: &str| {
        with(format!(
            "sasl.mechanism=PLAIN\r\nsasl.jaas.config=x.Module required \\\r\n  username=\"ann\" password=\"{password}\";"
        ))
    };
    let kcat = |mechanism: &str, password: &str| {
        with(format!(
            "sasl.mechanisms={mechanism}\nsasl.username=ann\nsasl.password={password}"
        ))
    };
    broker.feed(
        &format!("produce one --transactional-id t {}", java("sesame")),
        "a\n",
    );
    assert_eq!(
        broker.ask(&format!(
            "consume one -e -g g {}",
            kcat("SCRAM-SHA-512", "sesame")
        )),
        "a\n"
    );

    for line in COMMANDS {
        let output = broker.try_feed(&format!("{line} {}", java("guess")), "");
        assert_fails(
            output,
            "refuses the user \"ann\" with SASL_AUTHENTICATION_FAILED",
        );
    }
    for (flags, cause) in [
        (kcat("SCRAM-SHA-512", "guess"), "SASL_AUTHENTICATION_FAILED"),
        (kcat("SCRAM-SHA-256", "sesame"), "and not SCRAM-SHA-256"),
        (String::new(), "--command-config"),
        ("-F /no/such/file".into(), "cannot read the settings file"),
    ] {
        assert_fails(broker.try_feed(&format!("topic list {flags}"), ""), cause);
    }
}

#[test]
fn a_client_logs_in_again_before_its_session_ends() {
    let mut broker = (Setup::new().flags("--topic one").set(USERS))
        .set("listeners=SASL_PLAINTEXT://127.0.0.1:0")
        .set("sasl.enabled.mechanisms=PLAIN")
        .set("connections.max.reauth.ms=2000")
        .start();
    let flags = "-X security.protocol=sasl_plaintext -X sasl.mechanism=PLAIN -X sasl.username=ann -X sasl.password=sesame";
    // A retry would hide a connection that the broker closes, but the log tells of it.
    let mut producer = broker.spawn(&format!("produce one --verbose {flags}"));
    producer.write("a\n");
    producer.read_line();
    std::thread::sleep(std::time::Duration::from_millis(2100));
    producer.write("b\n");
    assert_eq!(producer.read_line(), "one-0 offset 1");
    broker.stop();
    assert!(
        !broker.lines.concat().contains("re-authenticate"),
        "{:?}",
        broker.lines
    );
}

#[test]
fn both_sides_of_tls_are_checked() {
    let (authority, other) = (Authority::new(), Authority::new());
    let broker = authority.setup().set("ssl.client.auth=required").start();
    let file = |name: &str, text: String| {
        let path = broker.setup.home().join(name);
        std::fs::write(&path, text).unwrap();
        path.display().to_string()
    };
    let (certificate, key) = authority.issue("ann");
    let own = file("ann.pem", key.serialize_pem() + &certificate.pem());
    let (trusted, wrong) = (
        file("ca.pem", authority.0.pem()),
        file("other.pem", other.0.pem()),
    );
    let list = |host: &str, listener: usize, properties: &str| {
        let properties = file(
            "client.properties",
            format!("security.protocol=SSL\n{}", properties.replace(' ', "\n")),
        );
        let port = broker.addresses[listener].port();
        run(&format!("topic list -b {host}:{port} -F {properties}"), "")
    };
    let java = format!(
        "ssl.truststore.type=PEM ssl.truststore.location={trusted} ssl.keystore.type=PEM ssl.keystore.location={own}"
    );
    let kcat = |ca: &str| {
        format!("ssl.ca.location={ca} ssl.key.location={own} ssl.certificate.location={own}")
    };
    printed(list("localhost", 0, &java));
    printed(list("localhost", 0, &kcat(&trusted)));
    printed(list(
        "127.0.0.1",
        0,
        &format!("{java} ssl.endpoint.identification.algorithm="),
    ));
    printed(list(
        "localhost",
        0,
        &format!("{} enable.ssl.certificate.verification=false", kcat(&wrong)),
    ));

    assert_fails(list("127.0.0.1", 0, &java), "is not for the host 127.0.0.1");
    assert_fails(list("localhost", 0, &kcat(&wrong)), "the certificate of");
    assert_fails(
        list("localhost", 0, &format!("ssl.ca.location={trusted}")),
        "certificate",
    );
    assert_fails(list("localhost", 1, &java), "TLS");
    assert_fails(broker.try_feed("topic list", ""), "TLS");
}
