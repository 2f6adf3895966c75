"""The internal topics, memory and restart time follow live state, not the number of transactions so far.

Prints a table; docs/storage.md has the method:  tests/run --full -s tests/benchmarks/test_history.py
"""

import socket
import statistics
import struct
import time
from contextlib import ExitStack
from datetime import datetime
from pathlib import Path

import pytest

from harness.brokers import Klamm
from harness.observer import Observer
from harness.process import PATIENCE_SECONDS, wait_for

pytestmark = [pytest.mark.full, pytest.mark.klamm_only]

MIB = 1 << 20
TOTALS = (100_000, 1_000_000)
PRODUCERS = 100
PIPELINED = 50
RESTARTS = 5
TOPIC = "input"
INTERNAL = ("__transaction_state", "__consumer_offsets")
INIT_PRODUCER_ID, END_TXN, TXN_OFFSET_COMMIT = 22, 26, 28
SETTINGS = {
    "klamm.durability": "process",
    "transaction.state.log.segment.bytes": str(MIB),
    "offsets.topic.segment.bytes": str(MIB),
    "offsets.topic.num.partitions": "1",
    # The client sends ahead and never retries, so the broker must hold a request for as long as it takes.
    "klamm.transaction.wait.ms": "60000",
}


def compact(text):
    return bytes([len(text) + 1]) + text.encode()


def request(api, version, body):
    return struct.pack(">ihhihb", 12 + len(body), api, version, 0, -1, 0) + body + b"\0"


def success(body):
    return struct.pack(">iibi", 10 + len(body), 0, 0, 0) + body + b"\0"


class RawProducer:
    """Commits one offset in each V2 transaction, for a group of its own. Every reply is known in advance."""

    def __init__(self, connection, name):
        self.connection, self.replies, self.name = connection, connection.makefile("rb"), compact(name)
        connection.sendall(request(INIT_PRODUCER_ID, 5, self.name + struct.pack(">iqh", 600_000, -1, -1)))
        error, self.id, self.epoch = struct.unpack(">13xhqhx", self.replies.read(26))
        assert error == 0

    def send(self, offsets):
        requests, self.expected = [], b""
        topic = b"\2" + compact(TOPIC) + b"\2"
        for offset in offsets:
            producer = struct.pack(">qh", self.id, self.epoch)
            self.epoch += 1
            no_member = struct.pack(">ibb", -1, 1, 0)
            commit = topic + struct.pack(">iqi3x", 0, offset, -1)
            requests.append(request(TXN_OFFSET_COMMIT, 5, self.name + self.name + producer + no_member + commit))
            requests.append(request(END_TXN, 5, self.name + producer + b"\1"))
            self.expected += success(topic + bytes(8)) + success(struct.pack(">hqh", 0, self.id, self.epoch))
        self.connection.sendall(b"".join(requests))

    def receive(self):
        assert self.replies.read(len(self.expected)) == self.expected


def transact(broker, offsets):
    """Has every producer commit each of the offsets. Returns the most bytes that the internal topics took."""
    peak = 0
    with ExitStack() as stack:
        address = ("127.0.0.1", broker.port)
        connections = [
            stack.enter_context(socket.create_connection(address, PATIENCE_SECONDS)) for _ in range(PRODUCERS)
        ]
        producers = [RawProducer(connection, f"app-{index}") for index, connection in enumerate(connections)]
        for start in range(0, len(offsets), PIPELINED):
            for producer in producers:
                producer.send(offsets[start : start + PIPELINED])
            for producer in producers:
                producer.receive()
            peak = max(peak, sum(size_of(broker, topic) for topic in INTERNAL))
        for producer in producers:
            producer.replies.close()
    return peak


def size_of(broker, topic):
    """Of all its files, while the cleaner renames and removes them."""
    while True:
        try:
            return sum(path.stat().st_size for path in (broker.data / f"{topic}-0").iterdir())
        except FileNotFoundError:
            continue


def is_compacted(broker):
    """Whether the cleaner has got as far as the last segment of both topics."""
    checkpoint = broker.data / "cleaner-offset-checkpoint"
    lines = checkpoint.read_text().splitlines() if checkpoint.exists() else []
    last_bases = {topic: int(max((broker.data / f"{topic}-0").glob("*.log")).stem) for topic in INTERNAL}
    return all(f"{topic} 0 {base}" in lines for topic, base in last_bases.items())


def resident_bytes(broker):
    status = Path(f"/proc/{broker.process.pid}/status").read_text()
    return int(status.partition("VmRSS:")[2].split()[0]) * 1024


def restart_ms(broker):
    """The wall and processor time from the start of the process to its ready line, after `kill -9`."""
    broker.kill()
    began = time.time()
    broker.start()
    threads = Path(f"/proc/{broker.process.pid}/task").glob("*/schedstat")
    processor_ns = sum(int(thread.read_text().split()[0]) for thread in threads)
    return (datetime.fromisoformat(broker.ready["time"]).timestamp() - began) * 1000, processor_ns / 1e6


def measure(broker, offsets):
    peak = transact(broker, offsets)
    wait_for("the cleaner", lambda: is_compacted(broker), broker.process)
    figures = {f"`{topic}`, MiB": size_of(broker, topic) / MIB for topic in INTERNAL}
    figures["Both at their largest, MiB"] = peak / MIB
    figures["Resident memory, MiB"] = resident_bytes(broker) / MIB
    wall, processor = zip(*(restart_ms(broker) for _ in range(RESTARTS)), strict=True)
    figures["Restart, ms"] = statistics.median(wall)
    figures["Restart, ms of processor time"] = statistics.median(processor)
    for group in ("app-0", f"app-{PRODUCERS - 1}"):
        assert Observer(broker).committed_offsets(group, TOPIC) == {0: offsets[-1]}
    return figures


def test_ten_times_the_transactions_take_no_more_room(tmp_path, monkeypatch):
    monkeypatch.setenv("RUST_LOG", "warn")
    with Klamm(tmp_path / "broker", SETTINGS) as broker:
        Observer(broker).create_topic(TOPIC, 1)
        first, last = (total // PRODUCERS for total in TOTALS)
        early, late = measure(broker, range(first)), measure(broker, range(first, last))
    print(f"\n| After | {TOTALS[0]:,} | {TOTALS[1]:,} |\n| --- | --- | --- |")
    for name in early:
        print(f"| {name} | {early[name]:.2f} | {late[name]:.2f} |")
    for topic in INTERNAL:
        assert late[f"`{topic}`, MiB"] <= early[f"`{topic}`, MiB"] + 1
    assert late["Resident memory, MiB"] <= 1.25 * early["Resident memory, MiB"]
