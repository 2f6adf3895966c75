"""Builds a package of Klamm into DIR, and prints its path. Nothing is published."""

import argparse
import json
import os
import platform
import shutil
import subprocess
import sys
import tempfile
import tomllib
import zipfile
from dataclasses import dataclass
from pathlib import Path

import oci

HERE = Path(__file__).resolve().parent
# Apart from other builds, since maturin moves the binary while it packs it.
BUILDS = Path(os.environ.get("CARGO_TARGET_DIR") or HERE.parent / "target").resolve() / "packages"
VERSION: str = tomllib.loads((HERE.parent / "Cargo.toml").read_text())["package"]["version"]


@dataclass(frozen=True)
class Platform:
    """Linux gets a static binary, which runs on any distribution."""

    rust_target: str
    wheel_tags: tuple[str, ...] = ()


PLATFORMS = {
    "linux-x64": Platform("x86_64-unknown-linux-musl", ("manylinux2014", "musllinux_1_1")),
    "linux-arm64": Platform("aarch64-unknown-linux-musl", ("manylinux2014", "musllinux_1_1")),
    "darwin-x64": Platform("x86_64-apple-darwin"),
    "darwin-arm64": Platform("aarch64-apple-darwin"),
}
"""By the names that Node.js has for the system and the processor."""


def this_platform() -> str:
    processor = {"x86_64": "x64", "aarch64": "arm64"}.get(platform.machine(), platform.machine())
    return f"{sys.platform}-{processor}"


def run(*command: str | Path, directory: Path = HERE) -> None:
    if not shutil.which(command[0]):
        sys.exit(f"packaging/build: {command[0]} is needed, and is not on the PATH")
    # Standard output is kept for the paths of the packages.
    if subprocess.run(command, cwd=directory, stdout=sys.stderr).returncode != 0:
        sys.exit(f"packaging/build: {command[0]} failed")


def build_wheel(name: str, is_quick: bool, scratch: Path) -> Path:
    wanted, directory = PLATFORMS[name], scratch / name
    if is_quick:
        options = ["--profile=dev", "--compatibility=linux", "--auditwheel=skip"]
    else:
        run("rustup", "--quiet", "target", "add", wanted.rust_target)
        options = ["--profile=release", "--strip", f"--target={wanted.rust_target}"]
        options += [f"--compatibility={tag}" for tag in wanted.wheel_tags]
        # A Mac has the linker for macOS. Zig brings its own for every target.
        options += [] if sys.platform == "darwin" and name.startswith("darwin") else ["--zig"]
    run("maturin", "build", "--locked", "--target-dir", BUILDS, "--out", directory, *options, directory=HERE / "python")
    return next(directory.glob("*.whl"))


def extract_binary(wheel: Path, binary: Path) -> Path:
    """Every package has the binary of the wheel, so that it is built in one way only."""
    binary.parent.mkdir(parents=True, exist_ok=True)
    with zipfile.ZipFile(wheel) as archive:
        binary.write_bytes(archive.read(next(it for it in archive.namelist() if it.endswith(".data/scripts/klamm"))))
    binary.chmod(0o755)
    return binary


def pack_for_npm(wheels: dict[str, Path], scratch: Path) -> Path:
    package = shutil.copytree(HERE / "npm", scratch / "npm")
    for name, wheel in wheels.items():
        extract_binary(wheel, package / "binaries" / name / "klamm")
    manifest = json.loads((package / "package.json").read_text())
    (package / "package.json").write_text(json.dumps(manifest | {"version": VERSION}, indent=2) + "\n")
    run("npm", "pack", "--loglevel=error", "--pack-destination", scratch, directory=package)
    return scratch / f"klamm-{VERSION}.tgz"


def build(kind: str, names: list[str], is_quick: bool, scratch: Path) -> list[Path]:
    wheels = {name: build_wheel(name, is_quick, scratch) for name in names}
    if kind == "wheel":
        return list(wheels.values())
    if kind == "npm":
        return [pack_for_npm(wheels, scratch)]
    binaries = {name: extract_binary(it, scratch / f"klamm-{VERSION}-{name}") for name, it in wheels.items()}
    if kind == "binary":
        return list(binaries.values())
    return [oci.write_archive(binary, name.removeprefix("linux-"), VERSION) for name, binary in binaries.items()]


def main() -> None:
    parser = argparse.ArgumentParser(prog="packaging/build", description=__doc__)
    parser.add_argument("kind", choices=["wheel", "npm", "image", "binary"])
    parser.add_argument("directory", metavar="DIR", type=Path)
    parser.add_argument(
        "--platform", action="append", choices=PLATFORMS, help="may be given many times; the default is this machine's"
    )
    parser.add_argument("--quick", action="store_true", help="an unoptimized binary, for this machine only")
    options = parser.parse_args()

    own = this_platform().replace("darwin", "linux") if options.kind == "image" else this_platform()
    names = list(dict.fromkeys(options.platform or [own]))
    if names[0] not in PLATFORMS:
        parser.error(f"Klamm does not run on {own}; choose a --platform")
    if options.quick and (options.platform or options.kind == "image"):
        parser.error("--quick links to this machine's libraries, so it suits neither an image nor a --platform")
    if options.kind == "image" and not all(it.startswith("linux") for it in names):
        parser.error("an image is for Linux")
    if sys.platform != "darwin" and "SDKROOT" not in os.environ and any(it.startswith("darwin") for it in names):
        parser.error("a binary for macOS links to Apple's frameworks, so it needs a Mac, or Apple's SDK in SDKROOT")

    try:
        options.directory.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory() as scratch:
            for package in build(options.kind, names, options.quick, Path(scratch)):
                print(shutil.copy(package, options.directory))
    except OSError as error:
        sys.exit(f"packaging/build: {error}")


if __name__ == "__main__":
    main()
