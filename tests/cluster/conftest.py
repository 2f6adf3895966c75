"""Two clusters that many tests share, since each JVM takes seconds to start."""

from collections.abc import Iterator

import pytest

from cluster.admin import Admin
from harness.cluster import Cluster
from harness.process import tail

RACK_AWARE = {"replica.selector.class": "org.apache.kafka.common.replica.RackAwareReplicaSelector"}


def pytest_exception_interact(node: pytest.Item | pytest.Collector, report: pytest.TestReport) -> None:
    """Shows the end of each broker's log beside a failure."""
    for value in getattr(node, "funcargs", {}).values():
        if isinstance(value, Cluster):
            report.sections += [(str(it.process.stdout), tail(it.process.stdout)) for it in value.brokers.values()]


@pytest.fixture(scope="package")
def mixed_cluster(tmp_path_factory: pytest.TempPathFactory) -> Iterator[Cluster]:
    """Brokers 1 and 3 are Klamm, and 2 is Kafka. Each has a rack of its own."""
    cluster = Cluster(tmp_path_factory.mktemp("mixed"), ["klamm", "kafka", "klamm"], RACK_AWARE)
    for broker in cluster.brokers.values():
        broker.settings["broker.rack"] = f"rack-{broker.id}"
    with cluster:
        Admin(cluster).create_internal_topics()
        yield cluster


@pytest.fixture(scope="package")
def klamm_cluster(tmp_path_factory: pytest.TempPathFactory) -> Iterator[Cluster]:
    """Three Klamms, of which the third has two log directories. The controller takes snapshots often."""
    settings = {"metadata.log.max.record.bytes.between.snapshots": "4096"}
    cluster = Cluster(tmp_path_factory.mktemp("klamms"), ["klamm"] * 3, settings, dynamic_quorum=True)
    third = cluster.brokers[3]
    third.settings["log.dirs"] = f"{third.data},{third.data.with_name('more-data')}"
    with cluster:
        yield cluster


@pytest.fixture
def mixed(mixed_cluster: Cluster) -> Admin:
    admin = Admin(mixed_cluster)
    admin.heal()
    return admin


@pytest.fixture
def klamms(klamm_cluster: Cluster) -> Admin:
    admin = Admin(klamm_cluster)
    admin.heal()
    return admin
