"""The classic group protocol, and the admin calls on its groups."""

import struct

import pytest

from differential import build, steps
from differential.build import TIMEOUT_MS, commit_offsets
from differential.coverage import every_version, newest_version_first
from differential.pair import request


def protocols(*names, topic="topic"):
    subscription = struct.pack(">hih", 0, 1, len(topic)) + topic.encode() + struct.pack(">i", -1)
    return [{"Name": name, "Metadata": subscription} for name in names]


class Group:
    def __init__(self, pair):
        self.pair = pair
        self.id = pair.name

    def join(self, version, member="", **fields):
        timeouts = {"SessionTimeoutMs": TIMEOUT_MS, "RebalanceTimeoutMs": TIMEOUT_MS}
        sent = request("JoinGroup", version, GroupId=self.id, MemberId=member, ProtocolType="consumer", **timeouts)
        return sent.but(Protocols=protocols("range", "sticky")).but(**fields)

    def sync(self, version, member, generation, *assigned, protocol="range"):
        agreed = {"ProtocolType": "consumer", "ProtocolName": protocol}
        assignments = [{"MemberId": it, "Assignment": b"share %d" % index} for index, it in enumerate(assigned)]
        return (
            self.heartbeat(version, member, generation)._replace(api="SyncGroup").but(Assignments=assignments, **agreed)
        )

    def heartbeat(self, version, member, generation):
        return request("Heartbeat", version, GroupId=self.id, MemberId=member, GenerationId=generation)

    def leave(self, version, member, instance=None):
        members = [{"MemberId": member, "GroupInstanceId": instance}]
        return request("LeaveGroup", version, GroupId=self.id, MemberId=member, Members=members)

    def describe(self, version=6):
        return request("DescribeGroups", version, Groups=[self.id])

    def found(self, **fields):
        """Makes the group stable at generation 1, and returns its one member."""
        member = self.pair.ok(self.join(5 if "GroupInstanceId" in fields else 3, **fields))["MemberId"]
        self.pair.ok(self.sync(3, member, 1, member))
        return member

    def wait_for_members(self, count):
        self.pair.until("the members", self.describe(), lambda reply: len(reply["Groups"][0]["Members"]) == count)

    def in_each_state(self):
        """Yields the first member and its generation, in each state that a group passes through."""
        yield "nobody", 0
        member = self.pair.ok(self.join(5, GroupInstanceId="first"))["MemberId"]
        yield member, 1
        self.pair.ok(self.sync(3, member, 1, member))
        yield member, 1
        second = self.pair.park(self.join(5, GroupInstanceId="second"))
        self.wait_for_members(2)
        yield member, 1
        self.pair.ok(self.leave(3, member))
        self.pair.ok(self.leave(3, second()["MemberId"]))
        yield member, 3


@pytest.fixture
def group(pair):
    return Group(pair)


def senders(sent, generation_field="GenerationId"):
    """The request as it is, and from each kind of wrong sender."""
    yield sent
    yield sent.but(**{generation_field: 7})
    yield sent.but(**{generation_field: -1})
    yield sent.but(MemberId="nobody")
    yield sent.but(MemberId="")
    yield sent.but(MemberId="nobody", GroupInstanceId="first")
    yield sent.but(GroupInstanceId="nobody")


@every_version("JoinGroup")
def test_joining(pair, group, version):
    for fields in [
        {"GroupId": ""},
        {"SessionTimeoutMs": 1},
        {"SessionTimeoutMs": 10**8},
        {"MemberId": "nobody"},
    ]:
        pair.send(group.join(version, **fields))
        pair.send(group.describe())
    for fields in ({"ProtocolType": ""}, {"Protocols": []}):
        pair.expect(group.join(version, **fields), "INCONSISTENT_GROUP_PROTOCOL")
    pair.errors_apart("empty-group", group.describe(), kafka="NONE", klamm="GROUP_ID_NOT_FOUND")
    member = pair.send(group.join(version))["MemberId"]
    pair.send(group.describe())
    pair.ok(group.join(version, member))
    pair.ok(group.sync(3, member, 1, member))
    for fields in ({"ProtocolType": "connect"}, {"Protocols": protocols("other")}, {"MemberId": "nobody"}):
        pair.send(group.join(version, **fields))
    pair.ok(group.join(version, member))
    pair.ok(group.join(version, member, Protocols=protocols("sticky")))
    pair.ok(group.describe())


@newest_version_first("JoinGroup")
def test_a_rebalance(pair, group, version):
    leader = group.found()
    member = pair.expect(group.join(4), "MEMBER_ID_REQUIRED")["MemberId"]
    joined = pair.park(group.join(version, member, Protocols=protocols("sticky", "other")))
    group.wait_for_members(2)
    pair.expect(group.heartbeat(4, leader, 1), "REBALANCE_IN_PROGRESS")
    pair.ok(group.join(version, leader))
    joined()
    synced = pair.park(group.sync(5, member, 2, protocol="sticky"))
    pair.ok(group.sync(5, leader, 2, leader, "nobody", protocol="sticky"))
    synced()
    pair.ok(group.join(version, member, Protocols=protocols("sticky", "other")))
    pair.ok(group.describe())


