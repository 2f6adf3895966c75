"""Share groups, streams groups and quotas in clusters, also with Kafka's brokers."""

import uuid
from base64 import urlsafe_b64encode
from contextlib import closing

import pytest

from clients.queues import consume_through
from cluster.admin import GROUP_KEY, OFFSETS, call
from differential import build, shares
from differential.batches import Record, batch
from differential.connection import Connection
from differential.pair import error_codes, request
from differential.shares import ACCEPT, RELEASE
from harness.process import wait_for
from tools.commands import Tools

pytestmark = pytest.mark.klamm_only

SHARE_STATE = "__share_group_state"
# Klamm leads, then Kafka, then the other Klamm, and Kafka again.
ORDERS = ([1, 2, 3], [2, 3, 1], [3, 1, 2], [2, 1, 3])


def take(admin, topic, *acknowledgements):
    """A new member's first records. It says of them what it is told to, and holds no other."""
    identity = {"GroupId": topic.name, "MemberId": uuid.uuid4().hex}
    fetch = request("ShareFetch", 2, MaxRecords=2, BatchSize=2, ShareAcquireMode=1, MaxWaitMs=500, **identity)
    fetch = fetch.but(Topics=shares.in_partition(topic, 0))
    with closing(Connection(wait_for("a leader", admin.leader(topic.name, 0)).port)) as connection:
        epochs = iter(range(1000))

        def attempt():
            return shares.acquired(connection.ask("ShareFetch", 2, fetch.but(ShareSessionEpoch=next(epochs)).fields))

        taken = wait_for("records", attempt)
        said = {"ShareSessionEpoch": next(epochs), "Topics": shares.in_partition(topic, 0, *acknowledgements)}
        assert not list(error_codes(connection.ask("ShareAcknowledge", 2, identity | said)))
    return taken


@pytest.mark.xdist_group("mixed")
def test_a_share_group_moves_between_klamm_and_kafka(mixed, name):
    topic = mixed.create_topic(name, [[1, 2, 3]])
    call(mixed.leader(name, 0), build.produce(12, topic, batch([Record()] * 20)))
    key = f"{name}:{urlsafe_b64encode(bytes.fromhex(topic.id)).decode().rstrip('=')}:0"
    call(mixed.any_broker, request("FindCoordinator", 6, KeyType=2, CoordinatorKeys=[key]))
    group = mixed.coordinator(GROUP_KEY, name)
    call(group, shares.set_offsets(name, topic, 0))
    epoch = call(group, shares.heartbeat(name, "member", 0, topic))["MemberEpoch"]
    assert take(mixed, topic, (0, 1, [ACCEPT, RELEASE])) == [(0, 1, 1)]
    for done, order in enumerate(ORDERS, start=1):
        # The leader is always of the other kind than the coordinators.
        for moved, replicas in ((OFFSETS, order), (SHARE_STATE, order), (name, ORDERS[done % len(ORDERS)])):
            mixed.arrange(moved, replicas)
        described = call(group, shares.describe_offsets(1, name, None))["Groups"][0]["Topics"][0]["Partitions"][0]
        assert described["Lag"] == 20 - done
        epoch = call(group, shares.heartbeat(name, "member", epoch))["MemberEpoch"]
        (member,) = call(group, request("ShareGroupDescribe", 1, GroupIds=[name]))["Groups"][0]["Members"]
        assert member["Assignment"]["TopicPartitions"][0]["Partitions"] == [0]
        taken = take(mixed, topic, (done, done + 1, [ACCEPT, RELEASE]))
        assert taken == [(done, done, 2), (done + 1, done + 1, 1)]


