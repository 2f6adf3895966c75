"""Each workload runs once on a topic of its own, reads its records back, and returns figures by row."""

import json
import mmap
import os
import sys
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from benchmarks import client
from benchmarks.contenders import NODES, cpu_seconds
from harness.brokers import Broker
from harness.process import run

GIB = 1 << 30
BULK_RECORD_BYTES = 1000
LARGE_BATCH_BYTES, SMALL_BATCH_BYTES = 1000 << 10, 16 << 10
# For each second that other workloads get. A run of bulk data is bounded in bytes.
BULK_BYTES = {LARGE_BATCH_BYTES: GIB // 2, SMALL_BATCH_BYTES: GIB // 8}

Figures = dict[tuple[str, str], float]
"""By workload and measure."""
Measures = dict[str, Callable[[], Figures]]
"""By the title of their column."""

NARROW, MANY, WIDE = "1 producer, 8 partitions", "16 producers, 8 partitions", "1 producer, 256 partitions"
SINGLY = "One record at a time"
CPU_PER_GIB = "CPU-s per GiB"
FETCH = "Fetch"


@dataclass(frozen=True)
class Workload:
    run: Callable[[Broker, float], Figures]
    has_transactions: bool = False


@contextmanager
def topic_on(broker: Broker, partitions: int) -> Iterator[dict[str, Any]]:
    place = {"address": broker.address, "topic": uuid.uuid4().hex[:8], "partitions": partitions}
    client.call("create", **place, replicas=len(broker.pids))
    try:
        yield place
    finally:
        client.call("delete", **place)
    # What one run leaves to write back must not slow the next.
    os.sync()


def with_cpu(broker: Broker, command: list[str | Path]) -> tuple[dict[str, float], float]:
    before = cpu_seconds(broker)
    return json.loads(run(command)), cpu_seconds(broker) - before


def rounds(title: str, name: str, producers: int, partitions: int, broker: Broker, seconds: float) -> Figures:
    with topic_on(broker, partitions) as place:
        if name == "confluent":
            script = client.PROGRAMS / "confluent_transactions.py"
            command: list[str | Path] = [sys.executable, script, *map(str, [*place.values(), seconds])]
        else:
            command = client.command(name, **place, producers=producers, duration=f"{seconds}s")
        result, cpu = with_cpu(broker, command)
        client.call("read", **place, producers=producers, records=result["records"])
    return {
        (title, "per second"): result["rate"],
        (title, "p50, ms"): result["p50_ms"],
        (title, "p99, ms"): result["p99_ms"],
        (title, "CPU, µs each"): cpu / result["rounds"] * 1e6,
    }


def bulk_title(batch_bytes: int) -> str:
    return f"Produce in {batch_bytes >> 10:,} KiB batches"


def prepare_bulk(batch_bytes: int, seconds: float, replicas: int = 1) -> tuple[int, float]:
    """Returns the records and the GiB to write. On a virtual machine a page's first touch costs more than the write."""
    size = int(BULK_BYTES[batch_bytes] * min(seconds, 2))
    mmap.mmap(-1, (2 + replicas) * size, flags=mmap.MAP_PRIVATE | mmap.MAP_POPULATE).close()
    return size // BULK_RECORD_BYTES, size / GIB


def bulk(batch_bytes: int, broker: Broker, seconds: float) -> Figures:
    with topic_on(broker, 1) as place:
        records, gib = prepare_bulk(batch_bytes, seconds, len(broker.pids))
        runs = {bulk_title(batch_bytes): client.command("bulk", **place, records=records, batch_bytes=batch_bytes)}
        runs[FETCH] = client.command("read", **place, records=records)
        measured = {title: with_cpu(broker, command) for title, command in runs.items()}
    if batch_bytes != LARGE_BATCH_BYTES:
        del measured[FETCH]
    figures = {}
    for title, (result, cpu) in measured.items():
        figures[title, "MB/s"] = result["rate"] * BULK_RECORD_BYTES / 1e6
        figures[title, CPU_PER_GIB] = cpu / gib
    return figures


def floor(directory: Path, seconds: float) -> Figures:
    """What the system calls alone cost."""
    figures = {}
    for batch_bytes in BULK_BYTES:
        records, gib = prepare_bulk(batch_bytes, seconds)
        bare = partial(client.call, directory=directory, records=records, batch_bytes=batch_bytes)
        figures[bulk_title(batch_bytes), CPU_PER_GIB] = bare("floor-receive") / gib
        if batch_bytes == LARGE_BATCH_BYTES:
            figures[FETCH, CPU_PER_GIB] = bare("floor-send") / gib
        (directory / "floor").unlink()
    return figures


def replicated_floor(directory: Path, seconds: float) -> Figures:
    """The same for a leader that passes each batch on to two followers."""
    figures = {}
    for batch_bytes in BULK_BYTES:
        records, gib = prepare_bulk(batch_bytes, seconds, NODES)
        cpu = client.call("floor-replicate", directory=directory, records=records, batch_bytes=batch_bytes)
        figures[bulk_title(batch_bytes), CPU_PER_GIB] = cpu / gib
        for file in directory.glob("floor-*"):
            file.unlink()
    return figures


WORKLOADS = {
    "narrow": Workload(partial(rounds, NARROW, "transactions", 1, 8), True),
    "many": Workload(partial(rounds, MANY, "transactions", 16, 8), True),
    "wide": Workload(partial(rounds, WIDE, "transactions", 1, 256), True),
    "confluent": Workload(partial(rounds, "confluent-kafka, 8 partitions", "confluent", 1, 8)),
    "singly": Workload(partial(rounds, SINGLY, "singly", 1, 1)),
    "large": Workload(partial(bulk, LARGE_BATCH_BYTES)),
    "small": Workload(partial(bulk, SMALL_BATCH_BYTES)),
}
