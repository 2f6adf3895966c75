"""`klamm topic`, `group`, `produce`, `consume` and `shell` beside another client, and on Apache Kafka."""

import json
import os
import pty
import select
import subprocess

import pytest
from confluent_kafka import Consumer, Producer

from harness.process import PATIENCE_SECONDS, wait_for

pytestmark = [pytest.mark.klamm_only, pytest.mark.xdist_group("commands")]

CODECS = ["gzip", "snappy", "lz4", "zstd"]


@pytest.fixture(params=["klamm", "kafka"])
def broker(request, start_broker):
    return request.getfixturevalue("kafka") if request.param == "kafka" else start_broker({})


def command(broker, line):
    return [os.environ["KLAMM_BIN"], *line.split(), "--bootstrap", broker.address]


def klamm(broker, line, text=""):
    done = subprocess.run(command(broker, line), input=text, capture_output=True, text=True, timeout=PATIENCE_SECONDS)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def test_keys_and_codecs_agree_with_librdkafka(broker, name):
    keys = ["k" * length + "é" * (length % 3) for length in range(1, 40)]
    klamm(broker, f"topic create {name} --partitions 7")
    for codec in CODECS:
        klamm(broker, f"produce {name} -K : -z {codec} -H by=klamm", "".join(f"{key}:{codec * 99}\n" for key in keys))
        settings = {"bootstrap.servers": broker.address, "partitioner": "murmur2", "compression.type": codec}
        producer = Producer(settings)
        for key in keys:
            producer.produce(name, codec * 99, key, headers={"by": "other"})
        assert producer.flush(PATIENCE_SECONDS) == 0

    records = [json.loads(line) for line in klamm(broker, f"consume {name} --until-end --json").splitlines()]
    ours, theirs = (
        sorted((it["key"], it["partition"], it["value"]) for it in records if it["headers"][0]["value"] == sender)
        for sender in ("klamm", "other")
    )
    assert ours == theirs
    assert len(ours) == len(keys) * len(CODECS)


@pytest.mark.parametrize("protocol", ["v1", "v2"])
def test_transactions_and_the_shell(broker, name, protocol):
    klamm(broker, f"topic create {name} --partitions 2")
    produce = f"produce {name} --round-robin --transactional-id {name} --protocol {protocol}"
    klamm(broker, produce, "a\nb\n")
    klamm(broker, f"{produce} --abort", "x\n")
    assert sorted(klamm(broker, f"consume {name} --until-end").split()) == ["a", "b"]

    steps = [f"init p {name} --protocol {protocol}", f"consumer c {name} --group {name}", "poll c", "begin p"]
    steps += [f"send p {name}-1 c", "offsets p c", "commit p", "begin p", f"send p {name}-1 y", "fence p", "commit p"]
    told = klamm(broker, "shell", "\n".join(steps))
    for piece in (f"held by {name}", "is CompleteCommit", f"stands in {name}-0 at 4, {name}-1 at 2", "was refused"):
        assert piece in told
    assert klamm(broker, f"consume {name} --until-end --group {name}") == "c\n"


@pytest.mark.parametrize("assignor", ["range", "cooperative-sticky"])
def test_a_group_is_shared_with_librdkafka(broker, processes, name, assignor):
    klamm(broker, f"topic create {name} --partitions 2")
    klamm(broker, f"produce {name} --round-robin", "a\nb\n")
    ours = processes.start("consume", command(broker, f"consume {name} --group {name}"))
    wait_for("the first records", lambda: len(list(ours.lines())) == 2, ours)

    settings = {"bootstrap.servers": broker.address, "group.id": name, "partition.assignment.strategy": assignor}
    theirs = Consumer(settings)
    theirs.subscribe([name])
    wait_for("a partition for the other member", lambda: theirs.poll(0.05) or theirs.assignment(), ours)
    klamm(broker, f"produce {name} --round-robin", "c\nd\n")
    record = wait_for("its record", lambda: [it.value().decode() for it in theirs.consume(1, 0.05)], ours)
    wait_for("our record", lambda: len(list(ours.lines())) == 3, ours)
    assert sorted([*ours.lines(), *record]) == ["a", "b", "c", "d"]
    assert json.loads(klamm(broker, f"group describe {name} --json"))["assignor"] == assignor
    ours.stop()
    theirs.close()


def test_a_group_of_the_newer_protocol_is_described(broker, name):
    klamm(broker, f"topic create {name} --partitions 2")
    consumer = Consumer({"bootstrap.servers": broker.address, "group.id": name, "group.protocol": "consumer"})
    consumer.subscribe([name])
    wait_for("its partitions", lambda: consumer.poll(0.05) or consumer.assignment())

    group = json.loads(klamm(broker, f"group describe {name} --json"))
    assert [it["member_id"] for it in group["partitions"]] == [group["members"][0]["member_id"]] * 2
    listed = json.loads(klamm(broker, "group list --json"))
    assert [it["type"].lower() for it in listed if it["group"] == name] == ["consumer"]
    consumer.close()


def test_the_shell_completes_and_remembers_on_a_terminal(tmp_path):
    def converse(*turns):
        """Each turn is what to type at the prompt, and the answer to wait for."""
        screen, terminal = pty.openpty()
        environment = {"HOME": str(tmp_path), "TERM": "xterm"}
        arguments = [os.environ["KLAMM_BIN"], "shell", "--topic", "orders"]
        shell = subprocess.Popen(arguments, stdin=terminal, stdout=terminal, stderr=terminal, env=environment)
        try:
            for keys, answer in [("", "throwaway"), *turns]:
                os.write(screen, keys.encode())
                shown = b""
                while b"klamm> " not in shown.partition(answer.encode())[2]:
                    assert select.select([screen], [], [], PATIENCE_SECONDS)[0], shown
                    shown += os.read(screen, 4096)
            os.write(screen, b"\x04")
            assert shell.wait(PATIENCE_SECONDS) == 0
        finally:
            shell.kill()
            os.close(screen)
            os.close(terminal)

    converse(("in\tshop\r", "shop holds"), ("be\t\t\r", "shop has begun"), ("sen\t\to\tx\r", "orders-0 at offset 0"))
    converse(("\x1b[A\r", 'there is no producer "shop"'))
