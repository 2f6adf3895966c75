"""What each API needs, and what it answers when any one of those permissions is missing."""

import itertools
from typing import NamedTuple

import pytest

from differential import build, holding, page, shares, steps
from differential.acls.rules import (
    ALL,
    ALTER,
    ALTER_CONFIGS,
    CLUSTER,
    CLUSTER_ACTION,
    CREATE,
    DELETE,
    DESCRIBE,
    DESCRIBE_CONFIGS,
    EVERYTHING,
    GROUP,
    IDEMPOTENT_WRITE,
    PREFIXED,
    READ,
    TOPIC,
    TRANSACTIONAL_ID,
    WRITE,
    Rule,
    users_with,
)
from differential.batches import Record, batch
from differential.build import TIMEOUT_MS, Producer, Topic, newest
from differential.coverage import every_version, newest_version_first
from differential.pair import error_codes, request
from harness.process import wait_for

DENIALS = {
    TOPIC: "TOPIC_AUTHORIZATION_FAILED",
    GROUP: "GROUP_AUTHORIZATION_FAILED",
    CLUSTER: "CLUSTER_AUTHORIZATION_FAILED",
    TRANSACTIONAL_ID: "TRANSACTIONAL_ID_AUTHORIZATION_FAILED",
}
NEVER_DENIED = {"ApiVersions", "SaslHandshake", "SaslAuthenticate", "DescribeCluster", "ListGroups", "ListTransactions"}
READ_GROUP, READ_TOPIC, WRITE_ID = (READ, GROUP), (READ, TOPIC), (WRITE, TRANSACTIONAL_ID)
NUMBERS = itertools.count()


class Scene(NamedTuple):
    """What a request is about: all topics or names where it takes a list, and `own` where it takes one."""

    version: int
    own: str
    topics: list[Topic]
    producer: Producer

    @property
    def names(self):
        return [topic.name for topic in self.topics]

    def at(self, *more):
        return [(topic, 0, *more) for topic in self.topics]

    def ask(self, api, **fields):
        return request(api, self.version, **fields)


def produce(it):
    writes = it.at([it.producer.batch(0)])
    return build.produce_all(it.version, *writes).but(TransactionalId=it.own)


def settings(api, it, kind=build.TOPIC, **fields):
    return it.ask(api, Resources=[{"ResourceType": kind, "ResourceName": name} | fields for name in it.names])


def join(it):
    protocols = [{"Name": "range", "Metadata": b""}]
    timeouts = {"SessionTimeoutMs": TIMEOUT_MS, "RebalanceTimeoutMs": TIMEOUT_MS}
    return it.ask("JoinGroup", GroupId=it.own, MemberId="m", ProtocolType="other", Protocols=protocols, **timeouts)


def beat(it):
    joining = {"RebalanceTimeoutMs": TIMEOUT_MS, "SubscribedTopicNames": it.names, "TopicPartitions": []}
    return it.ask("ConsumerGroupHeartbeat", GroupId=it.own, MemberId="m", **joining)


def list_offsets(it):
    topics = [build.list_offsets(it.version, topic, build.LATEST).fields["Topics"][0] for topic in it.topics]
    return it.ask("ListOffsets", ReplicaId=-1, Topics=topics)


def markers(it):
    topics = [{"Name": "missing", "PartitionIndexes": [0]}]
    return it.ask("WriteTxnMarkers", Markers=[{"ProducerId": build.STRANGER_ID, "Topics": topics}])


def share_session(api, it):
    topics = [each for topic in it.topics for each in shares.in_partition(topic, 0)]
    return it.ask(api, GroupId=it.own, MemberId="m", Topics=topics)


def share_state(api):
    topics = [{"TopicId": build.MISSING.id, "Partitions": [{}]}]
    return lambda it: it.ask(api, GroupId=it.own, Topics=topics), (CLUSTER_ACTION, CLUSTER)


def describing(api):
    return lambda it: it.ask(api, GroupIds=it.names[:2], IncludeAuthorizedOperations=True), (DESCRIBE, GROUP)


