"""Three nodes with many replicated partitions. docs/performance.md has the method."""

import argparse
import sys
import time
from collections.abc import Callable

from benchmarks.cluster import new_cluster
from benchmarks.contenders import NODES, await_rest, cpu_seconds, memory_mb
from benchmarks.peers import table
from benchmarks.workloads import Figures
from cluster.admin import Admin, ask, call, errors
from cluster.quorum import active_controller, standbys
from differential import build
from differential.batches import batch
from differential.pair import request
from harness.cluster import Cluster, Node
from harness.process import wait_for

PARTITIONS_PER_TOPIC = 100
IDLE_SECONDS = 20
PATIENCE_SECONDS = 300

Place = tuple[str, int]


def create(admin: Admin, partitions: int) -> None:
    for number in range(partitions // PARTITIONS_PER_TOPIC):
        topic = build.new_topic(f"topic-{number}", PARTITIONS_PER_TOPIC, ReplicationFactor=NODES)
        call(admin.any_broker, request("CreateTopics", 7, Topics=[topic], timeoutMs=build.TIMEOUT_MS))
    admin.await_placement(topic["Name"], PARTITIONS_PER_TOPIC - 1, lambda it: it.leader >= 0)


def writer(node: Node, places: list[Place]) -> Callable[[], bool]:
    """Sends one request with a record for each partition, and tells whether all replicas in sync have them."""
    by_topic: dict[str, list[dict[str, object]]] = {}
    for topic, index in places:
        by_topic.setdefault(topic, []).append({"Index": index, "Records": [batch()]})
    topics = [{"Name": name, "PartitionData": data} for name, data in by_topic.items()]
    sent = request("Produce", 9, Acks=-1, TimeoutMs=PATIENCE_SECONDS * 1000, TopicData=topics)
    return lambda: not errors(ask(node.port, sent))


def write_to_all(admin: Admin) -> None:
    placements = admin.placements()
    for node in admin.cluster.live_brokers:
        led = [place for place, it in placements.items() if it.leader == node.id]
        wait_for(f"a write to {node}", writer(node, led), seconds=PATIENCE_SECONDS)


def idle(cluster: Cluster) -> Figures:
    before = {node: cpu_seconds(node) for node in cluster.nodes}
    time.sleep(IDLE_SECONDS)
    busiest = max(cpu_seconds(node) - seconds for node, seconds in before.items())
    return {
        ("Idle", "CPU of the busiest node, %"): busiest / IDLE_SECONDS * 100,
        ("Idle", "RSS of the largest node, MB"): max(memory_mb(it, "VmRSS") for it in cluster.nodes),
    }


def failover(admin: Admin, victim: Node, role: str) -> Figures:
    """The partition that is written is the last that the controller and its new leader come to."""
    placements = admin.placements()
    place = max((it for it in placements if placements[it].leader == victim.id), key=lambda it: (len(it[0]), it))
    writers = [writer(node, [place]) for node in admin.cluster.nodes if node is not victim]
    began = time.monotonic()
    victim.kill()
    wait_for("a new leader", lambda: any(write() for write in writers), seconds=PATIENCE_SECONDS, pause=0.002)
    pause = time.monotonic() - began
    assert all(it.leader not in (-1, victim.id) for it in admin.placements().values())

    began = time.monotonic()
    admin.cluster.start()
    await_rest(admin.cluster.nodes)
    admin.await_in_sync()
    rejoined = time.monotonic() - began
    admin.elect_preferred()
    await_rest(admin.cluster.nodes)
    return {
        (f"Kill of {role}", "until a write is acknowledged, ms"): pause * 1000,
        (f"Kill of {role}", "from its start until all is in sync, s"): rejoined,
    }


def measure(partitions: int) -> Figures:
    with new_cluster("klamm") as cluster:
        cluster.start()
        admin = Admin(cluster)
        create(admin, partitions)
        write_to_all(admin)
        await_rest(cluster.nodes)
        figures = idle(cluster)
        print(f"{partitions}: {figures}", file=sys.stderr)
        figures |= failover(admin, standbys(cluster)[0], "a node")
        figures |= failover(admin, active_controller(cluster), "the active controller")
        cluster.finish()
    return figures


def main() -> None:
    parser = argparse.ArgumentParser(prog="tests/run --benchmark replicated", description=__doc__)
    parser.add_argument("--partitions", type=int, nargs="+", default=[1000, 10_000], help="each has three replicas")
    print(table({f"{count:,} partitions": measure(count) for count in parser.parse_args().partitions}))


if __name__ == "__main__":
    main()
