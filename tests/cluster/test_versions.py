"""Klamm joins clusters that are older than Kafka 4.4, and refuses one that is ahead of it."""

import re

import pytest

from cluster.admin import OFFSETS, TRANSACTIONS, Admin, ask, call
from cluster.producer import Producer
from differential.pair import request
from harness.brokers import CLUSTER_ID, KAFKA_VERSION
from harness.cluster import Cluster
from harness.process import wait_for
from tools.commands import Tools

pytestmark = [pytest.mark.klamm_only, pytest.mark.full]

# Kafka's controller does not tell it below metadata.version 3.7.
WITH_ID = {"klamm.cluster.id": CLUSTER_ID}
KINDS = ["klamm", "kafka", "klamm"]


@pytest.fixture(params=[("3.9.1", "3.9"), (KAFKA_VERSION, "3.3")], ids="kafka-{0[0]}-metadata-{0[1]}".format)
def cluster(request, controller, tmp_path):
    release, metadata = request.param
    cluster = Cluster(tmp_path, KINDS, WITH_ID, controller=controller, format_options=["--release-version", metadata])
    for node in cluster.nodes:
        node.kafka_version = release
    with cluster:
        yield cluster


def test_transactions_go_on_through_swaps_in_an_older_cluster(cluster, name):
    admin = Admin(cluster)
    admin.create_internal_topics()
    topic, producer = admin.create_topic(name), Producer(admin, name, "V1")
    swaps = [(2, "klamm"), (1, "kafka"), (2, "kafka")]
    for number, (broker, kind) in enumerate(swaps):
        admin.arrange(TRANSACTIONS, [broker, 3, 3 - broker])
        producer.write_everywhere(topic, str(number), offset=number)
        cluster.brokers[broker].replace_with(kind)
        admin.await_in_sync()
        admin.elect_preferred()
        producer.end(commit=number != 1)
    admin.observer.wait_until_stable(name)
    assert [record.value for record in admin.observer.read(name)] == ["0", "2"] * 3
    assert admin.committed_offset(name, topic, 0) == 2
    admin.assert_replicas_agree(name, TRANSACTIONS, OFFSETS)


def test_an_upgrade_of_the_features_takes_effect_without_a_restart(controller, tmp_path, processes, name):
    release = ["--release-version", "3.6"]
    with Cluster(tmp_path, KINDS, WITH_ID, controller=controller, format_options=release) as cluster:
        with cluster.newcomer(tmp_path / "newcomer", 4) as newcomer:
            del newcomer.settings["klamm.cluster.id"]
            # At this level, only Klamm's controller tells the cluster's id.
            if controller == "kafka":
                newcomer.settings["initial.broker.registration.timeout.ms"] = "2000"
                assert "set klamm.cluster.id" in newcomer.refusal()
            else:
                newcomer.start()
                newcomer.stop()
                assert CLUSTER_ID in (newcomer.data / "meta.properties").read_text()
                call(Admin(cluster).any_broker, request("UnregisterBroker", 0, BrokerId=newcomer.id))

        admin = Admin(cluster)
        admin.create_internal_topics()
        admin.arrange(TRANSACTIONS, [1, 2, 3])
        topic, old = admin.create_topic(name), Producer(admin, name, "V1")
        old.write_everywhere(topic, "old", offset=1)
        Tools(cluster.brokers[1], processes).run("features upgrade --release-version 4.4")

        def offers_v2(broker):
            reply = ask(broker.port, request("ApiVersions", 3, ClientSoftwareName="a", ClientSoftwareVersion="1"))
            levels = {it["Name"]: it["MaxVersionLevel"] for it in reply["FinalizedFeatures"]}
            return levels.get("transaction.version") == 2

        wait_for("the new level", lambda: all(map(offers_v2, cluster.live_brokers)))
        old.end(commit=True)
        new = Producer(admin, name, "V2")
        new.write_everywhere(topic, "new", offset=2)
        admin.arrange(TRANSACTIONS, [2, 1, 3])
        new.end(commit=True)
        # Its replicas are found again, although it registered before there were directory ids.
        cluster.brokers[1].restart()
        admin.await_in_sync()
        admin.elect_preferred()
        admin.observer.wait_until_stable(name)
        assert [record.value for record in admin.observer.read(name)] == ["old", "new"] * 3
        admin.assert_replicas_agree(name, TRANSACTIONS, OFFSETS)


def test_a_feature_level_that_klamm_lacks_is_named(tmp_path):
    unreleased = {"unstable.feature.versions.enable": "true"}
    with (
        Cluster(tmp_path, [], unreleased, controller="kafka") as cluster,
        cluster.newcomer(tmp_path / "newcomer", 1) as newcomer,
    ):
        assert re.search(r"metadata\.version \d+ is newer than Kafka 4\.4's", newcomer.refusal())
        assert not (newcomer.data / "meta.properties").exists()
