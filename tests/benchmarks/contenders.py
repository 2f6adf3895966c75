"""The brokers that are compared, and what can be seen of one from outside."""

import os
import re
import tempfile
import time
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path

from benchmarks import client
from harness.brokers import Broker, Kafka, Settings, free_ports
from harness.cluster import Cluster, Kind
from harness.process import tail, wait_for

NODES = 3
REST_SECONDS = 0.2
# An idle Kafka uses about a third of this.
RESTING_CPU_SHARE = 0.15


class Kfake(Broker):
    stop_status = 0

    def _launch(self) -> None:
        self.port = self.port or free_ports(1)[0]
        command = client.command("kfake", address=self.address, directory=self.data, **self.settings)
        process = self._runs.start("kfake", command)
        wait_for("kfake to start", lambda: "ready" in process.lines(), process)


class TunedKafka(Kafka):
    # Those of Kafka's start script.
    jvm_flags = (
        "-Xms1G",
        "-Xmx1G",
        "-server",
        "-XX:+UseG1GC",
        "-XX:MaxGCPauseMillis=20",
        "-XX:InitiatingHeapOccupancyPercent=35",
        "-XX:+ExplicitGCInvokesConcurrent",
        "-XX:MaxInlineLevel=15",
    )
    log_level = "WARN"


class StoryKlamm(Broker):
    """Logs as it does by default: as text, at info level."""

    stop_status = 0
    level = "info"

    def _launch(self) -> None:
        self._write_properties({"listeners": self._listeners})
        process = self._runs.start("klamm", [os.environ["KLAMM_BIN"], self.properties], {"RUST_LOG": self.level})
        ready = wait_for("Klamm's ready line", lambda: re.search(r"ready on \S+?:(\d+)", tail(process.stdout)), process)
        self.port = int(ready[1])


class QuietKlamm(StoryKlamm):
    level = "warn"


class ThreeKlamms(Broker):
    """A cluster that a workload takes for one broker. Each node is a broker and a voter."""

    kind: Kind = "klamm"

    def __init__(self, directory: Path, settings: Settings) -> None:
        super().__init__(directory)
        kinds = [self.kind] * NODES
        self._cluster = Cluster(directory, kinds, settings, controller="combined", voters=NODES, defaults=True)
        for node in self._cluster.nodes:
            node.jvm_flags, node.environment = TunedKafka.jvm_flags, {"RUST_LOG": "warn"}

    @property
    def address(self) -> str:
        return self._cluster.address

    @property
    def pids(self) -> list[int]:
        return [node.process.pid for node in self._cluster.nodes]

    def stop(self) -> None:
        self._cluster.__exit__(None)

    def _launch(self) -> None:
        self._cluster.__enter__()


class ThreeKafkas(ThreeKlamms):
    kind = "kafka"


@dataclass(frozen=True)
class Contender:
    title: str
    kind: type[Broker]
    settings: Settings
    warm_up_seconds: float = 0.5
    only_transactions: bool = False

    @property
    def is_cluster(self) -> bool:
        return issubclass(self.kind, ThreeKlamms)

    def create(self, parent: Path) -> Broker:
        return self.kind(Path(tempfile.mkdtemp(dir=parent)), self.settings)


KAFKA_TUNING = {"add.partitions.to.txn.retry.backoff.ms": "1", "log.segment.delete.delay.ms": "0"}
PROCESS_MODE = {"klamm.durability": "process"}
PAGE = {"klamm.http.listener": "127.0.0.1:0"}

CONTENDERS = {
    "klamm-process": Contender("Klamm, `process`", QuietKlamm, PROCESS_MODE),
    "klamm-story": Contender("Klamm, `process`, story log", StoryKlamm, PROCESS_MODE, only_transactions=True),
    "klamm-timeline": Contender(
        "Klamm, `process`, story log and page", StoryKlamm, PROCESS_MODE | PAGE, only_transactions=True
    ),
    "klamm-sync": Contender("Klamm, `sync`", QuietKlamm, {}),
    "klamm-default": Contender("Klamm, `sync`, story log and page", StoryKlamm, PAGE, only_transactions=True),
    "kfake": Contender("kfake", Kfake, {}),
    "kfake-sync": Contender("kfake, syncing", Kfake, {"sync": "true"}),
    "kafka": Contender("Kafka, tuned", TunedKafka, KAFKA_TUNING, warm_up_seconds=20),
    "kafka-sync": Contender(
        "Kafka, syncing", TunedKafka, KAFKA_TUNING | {"log.flush.interval.messages": "1"}, warm_up_seconds=10
    ),
    "klamm-3-process": Contender("Three Klamms, `process`", ThreeKlamms, PROCESS_MODE),
    "klamm-3-sync": Contender("Three Klamms, `sync`", ThreeKlamms, {}),
    "kafka-3": Contender("Three Kafkas, tuned", ThreeKafkas, KAFKA_TUNING, warm_up_seconds=60),
}


def cpu_seconds(broker: Broker) -> float:
    """Of all its nodes and threads, past and present. The clock's id is what `clock_getcpuclockid` would give."""
    return sum(time.clock_gettime((~pid << 3) | 2) for pid in broker.pids)


def await_rest(brokers: Collection[Broker]) -> None:
    """A broker that still compiles, collects garbage or deletes files would slow the one whose turn it is."""

    def is_at_rest() -> bool:
        before = {broker: cpu_seconds(broker) for broker in brokers}
        time.sleep(REST_SECONDS)
        return all(cpu_seconds(it) - before[it] < REST_SECONDS * RESTING_CPU_SHARE * len(it.pids) for it in brokers)

    wait_for("the brokers to come to rest", is_at_rest)


def memory_mb(broker: Broker, field: str, file: str = "status") -> float:
    statuses = (Path(f"/proc/{pid}/{file}").read_text() for pid in broker.pids)
    return sum(int(it.partition(f"{field}:")[2].split()[0]) for it in statuses) * 1024 / 1e6