@pytest.mark.xdist_group("mixed")
def test_a_streams_group_moves_between_klamm_and_kafka(mixed, name):
    topic, group = mixed.create_topic(name), mixed.coordinator(GROUP_KEY, name)
    beat = request("StreamsGroupHeartbeat", 0, GroupId=name, MemberId="member")
    subtopology = {"SubtopologyId": "0", "SourceTopics": [name], "StateChangelogTopics": [{"Name": f"{name}-log"}]}
    no_tasks = {"ActiveTasks": [], "StandbyTasks": [], "WarmupTasks": []}
    own = {"ProcessId": "process", "RebalanceTimeoutMs": 60_000}
    epoch = call(group, beat.but(Topology={"Subtopologies": [subtopology]}, **own | no_tasks))["MemberEpoch"]

    def described():
        nonlocal epoch
        epoch = call(group, beat.but(MemberEpoch=epoch))["MemberEpoch"]
        found = call(group, request("StreamsGroupDescribe", 0, GroupIds=[name]))["Groups"][0]
        (member,) = found["Members"]
        for tasks in member["Assignment"]["ActiveTasks"]:
            tasks["Partitions"].sort()
        (part,) = found["Topology"]["Subtopologies"]
        topics = part["SourceTopics"], [it["Name"] for it in part["StateChangelogTopics"]]
        return found["GroupState"], topics, member["Assignment"], member["UserEndpoint"]

    wait_for("tasks", lambda: described()[2]["ActiveTasks"])
    # Kafka fails on a member that has an endpoint before the group has its topics.
    epoch = call(group, beat.but(MemberEpoch=epoch, UserEndpoint={"Host": "host", "Port": 1}))["MemberEpoch"]
    wait_for("a stable group", lambda: described()[0] == "Stable")
    first = described()
    for offset, order in enumerate(ORDERS):
        commit = build.commit_offsets(9, name, (topic, 0, offset))
        call(group, commit.but(MemberId="member", GenerationIdOrMemberEpoch=epoch))
        mixed.arrange(OFFSETS, order)
        assert (described(), mixed.committed_offset(name, topic, 0)) == (first, offset)


@pytest.mark.full
@pytest.mark.xdist_group("klamms")
def test_share_consumers_outlast_each_node(klamms, processes, name):
    klamms.create_topic(name)

    def kill(broker):
        broker.kill()
        klamms.await_placement(name, 0, lambda it: broker.id not in it.isr)
        klamms.heal()
        klamms.elect_preferred()

    faults = [lambda broker=broker: kill(broker) for broker in klamms.cluster.brokers.values()]
    consume_through(faults * 2, lambda: klamms.observer, processes, klamms.cluster.address, name)


@pytest.mark.full
@pytest.mark.xdist_group("klamms")
def test_every_broker_tells_clients_of_a_new_transaction_version(klamms):
    def switch(level, kind):
        updates = [{"Feature": "transaction.version", "MaxVersionLevel": level, "UpgradeType": kind}]
        call(klamms.any_broker, request("UpdateFeatures", 2, FeatureUpdates=updates))
        software = {"ClientSoftwareName": "test", "ClientSoftwareVersion": "1"}
        for broker in klamms.cluster.live_brokers:

            def shown(broker=broker):
                features = call(lambda: broker, request("ApiVersions", 4, **software))["FinalizedFeatures"]
                return {it["Name"]: it["MaxVersionLevel"] for it in features}["transaction.version"]

            wait_for(f"level {level}", lambda: shown() == level)

    switch(1, 2)
    switch(2, 1)


@pytest.mark.full
@pytest.mark.xdist_group("klamms")
def test_the_group_tools_outlast_a_killed_coordinator(klamms, processes, name):
    topic, streams = klamms.create_topic(name, [[1, 2, 3]]), f"{name}-streams"
    klamms.observer.write(name, [("key", "value")] * 5)
    call(klamms.coordinator(GROUP_KEY, name), shares.set_offsets(name, topic, 2))
    no_tasks = {"ActiveTasks": [], "StandbyTasks": [], "WarmupTasks": []}
    topology = {"Subtopologies": [{"SubtopologyId": "0", "SourceTopics": [name]}]}
    beat = request("StreamsGroupHeartbeat", 0, GroupId=streams, MemberId="member")
    for sent in (beat.but(RebalanceTimeoutMs=60_000, Topology=topology, **no_tasks), beat.but(MemberEpoch=-1)):
        call(klamms.coordinator(GROUP_KEY, streams), sent)
    for moved in (OFFSETS, SHARE_STATE):
        klamms.arrange(moved, [1, 2, 3])
    klamms.cluster.brokers[1].kill()
    tools = Tools(klamms.any_broker(), processes)
    assert tools.table(f"share-groups --group {name} --describe", "START-OFFSET", "LAG") == [("2", "3")]
    assert streams in tools.run("streams-groups --list").split()
    for command in (f"share-groups --group {name}", f"streams-groups --group {streams}"):
        assert "was successful" in tools.run(f"{command} --delete")
