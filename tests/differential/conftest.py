"""One Apache Kafka and one Klamm, with the same settings, for all cases."""

from collections import Counter
from collections.abc import Generator, Iterator
from contextlib import contextmanager
from pathlib import Path

import pytest

from differential import steps
from differential.build import Topic
from differential.pair import Brokers, Pair, StartBrokers
from harness.brokers import Kafka, Klamm, Settings

SETTINGS = {
    "offsets.topic.num.partitions": "3",
    "group.min.session.timeout.ms": "100",
    # Longer than any wait, so that a slow machine evicts no member.
    "group.consumer.session.timeout.ms": "600000",
    "group.consumer.max.session.timeout.ms": "600000",
    **{f"group.{kind}{end}.session.timeout.ms": "600000" for kind in ("share", "streams") for end in ("", ".max")},
    **{f"group.share{end}.record.lock.duration.ms": "3600000" for end in ("", ".max")},
    "group.streams.initial.rebalance.delay.ms": "0",
    "share.coordinator.state.topic.num.partitions": "3",
    # Sequences delete records themselves; a timer must not.
    "log.initial.task.delay.ms": "86400000",
    "log.cleaner.backoff.ms": "86400000",
}
KAFKA_SETTINGS = {
    # A slow machine must not cost the broker its partitions.
    "broker.session.timeout.ms": "600000",
    "broker.heartbeat.interval.ms": "2000",
    # These only make it answer sooner.
    "num.network.threads": "1",
    "num.io.threads": "2",
    "controller.quorum.append.linger.ms": "0",
    "group.coordinator.append.linger.ms": "0",
    "share.coordinator.append.linger.ms": "0",
    **{f"group.{kind}.assignment.interval.ms": "0" for kind in ("consumer", "share", "streams")},
    "transaction.abort.timed.out.transaction.cleanup.interval.ms": "100",
}
KLAMM_SETTINGS = {"klamm.transaction.wait.ms": "0"}

_STARTED = pytest.StashKey[list[Brokers]]()


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items: list[pytest.Item]) -> None:
    for item in items:
        if item.path.is_relative_to(Path(__file__).parent):
            # One worker takes all of a folder, so that it needs one Kafka.
            item.add_marker(pytest.mark.xdist_group(item.path.parent.name))
            item.add_marker(pytest.mark.klamm_only)


@pytest.hookimpl(wrapper=True)
def pytest_pyfunc_call(pyfuncitem: pytest.Function) -> Generator[None, object, object]:
    pair = pyfuncitem.funcargs.get("pair")
    if not isinstance(pair, Pair):
        return (yield)
    try:
        result = yield
    finally:
        if pair.failures:
            pytest.fail("the brokers differ:\n" + "\n".join(pair.failures), pytrace=False)
    for claim in pyfuncitem.iter_markers("sends"):
        assert claim.args in {(sent.api, sent.version) for sent, _ in pair.sent}, f"the case never sent {claim.args}"
    return result


def pytest_terminal_summary(terminalreporter: pytest.TerminalReporter, config: pytest.Config) -> None:
    if started := config.stash.get(_STARTED, None):
        errors_met = sum((brokers.errors_met for brokers in started), Counter[tuple[str, str]]())
        terminalreporter.write_line(
            f"differential: compared the replies to {sum(brokers.compared for brokers in started):,} requests, "
            f"with {len(errors_met)} pairs of API and error among them"
        )
        if config.get_verbosity() > 0:
            for (api, error), count in sorted(errors_met.items()):
                terminalreporter.write_line(f"{count:>8} {api} {error}")


@pytest.fixture(scope="package")
def brokers(start_brokers: StartBrokers) -> Iterator[Brokers]:
    with start_brokers({}, None) as running:
        yield running


@pytest.fixture(scope="session")
def start_brokers(tmp_path_factory: pytest.TempPathFactory, pytestconfig: pytest.Config) -> StartBrokers:
    @contextmanager
    def start(settings: Settings, secure: str | None) -> Iterator[Brokers]:
        with (
            Kafka(tmp_path_factory.mktemp("kafka"), SETTINGS | KAFKA_SETTINGS | settings, secure) as kafka,
            Klamm(tmp_path_factory.mktemp("klamm"), SETTINGS | KLAMM_SETTINGS | settings, secure) as klamm,
        ):
            running = Brokers(kafka, klamm)
            pytestconfig.stash.setdefault(_STARTED, []).append(running)
            first = Pair(running, "first")
            steps.start_coordinators(first)
            first.close()
            assert not first.failures, "\n".join(first.failures)
            yield running

    return start


@pytest.fixture
def pair(brokers: Brokers, name: str) -> Iterator[Pair]:
    pair = Pair(brokers, name)
    yield pair
    pair.close()


@pytest.fixture
def topic(pair: Pair) -> Topic:
    """Empty, with two partitions."""
    return steps.create_topic(pair, partitions=2)
