"""When a Fetch is held, and when it is answered at once."""

import pytest

from differential import build, steps
from differential.batches import Record, batch
from differential.build import MISSING, READ_COMMITTED, fetch, fetch_all, produce, write
from differential.coverage import newest_version_first
from differential.holding import Session, poll, poll_across
from differential.pair import error_codes

BIG = batch([Record(value=bytes(500))])
BIG_BYTES = 573
SMALL_SEGMENTS = {"internal.segment.bytes": "1200"}
BY_NAME_AND_BY_ID = pytest.mark.parametrize("version", [12, 18], ids=["names", "ids"])


def append(pair, topic, count=1, partition=0):
    for _ in range(count):
        pair.ok(produce(12, topic, BIG, partition=partition))


def delete(pair, topic):
    steps.administer(pair, build.delete_topics(6, topic.name))


@BY_NAME_AND_BY_ID
def test_only_an_error_of_reading_ends_the_wait(pair, topic, version):
    idle = (topic, 0, 0)
    for reads, held in [
        ([], False),
        ([idle], True),
        ([(MISSING, 0, 0)], False),
        ([(MISSING, 0, 0), (topic, 2, 0)], False),
        ([(MISSING, 0, 0), idle], True),
        ([idle, (topic, 2, 0), (topic, -1, 0)], True),
        ([idle, (topic, 1, 1)], False),
        ([idle, (topic, 1, -1)], False),
    ]:
        poll(pair, fetch_all(version, *reads).but(MinBytes=1), held=held)
    poll(pair, fetch(version, topic, CurrentLeaderEpoch=1).but(MinBytes=1), held=False)
    for min_bytes, max_bytes, held in [(0, 9, False), (-1, 9, False), (9, 0, False), (9, 1, True)]:
        poll(pair, fetch(version, topic).but(MinBytes=min_bytes, MaxBytes=max_bytes), held=held)
    append(pair, topic)
    for offset, held in [(1, True), (2, False)]:
        poll(pair, fetch(version, topic, offset, LastFetchedEpoch=0).but(MinBytes=1), held=held)


@newest_version_first("Fetch")
def test_a_backlog_counts_although_the_reply_cannot_hold_it(pair, topic, version):
    for partition in (0, 1):
        append(pair, topic, 4, partition)
    for offsets, each, min_bytes, max_bytes, held in [
        ((0, 0), 1000, 1500, 1500, False),
        ((0, 0), 1000, 2000, 9999, False),
        ((0, 0), 1000, 2001, 9999, True),
        ((0, 0), 1000, 9999, 2000, False),
        ((0, 4), 1000, 1500, 1500, True),
        ((3, 3), 1000, 2 * BIG_BYTES, 9999, False),
        ((3, 3), 1000, 2 * BIG_BYTES + 1, 9999, True),
        ((0, 0), 10, BIG_BYTES, 9999, False),
        ((0, 0), 10, BIG_BYTES + 1, 9999, True),
        ((0, 0), 400, 800, 9999, False),
    ]:
        sent = fetch_all(version, (topic, 0, offsets[0]), (topic, 1, offsets[1]), PartitionMaxBytes=each)
        poll(pair, sent.but(MinBytes=min_bytes, MaxBytes=max_bytes), held=held)


def test_a_reader_of_an_older_segment_does_not_wait(pair):
    topic = steps.create_topic(pair, partitions=2, settings=SMALL_SEGMENTS)
    append(pair, topic, 3)
    append(pair, topic, 1, partition=1)
    for offset, held in enumerate([False, False, True, True]):
        poll(pair, fetch(12, topic, offset).but(MinBytes=9999), held=held)
    # Not even if the reply has no room for it.
    poll(pair, fetch_all(12, (topic, 1, 0), (topic, 0, 0), PartitionMaxBytes=1).but(MinBytes=9999), held=False)


def test_read_committed_counts_up_to_the_last_stable_offset(pair):
    topic = steps.create_topic(pair, settings=SMALL_SEGMENTS)
    producer = steps.new_producer(pair, pair.name)
    append(pair, topic, 2)
    # It begins the second segment, and takes offsets 2 and 3.
    pair.ok(produce(12, topic, producer.batch(0, [Record()] * 2)).but(TransactionalId=pair.name))
    append(pair, topic)
    for offset, held in enumerate([False, False, True, True, False, False]):
        poll(pair, fetch(12, topic, offset).but(MinBytes=9999, IsolationLevel=READ_COMMITTED), held=held)
    poll(pair, fetch(12, topic, 5).but(MinBytes=1), held=True)


