"""Rounds of faults on one cluster under one load, and the verdict on their history."""

import time
import traceback
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from random import Random

from cluster.admin import Admin
from harness.process import Processes, wait_for
from nemesis import workload
from nemesis.faults import Fault, Faults
from nemesis.history import History
from nemesis.hosted import HostedCluster, Layout, hosted_cluster
from nemesis.workload import GROUP, INPUT, OUTPUT, PARTITIONS, WRITING_ROLES

# Clients back off, and a transaction that one has given up holds readers until it times out.
_RECOVERY_SECONDS = 120


class Series:
    def __init__(self, cluster: HostedCluster, processes: Processes, history: History, seed: int) -> None:
        self.cluster, self.history = cluster, history
        self.admin, self._random = Admin(cluster), Random(seed)
        self.admin.create_internal_topics()
        self.topics = [self.admin.create_topic(name) for name in (INPUT, OUTPUT)]
        self._clients = list(workload.start_clients(cluster, processes, history, seed))
        self._await_progress()

    def play(self, faults: Sequence[Fault], seconds: tuple[float, float] = (0.3, 6.0)) -> None:
        """One round. The faults begin one after the other, and end together."""
        with ExitStack() as undo:
            chosen = Faults(self.cluster, self._clients, self._random, undo)
            for fault in faults:
                self._note(fault(chosen))
                time.sleep(self._random.uniform(*seconds) / len(faults))
        self._note("heal")
        self.cluster.restart_ended()
        self.admin.await_in_sync()
        self._await_progress()
        # Otherwise the node that was last spared would lead everything, and most faults would miss it.
        self.admin.elect_preferred()
        self._note("recovered")

    def finish(self) -> None:
        """Ends the clients, reads all that they left, and fails unless the history passes."""
        source, copy = self.topics
        for client in self._clients:
            client.process.write("\n")
        self._await("the writers to end", lambda: [it.host for it in self._clients if not list(it.process.lines())])
        self._await_stable(INPUT)
        originals = self._read_all(INPUT)
        ends = {index: records[-1][0] + 1 for index, records in enumerate(originals)}
        self._await(
            "the copiers to reach the end",
            lambda: [it for it, end in ends.items() if self.admin.committed_offset(GROUP, source, it) < end],
        )
        for client in self._clients:
            client.process.close_stdin()
            client.process.finish()
        self._clients = []
        self._await_stable(OUTPUT)
        copies = self._read_all(OUTPUT)
        self.history.catch_up()
        self._note(f"lines by type: {dict(self.history.counts)}")
        assert self.history.verdict().startswith("PASS"), "the history has violations"
        # The checker cannot know that the copiers have finished.
        for index, wanted in enumerate(originals):
            copied = [value.partition("<")[2] for _, value in copies[index]]
            assert copied == [value for _, value in wanted], f"{copy.name}-{index} is no exact copy"
        self.admin.assert_replicas_agree(INPUT, OUTPUT)

    def _note(self, text: str) -> None:
        self.history.write("note", note=text)
        print(time.strftime("%H:%M:%S"), text, flush=True)

    def _await(self, what: str, laggards: Callable[[], Sequence[object]]) -> None:
        needed = [*(it.process for it in self._clients), *(it.process for it in self.cluster.nodes)]
        try:
            wait_for(what, lambda: not laggards(), *needed, seconds=_RECOVERY_SECONDS)
        except AssertionError as failure:
            if all(it.running for it in needed):
                failure.add_note(f"still waiting for {laggards()}")
            raise

    def _await_progress(self) -> None:
        """Until every writer succeeds again, and every reader gets beyond what each partition holds now."""
        history, programs = self.history, [it.host.name for it in self._clients]
        ends = {(it.name, at): self.admin.end_offset(it, at) for it in self.topics for at in range(PARTITIONS)}
        history.catch_up()
        before = Counter(history.successes)
        writers = [f"{program}-{role}" for program in programs for role in WRITING_ROLES]
        readers = {(f"{program}-reader", *place): end for program in programs for place, end in ends.items()}

        def laggards() -> list[object]:
            history.catch_up()
            idle = [it for it in writers if history.successes[it] == before[it]]
            return [*idle, *((it, end) for it, end in readers.items() if history.positions.get(it, -1) < end)]

        self._await("every client to get on", laggards)

    def _await_stable(self, name: str) -> None:
        topic = next(it for it in self.topics if it.name == name)
        self._await(
            f"the transactions in {name} to end",
            lambda: [it for it in range(PARTITIONS) if not self.admin.is_stable(topic, it)],
        )

    def _read_all(self, name: str) -> list[list[tuple[int, str]]]:
        """Adds both isolation levels to the history, and returns each partition's committed records."""
        topic, committed = next(it for it in self.topics if it.name == name), []
        for index in range(PARTITIONS):
            stable, high = (self.admin.end_offset(topic, index, committed=it) for it in (True, False))
            for isolation in ("read_uncommitted", "read_committed"):
                place = {"client": f"last-{isolation}", "topic": name, "partition": index}
                records = workload.read_all(self.cluster.address, name, index, isolation)
                self.history.write("seek", **place, offset=0)
                for offset, value in records:
                    self.history.write("read", **place, isolation=isolation, offset=offset, value=value)
                self.history.write("end", **place, isolation=isolation, last_stable_offset=stable, high_watermark=high)
            committed.append(records)
        return committed


@contextmanager
def series(directory: Path, layout: Layout, seed: int) -> Iterator[Series]:
    """A cluster under load. Any failure also shows what the checker makes of the history so far."""
    workload.commands()
    history = History(directory / "history.jsonl")
    with hosted_cluster(directory, layout) as cluster:
        try:
            with Processes(directory) as processes:
                yield Series(cluster, processes, history, seed)
        except Exception as failure:
            for node in cluster.crashed():
                history.write("crash", node=repr(node))
            failure.add_note(f"Seed {seed}, {history.path}. If it was cut short, `unseen` means nothing.")
            failure.add_note(history.verdict())
            # Pytest says why only at the end of a run, which may be an hour away.
            print(*traceback.format_exception_only(failure), flush=True)
            raise
