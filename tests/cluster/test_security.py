"""Nodes call each other over TLS and SASL, and only nodes may send what is meant for nodes."""

import pytest

from cluster.admin import OFFSETS, TRANSACTIONS, Admin, ask, call, errors
from cluster.logins import CONTROLLER_LOGIN, key_store, plain_login, trust
from cluster.producer import Producer
from differential import build
from differential.connection import PASSWORD
from differential.pair import request
from harness.brokers import CLUSTER_ID
from harness.cluster import Cluster
from harness.process import wait_for

pytestmark = [pytest.mark.klamm_only, pytest.mark.full, pytest.mark.xdist_group("secure")]

SCRAM = "org.apache.kafka.common.security.scram.ScramLoginModule required"
IMPATIENT = {"initial.broker.registration.timeout.ms": "5000"}
KLAMM, KAFKA = 1, 2
# As the protocol numbers them in an ACL.
TOPIC, TRANSACTIONAL_ID, ALL = 2, 5, 2


@pytest.fixture(scope="module", params=[("SASL_SSL", "SSL"), ("SSL", "SASL_SSL")], ids="brokers-{0[0]}".format)
def cluster(request, controller, tmp_path_factory):
    """The test itself comes in by the plaintext listener as a super user, or by USERS as alice."""
    between_brokers, to_controller = request.param
    directory = tmp_path_factory.mktemp("secure")
    settings = key_store(directory, "node") | trust(directory, "node")
    settings |= {
        "listener.security.protocol.map": (
            f"PLAINTEXT:PLAINTEXT,USERS:SASL_PLAINTEXT,NODES:{between_brokers},CONTROLLER:{to_controller}"
        ),
        "inter.broker.listener.name": "NODES",
        "ssl.client.auth": "required",
        "sasl.enabled.mechanisms": "PLAIN",
        "sasl.mechanism.controller.protocol": "PLAIN",
        "sasl.mechanism.inter.broker.protocol": "SCRAM-SHA-512",
        "listener.name.users.plain.sasl.jaas.config": plain_login("node"),
        "authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
        "super.users": "User:ANONYMOUS;User:node;User:CN=node",
    }
    if between_brokers == "SASL_SSL":
        settings |= {
            "listener.name.nodes.sasl.enabled.mechanisms": "SCRAM-SHA-512",
            "listener.name.nodes.scram-sha-512.sasl.jaas.config": f'{SCRAM} username="node" password="{PASSWORD}";',
        }
    else:
        settings[CONTROLLER_LOGIN] = plain_login("node")
    scram = ["--add-scram", f"SCRAM-SHA-512=[name=node,password={PASSWORD}]"]
    listeners = ["PLAINTEXT", "USERS", "NODES"]
    kinds = ["klamm", "kafka", "klamm"]
    with Cluster(directory, kinds, settings, controller=controller, listeners=listeners, format_options=scram) as it:
        Admin(it).create_internal_topics()
        yield it


@pytest.fixture
def admin(cluster):
    return Admin(cluster)


def allow_alice(admin, resource_type, resource, operation):
    """Returns once every broker has the rule."""
    rule = {"ResourceType": resource_type, "Operation": operation, "PermissionType": 3}
    creation = rule | {"ResourceName": resource, "ResourcePatternType": 3, "Principal": "User:alice", "Host": "*"}
    call(admin.any_broker, request("CreateAcls", 3, Creations=[creation]))
    unset = {"PrincipalFilter": None, "HostFilter": None, "PatternTypeFilter": 1, "PermissionType": 1}
    find = request("DescribeAcls", 3, ResourceTypeFilter=1, ResourceNameFilter=resource, Operation=operation, **unset)
    wait_for("the rule", lambda: all(ask(it.port, find)["Resources"] for it in admin.cluster.live_brokers))


