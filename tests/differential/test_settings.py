"""Describing and changing settings."""

import os
import re
import subprocess
from pathlib import Path

import pytest

from differential import build, steps
from differential.build import (
    APPEND,
    BROKER,
    DELETE,
    MISSING,
    SET,
    SUBTRACT,
    TOPIC,
    alter_incrementally,
    describe_configs,
)
from differential.coverage import every_version
from differential.pair import request
from harness import install
from harness.brokers import KAFKA_VERSION
from harness.process import run

DEFAULT = 5
OWN_DEFAULTS = {
    "advertised.listeners",
    "group.coordinator.rebalance.protocols",
    "listener.security.protocol.map",
    "metadata.log.dir",
    "queued.max.request.bytes",
}
VALUES = [
    "",
    " 1 ",
    "-2",
    "-1",
    "0",
    "1",
    "0.5",
    "1.5",
    "22",
    "1048576",
    "2147483648",
    "TRUE",
    "x",
    "compact",
    "*",
    "0:1",
]


def changed(pair, topic, sent):
    steps.administer(pair, sent)
    pair.ok(describe_configs(4, TOPIC, topic.name).but(IncludeSynonyms=True))


@every_version("DescribeConfigs")
def test_describing(pair, version):
    topic = steps.create_topic(pair, settings={"retention.ms": "1000000000", "min.cleanable.dirty.ratio": "0.25"})
    for name in (topic.name, "__consumer_offsets", "__transaction_state"):
        pair.ok(describe_configs(version, TOPIC, name).but(IncludeSynonyms=True, IncludeDocumentation=True))
    for keys in (None, [], ["retention.ms", "nonsense"]):
        pair.ok(describe_configs(version, TOPIC, topic.name, keys))
    for kind, name in [
        (TOPIC, MISSING.name),
        (TOPIC, "no name"),
        (TOPIC, ""),
        (BROKER, "2"),
        (BROKER, "x"),
        (BROKER, ""),
    ]:
        pair.send(describe_configs(version, kind, name))
    for kind in (0, 3):
        pair.send(describe_configs(version, kind, topic.name))
    pair.ok(request("DescribeConfigs", version))


def test_the_settings_of_the_broker(pair):
    kafka, klamm = pair.apart("broker-settings", describe_configs(4, BROKER, "1"))
    theirs = {it["Name"]: it for it in kafka["Results"][0]["Configs"]}
    ours = {it["Name"]: it for it in klamm["Results"][0]["Configs"]}
    assert theirs.keys() <= ours.keys()
    for field in ("ConfigType", "IsSensitive"):
        assert {name: ours[name][field] for name in theirs} == {name: it[field] for name, it in theirs.items()}
    shared = [name for name, it in theirs.items() if it["ConfigSource"] == DEFAULT and name not in OWN_DEFAULTS]
    assert "default.replication.factor" in shared
    for reply, settings in ((kafka, theirs), (klamm, ours)):
        reply["Results"][0]["Configs"] = {name: settings[name]["Value"] for name in shared}
    pair.alike(kafka, klamm)


@pytest.mark.full
def test_a_check_refuses_what_kafka_refuses(pair, tmp_path):
    node = """process.roles=broker,controller
        node.id=1
        controller.quorum.voters=1@localhost:9093
        listeners=PLAINTEXT://:9092,CONTROLLER://:9093
        controller.listener.names=CONTROLLER"""
    kafka, _ = pair.apart("broker-settings", describe_configs(4, BROKER, "1"))
    values = ["", "-2", "0", "2", "2000000000", "x"]
    lines = [f"{setting['Name']}={value}" for setting in kafka["Results"][0]["Configs"] for value in values]
    for number, line in enumerate(lines):
        (tmp_path / str(number)).write_text(f"{node}\n{line}")
    source = Path(__file__).with_name("CheckSettings.java")
    classes = install.java_classes([source], f"org.apache.kafka:kafka_2.13:{KAFKA_VERSION}")
    refusals = dict(it.split(" ", 1) for it in run([*install.java(classes, "CheckSettings"), tmp_path]).splitlines())
    assert len(refusals) > len(lines) / 3
    # Whether a class exists depends on the jars beside Kafka.
    refusals = {name: it for name, it in refusals.items() if not re.search(r"Class (\S+ could |can)not be found", it)}

    def passes(name):
        command = [os.environ["KLAMM_BIN"], "--check", tmp_path / name]
        return subprocess.run(command, capture_output=True, check=False).returncode == 0

    assert {lines[int(name)]: reason for name, reason in refusals.items() if passes(name)} == {}


