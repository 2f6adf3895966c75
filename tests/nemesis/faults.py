"""The faults of one round. A seed fixes them all, though not how they fall among the clients' requests."""

import os
import signal
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, ExitStack
from random import Random

from harness.cluster import Node
from harness.process import Process
from nemesis.hosted import HostedCluster
from nemesis.network import Host
from nemesis.workload import Client


def _signal(process: Process, number: signal.Signals) -> None:
    """Another fault of the round may have ended it."""
    if process.running:
        os.kill(process.pid, number)


class Faults:
    """Each fault says what it did, and lasts until `undo` is closed. A node that it ends stays down."""

    def __init__(self, cluster: HostedCluster, clients: Sequence[Client], random: Random, undo: ExitStack) -> None:
        self._cluster, self._clients, self._random, self._undo = cluster, clients, random, undo

    def kill(self) -> str:
        return self._kill([self._node()])

    def kill_two(self) -> str:
        return self._kill(self._random.sample(self._cluster.nodes, 2))

    def kill_all(self) -> str:
        return self._kill(self._cluster.nodes)

    def stop(self) -> str:
        """A controlled shutdown, which SIGKILL cuts short if it outlasts the round."""
        node = self._node()
        self._cluster.end([node], signal.SIGTERM)
        return f"stop {node}"

    def freeze(self) -> str:
        node = self._node()
        self._freeze(node.process)
        return f"freeze {node}"

    def freeze_client(self) -> str:
        """It comes back as a zombie, with transactions that have timed out and partitions that are another's."""
        client = self._random.choice(self._clients)
        self._freeze(client.process)
        return f"freeze {client.host}"

    def isolate(self) -> str:
        """Clients still reach it, so it may go on as a stale leader."""
        host, peers = self._split()
        self._cut([host], peers)
        return f"cut {host} from the other nodes"

    def unplug(self) -> str:
        host, peers = self._split()
        self._cut([host], [*peers, *(it.host for it in self._clients)])
        return f"cut {host} from all"

    def cut_link(self) -> str:
        host, peers = self._split()
        self._cut([host], peers[:1])
        return f"cut {host} from {peers[0]}"

    def cut_one_way(self) -> str:
        host, peers = self._split()
        senders, receivers = self._random.sample([[host], peers], 2)
        self._filter(senders, receivers, "drop")
        return f"drop what {senders} send to {receivers}"

    def cut_replies(self) -> str:
        """Requests take effect, and their senders never learn of it."""
        host, _ = self._split()
        self._filter([host], [it.host for it in self._clients], "drop")
        return f"drop what {host} sends to clients"

    def cut_listener(self) -> str:
        """Leaves a node in the quorum while it cannot replicate, or the reverse."""
        (host, peers), name = self._split(), self._random.choice(["PLAINTEXT", "CONTROLLER"])
        ports = ", ".join(str(it.ports[name]) for it in self._cluster.nodes if name in it.ports)
        self._cut([host], peers, f"tcp dport {{ {ports} }} drop")
        return f"cut {host} from the other nodes on {name}"

    def reset(self) -> str:
        """To its peers, a node that lives looks like one that has died."""
        host, peers = self._split()
        self._cut([host], peers, "meta l4proto tcp reject with tcp reset")
        return f"reset the connections between {host} and the other nodes"

    def lose(self) -> str:
        (host, _), percent = self._split(), self._random.choice([5, 20, 40])
        self._hold(host.filtering(f"iifname eth0 numgen random mod 100 < {percent} drop"))
        return f"lose {percent}% of the packets to {host}"

    def delay(self) -> str:
        (host, _), milliseconds = self._split(), self._random.choice([20, 100, 300])
        self._hold(self._cluster.network.delayed(host, milliseconds))
        return f"delay the link of {host} by {milliseconds} ms"

    def _node(self) -> Node:
        return self._random.choice(self._cluster.nodes)

    def _split(self) -> tuple[Host, list[Host]]:
        hosts = list(self._cluster.hosts.values())
        self._random.shuffle(hosts)
        return hosts[0], hosts[1:]

    def _hold(self, fault: AbstractContextManager[None]) -> None:
        self._undo.enter_context(fault)

    def _freeze(self, process: Process) -> None:
        _signal(process, signal.SIGSTOP)
        self._undo.callback(_signal, process, signal.SIGCONT)

    def _kill(self, nodes: Sequence[Node]) -> str:
        self._cluster.end(nodes, signal.SIGKILL)
        return f"kill {nodes}"

    def _cut(self, one: Sequence[Host], other: Sequence[Host], action: str = "drop") -> None:
        self._filter(one, other, action)
        self._filter(other, one, action)

    def _filter(self, senders: Sequence[Host], receivers: Sequence[Host], action: str) -> None:
        addresses = ", ".join(it.address for it in senders)
        for host in receivers:
            self._hold(host.filtering(f"ip saddr {{ {addresses} }} {action}"))


Fault = Callable[[Faults], str]

ALL: list[Fault] = [
    Faults.kill,
    Faults.kill_two,
    Faults.kill_all,
    Faults.stop,
    Faults.freeze,
    Faults.freeze_client,
    Faults.isolate,
    Faults.unplug,
    Faults.cut_link,
    Faults.cut_one_way,
    Faults.cut_replies,
    Faults.cut_listener,
    Faults.reset,
    Faults.lose,
    Faults.delay,
]


def schedule(random: Random, rounds: int) -> list[list[Fault]]:
    """Every kind begins a round before any does again, and half of the rounds get a second one."""
    firsts: list[Fault] = []
    while len(firsts) < rounds:
        firsts += random.sample(ALL, len(ALL))
    return [
        [first, *random.sample([it for it in ALL if it != first], random.randrange(2))] for first in firsts[:rounds]
    ]