@pytest.mark.parametrize(
    ("before", "each", "min_bytes", "held"),
    [
        pytest.param(0, 9999, BIG_BYTES, False, id="enough"),
        pytest.param(0, 9999, BIG_BYTES + 1, True, id="too-little"),
        pytest.param(0, 10, 11, True, id="counted-up-to-the-limit"),
        pytest.param(2, 9999, 9999, False, id="in-a-new-segment"),
    ],
)
def test_a_write_while_held(pair, before, each, min_bytes, held):
    def prepare(suffix):
        topic = steps.create_topic(pair, suffix, settings=SMALL_SEGMENTS)
        append(pair, topic, before)
        sent = fetch_all(12, (MISSING, 0, 0), (topic, 0, before), PartitionMaxBytes=each)
        return sent.but(MinBytes=min_bytes), lambda: append(pair, topic)

    poll_across(pair, prepare, held=held)


@BY_NAME_AND_BY_ID
def test_a_deletion_ends_the_wait(pair, topic, version):
    def prepare(suffix):
        doomed = steps.create_topic(pair, suffix)
        return fetch_all(version, (doomed, 0, 0), (topic, 0, 0)).but(MinBytes=1), lambda: delete(pair, doomed)

    poll_across(pair, prepare, held=False)


def test_what_was_set_aside_stays_so_while_held(pair):
    def prepare(suffix):
        topic = steps.create_topic(pair, suffix)

        def grow_and_write():
            steps.administer(pair, build.grow(topic, 2))
            append(pair, topic, partition=1)
            append(pair, topic)

        return fetch_all(12, (topic, 1, 0), (topic, 0, 0)).but(MinBytes=1), grow_and_write

    poll_across(pair, prepare, held=False)


@pytest.mark.parametrize(("batches", "held"), [(4, True), (3, False)])
def test_records_that_are_deleted_while_held_still_count(pair, batches, held):
    def prepare(suffix):
        topic = steps.create_topic(pair, suffix)
        append(pair, topic, 2)

        def cut_and_write():
            pair.ok(build.delete_records(2, (topic, 0, 1)))
            append(pair, topic)

        return fetch(12, topic).but(MinBytes=batches * BIG_BYTES), cut_and_write

    poll_across(pair, prepare, held=held)


@pytest.mark.parametrize("ends", [False, True], ids=["open", "aborted"])
def test_a_transaction_while_held(pair, ends):
    def prepare(suffix):
        topic, producer = steps.create_topic(pair, suffix), steps.new_producer(pair, pair.name + suffix)

        def transact():
            pair.ok(write(12, producer, topic, 0))
            if ends:
                steps.end(pair, 5, producer, commit=False)

        return fetch(12, topic).but(MinBytes=1, IsolationLevel=READ_COMMITTED), transact

    poll_across(pair, prepare, held=not ends)


@BY_NAME_AND_BY_ID
def test_a_session_outlives_its_topic(pair, topic, version):
    first = steps.create_topic(pair, "-changing")
    session = Session(pair, version, (first, 0, 0), (first, 1, 0), (topic, 0, 0))
    session.poll(held=True)
    steps.administer(pair, build.grow(first, 2))
    assert not any(error_codes(session.poll(held=True)))
    delete(pair, first)
    assert set(error_codes(session.poll(held=True))) == {"UNKNOWN_TOPIC_OR_PARTITION"}
    session.poll((first, 0, 0), (first, 2, 0), held=True)
    second = steps.create_topic(pair, "-changing")
    assert ("INCONSISTENT_TOPIC_ID" in error_codes(session.poll(held=version < 13))) == (version >= 13)
    session.poll(forget=((first, 0), (first, 1), (first, 2)), held=True)
    session.poll((second, 0, 0), held=True)
    append(pair, second)
    session.poll(held=False)
    delete(pair, second)
    session.poll(forget=((topic, 0),), held=False)


@BY_NAME_AND_BY_ID
def test_a_session_starts_in_the_order_of_its_first_reply(pair, topic, version):
    append(pair, topic)
    session = Session(pair, version, (topic, 2, 0), (topic, 0, 0), (topic, 1, 0))
    steps.administer(pair, build.grow(topic, 3))
    for partition in (1, 2):
        append(pair, topic, partition=partition)
    for _ in range(3):
        pair.ok(session.request().but(MaxBytes=1))


def test_a_session_s_next_request_overtakes_a_held_one(pair):
    def prepare(suffix):
        topic = steps.create_topic(pair, suffix)
        session = Session(pair, 12, (topic, 0, 0))

        def overtake():
            pair.send(session.request())
            append(pair, topic)

        return session.request(), overtake

    poll_across(pair, prepare, held=False)
