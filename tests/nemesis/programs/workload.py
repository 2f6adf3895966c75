"""The roles of `nemesis/workload.py` on confluent-kafka, which speaks transaction protocol V1."""

import itertools
import json
import os
import sys
import threading
import time
import traceback
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from random import Random
from typing import Any

from confluent_kafka import Consumer, KafkaError, KafkaException, Message, Producer, TopicPartition

BOOTSTRAP, HISTORY, SEED, GROUP_PROTOCOL = sys.argv[1:]
PARTITIONS = 3
COMMON = {
    "bootstrap.servers": BOOTSTRAP,
    "reconnect.backoff.max.ms": 500,
    "retry.backoff.max.ms": 300,
    "socket.connection.setup.timeout.ms": 2000,
    "socket.timeout.ms": 3000,
    "topic.metadata.refresh.interval.ms": 2000,
}

history = os.open(HISTORY, os.O_WRONLY | os.O_APPEND)
history_lock = threading.Lock()
writers_must_end = threading.Event()


def log(type: str, **fields: object) -> None:
    line = json.dumps({"type": type, "time": round(time.time(), 3)} | fields) + "\n"
    with history_lock:
        os.write(history, line.encode())


def log_read(client: str, message: Message, transaction: str | None = None) -> None:
    place = {"topic": message.topic(), "partition": message.partition(), "offset": message.offset()}
    log("read", client=client, **place, value=text_of(message), transaction=transaction)


def text_of(message: Message) -> str:
    return (message.value() or b"").decode()


def log_delivery(error: KafkaError | None, message: Message) -> None:
    # Any error may have followed an attempt that was kept.
    if error is None:
        log("ack", value=text_of(message), offset=message.offset())


def retry(call: Callable[[], object]) -> None:
    while True:
        try:
            call()
        except KafkaException as failure:
            if not failure.args[0].retriable():
                raise
        else:
            return


class Writer:
    def __init__(self, name: str, settings: dict[str, Any]) -> None:
        self.name = name
        self.producer = Producer(COMMON | {"enable.idempotence": True, "request.timeout.ms": 2500} | settings)
        self._numbers = itertools.count()

    def new_name(self) -> str:
        return f"{self.name}.{next(self._numbers)}"

    def send(self, topic: str, partition: int, transaction: str | None = None, source: str | None = None) -> None:
        value = self.new_name() + (f"<{source}" if source else "")
        place = {"topic": topic, "partition": partition}
        log("send", client=self.name, **place, value=value, transaction=transaction, copy_of=source)
        self.producer.produce(topic, value.encode(), partition=partition, on_delivery=log_delivery)

    def end(self, transaction: str, *, commit: bool) -> None:
        """It flushes first, so that the `commit` line comes as late as it can, and an abort has something to hide."""
        self.producer.flush()
        if commit:
            log("commit", transaction=transaction)
        retry(self.producer.commit_transaction if commit else self.producer.abort_transaction)
        log("committed" if commit else "aborted", transaction=transaction)


def transactional(name: str, timeout_ms: int) -> Writer:
    writer = Writer(name, {"transactional.id": name.partition(".")[0], "transaction.timeout.ms": timeout_ms})
    retry(lambda: writer.producer.init_transactions(10))
    return writer


def turns(random: Random) -> Iterator[None]:
    while not writers_must_end.wait(random.uniform(0, 0.2)):
        yield


def write(name: str, random: Random) -> None:
    # One writer's transactions time out in a long fault, and the other's outlast it.
    writer = transactional(name, 4000 if "writer0" in name else 20000)
    for _ in turns(random):
        transaction = writer.new_name()
        writer.producer.begin_transaction()
        for _ in range(random.randint(1, 4)):
            writer.send("input", random.randrange(PARTITIONS), transaction)
            if random.random() < 0.3:
                writer.producer.flush()
        if random.random() < 0.02 and not writers_must_end.is_set():
            writer.producer.flush()
            return
        writer.end(transaction, commit=random.random() < 0.85)


def write_plain(name: str, random: Random) -> None:
    # A record that timed out would raise the epoch, and librdkafka then makes no promise about those in flight.
    writer = Writer(name, {"message.timeout.ms": 0})
    for _ in turns(random):
        writer.send("input", random.randrange(PARTITIONS))
        # With several batches in flight as the leader moves, librdkafka may raise its epoch and send them all again.
        writer.producer.flush()


