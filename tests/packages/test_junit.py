"""The recipe in the docs is compiled and run as it stands there."""

import os
import re
from pathlib import Path

import pytest

from harness import install
from harness.brokers import KAFKA_VERSION
from harness.process import run
from packages.building import ROOT

pytestmark = pytest.mark.klamm_only

ARTIFACTS = (
    "org.junit.platform:junit-platform-console-standalone:1.11.4",
    f"org.apache.kafka:kafka-clients:{KAFKA_VERSION}",
)


def test_the_recipe_commits_a_transaction_and_reads_it_back(tmp_path):
    sources = []
    for code in re.findall(r"```java\n(.*?)```", (ROOT / "docs" / "packages.md").read_text(), re.DOTALL):
        sources.append(tmp_path / f"{re.search(r'class (.+?) ', code)[1]}.java")
        sources[-1].write_text(code)
    (tmp_path / "klamm").symlink_to(Path(os.environ["KLAMM_BIN"]))
    launcher = install.java(install.java_classes(sources, *ARTIFACTS), "org.junit.platform.console.ConsoleLauncher")
    variables = {"PATH": f"{tmp_path}:{os.environ['PATH']}", "TMPDIR": str(tmp_path)}
    assert "1 tests successful" in run([*launcher, "execute", "--select-class=OrdersTest"], env=variables)
    assert not list(tmp_path.glob("klamm-*"))
