"""Kafka's tools for share groups, streams groups, quotas and features."""

import pytest

from cluster.admin import call
from differential import build
from differential.pair import request
from harness.process import wait_for

pytestmark = pytest.mark.full


def test_share_groups(tools, observer, name):
    observer.create_topic(name, 1)
    observer.write(name, [("key", str(number)) for number in range(10)])
    group = f"share-groups --group {name}"
    tools.run(f"{group} --reset-offsets --topic {name} --to-earliest --execute")
    read = tools.run(f"console-share-consumer --topic {name} --group {name} --max-messages 10")
    assert read.split()[:10] == [str(number) for number in range(10)]
    observer.write(name, [("key", "more")] * 3)
    assert tools.table(f"{group} --describe", "TOPIC", "LAG") == [(name, "3")]
    assert name in tools.run("share-groups --list").split()
    assert tools.table(f"{group} --describe --state", "GROUP") == [(name,)]
    tools.run(f"{group} --delete-offsets --topic {name}")
    assert "was successful" in tools.run(f"{group} --delete")
    assert name not in tools.run("share-groups --list").split()


def test_streams_groups(tools, broker, observer, name):
    observer.create_topic(name, 2)
    observer.write(name, [(str(number), "value") for number in range(10)])
    observer.set_setting("group", name, "streams.initial.rebalance.delay.ms", "0")
    beat = request("StreamsGroupHeartbeat", 0, GroupId=name, MemberId="member")
    topology = {"Subtopologies": [{"SubtopologyId": "0", "SourceTopics": [name]}]}
    no_tasks = {"ActiveTasks": [], "StandbyTasks": [], "WarmupTasks": []}
    join = beat.but(RebalanceTimeoutMs=60_000, Topology=topology, ProcessId="process", **no_tasks)
    wait_for("tasks", lambda: call(lambda: broker, join)["ActiveTasks"])
    group = f"streams-groups --group {name}"
    assert name in tools.run("streams-groups --list").split()
    assert "ACTIVE: 0:[0,1]" in tools.run(f"{group} --describe --members")
    call(lambda: broker, beat.but(MemberEpoch=-1))
    call(lambda: broker, build.commit_offsets(9, name, *((build.Topic(name, ""), it, 0) for it in (0, 1))))
    tools.run(f"{group} --reset-offsets --input-topic {name} --to-latest --execute")
    assert observer.committed_offsets(name, name) == observer.end_offsets(name)
    assert "was successful" in tools.run(f"{group} --delete")


def test_configs_sets_and_shows_quotas(tools, name):
    entity = f"--entity-type users --entity-name {name} --entity-type clients --entity-default"
    tools.run(f"configs --alter {entity} --add-config producer_byte_rate=1024")
    assert "producer_byte_rate=1024" in tools.run(f"configs --describe {entity}")
    tools.run(f"configs --alter {entity} --delete-config producer_byte_rate")
    assert "producer_byte_rate" not in tools.run(f"configs --describe {entity}")
