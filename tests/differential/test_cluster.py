"""Version negotiation, malformed requests, and what one node says about its cluster."""

import importlib
import pkgutil

import pytest

import differential
from differential import build, page, steps
from differential.build import MISSING
from differential.coverage import COVERED, every_version
from differential.pair import request

SOFTWARE = {"ClientSoftwareName": "differential", "ClientSoftwareVersion": "1.0"}


def test_every_advertised_version_has_a_case(pair):
    for module in pkgutil.walk_packages(differential.__path__, "differential."):
        if ".test_" in module.name:
            importlib.import_module(module.name)
    names = {key: api for api, (key, _) in page.served().items()}
    advertised = {
        (names.get(api["ApiKey"], api["ApiKey"]), version)
        for api in pair.ask_klamm(request("ApiVersions", 0))["ApiKeys"]
        for version in range(api["MinVersion"], api["MaxVersion"] + 1)
    }
    assert advertised == COVERED


@every_version("ApiVersions")
def test_a_served_api_has_all_of_its_versions(pair, version):
    kafka, klamm = pair.apart("unserved", request("ApiVersions", version, **SOFTWARE))
    for field, name in (("ApiKeys", "ApiKey"), ("SupportedFeatures", "Name"), ("FinalizedFeatures", "Name")):
        if field in kafka:
            kafka[field] = [it for it in kafka[field] if it[name] in {ours[name] for ours in klamm[field]}]
    markers_key, _ = page.served()["WriteTxnMarkers"]
    next(it for it in kafka["ApiKeys"] if it["ApiKey"] == markers_key)["MinVersion"] = 0
    pair.alike(kafka, klamm)


@every_version("ApiVersions", since=3)
def test_a_client_introduces_itself_badly(pair, version):
    for name in ("", "a b", "-a", "a."):
        pair.expect(request("ApiVersions", version, **SOFTWARE).but(ClientSoftwareName=name), "INVALID_REQUEST")


@every_version("ApiVersions", since=5)
def test_a_client_names_the_wrong_broker(pair, version):
    cluster = pair.ok(build.metadata(12))["ClusterId"]
    for cluster_id, node in ((cluster, -1), (None, 1), (cluster, 2), ("another", 1)):
        pair.send(request("ApiVersions", version, ClusterId=cluster_id, NodeId=node, **SOFTWARE))


@pytest.mark.full
def test_versions_that_are_not_served_close_the_connection(pair):
    for api, (_, versions) in page.served().items():
        for version in (versions[0] - 1, versions[-1] + 1):
            if api != "ApiVersions":
                pair.expect(request(api, version), "closed")


def test_requests_of_the_wrong_size(pair):
    for version in (8, 12):
        pair.ok(build.metadata(version)._replace(resize=9))
        for missing in (1, 4, 20):
            pair.expect(build.metadata(version)._replace(resize=-missing), "closed")
    pair.expect(request("DescribeGroups", 5, Groups=None), "closed")
    pair.expect(request("Heartbeat", 3, GroupId=None), "closed")


@every_version("FindCoordinator")
def test_finding_coordinators(pair, version):
    for key_type in (0, 1, 3, -1):
        for keys in ([pair.name], [""], ["b", "a", "b"]):
            pair.send(request("FindCoordinator", version, KeyType=key_type, Key=keys[0], CoordinatorKeys=keys))
    pair.ok(request("FindCoordinator", version))


@every_version("DescribeCluster")
def test_describing_the_cluster(pair, version):
    for endpoint in (0, 1, 2, 3):
        for include in (False, True):
            fields = {"IncludeClusterAuthorizedOperations": include, "IncludeFencedBrokers": include}
            pair.send(request("DescribeCluster", version, EndpointType=endpoint, **fields))


@every_version("DescribeQuorum")
def test_describing_the_quorum(pair, version):
    for name, partitions in (("__cluster_metadata", [0]), ("__cluster_metadata", [1]), ("other", [0]), ("other", [])):
        topics = [{"TopicName": name, "Partitions": [{"PartitionIndex": it} for it in partitions]}]
        pair.send(request("DescribeQuorum", version, Topics=topics))
    pair.send(request("DescribeQuorum", version))


@every_version("ElectLeaders")
def test_elections(pair, topic, version):
    named = [{"Topic": topic.name, "Partitions": [1, 0, 2]}, {"Topic": MISSING.name, "Partitions": [0]}]
    for election in (0, 1, 2):
        for partitions in (named, [], None):
            pair.send(request("ElectLeaders", version, ElectionType=election, TopicPartitions=partitions))


@every_version("AlterPartitionReassignments")
def test_reassignments(pair, topic, version):
    for name, index in ((topic.name, 0), (topic.name, 2), (MISSING.name, 0)):
        for replicas in ([1], None, [], [2], [1, 1], [1, 2], [-1]):
            topics = [{"Name": name, "Partitions": [{"PartitionIndex": index, "Replicas": replicas}]}]
            for allow in (True, False):
                pair.send(
                    request("AlterPartitionReassignments", version, Topics=topics, AllowReplicationFactorChange=allow)
                )
    steps.settle_metadata(pair)
    pair.ok(build.metadata(12, topic.name))


@every_version("ListPartitionReassignments")
def test_listing_reassignments(pair, topic, version):
    for topics in (None, [], [{"Name": it.name, "PartitionIndexes": [0, 9]} for it in (topic, MISSING)]):
        pair.ok(request("ListPartitionReassignments", version, Topics=topics))


ACL = {
    "ResourceType": 2,
    "ResourceName": "topic",
    "Principal": "User:a",
    "Host": "*",
    "Operation": 3,
    "PermissionType": 3,
}
ANY_ACL = {"ResourceTypeFilter": 1, "ResourceNameFilter": None, "Operation": 1, "PermissionType": 1}


@every_version("DescribeAcls")
def test_describing_acls(pair, version):
    pair.expect(request("DescribeAcls", version, **ANY_ACL), "SECURITY_DISABLED")


@every_version("CreateAcls")
def test_creating_acls(pair, version):
    pair.expect(request("CreateAcls", version, Creations=[ACL, ACL]), "SECURITY_DISABLED")
    pair.ok(request("CreateAcls", version))


@every_version("DeleteAcls")
def test_deleting_acls(pair, version):
    pair.expect(request("DeleteAcls", version, Filters=[ANY_ACL, ANY_ACL]), "SECURITY_DISABLED")
    pair.ok(request("DeleteAcls", version))