@pytest.mark.full
def test_every_topic_setting_takes_the_same_values(pair, topic):
    for setting in pair.ok(describe_configs(4, TOPIC, topic.name))["Results"][0]["Configs"]:
        for value in VALUES:
            pair.send(alter_incrementally(1, TOPIC, topic.name, (SET, setting["Name"], value)).but(ValidateOnly=True))


@every_version("AlterConfigs")
def test_replacing(pair, topic, version):
    def replace(*settings, kind=TOPIC, name=topic.name):
        configs = [{"Name": key, "Value": value} for key, value in settings]
        resource = {"ResourceType": kind, "ResourceName": name, "Configs": configs}
        return request("AlterConfigs", version, Resources=[resource])

    for sent in [
        replace(("nonsense", "1")),
        replace(("retention.ms", "soon")),
        replace(("retention.ms", None)),
        replace(("retention.ms", "1"), ("retention.ms", "2")),
        replace(("retention.ms", "1"), name=MISSING.name),
        replace(name=""),
        replace(kind=0),
        replace(kind=BROKER, name="2"),
    ]:
        pair.send(sent)
    pair.where_kafka_hangs(replace().but(Resources=replace().fields["Resources"] * 2), klamm="INVALID_REQUEST")
    changed(pair, topic, replace(("retention.bytes", "5000")).but(ValidateOnly=True))
    changed(pair, topic, replace(("retention.bytes", " 5000"), ("cleanup.policy", "compact, delete")))
    changed(pair, topic, replace(("segment.ms", "100000000")))


@every_version("IncrementalAlterConfigs")
def test_changing(pair, topic, version):
    def change(*changes, kind=TOPIC, name=topic.name):
        return alter_incrementally(version, kind, name, *changes)

    for sent in [
        change((SET, "nonsense", "1")),
        change((DELETE, "nonsense", None)),
        change((SET, "retention.ms", None)),
        change((APPEND, "retention.ms", "1")),
        change((APPEND, "cleanup.policy", "nonsense")),
        change((SET, "retention.ms", "1"), (DELETE, "retention.ms", None)),
        change((SET, "min.compaction.lag.ms", "9"), (SET, "max.compaction.lag.ms", "8")),
        change((SET, "retention.ms", "1"), name=MISSING.name),
        change(kind=0),
        change(kind=BROKER, name="2"),
        change((SET, "node.id", "2"), kind=BROKER, name="1"),
        change((SET, "default.replication.factor", "2"), kind=BROKER, name="1"),
        change((SET, "num.io.threads", "many"), kind=BROKER, name="1"),
        change().but(Resources=change().fields["Resources"] * 2),
    ]:
        pair.send(sent)
    pair.where_kafka_fails(change((9, "retention.ms", "1")), klamm="INVALID_REQUEST")
    changed(pair, topic, change((APPEND, "cleanup.policy", "compact"), (SET, "retention.bytes", "5000")))
    changed(pair, topic, change((APPEND, "cleanup.policy", "compact,delete"), (DELETE, "retention.bytes", None)))
    changed(pair, topic, change((SUBTRACT, "cleanup.policy", "delete")))
    changed(pair, topic, change((SUBTRACT, "cleanup.policy", "compact")))


def test_defaults_for_the_whole_broker(pair, topic):
    for operation in (SET, DELETE):
        for name, value in (("", "2000000"), ("1", "3000000")):
            changed(pair, topic, alter_incrementally(1, BROKER, name, (operation, "message.max.bytes", value)))
            pair.ok(describe_configs(4, BROKER, name, ["message.max.bytes"]).but(IncludeSynonyms=True))


@every_version("ListConfigResources")
def test_listing(pair, topic, version):
    for kinds in ([], [TOPIC], [BROKER, build.BROKER_LOGGER], [build.CLIENT_METRICS, build.GROUP], [TOPIC, TOPIC], [3]):
        pair.send(request("ListConfigResources", version, ResourceTypes=kinds))
