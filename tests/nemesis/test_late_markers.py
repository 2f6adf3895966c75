"""Under protocol V1 a leader cannot tell a late marker from a new one, so a coordinator must leave none on its way."""

import pytest

from cluster.admin import TRANSACTIONS, Admin
from cluster.producer import Producer
from harness.process import run, wait_for
from nemesis.hosted import LAYOUTS, hosted_cluster
from nemesis.workload import read_all

pytestmark = pytest.mark.full


def ports_still_sending(host, peer):
    """Of the connections that the host has closed, and for which its kernel goes on sending."""
    with host.entered():
        listed = run(["ss", "--no-header", "--tcp", "--numeric", "state", "fin-wait-1", "dst", peer.address])
    return [line.split()[2].rpartition(":")[2] for line in listed.splitlines()]


@pytest.mark.parametrize("protocol", ["V1", "V2"])
def test_a_marker_that_was_given_up_ends_no_later_transaction(tmp_path, protocol):
    with hosted_cluster(tmp_path, LAYOUTS["klamm"]) as cluster:
        admin = Admin(cluster)
        coordinator, leader, third = (cluster.hosts[it] for it in cluster.brokers.values())
        admin.create_internal_topics()
        admin.arrange(TRANSACTIONS, [1, 3, 2])
        topic, producer = admin.create_topic("orders", [[2, 3, 1]]), Producer(admin, "writer", protocol)
        producer.write(topic, 0, "first")
        producer.end(commit=True)
        producer.write(topic, 0, "aborted")

        with leader.filtering(f"ip saddr {{ {coordinator.address}, {third.address} }} drop"):
            producer.end(commit=False)
            wait_for("the next leader to take the marker", lambda: producer.state() == "CompleteAbort")
            # The cut heals for all but the closed connections, until the next transaction is open.
            ports = ", ".join(["0", *ports_still_sending(coordinator, leader)])
            leader.nft(f"flush chain ip faults arriving; add rule ip faults arriving tcp sport {{ {ports} }} drop")
            admin.await_in_sync()
            admin.elect_preferred()
            producer.write(topic, 0, "last")
        wait_for("the closed connections to drain", lambda: not ports_still_sending(coordinator, leader), seconds=120)

        producer.end(commit=True)
        wait_for("the commit's marker", lambda: producer.state() == "CompleteCommit")
        assert [value for _, value in read_all(cluster.address, topic.name, 0, "read_committed")] == ["first", "last"]
