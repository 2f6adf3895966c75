"""The controller's decisions, which are the same whether it is Klamm's or Kafka's."""

from collections import Counter

import pytest

from clients.records import assert_exactly_once, numbered
from cluster.admin import Admin, ask, call, errors
from cluster.quorum import create_topics
from differential import build
from differential.batches import Record, batch
from differential.pair import request
from harness.cluster import Cluster
from harness.process import wait_for

pytestmark = [pytest.mark.klamm_only, pytest.mark.xdist_group("racks")]

RACKS = {1: "a", 2: "a", 3: "b", 4: "b"}
TWO_IN_SYNC = {"min.insync.replicas": "2"}


@pytest.fixture(scope="module")
def cluster(controller, tmp_path_factory):
    cluster = Cluster(tmp_path_factory.mktemp("racks"), ["klamm"] * len(RACKS), controller=controller)
    for broker in cluster.brokers.values():
        broker.settings["broker.rack"] = RACKS[broker.id]
    with cluster:
        yield cluster


@pytest.fixture
def admin(cluster):
    admin = Admin(cluster)
    admin.heal()
    return admin


def write(admin, topic, value):
    call(admin.leader(topic.name, 0), build.produce(12, topic, batch([Record(value=value.encode())])))


def values(admin, topic):
    return [record.value for record in admin.observer.read(topic.name)]


def await_state(admin, topic, **wanted):
    sent = request("DescribeTopicPartitions", 0, Topics=[{"Name": topic.name}], Cursor=None)

    def state():
        found = call(admin.any_broker, sent)["Topics"][0]["Partitions"][0]
        return {key: sorted(found[key]) if isinstance(found[key], list) else found[key] for key in wanted}

    try:
        wait_for(f"{topic.name} to have {wanted}", lambda: state() == wanted)
    except AssertionError as failure:
        failure.add_note(f"it has {state()}")
        raise


def reassign(name, replicas):
    moves = [{"Name": name, "Partitions": [{"PartitionIndex": 0, "Replicas": replicas}]}]
    return request("AlterPartitionReassignments", 0, Topics=moves)


def reassignments(admin):
    listed = call(admin.any_broker, request("ListPartitionReassignments", 0, Topics=None))["Topics"]
    return {it["Name"]: [(at["AddingReplicas"], at["RemovingReplicas"]) for at in it["Partitions"]] for it in listed}


def test_replicas_are_spread_over_racks_and_leaders_over_brokers(admin, name):
    create_topics(admin, name, partitions=60, replicas=2)
    placements = admin.placements(name).values()
    assert all(sorted(RACKS[it] for it in placement.replicas) == ["a", "b"] for placement in placements)
    assert Counter(RACKS[it.leader] for it in placements) == {"a": 30, "b": 30}
    assert {it.leader for it in placements} == set(RACKS)


def test_a_broker_that_is_down_leads_no_new_partition(admin, name):
    admin.cluster.brokers[4].stop()
    create_topics(admin, name, partitions=8, replicas=4)
    for placement in admin.placements(name).values():
        assert (sorted(placement.replicas), placement.isr) == ([1, 2, 3, 4], [1, 2, 3])
        assert placement.leader == placement.replicas[0]
    too_many = request("CreateTopics", 7, Topics=[build.new_topic(f"{name}-5", ReplicationFactor=5)], timeoutMs=60_000)
    assert errors(ask(admin.any_broker().port, too_many)) == ["INVALID_REPLICATION_FACTOR"]


def test_a_broker_that_stops_has_handed_over_before_it_ends(admin, name):
    admin.create_topic(name, [[2, 3, 1], [2, 1, 3], [3, 2, 1]])
    admin.cluster.brokers[2].stop()
    for broker in admin.cluster.live_brokers:
        assert [it.leader for _, it in sorted(admin.placements(name, broker).items())] == [3, 1, 3]


