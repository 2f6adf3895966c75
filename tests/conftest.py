"""Options, tiers and fixtures that all suites share."""

import signal
import uuid
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path

import pytest

from harness.brokers import BROKERS, SHORT_TIMEOUTS, Broker, Kafka, StartBroker
from harness.observer import Observer
from harness.process import Processes, tail


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.addoption("--full", action="store_true", help="run every case, at full size")
    parser.addoption("--minutes", type=float, help="run only the long test of a cluster, for so long")
    parser.addoption("--burners", type=int, default=0, help="processes that keep cores busy during the long test")
    parser.addoption("--broker", choices=sorted(BROKERS), default="klamm", help="the broker under test")


def pytest_configure() -> None:
    # Fixtures get to stop their processes when the run is terminated.
    signal.signal(signal.SIGTERM, signal.default_int_handler)


def pytest_collection_modifyitems(config: pytest.Config, items: list[pytest.Item]) -> None:
    def is_wanted(item: pytest.Item) -> bool:
        is_in_tier = config.getoption("full") or not item.get_closest_marker("full")
        return is_in_tier and bool(item.get_closest_marker("long")) == bool(config.getoption("minutes"))

    config.hook.pytest_deselected(items=[item for item in items if not is_wanted(item)])
    items[:] = filter(is_wanted, items)
    if config.getoption("broker") == "kafka":
        for item in items:
            if item.get_closest_marker("klamm_only"):
                item.add_marker(pytest.mark.skip(reason="applies to Klamm only"))
            if item.get_closest_marker("kills_broker"):
                item.add_marker(pytest.mark.xfail(reason="a lone Kafka can drop markers", strict=False))


def pytest_exception_interact(node: pytest.Item | pytest.Collector, report: pytest.TestReport) -> None:
    """Shows the end of each process's log beside a failure."""
    if directory := getattr(node, "funcargs", {}).get("tmp_path"):
        for log in sorted([*directory.glob("*.err"), *directory.glob("*/klamm-*.out"), *directory.glob("*/*.err")]):
            if text := tail(log):
                report.sections.append((str(log), text))


@pytest.fixture(scope="session")
def full(pytestconfig: pytest.Config) -> bool:
    return bool(pytestconfig.getoption("full"))


@pytest.fixture
def name() -> str:
    """A name for topics, groups and transactional ids that no other test uses."""
    return f"test-{uuid.uuid4().hex[:8]}"


@pytest.fixture
def processes(tmp_path: Path) -> Iterator[Processes]:
    with Processes(tmp_path) as started:
        yield started


@pytest.fixture
def start_broker(pytestconfig: pytest.Config, tmp_path: Path) -> Iterator[StartBroker]:
    """Starts a broker of the kind under test, with an empty directory and the given settings."""
    kind = BROKERS[pytestconfig.getoption("broker")]
    with ExitStack() as stack:
        yield lambda settings: stack.enter_context(
            kind(tmp_path / f"broker-{uuid.uuid4().hex[:4]}", SHORT_TIMEOUTS | settings)
        )


@pytest.fixture(scope="session")
def kafka(tmp_path_factory: pytest.TempPathFactory) -> Iterator[Kafka]:
    """One Apache Kafka for the whole run, since it takes seconds to start."""
    with Kafka(tmp_path_factory.mktemp("kafka"), SHORT_TIMEOUTS) as running:
        yield running


@pytest.fixture
def broker(request: pytest.FixtureRequest, start_broker: StartBroker) -> Broker:
    """The broker under test: a fresh Klamm, or the shared Apache Kafka."""
    if request.config.getoption("broker") == "kafka":
        shared: Broker = request.getfixturevalue("kafka")
        return shared
    return start_broker({})


@pytest.fixture
def observer(broker: Broker) -> Observer:
    return Observer(broker)
