"""The group protocol of KIP-848."""

import struct

import pytest

from differential import build, steps
from differential.build import TIMEOUT_MS, commit_offsets, fetch_offsets
from differential.coverage import every_version
from differential.pair import request

LEAVE, LEAVE_FOR_A_WHILE = -1, -2


@pytest.fixture
def topic(pair):
    """Known to Kafka's group coordinator, which hears of a topic later than its partitions do."""
    created = steps.create_topic(pair, partitions=2)
    steps.settle_metadata(pair)
    return created


def beat(pair, version, member, epoch, **fields):
    return request("ConsumerGroupHeartbeat", version, GroupId=pair.name, MemberId=member, MemberEpoch=epoch).but(
        **fields
    )


def join(pair, version, member, topic, **fields):
    joining = {"RebalanceTimeoutMs": TIMEOUT_MS, "SubscribedTopicNames": [topic.name], "TopicPartitions": []}
    return beat(pair, version, member, 0, **joining | fields)


def describe(pair, version=1):
    return request("ConsumerGroupDescribe", version, GroupIds=[pair.name])


def owning(topic, *partitions):
    return [{"TopicId": topic.id, "Partitions": list(partitions)}]


@every_version("ConsumerGroupHeartbeat")
def test_malformed_heartbeats(pair, topic, version):
    for fields in [
        {"GroupId": ""},
        {"GroupId": " "},
        {"InstanceId": ""},
        {"RackId": ""},
        {"RebalanceTimeoutMs": -1},
        {"TopicPartitions": None},
        {"TopicPartitions": owning(topic, 0)},
        {"SubscribedTopicNames": None},
        {"ServerAssignor": "nonsense"},
        {"MemberEpoch": -3},
        {"MemberEpoch": LEAVE_FOR_A_WHILE},
        {"MemberEpoch": LEAVE},
        {"MemberEpoch": 1},
        {"MemberEpoch": 1, "MemberId": ""},
        {"SubscribedTopicRegex": "(", "SubscribedTopicNames": None},
    ]:
        pair.send(join(pair, version, "a", topic, **fields))
        pair.send(describe(pair))
    pair.send(join(pair, version, "", topic))


@every_version("ConsumerGroupHeartbeat")
def test_partitions_move_between_members(pair, topic, version):
    def step(sent):
        reply = pair.send(sent)
        pair.ok(describe(pair))
        return reply["MemberEpoch"]

    first = step(join(pair, version, "a", topic, ServerAssignor="range", RackId="rack"))
    step(beat(pair, version, "a", first, TopicPartitions=owning(topic, 0, 1)))
    second = step(join(pair, version, "b", topic, ServerAssignor="range"))
    for _ in range(2):
        step(beat(pair, version, "a", first))
        step(beat(pair, version, "b", second))
    step(beat(pair, version, "a", first, TopicPartitions=owning(topic, 0)))
    step(beat(pair, version, "b", second))
    for owned in (owning(topic, 0), owning(topic, 0, 1), None):
        step(beat(pair, version, "a", first, TopicPartitions=owned))
    step(beat(pair, version, "a", 99))
    step(beat(pair, version, "nobody", second))
    step(join(pair, version, "b", topic))
    step(beat(pair, version, "b", LEAVE))
    last = step(beat(pair, version, "a", second))
    step(beat(pair, version, "a", last, SubscribedTopicNames=[]))
    step(beat(pair, version, "a", LEAVE))


@every_version("ConsumerGroupHeartbeat")
def test_static_members(pair, topic, version):
    epoch = pair.ok(join(pair, version, "a", topic, InstanceId="one"))["MemberEpoch"]
    pair.expect(join(pair, version, "b", topic, InstanceId="one"), "UNRELEASED_INSTANCE_ID")
    pair.expect(beat(pair, version, "b", epoch, InstanceId="one"), "FENCED_INSTANCE_ID")
    pair.send(beat(pair, version, "a", epoch, InstanceId="two"))
    for sent in [
        beat(pair, version, "a", LEAVE_FOR_A_WHILE, InstanceId="one"),
        join(pair, version, "b", topic, InstanceId="one"),
        beat(pair, version, "a", LEAVE, InstanceId="one"),
        beat(pair, version, "b", LEAVE, InstanceId="one"),
    ]:
        pair.send(sent)
        pair.ok(describe(pair))


def test_a_subscription_follows_its_topic(pair, topic):
    epoch = pair.ok(join(pair, 1, "a", topic, SubscribedTopicNames=[topic.name, "missing"]))["MemberEpoch"]
    for change in (build.grow(topic, 3), build.delete_topics(6, topic.name)):
        steps.administer(pair, change)
        epoch = pair.ok(beat(pair, 1, "a", epoch))["MemberEpoch"]
        pair.ok(describe(pair))


