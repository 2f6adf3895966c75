"""What a second thread gains where the broker's CPU is the limit, under a client that only repeats one request."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path

from benchmarks import client
from benchmarks.contenders import PROCESS_MODE, QuietKlamm
from benchmarks.workloads import WORKLOADS, Figures, Measures, prepare_bulk, topic_on, with_cpu
from cluster.logins import key_store
from harness.brokers import Broker, free_ports

CONNECTIONS = 4
BATCH_BYTES = 200 << 10
TLS_BATCH_BYTES = 900 << 10
NO_WORKER, TWO_WORKERS = "No worker", "Two workers"
GZIP, TLS = "gzip batches from a light client", "TLS from a light client"


def flood(title: str, broker: Broker, seconds: float, batch_bytes: int, **options: object) -> Figures:
    with topic_on(broker, CONNECTIONS) as place:
        prepare_bulk(1000 << 10, seconds)
        options = place | {"producers": CONNECTIONS, "duration": f"{seconds}s", "batch_bytes": batch_bytes} | options
        result, cpu = with_cpu(broker, client.command("flood", **options))
    gib = result["rounds"] * batch_bytes / (1 << 30)
    return {(title, "MB/s"): result["rate"] * batch_bytes / 1e6, (title, "CPU-s per GiB"): cpu / gib}


def measure(broker: Broker, certificate: Path, seconds: float) -> Figures:
    return (
        flood(GZIP, broker, seconds, BATCH_BYTES, gzip="true")
        | flood(TLS, broker, seconds, TLS_BATCH_BYTES, address=broker.secure_address, trust=certificate)
        | WORKLOADS["narrow"].run(broker, seconds)
    )


@contextmanager
def by_thread_count(directory: Path, seconds: float) -> Iterator[Measures]:
    keys = key_store(directory, "broker")
    with ExitStack() as running:
        measures: Measures = {}
        for title, count in {NO_WORKER: 0, TWO_WORKERS: 2}.items():
            broker = QuietKlamm(directory / f"threads-{count}", PROCESS_MODE | keys, secure="SSL")
            broker.settings["klamm.worker.threads"] = str(count)
            broker.port, broker.secure_port = free_ports(2)
            measures[title] = partial(measure, running.enter_context(broker), directory / "broker.pem", seconds)
        yield measures
