"""The transaction workload of programs/go/load.go on confluent-kafka, which speaks protocol V1.

usage: confluent_transactions.py ADDRESS TOPIC PARTITIONS SECONDS
"""

import json
import struct
import sys
import time

from confluent_kafka import Producer

PATIENCE_SECONDS = 120


def main(address: str, topic: str, partitions: int, seconds: float) -> None:
    settings = {"bootstrap.servers": address, "transactional.id": topic, "linger.ms": "0", "log_level": "3"}
    producer = Producer(settings | {"socket.nagle.disable": "true"})
    producer.init_transactions(PATIENCE_SECONDS)
    producer.list_topics(topic, PATIENCE_SECONDS)

    def transact(number: int) -> float:
        began = time.perf_counter()
        producer.begin_transaction()
        for partition in range(partitions):
            producer.produce(topic, struct.pack(">ii92x", 0, number), partition=partition)
        producer.commit_transaction(PATIENCE_SECONDS)
        return time.perf_counter() - began

    transact(0)
    latencies: list[float] = []
    began = time.perf_counter()
    while time.perf_counter() - began < seconds:
        latencies.append(transact(len(latencies) + 1))
    rate, rounds = len(latencies) / (time.perf_counter() - began), len(latencies) + 1
    latencies.sort()
    percentiles = {f"p{percent}_ms": latencies[len(latencies) * percent // 100] * 1000 for percent in (50, 99)}
    print(json.dumps({"records": rounds * partitions, "rounds": rounds, "rate": rate, **percentiles}))


if __name__ == "__main__":
    main(sys.argv[1], sys.argv[2], int(sys.argv[3]), float(sys.argv[4]))
