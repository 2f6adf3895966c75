"""The tools that ask about a cluster get one node's answers."""

import re

import pytest

pytestmark = pytest.mark.full


def test_broker_api_versions_lists_the_node(tools, broker):
    printed = tools.run("broker-api-versions")
    assert printed.startswith(f"{broker.address} (id: 1 ")
    assert "Produce(0): 0 to 13 [usable: 13]" in printed


def test_cluster_prints_the_id_on_disk(tools, broker):
    stored = re.search(r"cluster\.id=(\S+)", (broker.data / "meta.properties").read_text())[1]
    assert tools.run("cluster cluster-id") == f"Cluster ID: {stored}\n"
    assert tools.table("cluster list-endpoints", "ID", "HOST", "PORT") == [("1", "127.0.0.1", str(broker.port))]


def test_features_shows_the_levels_in_force(tools):
    levels = dict(re.findall(r"Feature: (\S+).*FinalizedVersionLevel: (\S+)", tools.run("features describe")))
    assert (levels["transaction.version"], levels["group.version"]) == ("2", "1")
    assert levels["metadata.version"].startswith("4.4")


def test_metadata_quorum_shows_one_leader(tools):
    status = dict(re.findall(r"(?m)^(\w+):\s+(.*)$", tools.run("metadata-quorum describe --status")))
    assert (status["LeaderId"], status["MaxFollowerLag"]) == ("1", "0")
    assert int(status["HighWatermark"]) > 0
    assert tools.table("metadata-quorum describe --replication", "NodeId", "Lag", "Status") == [("1", "0", "Leader")]


def test_there_is_nothing_to_elect_or_reassign(tools, observer, name):
    observer.create_topic(name, 1)
    elected = tools.run(f"leader-election --election-type preferred --topic {name} --partition 0")
    assert elected == f"Valid replica already elected for partitions {name}-0\n"
    assert tools.run("reassign-partitions --list") == "No partition reassignments found.\n"
