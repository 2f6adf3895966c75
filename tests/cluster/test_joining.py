"""A broker that may not join says why and writes nothing; one that may finds the cluster as it is."""

import json
import shutil

import pytest

from clients.records import assert_exactly_once, numbered
from cluster.admin import call
from cluster.replicas import replica_directories
from differential.pair import request
from harness.brokers import CLUSTER_ID, Klamm
from harness.observer import Observer
from harness.process import wait_for
from tools.commands import Tools

pytestmark = [pytest.mark.klamm_only, pytest.mark.xdist_group("klamms")]

OTHER_CLUSTER = "some-other-cluster-00w"
IMPATIENT = {"initial.broker.registration.timeout.ms": "3000"}
NEW_ID = 4


@pytest.fixture
def newcomer(klamms, tmp_path):
    with klamms.cluster.newcomer(tmp_path / "newcomer", NEW_ID) as node:
        yield node


def broker_ids(admin):
    """Fenced ones too."""
    reply = call(admin.any_broker, request("DescribeCluster", 2, IncludeFencedBrokers=True))
    return sorted(it["BrokerId"] for it in reply["Brokers"])


def refusal(admin, node):
    def files():
        # The lock is taken before anything can be checked.
        return {it: it.read_bytes() for it in node.data.rglob("*") if it.is_file() and it.name != ".lock"}

    before = files()
    message = node.refusal()
    assert files() == before
    assert broker_ids(admin) == [1, 2, 3]
    return message


def test_a_wrong_cluster_id(klamms, newcomer):
    newcomer.settings["klamm.cluster.id"] = OTHER_CLUSTER
    message = refusal(klamms, newcomer)
    assert f"klamm.cluster.id belongs to cluster {OTHER_CLUSTER}" in message
    assert f"cluster {CLUSTER_ID}" in message


def test_a_directory_from_another_cluster(klamms, newcomer):
    newcomer.data.mkdir()
    (newcomer.data / "meta.properties").write_text(f"version=1\ncluster.id={OTHER_CLUSTER}\nnode.id={NEW_ID}\n")
    message = refusal(klamms, newcomer)
    assert f"log.dirs belongs to cluster {OTHER_CLUSTER}" in message
    assert f"cluster {CLUSTER_ID}" in message


def test_a_node_id_in_use(klamms, newcomer):
    newcomer.settings |= IMPATIENT | {"node.id": "2"}
    assert "node.id 2 is in use" in refusal(klamms, newcomer)
    reply = call(klamms.any_broker, request("DescribeCluster", 2))
    assert {it["BrokerId"]: it["Port"] for it in reply["Brokers"]}[2] == klamms.cluster.brokers[2].port


def test_a_node_id_in_use_by_a_broker_with_the_only_replica_of_a_topic(klamms, newcomer, name):
    klamms.create_topic(name, [[2]])
    newcomer.settings |= IMPATIENT | {"node.id": "2"}
    assert "node.id 2 is in use" in refusal(klamms, newcomer)


def test_an_empty_directory_in_place_of_the_only_replica_of_a_topic(klamms, newcomer, name):
    klamms.create_topic(name, [[2]])
    klamms.cluster.brokers[2].kill()
    newcomer.settings["node.id"] = "2"
    assert "is empty or missing, and held" in refusal(klamms, newcomer)


def test_a_controller_that_cannot_be_reached(klamms, newcomer, tmp_path):
    with klamms.cluster.newcomer(tmp_path / "never-started", NEW_ID + 1) as absent:
        newcomer.settings |= IMPATIENT | {"controller.quorum.bootstrap.servers": absent.address}
        message = refusal(klamms, newcomer)
    assert "no controller answered" in message
    assert absent.address in message


def test_a_broker_in_place_of_a_controller(klamms, newcomer):
    address = klamms.cluster.brokers[1].address
    newcomer.settings |= IMPATIENT | {"controller.quorum.bootstrap.servers": address}
    assert f"{address} is not the listener of a Kafka controller" in refusal(klamms, newcomer)


