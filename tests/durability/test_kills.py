"""The real broker is killed at random moments while real clients run transactions over many partitions."""

import itertools
import random
import threading
import time
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor

import pytest
from confluent_kafka import KafkaException, Producer

from harness.observer import Observer, client_settings
from harness.process import PATIENCE_SECONDS, wait_for

PARTITIONS = 4
WRITERS = 3
# Large enough for segments to roll during a run.
PADDING = "." * 700
MODES = {
    "sync": {"klamm.durability": "sync"},
    "process": {"klamm.durability": "process"},
    "directory threads": {"klamm.directory.threads.enable": "true"},
}


class Writer:
    """Runs numbered transactions, and notes what it was told of each."""

    def __init__(self, broker, topics, name):
        self.broker, self.topics, self.name = broker, topics, name
        self.places = {}
        self.outcomes = {}
        self.random = random.Random(name)

    def run(self, enough):
        numbers = itertools.count()
        while not enough.is_set():
            producer = self.connect()
            try:
                producer.init_transactions(PATIENCE_SECONDS)
                for topic in self.topics:
                    producer.list_topics(topic, PATIENCE_SECONDS)
                while not enough.is_set():
                    self.transact(producer, next(numbers))
            except KafkaException:
                # As an application would, it starts afresh, and the outcome stays unknown to it.
                continue
        self.connect().init_transactions(PATIENCE_SECONDS)

    def connect(self):
        quick = {"linger.ms": 0, "retry.backoff.ms": 10, "reconnect.backoff.ms": 10, "reconnect.backoff.max.ms": 50}
        identity = {"transactional.id": self.name, "transaction.timeout.ms": 120_000, "log_level": 0}
        return Producer(client_settings(self.broker) | quick | identity)

    def transact(self, producer, number):
        everywhere = list(itertools.product(self.topics, range(PARTITIONS)))
        self.places[number] = set(self.random.sample(everywhere, self.random.randint(2, len(everywhere))))
        producer.begin_transaction()
        for topic, partition in self.places[number]:
            producer.produce(topic, key=f"{self.name} {number}", value=PADDING, partition=partition)
        if self.random.random() < 0.75:
            producer.commit_transaction(PATIENCE_SECONDS)
            self.outcomes[number] = "committed"
        else:
            self.outcomes[number] = "aborted"
            producer.flush(PATIENCE_SECONDS)
            producer.abort_transaction(PATIENCE_SECONDS)

    def check(self, seen):
        """`seen` has this writer's numbers in each partition, in the order in which they were read."""
        found = defaultdict(set)
        for place, numbers in seen.items():
            assert numbers == sorted(set(numbers)), f"{self.name} is doubled or reordered in {place}"
            for number in numbers:
                found[number].add(place)
        for number, places in self.places.items():
            allowed = {"committed": [places], "aborted": [set()], None: [places, set()]}[self.outcomes.get(number)]
            assert found[number] in allowed, f"transaction {number} of {self.name}: {self.outcomes.get(number)}"


@pytest.mark.klamm_only
@pytest.mark.parametrize("mode", MODES)
def test_kills_lose_and_tear_nothing(start_broker, mode, full):
    broker = start_broker(MODES[mode] | {"log.flush.offset.checkpoint.interval.ms": "100"})
    observer, topics = Observer(broker), ["orders", "payments"]
    for topic in topics:
        observer.create_topic(topic, PARTITIONS, {"segment.bytes": "1048576"})
    writers = [Writer(broker, topics, f"writer-{index}") for index in range(WRITERS)]
    enough, kills = threading.Event(), 200 if full else 5

    def ended():
        assert not any(task.done() for task in running), [task.exception() for task in running if task.done()]
        return sum(len(writer.outcomes) for writer in writers)

    with ThreadPoolExecutor(WRITERS) as pool:
        running = [pool.submit(writer.run, enough) for writer in writers]
        try:
            for _ in range(kills):
                goal = ended() + 2 * WRITERS
                wait_for("transactions to flow", lambda goal=goal: ended() >= goal, broker.process)
                time.sleep(random.uniform(0, 0.05))
                broker.kill_and_restart()
        finally:
            enough.set()
    for task in running:
        task.result()

    seen = defaultdict(lambda: defaultdict(list))
    for topic in topics:
        observer.wait_until_stable(topic)
        for record in observer.read(topic):
            name, number = record.key.split()
            seen[name][topic, record.partition].append(int(number))
    for writer in writers:
        writer.check(seen[writer.name])
    resumed = sum("resumed" in event["message"] for event in broker.events("txn.write_markers"))
    transactions = sum(len(writer.places) for writer in writers)
    print(f"{mode}: {kills} kills, {transactions} transactions, {resumed} finished by a restart")
    assert not broker.events("log.restored"), "the segments are whole after a kill"
