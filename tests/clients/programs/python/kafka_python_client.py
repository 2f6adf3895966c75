"""kafka-python under the contract in catalog.py. Release 2.0.2 has no transactions, so it cannot copy."""

import logging
import sys
from collections.abc import Iterator
from typing import Any

import contract
from kafka import KafkaConsumer, KafkaProducer, OffsetAndMetadata


def join(address: str, topic: str, group: str, **settings: str) -> KafkaConsumer:
    return KafkaConsumer(
        topic,
        bootstrap_servers=address,
        group_id=group,
        enable_auto_commit=False,
        auto_offset_reset="earliest",
        session_timeout_ms=6000,
        heartbeat_interval_ms=500,
        reconnect_backoff_max_ms=500,
        **settings,
    )


def polls(consumer: KafkaConsumer) -> Iterator[dict[Any, list[Any]]]:
    while not contract.stopping.is_set():
        if polled := consumer.poll(timeout_ms=1000, max_records=contract.RECORDS_PER_POLL):
            yield polled
    consumer.close()


def produce(address: str, topic: str, codec: str) -> None:
    compression = None if codec == "none" else codec
    producer = KafkaProducer(bootstrap_servers=address, acks="all", compression_type=compression, linger_ms=5)
    errors: list[Exception] = []
    for count, (key, value) in enumerate(contract.input_records(), start=1):
        producer.send(topic, key=key, value=value).add_errback(errors.append)
        if count % 10_000 == 0:  # Records would otherwise pile up until they expire.
            producer.flush()
    producer.flush()
    producer.close()
    if errors:
        raise errors[0]


def consume(address: str, topic: str, group: str) -> None:
    consumer = join(address, topic, group)
    for polled in polls(consumer):
        for records in polled.values():
            for record in records:
                contract.print_record(record.partition, record.offset, record.key, record.value)
        sys.stdout.flush()
        consumer.commit()


def copy(address: str, source: str, group: str, target: str) -> None:
    producer = KafkaProducer(
        bootstrap_servers=address, transactional_id=group, transaction_timeout_ms=30000, reconnect_backoff_max_ms=500
    )
    producer.init_transactions()
    consumer = join(address, source, group, isolation_level="read_committed")
    for polled in polls(consumer):
        producer.begin_transaction()
        for records in polled.values():
            for record in records:
                producer.send(target, key=record.key, value=record.value, partition=record.partition)
        producer.flush()
        offsets = {place: OffsetAndMetadata(records[-1].offset + 1, "", -1) for place, records in polled.items()}
        producer.send_offsets_to_transaction(offsets, consumer.group_metadata())
        contract.await_leave_to_commit()
        producer.commit_transaction()


if __name__ == "__main__":
    logging.basicConfig(level=logging.WARNING)
    contract.main(produce, consume, copy)