@pytest.mark.parametrize(
    ("cluster_id", "cause"), [(OTHER_CLUSTER, "log.dirs belongs to cluster"), (CLUSTER_ID, "a lone broker's topics")]
)
def test_the_directory_of_a_lone_broker(klamms, newcomer, cluster_id, cause):
    with Klamm(newcomer.data.parent, {"node.id": str(NEW_ID), "klamm.cluster.id": cluster_id}) as lone:
        Observer(lone).create_topic("orders", 1)
        Observer(lone).write("orders", [("key", "value")])
    assert cause in refusal(klamms, newcomer)


def test_the_directory_of_a_member_is_not_started_alone(klamms, newcomer, name):
    klamms.create_topic(name)
    member = klamms.cluster.brokers[2]
    member.stop()
    shutil.copytree(member.data, newcomer.data)
    newcomer.settings = {"node.id": "2"}
    assert "belongs to a member of a cluster" in refusal(klamms, newcomer)


@pytest.mark.full
def test_a_new_broker_starts_from_a_snapshot_and_can_be_unregistered(klamms, newcomer, processes, name):
    klamms.create_topic(name, [[1, 2]] * 100, {"retention.ms": "7200000"})
    metadata = klamms.cluster.controllers[0].metadata_log
    wait_for(
        "a snapshot with the topic",
        lambda: any(name.encode() in it.read_bytes() for it in metadata.glob("*.checkpoint")),
    )
    newcomer.start()
    assert f"cluster.id={CLUSTER_ID}" in (newcomer.data / "meta.properties").read_text()
    assert klamms.placements(seen_by=newcomer) == klamms.placements()
    tools = Tools(newcomer, processes)
    assert "  retention.ms=7200000 " in tools.run(f"configs --describe --topic {name}")
    tools.run(f"topics --delete --topic {name}")

    Tools(klamms.any_broker(), processes).run(f"cluster unregister --id {NEW_ID}")
    newcomer.await_death(1)
    assert f"node.id {NEW_ID} has been unregistered" in newcomer.process.stderr.read_text()


@pytest.mark.full
def test_replicas_are_spread_over_two_log_directories_and_found_again(klamms, processes, name):
    third = klamms.cluster.brokers[3]
    klamms.create_topic(name, [[3]] * 8)
    sent = list(numbered(range(1000)))
    klamms.observer.write(name, sent)
    places = {it.name: str(it.parent) for index in range(8) for it in replica_directories(third, name, index)}
    assert set(places.values()) == set(third.settings["log.dirs"].split(","))

    third.kill()
    klamms.heal()
    assert_exactly_once(klamms.observer.read(name), sent)
    listing = Tools(third, processes).run(f"log-dirs --describe --broker-list 3 --topic-list {name}")
    [broker] = json.loads(listing.splitlines()[-1])["brokers"]
    assert {entry["partition"]: it["logDir"] for it in broker["logDirs"] for entry in it["partitions"]} == places


def test_one_of_two_log_directories_is_replaced(klamms, name):
    third = klamms.cluster.brokers[3]
    # Topics of other tests may have their only replica here, and a broker does not start without that.
    alone = {topic for (topic, _), it in klamms.placements().items() if it.replicas == [3]}
    if alone:
        call(klamms.any_broker, request("DeleteTopics", 5, TopicNames=list(alone), TimeoutMs=60_000))
    klamms.create_topic(name, [[3, 1]] * 4)
    sent = list(numbered(range(1000)))
    klamms.observer.write(name, sent)
    third.stop()
    shutil.rmtree(third.settings["log.dirs"].split(",")[1])
    klamms.heal()
    klamms.elect_preferred(name)
    assert_exactly_once(klamms.observer.read(name), sent)
    klamms.assert_replicas_agree(name)