def streams_beat(it):
    topology = {"Subtopologies": [{"SubtopologyId": "0", "SourceTopics": it.names}]}
    return it.ask("StreamsGroupHeartbeat", GroupId=it.own, MemberId="m", Topology=topology)


def share_offsets(api, it, **each):
    return it.ask(api, GroupId=f"{it.own}-share", Topics=[{"TopicName": name} | each for name in it.names[:1]])


# For each API, a request and the permissions that it needs. A list is cut short where Kafka would answer several
# items of one kind in the order of a hash table.
CASES = {
    "Produce": (produce, WRITE_ID, (WRITE, TOPIC)),
    "Fetch": (lambda it: build.fetch_all(it.version, *it.at(0)), READ_TOPIC),
    "ListOffsets": (list_offsets, (DESCRIBE, TOPIC)),
    "Metadata": (
        lambda it: build.metadata(it.version, *it.names[: None if it.version >= 4 else 2]).but(
            IncludeTopicAuthorizedOperations=True, IncludeClusterAuthorizedOperations=True
        ),
        (DESCRIBE, TOPIC),
    ),
    "OffsetCommit": (lambda it: build.commit_offsets(it.version, it.own, *it.at(1)), READ_GROUP, READ_TOPIC),
    "OffsetFetch": (lambda it: build.fetch_offsets(it.version, it.own, *it.at()), (DESCRIBE, GROUP), (DESCRIBE, TOPIC)),
    "FindCoordinator": (lambda it: it.ask("FindCoordinator", Key=it.own, CoordinatorKeys=it.names), (DESCRIBE, GROUP)),
    "JoinGroup": (join, READ_GROUP),
    "Heartbeat": (lambda it: it.ask("Heartbeat", GroupId=it.own, MemberId="m"), READ_GROUP),
    "LeaveGroup": (
        lambda it: it.ask("LeaveGroup", GroupId=it.own, MemberId="m", Members=[{"MemberId": "m"}]),
        READ_GROUP,
    ),
    "SyncGroup": (lambda it: it.ask("SyncGroup", GroupId=it.own, ProtocolType="a", ProtocolName="b"), READ_GROUP),
    "DescribeGroups": (
        lambda it: it.ask("DescribeGroups", Groups=it.names[:2], IncludeAuthorizedOperations=True),
        (DESCRIBE, GROUP),
    ),
    "CreateTopics": (
        lambda it: it.ask("CreateTopics", Topics=[build.new_topic(f"{name}-{next(NUMBERS)}") for name in it.names[:2]]),
        *((CREATE, TOPIC), (DESCRIBE_CONFIGS, TOPIC)),
    ),
    "DeleteTopics": (lambda it: build.delete_topics(it.version, *it.names), (DELETE, TOPIC)),
    "DeleteRecords": (lambda it: build.delete_records(it.version, *it.at(0)), (DELETE, TOPIC)),
    "InitProducerId": (lambda it: build.init_producer(it.version, it.own), WRITE_ID),
    "OffsetForLeaderEpoch": (
        lambda it: it.ask("OffsetForLeaderEpoch", Topics=[{"Topic": name, "Partitions": [{}]} for name in it.names]),
        (DESCRIBE, TOPIC),
    ),
    "AddPartitionsToTxn": (
        lambda it: build.add_partitions(it.version, it.producer, *it.at()),
        WRITE_ID,
        (WRITE, TOPIC),
    ),
    "AddOffsetsToTxn": (lambda it: build.add_offsets(it.version, it.producer, it.own), WRITE_ID, READ_GROUP),
    "EndTxn": (lambda it: build.end_txn(it.version, it.producer, commit=True), WRITE_ID),
    "WriteTxnMarkers": (markers, (ALTER, CLUSTER)),
    "TxnOffsetCommit": (
        lambda it: build.commit_in_txn(it.version, it.producer, it.own, *it.at(1)),
        *(WRITE_ID, READ_GROUP, READ_TOPIC),
    ),
    "DescribeAcls": (lambda it: it.ask("DescribeAcls", **EVERYTHING), (DESCRIBE, CLUSTER)),
    "CreateAcls": (lambda it: it.ask("CreateAcls", Creations=[Rule(READ, TOPIC, "a").creation()]), (ALTER, CLUSTER)),
    "DeleteAcls": (
        lambda it: it.ask("DeleteAcls", Filters=[EVERYTHING | {"ResourceNameFilter": "a"}]),
        (ALTER, CLUSTER),
    ),
    "DescribeConfigs": (
        lambda it: settings("DescribeConfigs", it, ConfigurationKeys=["retention.ms"]),
        (DESCRIBE_CONFIGS, TOPIC),
    ),
    "AlterConfigs": (lambda it: settings("AlterConfigs", it), (ALTER_CONFIGS, TOPIC)),
    "DescribeLogDirs": (lambda it: it.ask("DescribeLogDirs", Topics=[]), (DESCRIBE, CLUSTER)),
    "CreatePartitions": (
        lambda it: it.ask(
            "CreatePartitions",
            Topics=[{"Name": name, "Count": 2, "Assignments": None} for name in it.names[:2]],
            ValidateOnly=True,
            TimeoutMs=TIMEOUT_MS,
        ),
        (ALTER, TOPIC),
    ),
    "DeleteGroups": (lambda it: it.ask("DeleteGroups", GroupsNames=it.names[:2]), (DELETE, GROUP)),
    "ElectLeaders": (
        lambda it: it.ask("ElectLeaders", TopicPartitions=[{"Topic": it.own, "Partitions": [0]}]),
        (ALTER, CLUSTER),
    ),
    "IncrementalAlterConfigs": (lambda it: settings("IncrementalAlterConfigs", it), (ALTER_CONFIGS, TOPIC)),
    "AlterPartitionReassignments": (
        lambda it: it.ask("AlterPartitionReassignments", Topics=[{"Name": it.own, "Partitions": [{}]}]),
        (ALTER, CLUSTER),
    ),
    "ListPartitionReassignments": (
        lambda it: it.ask("ListPartitionReassignments", Topics=[{"Name": it.own, "PartitionIndexes": [0]}]),
        (DESCRIBE, CLUSTER),
    ),
    "OffsetDelete": (lambda it: build.delete_offsets(it.own, *it.at()), (DELETE, GROUP), READ_TOPIC),
    "DescribeUserScramCredentials": (
        lambda it: it.ask("DescribeUserScramCredentials", Users=[{"Name": it.own}]),
        (DESCRIBE, CLUSTER),
    ),
    "AlterUserScramCredentials": (
        lambda it: it.ask("AlterUserScramCredentials", Deletions=[{"Name": it.own, "Mechanism": 1}]),
        (ALTER, CLUSTER),
    ),
    "DescribeQuorum": (
        lambda it: it.ask("DescribeQuorum", Topics=[{"TopicName": "__cluster_metadata", "Partitions": [{}]}]),
        (DESCRIBE, CLUSTER),
    ),
    "DescribeProducers": (lambda it: build.describe_producers(*it.at()), READ_TOPIC),
    "DescribeTransactions": (lambda it: build.describe_transactions(*it.names), (DESCRIBE, TRANSACTIONAL_ID)),
    "ConsumerGroupHeartbeat": (beat, READ_GROUP, (DESCRIBE, TOPIC)),
    **{api: describing(api) for api in ("ConsumerGroupDescribe", "ShareGroupDescribe", "StreamsGroupDescribe")},
    "ShareGroupHeartbeat": (
        lambda it: it.ask("ShareGroupHeartbeat", GroupId=it.own, MemberId="m", SubscribedTopicNames=it.names),
        *(READ_GROUP, (DESCRIBE, TOPIC)),
    ),
    "StreamsGroupHeartbeat": (streams_beat, READ_GROUP, (DESCRIBE, TOPIC)),
    "ShareFetch": (lambda it: share_session("ShareFetch", it._replace(topics=it.topics[:1])), READ_GROUP, READ_TOPIC),
    "ShareAcknowledge": (lambda it: share_session("ShareAcknowledge", it), READ_GROUP),
    **{api: share_state(api) for api in page.served() if "ShareGroupState" in api},
    "DescribeShareGroupOffsets": (
        lambda it: shares.describe_offsets(it.version, it.own, it.topics[0]),
        *((DESCRIBE, GROUP), (DESCRIBE, TOPIC)),
    ),
    "AlterShareGroupOffsets": (
        lambda it: share_offsets("AlterShareGroupOffsets", it, Partitions=[{}]),
        *(READ_GROUP, READ_TOPIC),
    ),
    "DeleteShareGroupOffsets": (lambda it: share_offsets("DeleteShareGroupOffsets", it), (DELETE, GROUP)),
    "DescribeClientQuotas": (lambda it: it.ask("DescribeClientQuotas"), (DESCRIBE_CONFIGS, CLUSTER)),
    "AlterClientQuotas": (lambda it: it.ask("AlterClientQuotas", Entries=[{}]), (ALTER_CONFIGS, CLUSTER)),
    "UpdateFeatures": (lambda it: it.ask("UpdateFeatures", FeatureUpdates=[{"Feature": "a"}]), (ALTER, CLUSTER)),
    "UnregisterBroker": (lambda it: it.ask("UnregisterBroker", BrokerId=7), (ALTER, CLUSTER)),
    "ListConfigResources": (
        lambda it: it.ask("ListConfigResources", ResourceTypes=[build.BROKER]),
        (DESCRIBE_CONFIGS, CLUSTER),
    ),
    "DescribeTopicPartitions": (
        lambda it: it.ask("DescribeTopicPartitions", Topics=[{"Name": name} for name in it.names[:3]]),
        (DESCRIBE, TOPIC),
    ),
}
# Kafka takes no request of a lower version.
LOWEST = {"Produce": 3, "WriteTxnMarkers": 1}


