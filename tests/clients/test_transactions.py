"""confluent-kafka commits and aborts over two topics of three partitions. No consumer group is involved."""

import itertools
from concurrent.futures import ThreadPoolExecutor

import pytest
from confluent_kafka import KafkaError, KafkaException, Producer

from harness.observer import client_settings
from harness.process import PATIENCE_SECONDS, wait_for

PARTITIONS = range(3)


class Ledger:
    """Runs transactions that write to all six partitions, and remembers what each kind of reader must see."""

    def __init__(self, broker, observer, name):
        self.broker, self.observer, self.name = broker, observer, name
        self.topics = [f"{name}-orders", f"{name}-payments"]
        self.written, self.committed = [], []
        for topic in self.topics:
            observer.create_topic(topic, len(PARTITIONS))

    def producer(self, suffix="", timeout_ms=120_000):
        identity = {"transactional.id": self.name + suffix, "transaction.timeout.ms": timeout_ms}
        producer = Producer(client_settings(self.broker) | identity)
        producer.init_transactions(PATIENCE_SECONDS)
        for topic in self.topics:
            producer.list_topics(topic, PATIENCE_SECONDS)
        return producer

    def begin(self, producer, label):
        producer.begin_transaction()
        self.send(producer, label)
        assert producer.flush(PATIENCE_SECONDS) == 0
        self.written.append(label)

    def send(self, producer, label):
        for topic, partition, part in itertools.product(self.topics, PARTITIONS, "ab"):
            producer.produce(topic, key=part, value=label, partition=partition)

    def end(self, producer, label, *, commit):
        if commit:
            producer.commit_transaction(PATIENCE_SECONDS)
            self.committed.append(label)
        else:
            producer.abort_transaction(PATIENCE_SECONDS)

    def run(self, producer, label, *, commit):
        self.begin(producer, label)
        self.end(producer, label, commit=commit)

    def assert_reader_sees(self, isolation, labels):
        expected = list(itertools.product(PARTITIONS, labels, "ab"))
        for topic in self.topics:
            assert [(r.partition, r.value, r.key) for r in self.observer.read(topic, isolation)] == expected

    def check(self):
        for topic in self.topics:
            self.observer.wait_until_stable(topic)
        self.assert_reader_sees("read_committed", [label for label in self.written if label in self.committed])
        self.assert_reader_sees("read_uncommitted", self.written)

    def assert_fenced(self, producer):
        self.send(producer, "zombie")
        with pytest.raises(KafkaException) as refusal:
            producer.commit_transaction(PATIENCE_SECONDS)
        assert refusal.value.args[0].code() == KafkaError._FENCED


@pytest.fixture
def ledger(broker, observer, name):
    return Ledger(broker, observer, name)


def test_readers_see_commits_and_aborts_by_isolation_level(ledger):
    producer = ledger.producer()
    for number, commit in enumerate([True, False, False, True, True, False]):
        ledger.run(producer, f"transaction-{number}", commit=commit)
    ledger.check()


@pytest.mark.parametrize("commit", [True, False], ids=["commit", "abort"])
def test_an_open_transaction_hides_later_commits_until_it_ends(ledger, commit):
    slow, fast = ledger.producer("-slow"), ledger.producer("-fast")
    ledger.run(fast, "before", commit=True)
    ledger.check()
    ledger.begin(slow, "open")
    ledger.run(fast, "after", commit=True)
    ledger.assert_reader_sees("read_committed", ["before"])
    ledger.assert_reader_sees("read_uncommitted", ["before", "open", "after"])
    ledger.end(slow, "open", commit=commit)
    ledger.check()


@pytest.mark.parametrize("kill", [False, pytest.param(True, marks=pytest.mark.kills_broker)], ids=["live", "killed"])
def test_a_second_producer_fences_the_first(ledger, broker, kill):
    first = ledger.producer()
    ledger.run(first, "first", commit=True)
    ledger.begin(first, "left-open")
    if kill:
        broker.kill_and_restart()
    second = ledger.producer()
    if kill:
        broker.kill_and_restart()
    ledger.assert_fenced(first)
    ledger.run(second, "second", commit=True)
    ledger.check()


def test_an_abandoned_transaction_times_out(ledger):
    ledger.begin(ledger.producer(timeout_ms=10_000), "abandoned")
    ledger.check()


@pytest.mark.kills_broker
@pytest.mark.parametrize("commit", [True, False], ids=["commit", "abort"])
def test_an_open_transaction_outlives_the_broker(ledger, broker, commit):
    producer = ledger.producer()
    ledger.run(producer, "committed", commit=True)
    ledger.run(producer, "aborted", commit=False)
    ledger.begin(producer, "open")
    broker.kill_and_restart()
    ledger.assert_reader_sees("read_committed", ["committed"])
    ledger.assert_reader_sees("read_uncommitted", ledger.written)
    ledger.end(producer, "open", commit=commit)
    broker.kill_and_restart()
    ledger.check()


@pytest.mark.kills_broker
def test_transactions_stay_atomic_when_the_broker_is_killed_in_mid_run(ledger, broker, full):
    producer = ledger.producer()
    enough = False

    def transact():
        while not enough:
            number = len(ledger.written)
            ledger.run(producer, f"transaction-{number}", commit=number % 3 != 0)

    def let_it_run(transactions):
        goal = len(ledger.written) + transactions
        wait_for("more transactions", lambda: len(ledger.written) >= goal or running.done(), broker.process)

    with ThreadPoolExecutor() as pool:
        running = pool.submit(transact)
        try:
            for _ in range(10 if full else 3):
                let_it_run(5)
                broker.kill_and_restart()
            let_it_run(5)
        finally:
            enough = True
        running.result()
    ledger.check()


@pytest.mark.klamm_only
def test_the_log_tells_each_step_of_a_commit_and_an_abort(ledger, broker, name):
    producer = ledger.producer()
    ledger.run(producer, "committed", commit=True)
    ledger.run(producer, "aborted", commit=False)
    ledger.check()

    def states():
        return [event["to"] for event in broker.events("txn.transition") if event["transactional_id"] == name]

    wait_for("the abort to complete", lambda: "CompleteAbort" in states(), broker.process)
    story = ["Empty", "Ongoing", "PrepareCommit", "CompleteCommit", "Ongoing", "PrepareAbort", "CompleteAbort"]
    assert [state for state, _ in itertools.groupby(states())] == story
    markers = [(event["topic"], event["partition"], event["offset"]) for event in broker.events("txn.marker")]
    assert sorted(markers) == list(itertools.product(ledger.topics, PARTITIONS, [2, 5]))
