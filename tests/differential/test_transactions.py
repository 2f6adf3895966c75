"""The transaction coordinator's APIs, and transactional writes under both protocols."""

import pytest

from differential import build, steps
from differential.batches import batch
from differential.build import (
    MISSING,
    READ_COMMITTED,
    STRANGER_ID,
    Producer,
    add_partitions,
    end_txn,
    init_producer,
    write,
)
from differential.coverage import every_version, newest_version_first
from differential.pair import request

LAST_EPOCH = 32766


@pytest.fixture
def producer(pair):
    """At epoch 1, so that there is an older one."""
    steps.new_producer(pair, pair.name)
    return steps.new_producer(pair, pair.name)


def impostors(producer):
    yield from (producer.at(epoch) for epoch in (producer.epoch - 1, producer.epoch + 1, -1))
    yield producer._replace(id=STRANGER_ID)
    yield producer._replace(transactional_id=f"{producer.transactional_id}-unknown")
    yield producer._replace(transactional_id="")


def inspect(pair, topic):
    pair.send(build.describe_transactions(pair.name))
    pair.ok(build.describe_producers((topic, 0), (topic, 1)))
    pair.ok(build.fetch_all(12, (topic, 0, 0), (topic, 1, 0)).but(IsolationLevel=READ_COMMITTED))


@every_version("InitProducerId")
def test_new_producers(pair, version):
    for transactional_id in (None, None, pair.name, pair.name, ""):
        pair.send(init_producer(version, transactional_id))
    for timeout in (-1, 0, 1, 900_000, 900_001):
        for transactional_id in (None, "", pair.name):
            pair.send(init_producer(version, transactional_id).but(TransactionTimeoutMs=timeout))
    pair.ok(build.describe_transactions(pair.name))


@every_version("InitProducerId", since=3)
def test_a_producer_bumps_its_own_epoch(pair, producer, version):
    for claim in [*impostors(producer), producer._replace(id=-1), producer._replace(transactional_id=None)]:
        pair.send(init_producer(version, claim.transactional_id, claim))
    for claim in (producer, producer, producer.at(2), producer, producer.at(2)):
        pair.send(init_producer(version, pair.name, claim))
        pair.ok(build.describe_transactions(pair.name))


@newest_version_first("InitProducerId")
@pytest.mark.parametrize("produce_version", [11, 12], ids=["V1", "V2"])
@pytest.mark.parametrize("claims", [False, True], ids=["rival", "itself"])
def test_an_open_transaction_is_aborted_first(pair, topic, producer, version, produce_version, claims):
    pair.ok(add_partitions(3, producer, (topic, 0)))
    pair.ok(write(produce_version, producer, topic, 0))
    again = init_producer(version, pair.name, producer if claims else None)
    pair.expect(again, "CONCURRENT_TRANSACTIONS")
    steps.settle_transaction(pair, pair.name)
    inspect(pair, topic)
    pair.send(again)
    pair.send(write(produce_version, producer, topic, 1))
    pair.send(write(produce_version, producer, topic, 0, partition=1))
    steps.end(pair, produce_version - 7, producer, commit=True)
    inspect(pair, topic)


@every_version("AddPartitionsToTxn")
def test_adding_partitions(pair, topic, producer, version):
    pair.send(add_partitions(version, producer))
    pair.ok(build.describe_transactions(pair.name))
    pair.send(add_partitions(version, producer, (topic, 0), (topic, 9), (MISSING, 0)))
    for impostor in impostors(producer):
        pair.send(add_partitions(version, impostor, (topic, 0)))
    pair.ok(add_partitions(version, producer, (topic, 0)))
    pair.ok(add_partitions(version, producer, (topic, 1), (topic, 0), (topic, 1)))
    pair.ok(build.describe_transactions(pair.name))


@every_version("AddPartitionsToTxn", since=4)
def test_verifying_partitions(pair, topic, producer, version):
    for _ in range(2):
        for sender in (producer, *impostors(producer)):
            pair.send(add_partitions(version, sender, (topic, 0), (topic, 1), verify_only=True))
        pair.ok(add_partitions(version, producer, (topic, 0)))
    pair.send(add_partitions(version, producer, (topic, 0), (MISSING, 0), verify_only=True))
    other = steps.new_producer(pair, f"{pair.name}-other")
    both = [add_partitions(version, it, (topic, 1)).fields["Transactions"][0] for it in (producer, other)]
    pair.ok(request("AddPartitionsToTxn", version, Transactions=both))


@every_version("AddOffsetsToTxn")
def test_adding_offsets(pair, producer, version):
    for impostor in impostors(producer):
        pair.send(build.add_offsets(version, impostor, pair.name))
    for group in (pair.name, pair.name, "", "a", "b", "\N{SNOWMAN}\N{GRINNING FACE}"):
        pair.ok(build.add_offsets(version, producer, group))
        pair.ok(build.describe_transactions(pair.name))


