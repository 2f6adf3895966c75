"""Snapshots bound the controllers' logs, and nodes that come late start from one."""

import pytest

from cluster.admin import call
from cluster.quorum import active_controller, await_voters, create_topics, standbys, topic_names
from differential import build
from harness.process import wait_for

pytestmark = [pytest.mark.klamm_only, pytest.mark.full]

BETWEEN_SNAPSHOTS = 16 << 10
SETTINGS = {"metadata.log.max.record.bytes.between.snapshots": str(BETWEEN_SNAPSHOTS)}
CHANGES = 200
# A setting that may be long. The changes come to a hundred times the bytes between snapshots.
KEY, PADDING = "leader.replication.throttled.replicas", "0:1," * 2000


def churn(admin, topic):
    """Changes one setting many times, and returns its last value."""
    for number in range(CHANGES):
        value = f"{PADDING}{number}:1"
        call(admin.any_broker, build.alter_incrementally(1, build.TOPIC, topic, (build.SET, KEY, value)))
    return value


def await_setting(broker, topic, value):
    sent = build.describe_configs(4, build.TOPIC, topic, [KEY])
    wait_for(f"{broker} to know", lambda: call(lambda: broker, sent)["Results"][0]["Configs"][0]["Value"] == value)


def await_bounded(node):
    def stored_bytes():
        files = [
            *node.data.glob("klamm.raft*"),
            *node.metadata_log.glob("*.log"),
            *node.metadata_log.glob("*.checkpoint"),
        ]
        try:
            return sum(it.stat().st_size for it in files)
        except FileNotFoundError:
            return float("inf")

    wait_for(f"{node} to drop its old records", lambda: stored_bytes() < CHANGES * len(PADDING) / 4)
    assert list(node.metadata_log.glob("*.checkpoint"))


def test_a_voter_that_was_away_and_one_with_a_new_disk_catch_up_from_a_snapshot(start_cluster, name):
    admin = start_cluster(SETTINGS)
    cluster = admin.cluster
    create_topics(admin, name, replicas=3)
    await_voters(cluster, *cluster.controllers)
    active, (away, emptied) = active_controller(cluster), standbys(cluster)
    away.stop()
    value = churn(admin, name)
    for node in (active, emptied):
        await_bounded(node)

    for disturb in (lambda: None, emptied.lose_disk):
        disturb()
        admin.heal()
        await_voters(cluster, *cluster.controllers)
    # Whichever of the two is elected has had to take a snapshot from another.
    active.kill()
    create_topics(admin, f"{name}-later")
    for node in cluster.live_brokers:
        node.kill()
    admin.heal()
    for node in cluster.nodes:
        await_setting(node, name, value)
        await_bounded(node)
        assert topic_names(admin, node) == {name, f"{name}-later"}


@pytest.mark.parametrize("kind", ["klamm", "kafka"])
def test_a_broker_comes_late_and_then_falls_behind_the_start_of_the_log(start_cluster, name, kind):
    admin = start_cluster(SETTINGS, controller="klamm", brokers=1)
    cluster = admin.cluster
    create_topics(admin, name)
    value = churn(admin, name)
    await_bounded(active_controller(cluster))

    late = cluster.add_node(2, "broker", kind)
    late.start()
    await_setting(late, name, value)
    admin.arrange(name, [2, 1])

    create_topics(admin, f"{name}-other")
    with late.frozen():
        value = churn(admin, f"{name}-other")
        call(admin.any_broker, build.delete_topics(5, name))
        await_bounded(active_controller(cluster))
        active_controller(cluster).kill()
    await_setting(late, f"{name}-other", value)
    wait_for("the deletion", lambda: topic_names(admin, late) == {f"{name}-other"})
    admin.arrange(f"{name}-other", [2, 1])
    late.restart()
    admin.await_in_sync()
