"""Klamm's quorum forms, outlives the loss of a minority, and refuses changes without a majority."""

import pytest

from clients.records import assert_exactly_once, numbered
from cluster.admin import TRANSACTIONS, Admin, ask, call, errors
from cluster.load import Load
from cluster.producer import Producer
from cluster.quorum import (
    DESCRIBE,
    active_controller,
    await_voters,
    create_topics,
    describe,
    standbys,
    topic_names,
)
from differential import build
from differential.pair import request
from harness.cluster import Cluster
from harness.process import wait_for

pytestmark = pytest.mark.klamm_only

TWO_IN_SYNC = {"min.insync.replicas": "2"}
# Far longer than a test waits, so that only a closed connection can explain a failover.
NO_TIMEOUTS = {"broker.session.timeout.ms": "3600000", "replica.lag.time.max.ms": "3600000"}


def layouts(*counts, quick=()):
    """Controllers apart from the brokers, and combined with them."""
    cases = [
        pytest.param(
            {"controller": controller, "voters": count, "brokers": max(3, count) if name == "combined" else 3},
            id=f"{count}-{name}",
            marks=() if f"{count}-{name}" in quick else pytest.mark.full,
        )
        for count in counts
        for controller, name in (("combined", "combined"), ("klamm", "apart"))
    ]
    return pytest.mark.parametrize("layout", cases)


def timed_creation(name):
    return request("CreateTopics", 7, Topics=[build.new_topic(name)], timeoutMs=2000)


@layouts(1, 3, 5, quick=["1-combined", "3-apart"])
@pytest.mark.parametrize("ending", ["stop", "kill"])
def test_all_nodes_end_and_start_again_with_all_that_they_had(start_cluster, name, layout, ending):
    admin = start_cluster(**layout)
    cluster = admin.cluster
    await_voters(cluster, *cluster.controllers)
    topic = admin.create_topic(name, settings=TWO_IN_SYNC)
    producer = Producer(admin, name, "V2")
    producer.write_everywhere(topic, "committed", offset=1)
    producer.end(commit=True)
    producer.write_everywhere(topic, "open", offset=2)
    before = describe(cluster)

    if ending == "stop":
        cluster.stop()
    else:
        for node in cluster.nodes:
            node.kill()
    admin.heal()

    await_voters(cluster, *cluster.controllers)
    assert describe(cluster).epoch > before.epoch
    assert describe(cluster).high_watermark > before.high_watermark
    producer.end(commit=True)
    admin.observer.wait_until_stable(name)
    assert [it.value for it in admin.observer.read(name)] == ["committed", "open"] * 3
    assert admin.committed_offset(name, topic, 0) == 2
    assert Producer(admin, f"{name}-new", "V2").identity.id != producer.identity.id
    admin.assert_replicas_agree(name, TRANSACTIONS)


def test_a_new_quorum_waits_for_every_voter_and_an_old_one_for_a_majority(tmp_path, name):
    cluster = Cluster(tmp_path, ["klamm"], controller="klamm", voters=3)
    first, second, third = cluster.controllers
    broker = cluster.brokers[1]
    try:
        cluster.start(first, second)
        broker.settings["initial.broker.registration.timeout.ms"] = "3000"
        assert "controller" in broker.refusal()
        assert errors(ask(first.port, DESCRIBE))
        assert not cluster.events("quorum.elected")

        del broker.settings["initial.broker.registration.timeout.ms"]
        cluster.start()
        await_voters(cluster, first, second, third)
        cluster.stop()
        cluster.start(second, third, broker)
        create_topics(Admin(cluster), name)
        cluster.finish()
    finally:
        cluster.close()


@layouts(3, 5)
def test_the_active_controller_is_killed_under_load(start_cluster, processes, name, layout):
    admin = start_cluster(NO_TIMEOUTS, **layout)
    cluster = admin.cluster
    with Load(admin, processes, name, ["confluent", "franz-go"], restarts=3) as load:
        for number in range(3):
            load.await_progress()
            before, active = describe(cluster), active_controller(cluster)
            active.kill()
            create_topics(admin, f"{name}-{number}")
            load.await_progress()
            assert describe(cluster).epoch > before.epoch
            admin.heal()
            await_voters(cluster, *cluster.controllers)


@layouts(3, 5)
def test_the_active_controller_is_frozen_under_load(start_cluster, processes, name, layout):
    admin = start_cluster(**layout)
    cluster = admin.cluster
    with Load(admin, processes, name, ["confluent", "franz-go"], restarts=2) as load:
        for number in range(2):
            load.await_progress()
            frozen = active_controller(cluster)
            with frozen.frozen():
                successor = describe(cluster)
                admin.await_placement(name, 0, lambda it, silent=frozen.id: silent not in it.isr)
                admin.create_topic(f"{name}-{number}", [[admin.any_broker().id]])
                load.await_progress()
            admin.await_in_sync()
            await_voters(cluster, *cluster.controllers)
            # The one that wakes up follows, and forces no election.
            assert describe(cluster)[:2] == successor[:2]
            admin.await_placement(f"{name}-{number}", 0, lambda it: it.leader >= 0)


