"""Share groups: their members, records and offsets, and the share coordinator."""

import pytest

from differential import build, shares, steps
from differential.batches import batch
from differential.build import MISSING
from differential.coverage import every_version
from differential.pair import request
from differential.shares import ACCEPT, CLOSING, REJECT, RELEASE, RENEW, WAIT, Member, heartbeat


@pytest.fixture
def topic(pair):
    created = steps.create_topic(pair, partitions=2)
    steps.settle_metadata(pair)
    shares.start_coordinator(pair, created)
    return created


@pytest.fixture
def filled(pair, topic):
    """Partition 0 has batches of 3, 1 and 4 records, and the group is at its start."""
    shares.write(pair, topic, 3, 1, 4)
    pair.ok(shares.set_offsets(pair.name, topic, 0, 0))
    return topic


def describe(pair):
    return request("ShareGroupDescribe", 1, GroupIds=[pair.name], IncludeAuthorizedOperations=True)


@every_version("ShareGroupHeartbeat")
def test_malformed_heartbeats(pair, topic, version):
    for fields in [
        {"GroupId": ""},
        {"MemberId": ""},
        {"MemberId": "m" * 37},
        {"RackId": ""},
        {"SubscribedTopicNames": None},
        {"SubscribedTopicNames": []},
        {"MemberEpoch": -2},
        {"MemberEpoch": -1},
        {"MemberEpoch": 1},
    ]:
        pair.send(heartbeat(pair.name, "a", 0, topic).but(**fields))
        pair.send(describe(pair))


@every_version("ShareGroupDescribe")
def test_members_come_and_go(pair, filled, version):
    def step(sent):
        reply = pair.send(sent)
        pair.ok(describe(pair))
        return reply["MemberEpoch"]

    pair.send(describe(pair).but(GroupIds=["", "missing"]))
    epoch = step(heartbeat(pair.name, "a", 0, filled).but(RackId="rack"))
    for sent in [heartbeat(pair.name, "a", epoch), heartbeat(pair.name, "a", 99), heartbeat(pair.name, "b", epoch)]:
        step(sent)
    pair.ok(request("ListGroups", 5, TypesFilter=["share"]))
    pair.expect(request("DeleteGroups", 2, GroupsNames=[pair.name]), "NON_EMPTY_GROUP")
    pair.expect(shares.set_offsets(pair.name, filled, 1), "NON_EMPTY_GROUP")
    for other in [
        build.commit_offsets(9, pair.name, (filled, 0, 1)),
        build.fetch_offsets(9, pair.name),
        request("DescribeGroups", 6, Groups=[pair.name]),
        request("ConsumerGroupDescribe", 1, GroupIds=[pair.name]),
        request("Heartbeat", 4, GroupId=pair.name, MemberId="a"),
    ]:
        pair.send(other)
    step(heartbeat(pair.name, "a", epoch, MISSING))
    step(heartbeat(pair.name, "a", -1))
    pair.ok(request("DeleteGroups", 2, GroupsNames=[pair.name]))
    pair.send(describe(pair))
    pair.ok(shares.describe_offsets(1, pair.name, filled, 0, 1))


def test_a_new_group_gets_its_partitions_and_starts_at_the_end(pair, topic):
    shares.write(pair, topic, 2)
    join = heartbeat(pair.name, "a", 0, topic)
    pair.ok(join)
    pair.until("an assignment", join, lambda reply: reply["Assignment"]["TopicPartitions"])
    pair.ok(shares.describe_offsets(1, pair.name, None))
    member = Member(pair, topic, "a")
    assert member.fetch(MaxWaitMs=2000) == []
    shares.write(pair, topic, 1)
    assert member.fetch(**WAIT) == [(2, 2, 1)]


@every_version("ShareFetch")
def test_records_are_shared_out(pair, filled, version):
    one, other = (Member(pair, filled, name, version) for name in "ab")
    assert one.fetch(MaxRecords=3, **WAIT) == [(0, 2, 1)]
    assert other.fetch(**WAIT) == [(3, 7, 1)]
    assert one.fetch((0, 2, [ACCEPT])) == []
    assert other.acknowledge((3, 7, [RELEASE, ACCEPT, REJECT, RELEASE, RELEASE])) == []
    assert one.fetch() == [(3, 3, 2), (6, 7, 2)]
    one.fetch(ShareSessionEpoch=CLOSING)
    shares.await_return(pair, filled, 6, 2)
    assert other.fetch(**WAIT)[0] == (3, 3, 3)


