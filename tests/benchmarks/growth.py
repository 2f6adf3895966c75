"""Each step beside a little and beside ten times as much, and what a bystander waits meanwhile."""

import argparse
import os
import statistics
import sys
import tempfile
import time
import urllib.request
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from benchmarks import client
from benchmarks.contenders import PROCESS_MODE, QuietKlamm, await_rest, memory_mb
from benchmarks.peers import markdown, shown, timed_start
from harness.brokers import Settings, free_ports
from harness.disks import frozen, own_disk
from harness.process import Processes, wait_for

FREEZE_SECONDS = 3
SEGMENT_BYTES = 64 << 10


class Bench:
    """A broker, and the longest that a bystander has waited for it."""

    def __init__(self, broker: QuietKlamm) -> None:
        self.broker = broker
        self.longest_wait_ms: float | None = None

    def call(self, command: str, **options: object) -> Any:
        return client.call(command, **{"address": self.broker.address, "topic": "load"} | options)

    @contextmanager
    def bystander(self, **options: object) -> Iterator[None]:
        with Processes(self.broker.data.parent) as processes:
            command = client.command("stand-by", address=self.broker.address, topic="bystander", **options)
            process = processes.start("bystander", command)
            wait_for("the bystander", lambda: "waiting" in process.lines(), process)
            yield
            process.close_stdin()
            process.finish()
            self.longest_wait_ms = float(list(process.lines())[-1])

    def watched(self, command: str, partitions: int = 1, **options: object) -> Any:
        self.call("create", partitions=partitions)
        with self.bystander():
            return self.call(command, partitions=partitions, **options)

    def timed_get(self, path: str) -> float:
        def once() -> float:
            began = time.monotonic()
            with urllib.request.urlopen(f"http://{self.broker.settings['klamm.http.listener']}{path}") as reply:
                reply.read()
            return (time.monotonic() - began) * 1000

        with self.bystander():
            return statistics.median(once() for _ in range(5))


Results = dict[str, float]


def delete_beside_groups(bench: Bench, size: int) -> Results:
    bench.call("create")
    bench.call("commit-for-groups", count=size)
    with bench.bystander():
        milliseconds = bench.call("delete-beside-groups")
        # Every group has an offset in this one.
        bench.call("delete")
        await_rest([bench.broker])
    return {"ms": milliseconds, "peak RSS, MB": memory_mb(bench.broker, "VmHWM")}


