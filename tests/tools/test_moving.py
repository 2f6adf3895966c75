"""One data directory goes back and forth between Klamm and Apache Kafka, under clients that stay connected."""

import os
import re
import subprocess
from pathlib import Path

import pytest
from confluent_kafka import Consumer, Producer, TopicCollection, TopicPartition
from confluent_kafka.admin import ConfigResource, ConfigSource, NewPartitions

from harness import install
from harness.brokers import KAFKA_VERSION, Broker, Kafka, Klamm, format_with_kafka, kafka_tool
from harness.observer import Observer, client_settings
from harness.process import PATIENCE_SECONDS, run, wait_for
from harness.segments import CODECS, stored_batches

pytestmark = pytest.mark.klamm_only

FEW_PARTITIONS = {"offsets.topic.num.partitions": "2"}
FREQUENT_SNAPSHOTS = {"metadata.log.max.record.bytes.between.snapshots": "1000"}
FREQUENT_CHECKPOINTS = {"log.flush.start.offset.checkpoint.interval.ms": "200", "log.initial.task.delay.ms": "0"}
SHARED = "shared"


class StandaloneKafka(Kafka):
    dynamic_quorum = True


def snapshots_in(data):
    """Leaves out the one at offset 0, which Kafka's format tool writes."""
    return {file for file in data.glob("__cluster_metadata-0/*.checkpoint") if int(file.name[:20])}


def describe(observer):
    """All that clients can learn of the topics, their records and the groups' offsets."""
    cluster = observer.admin.list_topics(timeout=PATIENCE_SECONDS)
    topics = sorted(topic for topic in cluster.topics if not topic.startswith("__"))
    facts = {"cluster": cluster.cluster_id, "topics": topics}
    for topic in topics:
        facts[topic, "records"] = observer.read(topic)
        facts[topic, "with aborted and open records"] = observer.read(topic, "read_uncommitted")
        facts[topic, "ends"] = observer.end_offsets(topic), observer.end_offsets(topic, committed=True)
        facts[topic, "id"] = str(observer.admin.describe_topics(TopicCollection([topic]))[topic].result().topic_id)
        [reply] = observer.admin.describe_configs([ConfigResource("topic", topic)]).values()
        changed = {ConfigSource.DYNAMIC_TOPIC_CONFIG.value, ConfigSource.DYNAMIC_BROKER_CONFIG.value}
        facts[topic, "settings"] = {
            key: entry.value for key, entry in reply.result().items() if entry.source in changed
        }
        # Each group is named after the topic that it reads.
        facts[topic, "offsets"] = observer.committed_offsets(topic, topic)
    return facts