@every_version("JoinGroup", since=5)
def test_a_static_member_returns(pair, group, version):
    old = group.found(GroupInstanceId="first")
    new = pair.ok(group.join(version, GroupInstanceId="first"))["MemberId"]
    pair.ok(group.sync(5, new, 1))
    pair.expect(group.join(version, old, GroupInstanceId="first"), "FENCED_INSTANCE_ID")
    pair.send(group.join(version, new, GroupInstanceId="nobody"))
    pair.ok(group.join(version, GroupInstanceId="first", Protocols=protocols("sticky")))
    pair.ok(group.join(version, GroupInstanceId="first", Protocols=protocols("sticky")))
    pair.ok(group.describe())


def test_silent_members_are_dropped(pair, group):
    member = pair.ok(group.join(3, SessionTimeoutMs=100))["MemberId"]
    group.wait_for_members(0)
    pair.expect(group.heartbeat(4, member, 1), "UNKNOWN_MEMBER_ID")
    pair.ok(group.describe())
    pair.ok(group.join(3))


@every_version("SyncGroup")
def test_syncing(pair, group, version):
    for member, generation in group.in_each_state():
        sent = group.sync(version, member, generation, member)
        for wrong in list(senders(sent))[1:5]:
            pair.send(wrong)
        pair.send(sent.but(GroupId=""))
        for fields in ({"ProtocolType": "connect"}, {"ProtocolName": "sticky"}, {"GroupInstanceId": "nobody"}):
            pair.send(sent.but(**fields))
        pair.send(sent.but(ProtocolType=None))
        pair.send(sent)


@every_version("Heartbeat")
def test_heartbeats(pair, group, version):
    for member, generation in group.in_each_state():
        for sent in senders(group.heartbeat(version, member, generation)):
            pair.send(sent)
    pair.send(group.heartbeat(version, "nobody", 1).but(GroupId=""))


@every_version("LeaveGroup")
def test_leaving(pair, group, version):
    pair.send(group.leave(version, "nobody"))
    pair.send(group.leave(version, "nobody").but(GroupId=""))
    member = group.found(GroupInstanceId="first")
    pending = pair.expect(group.join(4), "MEMBER_ID_REQUIRED")["MemberId"]
    pair.send(group.leave(version, "nobody").but(Members=[]))
    for leaver in [(pending,), ("nobody",), ("",), ("nobody", "first"), ("", "nobody"), ("", "first"), (member,)]:
        pair.send(group.leave(version, *leaver))
        pair.ok(group.describe())


@newest_version_first("OffsetCommit")
def test_members_commit(pair, group, topic, version):
    for member, generation in group.in_each_state():
        sent = commit_offsets(version, group.id, (topic, 0, 1))
        for it in senders(sent.but(MemberId=member, GenerationIdOrMemberEpoch=generation), "GenerationIdOrMemberEpoch"):
            pair.send(it)
        if member != "nobody":
            pair.send(sent)


@newest_version_first("TxnOffsetCommit", since=3)
def test_members_commit_in_a_transaction(pair, group, topic, version):
    producer = steps.new_producer(pair, pair.name)
    pair.ok(build.add_offsets(3, producer, group.id))
    for member, generation in group.in_each_state():
        sent = build.commit_in_txn(version, producer, group.id, (topic, 0, 1))
        for it in senders(sent.but(MemberId=member, GenerationIdOrMemberEpoch=generation), "GenerationIdOrMemberEpoch"):
            pair.send(it)
        pair.ok(sent)


@every_version("DescribeGroups")
def test_describing(pair, group, version):
    for _ in group.in_each_state():
        pair.send(group.describe(version))
    kafka, klamm = pair.apart("repeats", group.describe(version).but(Groups=[group.id, group.id]))
    assert kafka["Groups"] == klamm["Groups"] * 2
    for groups in ([], [""], ["unknown"], [group.id]):
        pair.send(group.describe(version).but(Groups=groups, IncludeAuthorizedOperations=True))


@every_version("ListGroups")
def test_listing(pair, group, topic, version):
    pair.ok(commit_offsets(9, f"{group.id}-simple", (topic, 0, 1)))
    for _ in group.in_each_state():
        for states in ([], ["Stable"], ["EMPTY", " preparingrebalance "], ["nonsense"]):
            pair.ok(request("ListGroups", version, StatesFilter=states))
    for types in (["classic"], ["Classic", "share"], ["consumer"], ["nonsense"]):
        pair.ok(request("ListGroups", version, TypesFilter=types))


@every_version("DeleteGroups")
def test_deleting(pair, group, topic, version):
    delete = request("DeleteGroups", version, GroupsNames=[group.id])
    for _ in group.in_each_state():
        pair.send(delete)
    pair.ok(commit_offsets(9, group.id, (topic, 0, 1)))
    pair.ok(delete.but(GroupsNames=[group.id, group.id]))
    pair.ok(build.fetch_offsets(9, group.id))
    pair.ok(delete.but(GroupsNames=[]))


@pytest.mark.parametrize("protocol_type", ["consumer", "connect"])
def test_offsets_in_use_are_not_deleted(pair, group, topic, protocol_type):
    other = steps.create_topic(pair, "-other")
    pair.ok(commit_offsets(9, group.id, (topic, 0, 1), (other, 0, 1)))
    group.found(ProtocolType=protocol_type, Protocols=protocols("range", topic=topic.name))
    pair.send(build.delete_offsets(group.id, (topic, 0), (other, 0)))
    pair.ok(build.fetch_offsets(9, group.id))
