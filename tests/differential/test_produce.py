"""Produce, without transactions."""

import pytest

from differential import build, steps
from differential.batches import (
    CONTROL,
    GZIP,
    LOG_APPEND_TIME,
    LZ4,
    PAST_MS,
    SNAPPY,
    TRANSACTIONAL,
    ZSTD,
    Record,
    batch,
)
from differential.build import MISSING, STRANGER_ID, Producer, Topic, fetch, produce, produce_all, write
from differential.coverage import every_version, newest_version_first

THREE = [
    Record(b"a", b"1"),
    Record(None, None, PAST_MS + 5),
    Record(b"", b"", PAST_MS + 2, [(b"h", None), (b"", b"x")]),
]
HOUR_MS = 3_600_000


@every_version("Produce", until=2)
def test_old_message_formats_close_the_connection(pair, topic, version):
    pair.expect(produce(version, topic, batch()), "closed")


@every_version("Produce", since=3)
def test_batches_are_stored_as_sent(pair, topic, version):
    for codec in (0, GZIP, SNAPPY, LZ4, ZSTD):
        pair.send(produce(version, topic, batch(THREE, codec)))
    pair.ok(produce_all(version, (topic, 1, [batch()]), (topic, 0, [batch(THREE, LeaderEpoch=9)])))
    pair.ok(produce(version, topic, batch(THREE, MaxTimestamp=-1)))
    pair.ok(produce(version, topic, batch(THREE, GZIP, MaxTimestamp=PAST_MS + 99)))
    pair.ok(produce(version, topic, batch([Record(timestamp=-1)])))
    pair.ok(produce_all(version))
    pair.ok(fetch(12, topic))


@every_version("Produce", since=3)
def test_partitions_fail_one_by_one(pair, topic, version):
    good = [batch()]
    pair.send(produce_all(version, (MISSING, 0, good), (topic, 2, good), (topic, -1, good), (topic, 0, good)))
    pair.send(produce_all(version, (topic, 0, [batch(CrcError=1)]), (topic, 1, good)))
    pair.send(produce(version, Topic("", "0" * 32), batch()))
    pair.send(produce(version, Topic("not a name", "0" * 31 + "1"), batch()))
    pair.ok(build.fetch_all(12, (topic, 0, 0), (topic, 1, 0)))


@newest_version_first("Produce", since=3)
def test_acks(pair, topic, version):
    pair.ok(produce(version, topic, batch()).but(Acks=1))
    pair.expect(produce(version, topic, batch()).but(Acks=0), "silent")
    pair.expect(produce(version, topic, batch(CrcError=1)).but(Acks=0), "closed")
    pair.expect(produce(version, MISSING, batch()).but(Acks=0), "closed")
    for acks in (2, -2):
        pair.expect(produce(version, topic, batch()).but(Acks=acks), "INVALID_REQUIRED_ACKS")
        pair.send(produce_all(version, (MISSING, 0, [batch()]), (topic, 0, [batch(CrcError=1)])).but(Acks=acks))
    steps.settle_writes(pair, topic)
    pair.ok(fetch(12, topic))


SPOILED = {
    "no batch": [],
    "two batches": [batch(), batch()],
    "a wrong CRC": [batch(CrcError=1)],
    "a cut-off batch": [batch(MissingBytes=1)],
    "a cut-off header": [batch(MissingBytes=70)],
    "magic 1": [batch(Magic=1)],
    "magic 3": [batch(Magic=3)],
    "a base offset": [batch(BaseOffset=5)],
    "no records": [batch([])],
    "no records, with a last offset": [batch([], LastOffsetDelta=0)],
    "a negative count": [batch(RecordCount=-1)],
    "a count that disagrees with the last offset": [batch(THREE, RecordCount=2)],
    "too few records": [batch(THREE, RecordCount=4, LastOffsetDelta=3)],
    "too many records": [batch(THREE, RecordCount=2, LastOffsetDelta=1)],
    "too few compressed records": [batch(THREE, GZIP, RecordCount=4, LastOffsetDelta=3)],
    "too many compressed records": [batch(THREE, GZIP, RecordCount=2, LastOffsetDelta=1)],
    "a header with no key": [batch([Record(headers=[(None, b"x")])])],
    "noise for records": [batch(Payload=b"\x14" + b"\xff" * 10)],
    "a control batch": [batch(flags=CONTROL)],
    "the broker's timestamp type": [batch(flags=LOG_APPEND_TIME)],
    "a time in the future": [batch([Record(), Record(timestamp=PAST_MS + 48 * HOUR_MS)])],
    "a producer with no sequence": [batch(ProducerId=STRANGER_ID, ProducerEpoch=0)],
    "a producer with no epoch": [batch(ProducerId=STRANGER_ID, BaseSequence=0)],
    "a transaction with no id": [batch(flags=TRANSACTIONAL, ProducerId=STRANGER_ID, ProducerEpoch=0, BaseSequence=0)],
    "a transaction with no producer": [batch(flags=TRANSACTIONAL)],
    "a cut-off second batch": [batch(), batch(MissingBytes=3)],
}


@newest_version_first("Produce", since=3)
def test_spoiled_batches(pair, version):
    topic = steps.create_topic(pair, partitions=len(SPOILED))
    for partition, batches in enumerate(SPOILED.values()):
        pair.send(produce(version, topic, *batches, partition=partition))
    pair.ok(build.list_offsets(7, topic, build.LATEST, *range(len(SPOILED))))