def test_a_reassignment_waits_for_the_new_replica_and_can_be_cancelled(admin, name):
    topic = admin.create_topic(name, [[1, 2]])
    write(admin, topic, "kept")
    admin.cluster.brokers[4].stop()
    call(admin.any_broker, reassign(name, [4, 2]))
    assert reassignments(admin) == {name: [([4], [1])]}
    call(admin.any_broker, reassign(name, None))
    await_state(admin, topic, LeaderId=1, ReplicaNodes=[1, 2])
    assert errors(ask(admin.any_broker().port, reassign(name, None))) == ["NO_REASSIGNMENT_IN_PROGRESS"]
    assert errors(ask(admin.any_broker().port, reassign(name, [1, 9]))) == ["INVALID_REPLICA_ASSIGNMENT"]

    call(admin.any_broker, reassign(name, [4, 2]))
    admin.cluster.controllers[0].kill()
    admin.heal()
    await_state(admin, topic, LeaderId=4, ReplicaNodes=[2, 4])
    assert reassignments(admin) == {}
    assert values(admin, topic) == ["kept"]


def test_an_eligible_replica_leads_when_the_last_in_sync_one_dies(admin, name):
    brokers = admin.cluster.brokers
    topic = admin.create_topic(name, [[2, 3, 4]], TWO_IN_SYNC)
    write(admin, topic, "three")
    brokers[4].stop()
    write(admin, topic, "two")
    brokers[3].stop()
    await_state(admin, topic, IsrNodes=[2], EligibleLeaderReplicas=[3])
    brokers[2].kill()
    await_state(admin, topic, LeaderId=-1, EligibleLeaderReplicas=[2, 3])

    # The first to come back lacks a record, and the second may have lost some in its crash.
    brokers[4].start()
    brokers[2].start()
    await_state(admin, topic, LeaderId=-1, EligibleLeaderReplicas=[3])
    brokers[3].start()
    await_state(admin, topic, LeaderId=3, IsrNodes=[2, 3, 4], EligibleLeaderReplicas=[])
    assert values(admin, topic) == ["three", "two"]


def test_a_topic_that_allows_it_gets_an_unclean_leader(admin, name):
    brokers = admin.cluster.brokers
    topic = admin.create_topic(name, [[2, 3]], {"unclean.leader.election.enable": "true"})
    write(admin, topic, "both")
    brokers[3].stop()
    write(admin, topic, "lost")
    brokers[2].stop()
    brokers[3].start()
    write(admin, topic, "later")
    admin.heal()
    assert values(admin, topic) == ["both", "later"]
    admin.assert_replicas_agree(name)


@pytest.mark.full
def test_a_silent_broker_is_fenced_and_comes_back(admin, name):
    admin.create_topic(name, [[2, 3, 1]], TWO_IN_SYNC)
    sent = list(numbered(range(200)))
    admin.observer.write(name, sent[:100])
    with admin.cluster.brokers[2].frozen():
        admin.await_placement(name, 0, lambda it: (it.leader, it.isr) == (3, [1, 3]))
        admin.observer.write(name, sent[100:])
    admin.await_in_sync()
    assert_exactly_once(admin.observer.read(name), sent)
    admin.assert_replicas_agree(name)


def test_no_producer_id_is_given_twice(admin):
    def new_ids():
        sent = build.init_producer(5, None)
        return [call(lambda at=it: at, sent)["ProducerId"] for it in admin.cluster.live_brokers]

    ids = new_ids()
    admin.cluster.controllers[0].kill()
    admin.heal()
    for broker in admin.cluster.live_brokers:
        broker.restart()
    ids += new_ids()
    assert len(set(ids)) == 2 * len(RACKS)


def test_preferred_leaders_come_back_by_themselves(start_cluster, controller, name):
    settings = {"auto.leader.rebalance.enable": "true", "leader.imbalance.check.interval.seconds": "1"}
    admin = start_cluster(settings, controller=controller, voters=1, brokers=2)
    admin.create_topic(name, [[2, 1]])
    admin.cluster.brokers[2].stop()
    admin.await_placement(name, 0, lambda it: it.leader == 1)
    admin.heal()
    admin.await_placement(name, 0, lambda it: it.leader == 2)
