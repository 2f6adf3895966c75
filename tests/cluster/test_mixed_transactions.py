"""Klamm and Kafka coordinate transactions on each other's partitions, and finish what the other began."""

import os

import pytest

from cluster.admin import OFFSETS, TRANSACTIONS, answer, errors
from cluster.load import Load
from cluster.producer import PROTOCOLS, Producer
from harness.process import run, wait_for

pytestmark = [pytest.mark.klamm_only, pytest.mark.xdist_group("mixed")]

KLAMM, KAFKA, OTHER_KLAMM = BROKERS = 1, 2, 3
PARTITIONS = range(3)
COORDINATORS = [pytest.param(KLAMM, id="klamm"), pytest.param(KAFKA, id="kafka")]


def led_by(*first):
    return [*first, *(it for it in BROKERS if it not in first)]


def fault(broker, *words):
    run([os.environ["KLAMM_BIN"], "fault", *words, "--http", broker.http])


def assert_outcome(admin, producer, topic, committed, offset):
    """Every partition shows just these values, and the group has this offset."""
    wait_for("the transaction to be complete", lambda: producer.state().startswith("Complete"))
    wait_for("every marker", lambda: all(admin.is_stable(topic, it) for it in PARTITIONS))
    seen = [(record.partition, record.value) for record in admin.observer.read(topic.name)]
    assert seen == [(partition, value) for partition in PARTITIONS for value in committed]
    assert admin.committed_offset(producer.name, topic, 0) == offset
    admin.assert_replicas_agree(topic.name)


@pytest.mark.parametrize("protocol", PROTOCOLS)
@pytest.mark.parametrize(
    ("transactions", "groups"),
    [pytest.param(KLAMM, KAFKA, id="klamm-coordinates"), pytest.param(KAFKA, KLAMM, id="kafka-coordinates")],
)
def test_a_transaction_spans_both_kinds(mixed, name, transactions, groups, protocol):
    mixed.arrange(TRANSACTIONS, led_by(transactions))
    mixed.arrange(OFFSETS, led_by(groups))
    topic, producer = mixed.create_topic(name), Producer(mixed, name, protocol)
    for offset, (value, commit) in enumerate([("first", True), ("aborted", False), ("last", True), ("undone", False)]):
        producer.write_everywhere(topic, value, offset)
        assert not any(mixed.is_stable(topic, it) for it in PARTITIONS)
        producer.end(commit=commit)
    assert_outcome(mixed, producer, topic, ["first", "last"], offset=2)
    assert producer.identity.epoch == (4 if protocol == "V2" else 0)
    mixed.assert_replicas_agree(TRANSACTIONS, OFFSETS)


@pytest.mark.parametrize("coordinator", COORDINATORS)
def test_every_leader_refuses_a_write_that_the_coordinator_does_not_know(mixed, name, coordinator):
    mixed.arrange(TRANSACTIONS, led_by(coordinator))
    topic = mixed.create_topic(name)

    def refusals(producer):
        requests = [(mixed.leader(name, it), producer.produce_request(topic, it, "stray")) for it in PARTITIONS]
        return [errors(answer(leader, sent)) for leader, sent in requests]

    never_added = Producer(mixed, name, "V1")
    assert refusals(never_added) == [["TRANSACTION_ABORTABLE"]] * 3
    fenced = [never_added, Producer(mixed, name, "V2")]
    Producer(mixed, name, "V2")
    for producer in fenced:
        assert refusals(producer) == [["INVALID_PRODUCER_EPOCH"]] * 3
    assert [mixed.end_offset(topic, it) for it in PARTITIONS] == [0, 0, 0]


