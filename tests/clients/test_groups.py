"""Every client produces, and consumes in a group whose members come and go."""

import pytest

from clients.catalog import CLIENTS, cases
from clients.records import assert_exactly_once, numbered, printed, wait_until_consumed
from harness.process import wait_for

PARTITIONS = 6
QUICK = ["java-4.4.0-kip848", "java-3.9.1", "confluent-1.7.0", "kafka-python", "franz-go", "kafkajs", "kcat"]


@pytest.mark.parametrize("client", cases(CLIENTS, quick=QUICK))
def test_a_group_reads_each_record_once_through_rebalances(broker, observer, processes, name, full, client):
    wave_size = 20_000 if full else 1000
    sent = []

    def share_a_wave(*members):
        def balanced():
            shares = observer.assignments(name)
            even = [len(share) for share in shares] == [PARTITIONS // len(members)] * len(members)
            return even and {partition for share in shares for partition in share} == set(range(PARTITIONS))

        wait_for(f"{len(members)} members to share the partitions", balanced, *members)
        wave = list(numbered(range(len(sent), len(sent) + wave_size)))
        client.produce(processes, broker.address, name, wave)
        sent.extend(wave)
        wait_until_consumed(observer, name, name, *members)

    observer.create_topic(name, PARTITIONS)
    first = client.start(processes, "consume", broker.address, name, name)
    share_a_wave(first)
    second = client.start(processes, "consume", broker.address, name, name)
    share_a_wave(first, second)
    first.stop()
    assert len({record.partition for record in printed(second)}) == PARTITIONS // 2
    share_a_wave(second)
    second.stop()

    stored = observer.read(name)
    assert_exactly_once(stored, sent)
    consumed = [*printed(first), *printed(second)]
    assert_exactly_once(consumed, sent)
    assert sorted(consumed) == stored


@pytest.mark.full
@pytest.mark.parametrize("family", ["java-4.4.0", "confluent", "franz-go"])
def test_a_group_changes_its_protocol_one_member_at_a_time(broker, observer, processes, name, family):
    old, new = CLIENTS[family], CLIENTS[f"{family}-kip848"]
    observer.create_topic(name, PARTITIONS)
    members, sent = [], []
    for client in (old, old, new, new, old, old):
        if len(members) >= 2:
            members[-2].stop()
        members.append(client.start(processes, "consume", broker.address, name, name))
        shares = [PARTITIONS // len(members[-2:])] * len(members[-2:])
        wait_for("a rebalance", lambda even=shares: list(map(len, observer.assignments(name))) == even, *members[-2:])
        wave = list(numbered(range(len(sent), len(sent) + 1000)))
        observer.write(name, wave)
        sent.extend(wave)
        wait_until_consumed(observer, name, name, *members[-2:])
    for member in members[-2:]:
        member.stop()
    assert_exactly_once(sorted(record for member in members for record in printed(member)), sent)