def consumer_with(settings: dict[str, Any]) -> Consumer:
    own = {"isolation.level": "read_committed", "enable.auto.commit": False, "fetch.error.backoff.ms": 100}
    return Consumer(COMMON | own | settings)


def poll(consumer: Consumer, seconds: float) -> Message | None:
    message = consumer.poll(seconds)
    if message is not None and message.error():
        raise KafkaException(message.error())
    return message


def copy(name: str, random: Random) -> None:
    writer = transactional(name, 10000)
    classic = {"session.timeout.ms": 6000, "heartbeat.interval.ms": 500} if GROUP_PROTOCOL == "classic" else {}
    group = {"group.id": "copiers", "group.protocol": GROUP_PROTOCOL, "auto.offset.reset": "earliest"}
    consumer = consumer_with(group | classic)
    batch: list[Message] = []

    def rebalance(_: Consumer, moved: list[TopicPartition]) -> None:
        indexes = {it.partition for it in moved}
        batch[:] = [it for it in batch if it.partition() not in indexes]
        for index in indexes:
            log("seek", client=name, topic="input", partition=index)

    try:
        consumer.subscribe(["input"], on_assign=rebalance, on_revoke=rebalance, on_lost=rebalance)
        while True:
            transaction = writer.new_name()
            while len(batch) < 200 and (message := poll(consumer, 0 if batch else 1)) is not None:
                log_read(name, message, transaction)
                batch.append(message)
            if batch:
                copy_batch(writer, consumer, transaction, batch, commit=random.random() < 0.9)
                batch.clear()
    finally:
        consumer.close()


def copy_batch(writer: Writer, consumer: Consumer, transaction: str, batch: list[Message], *, commit: bool) -> None:
    group = consumer.consumer_group_metadata()
    writer.producer.begin_transaction()
    offsets: dict[int, list[int]] = {}
    for message in batch:
        partition = message.partition() or 0
        offsets.setdefault(partition, []).append(message.offset() or 0)
        writer.send("output", partition, transaction, text_of(message))
    positions = [TopicPartition("input", partition, read[-1] + 1) for partition, read in offsets.items()]
    # librdkafka can hang here, whatever its timeout, once the group's coordinator has dropped out of the metadata:
    # https://github.com/confluentinc/librdkafka/issues/5511
    ThreadPoolExecutor().submit(retry, lambda: writer.producer.send_offsets_to_transaction(positions, group)).result(8)
    writer.end(transaction, commit=commit)
    for partition, read in offsets.items() if not commit else ():
        consumer.seek(TopicPartition("input", partition, read[0]))
        log("seek", client=writer.name, topic="input", partition=partition, offset=read[0])


def read(name: str, _: Random) -> None:
    consumer = consumer_with({"group.id": "unused", "auto.offset.reset": "error"})
    places = list(itertools.product(["input", "output"], range(PARTITIONS)))
    for topic, partition in places:
        log("seek", client=name, topic=topic, partition=partition, offset=0)
    consumer.assign([TopicPartition(topic, partition, 0) for topic, partition in places])
    while True:
        # An error never restarts it: a reader that cannot go on is what the test looks for.
        try:
            if (message := poll(consumer, 1)) is not None:
                log_read(name, message)
        except KafkaException as failure:
            log("note", note=f"{name}: {failure}")


def start(role: str, play: Callable[[str, Random], None]) -> threading.Thread:
    """After an error, the role goes on with new clients under a new name."""

    def keep_playing() -> None:
        random = Random(f"{SEED} {role}")
        for number in itertools.count():
            try:
                play(f"python-{role}.{number}", random)
            except (KafkaException, TimeoutError) as failure:
                log("note", note=f"python-{role}.{number}: {failure!r}")
            except Exception:
                traceback.print_exc()
                os._exit(1)
            if writers_must_end.wait(0.05) and play != copy:
                return

    thread = threading.Thread(target=keep_playing)
    thread.start()
    return thread


def main() -> None:
    writers = [start("writer0", write), start("writer1", write), start("plain", write_plain)]
    start("copier", copy)
    start("reader", read)
    if sys.stdin.readline():
        writers_must_end.set()
        for thread in writers:
            thread.join()
        print("the writers have ended", flush=True)
        sys.stdin.read()
    with history_lock:
        os._exit(0)


if __name__ == "__main__":
    main()
