"""Fetch, ListOffsets, OffsetForLeaderEpoch, DeleteRecords and DescribeLogDirs."""

import pytest

from differential import build, steps
from differential.batches import GZIP, PAST_MS, ZSTD, Record, batch
from differential.build import MISSING, READ_COMMITTED, Topic, fetch, fetch_all, list_offsets, produce, write
from differential.coverage import every_version, newest_version_first
from differential.pair import request

RECORDS_WRITTEN = 9


def fill(pair, topic):
    """Three batches in each partition, with times out of order."""
    for codec, times in [(0, (10, 30, 20)), (GZIP, (40, 90, 90)), (0, (50, 60, 70))]:
        records = [batch([Record(timestamp=PAST_MS + it) for it in times], codec)]
        pair.ok(build.produce_all(12, (topic, 0, records), (topic, 1, records)))


@every_version("Fetch")
def test_offsets_and_errors(pair, topic, version):
    pair.ok(fetch(version, topic))
    fill(pair, topic)
    for isolation in (0, READ_COMMITTED):
        for offset in (-2, -1, 0, 4, RECORDS_WRITTEN, RECORDS_WRITTEN + 1):
            pair.send(fetch(version, topic, offset).but(IsolationLevel=isolation))
        pair.send(fetch_all(version, (MISSING, 0, 0), (topic, 7, 0), (topic, 1, 0)).but(IsolationLevel=isolation))
    for epoch in (-2, 0, 1):
        pair.send(fetch(version, topic, CurrentLeaderEpoch=epoch))
        for offset in (-1, 3, RECORDS_WRITTEN + 1):
            for isolation in (0, READ_COMMITTED):
                pair.send(fetch(version, topic, offset, LastFetchedEpoch=epoch).but(IsolationLevel=isolation))
    pair.ok(fetch_all(version))
    pair.ok(fetch(version, topic).but(RackId="rack", ClusterId="another"))


@newest_version_first("Fetch")
def test_byte_limits(pair, topic, version):
    fill(pair, topic)
    pair.where_kafka_fails(fetch(version, topic, PartitionMaxBytes=-1), klamm="NONE")
    for limit in (0, 1, 60, 106, 107, 120, 250, 400):
        pair.send(fetch_all(version, (topic, 1, 0), (topic, 0, 0), PartitionMaxBytes=limit))
        pair.send(fetch_all(version, (topic, 1, 0), (topic, 0, 3)).but(MaxBytes=limit))
        pair.send(fetch_all(version, (topic, 1, RECORDS_WRITTEN), (topic, 0, 0)).but(MaxBytes=limit))


@newest_version_first("Fetch")
def test_odd_fetches(pair, topic, version):
    fill(pair, topic)
    pair.ok(produce(12, topic, batch(codec=ZSTD)))
    pair.send(fetch(version, topic, RECORDS_WRITTEN))
    pair.send(fetch_all(version, (topic, 0, 0), (topic, 1, 0), (topic, 0, 6)))
    pair.send(fetch(version, Topic("", "0" * 32)))
    pair.send(fetch(version, topic).but(MaxWaitMs=-1, MinBytes=-1))
    pair.where_kafka_fails(fetch(version, topic).but(IsolationLevel=2), klamm="NONE")


def test_a_fetch_from_a_replica(pair, topic):
    sent = fetch(12, topic, CurrentLeaderEpoch=0).but(ReplicaId=2)
    pair.errors_apart("replica-id", sent, kafka="UNKNOWN_LEADER_EPOCH", klamm="NONE")


@newest_version_first("Fetch")
def test_long_polls(pair, topic, version):
    def poll(sent, **fields):
        return pair.park(sent.but(**{"MinBytes": 1, "MaxWaitMs": build.TIMEOUT_MS} | fields))

    poll(fetch(version, topic), MaxWaitMs=20)()
    poll(fetch_all(version, (topic, 0, 0), (topic, 1, 5)))()
    woken = poll(fetch(version, topic), MinBytes=100)
    pair.ok(produce(12, topic, batch()))
    pair.ok(produce(12, topic, batch()))
    assert len(woken()["Responses"][0]["Partitions"][0]["Records"]) == 2

    producer = steps.new_producer(pair, pair.name)
    committed = poll(fetch(version, topic, partition=1), IsolationLevel=READ_COMMITTED)
    pair.ok(write(12, producer, topic, 0, partition=1))
    steps.end(pair, 5, producer, commit=False)
    assert committed()["Responses"][0]["Partitions"][0]["AbortedTransactions"]


