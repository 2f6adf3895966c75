"""tshark decodes a real client's transactions as well with Klamm as it does with Apache Kafka."""

import pytest

from clients.catalog import cases
from clients.records import numbered, wait_until_consumed
from harness.capture import Capture
from harness.observer import Observer

PRODUCE, FETCH, INIT_PRODUCER_ID, END_TXN, TXN_OFFSET_COMMIT = 0, 1, 22, 26, 28
TRANSACTION = {PRODUCE, FETCH, INIT_PRODUCER_ID, END_TXN, TXN_OFFSET_COMMIT}


def capture_a_copy(broker, processes, client, name):
    source, target = f"{name}-source", f"{name}-target"
    observer = Observer(broker)
    for topic in (source, target):
        observer.create_topic(topic, 3)
    observer.write(source, numbered(range(1200)))

    capture = Capture(processes, broker)
    application = client.start(processes, "copy", broker.address, source, name, target)
    application.close_stdin()
    wait_until_consumed(observer, name, source, application)
    application.stop()
    return capture.finish()


def replies(frames, *, malformed):
    """Of the versions that tshark knows. What it makes of others depends on the random ids in them."""
    judged = (frame for frame in frames if frame.known and not frame.is_request)
    return {(frame.api_key, frame.version) for frame in judged if frame.malformed == malformed}


@pytest.mark.parametrize("client", cases(["confluent-1.7.0", "kafkajs", "spring-2.8.11"], quick=["confluent-1.7.0"]))
def test_no_reply_is_malformed_unless_it_is_with_kafka_too(request, broker, processes, name, client):
    frames = capture_a_copy(broker, processes, client, name)
    requests = {frame.api_key for frame in frames if frame.is_request}
    assert requests >= TRANSACTION
    readable = {frame.api_key for frame in frames if frame.is_request and frame.known} & TRANSACTION
    assert readable, "tshark knows none of this client's versions"
    assert readable <= {api_key for api_key, _ in replies(frames, malformed=False)}

    # tshark misreads some messages whoever sends them.
    if suspects := replies(frames, malformed=True):
        reference = capture_a_copy(request.getfixturevalue("kafka"), processes, client, f"{name}-reference")
        assert suspects <= replies(reference, malformed=True)
