"""A lone broker's directory becomes one node of three."""

import shutil
from contextlib import contextmanager

import pytest

from clients.records import assert_exactly_once, numbered
from cluster.admin import OFFSETS, TRANSACTIONS, Admin
from cluster.producer import Producer
from cluster.quorum import await_voters, create_topics, topic_names
from harness import install
from harness.brokers import Kafka
from harness.cluster import Cluster
from harness.observer import Observer
from harness.process import wait_for

pytestmark = pytest.mark.klamm_only

STORED = install.TESTS / "data/stored"


@pytest.fixture
def cluster(tmp_path):
    """Not yet started. Its id is whatever the lone broker's is."""
    cluster = Cluster(
        tmp_path, ["klamm"] * 3, {"offsets.retention.minutes": "2000000000"}, controller="combined", voters=3
    )
    for node in cluster.nodes:
        del node.settings["klamm.cluster.id"]
    try:
        yield cluster
        cluster.finish()
    finally:
        cluster.close()


@contextmanager
def alone(node):
    """Runs a node with a lone broker's settings."""
    settings = node.settings
    node.settings = {"controller.listener.names": "CONTROLLER", "offsets.topic.num.partitions": "3"}
    node.settings["transaction.state.log.num.partitions"] = settings["transaction.state.log.num.partitions"]
    node.start()
    yield
    node.stop()
    node.settings = settings


def spread_and_lose(admin, first):
    """Gives every partition three replicas, and then takes the lone broker's directory away."""
    cluster = admin.cluster
    await_voters(cluster, *cluster.controllers)
    for topic in {topic for topic, _ in admin.placements()}:
        admin.arrange(topic, [first.id, *(it for it in cluster.brokers if it != first.id)])
    first.lose_disk()
    for topic, partition in admin.placements():
        admin.await_placement(topic, partition, lambda it: it.leader not in (-1, first.id))


@pytest.mark.parametrize("first", [pytest.param(1, marks=pytest.mark.full), 3])
def test_a_lone_broker_grows_with_an_open_transaction(cluster, name, first):
    admin, lone = Admin(cluster), cluster.brokers[first]
    with alone(lone):
        topic = admin.create_topic(name, [[first]] * 3, {"retention.ms": "7200000"})
        producer = Producer(admin, name, "V2")
        for offset, (value, commit) in enumerate([("committed", True), ("aborted", False)]):
            producer.write_everywhere(topic, value, offset)
            producer.end(commit=commit)
        producer.write_everywhere(topic, "open", offset=2)
    [identity] = [it for it in (lone.data / "meta.properties").read_text().split() if it.startswith("cluster.id=")]

    admin.heal()
    assert all(identity in (it.data / "meta.properties").read_text() for it in cluster.nodes)
    spread_and_lose(admin, lone)
    assert producer.state() == "Ongoing"
    producer.end(commit=True)
    admin.observer.wait_until_stable(name)
    assert [it.value for it in admin.observer.read(name)] == ["committed", "open"] * 3
    assert admin.committed_offset(name, topic, 0) == 2
    assert Producer(admin, f"{name}-new", "V2").identity.id != producer.identity.id

    admin.heal()
    create_topics(admin, f"{name}-new", partitions=3, replicas=3)
    admin.assert_replicas_agree(name, TRANSACTIONS, OFFSETS)


def test_the_directory_of_a_release_grows(cluster):
    admin, lone = Admin(cluster), cluster.brokers[1]
    shutil.copytree(STORED / "0.1.0", lone.data)
    admin.heal()
    admin.observer.wait_until_stable("orders")
    spread_and_lose(admin, lone)
    observer = admin.observer
    assert [it.value for it in observer.read("orders")] == ["committed"] * 2
    assert [it.value for it in observer.read("orders", "read_uncommitted")] == ["committed", "aborted", "open"] * 2
    assert [record[1:] for record in observer.read("latest")] == [(1, "b", "2"), (2, "a", "3"), (3, "c", "4")]
    assert observer.committed_offsets("plain", "orders") == {0: 1}
    assert observer.committed_offsets("transactional", "latest") == {0: 1}


@pytest.mark.full
def test_a_directory_that_a_power_cut_left_grows(cluster):
    admin, lone = Admin(cluster), cluster.brokers[1]
    shutil.copytree(STORED / "journal-1", lone.data)
    admin.heal()
    admin.observer.wait_until_stable("orders")
    spread_and_lose(admin, lone)
    assert [it.value for it in admin.observer.read("orders")] == ["stored", "journaled"] * 2


@pytest.mark.full
def test_the_directory_of_a_lone_kafka_grows(cluster, name):
    admin, first = Admin(cluster), cluster.brokers[1]
    sent = list(numbered(range(100)))
    with Kafka(first.data.parent) as kafka:
        observer = Observer(kafka)
        observer.create_topic(name, 3)
        observer.write(name, sent)
    admin.heal()
    spread_and_lose(admin, first)
    assert_exactly_once(admin.observer.read(name), sent)


def test_two_lone_brokers_are_not_merged(cluster, name):
    admin = Admin(cluster)
    first, second, third = cluster.nodes
    for node in (first, second):
        with alone(node):
            create_topics(admin, f"{name}-{node.id}")
    for node in cluster.nodes:
        node.spawn()
    refuser = wait_for("a refusal", lambda: next((it for it in cluster.nodes if not it.process.running), None))
    assert "cluster" in refuser.process.stderr.read_text()
    for node in cluster.nodes:
        node.process.kill()
    assert not cluster.events("quorum.elected")
    assert not list(third.data.glob(f"{name}-*"))

    for node in (first, second):
        with alone(node):
            assert topic_names(admin) == {f"{name}-{node.id}"}


def test_a_voter_is_not_started_alone_again(cluster, name):
    admin, first = Admin(cluster), cluster.brokers[1]
    with alone(first):
        create_topics(admin, name)
    admin.heal()
    cluster.stop()
    first.settings = {"controller.listener.names": "CONTROLLER"}
    assert "member of a cluster" in first.refusal()