@newest_version_first("Fetch", since=7)
def test_sessions(pair, topic, version):
    session = pair.ok(fetch_all(version, (topic, 0, 0), (topic, 1, 0)).but(SessionEpoch=0))["SessionId"]
    epochs = iter(range(1, 99))

    def follow(*reads, **fields):
        return pair.send(fetch_all(version, *reads).but(SessionId=session, SessionEpoch=next(epochs), **fields))

    follow()
    fill(pair, topic)
    for _ in range(3):
        follow(MaxBytes=1)
    follow((topic, 0, RECORDS_WRITTEN))
    follow(ForgottenTopicsData=[{"Topic": topic.name, "TopicId": topic.id, "Partitions": [1]}])
    follow((topic, 5, 0), (MISSING, 0, 0), (topic, 1, 99))
    follow()
    pair.expect(fetch_all(version).but(SessionId=session, SessionEpoch=1), "INVALID_FETCH_SESSION_EPOCH")
    pair.send(fetch_all(12 if version > 12 else 13).but(SessionId=session, SessionEpoch=next(epochs)))
    pair.ok(fetch(version, topic).but(SessionId=session, SessionEpoch=-1))
    pair.expect(fetch_all(version).but(SessionId=session, SessionEpoch=1), "FETCH_SESSION_ID_NOT_FOUND")
    pair.send(fetch_all(version).but(SessionEpoch=3))
    pair.send(fetch_all(version).but(SessionEpoch=0))


@pytest.mark.parametrize("end_version", [4, 5], ids=["V1", "V2"])
def test_interleaved_transactions_from_every_offset(pair, end_version):
    topic = steps.create_topic(pair, settings={"internal.segment.bytes": "400"})
    producers = [steps.new_producer(pair, f"{pair.name}-{index}") for index in range(3)]
    sequences = [0, 0, 0]
    for turn in range(14):
        index = turn % 3
        if turn >= 3:
            producers[index] = steps.end(pair, end_version, producers[index], commit=turn % 4 == 0)
        if end_version == 4:
            pair.ok(build.add_partitions(3, producers[index], (topic, 0)))
        pair.ok(write(end_version + 7, producers[index], topic, sequences[index]))
        sequences[index] += end_version == 4
    for offset in range(26):
        pair.ok(fetch(12, topic, offset))
        for limit in (1, 200, 1000):
            pair.ok(fetch(12, topic, offset, PartitionMaxBytes=limit).but(IsolationLevel=READ_COMMITTED))


def test_a_refused_batch_ends_no_segment(pair):
    topic = steps.create_topic(pair, settings={"internal.segment.bytes": "200"})
    producer = steps.new_producer(pair, None)
    pair.ok(write(12, producer, topic, 0))
    pair.expect(produce(12, topic, producer.batch(9, [Record()] * 6)), "OUT_OF_ORDER_SEQUENCE_NUMBER")
    pair.ok(write(12, producer, topic, 1))
    replies = pair.apart("segment-roll", fetch(12, topic))
    assert [len(reply["Responses"][0]["Partitions"][0]["Records"]) for reply in replies] == [1, 2]


@every_version("ListOffsets")
def test_places_and_times(pair, topic, version):
    for timestamp in range(-7, 1):
        pair.send(list_offsets(version, topic, timestamp))
    fill(pair, topic)
    for timestamp in [*range(-7, 1), *(PAST_MS + it for it in (10, 11, 25, 31, 41, 90, 91))]:
        pair.send(list_offsets(version, topic, timestamp, 1, 0))
    for timestamp in (build.LATEST, -5, -9, 0):
        pair.send(list_offsets(version, MISSING, timestamp))
        pair.send(list_offsets(version, topic, timestamp, 0, 2, 1, 0, -1))
        for epoch in (-2, 0, 1):
            pair.send(list_offsets(version, topic, timestamp, CurrentLeaderEpoch=epoch))
    pair.send(list_offsets(version, topic, build.LATEST).but(ReplicaId=-2))


