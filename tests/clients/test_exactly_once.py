"""Every client that can commit offsets in a transaction copies a topic exactly once, whatever is killed."""

import pytest

from clients.catalog import CLIENTS, COPIERS, cases
from clients.records import assert_exactly_once, has_committed, numbered, wait_until_consumed
from harness.observer import Observer
from harness.process import wait_for
from harness.segments import stored_batches

PARTITIONS = 3
QUICK = ["java-4.4.0-kip848", "java-3.9.1", "confluent", "franz-go"]


class Pipeline:
    """A source topic, an application that copies it, and the target."""

    def __init__(self, broker, processes, name, client, count):
        self.broker, self.processes, self.client = broker, processes, client
        self.observer = Observer(broker)
        self.source, self.group, self.target = f"{name}-source", name, f"{name}-target"
        self.sent = list(numbered(range(count)))
        for topic in (self.source, self.target):
            self.observer.create_topic(topic, PARTITIONS)
        self.observer.write(self.source, self.sent)
        self.originals = self.observer.read(self.source)
        self.start()

    def start(self):
        arguments = (self.broker.address, self.source, self.group, self.target)
        self.application = self.client.start(self.processes, "copy", *arguments)
        self.commits_allowed = 0

    def kill_and_restart(self):
        self.application.kill()
        self.start()

    def hold_open_after(self, commits):
        """Lets some transactions commit, and returns with the next one written but open."""
        self.application.write("\n" * commits)
        self.commits_allowed += commits
        wait_for("an open transaction", lambda: self.transactions() > self.commits_allowed, self.application)

    def transactions(self):
        return sum(line == "pending" for line in self.application.lines())

    def run_until(self, what, reached, restarts):
        """Lets the application commit freely. It may give up on an error only as often as it is to be restarted."""
        for _ in range(restarts):
            self.application.close_stdin()
            wait_for(what, lambda: reached() or not self.application.running, self.broker.process)
            if self.application.running:
                return
            self.start()
        self.application.close_stdin()
        wait_for(what, reached, self.application, self.broker.process)

    def finish(self, restarts=0):
        last = {record.partition: record for record in self.originals}.values()
        self.run_until(
            "the copy to finish", lambda: has_committed(self.observer, self.group, self.source, last), restarts
        )
        self.application.kill()
        self.observer.wait_until_stable(self.target)
        copies = self.observer.read(self.target)
        assert_exactly_once(copies, self.sent)
        assert [(r.partition, r.value) for r in copies] == [(r.partition, r.value) for r in self.originals]

    def assert_left_aborted_records(self):
        assert len(self.observer.read(self.target, "read_uncommitted")) > len(self.sent)


@pytest.fixture
def pipeline(broker, processes, name, full, client):
    return Pipeline(broker, processes, name, client, 60_000 if full else 12_000)


@pytest.mark.parametrize("client", cases(COPIERS, quick=["kafka-python"]))
def test_a_copy_is_exact_when_the_application_is_killed(pipeline):
    pipeline.hold_open_after(2)
    pipeline.kill_and_restart()
    pipeline.finish()
    pipeline.assert_left_aborted_records()


@pytest.mark.kills_broker
@pytest.mark.parametrize("client", cases(COPIERS, quick=QUICK))
def test_a_copy_is_exact_when_application_and_broker_are_killed(pipeline, broker):
    pipeline.hold_open_after(2)
    pipeline.application.kill()
    broker.kill_and_restart()
    pipeline.start()

    # This kill races with a run of commits, and comes before the copy can end.
    pipeline.hold_open_after(1)
    pipeline.application.write("\n" * 15)
    wait_for("a commit", lambda: pipeline.transactions() > 2, pipeline.application)
    broker.kill_and_restart()
    pipeline.finish(restarts=2)
    pipeline.assert_left_aborted_records()


@pytest.mark.parametrize(
    ("client", "settings", "epoch_per_transaction"),
    [
        pytest.param("java-4.4.0", {}, True, id="java-4.4.0"),
        pytest.param("java-3.9.1", {}, False, id="java-3.9.1", marks=pytest.mark.full),
        pytest.param(
            "java-4.4.0",
            {"klamm.transaction.version": "1"},
            False,
            id="java-4.4.0-v2-off",
            marks=pytest.mark.klamm_only,
        ),
    ],
)
def test_only_protocol_v2_gives_each_transaction_an_epoch(
    start_broker, processes, name, client, settings, epoch_per_transaction
):
    broker = start_broker(settings)
    pipeline = Pipeline(broker, processes, name, CLIENTS[client], 3000)
    pipeline.finish()
    epochs = {
        batch.producer_epoch
        for partition in range(PARTITIONS)
        for batch in stored_batches(broker, pipeline.target, partition)
        if not batch.is_marker
    }
    assert len(epochs) == (pipeline.transactions() if epoch_per_transaction else 1)


@pytest.mark.parametrize("client", cases(["spring-2.8.11", "spring-4.2.0"], quick=["spring-2.8.11"]))
def test_spring_commits_a_record_and_then_its_listener_position(start_broker, processes, client):
    topic, group = "TRANSACTION-ONE-TOPIC-1", "spring-kafka-evo-consumer-004"
    broker = start_broker({"auto.create.topics.enable": "false", "num.partitions": "2"})
    observer = Observer(broker)
    client.produce(processes, broker.address, topic, [("key", "value")])
    listener = client.start(processes, "consume", broker.address, topic, group)
    wait_until_consumed(observer, group, topic, listener)
    listener.stop()

    [record] = observer.read(topic)
    assert list(listener.lines()) == [f"{record.partition} 0 key value"]
    assert [batch.is_marker for batch in stored_batches(broker, topic, record.partition)] == [False, True]
    assert observer.committed_offsets(group, topic) == {record.partition: 1}
    # Java's hash of the group's name, modulo 50, is 15.
    offsets = [batch for batch in stored_batches(broker, "__consumer_offsets", 15) if batch.producer_id >= 0]
    assert [batch.is_marker for batch in offsets] == [False, True]
