"""Voters are added and removed, and one that has lost its disk is replaced."""

import pytest

from clients.records import assert_exactly_once, numbered
from cluster.admin import ask, call, errors
from cluster.load import Load
from cluster.quorum import (
    DESCRIBE,
    active_controller,
    add_voter,
    await_observer,
    await_voters,
    create_topics,
    describe,
    directory_id,
    remove_voter,
    standbys,
    topic_names,
)
from differential import build
from differential.pair import request
from harness.cluster import bootstrap_setting
from harness.process import wait_for

pytestmark = pytest.mark.klamm_only

TWO_IN_SYNC = {"min.insync.replicas": "2"}


def join(admin, node_id, roles):
    node = admin.cluster.add_node(node_id, roles)
    node.start()
    await_observer(admin.cluster, node)
    return node


@pytest.mark.parametrize(("controller", "roles"), [("combined", "broker,controller"), ("klamm", "controller")])
def test_one_voter_becomes_three_that_outlive_it(start_cluster, name, controller, roles):
    admin = start_cluster(controller=controller, voters=1, brokers=1)
    cluster = admin.cluster
    [first] = cluster.controllers
    create_topics(admin, name)
    added = [join(admin, node_id, roles) for node_id in (11, 12)]
    assert list(describe(cluster).voters) == [first.id]
    for node in added:
        call(admin.any_broker, add_voter(node))
    await_voters(cluster, first, *added)

    # The settings of the others still name only the first as the way in.
    first.kill()
    create_topics(admin, f"{name}-later")
    assert topic_names(admin) == {name, f"{name}-later"}
    admin.heal()
    await_voters(cluster, first, *added)
    cluster.stop()
    admin.heal()
    await_voters(cluster, first, *added)


@pytest.mark.parametrize("which", ["active", "standby"])
def test_a_voter_that_is_removed_stays_out_unless_it_lists_itself(start_cluster, name, which):
    admin = start_cluster()
    cluster = admin.cluster
    await_voters(cluster, *cluster.controllers)
    removed = active_controller(cluster) if which == "active" else standbys(cluster)[0]
    others = [it for it in cluster.controllers if it is not removed]
    call(admin.any_broker, remove_voter(removed))
    await_voters(cluster, *others)
    wait_for("another to lead", lambda: describe(cluster).leader != removed.id)
    admin.create_topic(name, [[removed.id]])
    await_observer(cluster, removed)

    listed = removed.settings.pop("controller.quorum.voters")
    removed.settings |= bootstrap_setting(others)
    removed.restart()
    admin.create_topic(f"{name}-later", [[removed.id]])
    await_observer(cluster, removed)
    await_voters(cluster, *others)

    del removed.settings["controller.quorum.bootstrap.servers"]
    removed.settings["controller.quorum.voters"] = listed
    removed.restart()
    await_voters(cluster, removed, *others)


def test_a_dead_voter_is_removed_and_another_takes_its_place(start_cluster, name):
    admin = start_cluster(controller="klamm", brokers=1)
    cluster = admin.cluster
    await_voters(cluster, *cluster.controllers)
    dead = active_controller(cluster)
    dead.kill()
    call(admin.any_broker, remove_voter(dead))
    cluster.forget(dead)
    call(admin.any_broker, add_voter(join(admin, 200, "controller")))
    await_voters(cluster, *cluster.controllers)
    cluster.controllers[0].kill()
    create_topics(admin, name)


def test_changes_that_make_no_sense_are_refused(start_cluster):
    admin = start_cluster(controller="klamm", voters=1, brokers=1)
    cluster = admin.cluster
    [voter] = cluster.controllers
    observer = join(admin, 200, "controller")

    def refusal(sent):
        reply = ask(admin.any_broker().port, sent)
        assert reply["ErrorMessage"], reply
        return reply["ErrorCode"]

    assert refusal(add_voter(voter)) == "DUPLICATE_VOTER"
    assert refusal(add_voter(observer).but(ClusterId="some-other-cluster-00w")) == "INCONSISTENT_CLUSTER_ID"
    assert refusal(remove_voter(observer)) == "VOTER_NOT_FOUND"
    assert refusal(remove_voter(voter).but(VoterDirectoryId=directory_id(observer))) == "VOTER_NOT_FOUND"
    assert refusal(remove_voter(voter)) == "INVALID_REQUEST"
    # With either of these as a second voter there would never be a majority again.
    assert refusal(add_voter(observer).but(VoterDirectoryId="ab" * 16, TimeoutMs=1000)) == "REQUEST_TIMED_OUT"
    observer.kill()
    assert refusal(add_voter(observer).but(TimeoutMs=1000)) == "REQUEST_TIMED_OUT"
    await_voters(cluster, voter)


