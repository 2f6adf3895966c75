"""A file system of a test's own, which can be frozen without holding up any other. Mounting it takes root."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from harness import install
from harness.process import run


@contextmanager
def own_disk(directory: Path) -> Iterator[Path]:
    image, mount_point = directory / "disk.img", directory / "disk"
    mount_point.mkdir()
    run([install.program("mkfs.ext4", "e2fsprogs"), "-q", image, "256M"])
    run(["mount", "-o", "loop", image, mount_point])
    try:
        yield mount_point
    finally:
        run(["umount", "--lazy", mount_point])


@contextmanager
def frozen(mount_point: Path) -> Iterator[None]:
    """Every write to it blocks meanwhile."""
    run(["fsfreeze", "--freeze", mount_point])
    try:
        yield
    finally:
        run(["fsfreeze", "--unfreeze", mount_point])
