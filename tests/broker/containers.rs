//! What containers and scripts rely on: variables, mapped ports, the ready file and completions.

use std::fs;
use std::process::Command;

use kafka_protocol::messages::describe_configs_request::DescribeConfigsResource;
use kafka_protocol::messages::incremental_alter_configs_request::{
    AlterConfigsResource, AlterableConfig,
};
use kafka_protocol::messages::*;
use rustix::process::Signal;

use crate::support::{Client, Setup, klamm, text};

const BROKER: i8 = 4;
const ADVERTISED: &str = "advertised.listeners";

/// The single-node block in the documentation of Apache Kafka's image, but on free loopback ports
/// and in the working directory.
fn compose() -> Setup {
    let block = "KAFKA_NODE_ID: 1
        KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: CONTROLLER:PLAINTEXT,PLAINTEXT:PLAINTEXT,PLAINTEXT_HOST:PLAINTEXT
        KAFKA_ADVERTISED_LISTENERS: PLAINTEXT_HOST://localhost:9092,PLAINTEXT://broker:19092
        KAFKA_PROCESS_ROLES: broker,controller
        KAFKA_CONTROLLER_QUORUM_VOTERS: 1@broker:29093
        KAFKA_LISTENERS: CONTROLLER://127.0.0.1:0,PLAINTEXT_HOST://127.0.0.1:0,PLAINTEXT://127.0.0.1:0
        KAFKA_INTER_BROKER_LISTENER_NAME: PLAINTEXT
        KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
        CLUSTER_ID: 4L6g3nShT-eMCtK--X86sw
        KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: 1
        KAFKA_GROUP_INITIAL_REBALANCE_DELAY_MS: 0
        KAFKA_TRANSACTION_STATE_LOG_MIN_ISR: 1
        KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR: 1
        KAFKA_LOG_DIRS: kraft-combined-logs";
    let own = (Setup::bare().variable("KAFKA_KLAMM_HTTP_LISTENER", ""))
        .variable("KAFKA_KLAMM_LOG_FORMAT", "json");
    let pairs = block.lines().filter_map(|it| it.trim().split_once(": "));
    pairs.fold(own, |setup, (name, value)| setup.variable(name, value))
}

/// Each API that names the broker must give the same address.
fn advertised(client: &mut Client) -> String {
    let node = &client.call(1, &MetadataRequest::default()).brokers[0];
    let member = &client.call(0, &DescribeClusterRequest::default()).brokers[0];
    let find = FindCoordinatorRequest::default().with_key(text("id"));
    let found = client.call(3, &find.with_key_type(1));
    assert_eq!((&member.host, member.port), (&node.host, node.port));
    assert_eq!((&found.host, found.port), (&node.host, node.port));
    format!("{}:{}", node.host, node.port)
}

fn setting(client: &mut Client, key: &str) -> String {
    let resource = DescribeConfigsResource::default()
        .with_resource_type(BROKER)
        .with_resource_name(text("1"))
        .with_configuration_keys(Some(vec![text(key)]));
    let request = DescribeConfigsRequest::default().with_resources(vec![resource]);
    let value = &client.call(4, &request).results[0].configs[0].value;
    value.as_deref().unwrap_or("hidden").into()
}

/// `None` deletes the change. Returns the refusal, if any.
fn advertise(client: &mut Client, value: Option<&str>) -> Option<String> {
    let edit = AlterableConfig::default()
        .with_name(text(ADVERTISED))
        .with_config_operation(value.is_none().into())
        .with_value(value.map(text));
    let resource = AlterConfigsResource::default()
        .with_resource_type(BROKER)
        .with_resource_name(text("1"))
        .with_configs(vec![edit]);
    let request = IncrementalAlterConfigsRequest::default().with_resources(vec![resource]);
    let answer = client.call(1, &request).responses.remove(0);
    (answer.error_code != 0).then(|| answer.error_message.unwrap().to_string())
}

#[test]
fn the_usual_compose_block_works() {
    let cluster_id = |client: &mut Client| client.call(2, &MetadataRequest::default()).cluster_id;
    let mut broker = compose().start();
    let addresses = broker.addresses.iter();
    let told: Vec<_> = (addresses.map(|it| advertised(&mut Client::connect(*it)))).collect();
    assert_eq!(told, ["localhost:9092", "broker:19092"]);
    let given = Some(text("4L6g3nShT-eMCtK--X86sw"));
    assert_eq!(cluster_id(&mut broker.connect()), given);
    assert!(broker.setup.home().join("kraft-combined-logs").exists());
    assert!(broker.events("config.warning").is_empty());
    broker.stop();

    let broker = broker.setup.clone().variable("CLUSTER_ID", "other").start();
    assert_eq!(cluster_id(&mut broker.connect()), given);
    assert_eq!(broker.events("config.warning").len(), 1);
    let refusal = compose().variable("CLUSTER_ID", "a\nb").refusal();
    assert!(refusal.contains("the variable CLUSTER_ID"), "{refusal}");
}

