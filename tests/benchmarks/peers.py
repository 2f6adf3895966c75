"""Measures Klamm and its peers by turns, and prints their figures and ratios. docs/performance.md has the method."""

import argparse
import statistics
import sys
import tempfile
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack
from functools import partial
from pathlib import Path

from benchmarks import client, targets, threads
from benchmarks.contenders import CONTENDERS, Contender, ThreeKafkas, await_rest, memory_mb
from benchmarks.workloads import WORKLOADS, Figures, Measures, Workload, floor, replicated_floor
from harness.brokers import Broker, free_ports
from harness.process import Processes, wait_for

FLOOR, THREADS = "floor", "threads"
# Before the first workload. Kafka's rate triples in its first 45 seconds of load, while the JVM compiles.
FIRST_WARM_UPS = 4
KAFKA_RETRIES = 3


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


def run_once(workload: Workload, broker: Broker, seconds: float) -> Figures:
    """Three Kafkas on busy cores at times refuse a transaction with INVALID_TXN_STATE. Klamm gets no second try."""
    for _ in range(KAFKA_RETRIES if isinstance(broker, ThreeKafkas) else 0):
        try:
            return workload.run(broker, seconds)
        except RuntimeError as error:
            print(f"repeating a run that failed on Kafka: {error}", file=sys.stderr)
    return workload.run(broker, seconds)


def compare(contenders: list[Contender], directory: Path, options: argparse.Namespace) -> dict[str, Figures]:
    columns: dict[str, Figures] = {contender.title: {} for contender in contenders}

    def add(measures: Measures) -> None:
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
                run_once(workload, brokers[contender.title], contender.warm_up_seconds)
            add({it.title: partial(run_once, workload, brokers[it.title], options.seconds) for it in entered})
        add({it.title: partial(first_start, it, directory) for it in contenders if not it.is_cluster})
        for title, broker in brokers.items():
            columns[title]["Memory", "peak, MB"] = memory_mb(broker, "VmHWM")
    return columns


def shown(figure: float | None) -> str:
    return "" if figure is None else f"{figure:,.{0 if figure >= 100 else 1 if figure >= 10 else 2}f}"


def markdown(lines: list[list[str]]) -> str:
    """The first line is the heading. A column with figures is aligned to the right."""
    is_figure = [any(cell[:1].isdigit() and " " not in cell for cell in column) for column in zip(*lines, strict=True)]
    rule = ["---:" if it else "---" for it in is_figure]
    return "\n".join(f"| {' | '.join(line)} |" for line in [lines[0], rule, *lines[1:]])


def table(columns: dict[str, Figures]) -> str:
    lines, previous = [["Workload", "Measure", *columns]], None
    for row in dict.fromkeys(row for figures in columns.values() for row in figures):
        workload, name = row
        lines.append(["" if workload == previous else workload, name, *(shown(it.get(row)) for it in columns.values())])
        previous = workload
    return markdown(lines)


def tables(directory: Path, options: argparse.Namespace) -> Iterator[dict[str, Figures]]:
    """Lone brokers and clusters are measured apart, since three idle JVMs would slow the others."""
    chosen = [CONTENDERS[name] for name in options.brokers if name in CONTENDERS]
    for is_cluster, title, bare in [(False, targets.FLOOR, floor), (True, targets.REPLICATED_FLOOR, replicated_floor)]:
        if contenders := [it for it in chosen if it.is_cluster == is_cluster]:
            columns = compare(contenders, directory, options)
            if FLOOR in options.brokers:
                columns |= in_turns(options.runs, {title: partial(bare, directory, options.seconds)})
            yield columns
    if THREADS in options.brokers:
        with threads.by_thread_count(directory, options.seconds) as measures:
            yield in_turns(options.runs, measures)


def main() -> None:
    parser, choices = argparse.ArgumentParser(prog="tests/run --benchmark peers", description=__doc__), [*CONTENDERS]
    parser.add_argument("--brokers", nargs="+", choices=[*choices, FLOOR, THREADS], default=[*choices, FLOOR, THREADS])
    parser.add_argument("--workloads", nargs="+", choices=WORKLOADS, default=[*WORKLOADS])
    parser.add_argument("--runs", type=int, default=7, help="each figure is the median of this many")
    parser.add_argument("--seconds", type=float, default=1, help="the length of one run")
    options = parser.parse_args()

    measured: dict[str, Figures] = {}
    with tempfile.TemporaryDirectory() as root:
        for columns in tables(Path(root), options):
            print(table(columns), end="\n\n", flush=True)
            measured |= columns
    print(markdown(list(targets.verdicts(measured))))


if __name__ == "__main__":
    main()