def test_a_controller_joins_by_itself_if_it_is_set_to(start_cluster):
    cluster = start_cluster(controller="klamm", voters=1, brokers=1).cluster
    added = [cluster.add_node(node_id, "controller") for node_id in (200, 201)]
    for node in added:
        node.settings["controller.quorum.auto.join.enable"] = "true"
    cluster.start()
    await_voters(cluster, *cluster.controllers)

    added[0].lose_disk()
    added[0].settings |= bootstrap_setting(cluster.controllers)
    cluster.start()
    await_voters(cluster, *cluster.controllers)


def test_each_node_in_turn_loses_its_disk(start_cluster, name):
    admin = start_cluster()
    cluster = admin.cluster
    admin.create_topic(name, settings=TWO_IN_SYNC)
    sent = list(numbered(range(300)))
    for number, node in enumerate(cluster.controllers):
        await_voters(cluster, *cluster.controllers)
        admin.observer.write(name, sent[number * 100 :][:100])
        old = directory_id(node)
        node.lose_disk()
        admin.heal()
        assert directory_id(node) != old
    await_voters(cluster, *cluster.controllers)
    assert_exactly_once(admin.observer.read(name), sent)
    admin.assert_replicas_agree(name)


@pytest.mark.full
def test_the_active_controller_loses_its_disk_under_load(start_cluster, processes, name):
    admin = start_cluster()
    cluster = admin.cluster
    with Load(admin, processes, name, ["confluent", "franz-go"], restarts=2) as load:
        for _ in range(3):
            load.await_progress()
            await_voters(cluster, *cluster.controllers)
            active_controller(cluster).lose_disk()
            admin.heal()
        load.await_progress()


def test_a_voter_with_a_new_disk_does_not_elect_one_that_is_behind(start_cluster, name):
    """Only the active controller and the one that loses its disk know of the topic."""
    admin = start_cluster(controller="klamm", brokers=1)
    cluster = admin.cluster
    await_voters(cluster, *cluster.controllers)
    active, (behind, emptied) = active_controller(cluster), standbys(cluster)
    behind.kill()
    create_topics(admin, name)
    active.kill()
    emptied.lose_disk()
    elections = len(cluster.events("quorum.elected"))

    cluster.start(behind, emptied)
    sent = request("CreateTopics", 7, Topics=[build.new_topic(f"{name}-refused")], timeoutMs=5000)
    assert errors(ask(admin.any_broker().port, sent)) == ["REQUEST_TIMED_OUT"]
    assert len(cluster.events("quorum.elected")) == elections

    admin.heal()
    await_voters(cluster, *cluster.controllers)
    cluster.brokers[1].restart()
    assert name in topic_names(admin)


@pytest.mark.full
@pytest.mark.parametrize("third", ["up", "down"])
def test_two_voters_with_new_disks_do_not_begin_a_second_cluster(start_cluster, name, third):
    admin = start_cluster(controller="klamm", brokers=1)
    cluster = admin.cluster
    create_topics(admin, name)
    await_voters(cluster, *cluster.controllers)
    kept, emptied = active_controller(cluster), standbys(cluster)
    for node in emptied:
        node.lose_disk()
    if third == "down":
        kept.kill()
    elections = len(cluster.events("quorum.elected"))

    cluster.start(*emptied)
    sent = request("CreateTopics", 7, Topics=[build.new_topic(f"{name}-refused")], timeoutMs=8000)
    assert errors(ask(admin.any_broker().port, sent)) == ["REQUEST_TIMED_OUT"]
    assert all(errors(ask(it.port, DESCRIBE)) for it in emptied)
    assert len(cluster.events("quorum.elected")) == elections
    assert topic_names(admin) == {name}


def test_a_voter_from_another_cluster_is_kept_out(start_cluster, name):
    admin = start_cluster(controller="klamm", brokers=1)
    cluster = admin.cluster
    await_voters(cluster, *cluster.controllers)
    stranger = standbys(cluster)[0]
    stranger.lose_disk()
    stranger.settings["klamm.cluster.id"] = "some-other-cluster-00w"
    assert "some-other-cluster-00w" in stranger.refusal()
    create_topics(admin, name)