#[test]
fn variables_win_over_the_file_and_overrides_over_both() {
    let setup = (Setup::new().file("server.properties"))
        .variable("KAFKA_NUM_PARTITIONS", "2")
        .variable("KAFKA_GROUP_MAX_SIZE", "2")
        .variable("KAFKA_KLAMM_HTTP_TOKEN", "hunter2")
        .variable("KAFKA_KEYSTORE_PASSWORD", "hunter2")
        .set("group.max.size=3")
        .rust_log("trace");
    let file = "log.dirs=data\nbroker.rack=1\nnum.partitions=1\ngroup.max.size=1";
    fs::write(setup.home().join("server.properties"), file).unwrap();
    let mut broker = setup.start();
    let keys = [
        "broker.rack",
        "num.partitions",
        "group.max.size",
        "klamm.http.token",
    ];
    let values = keys.map(|key| setting(&mut broker.connect(), key));
    assert_eq!(values, ["1", "2", "3", "hidden"]);
    broker.stop();
    let log = broker.lines.join("\n");
    assert!(log.contains("KAFKA_KEYSTORE_PASSWORD") && !log.contains("hunter2"));
}

#[test]
fn a_check_prints_the_settings_and_starts_nothing() {
    let home = tempfile::tempdir().unwrap();
    let mut command = klamm();
    command.args(["--check", "--override", "listeners=PLAINTEXT://127.0.0.1:0"]);
    command.envs([
        ("KAFKA_KLAMM_HTTP_TOKEN", "hunter2"),
        ("KAFKA_BROKER_ID", "07"),
    ]);
    let output = command.current_dir(&home).output().unwrap();
    let printed = String::from_utf8(output.stdout).unwrap();
    for line in [
        "node.id=7",
        "klamm.http.token=[hidden]",
        "log.dirs=./klamm-data",
    ] {
        assert!(printed.lines().any(|it| it == line), "{printed}");
    }
    assert!(output.status.success() && !home.path().join("klamm-data").exists());
}

#[test]
fn the_advertised_address_can_be_changed_while_running() {
    let mut broker = compose().start();
    let mut client = broker.connect();
    let mapped = "PLAINTEXT_HOST://docker.example:32768";
    assert_eq!(advertise(&mut client, Some(mapped)), None);
    assert_eq!(advertised(&mut client), "docker.example:32768");
    assert_eq!(setting(&mut client, ADVERTISED), mapped);
    let inside = advertised(&mut Client::connect(broker.addresses[1]));
    assert_eq!(inside, "broker:19092");
    for (value, cure) in [
        ("docker.example:1", "NAME://host:port"),
        ("OTHER://docker.example:1", "add OTHER to listeners"),
        ("PLAINTEXT://0.0.0.0:1", "a host that clients can reach"),
    ] {
        let refusal = advertise(&mut client, Some(value)).unwrap();
        assert!(refusal.contains(cure), "{refusal}");
    }
    broker.stop();

    let broker = broker.setup.start();
    let mut client = broker.connect();
    assert_eq!(advertised(&mut client), "docker.example:32768");
    assert_eq!(advertise(&mut client, None), None);
    assert_eq!(advertised(&mut client), "localhost:9092");
}

#[test]
fn the_ready_file_names_the_addresses_of_a_running_broker() {
    let setup = (Setup::new().ready_file("ready")).set("klamm.http.listener=127.0.0.1:0");
    let path = setup.home().join("ready");
    for signal in [Signal::KILL, Signal::TERM] {
        let mut broker = setup.start();
        let [kafka, http] = broker.addresses[..] else {
            panic!("{:?}", broker.addresses);
        };
        let expected = format!("PLAINTEXT://{kafka}\nhttp://{http}\n");
        assert_eq!(fs::read_to_string(&path).unwrap(), expected);
        broker.stop_with(signal);
        assert_eq!(path.exists(), signal == Signal::KILL);
    }

    fs::write(&path, "PLAINTEXT://127.0.0.1:1\n").unwrap();
    setup.clone().set("num.partitions=0").refusal();
    assert!(!path.exists(), "a stale file outlived a failed start");
    fs::write(&path, "listeners=PLAINTEXT://:0\n").unwrap();
    assert!(setup.refusal().contains("not a list of addresses") && path.exists());
    let refusal = Setup::new().ready_file("missing/ready").refusal();
    assert!(refusal.contains("--ready-file"), "{refusal}");
}

#[test]
fn bash_completes_subcommands_and_flags() {
    let script = klamm().args(["completions", "bash"]).output().unwrap();
    let script = String::from_utf8(script.stdout).unwrap();
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, script).unwrap();
    let complete = r#". "$0"; COMP_WORDS=(klamm "$@"); COMP_CWORD=$#
        _klamm klamm "${COMP_WORDS[$#]}" "${COMP_WORDS[$# - 1]}"; echo "${COMPREPLY[@]}""#;
    for (words, completed) in [("exp", "experiment\n"), ("txn show --m", "--mermaid\n")] {
        let mut bash = Command::new("bash");
        bash.args(["-c", complete]).arg(file.path());
        let output = bash.args(words.split(' ')).output().unwrap();
        assert_eq!(String::from_utf8_lossy(&output.stdout), completed);
    }
}
