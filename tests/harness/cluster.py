"""A cluster on loopback: the controllers of Klamm or of Kafka, and brokers of which each is Klamm or Kafka."""

import json
import os
import shutil
import signal
import socket
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any, Literal, Self

from harness import install
from harness.brokers import (
    CLUSTER_ID,
    KAFKA_VERSION,
    SHORT_TIMEOUTS,
    Broker,
    Kafka,
    Klamm,
    Settings,
    format_with_kafka,
    kafka_classpath,
    write_properties,
)
from harness.process import PATIENCE_SECONDS, wait_for

Kind = Literal["klamm", "kafka"]
Controller = Literal["klamm", "kafka", "combined"]
"""Whose controllers run apart from the brokers, or else that brokers are the controllers too."""

FIRST_CONTROLLER_ID = 100

# A node with both roles that lists only one controller would be a lone broker.
_NOT_ALONE = {"klamm.controller.listener.enable": "true"}

_FOR_TESTS = SHORT_TIMEOUTS | {
    "klamm.http.listener": "127.0.0.1:0",
    "klamm.faults.enable": "true",
    "group.initial.rebalance.delay.ms": "0",
    # A silent broker is fenced after this long. With less, a busy machine fences live ones.
    "broker.session.timeout.ms": "6000",
    "broker.heartbeat.interval.ms": "500",
    "replica.fetch.backoff.ms": "100",
    # Leaders move only when a test moves them.
    "auto.leader.rebalance.enable": "false",
    "default.replication.factor": "3",
    "offsets.topic.num.partitions": "3",
    "transaction.state.log.num.partitions": "3",
    "share.coordinator.state.topic.num.partitions": "3",
    "log.cleaner.dedupe.buffer.size": str(4 << 20),
}


class Node(Broker):
    """Keeps its id, ports and directory from one start to the next, also if its `kind` is changed."""

    kafka_version = KAFKA_VERSION
    jvm_flags: Sequence[str] = install.QUICK_JVM
    environment: Settings | None = None

    def __init__(self, directory: Path, node_id: int, kind: Kind, listeners: Sequence[str], settings: Settings) -> None:
        super().__init__(directory, settings)
        self.id, self.kind = node_id, kind
        self._reserved = {name: _reserve_port() for name in listeners}
        self.ports: dict[str, int] = {name: held.getsockname()[1] for name, held in self._reserved.items()}
        self.port = self.ports[listeners[0]]
        self.http = ""
        """The address of Klamm's HTTP listener, since its latest start."""

    def __repr__(self) -> str:
        return f"{self.kind}-{self.id}"

    @property
    def is_up(self) -> bool:
        return self._started

    @property
    def controller_address(self) -> str:
        return f"127.0.0.1:{self.ports['CONTROLLER']}"

    @property
    def metadata_log(self) -> Path:
        return self.data / "__cluster_metadata-0"

    def events(self, name: str | None = None) -> list[dict[str, Any]]:
        """Klamm's log lines, or those of one kind, from every start."""
        runs = (process for process in self._runs.started if process.name.startswith("klamm"))
        lines = (json.loads(line) for process in runs for line in process.lines())
        return [line for line in lines if name in (None, line.get("event"))]

    def configure(self) -> None:
        listeners = ",".join(f"{name}://127.0.0.1:{port}" for name, port in self.ports.items())
        own = {"node.id": str(self.id), "log.dirs": str(self.data), "klamm.log.format": "json"}
        own |= dict.fromkeys(("listeners", "advertised.listeners"), listeners)
        write_properties(self.properties, own | self.settings)

    def spawn(self) -> None:
        """Begins a start, so that several nodes can start side by side."""
        self.configure()
        if self.kind == "klamm":
            self.stop_status = Klamm.stop_status
            self._runs.start("klamm", [os.environ["KLAMM_BIN"], self.properties], self.environment)
            return
        if not self.data.exists():
            # All that a broker needs of the format tool, which takes seconds.
            self.data.mkdir()
            (self.data / "meta.properties").write_text(f"version=1\ncluster.id={CLUSTER_ID}\nnode.id={self.id}\n")
        self.stop_status = Kafka.stop_status
        # Kafka 4 reads the first, and Kafka 3 the second.
        logging = ["-Dlog4j2.level=INFO", "-Dorg.slf4j.simpleLogger.logFile=System.out"]
        java = install.java(kafka_classpath(self.kafka_version), "kafka.Kafka", [*self.jvm_flags, *logging])
        self._runs.start("kafka", [*java, self.properties])

    def await_ready(self) -> None:
        role = "controller" if self.settings.get("process.roles") == "controller" else "broker"
        sign = f'"{role}.ready"' if self.kind == "klamm" else "Kafka Server started"
        line = wait_for(
            f"{self} to start",
            lambda: next((it for it in self.process.lines() if sign in it), None),
            self.process,
            # A JVM on busy cores can take a minute.
            seconds=PATIENCE_SECONDS * (3 if self.kind == "kafka" else 1),
        )
        self.http = json.loads(line).get("http", "") if self.kind == "klamm" else ""
        self._started = True

    def begin_stop(self) -> None:
        """So that several nodes can stop side by side. `await_death` waits for the end."""
        self.process.check_running()
        os.kill(self.process.pid, signal.SIGTERM)

    def refusal(self) -> str:
        """What Klamm says when it does not start."""
        self.spawn()
        self.await_death(1)
        return self.process.stderr.read_text()

    def lose_disk(self) -> None:
        self.kill()
        shutil.rmtree(self.data)

    def replace_with(self, kind: Kind) -> None:
        self.stop()
        self.kind = kind
        self.start()

    @contextmanager
    def frozen(self) -> Iterator[None]:
        os.kill(self.process.pid, signal.SIGSTOP)
        self._started = False
        try:
            yield
        finally:
            os.kill(self.process.pid, signal.SIGCONT)
            self._started = True

    def close(self) -> None:
        self._started = False
        self._runs.__exit__()
        for held in self._reserved.values():
            held.close()

    def _launch(self) -> None:
        self.spawn()
        self.await_ready()


