"""tshark decodes a real client's transactions as well with Klamm as it does with Apache Kafka."""

import pytest

from clients.catalog import cases
from clients.records import numbered, wait_until_consumed
from harness.capture import Capture
from harness.observer import Observer

PRODUCE, FETCH, INIT_PRODUCER_ID, END_TXN, TXN_OFFSET_COMMIT = 0, 1, 22, 26, 28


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


def malformed(frames):
    return {(frame.api_key, frame.version, frame.is_request) for frame in frames if frame.malformed}


@pytest.mark.parametrize("client", cases(["confluent-1.7.0", "kafkajs", "spring-2.8.11"], quick=["confluent-1.7.0"]))
def test_no_packet_is_malformed_unless_it_is_with_kafka_too(request, broker, processes, name, client):
    frames = capture_a_copy(broker, processes, client, name)
    replies = {frame.api_key for frame in frames if not frame.is_request}
    assert replies >= {INIT_PRODUCER_ID, END_TXN, TXN_OFFSET_COMMIT}
    # Debian 12's tshark skips the replies to versions of Produce and Fetch that it does not know.
    assert replies >= {PRODUCE, FETCH} or any(frame.api_key == PRODUCE and frame.version > 8 for frame in frames)

    # tshark misreads some messages whoever sends them.
    if suspects := malformed(frames):
        reference = capture_a_copy(request.getfixturevalue("kafka"), processes, client, f"{name}-reference")
        assert suspects <= malformed(reference)
