"""`klamm txn`, `klamm why` and `klamm fault`, against confluent-kafka."""

import contextlib
import json

import pytest
from confluent_kafka import Consumer, KafkaException, TopicPartition

from harness.observer import client_settings
from harness.process import wait_for
from page.lab import begin

pytestmark = pytest.mark.klamm_only


def labels(lab, transactional_id, *kinds):
    return [step["label"] for step in lab.json("txn", "show", transactional_id)["timeline"] if step["kind"] in kinds]


def commit_once(lab):
    producer = lab.producer("checkout")
    begin(producer, "orders", [0])
    producer.commit_transaction()
    lab.await_state("checkout", "CompleteCommit")


def test_the_timeline_tells_a_commit_and_outlives_a_restart(lab):
    commit_once(lab)
    changes = ["Empty → Ongoing", "Ongoing → PrepareCommit", "PrepareCommit → CompleteCommit"]
    assert labels(lab, "checkout", "transition")[1:] == changes
    assert labels(lab, "checkout", "request")[-2:] == ["Produce", "EndTxn COMMIT"]
    assert labels(lab, "checkout", "marker") == ["COMMIT marker at 1"]
    timeline = lab.json("txn", "show", "checkout")["timeline"]
    assert all(step["duration_ms"] is not None for step in timeline if step["kind"] in {"reply", "marker"})
    assert "coordinator → orders-0" in lab.text("txn", "show", "checkout")
    diagram = lab.text("txn", "show", "checkout", "--mermaid").splitlines()
    assert {"sequenceDiagram", "    participant L2 as orders-0", "    L1->>L2: WriteTxnMarkers COMMIT"} <= set(diagram)

    lab.broker.restart()
    assert labels(lab, "checkout", "replayed") == ["Empty", *changes]


def test_follow_prints_what_happens_next(lab, processes):
    producer = lab.producer("checkout")
    following = processes.start("follow", lab.command("txn", "show", "checkout", "--follow", "--json"))
    wait_for("the history", lambda: list(following.lines()), following)
    begin(producer, "orders", [0])
    producer.abort_transaction()
    wait_for("the end", lambda: any("CompleteAbort" in line for line in following.lines()), following)
    assert [json.loads(line) for line in following.lines()] == lab.json("txn", "show", "checkout")["timeline"]


def test_each_change_of_epoch_has_its_cause_and_client(lab):
    begin(lab.producer("checkout"), "orders", [0])
    successor = lab.producer("checkout", timeout_ms=1000)
    successor.begin_transaction()
    successor.produce("orders", "x", partition=0)
    wait_for("the timeout", lambda: len(lab.json("txn", "show", "checkout")["epochs"]) >= 4)
    epochs = lab.json("txn", "show", "checkout")["epochs"][:4]
    assert [(it["producer_epoch"], it["cause"].split(":")[0], (it["client"] or "")[:4]) for it in epochs] == [
        (0, "InitProducerId", "shop"),
        (1, "fenced", "shop"),
        (2, "InitProducerId", "shop"),
        (3, "timeout", ""),
    ]


def test_abort_ends_a_leftover_transaction_and_fences_its_producer(lab):
    assert 'no transactional id "checkout"' in lab.refusal("txn", "abort", "checkout")
    producer = lab.producer("checkout")
    begin(producer, "orders", [0, 2])
    [listed] = lab.json("txn", "list", "--state", "ongoing")
    assert listed["partitions"] == ["orders-0", "orders-2"]
    assert 0 < listed["time_left_ms"] <= 600_000
    assert "It times out in" in lab.text("why", "orders")

    lab.text("txn", "abort", "checkout")
    lab.await_state("checkout", "CompleteAbort")
    assert "No transaction holds orders back" in lab.text("why", "orders")
    assert lab.broker.events("txn.transition")[-2]["cause"] == "operator"
    assert "no transaction is open" in lab.refusal("txn", "abort", "checkout")
    with pytest.raises(KafkaException):
        producer.commit_transaction()
    assert lab.observer.read("orders") == []


def test_a_decided_commit_cannot_be_aborted(lab):
    lab.text("fault", "add", "after-prepare", "pause")
    producer = lab.producer("checkout")
    begin(producer, "orders", [0])
    producer.commit_transaction()
    assert "outcome is decided" in lab.refusal("txn", "abort", "checkout")
    lab.text("fault", "clear")
    lab.await_state("checkout", "CompleteCommit")