def test_members_commit_and_fetch(pair, topic):
    epoch = pair.ok(join(pair, 1, "a", topic))["MemberEpoch"]
    producer = steps.new_producer(pair, pair.name)
    for member, claimed in [("a", epoch), ("a", epoch - 1), ("a", epoch + 1), ("a", -1), ("nobody", epoch), ("", -1)]:
        sender = {"MemberId": member, "GenerationIdOrMemberEpoch": claimed}
        for version in (8, 9, 10):
            pair.send(commit_offsets(version, pair.name, (topic, 0, 1)).but(**sender))
        for version in (5, 6):
            pair.send(build.commit_in_txn(version, producer, pair.name, (topic, 0, 2)).but(**sender))
        pair.send(fetch_offsets(9, pair.name, MemberId=member, MemberEpoch=claimed))
    pair.ok(fetch_offsets(9, pair.name))
    pair.expect(build.delete_offsets(pair.name, (topic, 0)), "GROUP_SUBSCRIBED_TO_TOPIC")


@every_version("ConsumerGroupDescribe")
def test_groups_of_both_kinds(pair, topic, version):
    def inspect():
        pair.send(describe(pair, version).but(IncludeAuthorizedOperations=True))
        pair.send(request("DescribeGroups", 6, Groups=[pair.name]))
        pair.ok(request("ListGroups", 5))

    inspect()
    pair.send(describe(pair, version).but(GroupIds=[""]))
    pair.ok(commit_offsets(9, pair.name, (topic, 0, 1)))
    inspect()
    pair.ok(join(pair, 1, "a", topic))
    inspect()
    pair.expect(request("DeleteGroups", 2, GroupsNames=[pair.name]), "NON_EMPTY_GROUP")
    for api in ("Heartbeat", "SyncGroup", "LeaveGroup"):
        pair.send(request(api, 2, GroupId=pair.name, MemberId="nobody"))
    pair.ok(beat(pair, 1, "a", LEAVE))
    inspect()
    classic = {"ProtocolType": "connect", "Protocols": [{"Name": "any"}], "SessionTimeoutMs": TIMEOUT_MS}
    pair.ok(request("JoinGroup", 0, GroupId=pair.name, **classic))
    pair.send(join(pair, 1, "a", topic))
    inspect()
    pair.ok(fetch_offsets(9, pair.name))


def test_a_live_group_migrates_and_back(pair, topic):
    name = struct.pack(">h", len(topic.name)) + topic.name.encode()

    def named(*partitions):
        return struct.pack(">i", 1) + name + struct.pack(f">i{len(partitions)}i", len(partitions), *partitions)

    def classic(api, version, member, **fields):
        return request(api, version, GroupId=pair.name, MemberId=member, **fields)

    def rejoin(member, *owned):
        subscription = struct.pack(">hi", 1, 1) + name + struct.pack(">i", -1) + named(*owned)
        timeouts = {"SessionTimeoutMs": TIMEOUT_MS, "RebalanceTimeoutMs": TIMEOUT_MS}
        protocols = [{"Name": "range", "Metadata": subscription}]
        return pair.ok(classic("JoinGroup", 3, member, ProtocolType="consumer", Protocols=protocols, **timeouts))

    def inspect():
        pair.send(describe(pair))
        pair.ok(request("ListGroups", 5))

    old = rejoin("")["MemberId"]
    both = [{"MemberId": old, "Assignment": struct.pack(">h", 0) + named(0, 1) + struct.pack(">i", -1)}]
    pair.ok(classic("SyncGroup", 3, old, GenerationId=1, Assignments=both))
    epoch = pair.ok(join(pair, 1, "z", topic))["MemberEpoch"]
    inspect()
    pair.expect(classic("Heartbeat", 3, old, GenerationId=1), "REBALANCE_IN_PROGRESS")
    generation = rejoin(old)["GenerationId"]
    pair.ok(classic("SyncGroup", 3, old, GenerationId=generation))
    pair.ok(classic("Heartbeat", 3, old, GenerationId=generation))
    pair.ok(commit_offsets(8, pair.name, (topic, 0, 1)).but(MemberId=old, GenerationIdOrMemberEpoch=generation))
    assert pair.ok(beat(pair, 1, "z", epoch))["Assignment"]["TopicPartitions"]
    inspect()
    pair.ok(beat(pair, 1, "z", LEAVE))
    inspect()
    pair.expect(classic("Heartbeat", 3, old, GenerationId=generation), "REBALANCE_IN_PROGRESS")
    rejoin(old)
    pair.ok(fetch_offsets(9, pair.name))
