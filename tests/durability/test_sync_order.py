"""strace shows that each step of a commit is on disk before the next is written."""

import re
import struct
from typing import NamedTuple

import pytest
from confluent_kafka import Producer

from harness import install
from harness.observer import Observer, client_settings
from harness.process import PATIENCE_SECONDS, wait_for

pytestmark = pytest.mark.klamm_only

PARTITIONS = ["orders-0", "orders-1", "orders-2"]
STATE = "__transaction_state-0"
JOURNAL = "journal"


class Call(NamedTuple):
    name: str
    log: str
    text: str
    began: int
    ended: int


def parse(trace):
    """The writes and syncs of the logs and the journal, with the lines of the trace on which each began and ended."""
    calls, unfinished = [], {}
    for number, line in enumerate(trace.splitlines()):
        thread, _, rest = line.partition(" ")
        if found := re.match(r" *(pwritev|fdatasync)2?\(\d+<.*?/(?:([^/]+)/\d+\.log|klamm\.(journal)\.\d)>", rest):
            unfinished[thread] = (found[1], found[2] or found[3], rest, number)
        if "unfinished" not in rest and thread in unfinished:
            calls.append(Call(*unfinished.pop(thread), number))
    return calls


def completions(broker):
    return sum(event["to"] == "CompleteCommit" for event in broker.events("txn.transition"))


def trace_a_commit(broker, processes, tmp_path):
    Observer(broker).create_topic("orders", len(PARTITIONS))
    producer = Producer(client_settings(broker) | {"transactional.id": "traced"})
    producer.init_transactions(PATIENCE_SECONDS)
    producer.list_topics("orders", PATIENCE_SECONDS)

    def commit():
        completed = completions(broker)
        producer.begin_transaction()
        for partition in range(len(PARTITIONS)):
            producer.produce("orders", b"value", partition=partition)
        producer.commit_transaction(PATIENCE_SECONDS)
        wait_for("Complete", lambda: completions(broker) > completed, broker.process)

    # A new log's first sync is always in place.
    commit()
    output = tmp_path / "trace"
    options = ["-fyx", "-s4096", "-e", "trace=pwritev,pwritev2,fdatasync", "-o", output, "-p", str(broker.process.pid)]
    strace = processes.start("strace", [install.program("strace"), *options])
    wait_for("strace to attach", lambda: "attached" in strace.stderr.read_text(), strace)
    commit()
    broker.kill()
    strace.finish()
    return parse(output.read_text())


@pytest.mark.parametrize("has_journal", [True, False])
def test_each_step_is_synced_before_the_next_is_written(start_broker, processes, tmp_path, has_journal):
    calls = trace_a_commit(start_broker({} if has_journal else {"klamm.journal.bytes": "0"}), processes, tmp_path)
    synced = {call.log for call in calls if call.name == "fdatasync"}
    assert synced == ({JOURNAL} if has_journal else {STATE, *PARTITIONS})
    writes = {log: [call for call in calls if call[:2] == ("pwritev", log)] for log in [STATE, *PARTITIONS]}
    first_ongoing, *_ = writes[STATE]
    prepare, complete = writes[STATE][-2:]

    def copy_in_journal(write):
        """Markers are alike in all partitions, so the entry's partition and size are matched too."""
        batch = "".join(re.findall(r'iov_base="([^"]*)"', write.text))
        entry = struct.pack(">ii", int(write.log.rpartition("-")[2]), batch.count("\\x"))
        # The coordinator's log may have two records in one entry.
        wanted = batch if write.log == STATE else "".join(f"\\x{byte:02x}" for byte in entry) + batch
        return next(call for call in calls if call[:2] == ("pwritev", JOURNAL) and wanted in call.text)

    def assert_durable_before(write, later):
        write = copy_in_journal(write) if has_journal else write
        syncs = [call for call in calls if call[:2] == ("fdatasync", write.log)]
        assert any(write.ended < sync.began and sync.ended < later.began for sync in syncs), (write, later)

    for partition in PARTITIONS:
        data, marker = writes[partition]
        assert_durable_before(first_ongoing, data)
        assert_durable_before(data, prepare)
        assert_durable_before(prepare, marker)
        assert_durable_before(marker, complete)


def test_process_mode_never_waits_for_the_disk(start_broker, processes, tmp_path):
    calls = trace_a_commit(start_broker({"klamm.durability": "process"}), processes, tmp_path)
    assert {call.name for call in calls} == {"pwritev"}
