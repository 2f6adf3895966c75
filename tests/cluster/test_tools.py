"""Kafka's tools run a cluster of three Klamm brokers."""

import json
import re

import pytest

from clients.catalog import CLIENTS
from clients.records import assert_exactly_once, numbered, printed, wait_until_consumed
from cluster.admin import OFFSETS, TRANSACTION_KEY, call
from cluster.producer import Producer
from cluster.replicas import replica_directories
from differential import build
from differential.batches import Record, batch
from harness.process import wait_for
from tools.commands import Tools

pytestmark = [pytest.mark.klamm_only, pytest.mark.full, pytest.mark.xdist_group("klamms")]


@pytest.fixture
def tools(klamms, processes):
    return Tools(klamms.cluster.brokers[1], processes)


def described(tools, arguments):
    """Each partition's leader, replicas and sorted ISR."""
    rows = re.findall(r"Leader: (\S+)\tReplicas: (\S+)\tIsr: (\S*)", tools.run(f"topics --describe {arguments}"))
    return [(leader, replicas, sorted(isr.split(","))) for leader, replicas, isr in rows]


def test_topics_creates_grows_and_deletes(klamms, tools, name):
    brokers = klamms.cluster.brokers.values()
    tools.run(f"topics --create --topic {name} --partitions 3 --replication-factor 3 --config min.insync.replicas=2")
    klamms.await_placement(name, 2, lambda it: it.leader >= 0)
    rows = described(tools, f"--topic {name}")
    assert sorted(leader for leader, _, _ in rows) == ["1", "2", "3"]
    assert [isr for _, _, isr in rows] == [["1", "2", "3"]] * 3
    assert "  min.insync.replicas=2 " in tools.run(f"configs --describe --topic {name}")
    assert "InvalidReplicationFactor" in tools.refusal(f"topics --create --topic {name}-4 --replication-factor 4")

    tools.run(f"topics --alter --topic {name} --partitions 4")
    klamms.await_placement(name, 3, lambda it: it.leader >= 0)
    klamms.observer.write(name, numbered(range(100)))
    klamms.assert_replicas_agree(name)
    tools.run(f"topics --delete --topic {name}")
    wait_for("the replicas to go", lambda: not any(list(it.data.parent.glob(f"*/{name}-?")) for it in brokers))


def test_a_stopped_broker_hands_over_and_a_preferred_election_gives_back(klamms, tools, name):
    klamms.create_topic(name, [[2, 3, 1]])
    second = klamms.cluster.brokers[2]
    second.stop()
    assert described(tools, f"--topic {name} --under-replicated-partitions") == [("3", "2,3,1", ["1", "3"])]
    [change] = [it for it in klamms.cluster.brokers[3].events("isr.changed") if it["topic"] == name]
    assert "broker 2 is stopping" in change["message"]

    klamms.heal()
    elected = tools.run(f"leader-election --election-type preferred --topic {name} --partition 0")
    assert elected == f"Successfully completed leader election (PREFERRED) for partitions {name}-0\n"
    klamms.await_placement(name, 0, lambda it: it.leader == 2)


def test_an_unclean_election_takes_a_replica_that_is_behind(klamms, tools, name):
    topic = klamms.create_topic(name, [[2, 3]])
    ahead, behind = klamms.cluster.brokers[2], klamms.cluster.brokers[3]

    def write(value):
        call(klamms.leader(name, 0), build.produce(12, topic, batch([Record(value=value)])))

    write(b"both")
    behind.stop()
    write(b"lost")
    ahead.stop()
    behind.start()
    assert [leader for leader, _, _ in described(tools, f"--topic {name} --unavailable-partitions")] == ["none"]

    elected = tools.run(f"leader-election --election-type unclean --topic {name} --partition 0")
    assert elected == f"Successfully completed leader election (UNCLEAN) for partitions {name}-0\n"
    write(b"later")
    klamms.heal()
    klamms.elect_preferred(name)
    assert [record.value for record in klamms.observer.read(name)] == ["both", "later"]
    klamms.assert_replicas_agree(name)
    assert [it["level"] for it in ahead.events("log.truncated") if it["actor"] == f"partition/{name}-0"] == ["WARN"]