@every_version("ShareFetch")
def test_sessions(pair, filled, version):
    member = Member(pair, filled, "a", version)
    for fields in [
        {"ShareSessionEpoch": 1},
        {"ShareSessionEpoch": CLOSING},
        {"GroupId": None},
        {"MemberId": None},
        {"MemberId": ""},
        {"Topics": shares.in_partition(filled, 0, (0, 0, [ACCEPT]))},
    ]:
        pair.send(member.fetching(**fields))
    member.fetch(**WAIT)
    pair.expect(member.fetching(ShareSessionEpoch=5), "INVALID_SHARE_SESSION_EPOCH")
    pair.ok(build.produce(12, filled, batch(), partition=1))
    assert member.fetch(Topics=shares.in_partition(filled, 1), **WAIT) == [(0, 0, 1)]
    for topics in [[], shares.in_partition(filled, 9), shares.in_partition(MISSING, 0)]:
        member.fetch(Topics=topics)
    forgotten = [{"TopicId": filled.id, "Partitions": [0, 9]}, {"TopicId": MISSING.id, "Partitions": [0]}]
    shares.write(pair, filled, 1)
    assert member.fetch(Topics=[], ForgottenTopicsData=forgotten) == []
    assert member.fetch() == [(8, 8, 1)]


@every_version("ShareAcknowledge")
def test_acknowledgements(pair, filled, version):
    member, other = (Member(pair, filled, name, version) for name in "ab")
    for epoch in (0, 1, CLOSING):
        member.acknowledge(ShareSessionEpoch=epoch)
    member.fetch(**WAIT)
    other.fetch()
    assert other.acknowledge((0, 0, [ACCEPT])) == ["INVALID_RECORD_STATE"]
    for bad in [
        [(2, 1, [ACCEPT])],
        [(0, 3, [ACCEPT]), (1, 4, [ACCEPT])],
        [(0, 1, [])],
        [(0, 2, [ACCEPT, ACCEPT])],
        [(0, 0, [5])],
        [(0, 0, [-1])],
        [(0, 0, [RENEW])],
        [(7, 8, [ACCEPT])],
        [(20, 20, [ACCEPT])],
    ]:
        assert member.acknowledge(*bad), bad
    for topics in (shares.in_partition(filled, 9, (0, 0, [1])), shares.in_partition(MISSING, 0, (0, 0, [1]))):
        member.acknowledge(Topics=topics)
    member.acknowledge((1, 1, [RENEW]), IsRenewAck=True)
    for _ in range(2):
        member.acknowledge((1, 1, [ACCEPT]), (4, 5, [REJECT]))
        pair.ok(shares.describe_offsets(1, pair.name, filled))
    assert member.acknowledge((0, 0, [ACCEPT]), ShareSessionEpoch=CLOSING) == []
    shares.await_return(pair, filled, 6, 1)
    assert other.fetch(**WAIT)[0] == (2, 3, 2)


def test_a_fetch_that_renews_takes_nothing(pair, filled):
    member = Member(pair, filled, "a")
    member.fetch(MaxRecords=1, ShareAcquireMode=1, **WAIT)
    pair.expect(member.fetching((0, 0, [RENEW]), IsRenewAck=True), "INVALID_REQUEST")
    assert member.fetch((0, 0, [RENEW]), IsRenewAck=True, MaxBytes=0, MinBytes=0, MaxRecords=0) == []
    shares.configure(pair, {"share.renew.acknowledge.enable": "false"})
    member.fetch(MaxRecords=1, ShareAcquireMode=1)
    assert member.acknowledge((0, 0, [RENEW]), IsRenewAck=True) == ["INVALID_RECORD_STATE"]


def test_a_record_is_given_up_at_the_delivery_limit(pair, topic):
    shares.write(pair, topic, 1)
    pair.ok(shares.set_offsets(pair.name, topic, 0))
    member = Member(pair, topic, "a")
    for count in range(1, 6):
        assert member.fetch(**WAIT) == [(0, 0, count)]
        member.acknowledge((0, 0, [RELEASE]))
    assert member.fetch() == []
    pair.ok(shares.describe_offsets(1, pair.name, topic))


@pytest.mark.parametrize("level", ["read_committed", "read_uncommitted"])
def test_transactions(pair, topic, level):
    shares.configure(pair, {"share.isolation.level": level})
    pair.ok(shares.set_offsets(pair.name, topic, 0))
    producer = steps.new_producer(pair, pair.name)
    for commit in (True, False, True):
        pair.ok(build.write(12, producer, topic, 0))
        producer = steps.end(pair, 5, producer, commit=commit)
    pair.ok(build.write(12, producer, topic, 0))
    offsets = {it for first, last, _ in Member(pair, topic, "a").fetch(**WAIT) for it in range(first, last + 1)}
    assert offsets & {0, 2, 4, 6} == ({0, 4} if level == "read_committed" else {0, 2, 4, 6})


@every_version("DescribeShareGroupOffsets")
def test_describing_offsets(pair, filled, version):
    pair.where_kafka_fails(shares.describe_offsets(version, "", filled), klamm="INVALID_GROUP_ID")
    for group in (pair.name, "missing"):
        for topic, partitions in ((filled, [1, 0, 9]), (MISSING, [0]), (None, [])):
            pair.send(shares.describe_offsets(version, group, topic, *partitions))


@every_version("AlterShareGroupOffsets")
def test_resetting_offsets(pair, filled, version):
    pair.ok(build.commit_offsets(9, f"{pair.name}-classic", (filled, 0, 1)))
    for sent in [
        shares.set_offsets(pair.name, filled, 5, 0, 0),
        shares.set_offsets(pair.name, MISSING, 0),
        shares.set_offsets("", filled, 0),
        shares.set_offsets(f"{pair.name}-classic", filled, 0),
    ]:
        pair.send(sent)
        pair.ok(shares.describe_offsets(1, pair.name, None))
    assert Member(pair, filled, "a").fetch(**WAIT) == [(5, 7, 1)]


