"""Klamm and Kafka lead and follow each other."""

import pytest
from confluent_kafka import OFFSET_BEGINNING, Consumer, TopicPartition

from clients.records import assert_exactly_once, numbered
from cluster.admin import ask, call, errors
from cluster.producer import Producer
from cluster.replicas import batches_of
from differential import build
from differential.batches import Record, batch
from harness.observer import client_settings
from harness.process import wait_for
from harness.segments import CODECS

pytestmark = [pytest.mark.klamm_only, pytest.mark.xdist_group("mixed")]

KLAMM, KAFKA, OTHER_KLAMM = 1, 2, 3
EACH_WAY = pytest.mark.parametrize(
    ("leader", "follower"), [pytest.param(KLAMM, KAFKA, id="klamm-leads"), pytest.param(KAFKA, KLAMM, id="kafka-leads")]
)


def write(admin, topic, value, acks=-1, codec=0):
    sent = build.produce(12, topic, batch([Record(value=value.encode())], codec)).but(Acks=acks)
    call(admin.leader(topic.name, 0), sent)


def values(admin, topic):
    return [record.value for record in admin.observer.read(topic.name)]


@EACH_WAY
def test_a_follower_has_every_batch_and_serves_them_once_it_leads(mixed, name, leader, follower):
    topic = mixed.create_topic(name, [[leader, follower, OTHER_KLAMM]])
    for number, codec in enumerate(CODECS):
        write(mixed, topic, codec, codec=number)
    mixed.arrange(name, [follower, leader, OTHER_KLAMM])
    write(mixed, topic, "moved")
    assert values(mixed, topic) == [*CODECS, "moved"]
    mixed.assert_replicas_agree(name)

    # The old leader names the new one, with its address.
    refusal = ask(mixed.cluster.brokers[leader].port, build.produce(12, topic, batch()))
    assert errors(refusal) == ["NOT_LEADER_OR_FOLLOWER"]
    assert refusal["Responses"][0]["PartitionResponses"][0]["CurrentLeader"]["LeaderId"] == follower
    assert [it["Port"] for it in refusal["NodeEndpoints"]] == [mixed.cluster.brokers[follower].port]
    roles = [it["leader"] for it in mixed.cluster.brokers[KLAMM].events("replica.role") if it["topic"] == name]
    assert roles == [leader, follower]


@EACH_WAY
def test_a_consumer_is_sent_to_the_follower_in_its_rack(mixed, name, leader, follower):
    topic = mixed.create_topic(name, [[leader, follower, OTHER_KLAMM]])
    sent, rack = ["one", "two", "three"], f"rack-{follower}"
    for value in sent:
        write(mixed, topic, value)

    def fetch_from(broker):
        reply = ask(mixed.cluster.brokers[broker].port, build.fetch(16, topic).but(RackId=rack))
        return reply["Responses"][0]["Partitions"][0]

    wait_for("the follower to be preferred", lambda: fetch_from(leader)["PreferredReadReplica"] == follower)
    assert fetch_from(leader)["Records"] == []
    wait_for("the follower to serve all", lambda: len(fetch_from(follower)["Records"]) == len(sent))

    consumer = Consumer(client_settings(mixed.any_broker()) | {"group.id": name, "client.rack": rack})
    consumer.assign([TopicPartition(name, 0, OFFSET_BEGINNING)])
    received = []
    wait_for("the records", lambda: received.extend(consumer.consume(3, 0.1)) or len(received) >= len(sent))
    consumer.close()
    assert [message.value().decode() for message in received] == sent


@pytest.mark.full
@EACH_WAY
def test_a_leader_that_comes_back_drops_what_nobody_fetched(mixed, name, leader, follower):
    brokers = mixed.cluster.brokers
    topic = mixed.create_topic(name, [[leader, follower]])
    write(mixed, topic, "committed")
    with brokers[follower].frozen():
        # A fetch that is already waiting takes one of these along, and has no room for two.
        for _ in range(3):
            write(mixed, topic, "x" * 700_000, acks=1)
        wait_for("the leader's files", lambda: len(batches_of(brokers[leader], name, 0)) == 4)
        brokers[leader].kill()
    mixed.await_placement(name, 0, lambda it: it.leader == follower)
    for _ in range(4):
        write(mixed, topic, "later")
    kept = values(mixed, topic)
    assert len(kept) < 1 + 3 + 4

    mixed.heal()
    mixed.assert_replicas_agree(name)
    mixed.elect_preferred(name)
    assert values(mixed, topic) == kept
    if leader == KLAMM:
        cuts = [it["offset"] for it in brokers[KLAMM].events("log.truncated") if it["actor"] == f"partition/{name}-0"]
        assert cuts == [len(kept) - 4]


@pytest.mark.full
@EACH_WAY
def test_too_few_replicas_refuse_writes_and_hold_the_watermark(mixed, name, leader, follower):
    topic = mixed.create_topic(name, [[leader, follower]], {"min.insync.replicas": "2"})
    write(mixed, topic, "both")
    mixed.cluster.brokers[follower].stop()
    mixed.await_placement(name, 0, lambda it: it.isr == [leader])
    assert errors(ask(mixed.cluster.brokers[leader].port, build.produce(12, topic, batch()))) == ["NOT_ENOUGH_REPLICAS"]
    write(mixed, topic, "one", acks=1)
    assert mixed.end_offset(topic, 0) == 1

    mixed.heal()
    wait_for("the watermark", lambda: mixed.end_offset(topic, 0) == 2)
    assert values(mixed, topic) == ["both", "one"]


@pytest.mark.full
@pytest.mark.parametrize("emptied", [pytest.param(KLAMM, id="klamm"), pytest.param(KAFKA, id="kafka")])
def test_a_broker_with_a_new_disk_fetches_everything_again(mixed, name, emptied):
    broker = mixed.cluster.brokers[emptied]
    others = [it for it in (KAFKA, KLAMM, OTHER_KLAMM) if it != emptied]
    topic = mixed.create_topic(name, [[*others, emptied]])
    for value in ("deleted", "deleted", "kept"):
        write(mixed, topic, value)
    call(mixed.leader(name, 0), build.delete_records(2, (topic, 0, 2)))
    aborting, still_open = (Producer(mixed, f"{name}-{role}", "V2") for role in ("aborting", "open"))
    aborting.write(topic, 0, "aborted")
    aborting.end(commit=False)
    wait_for("the marker", lambda: mixed.is_stable(topic, 0))
    still_open.write(topic, 0, "open")

    broker.lose_disk()
    mixed.heal()
    mixed.assert_replicas_agree(name, since=2)
    mixed.arrange(name, [emptied, *others])
    assert values(mixed, topic) == ["kept"]
    still_open.end(commit=True)
    wait_for("the marker", lambda: mixed.is_stable(topic, 0))
    assert values(mixed, topic) == ["kept", "open"]


@pytest.mark.full
def test_acknowledged_writes_outlive_a_kill_of_every_broker(mixed, name):
    mixed.create_topic(name, settings={"min.insync.replicas": "2"})
    sent = list(numbered(range(5000)))
    mixed.observer.write(name, sent)
    for broker in mixed.cluster.live_brokers:
        broker.kill()
    mixed.heal()
    assert_exactly_once(mixed.observer.read(name), sent)
    mixed.assert_replicas_agree(name)
