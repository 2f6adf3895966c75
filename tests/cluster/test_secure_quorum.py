"""Voters call each other over TLS and SASL, and only those who may do so change the quorum."""

import pytest

from cluster.admin import Admin, ask, call, errors
from cluster.logins import CONTROLLER_LOGIN, key_store, plain_login, trust
from cluster.producer import Producer
from cluster.quorum import DESCRIBE, Quorum, add_voter, create_topics, remove_voter
from differential import build
from differential.pair import request
from harness.cluster import Cluster
from harness.process import wait_for

pytestmark = pytest.mark.klamm_only

# As the protocol numbers them in an ACL.
CLUSTER, ALTER, DESCRIBE_OPERATION = 4, 7, 8


def secure_cluster(directory, protocol):
    """The test itself comes in by the plaintext listener as a super user."""
    settings = {
        "listener.security.protocol.map": f"PLAINTEXT:PLAINTEXT,CONTROLLER:{protocol}",
        "authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
        "super.users": "User:ANONYMOUS;User:node;User:CN=node",
    }
    if "SSL" in protocol:
        settings |= key_store(directory, "node") | trust(directory, "node")
        settings["listener.name.controller.ssl.client.auth"] = "required"
    if "SASL" in protocol:
        mechanisms = ("sasl.enabled.mechanisms", "sasl.mechanism.controller.protocol")
        settings |= dict.fromkeys(mechanisms, "PLAIN") | {CONTROLLER_LOGIN: plain_login("node")}
    return Cluster(directory, ["klamm"] * 3, settings, controller="combined", voters=3)


def through_a_broker(admin):
    return Quorum.of(call(admin.any_broker, DESCRIBE))


@pytest.mark.parametrize("protocol", [pytest.param("SSL", marks=pytest.mark.full), "SASL_SSL"])
def test_a_failover_and_a_new_disk_across_a_secure_listener(tmp_path, name, protocol):
    with secure_cluster(tmp_path, protocol) as cluster:
        admin = Admin(cluster)
        topic, producer = admin.create_topic(name), Producer(admin, name, "V2")
        producer.write_everywhere(topic, "secret", offset=1)
        active = cluster.brokers[through_a_broker(admin).leader]
        old = through_a_broker(admin).voters[active.id]["ReplicaDirectoryId"]
        active.lose_disk()
        producer.end(commit=True)
        admin.heal()
        wait_for(
            "the new disk to vote",
            lambda: through_a_broker(admin).voters.get(active.id, {}).get("ReplicaDirectoryId", old) != old,
        )
        admin.observer.wait_until_stable(name)
        assert [record.value for record in admin.observer.read(name)] == ["secret"] * 3


def test_a_user_of_the_controller_listener_needs_permissions(tmp_path, name):
    with secure_cluster(tmp_path, "SASL_PLAINTEXT") as cluster:
        admin = Admin(cluster)
        active = cluster.brokers[through_a_broker(admin).leader]
        standby = next(it for it in cluster.nodes if it is not active)
        metadata_log = build.Topic("__cluster_metadata", f"{1:032x}")
        for_nodes = [
            build.fetch(17, metadata_log),
            request("BrokerHeartbeat", 1, BrokerId=standby.id, WantFence=True),
            request("AllocateProducerIds", 0, BrokerId=standby.id),
        ]

        def as_alice(sent):
            return errors(ask(active.ports["CONTROLLER"], sent, "alice"))

        def allow(operation):
            rule = {"ResourceType": CLUSTER, "ResourceName": "kafka-cluster", "ResourcePatternType": 3}
            rule |= {"Principal": "User:alice", "Host": "*", "Operation": operation, "PermissionType": 3}
            call(admin.any_broker, request("CreateAcls", 3, Creations=[rule]))

        refused = ["CLUSTER_AUTHORIZATION_FAILED"]
        assert errors(ask(active.ports["CONTROLLER"], DESCRIBE)) == ["closed"]
        for sent in [*for_nodes, DESCRIBE, add_voter(standby), remove_voter(standby)]:
            assert as_alice(sent) == refused, sent
        creation = request("CreateTopics", 7, Topics=[build.new_topic(name)], timeoutMs=60_000)
        assert as_alice(creation) == ["TOPIC_AUTHORIZATION_FAILED"]

        allow(DESCRIBE_OPERATION)
        wait_for("the first rule", lambda: not as_alice(DESCRIBE))
        assert as_alice(remove_voter(standby)) == refused
        allow(ALTER)
        wait_for("the second rule", lambda: not as_alice(remove_voter(standby)))
        assert standby.id not in through_a_broker(admin).voters
        assert [as_alice(sent) for sent in for_nodes] == [refused] * len(for_nodes)


@pytest.mark.full
@pytest.mark.parametrize("fault", ["certificate", "password", "CLUSTER_AUTHORIZATION_FAILED"])
def test_a_controller_that_is_not_admitted_says_why_and_gets_nothing(tmp_path, name, fault):
    with secure_cluster(tmp_path, "SASL_SSL") as cluster:
        admin = Admin(cluster)
        create_topics(admin, name)
        stranger = cluster.add_node(200, "controller")
        stranger.settings |= {"controller.quorum.auto.join.enable": "true"} | {
            "certificate": key_store(tmp_path, "stranger"),
            "password": {CONTROLLER_LOGIN: plain_login("node", "wrong")},
            "CLUSTER_AUTHORIZATION_FAILED": {CONTROLLER_LOGIN: plain_login("alice")},
        }[fault]
        stranger.spawn()
        outputs = (stranger.process.stdout, stranger.process.stderr)
        wait_for("the cause", lambda: any(fault in it.read_text() for it in outputs))
        assert not any(name.encode() in it.read_bytes() for it in stranger.data.rglob("*") if it.is_file())
        quorum = through_a_broker(admin)
        assert stranger.id not in quorum.voters | quorum.observers
        cluster.forget(stranger)
