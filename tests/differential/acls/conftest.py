"""Brokers with an authorizer."""

from collections.abc import Iterator

import pytest

from differential import steps
from differential.acls.rules import EVERYTHING
from differential.acls.settings import SETTINGS
from differential.build import newest
from differential.pair import Brokers, Pair, StartBrokers


@pytest.fixture(scope="package")
def brokers(start_brokers: StartBrokers) -> Iterator[Brokers]:
    with start_brokers(SETTINGS, "SASL_PLAINTEXT") as running:
        yield running


@pytest.fixture(autouse=True)
def _leave_no_acls(pair: Pair) -> Iterator[None]:
    yield
    for ask in (pair.ask_kafka, pair.ask_klamm):
        assert steps.has_no_error(ask(newest("DeleteAcls", Filters=[EVERYTHING])))
