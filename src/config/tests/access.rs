//! Whatever restricts access is taken or refused.

use std::collections::BTreeMap;

use super::*;
use crate::types::Text;

const PLAIN: &str = "org.apache.kafka.common.security.plain.PlainLoginModule required";

fn users(listener: &Listener) -> Vec<(&str, &str)> {
    let users = listener.sasl.as_ref().unwrap().plain_users.iter();
    users
        .map(|(name, password)| (&**name, password.reveal()))
        .collect()
}

#[test]
fn an_old_host_name_and_port_stand_in_for_listeners() {
    let listeners = |loaded: Loaded| loaded.unwrap().0.get("listeners").unwrap();
    for (loaded, expected) in [
        (load("host.name=10.0.0.1", &[]), "PLAINTEXT://10.0.0.1:9092"),
        (load("host.name=::1\nport=7", &[]), "PLAINTEXT://[::1]:7"),
        (
            load("host.name=a\nlisteners=PLAINTEXT://a:1", &[]),
            "PLAINTEXT://a:1",
        ),
        (
            load_variables("KAFKA_CFG_PORT=7"),
            "PLAINTEXT://localhost:7",
        ),
        (
            load_variables("KAFKA_HOST_NAME=a KAFKA_ADVERTISED_LISTENERS=PLAINTEXT://b:7"),
            "PLAINTEXT://a:7",
        ),
    ] {
        assert_eq!(listeners(loaded), expected);
    }
}

#[test]
fn what_cannot_restrict_access_as_asked_is_refused() {
    for (text, named) in [
        ("host.name=127.0.0.1\nlisteners=PLAINTEXT://:1", "host.name"),
        (
            "client.quota.callback.class=a.B",
            "client.quota.callback.class",
        ),
        ("quota.producer.default=1", "quota.producer.default"),
        ("ssl.engine.factory.class=a.B", "ssl.engine.factory.class"),
        ("sasl.server.callback.handler.class=a.B", "sasl.server"),
        ("sasl.jaas.config=a.B required;", "listener.name.LISTENER"),
        ("listener.name.typo.max.connections=1", "no such listener"),
        ("LISTENERS=PLAINTEXT://localhost:1", "write it as listeners"),
        (
            "KAFKA_CFG_SSL_CLIENT_AUTH=required",
            "write it as ssl.client.auth",
        ),
    ] {
        let error = load(text, &[]).unwrap_err().0;
        assert!(error.contains(named), "{error}");
    }
    let tls = "KAFKA_LISTENERS=SSL://:1 KAFKA_SSL_KEYSTORE_FILENAME=a";
    for (text, named) in [
        (
            "KAFKA_CFG_AUTHORIZER_CLASS_NAME=a.B",
            "KAFKA_CFG_AUTHORIZER_CLASS_NAME",
        ),
        (
            "KAFKA_CFG_NUM_PARTITIONS=1 KAFKA_NUM_PARTITIONS=2",
            "different values",
        ),
        ("ALLOW_PLAINTEXT_LISTENER=no", "ALLOW_PLAINTEXT_LISTENER"),
        ("KAFKA_MOUNTED_CONF_DIR=/a", "server.properties"),
        (
            "KAFKA_SSL_KEY_CREDENTIALS=missing",
            "/etc/kafka/secrets/missing",
        ),
        (
            &format!("{tls} KAFKA_OPTS=-Dcom.sun.net.ssl.checkRevocation=true"),
            "checkRevocation",
        ),
        // Bitnami's image asks for certificates unless it is told not to.
        (
            &tls.replace("KAFKA_L", "KAFKA_CFG_L"),
            "ssl.truststore.location",
        ),
    ] {
        let error = load_variables(text).unwrap_err().0;
        assert!(error.contains(named), "{error}");
    }
}

#[test]
fn what_asks_for_nothing_is_accepted() {
    config(
        "ssl.protocol=TLS
         ssl.secure.random.implementation=SHA1PRNG
         ssl.trustmanager.algorithm=PKIX
         listener.name.plaintext.ssl.endpoint.identification.algorithm=https
         sasl.kerberos.service.name=kafka
         principal.builder.class=org.apache.kafka.common.security.authenticator.DefaultKafkaPrincipalBuilder",
    );
}

#[test]
fn asking_for_certificates_without_tls_gets_a_warning() {
    let (_, warnings) = load_variables("KAFKA_TLS_CLIENT_AUTH=required").unwrap();
    assert!(warnings[0].contains("has no effect"), "{warnings:?}");
    let unused = "KAFKA_CFG_LISTENER_SECURITY_PROTOCOL_MAP=PLAINTEXT:PLAINTEXT,SSL:SSL";
    assert_eq!(load_variables(unused).unwrap().1, [""; 0]);
}

