"""Measures Klamm and its peers by turns, and prints one table. docs/performance.md has the method."""

import argparse
import statistics
import sys
import tempfile
from collections.abc import Callable, Mapping
from contextlib import ExitStack
from functools import partial
from pathlib import Path

from benchmarks import client
from benchmarks.contenders import CONTENDERS, Contender, await_rest, memory_mb
from benchmarks.workloads import WORKLOADS, Figures, floor
from harness.brokers import Broker, free_ports
from harness.process import Processes, wait_for

FLOOR = "floor"
# Before the first workload. Kafka's rate triples in its first 45 seconds of load, while the JVM compiles.
FIRST_WARM_UPS = 4


def in_turns(
    runs: int, measures: Mapping[str, Callable[[], Figures]], before_each: Callable[[], None] = lambda: None
) -> dict[str, Figures]:
    """The median of each figure. The measures take turns, so that a change in the machine's pace meets them all."""
    results: dict[str, list[Figures]] = {title: [] for title in measures}
    for _ in range(runs):
        for title, measure in measures.items():
            before_each()
            results[title].append(measure())
    return {
        title: {row: statistics.median(it[row] for it in each) for row in each[0]} for title, each in results.items()
    }


def timed_start(broker: Broker) -> float:
    """Starts the broker, and returns the milliseconds from the start of its process to its first answer."""
    broker.port = broker.port or free_ports(1)[0]
    with Processes(broker.data.parent) as processes:
        waiter = processes.start("await", client.command("await", address=broker.address))
        wait_for("the client to wait", lambda: "waiting" in waiter.lines(), waiter)
        broker.start()
        waiter.finish()
        return (float(list(waiter.lines())[-1]) - broker.process.began) * 1000


def first_start(contender: Contender, directory: Path) -> Figures:
    broker = contender.create(directory)
    try:
        start_ms = timed_start(broker)
        return {("Start", "to first answer, ms"): start_ms, ("Memory", "idle, MB"): memory_mb(broker, "VmRSS")}
    finally:
        broker.kill()


def compare(contenders: list[Contender], directory: Path, options: argparse.Namespace) -> dict[str, Figures]:
    columns: dict[str, Figures] = {contender.title: {} for contender in contenders}

    def add(measures: dict[str, Callable[[], Figures]]) -> None:
        for title, figures in in_turns(options.runs, measures, partial(await_rest, brokers.values())).items():
            columns[title] |= figures

    with ExitStack() as running:
        brokers = {it.title: running.enter_context(it.create(directory)) for it in contenders}
        for name in options.workloads:
            print(f"measuring {name}", file=sys.stderr)
            workload = WORKLOADS[name]
            entered = [it for it in contenders if workload.has_transactions or not it.only_transactions]
            warm_ups = FIRST_WARM_UPS if name == options.workloads[0] else 1
            for contender in entered * warm_ups:
                workload.run(brokers[contender.title], contender.warm_up_seconds)
            add({it.title: partial(workload.run, brokers[it.title], options.seconds) for it in entered})
        add({it.title: partial(first_start, it, directory) for it in contenders})
        for title, broker in brokers.items():
            columns[title]["Memory", "peak, MB"] = memory_mb(broker, "VmHWM")
    return columns


def shown(figure: float | None) -> str:
    return "" if figure is None else f"{figure:,.{0 if figure >= 100 else 1 if figure >= 10 else 2}f}"


def table(columns: dict[str, Figures]) -> str:
    lines = [["Workload", "Measure", *columns], ["---"] * 2 + ["---:"] * len(columns)]
    previous = None
    for row in dict.fromkeys(row for figures in columns.values() for row in figures):
        workload, name = row
        lines.append(["" if workload == previous else workload, name, *(shown(it.get(row)) for it in columns.values())])
        previous = workload
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def main() -> None:
    parser = argparse.ArgumentParser(prog="tests/run --benchmark peers", description=__doc__)
    parser.add_argument("--brokers", nargs="+", choices=[*CONTENDERS, FLOOR], default=[*CONTENDERS, FLOOR])
    parser.add_argument("--workloads", nargs="+", choices=WORKLOADS, default=[*WORKLOADS])
    parser.add_argument("--runs", type=int, default=7, help="each figure is the median of this many")
    parser.add_argument("--seconds", type=float, default=1, help="the length of one run")
    options = parser.parse_args()

    with tempfile.TemporaryDirectory() as root:
        columns = compare([CONTENDERS[name] for name in options.brokers if name != FLOOR], Path(root), options)
        if FLOOR in options.brokers:
            columns |= in_turns(options.runs, {"Bare loop": partial(floor, Path(root), options.seconds)})
    print(table(columns))


if __name__ == "__main__":
    main()
