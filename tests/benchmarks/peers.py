"""Measures Klamm and its peers in turn, and prints one table. docs/performance.md has the method."""

import argparse
import shutil
import statistics
import sys
import tempfile
from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path

from benchmarks import client
from benchmarks.contenders import CONTENDERS, Contender, memory_mb
from benchmarks.workloads import WORKLOADS, Figures, Workload, floor
from harness.brokers import Broker, free_ports
from harness.process import Processes, wait_for

FLOOR = "floor"


def median_of(runs: int, measure: Callable[[], Figures]) -> Figures:
    results = [measure() for _ in range(runs)]
    return {row: statistics.median(result[row] for result in results) for row in results[0]}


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
    broker = contender.kind(Path(tempfile.mkdtemp(dir=directory)), contender.settings)
    try:
        start_ms = timed_start(broker)
        return {("Start", "to first answer, ms"): start_ms, ("Memory", "idle, MB"): memory_mb(broker, "VmRSS")}
    finally:
        broker.kill()


def measure(contender: Contender, workloads: Iterable[Workload], directory: Path, runs: int, seconds: float) -> Figures:
    figures: Figures = {}
    with contender.kind(directory, contender.settings) as broker:
        for workload in workloads:
            if workload.has_transactions or not contender.only_transactions:
                workload.run(broker, contender.warm_up_seconds)
                figures |= median_of(runs, partial(workload.run, broker, seconds))
        peak = {("Memory", "peak, MB"): memory_mb(broker, "VmHWM")}
    return figures | median_of(runs, partial(first_start, contender, directory)) | peak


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
    parser.add_argument("--workloads", nargs="+", choices=WORKLOADS, default=WORKLOADS)
    parser.add_argument("--runs", type=int, default=3, help="each figure is the median of this many")
    parser.add_argument("--seconds", type=float, default=2, help="the length of one run")
    options = parser.parse_args()

    columns = {}
    with tempfile.TemporaryDirectory() as root:
        for name in options.brokers:
            print(f"measuring {name}", file=sys.stderr)
            directory = Path(root, name)
            directory.mkdir()
            if name == FLOOR:
                columns["Bare loop"] = median_of(options.runs, partial(floor, directory, options.seconds))
            else:
                contender, workloads = CONTENDERS[name], (WORKLOADS[it] for it in options.workloads)
                columns[contender.title] = measure(contender, workloads, directory, options.runs, options.seconds)
            shutil.rmtree(directory)
    print(table(columns))


if __name__ == "__main__":
    main()