@pytest.mark.parametrize("throttle", ["", "--throttle 10000000"], ids=["plain", "throttled"])
def test_reassign_partitions_moves_replicas_and_verifies(klamms, tools, name, throttle):
    klamms.create_topic(name, [[1, 2], [1, 2], [3, 1]])
    sent = list(numbered(range(3000)))
    klamms.observer.write(name, sent)
    wanted = [[3, 2], [2, 3, 1], [1]]
    plan = {
        "version": 1,
        "partitions": [{"topic": name, "partition": at, "replicas": it} for at, it in enumerate(wanted)],
    }
    reassign = f"reassign-partitions --reassignment-json-file {tools.file('plan.json', json.dumps(plan))}"

    assert "Successfully started" in tools.run(f"{reassign} --execute {throttle}")
    wait_for("the moves", lambda: [it.replicas for _, it in sorted(klamms.placements(name).items())] == wanted)
    assert tools.run(f"{reassign} --verify").count("is completed") == 3
    assert tools.run("reassign-partitions --list") == "No partition reassignments found.\n"
    assert_exactly_once(klamms.observer.read(name), sent)
    klamms.assert_replicas_agree(name)
    left = [(klamms.cluster.brokers[1], 0), (klamms.cluster.brokers[3], 2)]
    wait_for("the old replicas to go", lambda: not any(replica_directories(it, name, at) for it, at in left))


@pytest.mark.parametrize("client", ["confluent", "confluent-kip848"])
def test_consumer_groups_follows_a_group_to_its_new_coordinator(klamms, tools, processes, name, client):
    klamms.create_topic(name)
    klamms.create_internal_topics()
    klamms.arrange(OFFSETS, [2, 3, 1])
    sent = list(numbered(range(200)))
    klamms.observer.write(name, sent[:100])
    member = CLIENTS[client].start(processes, "consume", klamms.cluster.address, name, name)
    wait_until_consumed(klamms.observer, name, name, member)

    klamms.arrange(OFFSETS, [3, 1, 2])
    group = f"consumer-groups --group {name}"
    state = tools.run(f"{group} --describe --state").split()
    assert (state[-4], *state[-2:]) == ("(3)", "Stable", "1")
    klamms.observer.write(name, sent[100:])
    wait_until_consumed(klamms.observer, name, name, member)
    member.stop()
    assert_exactly_once(printed(member), sent)

    assert tools.table(f"{group} --describe", "PARTITION", "LAG") == [("0", "0"), ("1", "0"), ("2", "0")]
    assert tools.run("consumer-groups --list").splitlines().count(name) == 1
    tools.run(f"{group} --reset-offsets --all-topics --to-earliest --execute")
    assert klamms.observer.committed_offsets(name, name) == {0: 0, 1: 0, 2: 0}
    assert "was successful" in tools.run(f"{group} --delete")


def test_transactions_lists_describes_and_terminates(klamms, tools, name):
    topic, producer = klamms.create_topic(name), Producer(klamms, name, "V2")
    producer.write_everywhere(topic, "open", offset=1)
    coordinator, producer_id = str(klamms.coordinator(TRANSACTION_KEY, name)().id), str(producer.identity.id)

    listed = tools.table("transactions list", "TransactionalId", "Coordinator", "ProducerId", "TransactionState")
    assert [row for row in listed if row[0] == name] == [(name, coordinator, producer_id, "Ongoing")]
    [(partitions,)] = tools.table(f"transactions describe --transactional-id {name}", "TopicPartitions")
    assert {f"{name}-{index}" for index in range(3)} < set(partitions.split(","))
    producers = f"transactions describe-producers --topic {name} --partition 1"
    for replica in ("", "--broker-id 3"):
        assert tools.table(f"{producers} {replica}", "ProducerId", "CurrentTransactionStartOffset") == [
            (producer_id, "0")
        ]
    assert name not in tools.run("transactions find-hanging --broker-id 2 --max-transaction-timeout 0")

    tools.run(f"transactions forceTerminateTransaction --transactionalId {name}")
    klamms.observer.wait_until_stable(name)
    assert klamms.observer.read(name) == []
    assert klamms.committed_offset(name, topic, 0) == -1


def test_the_tools_that_describe_a_cluster(klamms, tools):
    endpoints = [(str(it.id), str(it.port)) for it in klamms.cluster.brokers.values()]
    assert tools.table("cluster list-endpoints", "ID", "PORT") == endpoints
    replication = tools.table("metadata-quorum describe --replication", "NodeId", "Status")
    assert {("100", "Leader"), ("1", "Observer"), ("2", "Observer"), ("3", "Observer")} <= set(replication)
    levels = dict(re.findall(r"Feature: (\S+).*FinalizedVersionLevel: (\S+)", tools.run("features describe")))
    assert (levels["transaction.version"], levels["kraft.version"]) == ("2", "1")
