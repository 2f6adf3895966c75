"""A producer that ignores its quota, beside a bystander. docs/quotas.md has the method."""

import argparse
import statistics
import struct
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path
from socket import create_connection

from benchmarks.peers import table
from benchmarks.workloads import Figures
from cluster.admin import ask, errors
from differential import build
from differential.batches import Record, batch
from differential.codec import exchange
from differential.pair import request
from harness.brokers import Broker, Klamm

RECORD_BYTES = 16 << 10
# By then the burst that a quiet client is allowed has been used.
WARM_UP_SECONDS = 3


def produce(broker: Broker, client_id: str, record_bytes: int, seconds: float) -> tuple[int, list[float]]:
    """Sends each request as soon as the last is answered. Returns a request's size, and the time that each took."""
    sent = build.produce(9, build.Topic(client_id, ""), batch([Record(value=bytes(record_bytes))]))
    frame = exchange(sent.api, sent.version).encode(0, client_id, sent.fields)
    times: list[float] = []
    with closing(create_connection(("127.0.0.1", broker.port))) as connection, connection.makefile("rb") as replies:
        start = time.monotonic() + WARM_UP_SECONDS
        while (began := time.monotonic()) < start + seconds:
            connection.sendall(struct.pack(">i", len(frame)) + frame)
            reply = replies.read(int.from_bytes(replies.read(4)))
            times += [time.monotonic() - began] if began >= start else []
    assert not errors(exchange(sent.api, sent.version).decode(0, reply))
    return len(frame), times


def measure(quota: int | None, seconds: float) -> Figures:
    with tempfile.TemporaryDirectory() as directory, Klamm(Path(directory), {"klamm.durability": "process"}) as broker:
        topics = [build.new_topic(name) for name in ("greedy", "bystander")]
        assert not errors(ask(broker.port, request("CreateTopics", 7, Topics=topics)))
        figures: Figures = {}
        with ThreadPoolExecutor() as pool:
            if quota:
                entity = [{"EntityType": "client-id", "EntityName": "greedy"}]
                entries = [{"Entity": entity, "Ops": [{"Key": "producer_byte_rate", "Value": quota}]}]
                assert not errors(ask(broker.port, request("AlterClientQuotas", 1, Entries=entries)))
            greedy = [pool.submit(produce, broker, "greedy", RECORD_BYTES, seconds) for _ in range(4 if quota else 0)]
            _, times = produce(broker, "bystander", 100, seconds)
            sent_bytes = sum(size * len(each) for size, each in (it.result() for it in greedy))
        figures["Producer", "rate, % of its quota"] = sent_bytes / seconds / (quota or 1) * 100
        figures["Bystander", "median, µs"] = statistics.median(times) * 1e6
        figures["Bystander", "99th percentile, µs"] = statistics.quantiles(times, n=100)[-1] * 1e6
        return figures


def main() -> None:
    parser = argparse.ArgumentParser(prog="tests/run --benchmark quotas", description=__doc__)
    parser.add_argument("--seconds", type=float, default=10, help="of each column")
    seconds = parser.parse_args().seconds
    quotas = {"No producer": None, "100 kB/s": 100_000, "1 MB/s": 1_000_000, "10 MB/s": 10_000_000}
    print(table({title: measure(quota, seconds) for title, quota in quotas.items()}))


if __name__ == "__main__":
    main()
