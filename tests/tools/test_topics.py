"""The tools for topics, their settings and their logs."""

import json
import re

import pytest
from confluent_kafka import Producer

from harness.observer import client_settings
from harness.process import PATIENCE_SECONDS, wait_for


def test_topics_creates_and_describes(tools, observer, name):
    created = tools.run(f"topics --create --topic {name} --partitions 2 --config retention.ms=3600000")
    assert created == f"Created topic {name}.\n"
    wait_for("the topic to have leaders", lambda: observer.end_offsets(name))

    summary, *partitions = tools.run(f"topics --describe --topic {name}").splitlines()
    topic_id = re.search(r"TopicId: (\S{22})\tPartitionCount: 2\tReplicationFactor: 1\t", summary)[1]
    assert topic_id != "A" * 22
    assert sorted(summary.split("Configs: ")[1].split(",")) == ["min.insync.replicas=1", "retention.ms=3600000"]
    assert [" ".join(line.split()) for line in partitions] == [
        f"Topic: {name} Partition: {index} Leader: 1 Replicas: 1 Isr: 1 Elr: LastKnownElr:" for index in range(2)
    ]


@pytest.mark.full
def test_topics_grows_lists_and_deletes(tools, observer, name):
    observer.create_topic(name, 1)
    tools.run(f"topics --alter --topic {name} --partitions 3")
    wait_for("three partitions", lambda: observer.partitions(name) == [0, 1, 2])
    assert name in tools.run("topics --list").splitlines()
    assert tools.run(f"topics --describe --topic {name} --under-replicated-partitions") == ""
    tools.run(f"topics --delete --topic {name}")
    wait_for("the topic to go", lambda: not observer.partitions(name))


@pytest.mark.full
@pytest.mark.parametrize(
    ("arguments", "reason"),
    [
        ("--create --topic {}", "already exists"),
        ("--create --topic {}-new --replication-factor 2", "InvalidReplicationFactorException"),
        ("--create --topic {}-new --config cleanup.policy=never", "cleanup.policy"),
        ("--alter --topic {} --partitions 1", "InvalidPartitionsException"),
    ],
)
def test_topics_shows_why_it_is_refused(tools, observer, name, arguments, reason):
    observer.create_topic(name, 2)
    assert reason in tools.refusal(f"topics {arguments.format(name)}")
    assert (observer.partitions(name), observer.partitions(f"{name}-new")) == ([0, 1], [])


@pytest.mark.full
def test_configs_changes_a_topic(tools, observer, name):
    observer.create_topic(name, 1, {"retention.ms": "3600000"})
    topic = f"configs --entity-type topics --entity-name {name}"
    changed = tools.run(f"{topic} --alter --add-config max.message.bytes=500 --delete-config retention.ms")
    assert changed == f"Completed updating config for topic {name}.\n"

    assert tools.run(f"{topic} --describe").splitlines()[1:] == [
        "  max.message.bytes=500 sensitive=false synonyms="
        "{DYNAMIC_TOPIC_CONFIG:max.message.bytes=500, DEFAULT_CONFIG:message.max.bytes=1048588}"
    ]
    assert "  retention.ms=604800000 " in tools.run(f"{topic} --describe --all")
    with pytest.raises(AssertionError, match="MSG_SIZE_TOO_LARGE"):
        observer.write(name, [("key", "x" * 1000)])
    refusal = tools.refusal(f"{topic} --alter --add-config retention.ms=soon")
    assert re.search("InvalidConfigurationException: .*soon", refusal)


@pytest.mark.full
@pytest.mark.parametrize(
    ("entity", "source"),
    [("--entity-default", "DYNAMIC_DEFAULT_BROKER_CONFIG"), ("--entity-name 1", "DYNAMIC_BROKER_CONFIG")],
)
def test_configs_changes_a_default_of_the_broker(tools, observer, name, entity, source):
    observer.create_topic(name, 1)
    brokers = f"configs --entity-type brokers {entity}"
    tools.run(f"{brokers} --alter --add-config log.retention.ms=7200000")
    assert "  log.retention.ms=7200000 sensitive=false" in tools.run(f"{brokers} --describe")
    inherited = f"  retention.ms=7200000 sensitive=false synonyms={{{source}:log.retention.ms=7200000}}"
    assert inherited in tools.run(f"configs --topic {name} --describe --all").splitlines()
    tools.run(f"{brokers} --alter --delete-config log.retention.ms")
    assert "log.retention.ms" not in tools.run(f"{brokers} --describe")


@pytest.mark.full
def test_get_offsets_finds_ends_and_times(tools, broker, observer, name):
    observer.create_topic(name, 2, {"retention.ms": "-1"})
    producer = Producer(client_settings(broker))
    for timestamp in (1000, 3000, 9000, 5000):
        producer.produce(name, value="value", partition=0, timestamp=timestamp)
    assert producer.flush(PATIENCE_SECONDS) == 0

    expected = {"latest": [4, 0], "earliest": [0, 0], "max-timestamp": [2], "2000": [1], "10000": []}
    for time, offsets in expected.items():
        printed = tools.run(f"get-offsets --topic {name} --time {time}").split()
        assert printed == [f"{name}:{partition}:{offset}" for partition, offset in enumerate(offsets)], time


@pytest.mark.full
def test_delete_records_moves_the_start_of_a_log(tools, observer, name):
    observer.create_topic(name, 1)
    observer.write(name, [("key", str(number)) for number in range(10)])

    def delete_before(offset):
        plan = {"version": 1, "partitions": [{"topic": name, "partition": 0, "offset": offset}]}
        return f"delete-records --offset-json-file {tools.file('plan.json', json.dumps(plan))}"

    assert f"partition: {name}-0\tlow_watermark: 7" in tools.run(delete_before(7))
    assert tools.run(f"get-offsets --topic {name} --time earliest") == f"{name}:0:7\n"
    assert "OffsetOutOfRangeException" in tools.refusal(delete_before(11))
    assert [record.value for record in observer.read(name)] == ["7", "8", "9"]


@pytest.mark.full
def test_log_dirs_gives_the_sizes_on_disk(tools, broker, observer, name):
    observer.create_topic(name, 2)
    observer.write(name, [(f"key-{number}", "value") for number in range(100)])

    [node] = json.loads(tools.run(f"log-dirs --describe --topic-list {name}").splitlines()[-1])["brokers"]
    [directory] = node["logDirs"]
    assert (node["broker"], directory["logDir"], directory["error"]) == (1, str(broker.data), None)
    on_disk = {log.parent.name: log.stat().st_size for log in broker.data.glob(f"{name}-*/*.log")}
    assert all(on_disk.values())
    assert {entry["partition"]: entry["size"] for entry in directory["partitions"]} == on_disk
