mod access;
mod checks;
mod placeholders;
mod roles;

use std::fmt::Write;
use std::path::{Path, PathBuf};

use super::error::ConfigError;
use super::table::Setting;
use super::*;

type Loaded = Result<(Config, Vec<String>), ConfigError>;

fn load(text: &str, overrides: &[&str]) -> Loaded {
    load_all(text, &[], overrides)
}

fn load_all(text: &str, variables: &[(&str, &str)], overrides: &[&str]) -> Loaded {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, text).unwrap();
    let overrides: Vec<String> = overrides.iter().map(ToString::to_string).collect();
    let name = file.path().to_str().unwrap();
    let sources = Sources {
        file: Some(file.path()),
        variables: &Vec::from_iter(variables.iter().map(|(k, v)| (k.into(), v.into()))),
        overrides: &overrides,
    };
    let unnamed = |text: &String| text.replace(name, "FILE");
    let (config, warnings) = Config::load(&sources).map_err(|e| ConfigError(unnamed(&e.0)))?;
    Ok((config, warnings.iter().map(unnamed).collect()))
}

/// Over the built-in file. Each word is `NAME=value`.
fn load_variables(text: &str) -> Loaded {
    let pairs = text.split_whitespace().filter_map(|it| it.split_once('='));
    let variables: Vec<_> = pairs.map(|(k, v)| (k.into(), v.into())).collect();
    let sources = Sources {
        variables: &variables,
        ..Sources::default()
    };
    Config::load(&sources)
}

fn config(text: &str) -> Config {
    let (config, warnings) = load(text, &[]).unwrap();
    assert_eq!(warnings, [""; 0]);
    config
}

#[test]
fn the_built_in_file_serves_loopback() {
    let (config, warnings) = Config::load(&Sources::default()).unwrap();
    assert_eq!(warnings, [""; 0]);
    assert_eq!(
        config.get("listeners").unwrap(),
        "PLAINTEXT://localhost:9092"
    );
    assert_eq!(config.metadata_log_dir, Path::new("./klamm-data"));
    assert_eq!(config.transaction_state_log_num_partitions, 1);
}

#[test]
fn a_usual_kafka_file_loads_without_a_warning() {
    let config = config(
        "process.roles=broker,controller
         node.id=7
         controller.quorum.bootstrap.servers=localhost:9093
         listeners=PLAINTEXT://:9092,CONTROLLER://:9093
         inter.broker.listener.name=PLAINTEXT
         advertised.listeners=PLAINTEXT://kafka:29092,CONTROLLER://localhost:9093
         controller.listener.names=CONTROLLER
         listener.security.protocol.map=CONTROLLER:PLAINTEXT,PLAINTEXT:PLAINTEXT,SSL:SSL
         num.network.threads=3
         socket.send.buffer.bytes=102400
         log.dirs=/a, /b
         num.recovery.threads.per.data.dir=2
         offsets.topic.replication.factor=1
         share.coordinator.state.topic.min.isr=1
         transaction.state.log.min.isr=1
         log.retention.hours=24",
    );
    assert_eq!(config.node_id, 7);
    assert_eq!(config.log_dirs, ["/a", "/b"].map(PathBuf::from));
    assert_eq!(config.topic_defaults.retention_ms, 86_400_000);
    let listener = Listener {
        name: "PLAINTEXT".into(),
        host: None,
        port: 9092,
        advertised_host: Some("kafka".into()),
        advertised_port: Some(29092),
        tls: None,
        sasl: None,
        quota: Default::default(),
    };
    assert_eq!(config.listeners, [listener]);
}

#[test]
fn only_a_real_host_is_advertised() {
    let config = config(
        "listeners=a://:0,b://0.0.0.0:1,c://[::1]:2
         listener.security.protocol.map=a:plaintext,B:PLAINTEXT,c:Plaintext",
    );
    let listeners = config.listeners.iter();
    let advertised: Vec<_> = listeners
        .map(|l| (l.advertised_host.as_deref(), l.advertised_port))
        .collect();
    let expected = [(None, None), (None, Some(1)), (Some("::1"), Some(2))];
    assert_eq!(advertised, expected);
}

#[test]
fn words_may_have_any_letter_case() {
    let config = config(
        "delete.topic.enable=FALSE
         klamm.durability=Process
         log.cleanup.policy=Compact, DELETE
         log.message.timestamp.type=logappendtime",
    );
    assert!(!config.delete_topic_enable);
    assert_eq!(config.durability, Durability::Process);
    assert_eq!(config.given["log.cleanup.policy"], "compact,delete");
    let timestamps = config.topic_defaults.message_timestamp_type;
    assert_eq!(timestamps, TimestampType::LogAppendTime);
}

