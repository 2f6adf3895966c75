"""The clients' programs, and the last reading of what they left.

A program takes the bootstrap servers, the history's path, a seed and a group protocol. Each role is a thread:

- `writer0` and `writer1` write to `input` in transactions. They abort some, and abandon some for a new producer.
- `plain` writes to `input` with an idempotent producer, one record at a time.
- `copier` copies `input` to the same partition of `output`, exactly once, in one group with the other program's.
- `reader` follows both topics under `read_committed`.

A line on standard input ends the first three, which the program confirms with a line. The end of the input ends it.
"""

import sys
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from typing import NamedTuple

from confluent_kafka import Consumer, KafkaError, TopicPartition

from harness import install
from harness.brokers import KAFKA_VERSION
from harness.process import Process, Processes, wait_for
from nemesis.history import History
from nemesis.hosted import HostedCluster
from nemesis.network import Host

INPUT, OUTPUT, GROUP, PARTITIONS = "input", "output", "copiers", 3
WRITING_ROLES = ("writer0", "writer1", "plain")

_PROGRAMS = Path(__file__).parent / "programs"


class Client(NamedTuple):
    host: Host
    """Its name is that of the program's roles."""
    process: Process


def _java() -> list[str]:
    libraries = (f"org.apache.kafka:kafka-clients:{KAFKA_VERSION}", "org.slf4j:slf4j-simple:1.7.36")
    classpath = install.java_classes([_PROGRAMS / "Workload.java"], *libraries)
    logging = ["-Dorg.slf4j.simpleLogger.defaultLogLevel=warn", "-Dorg.slf4j.simpleLogger.showDateTime=true"]
    return install.java(classpath, "Workload", [*install.QUICK_JVM, *logging])


def commands() -> dict[str, list[str]]:
    """Installs what they need, so it must be called outside the private network."""
    return {"java": _java(), "python": [sys.executable, str(_PROGRAMS / "workload.py")]}


def start_clients(cluster: HostedCluster, processes: Processes, history: History, seed: int) -> Iterator[Client]:
    for name, command in commands().items():
        host = cluster.network.add(name)
        if name == "python":
            # librdkafka speaks protocol V1, where no broker can tell an EndTxn that a closed connection delivers late
            # from a new one. So this host's kernel does not go on sending for a closed connection. Java's does.
            host.set("net.ipv4.tcp_orphan_retries", 1)
        arguments = [cluster.address, str(history.path), str(seed), ("classic", "consumer")[seed % 2]]
        with host.entered():
            process = processes.start(name, [*command, *arguments])
        yield Client(host, process)


def read_all(address: str, topic: str, partition: int, isolation: str) -> list[tuple[int, str]]:
    """The offsets and values."""
    settings = {"bootstrap.servers": address, "group.id": "unused", "isolation.level": isolation}
    records: list[tuple[int, str]] = []
    with closing(Consumer(settings | {"enable.auto.commit": False, "enable.partition.eof": True})) as consumer:
        consumer.assign([TopicPartition(topic, partition, 0)])

        def has_ended() -> bool:
            while (message := consumer.poll(0.05)) is not None:
                if error := message.error():
                    assert error.code() == KafkaError._PARTITION_EOF, error
                    return True
                records.append((message.offset() or 0, (message.value() or b"").decode()))
            return False

        wait_for(f"the end of {topic}-{partition}", has_ended)
    return records
