"""Three nodes of Klamm beside three of Kafka, with default settings. docs/performance.md has the method."""

import argparse
import json
import statistics
import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from benchmarks import client
from benchmarks.contenders import NODES, TunedKafka, await_rest, memory_mb
from benchmarks.peers import table
from benchmarks.workloads import Figures
from cluster.admin import SPREAD, Admin
from cluster.quorum import active_controller, standbys
from harness.cluster import Cluster, Kind, Node
from harness.process import Command, Process, Processes, wait_for

PARTITIONS = len(SPREAD)
# Klamm is judged by its longest pause, and its kills take little time.
KILLS_PER_RUN: dict[Kind, int] = {"klamm": 4, "kafka": 1}


def go_writer(address: str, topic: str) -> Command:
    return client.command("steadily", address=address, topic=topic, partitions=PARTITIONS)


def confluent_writer(address: str, topic: str) -> Command:
    return [sys.executable, client.PROGRAMS / "confluent_steadily.py", address, topic, str(PARTITIONS)]


WRITERS = {"franz-go": go_writer, "confluent-kafka": confluent_writer}


@contextmanager
def new_cluster(kind: Kind) -> Iterator[Cluster]:
    """Formatted if it is Kafka's, and not yet started."""
    with tempfile.TemporaryDirectory() as root:
        cluster = Cluster(Path(root), [kind] * NODES, controller="combined", voters=NODES, defaults=True)
        with closing(cluster):
            for node in cluster.nodes:
                node.jvm_flags = TunedKafka.jvm_flags
            cluster.format()
            yield cluster


def first_start(cluster: Cluster) -> Figures:
    with Processes(cluster.directory) as processes:
        waiter = processes.start("await", client.command("await-cluster", address=cluster.address))
        wait_for("the client to wait", lambda: "waiting" in waiter.lines(), waiter)
        cluster.start()
        waiter.finish()
        seconds = float(list(waiter.lines())[-1]) - min(it.process.began for it in cluster.nodes)
    await_rest(cluster.nodes)
    return {
        ("Start", "until all three serve, ms"): seconds * 1000,
        ("Idle memory of all three", "RSS, MB"): sum(memory_mb(it, "VmRSS") for it in cluster.nodes),
        ("Idle memory of all three", "PSS, MB"): sum(memory_mb(it, "Pss", "smaps_rollup") for it in cluster.nodes),
    }


def pause_after(moment: float, writer: Process) -> float:
    """The seconds until every partition has acknowledged a record that was written after this moment."""

    def latest_first_acknowledgement() -> float | None:
        first: dict[float, float] = {}
        for partition, sent, acknowledged in (map(float, line.split()) for line in writer.lines()):
            if sent > moment:
                first.setdefault(partition, acknowledged)
        return max(first.values()) if len(first) == PARTITIONS else None

    return wait_for("acknowledged writes", latest_first_acknowledgement, writer, pause=0.2) - moment


def pauses_after_kill(cluster: Cluster, victim: Node, name: str) -> dict[str, float]:
    """By client. The victim leads one partition of each client's topic, and follows the other two."""
    admin = Admin(cluster)
    topics = {title: admin.create_topic(f"{name}-{title}").name for title in WRITERS}
    with Processes(cluster.directory) as processes:
        writers = {it: processes.start(it, WRITERS[it](cluster.address, topic)) for it, topic in topics.items()}
        for writer in [*writers.values()] * 2:
            pause_after(time.time(), writer)
        began = time.time()
        victim.kill()
        # Only a record that was written after the process had ended is sure not to have reached it.
        ended = time.time()
        pauses = {title: pause_after(ended, writer) + ended - began for title, writer in writers.items()}
        for title, writer in writers.items():
            writer.close_stdin()
            writer.finish()
            records = json.loads(list(writer.lines())[-1])["records"]
            client.call("read", address=cluster.address, topic=topics[title], partitions=PARTITIONS, records=records)
    admin.heal()
    return pauses


def failovers(cluster: Cluster, rounds: int) -> Figures:
    pauses: defaultdict[str, defaultdict[str, list[float]]] = defaultdict(lambda: defaultdict(list))
    for number in range(rounds):
        for role in ("the active controller", "another node"):
            await_rest(cluster.nodes)
            victim = standbys(cluster)[number % 2] if role == "another node" else active_controller(cluster)
            measured = pauses_after_kill(cluster, victim, f"kill-{number}-{victim.id}-{role.split()[-1]}")
            print(f"{victim}, {role}: {measured}", file=sys.stderr)
            for title, seconds in measured.items():
                pauses[title][role].append(seconds * 1000)
    figures: Figures = {}
    for title, by_role in pauses.items():
        row, every = f"Pause after a kill, {title}", [it for each in by_role.values() for it in each]
        figures |= {(row, "median, ms"): statistics.median(every), (row, "longest, ms"): max(every)}
        figures |= {(row, f"median for {role}, ms"): statistics.median(each) for role, each in by_role.items()}
    return figures


def measure(kind: Kind, runs: int) -> Figures:
    starts = []
    for run in range(1, runs + 1):
        with new_cluster(kind) as cluster:
            starts.append(first_start(cluster))
            print(f"{kind}: {starts[-1]}", file=sys.stderr)
            if run == runs:
                pauses = failovers(cluster, runs * KILLS_PER_RUN[kind])
    return pauses | {row: statistics.median(it[row] for it in starts) for row in starts[0]}


def main() -> None:
    parser = argparse.ArgumentParser(prog="tests/run --benchmark cluster", description=__doc__)
    parser.add_argument("--brokers", nargs="+", choices=KILLS_PER_RUN, default=[*KILLS_PER_RUN])
    parser.add_argument("--runs", type=int, default=3, help="so many starts, and kills in proportion")
    options = parser.parse_args()
    print(table({kind.title(): measure(kind, options.runs) for kind in options.brokers}))


if __name__ == "__main__":
    main()