#[test]
fn the_finest_unit_wins() {
    let retention_ms = |text| config(text).topic_defaults.retention_ms;
    assert_eq!(retention_ms("log.retention.hours=-1"), -1);
    assert_eq!(
        retention_ms("log.retention.minutes=2\nlog.retention.hours=1"),
        120_000
    );
    assert_eq!(
        retention_ms("log.retention.ms=5\nlog.retention.minutes=2"),
        5
    );
}

#[test]
fn overrides_win_under_either_name() {
    let text = "log.dirs=/file\nlog.dir=/weaker\nbroker.id=3";
    assert_eq!(config(text).log_dirs, [Path::new("/file")]);
    let (config, _) = load(text, &["log.dir = /override"]).unwrap();
    assert_eq!(config.log_dirs, [Path::new("/override")]);
    assert_eq!(config.node_id, 3);
}

#[test]
fn variables_are_spelled_as_in_the_container_image() {
    let key = |name| environment::key_of(name, "1").unwrap();
    assert_eq!(key("KAFKA_A_B__C___D"), "a.b_c-d");
    let (config, warnings) =
        load_variables("KAFKA_BROKER_ID=4 KAFKA_KLAMM_DURABILITY=process KAFKA_COLOUR=secret")
            .unwrap();
    assert_eq!(
        (config.node_id, config.durability),
        (4, Durability::Process)
    );
    insta::assert_snapshot!(warnings.join("\n"), @r#"ignoring settings that Klamm does not have: "colour" from the variable KAFKA_COLOUR"#);
    insta::assert_snapshot!(load_variables("KAFKA_NUM_PARTITIONS=0").unwrap_err(), @r#"the variable KAFKA_NUM_PARTITIONS: num.partitions cannot be "0": use 1 or more"#);
}

#[test]
fn variables_of_the_jvm_of_clients_and_of_kubernetes_change_nothing() {
    let loaded = load_variables(
        "PATH=/bin KAFKA_OPTS=-Dx KAFKA_HEAP_OPTS=-Xmx1G KAFKA_VERSION=4.4.0 KAFKA_JMX_PORT=9101
         KAFKA_LOG4J_ROOT_LOGLEVEL=WARN KAFKA_BOOTSTRAP_SERVERS=a:1 KAFKA_SASL_PASSWORD=secret
         KAFKA_PORT=tcp://a:9092 KAFKA_PORT_9092_TCP_ADDR=a KAFKA_SERVICE_HOST=a CLUSTER_ID=
         KAFKA_SERVICE_PORT_CLIENTS=1 KAFKA_SSL_PORT=tcp://a:9093 KAFKA_SSL_SERVICE_HOST=a",
    );
    assert_eq!(loaded, load_variables(""));
}

#[test]
fn advertised_variables_stand_in_for_missing_listeners() {
    let advertised = "KAFKA_ADVERTISED_LISTENERS=PLAINTEXT://kafka:9094";
    let (config, warnings) = load_variables(advertised).unwrap();
    assert_eq!(config.get("listeners").unwrap(), "PLAINTEXT://:9094");
    assert_eq!(config.http_listener, None);
    assert!(warnings[0].contains("the web page is off"), "{warnings:?}");

    let both = format!("{advertised} KAFKA_LISTENERS=PLAINTEXT://localhost:1");
    let (config, _) = load_variables(&both).unwrap();
    assert_eq!(config.get("listeners").unwrap(), "PLAINTEXT://localhost:1");
    assert!(config.http_listener.is_some());
}

#[test]
fn a_heartbeat_must_come_within_the_session() {
    let errors = [
        "group.consumer.heartbeat.interval.ms=45000",
        "group.consumer.session.timeout.ms=5000",
    ];
    insta::assert_snapshot!(errors.map(|text| load(text, &[]).unwrap_err().0).join("\n"), @r#"
    FILE line 1: group.consumer.heartbeat.interval.ms cannot be "45000": use less than group.consumer.session.timeout.ms (45000)
    FILE line 1: group.consumer.session.timeout.ms cannot be "5000": use more than group.consumer.heartbeat.interval.ms (5000)
    "#);
}

#[test]
fn unknown_keys_share_one_warning() {
    let (_, warnings) = load("colour=red\nNUM_PARTITIONS=2\nretention.ms=1", &[]).unwrap();
    insta::assert_snapshot!(warnings.join("\n"), @r#"ignoring settings that Klamm does not have: "NUM_PARTITIONS" (did you mean num.partitions?) from FILE line 2, "colour" from FILE line 1, "retention.ms" (did you mean log.retention.ms?) from FILE line 3"#);
}

#[test]
fn an_empty_file_gets_a_warning() {
    let (_, warnings) = load("# nothing\n", &[]).unwrap();
    assert!(warnings[0].contains("/tmp/kafka-logs"), "{warnings:?}");
}

#[test]
fn an_error_names_the_line_the_value_and_the_cure() {
    let files = [
        "\nnum.partitions=0",
        "log.segment.bytes=1GB",
        "log.cleaner.min.cleanable.ratio=0,5",
        "delete.topic.enable=yes",
        "klamm.durability=never",
        "klamm.transaction.version=3",
        "klamm.api.max.versions=Produce:5,Fletch:7",
        "log.dirs=",
        "log.dirs=/a,/a/",
        "log.dirs=\"/a\"",
        "listeners=localhost:9092",
        "listeners=OUTSIDE://:9092",
        "listeners=PLAINTEXT://:1,PLAINTEXT://:2",
        "advertised.listeners=OUTSIDE://a:1",
        "advertised.listeners=PLAINTEXT://0.0.0.0:1",
    ];
    let errors = files.map(|text| load(text, &[]).unwrap_err().0);
    insta::assert_snapshot!(errors.join("\n"), @r#"
    FILE line 2: num.partitions cannot be "0": use 1 or more
    FILE line 1: log.segment.bytes cannot be "1GB": use a whole number up to 2147483647, with no quotes, unit, separator or comment
    FILE line 1: log.cleaner.min.cleanable.ratio cannot be "0,5": use a number such as 0.5
    FILE line 1: delete.topic.enable cannot be "yes": use true or false
    FILE line 1: klamm.durability cannot be "never": use one of sync, process
    FILE line 1: klamm.transaction.version cannot be "3": use 2 or less
    FILE line 1: klamm.api.max.versions cannot be "Produce:5,Fletch:7": list Kafka APIs with a version each, as in Produce:5,Fetch:7
    FILE line 1: log.dirs cannot be "": name at least one directory
    FILE line 1: log.dirs cannot be "/a,/a/": name each directory once
    FILE line 1: log.dirs cannot be "\"/a\"": write the path without quotes
    FILE line 1: listeners cannot be "localhost:9092": list each as NAME://host:port with a port up to 65535, as in PLAINTEXT://localhost:9092
    FILE line 1: listeners cannot be "OUTSIDE://:9092": add OUTSIDE:PLAINTEXT, or another protocol, to listener.security.protocol.map
    FILE line 1: listeners cannot be "PLAINTEXT://:1,PLAINTEXT://:2": PLAINTEXT is listed twice; give each its own name
    FILE line 1: advertised.listeners cannot be "OUTSIDE://a:1": add OUTSIDE to listeners, or remove it here
    FILE line 1: advertised.listeners cannot be "PLAINTEXT://0.0.0.0:1": give PLAINTEXT a host that clients can reach
    "#);
}

#[test]
fn a_listener_has_the_brokers_security_settings_under_its_own() {
    let config = config(
        "listeners=SSL://:1,A://:2,SASL_SSL://:3,CONTROLLER://:4
         listener.security.protocol.map=A:SSL
         controller.listener.names=CONTROLLER
         listener.name.controller.gssapi.sasl.jaas.config=unused
         security.inter.broker.protocol=SSL
         ssl.keystore.type=pem
         ssl.keystore.location=/all.pem
         ssl.truststore.certificates=-----END
         ssl.client.auth=required
         listener.name.a.ssl.client.auth=Requested
         sasl.enabled.mechanisms=scram-sha-512,SCRAM-SHA-256
         connections.max.reauth.ms=7
         listener.name.sasl_ssl.scram-sha-512.connections.max.reauth.ms=9",
    );
    let client_auth = |listener: &Listener| listener.tls.as_ref().unwrap().client_auth;
    assert_eq!(
        config.listeners.iter().map(client_auth).collect::<Vec<_>>(),
        [
            ClientAuth::Required,
            ClientAuth::Requested,
            ClientAuth::None
        ]
    );
    assert_eq!(
        config.listeners[2].sasl.as_ref().unwrap().mechanisms,
        [(Mechanism::ScramSha256, 7), (Mechanism::ScramSha512, 9)]
    );
}

#[test]
fn a_security_setting_is_honoured_or_refused_and_no_secret_is_shown() {
    let files = [
        "listeners=SSL://:1",
        "listeners=SSL://:1\nssl.keystore.location=/k\nssl.keystore.type=BKS",
        "listeners=SSL://:1\nssl.keystore.key=-----BEGIN sesame",
        "listeners=SSL://:1\nssl.keystore.type=PEM\nssl.keystore.location=/k\nssl.client.auth=required",
        "listeners=SASL_PLAINTEXT://:1",
        "listeners=SASL_PLAINTEXT://:1\nsasl.enabled.mechanisms=PLAIN",
        "listeners=SASL_PLAINTEXT://:1\nsasl.enabled.mechanisms=PLAIN\n\
         listener.name.sasl_plaintext.plain.sasl.jaas.config=my.Module required user_a=sesame;",
        "listener.name.typo.ssl.client.auth=required",
        "delegation.token.secret.key=sesame",
        "SSL.Cipher.Suites=sesame",
        "klamm.scram.initial.users=alice:sesame",
        "authorizer.class.name=kafka.security.authorizer.AclAuthorizer",
        "super.users=admin",
    ];
    let errors = files.map(|text| load(text, &[]).unwrap_err().0).join("\n");
    assert!(!errors.contains("sesame"));
    insta::assert_snapshot!(errors, @r#"
    FILE line 1: listeners cannot be "SSL://:1": SSL uses TLS, so set ssl.keystore.location, or ssl.keystore.key and ssl.keystore.certificate.chain
    FILE line 3: ssl.keystore.type cannot be "BKS": use JKS, PKCS12 or PEM
    FILE line 2: ssl.keystore.key cannot be this value: give PEM text, and end each line but the last with \
    FILE line 4: ssl.client.auth cannot be "required": clients are asked for certificates, so set ssl.truststore.location or ssl.truststore.certificates, to say who signs them
    sasl.enabled.mechanisms: SASL_PLAINTEXT uses SASL, so list one or more of PLAIN, SCRAM-SHA-256, SCRAM-SHA-512, OAUTHBEARER
    listener.name.sasl_plaintext.plain.sasl.jaas.config: PLAIN is enabled, so give its users as user_NAME="PASSWORD": here, or under KafkaServer in a file that KAFKA_OPTS names with -Djava.security.auth.login.config
    FILE line 3: "listener.name.sasl_plaintext.plain.sasl.jaas.config": write it as `org.apache.kafka.common.security.plain.PlainLoginModule required key="value" ...;`, on one logical line
    FILE line 1: "listener.name.typo.ssl.client.auth": there is no such listener, or Klamm does not support this security setting
    FILE line 1: "delegation.token.secret.key": Klamm does not support this security setting; remove it to run without that protection
    FILE line 1: "SSL.Cipher.Suites": Klamm does not support this security setting; remove it to run without that protection
    FILE line 1: klamm.scram.initial.users cannot be this value: list each as SCRAM-SHA-256=[name=alice,password=secret], or with SCRAM-SHA-512
    FILE line 1: authorizer.class.name cannot be "kafka.security.authorizer.AclAuthorizer": Klamm has only org.apache.kafka.metadata.authorizer.StandardAuthorizer
    FILE line 1: super.users cannot be "admin": list them as User:alice;User:bob
    "#);
}

#[test]
fn the_settings_page_matches_the_tables() {
    const HEADING: &str = "## Broker settings\n";
    let code = |text: Option<String>| match text {
        Some(text) if !text.is_empty() => format!("`{text}`"),
        _ => String::new(),
    };
    let mut tables = format!("{HEADING}\n| Setting | Default | Meaning |\n| --- | --- | --- |\n");
    for Setting { key, about, .. } in Config::SETTINGS {
        let default = code(Config::default().get(key));
        writeln!(tables, "| `{key}` | {default} | {about} |").unwrap();
    }
    tables += "\n## Topic settings\n\n| Setting | Default | Broker setting | Meaning |\n";
    tables += "| --- | --- | --- | --- |\n";
    for setting @ Setting { key, about, .. } in TopicConfig::SETTINGS {
        let default = code(TopicConfig::default().get(key));
        let synonyms = code(Some(setting.synonyms.join("`, `")));
        writeln!(tables, "| `{key}` | {default} | {synonyms} | {about} |").unwrap();
    }

    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("docs/settings.md");
    let page = std::fs::read_to_string(&path).unwrap();
    let expected = page.split(HEADING).next().unwrap().to_owned() + &tables;
    if std::env::var_os("UPDATE_DOCS").is_some() {
        std::fs::write(path, expected).unwrap();
    } else {
        assert!(page == expected, "run UPDATE_DOCS=1 cargo test settings");
    }
}