def test_batches_that_kafka_mishandles(pair, topic):
    gap = [Record(), Record(offset_delta=5)]
    pair.ok(produce(12, topic, batch(gap)))
    pair.where_kafka_fails(produce(12, topic, batch(gap, LZ4)), klamm="INVALID_RECORD")
    for codec in (GZIP, SNAPPY, LZ4, ZSTD, 5):
        noise = batch(Attributes=codec, Payload=b"noise" * 8)
        pair.where_kafka_fails(produce(12, topic, noise), klamm="CORRUPT_MESSAGE")
    pair.where_kafka_hangs(produce_all(12, (topic, 0, None)), klamm="INVALID_RECORD")


@newest_version_first("Produce", since=3)
def test_limits_of_a_topic(pair, version):
    settings = {"max.message.bytes": "2000", "internal.segment.bytes": "1024", "cleanup.policy": "compact"}
    topic = steps.create_topic(pair, settings=settings | {"message.timestamp.before.max.ms": str(24 * HOUR_MS)})
    pair.expect(produce(version, topic, batch([Record(value=bytes(2000))])), "MESSAGE_TOO_LARGE")
    pair.expect(produce(version, topic, batch([Record(value=bytes(1500))])), "RECORD_LIST_TOO_LARGE")
    pair.ok(produce(version, topic, batch([Record(value=bytes(9000))], GZIP)))
    stale = Record(timestamp=PAST_MS - 48 * HOUR_MS)
    for codec in (0, GZIP):
        pair.expect(produce(version, topic, batch([Record(None), Record(), Record(None)], codec)), "INVALID_RECORD")
        pair.expect(produce(version, topic, batch([Record(), stale], codec)), "INVALID_TIMESTAMP")
        pair.send(produce(version, topic, batch([Record(None), stale], codec)))


def test_the_limit_on_a_decompressed_record(pair):
    topic = steps.create_topic(pair, settings={"max.decompressed.message.bytes": "1000"})
    for size in (900, 1100):
        for codec in (0, GZIP):
            pair.send(produce(12, topic, batch([Record(), Record(value=bytes(size))], codec)))


@pytest.mark.parametrize("timestamps", ["CreateTime", "LogAppendTime"])
@pytest.mark.parametrize("compression", ["producer", "uncompressed", "gzip", "snappy", "lz4", "zstd"])
def test_the_broker_rewrites_batches(pair, compression, timestamps):
    topic = steps.create_topic(pair, settings={"compression.type": compression, "message.timestamp.type": timestamps})
    for codec in (0, GZIP, ZSTD):
        pair.ok(produce(12, topic, batch(THREE, codec)))
    pair.send(produce(6, topic, batch(THREE)))
    pair.send(produce(12, topic, batch(flags=LOG_APPEND_TIME)))
    for version in (9, 10):
        pair.send(fetch(version, topic))
    pair.ok(build.list_offsets(7, topic, PAST_MS + 1))


def test_internal_topics_take_no_writes(pair):
    for name in ("__consumer_offsets", "__transaction_state"):
        pair.expect(produce(12, Topic(name, MISSING.id), batch()), "INVALID_TOPIC_EXCEPTION")
    pair.send(produce(12, Topic("__cluster_metadata", MISSING.id), batch()))


@newest_version_first("Produce", since=3)
def test_idempotence(pair, topic, version):
    producer = steps.new_producer(pair, None)
    for sequence in range(7):
        pair.ok(write(version, producer, topic, sequence))
    for sequence in (6, 2, 1, 8, 2**31 - 1):
        pair.send(write(version, producer, topic, sequence))
    pair.send(produce(version, topic, producer.batch(6, THREE)))
    pair.expect(write(version, producer.at(1), topic, 7), "OUT_OF_ORDER_SEQUENCE_NUMBER")
    pair.ok(write(version, producer.at(1), topic, 0))
    pair.expect(write(version, producer, topic, 7), "INVALID_PRODUCER_EPOCH")
    pair.send(write(version, producer, topic, 6))
    pair.ok(build.describe_producers((topic, 0)))


def test_sequences_wrap_around(pair, topic):
    pair.ok(produce(12, topic, batch()))
    producer = Producer(None, STRANGER_ID, 3)
    for _ in range(2):
        pair.ok(produce(12, topic, producer.batch(2**31 - 2, THREE)))
    pair.ok(write(12, producer, topic, 1))
    pair.ok(build.describe_producers((topic, 0)))


def test_a_duplicate_under_log_append_time(pair):
    topic = steps.create_topic(pair, settings={"message.timestamp.type": "LogAppendTime"})
    producer = steps.new_producer(pair, None)
    for _ in range(2):
        pair.ok(write(12, producer, topic, 0))


def test_a_producer_begins_an_empty_partition_at_any_sequence(pair, topic):
    pair.ok(write(12, steps.new_producer(pair, None), topic, 1))


def test_a_partition_named_twice(pair, topic):
    pair.apart("partition-twice", produce_all(12, (topic, 0, [batch()]), (topic, 0, [batch(THREE)])))
    ends = pair.apart("partition-twice", build.list_offsets(7, topic, build.LATEST))
    assert [reply["Topics"][0]["Partitions"][0]["Offset"] for reply in ends] == [3, 4]