def test_why_splits_lag_and_finds_pending_offsets(lab):
    first, second = lab.producer("first"), lab.producer("second")
    for count, end in [(4, first.commit_transaction), (5, first.abort_transaction)]:
        begin(first, "orders", [0] * count + [1])
        end()
    lab.await_state("first", "CompleteAbort")
    begin(second, "orders", [0] * 6)
    consumer = Consumer(client_settings(lab.broker) | {"group.id": "billing"})
    consumer.commit(offsets=[TopicPartition("orders", 0, 1), TopicPartition("orders", 1, 1)], asynchronous=False)
    second.send_offsets_to_transaction([TopicPartition("orders", 0, 4)], consumer.consumer_group_metadata())

    why = lab.json("why", "orders", "--group", "billing")["partitions"][0]
    parts = {"total": 16, "readable": 3, "markers": 2, "aborted": 5, "held_back": 6, "removed": 0, "uncounted": 0}
    assert why["lag"] == parts
    for field, offset in [("held_by", 11), ("pending_offsets", 4)]:
        assert [(it["offset"], it["transaction"]["transactional_id"]) for it in why[field]] == [(offset, "second")]
    text = lab.text("why", "orders", "--group", "billing")
    assert "offset 4 is pending in second" in text
    assert "billing has read all of orders-1" in text
    assert "nobody has committed no offset" in lab.text("why", "orders", "--group", "nobody")
    assert 'no topic "missing"' in lab.refusal("why", "missing")
    consumer.close()


def test_a_crash_rule_kills_the_broker_after_logging(lab):
    producer = lab.producer("checkout")
    begin(producer, "orders", [0, 1, 2])
    lab.text("fault", "add", "after-prepare", "pause")
    producer.commit_transaction()
    lab.text("fault", "add", "after-marker", "crash", "--skip", "1")
    lab.text("fault", "wait", "1")
    with contextlib.suppress(ConnectionError):
        lab.http("/api/faults/release", method="POST")
    lab.await_crash()
    assert [(it["action"], it.get("partition")) for it in lab.broker.events("fault.fired")] == [
        ("pause", None),
        ("crash", 1),
    ]
    assert "cannot reach a broker" in lab.refusal("txn", "list")
    lab.broker.start()
    lab.await_state("checkout", "CompleteCommit")
    assert len(lab.observer.read("orders")) == 3


def test_a_lost_reply_makes_a_duplicate_that_is_recognised(lab):
    lab.text("fault", "add", "after-request", "disconnect", "--api", "Produce")
    commit_once(lab)
    assert "Produce reply lost" in labels(lab, "checkout", "reply")
    assert labels(lab, "checkout", "duplicate") == ["duplicate"]
    assert len(lab.observer.read("orders")) == 1
    assert [(it["fired"], it["left"]) for it in lab.json("fault", "list")] == [(1, 0)]


def test_fault_commands_name_what_is_wrong(lab):
    assert "no rule to wait for" in lab.refusal("fault", "wait")
    assert "inside the coordinator" in lab.refusal("fault", "add", "after-marker", "disconnect")
    lab.text("fault", "add", "after-marker", "delay", "--ms", "5")
    assert "did not fire within 50ms" in lab.refusal("fault", "wait", "--timeout", "50ms")
    assert "never fire 2 times" in lab.refusal("fault", "wait", "--times", "2")
    assert "no rule 7" in lab.refusal("fault", "release", "7")


def test_faults_are_refused_unless_enabled(start_lab):
    lab = start_lab({"klamm.faults.enable": "false"})
    assert "klamm.faults.enable=true" in lab.refusal("fault", "add", "before-request", "crash")


def test_ids_never_reach_the_terminal_as_escapes(lab):
    hostile = "a\x1b[2J\x9b\n\u202e/../b"
    begin(lab.producer(hostile), "orders", [0])
    for words in [("txn", "list"), ("txn", "show", hostile), ("why", "orders"), ("txn", "list", "--json")]:
        text = lab.text(*words)
        assert "a\\u001b[2J\\u009b" in text
        assert not set(text) & set("\x1b\x9b\u202e")
    assert lab.json("txn", "list")[0]["transactional_id"] == hostile
