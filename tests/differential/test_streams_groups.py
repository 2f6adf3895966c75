"""Streams groups (KIP-1071)."""

import pytest

from differential import build, steps
from differential.build import TIMEOUT_MS, commit_offsets
from differential.coverage import every_version
from differential.pair import request

NO_TASKS = {"ActiveTasks": [], "StandbyTasks": [], "WarmupTasks": []}


@pytest.fixture
def topic(pair):
    created = steps.create_topic(pair, partitions=2)
    steps.settle_metadata(pair)
    return created


def beat(pair, version, member, epoch, **fields):
    """It always asks for the members' endpoints."""
    sender = {"GroupId": pair.name, "MemberId": member, "MemberEpoch": epoch, "EndpointInformationEpoch": -1}
    return request("StreamsGroupHeartbeat", version, **sender | fields)


def join(pair, version, member, *subtopologies, **fields):
    topology = {"Subtopologies": [{"SubtopologyId": str(index)} | it for index, it in enumerate(subtopologies)]}
    joining = {"RebalanceTimeoutMs": TIMEOUT_MS, "Topology": topology, "ProcessId": member, "ClientTags": []}
    return beat(pair, version, member, 0, **joining | NO_TASKS).but(**fields)


def reading(topic, **fields):
    return {"SourceTopics": [topic.name]} | fields


def owning(*partitions):
    return NO_TASKS | {"ActiveTasks": [{"SubtopologyId": "0", "Partitions": list(partitions)}]}


def describe(pair, version=1):
    return request("StreamsGroupDescribe", version, GroupIds=[pair.name], IncludeAuthorizedOperations=True)


@every_version("StreamsGroupHeartbeat")
def test_malformed_heartbeats(pair, topic, version):
    for fields in [
        {"GroupId": ""},
        {"MemberId": ""},
        {"InstanceId": ""},
        {"RackId": ""},
        {"RebalanceTimeoutMs": -1},
        {"ActiveTasks": None},
        owning(0),
        {"Topology": None},
        {"MemberEpoch": -3},
        {"MemberEpoch": -2},
        {"MemberEpoch": 1},
        {"MemberEpoch": 1, "Topology": None},
        {"MemberEpoch": -1, "Topology": None},
    ]:
        pair.send(join(pair, version, "a", reading(topic), **fields))
    for subtopology in [
        {"SourceTopics": ["__consumer_offsets"]},
        {"SourceTopics": ["a b"]},
        {"SourceTopicRegex": [".*"]},
        reading(topic, StateChangelogTopics=[{"Name": "log", "Partitions": 2}]),
        {"RepartitionSourceTopics": [{"Name": "never-written"}]},
    ]:
        pair.send(join(pair, version, "a", subtopology))


@every_version("StreamsGroupHeartbeat")
def test_tasks_move_between_members(pair, topic, version):
    def step(sent):
        reply = pair.send(sent)
        pair.ok(describe(pair))
        return reply["MemberEpoch"]

    endpoint = {"UserEndpoint": {"Host": "a", "Port": 1}}
    first = step(join(pair, version, "a", reading(topic), RackId="rack", **endpoint))
    step(beat(pair, version, "a", first, **owning(0, 1)))
    step(beat(pair, version, "a", first, **owning(7)))
    second = step(join(pair, version, "b", reading(topic)))
    step(join(pair, version, "c", reading(topic), reading(topic)))
    step(beat(pair, version, "a", first))
    step(beat(pair, version, "b", second))
    step(beat(pair, version, "a", first, **owning(0)))
    step(beat(pair, version, "b", second))
    step(beat(pair, version, "b", 99))
    step(beat(pair, version, "nobody", second))
    step(beat(pair, version, "b", -1, ShutdownApplication=True))
    step(beat(pair, version, "a", second))
    step(beat(pair, version, "a", -1))


@every_version("StreamsGroupDescribe")
def test_internal_topics_are_created(pair, topic, version):
    between, log = f"{pair.name}-repartition", f"{pair.name}-changelog"
    compacted = {"Name": log, "TopicConfigs": [{"Key": "cleanup.policy", "Value": "compact"}]}
    counting = {"RepartitionSourceTopics": [{"Name": between, "Partitions": 3}], "StateChangelogTopics": [compacted]}
    pair.send(describe(pair, version).but(GroupIds=["", pair.name]))
    epoch = pair.ok(join(pair, 1, "a", reading(topic, RepartitionSinkTopics=[between]), counting))["MemberEpoch"]
    pair.ok(describe(pair, version))
    pair.until("the topics", build.metadata(12, between, log), steps.has_no_error)
    steps.settle_metadata(pair)
    pair.ok(build.metadata(12, between, log))
    pair.ok(build.describe_configs(4, build.TOPIC, log, ["cleanup.policy"]))
    assert len(pair.ok(beat(pair, 1, "a", epoch))["ActiveTasks"]) == 2
    pair.ok(describe(pair, version))
    pair.ok(request("ListGroups", 5, TypesFilter=["streams"]))


def test_topics_that_do_not_fit(pair, topic):
    late = build.Topic(f"{pair.name}-late", "")
    joined = {"SourceTopics": [topic.name, late.name], "CopartitionGroups": [{"SourceTopics": [0, 1]}]}
    epoch = pair.ok(join(pair, 1, "a", joined))["MemberEpoch"]
    for change in (build.newest("CreateTopics", Topics=[build.new_topic(late.name)]), build.grow(late, 2)):
        pair.ok(describe(pair))
        steps.administer(pair, change)
        epoch = pair.ok(beat(pair, 1, "a", epoch))["MemberEpoch"]
    pair.ok(describe(pair))


def test_members_commit_and_fetch(pair, topic):
    epoch = pair.ok(join(pair, 1, "a", reading(topic)))["MemberEpoch"]
    for member, claimed in [("a", epoch), ("a", epoch - 1), ("a", epoch + 1), ("nobody", epoch), ("", -1)]:
        for version in (8, 9):
            sent = commit_offsets(version, pair.name, (topic, 0, 1))
            pair.send(sent.but(MemberId=member, GenerationIdOrMemberEpoch=claimed))
        pair.send(build.fetch_offsets(9, pair.name, MemberId=member, MemberEpoch=claimed))
    pair.expect(build.delete_offsets(pair.name, (topic, 0)), "GROUP_SUBSCRIBED_TO_TOPIC")
    pair.expect(request("DeleteGroups", 2, GroupsNames=[pair.name]), "NON_EMPTY_GROUP")
    pair.ok(beat(pair, 1, "a", -1))
    pair.ok(commit_offsets(9, pair.name, (topic, 0, 2)))
    pair.ok(request("DeleteGroups", 2, GroupsNames=[pair.name]))
    pair.send(describe(pair))
