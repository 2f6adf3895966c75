"""kafka-transactions.sh lists, describes and ends transactions, and finds those that no coordinator will end."""

import socket
import struct

import pytest
from confluent_kafka import Producer
from kafka.record.default_records import DefaultRecordBatchBuilder

from harness.observer import Observer, client_settings
from harness.process import PATIENCE_SECONDS
from harness.segments import stored_batches
from tools.commands import Tools

STRAY_PRODUCER_ID = 424242


def open_transaction(broker, name, topic):
    producer = Producer(client_settings(broker) | {"transactional.id": name, "transaction.timeout.ms": 600_000})
    producer.init_transactions(PATIENCE_SECONDS)
    producer.begin_transaction()
    producer.produce(topic, key=name, value="open", partition=0)
    assert producer.flush(PATIENCE_SECONDS) == 0
    return producer


def write_behind_the_coordinators_back(broker, topic):
    """Sends, as Produce v3, a transactional batch that belongs to no transaction. No client library will."""
    builder = DefaultRecordBatchBuilder(2, 0, True, STRAY_PRODUCER_ID, 0, 0, batch_size=1024)
    builder.append(0, timestamp=None, key=b"stray", value=b"hanging", headers=[])
    batch = bytes(builder.build())

    def text(value):
        return struct.pack(">h", len(value)) + value.encode()

    header = struct.pack(">hhi", 0, 3, 1) + text("stray")
    body = text("stray") + struct.pack(">hii", -1, 60_000, 1) + text(topic) + struct.pack(">iii", 1, 0, len(batch))
    request = header + body + batch
    with socket.create_connection(("127.0.0.1", broker.port), PATIENCE_SECONDS) as connection:
        connection.sendall(struct.pack(">i", len(request)) + request)
        assert connection.recv(1), "the broker closed the connection"


@pytest.mark.full
def test_transactions_lists_describes_and_terminates(tools, broker, observer, name):
    observer.create_topic(name, 1)
    observer.write(name, [("plain", "before")])
    _producer = open_transaction(broker, name, name)
    *_, batch = stored_batches(broker, name, 0)
    identity = (str(batch.producer_id), str(batch.producer_epoch))

    listed = tools.table("transactions list", "TransactionalId", "Coordinator", "ProducerId", "TransactionState")
    assert (name, "1", identity[0], "Ongoing") in listed
    assert name not in tools.run("transactions list --duration-filter 3600000")
    columns = ("ProducerId", "ProducerEpoch", "TransactionState", "TransactionTimeoutMs", "TopicPartitions")
    described = tools.table(f"transactions describe --transactional-id {name}", *columns)
    assert described == [(*identity, "Ongoing", "600000", f"{name}-0")]
    columns = ("ProducerId", "ProducerEpoch", "CurrentTransactionStartOffset")
    assert (*identity, "1") in tools.table(f"transactions describe-producers --topic {name} --partition 0", *columns)

    tools.run(f"transactions forceTerminateTransaction --transactionalId {name}")
    observer.wait_until_stable(name)
    assert [record.value for record in observer.read(name)] == ["before"]


def test_transactions_finds_and_aborts_a_hanging_transaction(start_broker, processes):
    broker = start_broker({"transaction.partition.verification.enable": "false"})
    tools, observer = Tools(broker, processes), Observer(broker)
    observer.create_topic("orders", 1)
    observer.write("orders", [("plain", "before")])
    write_behind_the_coordinators_back(broker, "orders")
    healthy = open_transaction(broker, "healthy", "orders")
    assert observer.end_offsets("orders", committed=True) == {0: 1}

    find = "transactions find-hanging --broker-id 1 --max-transaction-timeout 0"
    hanging = tools.table(find, "Topic", "Partition", "ProducerId", "StartOffset")
    assert hanging == [("orders", "0", str(STRAY_PRODUCER_ID), "1")]

    tools.run("transactions abort --topic orders --partition 0 --start-offset 1")
    healthy.commit_transaction(PATIENCE_SECONDS)
    observer.wait_until_stable("orders")
    assert [record.value for record in observer.read("orders")] == ["before", "open"]