@every_version("DeleteShareGroupOffsets")
def test_deleting_offsets(pair, filled, version):
    topics = [{"TopicName": filled.name}, {"TopicName": MISSING.name}]
    for group in ("", "missing", pair.name, pair.name):
        pair.send(request("DeleteShareGroupOffsets", version, GroupId=group, Topics=topics))
        pair.ok(shares.describe_offsets(1, pair.name, filled))
    pair.ok(shares.describe_offsets(1, pair.name, None))


def test_finding_a_share_coordinator(pair, topic):
    for version in (5, 6):
        keys = [f"{pair.name}:{'A' * 21}Q:0", "a:b", ""]
        pair.send(request("FindCoordinator", version, KeyType=2, CoordinatorKeys=keys))


def test_the_settings_of_a_share_group(pair):
    for key, values in {
        "share.auto.offset.reset": ["earliest", "by_duration:PT1H", "by_duration:x", "none"],
        "share.isolation.level": ["read_committed", "other"],
        "share.record.lock.duration.ms": ["15000", "14999", "3600001"],
        "share.delivery.count.limit": ["1", "10", "11"],
        "share.partition.max.record.locks": ["99", "4000", "4001"],
        "share.heartbeat.interval.ms": ["1", "6000"],
        "streams.num.standby.replicas": ["2", "3"],
    }.items():
        for value in values:
            steps.administer(pair, build.alter_incrementally(1, build.GROUP, pair.name, (build.SET, key, value)))
        pair.ok(build.describe_configs(4, build.GROUP, pair.name, [key]))


def about_state(pair, api, version, topic, **fields):
    topics = [{"TopicId": topic.id, "Partitions": [{"Partition": 0} | fields]}]
    return request(api, version, GroupId=pair.name, Topics=topics)


def in_each_state(pair, topic, api, version, *variants):
    """Sends each variant before a state exists, and to one at state epoch 2 and leader epoch 3."""

    def send_all():
        for fields in variants:
            pair.send(about_state(pair, api, version, topic, **fields))
            pair.ok(about_state(pair, "ReadShareGroupStateSummary", 1, topic))

    send_all()
    pair.send(about_state(pair, "DeleteShareGroupState", 0, topic))
    pair.ok(about_state(pair, "InitializeShareGroupState", 0, topic, StateEpoch=2, StartOffset=10))
    pair.ok(about_state(pair, "ReadShareGroupState", 0, topic, LeaderEpoch=3))
    send_all()
    pair.send(about_state(pair, "ReadShareGroupState", 0, topic, LeaderEpoch=9))
    for index in (-1, 9):
        pair.send(about_state(pair, api, version, topic, Partition=index))
    whole = about_state(pair, api, version, MISSING)
    for sent in (whole, whole.but(GroupId=""), whole.but(Topics=[]), whole.but(Topics=[{"TopicId": topic.id}])):
        pair.send(sent)


@every_version("InitializeShareGroupState")
def test_initializing_a_state(pair, topic, version):
    variants = [{"StateEpoch": epoch, "StartOffset": offset} for epoch, offset in ((1, -1), (2, 4), (5, -1), (-1, 0))]
    in_each_state(pair, topic, "InitializeShareGroupState", version, *variants)


@every_version("ReadShareGroupState")
def test_reading_a_state(pair, topic, version):
    in_each_state(pair, topic, "ReadShareGroupState", version, *({"LeaderEpoch": it} for it in (2, 3, 4, -1)))


@every_version("ReadShareGroupStateSummary")
def test_reading_a_summary(pair, topic, version):
    in_each_state(pair, topic, "ReadShareGroupStateSummary", version, {"LeaderEpoch": 0}, {"LeaderEpoch": 9})


@every_version("DeleteShareGroupState")
def test_deleting_a_state(pair, topic, version):
    in_each_state(pair, topic, "DeleteShareGroupState", version, {}, {})


@every_version("WriteShareGroupState")
def test_writing_a_state(pair, topic, version):
    def written(start, *batches, **epochs):
        names = ("FirstOffset", "LastOffset", "DeliveryState", "DeliveryCount")
        stored = [dict(zip(names, it, strict=True)) for it in batches]
        current = {"StateEpoch": 2, "LeaderEpoch": 3, "DeliveryCompleteCount": len(batches)}
        return current | {"StartOffset": start, "StateBatches": stored} | epochs

    variants = [
        written(10, (10, 19, 0, 1)),
        written(10, (12, 13, 2, 1), (18, 25, 0, 2)),
        written(11, (11, 30, 0, 1), (14, 14, 4, 1)),
        written(-1, (31, 32, 0, 1)),
        written(12, StateEpoch=1),
        written(12, LeaderEpoch=2),
        written(12, LeaderEpoch=-1),
    ]
    in_each_state(pair, topic, "WriteShareGroupState", version, *variants)
