"""The binaries for other platforms. Each takes twenty CPU-minutes to build."""

import os

import pytest

from harness import install
from harness.process import run, wait_for
from packages.building import build

pytestmark = [pytest.mark.full, pytest.mark.klamm_only, pytest.mark.xdist_group("packages")]


def test_the_binary_for_arm_serves_under_qemu(tmp_path, processes):
    klamm = [install.program("qemu-aarch64", "qemu-user"), build("binary", tmp_path, "--platform=linux-arm64")]
    ready = tmp_path / "ready"
    cluster = processes.start("klamm", [*klamm, "cluster", "--ephemeral", "--port=0", f"--ready-file={ready}"])
    wait_for("the cluster", ready.exists, cluster)
    address = ready.read_text().split()[0].partition("://")[2]
    assert "PASS" in run([*klamm, "experiment", f"--bootstrap={address}", "--transactions=20"])
    cluster.stop()


@pytest.mark.skipif("SDKROOT" not in os.environ, reason="NOT TESTED: linking for macOS needs Apple's SDK in SDKROOT")
@pytest.mark.parametrize(("platform", "processor"), [("darwin-arm64", "arm64"), ("darwin-x64", "x86_64")])
def test_the_binaries_for_macos_link(tmp_path, platform, processor):
    binary = build("binary", tmp_path, f"--platform={platform}")
    assert f"Mach-O 64-bit {processor} executable" in run([install.program("file"), binary])
