"""A cluster with a host for each node."""

import os
import signal
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from harness.brokers import Settings, kafka_classpath
from harness.cluster import Cluster, Controller, Kind, Node
from nemesis.network import Network, private_network

# Short enough that a fault of a few seconds moves leaders and shrinks ISRs.
_SETTINGS = {
    "broker.session.timeout.ms": "3000",
    "replica.lag.time.max.ms": "3000",
    "min.insync.replicas": "2",
}


class Layout(NamedTuple):
    brokers: Sequence[Kind]
    controller: Controller
    settings: Settings | None = None


LAYOUTS = {
    "klamm": Layout(["klamm"] * 3, "combined"),
    "mixed": Layout(["klamm", "kafka", "klamm"], "klamm"),
    "kafka": Layout(["kafka"] * 3, "combined"),
}


class HostedCluster(Cluster):
    def __init__(self, directory: Path, layout: Layout, network: Network) -> None:
        settings = _SETTINGS | (layout.settings or {})
        super().__init__(directory, layout.brokers, settings, controller=layout.controller, voters=3)
        self.network = network
        self._signalled: set[Node] = set()
        self.hosts = {node: network.add(repr(node)) for node in self.nodes}
        voters = ",".join(f"{it.id}@{self.hosts[it].address}:{it.ports['CONTROLLER']}" for it in self.controllers)
        for node, host in self.hosts.items():
            listeners = ",".join(f"{name}://{host.address}:{port}" for name, port in node.ports.items())
            node.settings |= dict.fromkeys(("listeners", "advertised.listeners"), listeners)
            node.settings["controller.quorum.voters"] = voters
            network.forward(host, node.ports.values())

    @property
    def address(self) -> str:
        return ",".join(f"{self.hosts[it].address}:{it.port}" for it in self.brokers.values())

    def start(self, *only: Node) -> None:
        down = [node for node in only or self.nodes if not node.is_up]
        for node in down:
            with self.hosts[node].entered():
                node.spawn()
        for node in down:
            node.await_ready()

    def end(self, nodes: Sequence[Node], number: signal.Signals) -> None:
        """Does not wait, so that all die at once."""
        for node in nodes:
            if node.process.running:
                os.kill(node.process.pid, number)
                self._signalled.add(node)

    def restart_ended(self) -> None:
        """Kills a node that is still stopping. Fails for one whose stop went wrong."""
        for node in self._signalled:
            node.process.kill()
            try:
                node.await_death(-signal.SIGKILL)
            except AssertionError:
                node.await_death(node.stop_status)
        self._signalled.clear()
        self.start()

    def crashed(self) -> list[Node]:
        return [it for it in self.nodes if it.is_up and it not in self._signalled and not it.process.running]


@contextmanager
def hosted_cluster(directory: Path, layout: Layout) -> Iterator[HostedCluster]:
    # Nothing can be installed from inside the network. `Admin` reads the layouts of messages from Kafka's jars.
    kafka_classpath()
    with private_network(directory / "network") as network, HostedCluster(directory, layout, network) as cluster:
        yield cluster
