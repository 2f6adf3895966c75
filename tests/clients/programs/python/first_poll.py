"""Joins a group and prints, as JSON, what the first poll for a number of records returns.

usage: first_poll.py kafka_python|confluent ADDRESS TOPIC GROUP RECORDS PARTITION_LIMIT_BYTES
"""

import json

import contract


def kafka_python(address: str, topic: str, group: str, records: str, limit: str) -> None:
    from kafka import KafkaConsumer

    consumer = KafkaConsumer(
        topic,
        bootstrap_servers=address,
        group_id=group,
        enable_auto_commit=False,
        auto_offset_reset="earliest",
        max_partition_fetch_bytes=int(limit),
    )
    polled = consumer.poll(timeout_ms=100_000, max_records=int(records))
    print(json.dumps({"records": sum(map(len, polled.values())), "guessed_release": consumer.config["api_version"]}))
    consumer.close()


def confluent(address: str, topic: str, group: str, records: str, limit: str) -> None:
    from confluent_kafka import Consumer

    consumer = Consumer(
        {
            "bootstrap.servers": address,
            "broker.address.family": "v4",
            "group.id": group,
            "enable.auto.commit": False,
            "auto.offset.reset": "earliest",
            "max.partition.fetch.bytes": int(limit),
            # A broker that sat out this wait with data in hand could not fill the poll in time.
            "fetch.wait.max.ms": 50_000,
        }
    )
    consumer.subscribe([topic])
    polled = consumer.consume(int(records), 100)
    print(json.dumps({"records": sum(message.error() is None for message in polled)}))
    consumer.close()


if __name__ == "__main__":
    contract.main(kafka_python, confluent)