@pytest.mark.parametrize("order", [[1, 2, 3], [2, 3, 1]], ids=["klamm-coordinates", "kafka-coordinates"])
def test_replicas_markers_and_verification_cross_secure_listeners(admin, name, order):
    admin.arrange(TRANSACTIONS, order)
    topic, producer = admin.create_topic(name, settings={"min.insync.replicas": "3"}), Producer(admin, name, "V2")
    producer.write_everywhere(topic, "secret", offset=1)
    producer.end(commit=True)
    admin.observer.wait_until_stable(name)
    assert [record.value for record in admin.observer.read(name)] == ["secret"] * 3
    assert admin.committed_offset(name, topic, 0) == 1
    admin.assert_replicas_agree(name, TRANSACTIONS, OFFSETS)


def test_a_user_who_may_use_a_topic_cannot_act_as_a_node(admin, name):
    topic, producer = admin.create_topic(name, [[KLAMM, 3], [KAFKA, 3]]), Producer(admin, name, "V2")
    allow_alice(admin, resource_type=TOPIC, resource=name, operation=ALL)
    allow_alice(admin, resource_type=TRANSACTIONAL_ID, resource=name, operation=ALL)

    def refusals(broker_id, partition):
        producer.write(topic, partition, "open")
        marker = {
            "ProducerId": producer.identity.id,
            "ProducerEpoch": producer.identity.epoch + 1,
            "TransactionResult": True,
            "Topics": [{"Name": name, "PartitionIndexes": [partition]}],
        }
        requests = [
            build.fetch(16, topic, partition=partition),
            build.fetch(16, topic, partition=partition).but(ReplicaState={"ReplicaId": 3}),
            build.fetch(12, topic, partition=partition).but(ReplicaId=3),
            request("WriteTxnMarkers", 1, Markers=[marker]),
            build.add_partitions(4, producer.identity, (topic, partition)),
        ]
        return [errors(ask(admin.cluster.brokers[broker_id].ports["USERS"], it, "alice")) for it in requests]

    as_follower, as_broker = ["TOPIC_AUTHORIZATION_FAILED"], ["CLUSTER_AUTHORIZATION_FAILED"]
    assert refusals(KLAMM, 0) == refusals(KAFKA, 1) == [[], as_follower, as_follower, as_broker, as_broker]
    assert not admin.is_stable(topic, 0)
    producer.end(commit=False)


def test_the_controller_checks_a_forwarded_request_against_its_sender(admin, name):
    port = admin.cluster.brokers[KLAMM].ports["USERS"]
    create = request("CreateTopics", 7, Topics=[build.new_topic(name)], timeoutMs=build.TIMEOUT_MS)
    assert errors(ask(port, create, "alice")) == ["TOPIC_AUTHORIZATION_FAILED"]
    allow_alice(admin, resource_type=TOPIC, resource=name, operation=ALL)
    wait_for("the controller to apply the rule", lambda: not errors(ask(port, create, "alice")))
    admin.await_placement(name, 0, lambda it: it.leader >= 0)


def test_a_broker_that_the_controller_does_not_admit_says_why(cluster, tmp_path):
    stranger = key_store(tmp_path, "stranger")
    cases = [(trust(tmp_path, "stranger"), "certificate")]
    if CONTROLLER_LOGIN not in cluster.brokers[KLAMM].settings:
        cases += [(stranger, "certificate")]
    else:
        cases += [
            ({CONTROLLER_LOGIN: plain_login("node", "wrong")}, "password"),
            ({CONTROLLER_LOGIN: plain_login("alice")}, "does not allow this broker to ask for the cluster's id"),
            ({CONTROLLER_LOGIN: plain_login("alice"), "klamm.cluster.id": CLUSTER_ID}, "this broker ClusterAction"),
        ]
    for number, (settings, cause) in enumerate(cases):
        with cluster.newcomer(tmp_path / f"newcomer-{number}", 4) as newcomer:
            newcomer.settings |= IMPATIENT | settings
            assert cause.lower() in newcomer.refusal().lower()
            assert not (newcomer.data / "meta.properties").exists()
