"""How long a test waits for the wheel's broker and cluster, beside Kafka's. docs/performance.md has the method."""

import argparse
import json
import statistics
import sys
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path

from benchmarks import client, cluster
from benchmarks.contenders import CONTENDERS, NODES
from benchmarks.peers import first_start, markdown, shown
from harness.process import run
from packages.building import build


def of_wheel(directory: Path, runs: int) -> dict[str, list[float]]:
    run([sys.executable, "-m", "venv", directory / "venv"])
    programs = directory / "venv" / "bin"
    run([programs / "pip", "install", "--quiet", build("wheel", directory)])
    measured: dict[str, list[float]] = json.loads(run([programs / "python", client.PROGRAMS / "starts.py", str(runs)]))
    return measured


def of_three_kafkas() -> float:
    with cluster.new_cluster("kafka") as nodes:
        return cluster.first_start(nodes)["Start", "until all three serve, ms"]


def of_one_kafka(directory: Path) -> float:
    return first_start(CONTENDERS["kafka"], directory)["Start", "to first answer, ms"]


def main() -> None:
    parser = argparse.ArgumentParser(prog="tests/run --benchmark fixtures", description=__doc__)
    parser.add_argument("--runs", type=int, default=3, help="starts of Kafka; Klamm gets seven times as many")
    runs = parser.parse_args().runs
    lines = [["Nodes", "Klamm, median, ms", "Klamm, longest, ms", "Kafka, median, ms"]]
    with tempfile.TemporaryDirectory() as root:
        own = of_wheel(Path(root), 7 * runs)
        starts: dict[str, Callable[[], float]] = {"1": partial(of_one_kafka, Path(root)), str(NODES): of_three_kafkas}
        for nodes, start in starts.items():
            kafka = statistics.median(start() for _ in range(runs))
            lines.append([nodes, *map(shown, [statistics.median(own[nodes]), max(own[nodes]), kafka])])
    print(markdown(lines))


if __name__ == "__main__":
    main()