def kill_between_markers(admin, name, old, new):
    """One kill meets a commit, an abort and an open transaction under each protocol."""
    order = led_by(old, new)
    dying, third = admin.cluster.brokers[old], admin.cluster.brokers[order[-1]]
    admin.arrange(TRANSACTIONS, order)
    admin.arrange(OFFSETS, led_by(third.id))
    cases = []
    for protocol in PROTOCOLS:
        for ending in ("commit", "abort", "open"):
            own = f"{name}-{protocol}-{ending}"
            # Partition 2 is the third broker's, and its marker is the one that is held back.
            topic = admin.create_topic(own, [led_by(it) for it in order])
            producer = Producer(admin, own, protocol)
            producer.write_everywhere(topic, "interrupted", offset=1)
            cases.append((ending, producer, topic))
    ended = [case for case in cases if case[0] != "open"]

    if dying.kind == "klamm":
        for _, _, topic in ended:
            fault(dying, "add", "after-marker", "pause", "--topic", topic.name, "--partition", "1")
    else:
        fault(third, "add", "before-request", "pause", "--api", "WriteTxnMarkers")
    for ending, producer, _ in ended:
        producer.end(commit=ending == "commit")
    wait_for("the first markers", lambda: all(admin.is_stable(topic, 0) for _, _, topic in ended))
    for ending, producer, topic in ended:
        assert not admin.is_stable(topic, 2)
        assert producer.state() == f"Prepare{ending.title()}"
    dying.kill()

    admin.await_placement(TRANSACTIONS, 0, lambda it: it.leader == new)
    for ending, producer, _ in cases:
        if ending == "open":
            assert producer.state() == "Ongoing"
            producer.end(commit=True)
    wait_for("the last markers", lambda: all(admin.is_stable(topic, 2) for _, _, topic in cases))
    for ending, producer, topic in cases:
        assert admin.committed_offset(producer.name, topic, 0) == (-1 if ending == "abort" else 1)
        producer.write_everywhere(topic, "next", offset=2)
    # The dead coordinator's marker must not end the next transaction.
    if dying.kind == "kafka":
        fault(third, "clear")

    admin.heal()
    # The broker that was killed coordinates and leads again, from what it has fetched.
    admin.elect_preferred()
    for ending, producer, topic in cases:
        assert not any(admin.is_stable(topic, it) for it in PARTITIONS)
        producer.end(commit=True)
        assert_outcome(admin, producer, topic, ["next"] if ending == "abort" else ["interrupted", "next"], offset=2)
    admin.assert_replicas_agree(TRANSACTIONS, OFFSETS)


@pytest.mark.parametrize(
    ("old", "new"),
    [
        pytest.param(KLAMM, KAFKA, id="klamm-then-kafka"),
        pytest.param(KAFKA, KLAMM, id="kafka-then-klamm"),
        pytest.param(KLAMM, OTHER_KLAMM, id="klamm-then-klamm", marks=pytest.mark.full),
    ],
)
def test_a_coordinator_is_killed_between_markers(mixed, name, old, new):
    kill_between_markers(mixed, name, old, new)


@pytest.mark.full
def test_one_kafka_takes_over_from_another_with_a_marker_for_klamm(mixed, name):
    if mixed.cluster.controller == "combined":
        pytest.skip("Kafka cannot be a voter of Klamm's quorum")
    second_kafka = mixed.cluster.brokers[OTHER_KLAMM]
    second_kafka.replace_with("kafka")
    try:
        kill_between_markers(mixed, name, KAFKA, second_kafka.id)
    finally:
        second_kafka.replace_with("klamm")


@pytest.mark.full
def test_real_clients_copy_exactly_once_while_each_kind_coordinates_and_is_killed(mixed, processes, name):
    with Load(mixed, processes, name, ["java-4.4.0-kip848", "confluent", "franz-go"], restarts=2) as load:
        for old, new in ((KLAMM, KAFKA), (KAFKA, KLAMM)):
            for topic in (TRANSACTIONS, OFFSETS):
                mixed.arrange(topic, led_by(old, new))
            load.await_progress()
            mixed.cluster.brokers[old].kill()
            load.await_progress()
            mixed.heal()
