"""Makes a compacted topic out of committed and aborted transactions in every codec."""

from confluent_kafka import Producer

from clients.records import KEYS, numbered
from harness.brokers import Broker
from harness.observer import Observer, client_settings
from harness.process import PATIENCE_SECONDS, wait_for
from harness.segments import CODECS

SETTINGS = {"log.cleaner.backoff.ms": "100"}


def write_and_compact(broker: Broker, topic: str) -> list[tuple[str, str]]:
    """Returns the records that are left, in order, once nothing else is."""
    observer = Observer(broker)
    observer.create_topic(topic, 1, {"cleanup.policy": "compact", "max.compaction.lag.ms": "1"})
    committed: list[tuple[str, str]] = []
    for codec in CODECS:
        producer = Producer(client_settings(broker) | {"transactional.id": codec, "compression.type": codec})
        producer.init_transactions(PATIENCE_SECONDS)
        for commits in (False, True, False):
            # Each commit replaces a part of the one before it.
            records = list(numbered(range(len(committed), len(committed) + KEYS // 3)))
            producer.begin_transaction()
            for key, value in records:
                producer.produce(topic, key=key, value=value if commits else "aborted")
            assert producer.flush(PATIENCE_SECONDS) == 0
            (producer.commit_transaction if commits else producer.abort_transaction)(PATIENCE_SECONDS)
            committed += records if commits else []
    latest = committed[-KEYS:]

    def is_compacted() -> bool:
        return [(record.key, record.value) for record in observer.read(topic, "read_uncommitted")] == latest

    wait_for(f"{topic} to be compacted", is_compacted, broker.process)
    return latest