@every_version("EndTxn")
@pytest.mark.parametrize("commit", [True, False], ids=["commit", "abort"])
def test_ending(pair, topic, producer, version, commit):
    producer = steps.end(pair, version, producer, commit=commit)
    pair.ok(add_partitions(3, producer, (topic, 0), (topic, 1)))
    pair.ok(write(11, producer, topic, 0))
    for impostor in impostors(producer):
        pair.send(end_txn(version, impostor, commit=commit))
    inspect(pair, topic)
    following = steps.end(pair, version, producer, commit=commit)
    inspect(pair, topic)
    for sender in (producer, following):
        for outcome in (True, False):
            steps.end(pair, version, sender, commit=outcome)
    inspect(pair, topic)


@pytest.mark.parametrize("commit", [True, False], ids=["commit", "abort"])
def test_a_fenced_producer_ends_as_its_successor_did_under_v1(pair, topic, producer, commit):
    pair.ok(add_partitions(3, producer, (topic, 0)))
    steps.end(pair, 4, producer, commit=commit)
    sent = end_txn(5, producer.at(producer.epoch - 1), commit=commit)
    pair.errors_apart("fenced-end", sent, kafka="NONE", klamm="PRODUCER_FENCED")


@pytest.mark.parametrize(("write_version", "end_version"), [(11, 4), (12, 5)], ids=["V1", "V2"])
def test_a_transaction_outlasts_its_connections(pair, topic, producer, write_version, end_version):
    pair.ok(add_partitions(3, producer, (topic, 0)))
    for sequence in range(2):
        pair.ok(write(write_version, producer, topic, sequence))
        pair.close()
    for _ in range(2):
        pair.ok(end_txn(end_version, producer, commit=True))
        steps.settle_transaction(pair, pair.name)
        pair.close()
    pair.expect(end_txn(end_version, producer, commit=False), "INVALID_TXN_STATE")
    inspect(pair, topic)


@every_version("Produce", since=3)
def test_transactional_writes(pair, topic, producer, version):
    pair.send(write(version, producer, topic, 0, partition=1))
    for impostor in impostors(producer):
        pair.send(write(version, impostor, topic, 0))
    pair.ok(add_partitions(3, producer, (topic, 0)))
    for sequence in (0, 1, 1, 3):
        pair.send(write(version, producer, topic, sequence))
    pair.expect(write(version, producer._replace(transactional_id=None), topic, 2), "INVALID_TXN_STATE")
    pair.send(write(version, producer, topic, 2).but(TransactionalId="another"))
    steps.end(pair, 5 if version >= 12 else 4, producer, commit=False)
    for sequence in (1, 3):
        pair.send(write(version, producer, topic, sequence))
    inspect(pair, topic)


@newest_version_first("Produce", since=3)
def test_mixed_writes(pair, topic, producer, version):
    def both(first, second, transactional_id=pair.name):
        sent = build.produce_all(version, (topic, 0, [first]), (topic, 1, [second]))
        pair.send(sent.but(TransactionalId=transactional_id))

    pair.ok(add_partitions(3, producer, (topic, 0), (topic, 1)))
    both(batch(), batch())
    both(producer.batch(0), batch(), transactional_id=None)
    both(producer.batch(0), producer._replace(id=STRANGER_ID).batch(0))
    both(producer.batch(0), batch())
    both(producer.batch(1) | {"CrcError": 1}, producer.batch(0))
    inspect(pair, topic)


@pytest.mark.parametrize("version", [4, 5], ids=["V1", "V2"])
def test_a_stalled_producer_recovers(pair, topic, version):
    producer = time_out(pair, topic)
    inspect(pair, topic)
    pair.expect(write(version + 7, producer, topic, 0), "INVALID_PRODUCER_EPOCH")
    pair.expect(add_partitions(3, producer, (topic, 0)), "PRODUCER_FENCED")
    steps.end(pair, version, producer, commit=False)
    pair.send(end_txn(4, producer, commit=True))
    pair.ok(init_producer(5, pair.name, producer))
    inspect(pair, topic)


def test_a_commit_just_after_the_timeout(pair, topic):
    sent = end_txn(5, time_out(pair, topic), commit=True)
    pair.errors_apart("late-commit", sent, kafka="INVALID_TXN_STATE", klamm="PRODUCER_FENCED")


def time_out(pair, topic):
    reply = pair.ok(init_producer(5, pair.name).but(TransactionTimeoutMs=1))
    producer = Producer(pair.name, reply["ProducerId"], reply["ProducerEpoch"])
    pair.ok(add_partitions(3, producer, (topic, 0)))
    probe = build.describe_transactions(pair.name)
    pair.until("the timeout", probe, lambda reply: steps.transaction_state(reply) == "CompleteAbort")
    return producer


