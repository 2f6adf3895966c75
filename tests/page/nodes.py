"""Clusters as labs, in one process or in three, and what the tests of a cluster's story look for."""

import json
import os
import socket
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from playwright.sync_api import Locator, Page

from harness.brokers import CLUSTER_ID, Klamm
from harness.process import wait_for
from page.lab import SETTINGS, Lab

NODES = (1, 2, 3)
FEW_PARTITIONS = {"offsets.topic.num.partitions": "1", "transaction.state.log.num.partitions": "1"}


class LocalCluster(Klamm):
    """With the topic `orders`, of which each node leads one partition."""

    @property
    def address(self) -> str:
        return str(self.ready["listeners"]).replace("PLAINTEXT://", "")

    def _launch(self) -> None:
        settings = FEW_PARTITIONS | self.settings | {"log.dirs": str(self.data), "klamm.log.format": "json"}
        overrides = [f"--override={key}={value}" for key, value in settings.items()]
        command = [os.environ["KLAMM_BIN"], "cluster", "--nodes=3", "--port=0", "--topic=orders:3", *overrides]
        process = self._runs.start("klamm", command)
        self.ready = wait_for("the cluster's ready line", lambda: self.events("broker.ready"), process)[0]


@contextmanager
def separate_nodes(directory: Path) -> Iterator[dict[int, Lab]]:
    """Three processes that know each other's HTTP listeners, each with its own clock and its own timeline."""
    with ExitStack() as stack:

        def reserve() -> str:
            # Bound and not listening, it keeps others off the port and still lets the node listen there.
            held = stack.enter_context(socket.socket())
            held.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
            held.bind(("127.0.0.1", 0))
            return f"127.0.0.1:{held.getsockname()[1]}"

        clients, voters, pages = ({node: reserve() for node in NODES} for _ in range(3))
        common = {
            "process.roles": "broker,controller",
            "klamm.cluster.id": CLUSTER_ID,
            "controller.listener.names": "CONTROLLER",
            "controller.quorum.voters": ",".join(f"{node}@{it}" for node, it in voters.items()),
            "klamm.http.nodes": ",".join(f"{node}@{it}" for node, it in pages.items()),
            "default.replication.factor": "3",
        }
        brokers = []
        for node in NODES:
            listeners = f"PLAINTEXT://{clients[node]},CONTROLLER://{voters[node]}"
            own = {"node.id": str(node), "listeners": listeners, "klamm.http.listener": pages[node]}
            brokers.append(Klamm(directory / f"node-{node}", SETTINGS | FEW_PARTITIONS | common | own))
        # None is ready without a majority, and each dies with the thread that started it.
        pool = stack.enter_context(ThreadPoolExecutor())
        started = list(pool.map(stack.enter_context, brokers))
        try:
            yield {node: Lab(broker) for node, broker in zip(NODES, started, strict=True)}
        finally:
            # The last to stop would wait for a controller to hand its partitions to.
            for broker in brokers:
                if broker.process.running:
                    broker.kill()


def get(lab: Lab, path: str) -> Any:
    reply = lab.http(path)
    assert reply.status == 200, reply.text
    return json.loads(reply.text)


def leader_of(lab: Lab, partition: str) -> int:
    return int(get(lab, f"/api/replicas?partitions={partition}")[0]["leader"])


def assert_in_order(lines: Iterable[str], *chain: str) -> None:
    """Each part of `chain` is in a later line than the part before it."""
    story = list(lines)
    rest = iter(story)
    for part in chain:
        assert any(part in line for line in rest), f"{part!r} is missing, or comes too soon:\n" + "\n".join(story)


def node_row(page: Page, node: int) -> Locator:
    return page.locator(f"#node-list [data-node='{node}']")


def replica_row(page: Page, partition: str, node: int) -> Locator:
    return page.locator(f".strip[data-key='{partition}'] .replica[data-node='{node}']")


def press(page: Page, name: str) -> None:
    page.get_by_role("button", name=name, exact=True).click()
