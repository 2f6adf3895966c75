"""Committed offsets, inside and outside transactions."""

import pytest

from differential import build, steps
from differential.build import MISSING, STRANGER_ID, commit_in_txn, commit_offsets, delete_offsets, fetch_offsets
from differential.coverage import every_version
from differential.pair import request


@every_version("OffsetCommit")
def test_committing(pair, topic, version):
    group = pair.name
    pair.send(commit_offsets(version, group, (topic, 0, 1)).but(GenerationIdOrMemberEpoch=1, MemberId="nobody"))
    pair.send(commit_offsets(version, group, (MISSING, 0, 1)))
    pair.send(commit_offsets(version, group))
    pair.send(request("DescribeGroups", 6, Groups=[group]))
    pair.send(commit_offsets(version, group, (topic, 0, 1), (topic, 2, 1), (topic, 0, 2), (MISSING, 0, 1)))
    for metadata in (None, "", "\N{SNOWMAN}" * 4096, "x" * 4097):
        pair.send(commit_offsets(version, group, (topic, 1, -5), CommittedMetadata=metadata, CommittedLeaderEpoch=3))
        pair.ok(fetch_offsets(9, group))
    for sender in ({"MemberId": "nobody"}, {"GenerationIdOrMemberEpoch": 0}, {"GroupInstanceId": "nobody"}):
        pair.send(commit_offsets(version, group, (topic, 0, 7)).but(**sender))
    pair.send(commit_offsets(version, group, (topic, 0, 8)).but(RetentionTimeMs=10**9))
    pair.send(commit_offsets(version, "", (topic, 0, 9)))
    pair.send(fetch_offsets(9, "", (topic, 0)))
    pair.send(request("DeleteGroups", 2, GroupsNames=[""]))
    pair.ok(fetch_offsets(9, group))


@every_version("OffsetFetch")
def test_fetching(pair, topic, version):
    group = pair.name
    places = [(topic, 1), (topic, 0), (topic, 5), (MISSING, 0)]
    for _ in range(2):
        pair.send(fetch_offsets(version, group, *places))
        pair.send(fetch_offsets(version, group))
        pair.send(fetch_offsets(version, group, MemberId="nobody", MemberEpoch=3))
        pair.ok(commit_offsets(9, group, (topic, 0, 4), CommittedMetadata="note", CommittedLeaderEpoch=2))
    groups = [{"GroupId": it, "Topics": None} for it in (group, f"{group}-unknown")]
    pair.send(request("OffsetFetch", version, GroupId=group, Groups=groups))
    pair.send(request("OffsetFetch", version))

    producer = steps.new_producer(pair, pair.name)
    pair.ok(commit_in_txn(5, producer, group, (topic, 0, 5), (topic, 1, 6)))
    for _ in range(2):
        for stable in (False, True):
            pair.send(fetch_offsets(version, group, *places).but(RequireStable=stable))
            pair.send(fetch_offsets(version, group).but(RequireStable=stable))
        steps.end(pair, 5, producer, commit=True)


@every_version("TxnOffsetCommit")
@pytest.mark.parametrize("commit", [True, False], ids=["commit", "abort"])
def test_committing_in_a_transaction(pair, topic, version, commit):
    group = pair.name
    steps.new_producer(pair, pair.name)
    producer = steps.new_producer(pair, pair.name)
    sent = commit_in_txn(version, producer, group, (topic, 0, 1), CommittedLeaderEpoch=2, CommittedMetadata=None)
    for changed in ({"ProducerEpoch": 0}, {"ProducerId": STRANGER_ID}, {"TransactionalId": "unknown"}, {}):
        pair.send(sent.but(**changed))
    pair.ok(build.add_offsets(3, producer, group))
    pair.send(sent.but(GenerationIdOrMemberEpoch=1, MemberId="nobody"))
    pair.ok(sent)
    for changed in ({"ProducerEpoch": 0}, {"ProducerEpoch": 2}, {"MemberId": "nobody"}, {"TransactionalId": ""}):
        pair.send(sent.but(**changed))
    pair.send(commit_in_txn(version, producer, group, (MISSING, 0, 1), (topic, 2, 1), (topic, 1, 2)))
    pair.send(commit_in_txn(version, producer, group, (topic, 1, 3), CommittedMetadata="x" * 4097))
    pair.send(commit_in_txn(version, producer, group))
    pair.ok(commit_offsets(9, group, (topic, 1, 4)))
    steps.end(pair, 5 if version >= 5 else 4, producer, commit=commit)
    pair.ok(fetch_offsets(9, group).but(RequireStable=True))
    pair.send(sent)
    pair.ok(build.describe_transactions(pair.name))


@every_version("OffsetDelete")
def test_deleting(pair, topic, version):
    def delete(group, *places):
        return delete_offsets(group, *places)._replace(version=version)

    group = pair.name
    pair.expect(delete(group, (topic, 0)), "GROUP_ID_NOT_FOUND")
    pair.send(delete(group, (MISSING, 0)))
    pair.send(delete("", (topic, 0)))
    pair.ok(commit_offsets(9, group, (topic, 0, 1), (topic, 1, 1)))
    pair.send(delete(group, (topic, 0), (topic, 2), (MISSING, 0)))
    pair.ok(delete(group))
    pair.ok(fetch_offsets(9, group))

    producer = steps.new_producer(pair, pair.name)
    pair.ok(commit_in_txn(5, producer, group, (topic, 0, 5), (topic, 1, 6)))
    pair.ok(delete(group, (topic, 0)))
    steps.end(pair, 5, producer, commit=True)
    pair.ok(fetch_offsets(9, group))


def test_a_partition_asked_for_twice(pair, topic):
    replies = pair.apart("repeats", fetch_offsets(7, pair.name, (topic, 0), (topic, 0)))
    kafka, klamm = (reply["Topics"][0]["Partitions"] for reply in replies)
    assert kafka == klamm * 2


def test_offsets_go_with_their_topic(pair, topic):
    pair.ok(commit_offsets(9, pair.name, (topic, 0, 1)))
    steps.administer(pair, build.delete_topics(6, topic.name))
    pair.ok(fetch_offsets(9, pair.name))
    pair.send(fetch_offsets(10, pair.name, (topic, 0)))
    pair.send(commit_offsets(10, pair.name, (topic, 0, 2)))
    pair.ok(fetch_offsets(10, pair.name, (steps.create_topic(pair), 0)))
