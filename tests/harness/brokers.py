"""Klamm and Apache Kafka behind one interface, each on loopback with a directory of its own."""

import json
import os
import signal
import socket
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, Self

from harness import install
from harness.process import Process, Processes, run, wait_for

KAFKA_VERSION = "4.4.0"
CLUSTER_ID = "klamm-tests-cluster-0w"

Settings = dict[str, str]

# Kafka's defaults would have a test wait 45 s for a killed group member to be noticed.
SHORT_TIMEOUTS = {
    "group.min.session.timeout.ms": "6000",
    "group.consumer.session.timeout.ms": "6000",
    "group.consumer.min.session.timeout.ms": "6000",
    "group.consumer.heartbeat.interval.ms": "500",
    "group.consumer.min.heartbeat.interval.ms": "500",
    **{f"group.{kind}{end}.session.timeout.ms": "6000" for kind in ("share", "streams") for end in ("", ".min")},
    **{f"group.{kind}{end}.heartbeat.interval.ms": "500" for kind in ("share", "streams") for end in ("", ".min")},
    "transaction.abort.timed.out.transaction.cleanup.interval.ms": "500",
}


class Broker(ABC):
    """Starts on entering a `with`. Every later start uses the same port and data."""

    stop_status: int

    def __init__(self, directory: Path, settings: Settings | None = None, secure: str | None = None) -> None:
        """`secure` is the protocol of a second listener, such as `SASL_SSL`."""
        directory.mkdir(parents=True, exist_ok=True)
        self.data = directory / "data"
        self.properties = directory / "server.properties"
        self.settings = dict(settings or {})
        self.port = self.secure_port = 0
        self._secure = secure
        self._runs = Processes(directory)
        self._started = False

    @property
    def address(self) -> str:
        return f"127.0.0.1:{self.port}"

    @property
    def secure_address(self) -> str:
        return f"127.0.0.1:{self.secure_port}"

    @property
    def process(self) -> Process:
        return self._runs.started[-1]

    @property
    def pids(self) -> list[int]:
        """One for each node."""
        return [self.process.pid]

    def start(self) -> None:
        """Returns once the broker serves requests."""
        self._launch()
        self._started = True

    def stop(self) -> None:
        self._started = False
        self.process.stop(self.stop_status)

    def kill(self) -> None:
        self._started = False
        self.process.check_running()
        self.process.kill()

    def await_death(self, status: int) -> None:
        """For a broker that is meant to end by itself."""
        self._started = False
        self.process.finish(status=status)

    def restart(self) -> None:
        self.stop()
        self.start()

    def kill_and_restart(self) -> None:
        self.kill()
        self.start()

    def __enter__(self) -> Self:
        try:
            self.start()
        except BaseException:
            self._runs.__exit__()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        """Fails if the broker died of its own accord, or does not stop cleanly."""
        with self._runs:
            if self._started:
                self.stop()

    @abstractmethod
    def _launch(self) -> None: ...

    @property
    def _listeners(self) -> str:
        return f"PLAINTEXT://{self.address}" + (f",{self._secure}://{self.secure_address}" if self._secure else "")

    def _write_properties(self, own: Settings) -> None:
        common = {
            "log.dirs": str(self.data),
            "group.initial.rebalance.delay.ms": "0",
            "transaction.state.log.num.partitions": "1",
        }
        write_properties(self.properties, common | own | self.settings)


def write_properties(file: Path, settings: Settings) -> None:
    file.write_text("".join(f"{key}={value}\n" for key, value in settings.items()))


StartBroker = Callable[[Settings], Broker]


class Klamm(Broker):
    stop_status = 0
    ready: dict[str, Any]
    """The latest ready line, which names the bound addresses."""
    launcher: Sequence[str] = ()
    """A command that becomes the broker, such as `prlimit`."""

    def events(self, name: str) -> list[dict[str, Any]]:
        """The log lines of one kind, from every start."""
        return [event for process in self._runs.started for event in _events(process, name)]

    def _launch(self) -> None:
        binary = os.environ.get("KLAMM_BIN")
        assert binary, "KLAMM_BIN must name the binary to test; tests/run builds one and sets it"
        self._write_properties({"listeners": self._listeners, "klamm.log.format": "json"})
        process = self._runs.start("klamm", [*self.launcher, binary, self.properties])
        self.ready = wait_for("Klamm's ready line", lambda: _events(process, "broker.ready"), process)[0]
        ports = [int(it.rpartition(":")[2]) for it in self.ready["listeners"].split(",")]
        self.port, self.secure_port = ports[0], ports[-1]


