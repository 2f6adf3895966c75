"""What the Go program's `steadily` does, by confluent-kafka with its default backoffs."""

import itertools
import json
import select
import struct
import sys
import time
from functools import partial

from confluent_kafka import KafkaError, KafkaException, Message, Producer

RECORD_BYTES, WRITE_INTERVAL_SECONDS = 100, 0.01


def acknowledged(sent: float, error: KafkaError | None, message: Message) -> None:
    if error:
        raise KafkaException(error)
    print(message.partition(), sent, time.time(), flush=True)


def main(address: str, topic: str, partitions: int) -> None:
    producer = Producer({"bootstrap.servers": address, "enable.idempotence": True, "log_level": 2})
    for number in itertools.count():
        value = struct.pack(">II", 0, number).ljust(RECORD_BYTES, b"\0")
        for partition in range(partitions):
            producer.produce(topic, value, partition=partition, on_delivery=partial(acknowledged, time.time()))
        producer.poll(0)
        if select.select([sys.stdin], [], [], WRITE_INTERVAL_SECONDS)[0]:
            break
    producer.flush()
    print(json.dumps({"records": (number + 1) * partitions}))


if __name__ == "__main__":
    main(sys.argv[1], sys.argv[2], int(sys.argv[3]))
