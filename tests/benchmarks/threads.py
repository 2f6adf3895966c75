"""What a second thread gains where the broker's CPU is the limit, under a client that only repeats one request."""

import math
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path

from benchmarks import client
from benchmarks.contenders import PROCESS_MODE, QuietKlamm
from benchmarks.workloads import (
    BULK_BYTES,
    LARGE_BATCH_BYTES,
    WORKLOADS,
    Figures,
    Measures,
    prepare_bulk,
    topic_on,
    with_cpu,
)
from cluster.logins import key_store
from harness.brokers import Broker, free_ports

CONNECTIONS = 4
BATCH_BYTES = 200 << 10
TLS_BATCH_BYTES = 900 << 10
NO_WORKER, TWO_WORKERS = "No worker", "Two workers"
GZIP, TLS = "gzip batches from a light client", "TLS from a light client"


def flood(title: str, command: str, broker: Broker, seconds: float, batch_bytes: int, **options: object) -> Figures:
    with topic_on(broker, CONNECTIONS) as place:
        # For the log, and for what a client has encrypted.
        prepare_bulk(LARGE_BATCH_BYTES, seconds, replicas=2)
        options = place | {"producers": CONNECTIONS, "duration": f"{seconds}s", "batch_bytes": batch_bytes} | options
        result, cpu = with_cpu(broker, client.command(command, **options))
    gib = result["rounds"] * batch_bytes / (1 << 30)
    return {(title, "MB/s"): result["rate"] * batch_bytes / 1e6, (title, "CPU-s per GiB"): cpu / gib}


def measure(broker: Broker, certificate: Path, seconds: float) -> Figures:
    count = math.ceil(BULK_BYTES[LARGE_BATCH_BYTES] * min(seconds, 2) / TLS_BATCH_BYTES / CONNECTIONS)
    tls = {"address": broker.secure_address, "trust": certificate, "directory": certificate.parent, "count": count}
    return (
        flood(GZIP, "flood", broker, seconds, BATCH_BYTES, gzip="true")
        | flood(TLS, "flood-tls", broker, seconds, TLS_BATCH_BYTES, **tls)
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