def _events(process: Process, name: str) -> list[dict[str, Any]]:
    return [event for event in map(json.loads, process.lines()) if event.get("event") == name]


class Kafka(Broker):
    stop_status = 128 + signal.SIGTERM
    jvm_flags: Sequence[str] = install.QUICK_JVM
    """Chosen for a quick start. A measurement of speed must set the flags of Kafka's start script."""

    log_level = "INFO"
    """At a higher one Kafka does not say when it has started, and an open port must do."""

    dynamic_quorum = False
    """Whether to format with `--standalone`, as Kafka's quick start does, in place of naming a fixed voter."""

    version = KAFKA_VERSION
    format_options: Sequence[str] = ()

    _controller_port = 0

    def format(self) -> None:
        """Writes the properties file, and formats the directory unless that is done."""
        if not self._controller_port:
            # The port is already set if this broker takes another's place.
            spare = [port for port in free_ports(4) if port != self.port]
            self.port, self._controller_port, self.secure_port = self.port or spare[0], spare[1], spare[2]
        controller = f"127.0.0.1:{self._controller_port}"
        quorum, voter = ("bootstrap.servers", controller) if self.dynamic_quorum else ("voters", f"1@{controller}")
        # Kafka knows the controller's protocol only while every listener is plaintext.
        protocols = f"CONTROLLER:PLAINTEXT,PLAINTEXT:PLAINTEXT,{self._secure}:{self._secure}"
        self._write_properties(
            ({"listener.security.protocol.map": protocols} if self._secure else {})
            | {
                "process.roles": "broker,controller",
                "node.id": "1",
                "listeners": f"{self._listeners},CONTROLLER://{controller}",
                "controller.listener.names": "CONTROLLER",
                f"controller.quorum.{quorum}": voter,
                "offsets.topic.replication.factor": "1",
                "transaction.state.log.replication.factor": "1",
                "transaction.state.log.min.isr": "1",
                "share.coordinator.state.topic.replication.factor": "1",
                "share.coordinator.state.topic.min.isr": "1",
                # A killed broker cannot register again until its old session has run out.
                "broker.session.timeout.ms": "6000",
                "broker.heartbeat.interval.ms": "500",
            }
        )
        if not (self.data / "meta.properties").exists():
            quorum_options = ["--standalone"] if self.dynamic_quorum else []
            format_with_kafka(self.properties, *quorum_options, *self.format_options, version=self.version)

    def _launch(self) -> None:
        self.format()
        flags = [*self.jvm_flags, f"-Dlog4j2.level={self.log_level}"]
        command = install.java(kafka_classpath(self.version), "kafka.Kafka", flags)
        process = self._runs.start("kafka", [*command, self.properties])
        wait_for("Kafka to start", self._has_started, process)

    def _has_started(self) -> bool:
        if self.log_level == "INFO":
            return any("Kafka Server started" in line for line in self.process.lines())
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self.port)) == 0


BROKERS: dict[str, type[Broker]] = {"klamm": Klamm, "kafka": Kafka}


def free_ports(count: int) -> list[int]:
    sockets = [socket.create_server(("127.0.0.1", 0)) for _ in range(count)]
    ports = [held.getsockname()[1] for held in sockets]
    for held in sockets:
        held.close()
    return ports


def kafka_classpath(version: str = KAFKA_VERSION) -> str:
    if version.startswith("3."):
        return install.jars(f"org.apache.kafka:kafka_2.13:{version}", "org.slf4j:slf4j-simple:1.7.36")
    return install.jars(
        f"org.apache.kafka:kafka_2.13:{version}",
        f"org.apache.kafka:kafka-tools:{version}",
        "org.apache.logging.log4j:log4j-slf4j-impl:2.25.5",
    )


def kafka_command(main: str, *arguments: str | Path) -> list[str | Path]:
    return [*install.java(kafka_classpath(), main), *arguments]


def format_with_kafka(properties: Path, *options: str, version: str = KAFKA_VERSION) -> None:
    tool = install.java(kafka_classpath(version), "kafka.tools.StorageTool")
    run([*tool, "format", "-c", properties, "-t", CLUSTER_ID, *options])


def kafka_tool(tool: str, *arguments: str | Path) -> list[str | Path]:
    """The command for one of Kafka's tools, such as `TopicCommand` or `consumer.ConsoleConsumer`."""
    return kafka_command(f"org.apache.kafka.tools.{tool}", *arguments)