def versions_of_cases():
    for api in CASES:
        *older, latest = page.served()[api][1]
        yield pytest.param(api, latest, id=f"{api}-v{latest}")
        for version in older[LOWEST.get(api, 0) :]:
            is_quick = (api, version) == ("AddPartitionsToTxn", 3)
            yield pytest.param(api, version, id=f"{api}-v{version}", marks=() if is_quick else pytest.mark.full)


def rule_for(pair, need):
    """Covers the names that start with `NAME-own`."""
    return Rule(*need) if need[1] == CLUSTER else Rule(*need, f"{pair.name}-own", PREFIXED)


@pytest.fixture
def own(pair):
    return steps.create_topic(pair, "-own")


@pytest.fixture
def other(pair):
    return steps.create_topic(pair, "-other")


def test_every_api_has_a_case():
    assert CASES.keys() | NEVER_DENIED == page.served().keys()


@pytest.mark.parametrize(("api", "version"), list(versions_of_cases()))
def test_each_missing_permission(pair, own, other, api, version):
    make, *needs = CASES[api]
    if api == "CreateTopics" and version < 5:
        needs.pop()
    if api == "AddPartitionsToTxn" and version >= 4:
        needs = [(CLUSTER_ACTION, CLUSTER)]
    if "Share" in api:
        shares.start_coordinator(pair, own)
    pair.ok(build.commit_offsets(8, own.name, (own, 0, 0), (other, 0, 0)))
    scene = Scene(version, own.name, [own], steps.new_producer(pair, own.name))
    grants = [[rule_for(pair, it) for it in needs if it != missing] for missing in [None, *needs]]
    has_error_field = api != "DescribeLogDirs" or version >= 3
    allowed, *lacking, stranger = users_with(pair, *grants, [])

    for user, (_, kind) in zip([stranger, *lacking], [needs[0], *needs], strict=True):
        user.expect(make(scene), *([DENIALS[kind]] if has_error_field else []))
    assert not set(error_codes(allowed.send(make(scene)))) & set(DENIALS.values())

    missing = [Topic(f"{own.name}-missing", "ab" * 16), Topic(f"{other.name}-missing", "cd" * 16)]
    mixed = make(scene._replace(topics=[other, own, *missing]))
    if mixed != make(scene):
        steps.settle_metadata(pair)
        allowed.send(mixed)