@layouts(3, quick=["3-combined"])
def test_a_standby_that_is_killed_and_comes_back_causes_no_election(start_cluster, name, layout):
    admin = start_cluster(NO_TIMEOUTS, **layout)
    cluster = admin.cluster
    before = describe(cluster)
    for standby in standbys(cluster):
        standby.kill()
        admin.create_topic(f"{name}-{standby.id}", [[admin.any_broker().id]])
        admin.heal()
        await_voters(cluster, *cluster.controllers)
    assert describe(cluster)[:2] == before[:2]


def test_a_broker_that_dies_is_fenced_without_waiting_for_its_session(start_cluster, name):
    admin = start_cluster(NO_TIMEOUTS, controller="klamm", voters=1)
    admin.create_topic(name, [[2, 3, 1]])
    admin.cluster.brokers[2].kill()
    admin.await_placement(name, 0, lambda it: (it.leader, it.isr) == (3, [1, 3]))
    admin.heal()


@pytest.mark.full
def test_an_active_controller_that_is_stopped_is_replaced_without_a_timeout(start_cluster, name):
    admin = start_cluster(NO_TIMEOUTS)
    cluster = admin.cluster
    admin.create_topic(name, settings=TWO_IN_SYNC)
    sent = list(numbered(range(300)))
    for number in range(3):
        admin.observer.write(name, sent[number * 100 :][:100])
        stopped = active_controller(cluster)
        stopped.stop()
        for partition in range(3):
            admin.await_placement(name, partition, lambda it, gone=stopped.id: it.leader >= 0 and gone not in it.isr)
        admin.heal()
    assert_exactly_once(admin.observer.read(name), sent)


@pytest.mark.parametrize("controller", ["combined", "klamm"], ids=["combined", "apart"])
@pytest.mark.full
def test_five_voters_outlive_two(start_cluster, name, controller):
    admin = start_cluster(NO_TIMEOUTS, controller=controller, voters=5, brokers=5)
    cluster = admin.cluster
    for number in range(2):
        active_controller(cluster).kill()
        admin.create_topic(f"{name}-{number}", [[it.id for it in cluster.live_brokers]])
    active_controller(cluster).kill()
    assert errors(ask(admin.any_broker().port, timed_creation(name))) == ["REQUEST_TIMED_OUT"]
    admin.heal()
    assert topic_names(admin) >= {f"{name}-0", f"{name}-1"}


@pytest.mark.parametrize("survivor", ["active", pytest.param("standby", marks=pytest.mark.full)])
def test_without_a_majority_changes_are_refused_and_leaders_go_on(start_cluster, name, survivor):
    admin = start_cluster(controller="klamm")
    cluster = admin.cluster
    topic = admin.create_topic(name, settings=TWO_IN_SYNC)
    admin.create_internal_topics()
    producer = Producer(admin, name, "V2")
    kept = active_controller(cluster) if survivor == "active" else standbys(cluster)[0]
    for node in cluster.controllers:
        if node is not kept:
            node.kill()

    assert errors(ask(admin.any_broker().port, timed_creation(f"{name}-refused"))) == ["REQUEST_TIMED_OUT"]
    producer.write_everywhere(topic, "served", offset=1)
    producer.end(commit=True)
    admin.observer.wait_until_stable(name)
    assert [it.value for it in admin.observer.read(name)] == ["served"] * 3
    assert admin.committed_offset(name, topic, 0) == 1
    assert topic_names(admin) == {name}
    # Alone, it must not pass for the active controller.
    wait_for("the last controller to give up", lambda: errors(ask(kept.port, DESCRIBE)))

    admin.heal()
    create_topics(admin, f"{name}-later")


@pytest.mark.full
def test_without_a_majority_every_kind_of_change_gets_an_answer(start_cluster, name):
    admin = start_cluster()
    cluster = admin.cluster
    survivor = active_controller(cluster)
    topic = admin.create_topic(name, [[survivor.id]])
    # A broker asks the controller for a block of producer ids when it first needs one.
    call(lambda: survivor, build.init_producer(5, None))
    for node in standbys(cluster):
        node.kill()
    moves = [{"Name": name, "Partitions": [{"PartitionIndex": 0, "Replicas": [1, 2]}]}]
    changes = [
        timed_creation(f"{name}-refused"),
        build.grow(topic, 2).but(TimeoutMs=2000),
        request("AlterPartitionReassignments", 0, Topics=moves, TimeoutMs=2000),
        build.alter_incrementally(1, build.TOPIC, name, (build.SET, "retention.ms", "7200000")),
        DESCRIBE,
    ]
    for sent in changes:
        assert set(errors(ask(survivor.port, sent))) == {"REQUEST_TIMED_OUT"}, sent
    sent = list(numbered(range(100)))
    admin.observer.write(name, sent)
    assert_exactly_once(admin.observer.read(name), sent)
    survivor.stop()
    admin.heal()
    assert_exactly_once(admin.observer.read(name), sent)


@pytest.mark.full
def test_what_a_controller_acknowledged_outlives_it(start_cluster, name):
    admin = start_cluster(NO_TIMEOUTS, controller="klamm")
    cluster, created = admin.cluster, set()
    for number in range(15):
        active = active_controller(cluster)
        call(admin.any_broker, timed_creation(f"{name}-{number}").but(timeoutMs=60_000))
        active.kill()
        created.add(f"{name}-{number}")
        describe(cluster)
        active.start()
    cluster.brokers[1].restart()
    assert topic_names(admin) == created