def write_everything(broker, observer, visit):
    """Makes each kind of lasting change, in new topics and in one that every broker adds to."""
    own = f"topic-{visit}"
    observer.create_topic(own, 1, {"retention.ms": str(visit * 86_400_000), "compression.type": CODECS[visit]})
    observer.write(own, [("key", str(number)) for number in range(10)])
    [deletion] = observer.admin.delete_records([TopicPartition(own, 0, 3)]).values()
    assert deletion.result().low_watermark == 3
    # Kafka answers before it has written this down, so a kill could undo it.
    starts = broker.data / "log-start-offset-checkpoint"
    wait_for("the log's start to be written down", lambda: f"{own} 0 3" in starts.read_text().splitlines())

    # A name that is used again must not bring the earlier topic's records back.
    if visit > 1:
        observer.admin.delete_topics(["reused"])["reused"].result()
        wait_for("the topic to go", lambda: not observer.partitions("reused"))
        observer.admin.create_partitions([NewPartitions(SHARED, visit)])[SHARED].result()
        wait_for("the new partition", lambda: len(observer.end_offsets(SHARED)) == visit)
    else:
        observer.create_topic(SHARED, 1)
    observer.set_setting("topic", SHARED, "max.message.bytes", str(visit * 100_000))
    observer.set_setting("broker", "1", "log.retention.bytes", str(visit << 30))
    observer.create_topic("reused", 1)
    observer.write("reused", [("key", own)])
    assert [record.value for record in observer.read("reused")] == [own]

    before = observer.read(SHARED)
    producer = Producer(client_settings(broker) | {"transactional.id": SHARED})
    producer.init_transactions(PATIENCE_SECONDS)
    for value, end in (("aborted", producer.abort_transaction), ("committed", producer.commit_transaction)):
        producer.begin_transaction()
        for partition in range(visit):
            producer.produce(SHARED, key=own, value=value, partition=partition)
        assert producer.flush(PATIENCE_SECONDS) == 0
        end(PATIENCE_SECONDS)
    observer.wait_until_stable(SHARED)
    added = [(record.partition, record.value) for record in observer.read(SHARED) if record not in before]
    assert added == [(partition, "committed") for partition in range(visit)]

    consumer = Consumer(client_settings(broker) | {"group.id": SHARED})
    consumer.committed([TopicPartition(SHARED, 0)], PATIENCE_SECONDS)  # Waits for the coordinator.
    consumer.commit(offsets=[TopicPartition(SHARED, 0, visit)], asynchronous=False)
    consumer.close()
    assert observer.committed_offsets(SHARED, SHARED) == {0: visit}


class OpenTransactions:
    """Three, each with a record and an offset pending in a topic and a group of its own name.

    The Java client commits one, with an epoch per transaction. librdkafka commits one and aborts one, without.
    """

    def __init__(self, broker, observer, processes, visit):
        self.java, self.committing, self.aborting = (f"{role}-{visit}" for role in ("java", "commit", "abort"))
        self.names = (self.java, self.committing, self.aborting)
        for name in self.names:
            observer.create_topic(name, 1)
        classes = install.java_classes(
            [Path(__file__).parent / "programs" / "HeldTransaction.java"],
            f"org.apache.kafka:kafka-clients:{KAFKA_VERSION}",
            "org.slf4j:slf4j-simple:1.7.36",
        )
        self.program = processes.start("held", [*install.java(classes, "HeldTransaction"), broker.address, self.java])
        self.producers = {name: self._open(broker, name) for name in (self.committing, self.aborting)}
        wait_for("the Java client's transaction", lambda: "open" in self.program.lines(), self.program)

    @staticmethod
    def _open(broker, name):
        producer = Producer(client_settings(broker) | {"transactional.id": name, "transaction.timeout.ms": 900_000})
        producer.init_transactions(PATIENCE_SECONDS)
        producer.begin_transaction()
        producer.produce(name, value="held")
        assert producer.flush(PATIENCE_SECONDS) == 0
        consumer = Consumer(client_settings(broker) | {"group.id": name})
        offsets = [TopicPartition(name, 0, 1)]
        producer.send_offsets_to_transaction(offsets, consumer.consumer_group_metadata(), PATIENCE_SECONDS)
        consumer.close()
        return producer

    def finish(self, observer):
        for name in self.names:
            assert observer.end_offsets(name, committed=True) == {0: 0}
            assert observer.committed_offsets(name, name) == {}
        self.program.close_stdin()
        # This write is accepted only if the producer's sequence numbers have moved with the directory.
        self.producers[self.committing].produce(self.committing, value="next")
        self.producers[self.committing].commit_transaction(PATIENCE_SECONDS)
        self.producers[self.aborting].abort_transaction(PATIENCE_SECONDS)
        self.producers.clear()
        self.program.finish()

        for name in self.names:
            observer.wait_until_stable(name)
        for name in (self.java, self.committing):
            assert [record.value for record in observer.read(name)] == ["held", "next"]
            wait_for(f"the offset of {name}", lambda name=name: observer.committed_offsets(name, name) == {0: 1})
        assert (observer.read(self.aborting), observer.committed_offsets(self.aborting, self.aborting)) == ([], {})


