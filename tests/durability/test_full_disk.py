"""A disk that is really full can be freed through the broker, and what needs space gets an error."""

from pathlib import Path

import pytest
from confluent_kafka import KafkaError, KafkaException, Producer, TopicPartition
from confluent_kafka.admin import AlterConfigOpType, ConfigEntry, ConfigResource

from harness.brokers import Klamm
from harness.observer import Observer, client_settings
from harness.process import PATIENCE_SECONDS, wait_for

pytestmark = pytest.mark.klamm_only


@pytest.fixture(params=["sync", pytest.param("process", marks=pytest.mark.full)])
def broker(tmp_path, request):
    """Its directory is a file system of 64 MB, which only it can see."""
    settings = {
        "klamm.durability": request.param,
        "log.initial.task.delay.ms": "0",
        "log.retention.check.interval.ms": "200",
    }
    small = Klamm(tmp_path / "broker", settings)
    small.data.mkdir()
    script = 'mount -t tmpfs -o size=64m tmpfs "$0" && exec "$@"'
    small.launcher = ("unshare", "--map-root-user", "--mount", "sh", "-c", script, str(small.data))
    with small:
        yield small


def try_write(producer, topic, size):
    errors = []
    producer.produce(topic, b"x" * size, on_delivery=lambda error, _: errors.append(error))
    assert producer.flush(PATIENCE_SECONDS) == 0
    return errors[0] and errors[0].code()


def delete_topic(admin):
    admin.delete_topics(["big"])["big"].result(PATIENCE_SECONDS)


def shorten_retention(admin):
    entry = ConfigEntry("retention.ms", "1", incremental_operation=AlterConfigOpType.SET)
    topic = ConfigResource("topic", "big", incremental_configs=[entry])
    for change in admin.incremental_alter_configs([topic]).values():
        change.result(PATIENCE_SECONDS)


def delete_records(admin):
    for deletion in admin.delete_records([TopicPartition("big", 0, -1)]).values():
        deletion.result(PATIENCE_SECONDS)


@pytest.mark.parametrize("free", [delete_topic, shorten_retention, delete_records])
def test_what_frees_space_gets_through(broker, free):
    observer = Observer(broker)
    observer.create_topic("big", 1)
    observer.create_topic("other", 1)
    producer = Producer(client_settings(broker) | {"retries": 0, "linger.ms": 0})
    codes = (try_write(producer, "big", 900_000) for _ in range(100))
    assert next(filter(None, codes)) == KafkaError.KAFKA_STORAGE_ERROR
    with pytest.raises(OSError, match="No space"):
        Path(f"/proc/{broker.process.pid}/root{broker.data}/filler").write_bytes(bytes(2_000_000))

    assert producer.list_topics("wanted", PATIENCE_SECONDS).topics["wanted"].error
    with pytest.raises(KafkaException, match="No space left"):
        observer.create_topic("wanted", 1)
    free(observer.admin)
    wait_for("room for a record", lambda: not try_write(producer, "other", 900_000))
    observer.write("wanted", [("key", "value")])
