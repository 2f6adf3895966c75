"""Every client reads through what compaction leaves: gaps, batches with no records, and markers with no data."""

import pytest

from clients.catalog import CLIENTS, cases
from clients.compacted import SETTINGS, write_and_compact
from clients.records import printed
from harness.observer import Observer
from harness.process import wait_for

# Kafka closes the last segment only when a later record arrives.
pytestmark = pytest.mark.klamm_only


@pytest.mark.parametrize("client", cases(CLIENTS, quick=["java-4.4.0", "confluent"]))
def test_a_compacted_log_is_read_to_its_end(start_broker, processes, name, client):
    broker = start_broker(SETTINGS)
    latest = write_and_compact(broker, name)
    Observer(broker).write(name, [("last", "record")])

    consumer = client.start(processes, "consume", broker.address, name, name)
    wait_for("the last record", lambda: any(record.key == "last" for record in printed(consumer)), consumer)
    consumer.stop()
    assert [(record.key, record.value) for record in printed(consumer)] == [*latest, ("last", "record")]