@newest_version_first("Produce", since=3)
def test_a_write_outside_a_transaction_needs_no_transactional_id(pair, own, other, version):
    (user,) = users_with(pair, [rule_for(pair, (WRITE, TOPIC))])
    user.ok(build.produce(version, own, batch([Record()])).but(TransactionalId=other.name))
    user.expect(build.produce(version, other, batch([Record()])).but(Acks=0), "closed")


def test_a_client_cannot_add_an_internal_topic_to_its_transaction(pair, own):
    add = build.add_partitions(3, steps.new_producer(pair, own.name), (own, 0), (Topic("__consumer_offsets", ""), 0))
    pair.expect(add, DENIALS[TOPIC], "OPERATION_NOT_ATTEMPTED")


def test_a_fetch_session_loses_a_topic_with_its_permission(pair, own):
    (user,) = users_with(pair, [rule_for(pair, READ_TOPIC)])
    session = user.ok(build.fetch(16, own).but(SessionEpoch=0))["SessionId"]
    steps.administer(pair, newest("DeleteAcls", Filters=[EVERYTHING]))
    user.expect(request("Fetch", 16, SessionId=session, SessionEpoch=1), DENIALS[TOPIC])


def test_a_denied_topic_ends_no_wait(pair, own, other):
    (user,) = users_with(pair, [rule_for(pair, READ_TOPIC)])
    holding.poll(user, build.fetch_all(16, (other, 0, 0), (own, 0, 0)).but(MinBytes=1), held=True)
    holding.poll(user, build.fetch(16, other).but(MinBytes=1), held=False)


