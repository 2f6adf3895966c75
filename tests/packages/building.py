"""Builds a package, and gives an environment that has no Rust and no Klamm."""

import os
import shutil
import tomllib
from pathlib import Path

from harness import install
from harness.process import run

ROOT = install.TESTS.parent
PROGRAMS = Path(__file__).parent / "programs"
VERSION: str = tomllib.loads((ROOT / "Cargo.toml").read_text())["package"]["version"]


def build(kind: str, directory: Path, *options: str) -> Path:
    return Path(run([ROOT / "packaging" / "build", kind, directory, *options]).strip())


def without_rust(*first: Path) -> dict[str, str]:
    kept = [it for it in os.get_exec_path() if not any(shutil.which(name, path=it) for name in ("cargo", "klamm"))]
    return {"PATH": os.pathsep.join([*map(str, first), *kept]), "PYTHONPATH": ""}


def is_alive(pid: int) -> bool:
    """An orphan that has ended may never be reaped in a container."""
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] != "Z"
    except (FileNotFoundError, ProcessLookupError):
        return False


def child_of(pid: int) -> int:
    [child] = run([install.program("pgrep", "procps"), "--parent", str(pid)]).split()
    return int(child)