def start_after_kill(bench: Bench, size: int) -> Results:
    bench.call("create", segment_bytes=SEGMENT_BYTES)
    bench.call("write-batches", count=size, batch_bytes=SEGMENT_BYTES * 3 // 4)
    await_rest([bench.broker])
    bench.broker.kill()
    milliseconds = timed_start(bench.broker)
    counters = dict(line.split(": ") for line in Path(f"/proc/{bench.broker.process.pid}/io").read_text().splitlines())
    return {"ms": milliseconds, "read, MB": int(counters["rchar"]) / 1e6}


def why_of_partitions(bench: Bench, size: int) -> Results:
    bench.call("create", partitions=size)
    bench.call("hold-transaction", partitions=size)
    return {"ms": bench.timed_get("/api/why?topic=load")}


def why_of_lag(bench: Bench, size: int) -> Results:
    bench.call("create")
    bench.call("write-batches", count=size, batch_bytes=100)
    return {"ms": bench.timed_get("/api/why?topic=load")}


def clean_stop(bench: Bench, size: int) -> Results:
    bench.call("create", partitions=size)
    bench.call("write-batches", partitions=size, count=2 * size, batch_bytes=1000)
    began = time.monotonic()
    bench.broker.stop()
    return {"ms": (time.monotonic() - began) * 1000}


def flood(bench: Bench, size: int) -> Results:
    result = bench.watched("flood", duration="2s", in_flight=size, batch_bytes=200 << 10, gzip="true")
    return {"requests a second": result["rate"]}


def frozen_disk(bench: Bench, size: int) -> Results:
    """The frozen disk is the first, and so has the metadata log. The bystander writes to the other."""
    broker = bench.broker
    broker.stop()
    with own_disk(broker.data.parent) as disk:
        broker.settings["log.dirs"] = f"{disk / 'data'},{broker.data.parent / 'other'}"
        with broker, Processes(broker.data.parent) as processes:
            bench.call("create", topic="bystander")
            bench.call("create", partitions=2 * size)
            assert (broker.data.parent / "other" / "bystander-0").exists()
            options = {"address": broker.address, "topic": "load", "partitions": 2 * size, "producers": 2 * size}
            command = client.command(
                "flood", **options, duration=f"{FREEZE_SECONDS + 1}s", batch_bytes=100, in_flight=1
            )
            with bench.bystander(writes="true"):
                load = processes.start("flood", command)
                time.sleep(0.5)
                with frozen(disk):
                    time.sleep(FREEZE_SECONDS)
                load.finish()
    return {"frozen, ms": FREEZE_SECONDS * 1000}


@dataclass(frozen=True)
class Case:
    title: str
    """Its braces stand for the sizes."""
    smaller: int
    measure: Callable[[Bench, int], Results]
    settings: Settings = field(default_factory=dict)


def timed(command: str, partitions: Callable[[int], int] = lambda _: 1, **options: object) -> Any:
    return lambda bench, size: {"ms": bench.watched(command, partitions(size), count=size, **options)}


ANYONE = {
    "authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
    "super.users": "User:ANONYMOUS",
}
CASES = {
    "session": Case("A record reaches a fetch session of {} partitions", 1000, timed("reach-session", lambda it: it)),
    "topics": Case("A topic is created beside {}", 1000, timed("create-beside-topics")),
    "acls": Case("An ACL is created beside {}", 5000, timed("create-beside-acls"), ANYONE),
    "groups": Case("A topic is deleted beside {} groups", 10_000, delete_beside_groups, PROCESS_MODE),
    "aborts": Case(
        "A fetch is followed by {} aborts", 10_000, timed("fetch-before-aborts", producers=16), PROCESS_MODE
    ),
    "consumers": Case("{} members join a KIP-848 group", 50, timed("join-consumer-group", lambda it: 2 * it)),
    "classic": Case("A classic group of {} rebalances", 1000, timed("rebalance-classic-group")),
    "kill": Case("A start after `kill -9`, with {} segments", 500, start_after_kill),
    "why": Case("`/api/why` of {} partitions under one transaction", 1000, why_of_partitions, PROCESS_MODE),
    "lag": Case("`/api/why` of a lag of {} batches", 100_000, why_of_lag, PROCESS_MODE),
    "stop": Case("A clean stop after writes to {} partitions", 1000, clean_stop),
    "flood": Case("A producer keeps {} gzip requests in flight", 100, flood, PROCESS_MODE),
    "frozen": Case("One of two disks is frozen under writes to {} of its partitions", 4, frozen_disk),
}


def measure(case: Case, size: int) -> tuple[Results, float | None]:
    with tempfile.TemporaryDirectory() as root:
        settings = case.settings | {"klamm.http.listener": f"127.0.0.1:{free_ports(1)[0]}"}
        with QuietKlamm(Path(root), settings) as broker:
            bench = Bench(broker)
            bench.call("create", topic="bystander")
            results = case.measure(bench, size)
    # What one case leaves to write back must not slow the next.
    os.sync()
    return results, bench.longest_wait_ms


def rows(case: Case, scale: float) -> Iterator[list[str]]:
    sizes = [max(1, round(case.smaller * scale)) * factor for factor in (1, 10)]
    (smaller, first_wait), (larger, second_wait) = (measure(case, size) for size in sizes)
    title = case.title.format(" and ".join(f"{size:,}" for size in sizes))
    wait = shown(first_wait and second_wait and max(first_wait, second_wait))
    for name in smaller:
        yield [title, name, shown(smaller[name]), shown(larger[name]), f"{larger[name] / smaller[name]:.1f}", wait]
        title = wait = ""


def main() -> None:
    parser = argparse.ArgumentParser(prog="tests/run --benchmark growth", description=__doc__)
    parser.add_argument("--cases", nargs="+", choices=CASES, default=[*CASES])
    parser.add_argument("--scale", type=float, default=1, help="multiplies every size")
    options = parser.parse_args()
    lines = [["Case", "Measure", "Smaller", "Larger", "Ratio", "Bystander's longest wait, ms"]]
    for name in options.cases:
        for row in rows(CASES[name], options.scale):
            print(row, file=sys.stderr)
            lines.append(row)
    print(markdown(lines))


if __name__ == "__main__":
    main()