def test_permissions_on_the_cluster_stand_for_others(pair, own, other):
    new = request("CreateTopics", 4, Topics=[build.new_topic(f"{pair.name}-new")])
    for user, sent in zip(
        users_with(pair, *([Rule(it, CLUSTER)] for it in (CREATE, IDEMPOTENT_WRITE, CLUSTER_ACTION, DELETE))),
        [
            new,
            build.init_producer(5, None),
            newest("OffsetForLeaderEpoch", Topics=[{"Topic": own.name, "Partitions": [{}]}]),
            build.delete_topics(6, other.name),
        ],
        strict=True,
    ):
        user.ok(sent)
    pair.as_user("user2").expect(markers(Scene(2, "", [], None)), "UNKNOWN_TOPIC_OR_PARTITION")


def test_creating_a_topic_by_asking_for_it(pair):
    describe, name = rule_for(pair, (DESCRIBE, TOPIC)), f"{pair.name}-own"
    creating = rule_for(pair, (CREATE, TOPIC))
    describer, blind, creator = users_with(pair, [describe], [creating], [describe, creating])
    for user in (describer, blind):
        user.expect(build.metadata(12, name, create=True).but(IncludeTopicAuthorizedOperations=True), DENIALS[TOPIC])
    pair.expect(build.metadata(12, name), "UNKNOWN_TOPIC_OR_PARTITION")
    asking = build.metadata(12, name, create=True)
    creator.errors_apart("first-use", asking, kafka="UNKNOWN_TOPIC_OR_PARTITION", klamm="NONE")


