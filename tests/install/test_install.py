"""`cargo install` gives a binary that needs nothing from the checkout."""

import os
import shutil
import tarfile
from pathlib import Path

import pytest

from harness import install
from harness.process import run, wait_for

pytestmark = [pytest.mark.full, pytest.mark.klamm_only]

ROOT = install.TESTS.parent
CRATE_MAX_BYTES = 1 << 20
BUILDS = {"CARGO_TARGET_DIR": os.environ.get("CARGO_TARGET_DIR") or str(install.CACHE / "cargo-install")}


def repository(directory: Path) -> Path:
    """The tree as it is now, committed or not."""
    for name in run(["git", "ls-files", "-z", "--cached", "--others", "--exclude-standard"], cwd=ROOT).split("\0"):
        if (ROOT / name).is_file():
            (directory / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, directory / name)
    git = ["git", "-c", "user.name=test", "-c", "user.email=test@localhost", "-c", "commit.gpgsign=false"]
    for arguments in (["init"], ["add", "--all", "--force"], ["commit", "--message", "Copy the tree"]):
        run([*git, *arguments], cwd=directory)
    return directory


def from_crate(directory: Path) -> list[str | Path]:
    run(["cargo", "package", "--locked", "--no-verify", "--allow-dirty", "--target-dir", directory], cwd=ROOT)
    (crate,) = directory.glob("package/*.crate")
    assert crate.stat().st_size < CRATE_MAX_BYTES
    with tarfile.open(crate) as archive:
        assert not [name for name in archive.getnames() if name.startswith(f"{crate.stem}/tests/")]
    run(["tar", "-xf", crate], cwd=directory)
    return ["--path", directory / crate.stem]


def from_git(directory: Path) -> list[str | Path]:
    return ["--git", repository(directory).as_uri(), "klamm"]


@pytest.mark.parametrize("source", [from_crate, from_git])
def test_an_installed_binary_serves_and_experiments(source, tmp_path, processes, monkeypatch):
    sources, home = tmp_path / "sources", tmp_path / "home"
    sources.mkdir()
    run(["cargo", "install", "--debug", "--locked", "--root", home, *source(sources)], cwd=tmp_path, env=BUILDS)
    shutil.rmtree(sources)
    monkeypatch.chdir(home)
    klamm, ready = home / "bin" / "klamm", home / "ready"

    free_ports = ["--override=listeners=PLAINTEXT://127.0.0.1:0", "--override=klamm.http.listener=127.0.0.1:0"]
    broker = processes.start("klamm", [klamm, "--ready-file", ready, *free_ports])
    wait_for("the ready file", ready.exists, broker)
    listener, http = ready.read_text().split()
    experiment = [klamm, "experiment", "--transactions", "5"]
    assert "PASS" in run([*experiment, "--bootstrap", listener.removeprefix("PLAINTEXT://")])
    assert "klamm-experiment-" in run([klamm, "txn", "list", "--http", http])
    broker.stop()
    assert (home / "klamm-data" / "meta.properties").exists()
    assert "PASS" in run(experiment)