def voters_setting(voters: Sequence[Node]) -> Settings:
    return {"controller.quorum.voters": ",".join(f"{it.id}@{it.controller_address}" for it in voters)}


def bootstrap_setting(controllers: Sequence[Node]) -> Settings:
    return {"controller.quorum.bootstrap.servers": ",".join(it.controller_address for it in controllers)}


def _reserve_port() -> socket.socket:
    """A socket that is bound and does not listen keeps others off a port, and still lets its node listen there."""
    held = socket.socket()
    held.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    held.bind(("127.0.0.1", 0))
    return held


class Cluster:
    """Starts on entering a `with`. The brokers have the ids 1, 2 and so on."""

    def __init__(
        self,
        directory: Path,
        kinds: Sequence[Kind],
        settings: Settings | None = None,
        *,
        controller: Controller,
        voters: int = 1,
        dynamic_quorum: bool = False,
        listeners: Sequence[str] = ("PLAINTEXT",),
        format_options: Sequence[str] = (),
        defaults: bool = False,
    ) -> None:
        """All nodes get the `settings`, and unless they are to keep their `defaults`, others that suit tests.

        Combined, the first brokers are the voters.

        In a dynamic quorum all know the voters only by their addresses. Kafka's has one voter, as in its quick start.
        """
        self.directory, self.controller = directory, controller
        self._listeners = listeners
        self._settings = {"controller.listener.names": "CONTROLLER"} | ({} if defaults else _FOR_TESTS)
        self._settings |= settings or {}
        self._format_options = [
            *format_options,
            *(["--standalone"] if dynamic_quorum and controller == "kafka" else []),
        ]
        self.brokers: dict[int, Node] = {}
        self.controllers: list[Node] = []
        for node_id, kind in enumerate(kinds, start=1):
            self._add(
                node_id, kind, "broker,controller" if controller == "combined" and node_id <= voters else "broker"
            )
        if controller != "combined":
            for node_id in range(FIRST_CONTROLLER_ID, FIRST_CONTROLLER_ID + voters):
                self._add(node_id, controller, "controller")

        self._quorum = (bootstrap_setting if dynamic_quorum else voters_setting)(self.controllers)
        for node in self.nodes:
            node.settings |= self._quorum
            if node in self.controllers and node.kind == "klamm":
                node.settings["klamm.cluster.id"] = CLUSTER_ID
        if controller == "combined" and voters == 1:
            self.controllers[0].settings |= _NOT_ALONE

    @property
    def address(self) -> str:
        return ",".join(broker.address for broker in self.brokers.values())

    @property
    def nodes(self) -> list[Node]:
        return list(dict.fromkeys([*self.controllers, *self.brokers.values()]))

    @property
    def live_brokers(self) -> list[Node]:
        return [broker for broker in self.brokers.values() if broker.is_up]

    def events(self, name: str | None = None) -> list[dict[str, Any]]:
        return [line for node in self.nodes for line in node.events(name)]

    def format(self) -> None:
        """Klamm's controllers need Kafka's tool only for its options."""
        for node in self.controllers:
            if not node.data.exists() and (node.kind == "kafka" or self._format_options):
                node.configure()
                format_with_kafka(node.properties, *self._format_options, version=node.kafka_version)

    def start(self, *only: Node) -> None:
        """Starts every node that is down, or only these."""
        for node in self.nodes:
            if node.is_up:
                node.process.check_running()
        down = [node for node in only or self.nodes if not node.is_up]
        # A broker gives up on a controller that takes a minute to start, as Kafka's can on a busy machine.
        first = [node for node in down if node in self.controllers and self.controller == "kafka"]
        for nodes in (first, [node for node in down if node not in first]):
            for node in nodes:
                node.spawn()
            for node in nodes:
                node.await_ready()

    def stop(self) -> None:
        """Stops every Klamm: the mere brokers one by one, and then the controllers at once."""
        running = [node for node in self.nodes if node.is_up and node.kind == "klamm"]
        for node in running:
            if node not in self.controllers:
                node.stop()
        controllers = [node for node in running if node in self.controllers]
        for node in controllers:
            node.begin_stop()
        for node in controllers:
            node.await_death(Klamm.stop_status)

    def add_node(self, node_id: int, roles: str, kind: Kind = "klamm") -> Node:
        """One more node, which is not yet started. A controller knows the others only by their addresses."""
        quorum = bootstrap_setting(self.controllers) if "controller" in roles else self._quorum
        node = self._add(node_id, kind, roles)
        node.settings |= quorum
        if roles == "broker,controller":
            node.settings |= _NOT_ALONE
        return node

    def forget(self, node: Node) -> None:
        """For a node that has gone for good."""
        node.close()
        self.controllers = [it for it in self.controllers if it is not node]
        self.brokers.pop(node.id, None)

    @contextmanager
    def newcomer(self, directory: Path, node_id: int) -> Iterator[Node]:
        """A Klamm with the settings of a broker, which is not yet started, and is not one of `brokers`."""
        node = Node(
            directory, node_id, "klamm", self._listeners, {"process.roles": "broker"} | self._settings | self._quorum
        )
        try:
            yield node
        finally:
            node.close()

    def __enter__(self) -> Self:
        with ExitStack() as on_failure:
            on_failure.callback(self.close)
            self.format()
            self.start()
            on_failure.pop_all()
        return self

    def __exit__(self, failure: object, *_: object) -> None:
        try:
            if failure is None:
                self.finish()
        finally:
            self.close()

    def finish(self) -> None:
        """Fails if a node died of its own accord, or a Klamm logged an error or does not stop cleanly."""
        for node in self.nodes:
            if node.is_up:
                node.process.check_running()
        self.stop()
        errors = [line for line in self.events() if line["level"] == "ERROR"]
        assert not errors, errors

    def close(self) -> None:
        for node in self.nodes:
            node.close()

    def _add(self, node_id: int, kind: Kind, roles: str) -> Node:
        is_broker, is_controller = "broker" in roles, "controller" in roles
        listeners = [*(self._listeners if is_broker else []), *(["CONTROLLER"] if is_controller else [])]
        directory = self.directory / f"{'broker' if is_broker else 'controller'}-{node_id}"
        node = Node(directory, node_id, kind, listeners, {"process.roles": roles} | self._settings)
        if is_broker:
            self.brokers[node_id] = node
        if is_controller:
            self.controllers.append(node)
        return node
