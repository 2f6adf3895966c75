"""Klamm with many partitions and much data, beside an empty one. docs/performance.md has the method."""

import argparse
import os
import statistics
import tempfile
import time
from functools import partial
from pathlib import Path

from benchmarks import client
from benchmarks.contenders import QuietKlamm, memory_mb
from benchmarks.peers import in_turns, table, timed_start
from benchmarks.workloads import BULK_RECORD_BYTES, GIB, Figures, rounds
from harness.brokers import Broker, Settings

PARTITIONS_PER_TOPIC = 1000
STARTS = 5


def fill(broker: Broker, topics: int, gib: float) -> list[dict[str, object]]:
    """Returns what is needed to read each topic back."""
    filled = []
    for number in range(topics):
        place = {"address": broker.address, "topic": f"stored-{number}", "partitions": PARTITIONS_PER_TOPIC}
        client.call("create", **place)
        filled.append(place | {"records": int(gib * GIB / topics / BULK_RECORD_BYTES) + 1})
        client.call("bulk", **filled[-1])
    return filled


def restarts(broker: Broker) -> Figures:
    stops, starts = [], []
    for _ in range(STARTS):
        began = time.monotonic()
        broker.stop()
        stops.append((time.monotonic() - began) * 1000)
        starts.append(timed_start(broker))
    return {
        ("Stop", "after the load, ms"): stops[0],
        ("Stop", "with nothing written, ms"): statistics.median(stops[1:]),
        ("Start", "to first answer, ms"): statistics.median(starts),
        ("Memory", "idle, MB"): memory_mb(broker, "VmRSS"),
    }


def compare(directory: Path, settings: Settings, options: argparse.Namespace) -> dict[str, Figures]:
    with QuietKlamm(directory / "empty", settings) as empty, QuietKlamm(directory / "full", settings) as full:
        filled = fill(full, options.topics, options.gib)
        brokers = {"Empty": empty, f"{options.topics * PARTITIONS_PER_TOPIC:,} partitions, {options.gib:g} GiB": full}
        columns = {title: restarts(broker) for title, broker in brokers.items()}
        os.sync()
        workload = partial(rounds, "1 producer, 1 partition", "transactions", 1, 1, seconds=1)
        measures = {title: partial(workload, broker) for title, broker in brokers.items()}
        for title, figures in in_turns(options.runs, measures).items():
            columns[title] |= figures
        for topic in filled:
            client.call("read", **topic)
    return columns


def main() -> None:
    parser = argparse.ArgumentParser(prog="tests/run --benchmark scale", description=__doc__)
    parser.add_argument("--topics", type=int, default=10, help=f"of {PARTITIONS_PER_TOPIC} partitions each")
    parser.add_argument("--gib", type=float, default=10, help="the data in them all")
    parser.add_argument("--runs", type=int, default=9, help="a rate is the median of this many")
    parser.add_argument("--durability", choices=["sync", "process"], default="sync")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as root:
        print(table(compare(Path(root), {"klamm.durability": options.durability}, options)))


if __name__ == "__main__":
    main()
