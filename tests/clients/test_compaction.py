"""Clients read through what compaction leaves: gaps, batches with no records, and markers with no data."""

import random

import pytest
from confluent_kafka import Producer

from clients.catalog import CLIENTS, Client, cases, kafka_go
from clients.compacted import SETTINGS, write_and_compact
from clients.records import printed
from harness.observer import Observer, client_settings
from harness.process import PATIENCE_SECONDS, wait_for
from harness.segments import stored_batches

# KafkaJS decodes only gzip, and kafka-python 2.0.2 delivers markers as records.
READERS = [client for client in CLIENTS if client not in ("kafkajs", "kafka-python-2.0.2")]


# Kafka closes the last segment only when a later record arrives.
@pytest.mark.klamm_only
@pytest.mark.parametrize("client", cases(READERS, quick=["java-4.4.0", "confluent"]))
def test_a_compacted_log_is_read_to_its_end(start_broker, processes, name, client):
    broker = start_broker(SETTINGS)
    latest = write_and_compact(broker, name)
    Observer(broker).write(name, [("last", "record")])

    consumer = client.start(processes, "consume", broker.address, name, name)
    wait_for("the last record", lambda: any(record.key == "last" for record in printed(consumer)), consumer)
    consumer.stop()
    assert [(record.key, record.value) for record in printed(consumer)] == [*latest, ("last", "record")]


@pytest.mark.parametrize(
    "client", [*cases(["kafkajs"], quick=["kafkajs"]), pytest.param(Client("kafka-go", kafka_go), id="kafka-go")]
)
# A producer's last batch stays as a header, and strands these readers on Kafka if it ends a segment.
@pytest.mark.parametrize("idempotent", [False, pytest.param(True, marks=[pytest.mark.klamm_only, pytest.mark.full])])
def test_a_reader_that_fetches_from_its_last_record_gets_every_key(start_broker, processes, name, client, idempotent):
    broker = start_broker(SETTINGS)
    observer = Observer(broker)
    observer.create_topic(name, 1, {"segment.bytes": "1048576", "min.cleanable.dirty.ratio": "0"})
    keys = [str(key) for key in random.Random(1).choices(range(600), k=1200)]
    records = [(key, f"{number:05000}") for number, key in enumerate(keys)]
    for start in range(0, len(records), 104):
        producer = Producer(client_settings(broker) | {"enable.idempotence": idempotent, "batch.num.messages": 1})
        for key, value in records[start : start + 104]:
            producer.produce(name, key=key, value=value)
        assert producer.flush(PATIENCE_SECONDS) == 0
    observer.set_setting("topic", name, "cleanup.policy", "compact")
    wait_for("compaction", lambda: f"{name} 0 " in cleaner_checkpoint(broker), broker.process)
    assert idempotent == any(batch.record_count == 0 for batch in stored_batches(broker, name, 0))

    consumer = client.start(processes, "consume", broker.address, name, name)
    wait_for("every key", lambda: {it.key: it.value for it in printed(consumer)} == dict(records), consumer)
    consumer.stop()


def cleaner_checkpoint(broker):
    file = broker.data / "cleaner-offset-checkpoint"
    return file.read_text() if file.exists() else ""
