"""The fixtures `klamm_broker` and `klamm_cluster`. The mark `klamm` gives them their arguments."""

from collections.abc import Generator, Iterator
from typing import Any

import pytest

from klamm._nodes import Broker, Cluster

STORY_LINES_MAX = 200

_running = pytest.StashKey[dict[str, Broker | Cluster]]()


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line("markers", "klamm(settings=, topics=, nodes=): for klamm_broker and klamm_cluster")


def _arguments(request: pytest.FixtureRequest) -> dict[str, Any]:
    mark = request.node.get_closest_marker("klamm")
    if mark and mark.args:
        raise pytest.UsageError("the mark klamm takes only settings=, topics= and nodes=")
    return dict(mark.kwargs) if mark else {}


@pytest.fixture
def klamm_broker(request: pytest.FixtureRequest) -> Iterator[Broker]:
    """A broker for this test alone. Give its `bootstrap_servers` to any Kafka client."""
    arguments = {key: value for key, value in _arguments(request).items() if key != "nodes"}
    with Broker(**arguments) as broker:
        request.node.stash.setdefault(_running, {})["klamm_broker"] = broker
        yield broker


@pytest.fixture
def klamm_cluster(request: pytest.FixtureRequest) -> Iterator[Cluster]:
    """Three nodes for this test alone. Give their `bootstrap_servers` to any Kafka client."""
    with Cluster(**_arguments(request)) as cluster:
        request.node.stash.setdefault(_running, {})["klamm_cluster"] = cluster
        yield cluster


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_makereport(item: pytest.Item) -> Generator[None, Any, None]:
    report = (yield).get_result()
    if report.failed:
        # Also those that the test has from fixtures of its own.
        given = {name: it for name, it in getattr(item, "funcargs", {}).items() if isinstance(it, Broker | Cluster)}
        shown = {it: name for name, it in (given | item.stash.get(_running, {})).items()}
        for nodes, name in shown.items():
            report.sections.append((f"The story of {name}", _end_of_story(nodes)))


def _end_of_story(nodes: Broker | Cluster) -> str:
    lines = nodes.log().splitlines()
    left_out = [f"({len(lines) - STORY_LINES_MAX} earlier lines are left out)"] if len(lines) > STORY_LINES_MAX else []
    return "\n".join(left_out + lines[-STORY_LINES_MAX:])
