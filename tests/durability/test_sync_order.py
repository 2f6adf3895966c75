"""strace shows that each step of a commit is on disk before the next is written."""

import re
from typing import NamedTuple

import pytest
from confluent_kafka import Producer

from harness import install
from harness.observer import Observer, client_settings
from harness.process import PATIENCE_SECONDS, wait_for

pytestmark = pytest.mark.klamm_only

PARTITIONS = ["orders-0", "orders-1", "orders-2"]
STATE = "__transaction_state-0"


class Call(NamedTuple):
    name: str
    log: str
    began: int
    ended: int


def parse(trace):
    """The writes and syncs of `.log` files, with the lines of the trace on which each began and ended."""
    calls, unfinished = [], {}
    for number, line in enumerate(trace.splitlines()):
        thread, _, rest = line.partition(" ")
        if found := re.match(r" *(pwritev|fdatasync)2?\(\d+<.*/([^/]+)/\d+\.log>", rest):
            unfinished[thread] = (*found.groups(), number)
        if "unfinished" not in rest and thread in unfinished:
            calls.append(Call(*unfinished.pop(thread), number))
    return calls


def trace_a_commit(broker, processes, tmp_path):
    Observer(broker).create_topic("orders", len(PARTITIONS))
    producer = Producer(client_settings(broker) | {"transactional.id": "traced"})
    producer.init_transactions(PATIENCE_SECONDS)
    producer.list_topics("orders", PATIENCE_SECONDS)

    output = tmp_path / "trace"
    options = ["-f", "-y", "-e", "trace=pwritev,pwritev2,fdatasync", "-o", output, "-p", str(broker.process.pid)]
    strace = processes.start("strace", [install.program("strace"), *options])
    wait_for("strace to attach", lambda: "attached" in strace.stderr.read_text(), strace)
    producer.begin_transaction()
    for partition in range(len(PARTITIONS)):
        producer.produce("orders", b"value", partition=partition)
    producer.commit_transaction(PATIENCE_SECONDS)
    wait_for("Complete", lambda: broker.events("txn.transition")[-1]["to"] == "CompleteCommit", broker.process)
    broker.kill()
    strace.finish()
    return parse(output.read_text())


def test_each_step_is_synced_before_the_next_is_written(start_broker, processes, tmp_path):
    calls = trace_a_commit(start_broker({}), processes, tmp_path)
    writes = {log: [call for call in calls if call[:2] == ("pwritev", log)] for log in [STATE, *PARTITIONS]}
    first_ongoing, *_ = writes[STATE]
    prepare, complete = writes[STATE][-2:]

    def assert_durable_before(write, later):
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
