"""The brokers that are compared, and what can be seen of one from outside."""

import os
import re
import tempfile
import time
from collections.abc import Callable, Collection
from dataclasses import dataclass
from pathlib import Path

from benchmarks import client
from harness.brokers import Broker, Kafka, Settings, free_ports
from harness.process import tail, wait_for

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
        self._write_properties({"listeners": f"PLAINTEXT://{self.address}"})
        process = self._runs.start("klamm", [os.environ["KLAMM_BIN"], self.properties], {"RUST_LOG": self.level})
        ready = wait_for("Klamm's ready line", lambda: re.search(r"ready on \S+:(\d+)", tail(process.stdout)), process)
        self.port = int(ready[1])


class QuietKlamm(StoryKlamm):
    level = "warn"


@dataclass(frozen=True)
class Contender:
    title: str
    kind: Callable[[Path, Settings], Broker]
    settings: Settings
    warm_up_seconds: float = 0.5
    only_transactions: bool = False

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
}


def cpu_seconds(broker: Broker) -> float:
    """Of all its threads, past and present. The clock's id is what `clock_getcpuclockid` would give."""
    return time.clock_gettime((~broker.process.pid << 3) | 2)


def await_rest(brokers: Collection[Broker]) -> None:
    """A broker that still compiles, collects garbage or deletes files would slow the one whose turn it is."""

    def is_at_rest() -> bool:
        before = {broker: cpu_seconds(broker) for broker in brokers}
        time.sleep(REST_SECONDS)
        return all(cpu_seconds(it) - before[it] < REST_SECONDS * RESTING_CPU_SHARE for it in brokers)

    wait_for("the brokers to come to rest", is_at_rest)


def memory_mb(broker: Broker, field: str, file: str = "status") -> float:
    status = Path(f"/proc/{broker.process.pid}/{file}").read_text()
    return int(status.partition(f"{field}:")[2].split()[0]) * 1024 / 1e6
