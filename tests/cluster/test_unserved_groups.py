"""Klamm serves neither share nor streams groups, and keeps what Kafka has stored of them."""

import pytest

from cluster.admin import GROUP_KEY, OFFSETS, Admin, call
from cluster.replicas import batches_of
from differential import build
from differential.pair import request
from harness.cluster import Cluster
from harness.process import wait_for
from tools.commands import Tools

pytestmark = [pytest.mark.klamm_only, pytest.mark.full]

SHARE_STATE = "__share_group_state"
SETTINGS = {
    "offsets.topic.num.partitions": "1",
    "offsets.topic.replication.factor": "1",
    "share.coordinator.state.topic.num.partitions": "1",
    "share.coordinator.state.topic.replication.factor": "1",
    "share.coordinator.state.topic.min.isr": "1",
    "transaction.state.log.replication.factor": "1",
    "log.cleaner.backoff.ms": "200",
}


@pytest.fixture
def cluster(controller, tmp_path):
    # Left to itself, Klamm's controller starts with the features of these groups off.
    release = ["--release-version", "4.4"]
    with Cluster(tmp_path, ["kafka"], SETTINGS, controller=controller, format_options=release) as running:
        yield running


def streams_heartbeat(epoch, **fields):
    return request("StreamsGroupHeartbeat", 0, GroupId="streams", MemberId="member", MemberEpoch=epoch, **fields)


def stored(admin):
    wanted = [{"GroupId": "share", "Topics": [{"TopicName": "orders", "Partitions": [0]}]}]
    share = call(admin.any_broker, request("DescribeShareGroupOffsets", 0, Groups=wanted))["Groups"][0]
    streams = call(admin.any_broker, request("StreamsGroupDescribe", 0, GroupIds=["streams"]))["Groups"][0]
    return share["Topics"][0]["Partitions"][0]["StartOffset"], streams["Topology"]["Subtopologies"][0]["SourceTopics"]


def test_the_groups_are_as_they_were_after_klamm_has_compacted_their_log(cluster, processes):
    admin, broker = Admin(cluster), cluster.brokers[1]
    topic = admin.create_topic("orders", [[1]])
    admin.observer.write("orders", [("key", "value")] * 10)
    start = [{"TopicName": "orders", "Partitions": [{"PartitionIndex": 0, "StartOffset": 7}]}]
    call(admin.coordinator(GROUP_KEY, "share"), request("AlterShareGroupOffsets", 0, GroupId="share", Topics=start))
    topology = {"Subtopologies": [{"SubtopologyId": "0", "SourceTopics": ["orders"]}]}
    no_tasks = {"ActiveTasks": [], "StandbyTasks": [], "WarmupTasks": []}
    join = streams_heartbeat(0, RebalanceTimeoutMs=60_000, Topology=topology, ProcessId="process", **no_tasks)
    call(admin.any_broker, join)
    call(admin.any_broker, streams_heartbeat(-1))
    assert stored(admin) == (7, ["orders"])
    share_state, first_batches = batches_of(broker, SHARE_STATE, 0), batches_of(broker, OFFSETS, 0)

    broker.replace_with("klamm")
    consumer = Tools(broker, processes).start("console-share-consumer --topic orders --group share")
    wait_for("the client's complaint", lambda: "does not support the share group" in consumer.stdout.read_text())
    consumer.kill()
    groups = call(admin.any_broker, request("ListGroups", 5))["Groups"]
    assert sorted((it["GroupId"], it["GroupType"]) for it in groups) == [("share", "share"), ("streams", "streams")]
    eager = [(build.SET, "segment.ms", "100"), (build.SET, "min.cleanable.dirty.ratio", "0")]
    call(admin.any_broker, build.alter_incrementally(1, build.TOPIC, OFFSETS, *eager))

    def is_compacted():
        call(admin.any_broker, build.commit_offsets(8, "plain", (topic, 0, 1)))
        return not first_batches.items() <= batches_of(broker, OFFSETS, 0).items()

    wait_for("compaction", is_compacted)
    assert batches_of(broker, SHARE_STATE, 0).items() >= share_state.items()

    broker.replace_with("kafka")
    assert stored(admin) == (7, ["orders"])