def test_a_topic_id_gives_no_name_away(pair, own, other):
    (user,) = users_with(pair, [rule_for(pair, (DESCRIBE, TOPIC))])
    topics = [{"Name": None, "TopicId": it.id} for it in (own, other, build.MISSING)]
    for sent in (newest("Metadata", Topics=topics), newest("DeleteTopics", Topics=topics, TimeoutMs=TIMEOUT_MS)):
        assert other.name not in repr(user.expect(sent, DENIALS[TOPIC], "UNKNOWN_TOPIC_ID"))
    user.expect(build.delete_topics(6, own.name, f"{own.name}-missing"), DENIALS[TOPIC], "UNKNOWN_TOPIC_OR_PARTITION")


def test_the_settings_of_brokers_and_groups(pair):
    group = f"{pair.name}-own"
    stranger, user = users_with(pair, [], [Rule(ALTER_CONFIGS, CLUSTER), rule_for(pair, (ALTER_CONFIGS, GROUP))])
    for kind, name, guard in [(build.BROKER, "", CLUSTER), (build.BROKER, "1", CLUSTER), (build.GROUP, group, GROUP)]:
        for sent in (build.describe_configs(4, kind, name, ["none"]), build.alter_incrementally(1, kind, name)):
            stranger.expect(sent, DENIALS[guard])
            user.ok(sent)


def test_finding_the_coordinator_of_a_transaction(pair):
    (user,) = users_with(pair, [rule_for(pair, WRITE_ID)])
    user.ok(request("FindCoordinator", 3, KeyType=1, Key=f"{pair.name}-own"))
    user.expect(request("FindCoordinator", 3, KeyType=1, Key=pair.name), DENIALS[TRANSACTIONAL_ID])


def test_lists_leave_out_what_may_not_be_described(pair, own, other):
    for name in (own.name, other.name):
        pair.ok(build.commit_offsets(8, name, (own, 0, 1), (other, 0, 1)))
        pair.ok(build.add_partitions(3, steps.new_producer(pair, name), (own, 0), (other, 0)))
    rules = [rule_for(pair, (DESCRIBE, kind)) for kind in (TOPIC, GROUP, TRANSACTIONAL_ID)]
    user, operator = users_with(pair, rules, [Rule(DESCRIBE, CLUSTER)])
    for sent in [
        newest("Metadata", Topics=None),
        newest("DescribeTopicPartitions"),
        newest("ListGroups"),
        newest("ListTransactions"),
        build.fetch_offsets(9, own.name),
        build.describe_transactions(own.name),
    ]:
        shown = repr(user.ok(sent))
        assert own.name in shown
        assert other.name not in shown
        operator.send(sent)


@every_version("DescribeCluster")
def test_the_operations_on_the_cluster(pair, version):
    grants = [[], [Rule(CREATE, CLUSTER)], [Rule(ALTER, CLUSTER), Rule(ALTER_CONFIGS, CLUSTER)], [Rule(ALL, CLUSTER)]]
    for user in users_with(pair, *grants):
        user.ok(request("DescribeCluster", version, IncludeClusterAuthorizedOperations=True))
        user.ok(build.metadata(10).but(IncludeClusterAuthorizedOperations=True))


def test_a_pattern_subscribes_only_to_what_may_be_described(pair, own, other):
    group = [rule_for(pair, READ_GROUP)]
    member, onlooker = users_with(pair, [*group, rule_for(pair, READ_TOPIC)], group)
    joining = beat(Scene(1, own.name, [], None)).but(SubscribedTopicRegex=f"{pair.name}.*")
    # Kafka works the pattern out in the background, so the two brokers' epochs differ.
    for ask in (member.ask_kafka, member.ask_klamm):
        assigned = wait_for("an assignment", lambda ask=ask: ask(joining)["Assignment"]["TopicPartitions"])
        assert len(assigned) == 1
    describe = newest("ConsumerGroupDescribe", GroupIds=[own.name])
    assert other.name not in repr([member.ask_kafka(describe), member.ask_klamm(describe)])
    onlooker.expect(describe, DENIALS[TOPIC])

    pair.ok(newest("CreateAcls", Creations=[Rule(READ, TOPIC, other.name).creation()]))
    assert len(member.ask_klamm(joining)["Assignment"]["TopicPartitions"]) == 2
