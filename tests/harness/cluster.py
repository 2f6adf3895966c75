"""A cluster on loopback: Apache Kafka's controllers, and brokers of which each is Klamm or Kafka."""

import json
import os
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
)
from harness.process import wait_for

Kind = Literal["klamm", "kafka"]

FIRST_CONTROLLER_ID = 100

_SETTINGS = SHORT_TIMEOUTS | {
    "controller.listener.names": "CONTROLLER",
    # A killed broker is fenced after this long. With less, a busy machine fences live ones.
    "broker.session.timeout.ms": "6000",
    "broker.heartbeat.interval.ms": "500",
    "replica.fetch.backoff.ms": "100",
    # Leaders move only when a test moves them.
    "auto.leader.rebalance.enable": "false",
    "default.replication.factor": "3",
    "offsets.topic.num.partitions": "3",
    "transaction.state.log.num.partitions": "3",
    "log.cleaner.dedupe.buffer.size": str(4 << 20),
}


class Node(Broker):
    """Keeps its id, ports and directory from one start to the next, also if its `kind` is changed."""

    kafka_version = KAFKA_VERSION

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

    def events(self, name: str | None = None) -> list[dict[str, Any]]:
        """Klamm's log lines, or those of one kind, from every start."""
        runs = (process for process in self._runs.started if process.name.startswith("klamm"))
        lines = (json.loads(line) for process in runs for line in process.lines())
        return [line for line in lines if name in (None, line.get("event"))]

    def configure(self) -> None:
        listeners = ",".join(f"{name}://127.0.0.1:{port}" for name, port in self.ports.items())
        own = {"node.id": str(self.id), "listeners": listeners, "advertised.listeners": listeners}
        if self.kind == "klamm":
            own |= {"klamm.log.format": "json", "klamm.http.listener": "127.0.0.1:0", "klamm.faults.enable": "true"}
        self._write_properties(own)

    def spawn(self) -> None:
        """Begins a start, so that several nodes can start side by side."""
        self.configure()
        if self.kind == "klamm":
            self.stop_status = Klamm.stop_status
            self._runs.start("klamm", [os.environ["KLAMM_BIN"], self.properties])
            return
        if not self.data.exists():
            # All that a broker needs of the format tool, which takes seconds.
            self.data.mkdir()
            (self.data / "meta.properties").write_text(f"version=1\ncluster.id={CLUSTER_ID}\nnode.id={self.id}\n")
        self.stop_status = Kafka.stop_status
        # Kafka 4 reads the first, and Kafka 3 the second.
        logging = ["-Dlog4j2.level=INFO", "-Dorg.slf4j.simpleLogger.logFile=System.out"]
        java = install.java(kafka_classpath(self.kafka_version), "kafka.Kafka", [*install.QUICK_JVM, *logging])
        self._runs.start("kafka", [*java, self.properties])

    def await_ready(self) -> None:
        sign = '"broker.ready"' if self.kind == "klamm" else "Kafka Server started"
        line = wait_for(
            f"{self} to start", lambda: next((it for it in self.process.lines() if sign in it), None), self.process
        )
        self.http = json.loads(line)["http"] if self.kind == "klamm" else ""
        self._started = True

    def refusal(self) -> str:
        """What Klamm says when it does not start."""
        self.spawn()
        self.await_death(1)
        return self.process.stderr.read_text()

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
        controllers: int = 1,
        dynamic_quorum: bool = False,
        listeners: Sequence[str] = ("PLAINTEXT",),
        format_options: Sequence[str] = (),
    ) -> None:
        """All nodes get the `settings`. A dynamic quorum has one controller, as in Kafka's quick start."""
        self.directory = directory
        self._listeners = listeners
        self._format_options = [*format_options, *(["--standalone"] if dynamic_quorum else [])]
        self.controllers = [
            Node(directory / f"controller-{node_id}", node_id, "kafka", ["CONTROLLER"], {"process.roles": "controller"})
            for node_id in range(FIRST_CONTROLLER_ID, FIRST_CONTROLLER_ID + controllers)
        ]
        if dynamic_quorum:
            quorum = {"controller.quorum.bootstrap.servers": ",".join(it.address for it in self.controllers)}
        else:
            quorum = {"controller.quorum.voters": ",".join(f"{it.id}@{it.address}" for it in self.controllers)}
        self._settings = _SETTINGS | quorum | (settings or {})
        for controller in self.controllers:
            controller.settings |= self._settings
        self.brokers = {
            node_id: self._broker(directory / f"broker-{node_id}", node_id, kind)
            for node_id, kind in enumerate(kinds, start=1)
        }

    @property
    def address(self) -> str:
        return ",".join(broker.address for broker in self.brokers.values())

    @property
    def nodes(self) -> list[Node]:
        return [*self.controllers, *self.brokers.values()]

    @property
    def live_brokers(self) -> list[Node]:
        return [broker for broker in self.brokers.values() if broker.is_up]

    def start(self) -> None:
        """Starts every node that is down."""
        for node in self.nodes:
            if node.is_up:
                node.process.check_running()
        # A broker gives up on a controller that takes a minute to start, as it can on a busy machine.
        for nodes in (self.controllers, list(self.brokers.values())):
            down = [node for node in nodes if not node.is_up]
            for node in down:
                node.spawn()
            for node in down:
                node.await_ready()

    @contextmanager
    def newcomer(self, directory: Path, node_id: int) -> Iterator[Node]:
        """One more Klamm with the settings of a broker, which is not yet started."""
        node = self._broker(directory, node_id, "klamm")
        try:
            yield node
        finally:
            node.close()

    def __enter__(self) -> Self:
        with ExitStack() as on_failure:
            on_failure.callback(self._close)
            for controller in self.controllers:
                controller.configure()
                format_with_kafka(controller.properties, *self._format_options, version=controller.kafka_version)
            self.start()
            on_failure.pop_all()
        return self

    def __exit__(self, failure: object, *_: object) -> None:
        """Fails if a node died of its own accord, or a Klamm logged an error or does not stop cleanly."""
        try:
            if failure is None:
                self._stop_klamms()
        finally:
            self._close()

    def _stop_klamms(self) -> None:
        for node in self.nodes:
            if node.is_up:
                node.process.check_running()
        for broker in self.live_brokers:
            if broker.kind == "klamm":
                broker.stop()
        errors = [line for broker in self.brokers.values() for line in broker.events() if line["level"] == "ERROR"]
        assert not errors, errors

    def _close(self) -> None:
        for node in self.nodes:
            node.close()

    def _broker(self, directory: Path, node_id: int, kind: Kind) -> Node:
        return Node(directory, node_id, kind, self._listeners, {"process.roles": "broker"} | self._settings)
