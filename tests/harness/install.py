"""Installs dependencies at first use, outside the source tree."""

import fcntl
import hashlib
import os
import shutil
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from harness.process import run

TESTS = Path(__file__).resolve().parent.parent
CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "klamm-tests"

# For short runs, where starting quickly matters more than peak speed.
QUICK_JVM = ("-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-XX:-UsePerfData", "-Xmx1G")


@contextmanager
def _exclusive(name: str) -> Iterator[None]:
    """Among the processes that run tests side by side."""
    CACHE.mkdir(parents=True, exist_ok=True)
    with (CACHE / f"{name}.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield


def cached(name: str, inputs: Iterable[str | Path], build: Callable[[Path], object]) -> Path:
    """A directory that `build` fills once for each value of the inputs, which are strings and files' contents."""
    digest = hashlib.sha256()
    for item in inputs:
        digest.update(item.read_bytes() if isinstance(item, Path) else item.encode())
    directory = CACHE / f"{name}-{digest.hexdigest()[:12]}"
    with _exclusive(directory.name):
        if not (directory / "installed").exists():
            shutil.rmtree(directory, ignore_errors=True)
            directory.mkdir()
            build(directory)
            (directory / "installed").touch()
    return directory


@_exclusive("apt")
def debian_packages(*packages: str) -> None:
    """Installs the packages that are missing, or says how to."""
    if not shutil.which("apt-get"):
        raise RuntimeError(f"this test needs what Debian packages as: {' '.join(packages)}")
    states = run(["dpkg-query", "--show", "--showformat=${Package}=${db:Status-Status}\n"]).split()
    missing = [package for package in packages if f"{package}=installed" not in states]
    if not missing:
        return
    if os.geteuid() != 0:
        raise RuntimeError(f"this test needs Debian packages; run: sudo apt-get install {' '.join(missing)}")
    run(["apt-get", "update"])
    run(
        ["apt-get", "install", "--yes", "--no-install-recommends", "-o", "DPkg::Lock::Timeout=300", *missing],
        env={"DEBIAN_FRONTEND": "noninteractive"},
    )


def program(name: str, package: str | None = None) -> str:
    """A program on the PATH, installed from its Debian package if need be."""
    # A program is on the PATH before its installation has ended.
    with _exclusive("apt"):
        is_missing = not shutil.which(name)
    if is_missing:
        debian_packages(package or name)
    return name


def java(classpath: str, main: str, flags: Sequence[str] = QUICK_JVM) -> list[str]:
    return [program("java", "default-jdk-headless"), *flags, "-cp", classpath, main]


def jars(*artifacts: str) -> str:
    """The classpath of some `group:artifact:version`s and all that they depend on."""

    def download(directory: Path) -> None:
        template = "<dependency><groupId>{}</groupId><artifactId>{}</artifactId><version>{}</version></dependency>"
        dependencies = "".join(template.format(*artifact.split(":")) for artifact in artifacts)
        (directory / "pom.xml").write_text(
            "<project><modelVersion>4.0.0</modelVersion><groupId>klamm</groupId><artifactId>jars</artifactId>"
            f"<version>1</version><dependencies>{dependencies}</dependencies></project>"
        )
        goal = "org.apache.maven.plugins:maven-dependency-plugin:2.8:copy-dependencies"
        run([program("mvn", "maven"), "--quiet", "--batch-mode", goal, "-DoutputDirectory=."], cwd=directory)

    return f"{cached('jars', artifacts, download)}/*"


def java_classes(sources: Sequence[Path], *artifacts: str) -> str:
    """Compiles sources against some artifacts, with warnings as errors, and returns the classpath to run them."""
    libraries = jars(*artifacts)

    def build(directory: Path) -> None:
        # The two lints left out are about the libraries' own manifests and annotations.
        lints = ["-Xlint:all,-path,-classfile", "-Werror"]
        javac = [program("javac", "default-jdk-headless"), *(f"-J{flag}" for flag in QUICK_JVM)]
        run([*javac, *lints, "-proc:none", "-cp", libraries, "-d", directory, *sources])

    return f"{cached('classes', [libraries, *sources], build)}:{libraries}"


def node_modules(project: Path, *, development: bool = False) -> Path:
    """The locked packages of an npm project, as a value for NODE_PATH."""
    manifests = [project / "package.json", project / "package-lock.json"]
    selection = "--include=dev" if development else "--omit=dev"

    def download(directory: Path) -> None:
        for manifest in manifests:
            shutil.copy(manifest, directory)
        run([program("npm"), "ci", "--ignore-scripts", "--no-audit", "--no-fund", selection], cwd=directory)

    return cached("node", [selection, *manifests], download) / "node_modules"


def go_binary(module: Path) -> Path:
    def build(directory: Path) -> None:
        if not shutil.which("go"):
            raise RuntimeError(f"this test needs Go, at the version that {module / 'go.mod'} names")
        run(["go", "build", "-buildvcs=false", "-o", directory / "main", "."], cwd=module)

    return cached("go", sorted(module.iterdir()), build) / "main"
