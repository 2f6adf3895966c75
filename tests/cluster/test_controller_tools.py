"""Kafka's tools show and change Klamm's quorum, through a broker or with `--bootstrap-controller`."""

import base64
import re

import pytest

from cluster.admin import call
from cluster.quorum import active_controller, await_observer, await_voters, create_topics, directory_id, standbys
from differential import build
from harness.brokers import CLUSTER_ID
from harness.process import wait_for
from tools.commands import Tools

pytestmark = [pytest.mark.klamm_only, pytest.mark.full]


@pytest.fixture
def admin(start_cluster):
    admin = start_cluster(controller="klamm")
    await_voters(admin.cluster, *admin.cluster.controllers)
    return admin


@pytest.fixture(params=["server", "controller"])
def tools(request, admin, processes):
    """A standby has to show the way to the active controller."""
    controller = standbys(admin.cluster)[0].controller_address if request.param == "controller" else None
    return Tools(admin.any_broker(), processes, controller)


def printed_id(node):
    return base64.urlsafe_b64encode(bytes.fromhex(directory_id(node))).decode().rstrip("=")


def test_metadata_quorum_describes(admin, tools):
    cluster = admin.cluster
    active = active_controller(cluster)
    status = dict(re.findall(r"(?m)^(\w+):\s+(.*)$", tools.run("metadata-quorum describe --status")))
    assert (status["ClusterId"], status["LeaderId"]) == (CLUSTER_ID, str(active.id))
    for node in cluster.controllers:
        assert printed_id(node) in status["CurrentVoters"]
        assert f"CONTROLLER://{node.controller_address}" in status["CurrentVoters"]
    roles = {
        it: "Leader" if it is active else "Follower" if it in cluster.controllers else "Observer"
        for it in cluster.nodes
    }
    expected = sorted((str(node.id), role) for node, role in roles.items())
    assert tools.table("metadata-quorum describe --replication", "NodeId", "Status") == expected


def test_metadata_quorum_adds_and_removes_a_controller(admin, tools):
    cluster = admin.cluster
    voters = list(cluster.controllers)
    added = cluster.add_node(200, "controller")
    added.start()
    await_observer(cluster, added)
    assert "Added controller 200" in tools.run(f"metadata-quorum --command-config {added.properties} add-controller")
    await_voters(cluster, *voters, added)

    removed = active_controller(cluster)
    which = f"--controller-id {removed.id} --controller-directory-id {printed_id(removed)}"
    assert f"controller {removed.id}" in tools.run(f"metadata-quorum remove-controller {which}")
    await_voters(cluster, *(it for it in cluster.controllers if it is not removed))


def test_the_other_tools_that_take_a_controller(admin, processes, name):
    cluster = admin.cluster
    tools = Tools(admin.any_broker(), processes, standbys(cluster)[0].controller_address)
    assert CLUSTER_ID in tools.run("cluster cluster-id")
    assert tools.table("cluster list-endpoints", "ID", "PORT") == [
        (str(it.id), str(it.port)) for it in cluster.controllers
    ]
    levels = dict(re.findall(r"Feature: (\S+).*FinalizedVersionLevel: (\S+)", tools.run("features describe")))
    assert levels["transaction.version"] == "2"

    create_topics(admin, name)
    tools.run("configs --alter --entity-type brokers --entity-default --add-config log.retention.ms=7200000")
    assert "log.retention.ms=7200000" in tools.run("configs --describe --entity-type brokers --entity-default")
    sent = build.describe_configs(4, build.TOPIC, name, ["retention.ms"])
    wait_for("the setting", lambda: call(admin.any_broker, sent)["Results"][0]["Configs"][0]["Value"] == "7200000")
    assert tools.run("reassign-partitions --list") == "No partition reassignments found.\n"

    gone = cluster.add_node(4, "broker")
    gone.start()
    gone.stop()
    assert "no longer registered" in tools.run("cluster unregister --id 4")