@newest_version_first("ListOffsets", since=2)
def test_searches_stop_at_an_open_transaction(pair, topic, version):
    producer = steps.new_producer(pair, pair.name)
    pair.ok(produce(12, topic, batch()))
    pair.ok(produce(12, topic, producer.batch(0, [Record(timestamp=PAST_MS + 9)])).but(TransactionalId=pair.name))
    for isolation in (0, READ_COMMITTED):
        for timestamp in (build.LATEST, build.EARLIEST, build.MAX_TIMESTAMP, PAST_MS, PAST_MS + 1):
            for replica in (-1, -2):
                pair.send(list_offsets(version, topic, timestamp).but(IsolationLevel=isolation, ReplicaId=replica))
    steps.end(pair, 5, producer, commit=True)
    pair.ok(list_offsets(version, topic, PAST_MS + 10))


@every_version("OffsetForLeaderEpoch")
def test_ends_of_epochs(pair, topic, version):
    def ask(name, *partitions, **each):
        topics = [{"Topic": name, "Partitions": [{"Partition": index} | each for index in partitions]}]
        pair.send(request("OffsetForLeaderEpoch", version, Topics=topics))

    pair.ok(produce(12, topic, batch()))
    for epoch in (-2, -1, 0, 1):
        ask(topic.name, 1, 0, 2, 0, LeaderEpoch=epoch)
        ask(topic.name, 0, CurrentLeaderEpoch=epoch)
    ask(MISSING.name, 0)


@every_version("DeleteRecords")
def test_deleting_records(pair, topic, version):
    fill(pair, topic)
    producer = steps.new_producer(pair, pair.name)
    pair.ok(write(12, producer, topic, 0))
    for offset in (-2, 99, 0, 4, 2, -1):
        pair.send(build.delete_records(version, (topic, 0, offset), (topic, 2, 0), (MISSING, 0, 0)))
        for start in (3, 4, RECORDS_WRITTEN + 1):
            pair.send(fetch(12, topic, start).but(IsolationLevel=READ_COMMITTED))
        for timestamp in (build.EARLIEST, build.LATEST, 0):
            pair.ok(list_offsets(7, topic, timestamp).but(IsolationLevel=READ_COMMITTED))
    pair.expect(write(12, producer, topic, 5), "OUT_OF_ORDER_SEQUENCE_NUMBER")
    pair.ok(write(12, producer, topic, 1))
    compacted = steps.create_topic(pair, "-compacted", settings={"cleanup.policy": "compact"})
    internal = MISSING._replace(name="__consumer_offsets")
    sent = build.delete_records(version, (compacted, 0, 0), (internal, 0, 0))
    pair.expect(sent, "POLICY_VIOLATION", "INVALID_TOPIC_EXCEPTION")


def test_searches_among_deleted_records(pair, topic):
    fill(pair, topic)
    for start in range(RECORDS_WRITTEN + 1):
        pair.ok(build.delete_records(2, (topic, 0, start)))
        for timestamp in (build.MAX_TIMESTAMP, *(PAST_MS + it for it in (0, 25, 55, 80))):
            pair.ok(list_offsets(7, topic, timestamp))


def test_deleting_a_part_of_an_open_transaction_s_batch(pair, topic):
    producer = steps.new_producer(pair, pair.name)
    pair.ok(produce(12, topic, producer.batch(0, [Record()] * 3)).but(TransactionalId=pair.name))
    pair.ok(build.delete_records(2, (topic, 0, 2)))
    replies = pair.apart("stable-offset", list_offsets(7, topic, build.LATEST).but(IsolationLevel=READ_COMMITTED))
    assert [reply["Topics"][0]["Partitions"][0]["Offset"] for reply in replies] == [0, 2]
    pair.expect(fetch(12, topic, 0).but(IsolationLevel=READ_COMMITTED), "OFFSET_OUT_OF_RANGE")


@every_version("DescribeLogDirs")
def test_sizes_of_logs(pair, topic, version):
    fill(pair, topic)
    for topics in ([], [{"Topic": topic.name, "Partitions": [1, 0, 5]}, {"Topic": MISSING.name, "Partitions": [0]}]):
        pair.ok(request("DescribeLogDirs", version, Topics=topics))
