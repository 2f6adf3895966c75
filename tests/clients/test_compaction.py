"""Clients read through what compaction leaves: gaps, batches with no records, and markers with no data."""

import pytest

from clients.catalog import CLIENTS, cases
from clients.compacted import SETTINGS, write_and_compact
from clients.records import printed
from harness.observer import Observer
from harness.process import wait_for

# Kafka closes the last segment only when a later record arrives.
pytestmark = pytest.mark.klamm_only


# KafkaJS decodes only gzip, and kafka-python 2.0.2 delivers markers as records.
READERS = [client for client in CLIENTS if client not in ("kafkajs", "kafka-python-2.0.2")]


@pytest.mark.parametrize("client", cases(READERS, quick=["java-4.4.0", "confluent"]))
def test_a_compacted_log_is_read_to_its_end(start_broker, processes, name, client):
    broker = start_broker(SETTINGS)
    latest = write_and_compact(broker, name)
    Observer(broker).write(name, [("last", "record")])

    consumer = client.start(processes, "consume", broker.address, name, name)
    wait_for("the last record", lambda: any(record.key == "last" for record in printed(consumer)), consumer)
    consumer.stop()
    assert [(record.key, record.value) for record in printed(consumer)] == [*latest, ("last", "record")]
