//! Kafka 4.4 refuses each of the settings that are refused here.

use super::*;

const NODE: &str = "process.roles=broker,controller
    node.id=1
    controller.quorum.voters=1@localhost:9093
    listeners=PLAINTEXT://:9092,CONTROLLER://:9093
    controller.listener.names=CONTROLLER\n";

#[test]
fn a_wrong_value_is_refused_also_where_the_setting_has_no_effect() {
    for line in [
        "broker.id=2",
        "default.replication.factor=three",
        "process.roles=brokr",
        "process.roles=",
        "num.io.threads=0",
        "offsets.topic.replication.factor=40000",
        "auto.leader.rebalance.enable=yes",
        "security.inter.broker.protocol=TLS",
        "group.share.delivery.count.limit=11",
        "log.cleaner.io.buffer.load.factor=0,9",
        "max.connections.per.ip=0",
        "max.connections.per.ip.overrides=localhost",
    ] {
        let error = load(&format!("{NODE}{line}"), &[]).unwrap_err().0;
        let key = line.split('=').next().unwrap();
        assert!(
            error.starts_with(&format!("FILE line 6: {key} cannot be")),
            "{error}"
        );
    }
    assert!(load(NODE, &["broker.id=2"]).is_err());
    assert_eq!(config(&format!("{NODE}broker.id=01")).contradiction, None);
}

#[test]
fn a_contradiction_that_does_klamm_no_harm_is_noted() {
    for (lines, key) in [
        ("node.id=2", "controller.quorum.voters"),
        ("process.roles=broker", "controller.quorum.voters"),
        (
            "controller.quorum.voters=localhost:9093",
            "controller.quorum.voters",
        ),
        (
            "controller.quorum.bootstrap.servers=a",
            "controller.quorum.bootstrap.servers",
        ),
        ("listeners=PLAINTEXT://:9092", "controller.listener.names"),
        (
            "listeners=PLAINTEXT://:9092,CONTROLLER://:9092",
            "listeners",
        ),
        (
            "advertised.listeners=PLAINTEXT://a:1,PLAINTEXT://b:2",
            "advertised.listeners",
        ),
        (
            "listener.security.protocol.map=PLAINTEXT:PLAINTEXT",
            "listener.security.protocol.map",
        ),
        (
            "inter.broker.listener.name=INTERNAL",
            "inter.broker.listener.name",
        ),
        (
            "inter.broker.listener.name=CONTROLLER",
            "inter.broker.listener.name",
        ),
        (
            "security.inter.broker.protocol=SSL",
            "security.inter.broker.protocol",
        ),
        ("early.start.listeners=OTHER", "early.start.listeners"),
        (
            "group.consumer.session.timeout.ms=6000",
            "group.consumer.session.timeout.ms",
        ),
        (
            "replica.fetch.wait.max.ms=40000",
            "replica.fetch.wait.max.ms",
        ),
        ("queued.max.request.bytes=1000", "queued.max.request.bytes"),
        ("log.retention.hours=0", "log.retention.hours"),
    ] {
        let error = config(&format!("{NODE}{lines}"))
            .contradiction
            .expect(lines)
            .0;
        assert!(error.contains(&format!(": {key} cannot be")), "{error}");
    }
    let (config, _) = load(NODE, &["listeners=PLAINTEXT://:0"]).unwrap();
    assert_eq!(config.contradiction, None);
}

#[test]
fn each_of_kafkas_settings_is_in_one_table_and_takes_its_default() {
    for setting in KafkaSetting::ALL {
        let key = setting.key;
        assert!(
            Config::setting(key)
                .or(TopicConfig::setting_with_synonym(key))
                .is_none(),
            "{key}"
        );
        assert_eq!(
            setting.default.map_or(Ok(()), |it| setting.check(it)),
            Ok(()),
            "{key}"
        );
    }
}
