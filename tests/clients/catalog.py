"""The clients under test. Each has a program in programs/ with the same three commands.

produce ADDRESS TOPIC CODEC
    Sends each `KEY VALUE` line of standard input, and ends with status 0 once all are acknowledged.
consume ADDRESS TOPIC GROUP
    Prints `PARTITION OFFSET KEY VALUE` for each record, and commits what it has printed.
    On SIGTERM it leaves the group and ends with status 0.
copy ADDRESS SOURCE GROUP TARGET
    Copies each record to the same partition of TARGET, at most 500 to a transaction, with the offsets in the
    transaction. Once a transaction's records are written it prints `pending`, and commits after the next line or
    the end of standard input; so a test can hold a transaction open.

A program ends with another status on any error that its client does not handle. GROUP_PROTOCOL=consumer in the
environment selects the group protocol of KIP-848. With TRUSTED, a file of certificates, the Java, confluent-kafka and
franz-go programs connect by SASL_SSL, as SCRAM_USER with SCRAM_PASSWORD under SCRAM-SHA-512.
"""

import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache, partial
from pathlib import Path

import pytest

from harness import install
from harness.brokers import KAFKA_VERSION
from harness.process import Command, Process, Processes, run
from harness.segments import CODECS

PROGRAMS = Path(__file__).parent / "programs"


@dataclass(frozen=True)
class Client:
    name: str
    command: Callable[[], Command]
    """Installs or builds the program if need be."""
    group_protocol: str = "classic"
    copies: bool = True
    codecs: Sequence[str] = CODECS
    environment: Mapping[str, str] = field(default_factory=dict)

    def start(self, processes: Processes, *arguments: str, stdin: Path | None = None) -> Process:
        command = [*self.command(), *arguments]
        environment = {"GROUP_PROTOCOL": self.group_protocol, **self.environment}
        return processes.start(f"{self.name}-{arguments[0]}", command, environment, stdin)

    def produce(
        self, processes: Processes, address: str, topic: str, records: Iterable[tuple[str, str]], codec: str = "none"
    ) -> None:
        lines = processes.directory / "records"
        with lines.open("w") as file:
            file.writelines(f"{key} {value}\n" for key, value in records)
        self.start(processes, "produce", address, topic, codec, stdin=lines).finish(seconds=900)


def java_program(main: str, *artifacts: str) -> Command:
    sources = [PROGRAMS / "java" / f"{name}.java" for name in (main, "Contract")]
    classpath = install.java_classes(sources, *artifacts, "org.slf4j:slf4j-simple:1.7.36")
    return install.java(classpath, main, [*install.QUICK_JVM, "-Dorg.slf4j.simpleLogger.defaultLogLevel=warn"])


def java(version: str) -> Command:
    return java_program("PlainClient", f"org.apache.kafka:kafka-clients:{version}")


def spring(version: str, client_version: str) -> Command:
    return java_program(
        "SpringClient",
        f"org.springframework.kafka:spring-kafka:{version}",
        f"org.apache.kafka:kafka-clients:{client_version}",
    )


def streams() -> Command:
    return java_program("StreamsCount", f"org.apache.kafka:kafka-streams:{KAFKA_VERSION}")


def share_client() -> Command:
    return java_program("ShareClient", f"org.apache.kafka:kafka-clients:{KAFKA_VERSION}")


def current_python(script: str) -> Command:
    return [sys.executable, PROGRAMS / "python" / script]


@cache
def old_python(script: str) -> Command:
    """Debian 12's Python, which has both old clients; confluent-kafka 1.7.0 has no wheel for a current Python."""
    modules = ("kafka", "confluent-kafka", "crc32c", "lz4", "snappy", "zstandard")
    install.debian_packages(*(f"python3-{module}" for module in modules))
    python = "/usr/bin/python3"
    found = run([python, "-c", "import kafka, confluent_kafka as c; print(kafka.__version__, c.version()[0])"]).split()
    assert found == ["2.0.2", "1.7.0"], f"needs Debian 12's kafka-python 2.0.2 and confluent-kafka 1.7.0, not {found}"
    return [python, PROGRAMS / "python" / script]


def franz_go() -> Command:
    return [install.go_binary(PROGRAMS / "go")]


def kafka_go() -> Command:
    """Has only `consume`, and knows nothing of transactions."""
    return [install.go_binary(PROGRAMS / "kafka-go")]


def kafkajs() -> Command:
    return ["env", f"NODE_PATH={install.node_modules(PROGRAMS / 'node')}", "node", PROGRAMS / "node" / "client.js"]


def kcat() -> Command:
    install.program("kcat")
    return [PROGRAMS / "kcat.sh"]


CLIENTS = {
    client.name: client
    for client in [
        Client("java-4.4.0", partial(java, "4.4.0")),
        Client("java-4.4.0-kip848", partial(java, "4.4.0"), group_protocol="consumer", codecs=()),
        Client("java-3.9.1", partial(java, "3.9.1")),
        Client("spring-4.2.0", partial(spring, "4.2.0", "4.4.0"), codecs=()),
        Client("spring-2.8.11", partial(spring, "2.8.11", "3.1.2"), codecs=()),
        Client("confluent", partial(current_python, "confluent_client.py")),
        Client("confluent-kip848", partial(current_python, "confluent_client.py"), "consumer", codecs=()),
        Client("confluent-1.7.0", partial(old_python, "confluent_client.py")),
        Client("kafka-python", partial(current_python, "kafka_python_client.py")),
        Client("kafka-python-2.0.2", partial(old_python, "kafka_python_client.py"), copies=False),
        Client("franz-go", franz_go),
        Client("franz-go-kip848", franz_go, group_protocol="consumer", codecs=()),
        Client("kafkajs", kafkajs, codecs=("gzip",)),
        Client("kcat", kcat, copies=False),
    ]
}
COPIERS = [name for name, client in CLIENTS.items() if client.copies]


def cases(names: Iterable[str], *, quick: Sequence[str]) -> list[object]:
    """Clients as test parameters; those not named as quick run only in the full tier."""
    assert set(quick) <= set(CLIENTS), f"unknown client in {quick}"
    return [pytest.param(CLIENTS[name], id=name, marks=() if name in quick else pytest.mark.full) for name in names]
