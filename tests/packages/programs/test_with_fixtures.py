"""What a user of the wheel writes."""

import time

import klamm
import pytest
from confluent_kafka import Consumer, Producer


def test_a_commit_is_read_back(klamm_broker):
    servers = {"bootstrap.servers": klamm_broker.bootstrap_servers}
    producer = Producer(servers | {"transactional.id": "shop"})
    producer.init_transactions()
    producer.begin_transaction()
    producer.produce("orders", b"tea")
    producer.commit_transaction()
    consumer = Consumer(servers | {"group.id": "packers", "auto.offset.reset": "earliest"})
    consumer.subscribe(["orders"])
    assert consumer.poll(45).value() == b"tea"


def commit_to_both_partitions(nodes):
    producer = Producer({"bootstrap.servers": nodes.bootstrap_servers, "transactional.id": "a b&c"})
    producer.init_transactions()
    producer.list_topics("orders")
    producer.begin_transaction()
    for partition in range(2):
        producer.produce("orders", b"tea", partition=partition)
    producer.commit_transaction()


def await_completion(nodes):
    deadline = time.monotonic() + 45
    while "CompleteCommit" not in [step.get("state") for step in nodes.story("a b&c")]:
        assert time.monotonic() < deadline
        time.sleep(0.02)
    assert nodes.command("consume", "orders", "--until-end").split() == ["tea", "tea"]


@pytest.mark.klamm(topics={"orders": 2}, settings={"auto.create.topics.enable": False, "klamm.http.token": "x" * 32})
def test_a_commit_outlasts_a_kill_between_its_markers(klamm_broker):
    rule = klamm_broker.add_fault("after-marker", "pause", transactional_id="a b&c")
    commit_to_both_partitions(klamm_broker)
    klamm_broker.wait_for_fault(rule)
    assert "held" in klamm_broker.command("why", "orders")
    klamm_broker.kill()
    klamm_broker.restart()
    klamm_broker.clear_faults()
    await_completion(klamm_broker)


def test_a_cluster_commits_with_a_node_down(klamm_cluster):
    assert len(klamm_cluster.bootstrap_servers.split(",")) == 3
    klamm_cluster.create_topic("orders", 2, {"retention.ms": 600_000})
    klamm_cluster.delay(1, 2, ms=1)
    klamm_cluster.cut(1, 3)
    klamm_cluster.freeze(2)
    control = klamm_cluster.request("GET", "/api/control")
    assert [it["state"] for it in control["links"]] == ["delayed", "cut", "up"]
    assert [it["state"] for it in control["nodes"]] == ["running", "frozen", "running"]
    klamm_cluster.thaw(2)
    klamm_cluster.heal()
    rule = klamm_cluster.add_fault("after-prepare", "pause")
    commit_to_both_partitions(klamm_cluster)
    klamm_cluster.wait_for_fault(rule)
    klamm_cluster.kill(2)
    klamm_cluster.release_faults()
    await_completion(klamm_cluster)
    klamm_cluster.restart(2)


def test_two_brokers_share_nothing(monkeypatch):
    monkeypatch.setenv("KAFKA_LISTENERS", "meant for another broker")
    with klamm.Broker(topics={"orders": 1}) as first, klamm.Broker() as second:
        assert first.bootstrap_servers != second.bootstrap_servers
        assert ["orders" in it.command("topic", "list") for it in (first, second)] == [True, False]
    assert "is ready on" in first.log()
    with pytest.raises(klamm.KlammError, match="has been stopped"):
        first.story("shop")


def test_an_error_has_the_brokers_own_words(klamm_broker):
    with pytest.raises(klamm.KlammError, match=r'num\.partitions cannot be "many"'):
        klamm.Broker({"num.partitions": "many"}).start()
    with pytest.raises(klamm.KlammError, match="1, 3, 5, 7 or 9"):
        klamm.Cluster(2).start()
    with pytest.raises(klamm.KlammError, match="after-marker"):
        klamm_broker.add_fault("sometime", "pause")
    with pytest.raises(klamm.KlammError, match="name cannot"):
        klamm_broker.create_topic("no spaces")
