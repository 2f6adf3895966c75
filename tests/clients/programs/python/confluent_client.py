"""confluent-kafka, 1.7.0 or later, under the contract in catalog.py."""

import faulthandler
import os
import sys
from collections.abc import Iterator
from typing import Any

import contract
from confluent_kafka import Consumer, KafkaError, KafkaException, Producer, TopicPartition


def common(address: str) -> dict[str, Any]:
    settings = {"bootstrap.servers": address, "reconnect.backoff.max.ms": 500}
    if trusted := os.environ.get("TRUSTED"):
        settings |= {
            "security.protocol": "SASL_SSL",
            "ssl.ca.location": trusted,
            "sasl.mechanism": "SCRAM-SHA-512",
            "sasl.username": os.environ["SCRAM_USER"],
            "sasl.password": os.environ["SCRAM_PASSWORD"],
        }
    return settings


def check_delivery(error: KafkaError | None, _: object) -> None:
    if error:
        raise KafkaException(error)


def join(address: str, topic: str, group: str) -> Consumer:
    settings = {"group.id": group, "enable.auto.commit": False, "auto.offset.reset": "earliest"}
    if os.environ.get("GROUP_PROTOCOL") == "consumer":
        settings |= {"group.protocol": "consumer"}
    else:
        settings |= {"session.timeout.ms": 6000, "heartbeat.interval.ms": 500}
    consumer = Consumer(common(address) | settings)
    consumer.subscribe([topic])
    return consumer


def polls(consumer: Consumer) -> Iterator[list[Any]]:
    while not contract.stopping.is_set():
        messages = consumer.consume(contract.RECORDS_PER_POLL, 0.1)
        for message in messages:
            check_delivery(message.error(), message)
        if messages:
            yield messages
    consumer.close()


def next_offsets(messages: list[Any]) -> list[TopicPartition]:
    last = {message.partition(): message for message in messages}
    return [TopicPartition(message.topic(), partition, message.offset() + 1) for partition, message in last.items()]


def produce(address: str, topic: str, codec: str) -> None:
    producer = Producer(common(address) | {"enable.idempotence": True, "compression.type": codec})
    for count, (key, value) in enumerate(contract.input_records(), start=1):
        producer.produce(topic, key=key, value=value, on_delivery=check_delivery)
        if count % 50_000 == 0:  # The client's queue is bounded.
            producer.flush()
    producer.flush()


def consume(address: str, topic: str, group: str) -> None:
    consumer = join(address, topic, group)
    for messages in polls(consumer):
        for message in messages:
            contract.print_record(message.partition(), message.offset(), message.key(), message.value())
        sys.stdout.flush()
        consumer.commit(offsets=next_offsets(messages), asynchronous=False)


def copy(address: str, source: str, group: str, target: str) -> None:
    producer = Producer(common(address) | {"transactional.id": group, "transaction.timeout.ms": 30000})
    producer.init_transactions()
    consumer = join(address, source, group)
    for messages in polls(consumer):
        producer.begin_transaction()
        for message in messages:
            producer.produce(target, key=message.key(), value=message.value(), partition=message.partition())
        producer.flush()
        # Just after a broker restart, Apache Kafka's too, this call can hang and ignore its own timeout.
        faulthandler.dump_traceback_later(20, exit=True)
        producer.send_offsets_to_transaction(next_offsets(messages), consumer.consumer_group_metadata())
        faulthandler.cancel_dump_traceback_later()
        contract.await_leave_to_commit()
        producer.commit_transaction()


if __name__ == "__main__":
    contract.main(produce, consume, copy)
