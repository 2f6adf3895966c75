"""Keeps a machine that cannot run the nemesis from passing in silence."""

import os

import pytest

from nemesis.network import obstacle


@pytest.fixture(autouse=True)
def _namespaces(full: bool) -> None:
    if reason := obstacle():
        give_up = pytest.fail if full or os.environ.get("CI") else pytest.skip
        give_up(f"THE NEMESIS CANNOT RUN: {reason}")
    if "KLAMM_BIN" not in os.environ:
        pytest.skip("THE NEMESIS CANNOT RUN: its checker is `klamm check`, so KLAMM_BIN must be set")