@pytest.mark.parametrize(
    ("home", "away", "snapshots", "leave"),
    [
        pytest.param(Klamm, Kafka, False, Broker.stop, id="from-klamm"),
        pytest.param(Klamm, Kafka, True, Broker.kill, id="from-klamm-snapshots-killed", marks=pytest.mark.full),
        pytest.param(Kafka, Klamm, False, Broker.kill, id="from-kafka-killed", marks=pytest.mark.full),
        pytest.param(StandaloneKafka, Klamm, True, Broker.stop, id="from-kafka-snapshots", marks=pytest.mark.full),
    ],
)
def test_a_directory_moves_to_the_other_broker_and_back(tmp_path, processes, home, away, snapshots, leave):
    settings = FEW_PARTITIONS | FREQUENT_CHECKPOINTS | (FREQUENT_SNAPSHOTS if snapshots else {})
    first, second = home(tmp_path / "home", settings), away(tmp_path / "away", settings)
    data = second.data = first.data
    left_behind, transactions, producer_ids = None, None, []
    for visit, broker in enumerate([first, second, first], start=1):
        earlier_snapshots = snapshots_in(data)
        broker.port = first.port
        with broker:
            observer = Observer(broker)
            if left_behind:
                # Kafka answers before it has loaded its groups.
                wait_for("committed offsets", lambda observer=observer: observer.committed_offsets(SHARED, SHARED))
                assert describe(observer) == left_behind
                transactions.finish(observer)
            write_everything(broker, observer, visit)
            producer_ids.append(next(stored_batches(broker, "reused", 0)).producer_id)
            if visit < 3:
                transactions = OpenTransactions(broker, observer, processes, visit)
                left_behind = describe(observer)
            if snapshots:
                wait_for("a metadata snapshot", lambda earlier=earlier_snapshots: snapshots_in(data) - earlier)
            leave(broker)
    assert producer_ids == sorted(set(producer_ids)), "a producer id was given out twice"


@pytest.mark.full
def test_after_a_power_cut_klamm_gives_back_what_only_its_journal_has(tmp_path):
    klamm, kafka = Klamm(tmp_path / "klamm"), Kafka(tmp_path / "kafka")
    data = kafka.data = klamm.data
    segment = data / "events-0" / f"{0:020}.log"
    with klamm:
        observer = Observer(klamm)
        observer.create_topic("events", 1)
        # A new log's first write is synced in place.
        observer.write("events", [("key", "in the segment")])
        synced_bytes = segment.stat().st_size
        observer.write("events", [("key", "in the journal")])
        klamm.kill()
        os.truncate(segment, synced_bytes)
        assert list(data.glob("klamm.journal.*"))
        klamm.start()
    assert klamm.events("log.restored")
    assert not list(data.glob("klamm.journal.*"))
    with kafka:
        assert [record.value for record in Observer(kafka).read("events")] == ["in the segment", "in the journal"]


class Kafka3(Kafka):
    version = "3.9.1"
    log_level = "WARN"


def finalized_features(broker):
    text = run(kafka_tool("FeatureCommand", "--bootstrap-server", broker.address, "describe"))
    levels = re.findall(r"Feature: (\S+).*FinalizedVersionLevel: (\S+)", text)
    return {name: level for name, level in levels if level != "0"}


