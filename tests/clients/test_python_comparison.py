"""How kafka-python 2.0.2 and confluent-kafka 1.7.0 behave on one partition of 1.13 KB JSON records."""

import itertools
import json
import random
from collections import defaultdict

import pytest

from clients.catalog import CLIENTS, old_python
from clients.records import printed
from harness.capture import Capture
from harness.process import run, wait_for
from harness.segments import stored_batches

RECORD_BYTES = 1130
MEBIBYTE = 1024 * 1024
FETCH, JOIN_GROUP, API_VERSIONS = 1, 11, 18


def json_records(count):
    generator = random.Random(0)
    phrases = [generator.randbytes(50).hex() for _ in range(200)]
    for number in range(count):
        head = f'{{"number":{number},"text":"'
        text = "".join(generator.choices(phrases, k=12))
        yield "k", f'{head}{text[: RECORD_BYTES - len(head) - 2]}"}}'


@pytest.fixture
def first_poll(broker, observer, processes, name):
    """Returns what a new consumer's first poll gave, and the requests that it sent."""
    observer.create_topic(name, 1)
    observer.write(name, json_records(25_000))
    groups = (f"{name}-{number}" for number in itertools.count())

    def poll(client, records, limit):
        # confluent-kafka would reuse its bootstrap connection if given the very address that is advertised.
        bootstrap = f"localhost:{broker.port}"
        command = [*old_python("first_poll.py"), client, bootstrap, name, next(groups), str(records), str(limit)]
        capture = Capture(processes, broker, replies=False)
        return json.loads(run(command)), capture.finish()

    return poll


def assert_one_full_fetch(records, limit):
    """The reply stays within the limit, and falls short of it only by framing and a part of a batch."""
    assert 0.95 * limit < records * RECORD_BYTES <= limit


def test_kafka_python_gets_one_fetch_of_the_default_size(first_poll):
    result, requests = first_poll("kafka_python", 5000, MEBIBYTE)
    assert result["guessed_release"] == [2, 5, 0]
    assert {request.version for request in requests if request.api_key == FETCH} == {4}
    assert_one_full_fetch(result["records"], MEBIBYTE)


def test_kafka_python_fills_its_poll_with_a_larger_limit(first_poll):
    assert first_poll("kafka_python", 5000, 20 * MEBIBYTE)[0]["records"] == 5000
    assert_one_full_fetch(first_poll("kafka_python", 25_000, 20 * MEBIBYTE)[0]["records"], 20 * MEBIBYTE)


def test_confluent_fills_its_poll_with_many_fetches_over_three_connections(first_poll):
    result, requests = first_poll("confluent", 5000, MEBIBYTE)
    assert result["records"] == 5000
    fetches = [request for request in requests if request.api_key == FETCH]
    assert {fetch.version for fetch in fetches} == {11}
    assert len(fetches) > 5000 * RECORD_BYTES / MEBIBYTE

    connections = defaultdict(list)
    for request in requests:
        connections[request.connection].append(request)
    assert [(first.api_key, first.version) for first, *_ in connections.values()] == [(API_VERSIONS, 3)] * 3
    assert fetches[0].connection not in {request.connection for request in requests if request.api_key == JOIN_GROUP}


@pytest.mark.parametrize("codec", ["snappy", "lz4"])
@pytest.mark.parametrize("client", ["kafka-python-2.0.2", "confluent-1.7.0"])
def test_a_client_produces_and_consumes_with_manual_commits(broker, observer, processes, name, full, client, codec):
    count = 500_000 if full else 10_000
    observer.create_topic(name, 1)
    CLIENTS[client].produce(processes, broker.address, name, json_records(count), codec)
    assert {batch.codec for batch in stored_batches(broker, name, 0)} - {"none"} == {codec}

    consumer = CLIENTS[client].start(processes, "consume", broker.address, name, name)
    wait_for("the last commit", lambda: observer.committed_offsets(name, name) == {0: count}, consumer, seconds=900)
    consumer.stop()
    for offset, (record, sent) in enumerate(zip(printed(consumer), json_records(count), strict=True)):
        assert record == (0, offset, *sent)
