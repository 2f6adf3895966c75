"""Records that keep arriving, and real clients that copy them exactly once while a test disturbs the cluster."""

import threading
from collections.abc import Sequence
from typing import Self

from confluent_kafka import KafkaError, Message, Producer

from clients.catalog import CLIENTS
from clients.records import assert_exactly_once, has_committed, numbered
from cluster.admin import OFFSETS, TRANSACTIONS, Admin
from harness.process import PATIENCE_SECONDS, Process, Processes, wait_for

_RECORDS_PER_SECOND = 100
_TWO_IN_SYNC = {"min.insync.replicas": "2"}


class Copier:
    def __init__(self, admin: Admin, processes: Processes, source: str, client: str) -> None:
        self.group, self.target = f"{source}-{client}", f"{source}-{client}-copy"
        self._client, self._processes = CLIENTS[client], processes
        self._arguments = (admin.cluster.address, source, self.group, self.target)
        self.runs: list[Process] = []
        admin.create_topic(self.target, settings=_TWO_IN_SYNC)
        self.start()

    def start(self) -> None:
        self.runs.append(self._client.start(self._processes, "copy", *self._arguments))
        self.runs[-1].close_stdin()

    def transactions(self) -> int:
        return sum(line == "pending" for run in self.runs for line in run.lines())


class Load:
    """Runs inside a `with`, and checks every copy at its end."""

    def __init__(
        self,
        admin: Admin,
        processes: Processes,
        name: str,
        clients: Sequence[str],
        restarts: int,
        seconds: float = 1000,
        tick_seconds: float = 0.1,
    ) -> None:
        """A client may give up on an error, and be started again, as often as `restarts` says.

        Records arrive at each tick, and end after so many `seconds` at the latest.
        """
        self._ticks, self._tick_seconds = int(seconds / tick_seconds), tick_seconds
        self._admin, self._source, self._restarts = admin, name, restarts
        admin.create_topic(name, settings=_TWO_IN_SYNC)
        self._copiers = [Copier(admin, processes, name, client) for client in clients]
        self._sent: list[tuple[str, str]] = []
        self._failures: list[KafkaError] = []
        self._producer = Producer(
            {"bootstrap.servers": admin.cluster.address, "enable.idempotence": True, "log_level": 2}
        )
        self._stopping = threading.Event()
        self._feeder = threading.Thread(target=self._feed)

    def await_progress(self) -> None:
        """Until every client has committed some more transactions."""
        for copier, before in [(it, it.transactions()) for it in self._copiers]:
            self._await_transactions(copier, before + 5)

    def summary(self) -> str:
        return f"{len(self._sent):,} records, copied in {sum(it.transactions() for it in self._copiers):,} transactions"

    def __enter__(self) -> Self:
        self._feeder.start()
        return self

    def __exit__(self, failure: object, *_: object) -> None:
        self._stopping.set()
        self._feeder.join()
        if failure is None:
            self._check()

    def _feed(self) -> None:
        def delivered(error: KafkaError | None, _: Message) -> None:
            if error:
                self._failures.append(error)

        per_tick = round(_RECORDS_PER_SECOND * self._tick_seconds)
        for _ in range(self._ticks):
            for key, value in numbered(range(len(self._sent), len(self._sent) + per_tick)):
                self._producer.produce(self._source, key=key, value=value, on_delivery=delivered)
                self._sent.append((key, value))
            self._producer.poll(0)
            if self._stopping.wait(self._tick_seconds):
                return

    def _await_transactions(self, copier: Copier, count: int) -> None:
        """Each step is waited for by itself, since a client that gives up and starts again takes most of a wait."""

        def steps() -> int:
            return len(copier.runs) + copier.transactions()

        def await_step(before: int) -> None:
            wait_for(f"{copier.group} to go on", lambda: self._keep_running(copier) and steps() > before)

        while copier.transactions() < count:
            await_step(steps())

    def _keep_running(self, copier: Copier) -> bool:
        if not copier.runs[-1].running and len(copier.runs) <= self._restarts:
            copier.start()
        copier.runs[-1].check_running()
        return True

    def _check(self) -> None:
        assert self._producer.flush(PATIENCE_SECONDS) == 0, "some writes were never acknowledged"
        assert not self._failures, self._failures[0]
        observer = self._admin.observer
        originals = observer.read(self._source)
        assert_exactly_once(originals, self._sent)

        def has_finished(copier: Copier) -> bool:
            return self._keep_running(copier) and has_committed(observer, copier.group, self._source, originals)

        wait_for("the copies to finish", lambda: all(map(has_finished, self._copiers)))
        for copier in self._copiers:
            copier.runs[-1].kill()
            observer.wait_until_stable(copier.target)
            copies = observer.read(copier.target)
            assert_exactly_once(copies, self._sent)
            assert [(it.partition, it.value) for it in copies] == [(it.partition, it.value) for it in originals]
        self._admin.assert_replicas_agree(self._source, *(it.target for it in self._copiers), TRANSACTIONS, OFFSETS)
