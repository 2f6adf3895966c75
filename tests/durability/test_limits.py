"""The broker keeps serving within small limits, beside clients that misbehave."""

import resource
import socket
import struct
from contextlib import ExitStack, suppress
from pathlib import Path

import pytest
from confluent_kafka import KafkaError, Producer
from confluent_kafka.admin import NewTopic

from harness.brokers import Klamm
from harness.observer import Observer, client_settings
from harness.process import PATIENCE_SECONDS, wait_for

pytestmark = pytest.mark.klamm_only

GIB = 1 << 30
API_VERSIONS = struct.pack(">ihhih", 10, 18, 0, 0, -1)


class Confined(Klamm):
    """Has at most 1 GiB of writable memory, touched or not, and 1,024 descriptors."""

    launcher = ("prlimit", f"--data={GIB}", "--nofile=1024")


@pytest.fixture
def broker(tmp_path):
    with Confined(tmp_path / "broker", {"klamm.request.receive.timeout.ms": "600000"}) as confined:
        yield confined


@pytest.fixture
def connect():
    """Opens raw connections, which last until the test ends."""
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
    with ExitStack() as stack:
        yield lambda broker: stack.enter_context(socket.create_connection(("127.0.0.1", broker.port), PATIENCE_SECONDS))


def framed(api, version, body):
    return struct.pack(">ihhih", 10 + len(body), api, version, 0, -1) + body


def peak_mib(broker):
    status = Path(f"/proc/{broker.process.pid}/status").read_text()
    return int(status.partition("VmHWM:")[2].split()[0]) // 1024


def commit(broker, topic, partitions, value):
    producer = Producer(client_settings(broker) | {"transactional.id": "normal", "transaction.timeout.ms": 600_000})
    producer.init_transactions(PATIENCE_SECONDS)
    producer.list_topics(topic, PATIENCE_SECONDS)
    producer.begin_transaction()
    for partition in partitions:
        producer.produce(topic, value, partition=partition)
    producer.commit_transaction(5 * PATIENCE_SECONDS)


def test_many_more_partitions_than_descriptors_are_served(broker, observer, full):
    count = 10_000 if full else 1_200
    observer.create_topic("wide", count)
    commit(broker, "wide", range(count), "everywhere")
    observer.wait_until_stable("wide")
    print(f"{count} partitions: peak memory {peak_mib(broker)} MiB")
    broker.restart()
    assert [record.partition for record in Observer(broker).read("wide")] == list(range(count))


def test_a_normal_client_is_served_beside_hostile_ones(broker, observer, connect):
    observer.create_topic("orders", 1)
    large = "x" * 900_000
    commit(broker, "orders", [0], large)

    for hostile in [struct.pack(">i", 2 * GIB - 1), framed(3, 1, struct.pack(">i", 2 * GIB - 1))]:
        connection = connect(broker)
        connection.sendall(hostile)
        assert connection.recv(1) == b""

    for _ in range(500):
        connection = connect(broker)
        connection.setblocking(False)
        # It sends for as long as the broker and the kernel take its bytes, up to half of what it announces.
        with suppress(BlockingIOError):
            connection.send(struct.pack(">i", 100 << 20))
            for _ in range(800):
                connection.send(bytes(64 << 10))

    topic = struct.pack(">ih", 1, 6) + b"orders" + struct.pack(">iiqi", 1, 0, 0, 1 << 20)
    connect(broker).sendall(framed(1, 4, struct.pack(">iiiib", -1, 0, 1, 1 << 20, 0) + topic) * 200)

    failures = []
    roomy = {"compression.type": "zstd", "message.max.bytes": 10**9, "on_delivery": lambda it, _: failures.append(it)}
    bomber = Producer(client_settings(broker) | roomy)
    bomber.produce("orders", bytes(200 << 20))
    bomber.flush(PATIENCE_SECONDS)
    assert [failure.code() for failure in failures] == [KafkaError.MSG_SIZE_TOO_LARGE]

    commit(broker, "orders", [0], large)
    observer.wait_until_stable("orders")
    assert [record.value for record in observer.read("orders")] == [large, large]
    print(f"beside hostile clients: peak memory {peak_mib(broker)} MiB")


def test_connections_beyond_the_descriptors_are_turned_away(broker, observer, connect):
    observer.create_topic("orders", 1)
    crowd = [connect(broker) for _ in range(1100)]
    assert crowd[-1].recv(1) == b""
    assert "ulimit -n" in wait_for("a log line", lambda: broker.events("connection.refused"))[0]["message"]
    observer.create_topic("created-meanwhile", 400)
    for connection in crowd:
        connection.close()
    commit(broker, "created-meanwhile", range(400), "served")


def test_service_returns_when_descriptors_do(broker, observer):
    observer.create_topic("orders", 1)
    resource.prlimit(broker.process.pid, resource.RLIMIT_NOFILE, (3, 1024))
    observer.admin.create_topics([NewTopic("created-meanwhile", 2, 1)])["created-meanwhile"].result(PATIENCE_SECONDS)
    wait_for("a shortage", lambda: "Too many open files" in broker.process.stdout.read_text(), broker.process)
    resource.prlimit(broker.process.pid, resource.RLIMIT_NOFILE, (1024, 1024))
    commit(broker, "created-meanwhile", [0, 1], "served")
    assert not broker.events("partition.offline")


def test_five_thousand_connections_are_held(start_broker, connect):
    broker = start_broker({})
    connections = [connect(broker) for _ in range(5000)]
    for connection in connections:
        connection.sendall(API_VERSIONS)
    for connection in connections:
        assert connection.recv(10, socket.MSG_WAITALL)[4:] == bytes(6)
    print(f"5,000 connections: peak memory {peak_mib(broker)} MiB")