#[test]
fn the_images_variables_give_stores_and_users() {
    let secret = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&secret, "one,two\n").unwrap();
    let secret = secret.path().display();
    let (config, warnings) = load_variables(&format!(
        "KAFKA_CFG_NODE_ID=0 KAFKA_CFG_LISTENERS=SASL_SSL://127.0.0.1:1 KAFKA_CLIENT_USERS=ann,bob
         KAFKA_CLIENT_PASSWORDS_FILE={secret} KAFKA_SSL_KEYSTORE_CREDENTIALS={secret}
         KAFKA_SSL_KEYSTORE_FILENAME=k.jks KAFKA_TLS_TRUSTSTORE_FILE=/t.jks
         KAFKA_TLS_SASL_SSL_CLIENT_AUTH=requested
         KAFKA_CFG_LISTENER_NAME_SASL_SSL_SCRAM_SHA_512_CONNECTIONS_MAX_REAUTH_MS=9"
    ))
    .unwrap();
    assert_eq!((config.node_id, warnings.len()), (0, 0));
    let listener = &config.listeners[0];
    assert_eq!(listener.host.as_deref(), Some("127.0.0.1"));
    let tls = listener.tls.as_ref().unwrap();
    let store = StoreSource::JavaFile(
        "/etc/kafka/secrets/k.jks".into(),
        Some(Secret::new("one,two")),
    );
    assert_eq!(
        (&tls.identity.key.source, tls.client_auth),
        (&store, ClientAuth::Requested)
    );
    assert_eq!(users(listener), [("ann", "one"), ("bob", "two")]);
    assert_eq!(
        listener.sasl.as_ref().unwrap().mechanisms[2],
        (Mechanism::ScramSha512, 9)
    );
    assert_eq!(config.scram_initial_users.0.len(), 4);
}

#[test]
fn a_listener_takes_its_users_from_the_strongest_place() {
    let file = tempfile::NamedTempFile::new().unwrap();
    let sections = format!(
        "KafkaServer {{ {PLAIN} user_all=\"${{pw}}\"; {PLAIN} user_all=later; }};
         b.KafkaServer {{ {PLAIN} user_b=2; }};
         KafkaClient {{ {PLAIN} user_client=\"${{unset}}\"; }};"
    );
    std::fs::write(&file, sections).unwrap();
    let options = format!(
        "-Xmx1G -Djava.security.auth.login.config={}",
        file.path().display()
    );
    let text = format!(
        "listeners=A://:1,B://:2,C://:3
         listener.security.protocol.map=A:SASL_PLAINTEXT,B:SASL_PLAINTEXT,C:SASL_PLAINTEXT
         sasl.enabled.mechanisms=PLAIN
         sasl.jaas.config={PLAIN} user_last=4;
         listener.name.a.plain.sasl.jaas.config={PLAIN} user_a=1;"
    );
    let (config, _) =
        load_all(&text, &[("KAFKA_OPTS", &format!("{options} -Dpw=3"))], &[]).unwrap();
    let found = Vec::from_iter(config.listeners.iter().flat_map(users));
    assert_eq!(found, [("a", "1"), ("b", "2"), ("all", "3")]);
    assert_eq!(users(&super::config(&text).listeners[2]), [("last", "4")]);

    let variables = [("KAFKA_OPTS", &*options)];
    let error = load_all(&text, &variables, &[]).unwrap_err().0;
    assert!(error.contains(r#""user_all" has a ${name}"#), "{error}");
    let (_, warnings) = load_all("node.id=1", &variables, &[]).unwrap();
    assert!(
        warnings[0].contains("no listener uses SASL"),
        "{warnings:?}"
    );
}

fn with_dynamic(text: &str, this: &[(&str, &str)], every: &[(&str, &str)]) -> Loaded {
    let stored = [this, every].map(|pairs| {
        BTreeMap::<Text, Text>::from_iter(pairs.iter().map(|&(k, v)| (k.into(), v.into())))
    });
    config(text).with_dynamic(stored.each_ref())
}

#[test]
fn what_was_changed_at_run_time_wins_over_the_file() {
    let (config, warnings) = with_dynamic(
        "listeners=SSL://:1\nssl.keystore.location=/k\nmax.connections=1\nlog.cleaner.backoff.ms=1",
        &[
            ("listener.name.ssl.ssl.client.auth", "required"),
            ("listener.name.ssl.ssl.truststore.location", "/t"),
            ("max.connections", "3"),
        ],
        &[
            ("config.providers", "a"),
            ("config.providers.a.class", "a.B"),
            ("log.cleaner.backoff.ms", "soon"),
            ("log.retention.ms", "5"),
            ("max.connections", "2"),
            ("max.connections.per.ip", "4"),
            ("num.io.threads", "9"),
            ("super.users", "User:a"),
        ],
    )
    .unwrap();
    assert_eq!(
        (config.max_connections, config.max_connections_per_ip),
        (3, 4)
    );
    assert_eq!(config.log_cleaner_backoff_ms, 1);
    let tls = config.listeners[0].tls.as_ref().unwrap();
    assert_eq!(tls.client_auth, ClientAuth::Required);
    insta::assert_snapshot!(warnings.join("\n"), @r#"ignoring broker settings that were changed at run time: "log.cleaner.backoff.ms", "num.io.threads", "super.users", "config.providers", "config.providers.a.class""#);
}

#[test]
fn a_restriction_from_run_time_that_cannot_apply_is_refused_until_it_is_waived() {
    let key = "listener.name.plaintext.principal.builder.class";
    let error = with_dynamic("node.id=1", &[(key, "a.B")], &[])
        .unwrap_err()
        .0;
    assert!(
        error.starts_with(&format!("the metadata log: {key:?}")),
        "{error}"
    );
    let waiver = format!("klamm.ignored.dynamic.settings={key}");
    let (_, warnings) = with_dynamic(&waiver, &[(key, "a.B")], &[]).unwrap();
    assert!(warnings[0].contains(key));
}