@pytest.mark.full
@pytest.mark.parametrize("by", ["commit", "rival", "init"])
def test_the_epochs_run_out(pair, topic, by):
    pair.repeat(init_producer(5, pair.name), times=LAST_EPOCH)
    producer = steps.new_producer(pair, pair.name)
    assert producer.epoch == LAST_EPOCH
    if by != "init":
        pair.ok(write(12, producer, topic, 0))
    for _ in range(2):
        if by == "commit":
            steps.end(pair, 5, producer, commit=True)
        else:
            pair.send(init_producer(5, pair.name, producer if by == "init" else None))
            steps.settle_transaction(pair, pair.name)
        inspect(pair, topic)
    pair.send(write(12, producer, topic, 1))
    pair.send(add_partitions(3, producer, (topic, 0)))
    claim = init_producer(5, pair.name, producer)
    if by == "init":
        pair.errors_apart("last-epoch-retry", claim, kafka="PRODUCER_FENCED", klamm="NONE")
    else:
        pair.send(claim)


@pytest.mark.parametrize("recreate", [False, True], ids=["deleted", "recreated"])
def test_a_topic_goes_away_in_a_transaction(pair, topic, producer, recreate):
    pair.ok(write(12, producer, topic, 0))
    steps.administer(pair, build.delete_topics(6, topic.name))
    if recreate:
        topic = steps.create_topic(pair, partitions=2)
    steps.end(pair, 5, producer, commit=True)
    pair.ok(build.describe_transactions(pair.name))
    pair.send(build.fetch(12, topic).but(IsolationLevel=READ_COMMITTED))


def marker(version, producer, *places, coordinator_epoch=0, protocol=0):
    topics = [{"Name": topic.name, "PartitionIndexes": indexes} for topic, indexes in build.by_topic(places)]
    fields = {"ProducerId": producer.id, "ProducerEpoch": producer.epoch, "CoordinatorEpoch": coordinator_epoch}
    return request("WriteTxnMarkers", version, Markers=[fields | {"Topics": topics, "TransactionVersion": protocol}])


@every_version("WriteTxnMarkers", since=1)
def test_markers_from_a_tool(pair, topic, producer, version):
    pair.ok(write(12, producer, topic, 0))
    pair.expect(marker(version, producer.at(0), (topic, 0)), "INVALID_PRODUCER_EPOCH")
    pair.send(marker(version, producer, (topic, 0), protocol=2))
    pair.send(marker(version, producer, (topic, 0), (topic, 1), (topic, 2), (MISSING, 0), coordinator_epoch=5))
    pair.expect(marker(version, producer, (topic, 0), coordinator_epoch=4), "TRANSACTION_COORDINATOR_FENCED")
    pair.send(marker(version, producer.at(2), (topic, 0), coordinator_epoch=5, protocol=2))
    pair.send(marker(version, producer.at(2), (topic, 0), coordinator_epoch=5, protocol=2))
    pair.send(marker(version, producer, (MISSING, 0)))
    pair.ok(request("WriteTxnMarkers", version))
    inspect(pair, topic)


@every_version("WriteTxnMarkers", until=0)
def test_markers_in_the_oldest_layout(pair, topic, producer, version):
    pair.errors_apart("markers-v0", marker(version, producer, (topic, 0)), kafka="closed", klamm="NONE")


@every_version("DescribeProducers")
def test_describing_producers(pair, topic, producer, version):
    pair.ok(write(12, producer, topic, 0))
    pair.ok(write(12, steps.new_producer(pair, None), topic, 0))
    places = [(topic, 1), (topic, 0), (topic, 0), (topic, 2), (MISSING, 0), (MISSING._replace(name="no name"), 0)]
    pair.send(build.describe_producers(*places)._replace(version=version))


@every_version("DescribeTransactions")
def test_describing_transactions(pair, topic, producer, version):
    pair.ok(write(12, producer, topic, 0))
    for ids in ([], [pair.name, "unknown", "", pair.name]):
        pair.send(request("DescribeTransactions", version, TransactionalIds=ids))


@every_version("ListTransactions")
def test_listing(pair, topic, producer, version):
    pair.ok(add_partitions(3, producer, (topic, 0)))
    steps.new_producer(pair, f"{pair.name}-idle")
    for filters in [
        {},
        {"StateFilters": ["Ongoing"]},
        {"StateFilters": ["Empty", "ongoing", "Dead", "PrepareEpochFence"]},
        {"StateFilters": ["Nonsense", "Nonsense"]},
        {"ProducerIdFilters": [producer.id, STRANGER_ID]},
        {"DurationFilter": 10**9},
        {"TransactionalIdPattern": ".*-idle"},
        {"TransactionalIdPattern": "idle"},
        {"TransactionalIdPattern": ""},
        {"TransactionalIdPattern": "("},
    ]:
        pair.send(request("ListTransactions", version, **filters))