@pytest.mark.parametrize(
    ("kind", "options", "metadata_version"),
    [
        pytest.param(Kafka3, [], "3.9-IV0", id="3.9.1", marks=pytest.mark.full),
        pytest.param(Kafka3, ["--standalone"], "3.9-IV0", id="3.9.1-standalone", marks=pytest.mark.full),
        pytest.param(Kafka, [], "4.4-IV2", id="4.4.0", marks=pytest.mark.full),
        pytest.param(Kafka, ["--release-version", "3.8"], "3.8-IV0", id="4.4.0-as-3.8", marks=pytest.mark.full),
    ],
)
def test_a_directory_that_kafka_only_formatted_keeps_its_users_and_features(tmp_path, kind, options, metadata_version):
    settings = FEW_PARTITIONS | FREQUENT_CHECKPOINTS | FREQUENT_SNAPSHOTS
    kafka, klamm = kind(tmp_path / "kafka", settings), Klamm(tmp_path / "klamm", settings)
    kafka.dynamic_quorum = "--standalone" in options
    kafka.format_options = [it for it in options if it != "--standalone"]
    kafka.format_options += ["--add-scram", "SCRAM-SHA-256=[name=alice,password=sesame]"]
    kafka.format()
    klamm.data = kafka.data

    def facts(broker, observer):
        users = observer.admin.describe_user_scram_credentials().result()
        return describe(observer) | {"users": list(users), "features": finalized_features(broker)}

    with klamm:
        observer = Observer(klamm)
        write_everything(klamm, observer, 1)
        member = Consumer(client_settings(klamm) | {"group.id": "new", "group.protocol": "consumer"})
        member.subscribe([SHARED])
        wait_for("an assignment", lambda: member.poll(0.1) or member.assignment())
        member.close()
        left_behind = facts(klamm, observer)
    assert (left_behind["users"], left_behind["features"]["metadata.version"]) == (["alice"], metadata_version)
    with kafka:
        observer = Observer(kafka)
        wait_for("committed offsets", lambda: observer.committed_offsets(SHARED, SHARED))
        assert facts(kafka, observer) == left_behind
        write_everything(kafka, observer, 2)
        left_behind = facts(kafka, observer)
    with klamm:
        assert facts(klamm, Observer(klamm)) == left_behind


def contents(data):
    """Leaves out the lock file, which a broker must make before it may look at the rest."""
    files = (path for path in data.rglob("*") if path.is_file() and path.name != ".lock")
    return {path: (path.stat().st_mtime_ns, path.read_bytes()) for path in files}


def klamms_refusal(data, node_id=1):
    properties = data.parent / "klamm.properties"
    properties.write_text(f"log.dirs={data}\nnode.id={node_id}\nlisteners=PLAINTEXT://127.0.0.1:0\n")
    command = [os.environ["KLAMM_BIN"], properties]
    ended = subprocess.run(command, capture_output=True, text=True, timeout=PATIENCE_SECONDS)
    assert ended.returncode == 1
    return ended.stderr


@pytest.mark.full
def test_one_node_of_a_larger_cluster_is_refused_untouched(tmp_path):
    # The ports are only written down: nothing starts here.
    data, properties = tmp_path / "data", tmp_path / "kafka.properties"
    properties.write_text(
        f"log.dirs={data}\nnode.id=1\nprocess.roles=broker,controller\ncontroller.listener.names=CONTROLLER\n"
        "listeners=PLAINTEXT://127.0.0.1:1,CONTROLLER://127.0.0.1:2\ncontroller.quorum.bootstrap.servers=127.0.0.1:2\n"
    )
    voters = "1@127.0.0.1:2:JEXY6aqzQY-32P5TStzaFg,2@127.0.0.1:3:MvDxzVmcRsaTz33bUuRU6A"
    format_with_kafka(properties, "--initial-controllers", voters)
    before = contents(data)
    assert "the cluster includes node 2" in klamms_refusal(data)
    assert contents(data) == before


@pytest.mark.full
def test_a_directory_in_use_or_of_another_node_is_refused_untouched(tmp_path):
    with Kafka(tmp_path) as kafka:
        assert "in use by another broker" in klamms_refusal(kafka.data)
        Observer(kafka).create_topic("events", 1)
    before = contents(kafka.data)
    assert "belongs to node 1, but node.id is 2" in klamms_refusal(kafka.data, node_id=2)
    assert contents(kafka.data) == before
