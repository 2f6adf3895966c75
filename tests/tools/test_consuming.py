"""The console producer and consumer, and the tools for consumer groups."""

from datetime import UTC, datetime

import pytest
from confluent_kafka import Consumer, Producer, TopicPartition

from harness.observer import client_settings
from harness.process import PATIENCE_SECONDS, wait_for

START = datetime(2020, 1, 1, tzinfo=UTC)


@pytest.fixture
def idle_group(broker, observer, name):
    """Two partitions of ten records a minute apart, and a group with no members at offsets 4 and 6."""
    observer.create_topic(name, 2, {"retention.ms": "-1"})
    producer = Producer(client_settings(broker))
    for partition in range(2):
        for minute in range(10):
            timestamp = 1000 * (int(START.timestamp()) + 60 * minute)
            producer.produce(name, value=str(minute), partition=partition, timestamp=timestamp)
    assert producer.flush(PATIENCE_SECONDS) == 0
    consumer = Consumer(client_settings(broker) | {"group.id": name})
    consumer.committed([TopicPartition(name, 0)], PATIENCE_SECONDS)  # Waits for the coordinator.
    consumer.commit(offsets=[TopicPartition(name, 0, 4), TopicPartition(name, 1, 6)], asynchronous=False)
    consumer.close()
    return name


def test_the_console_consumer_prints_what_the_console_producer_read(tools, observer, name):
    observer.create_topic(name, 1)
    lines = "colour:red\tapple\tcrisp\ncolour:yellow,shape:bent\tbanana\tsoft\n"
    parsing = "--reader-property parse.key=true --reader-property parse.headers=true"
    tools.run(f"console-producer --topic {name} {parsing} --compression-codec zstd", stdin=lines)
    printing = "--formatter-property print.key=true --formatter-property print.headers=true"
    reading = f"--topic {name} --group {name} --from-beginning --max-messages 2"
    assert tools.run(f"console-consumer {reading} {printing}") == lines
    assert observer.committed_offsets(name, name) == {0: 2}


@pytest.mark.full
def test_the_console_consumer_starts_at_an_offset(tools, idle_group):
    printed = tools.run(f"console-consumer --topic {idle_group} --partition 1 --offset 7 --max-messages 3")
    assert printed.split() == ["7", "8", "9"]


def test_consumer_groups_shows_lag(tools, idle_group):
    columns = ("PARTITION", "CURRENT-OFFSET", "LOG-END-OFFSET", "LAG")
    described = tools.table(f"consumer-groups --describe --group {idle_group}", *columns)
    assert described == [("0", "4", "10", "6"), ("1", "6", "10", "4")]


@pytest.mark.full
@pytest.mark.parametrize(
    ("how", "offsets"),
    [
        ("--to-earliest", [0, 0]),
        ("--to-latest", [10, 10]),
        ("--to-offset 8", [8, 8]),
        ("--shift-by -5", [0, 1]),
        ("--to-datetime 2020-01-01T00:02:30.000Z", [3, 3]),
        ("--by-duration PT1H", [10, 10]),
    ],
)
def test_consumer_groups_resets_offsets(tools, observer, idle_group, how, offsets):
    reset = f"consumer-groups --reset-offsets --group {idle_group} --all-topics {how} --execute"
    assert tools.table(reset, "PARTITION", "NEW-OFFSET") == [(str(p), str(o)) for p, o in enumerate(offsets)]
    assert observer.committed_offsets(idle_group, idle_group) == dict(enumerate(offsets))


@pytest.mark.full
def test_consumer_groups_deletes_offsets_and_groups(tools, observer, idle_group):
    group = f"consumer-groups --group {idle_group}"
    assert "Successful" in tools.run(f"{group} --delete-offsets --topic {idle_group}:0")
    assert observer.committed_offsets(idle_group, idle_group) == {1: 6}
    assert idle_group in tools.run("consumer-groups --list").splitlines()
    assert "was successful" in tools.run(f"{group} --delete")
    assert idle_group not in tools.run("consumer-groups --list").splitlines()
    assert observer.committed_offsets(idle_group, idle_group) == {}


@pytest.mark.full
def test_configs_changes_a_group(tools, name):
    group = f"configs --entity-type groups --entity-name {name}"
    tools.run(f"{group} --alter --add-config consumer.session.timeout.ms=50000")
    assert "  consumer.session.timeout.ms=50000 sensitive=false" in tools.run(f"{group} --describe")


@pytest.mark.full
@pytest.mark.parametrize(("protocol", "assignor"), [("classic", "range"), ("consumer", "uniform")])
def test_consumer_groups_describes_and_protects_a_live_group(tools, observer, idle_group, protocol, assignor):
    settings = f"--command-property group.protocol={protocol} --command-property client.id=reader"
    member = tools.start(f"console-consumer --topic {idle_group} --group {idle_group} {settings}")
    wait_for(
        "the member to commit", lambda: observer.committed_offsets(idle_group, idle_group) == {0: 10, 1: 10}, member
    )
    assert sorted(member.lines()) == sorted("456789" + "6789")

    group = f"consumer-groups --group {idle_group}"
    members = tools.table(f"{group} --describe --members", "HOST", "CLIENT-ID", "#PARTITIONS")
    assert members == [("/127.0.0.1", "reader", "2")]
    assert tools.run(f"{group} --describe --state").split()[-3:] == [assignor, "Stable", "1"]
    listed = tools.run("groups --list").splitlines()
    assert [idle_group, protocol.title(), "consumer"] in [line.split() for line in listed]

    assert f"group '{idle_group}' is inactive" in tools.refusal(
        f"{group} --reset-offsets --all-topics --to-earliest --execute"
    )
    assert "GroupNotEmptyException" in tools.refusal(f"{group} --delete")
    assert observer.committed_offsets(idle_group, idle_group) == {0: 10, 1: 10}
