"""Clusters that many tests share, since each JVM takes seconds to start, and clusters of Klamm for one test."""

from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path

import pytest

from cluster.admin import Admin
from cluster.quorum import StartCluster
from harness.brokers import Settings
from harness.cluster import Cluster, Controller, Kind
from harness.process import tail

RACK_AWARE = {"replica.selector.class": "org.apache.kafka.common.replica.RackAwareReplicaSelector"}


def pytest_exception_interact(node: pytest.Item | pytest.Collector, report: pytest.TestReport) -> None:
    """Shows the end of each node's log beside a failure."""
    for value in getattr(node, "funcargs", {}).values():
        if isinstance(value, Cluster):
            logs = (log for it in value.nodes for log in sorted(it.data.parent.glob("*.out"))[-1:])
            report.sections += [(str(log), tail(log)) for log in logs]


@pytest.fixture(
    scope="package",
    params=[pytest.param("klamm", id="under-klamm"), pytest.param("kafka", id="under-kafka", marks=pytest.mark.full)],
)
def controller(request: pytest.FixtureRequest) -> Controller:
    """Whatever holds under Kafka's controller must hold under Klamm's."""
    kind: Controller = request.param
    return kind


@pytest.fixture(
    scope="package",
    params=[
        pytest.param("klamm", id="under-klamm"),
        pytest.param("kafka", id="under-kafka"),
        pytest.param("combined", id="combined", marks=pytest.mark.full),
    ],
)
def mixed_cluster(request: pytest.FixtureRequest, tmp_path_factory: pytest.TempPathFactory) -> Iterator[Cluster]:
    """Brokers 1 and 3 are Klamm, and 2 is Kafka, unless all three are Klamm's voters. Each has a rack of its own."""
    is_combined = request.param == "combined"
    kinds: list[Kind] = ["klamm", "klamm" if is_combined else "kafka", "klamm"]
    directory = tmp_path_factory.mktemp("mixed")
    cluster = Cluster(directory, kinds, RACK_AWARE, controller=request.param, voters=3 if is_combined else 1)
    for broker in cluster.brokers.values():
        broker.settings["broker.rack"] = f"rack-{broker.id}"
    with cluster:
        Admin(cluster).create_internal_topics()
        yield cluster


@pytest.fixture(scope="package")
def klamm_cluster(controller: Controller, tmp_path_factory: pytest.TempPathFactory) -> Iterator[Cluster]:
    """Three Klamms, of which the third has two log directories. The controller takes snapshots often."""
    settings = {"metadata.log.max.record.bytes.between.snapshots": "4096"}
    directory = tmp_path_factory.mktemp("klamms")
    cluster = Cluster(directory, ["klamm"] * 3, settings, controller=controller, dynamic_quorum=True)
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


@pytest.fixture
def start_cluster(tmp_path: Path) -> Iterator[StartCluster]:
    """Starts Klamm brokers, by default three that are also the voters."""
    with ExitStack() as stack:

        def start(
            settings: Settings | None = None, *, controller: Controller = "combined", voters: int = 3, brokers: int = 3
        ) -> Admin:
            cluster = Cluster(tmp_path, ["klamm"] * brokers, settings, controller=controller, voters=voters)
            return Admin(stack.enter_context(cluster))

        yield start
