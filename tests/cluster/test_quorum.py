"""Klamm follows the active controller through a quorum of three, and serves while there is none."""

import pytest

from cluster.admin import Admin, call
from cluster.load import Load
from differential.pair import request
from harness.cluster import Cluster, bootstrap_setting

pytestmark = [pytest.mark.klamm_only, pytest.mark.full]


@pytest.fixture
def cluster(controller, tmp_path):
    cluster = Cluster(tmp_path, ["klamm"] * 3, controller=controller, voters=3)
    # One broker knows the controllers only by their addresses.
    settings = cluster.brokers[3].settings
    del settings["controller.quorum.voters"]
    settings |= bootstrap_setting(cluster.controllers)
    with cluster:
        yield cluster


def active_controller(cluster, broker):
    metadata = [{"TopicName": "__cluster_metadata", "Partitions": [{"PartitionIndex": 0}]}]
    reply = call(lambda: broker, request("DescribeQuorum", 1, Topics=metadata))
    [active] = (it for it in cluster.controllers if it.id == reply["Topics"][0]["Partitions"][0]["LeaderId"])
    return active


def test_the_active_controller_is_killed_and_then_all(cluster, processes, name):
    admin = Admin(cluster)
    with Load(admin, processes, name, ["franz-go"], restarts=2) as load:
        load.await_progress()
        first = active_controller(cluster, cluster.brokers[1])
        first.kill()
        [second] = {active_controller(cluster, broker) for broker in cluster.brokers.values()}
        assert second is not first
        admin.create_topic(f"{name}-after-one")
        cluster.brokers[3].kill()
        load.await_progress()
        admin.heal()
        admin.elect_preferred()

        for controller in cluster.controllers:
            controller.kill()
        load.await_progress()
        admin.heal()
        admin.create_topic(f"{name}-after-all")
        cluster.brokers[1].restart()
        load.await_progress()
        admin.await_in_sync()

    # However often the controllers were tried in turn, an outage tells of each problem once.
    told = []
    for line in cluster.brokers[2].events():
        if line["message"] == "can reach the active controller again":
            told = []
        elif line["message"].startswith("cannot reach the active controller"):
            assert line["message"] not in told
            told.append(line["message"])
