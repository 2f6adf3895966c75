"""Child processes whose output goes to files, and waiting on conditions."""

import os
import shutil
import subprocess
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Self, TypeVar

T = TypeVar("T")
Command = Sequence[str | Path]

# Only a failing test waits this long, so it is generous enough for a loaded machine.
PATIENCE_SECONDS = 45.0

# Leaves no broker behind when the test run itself is killed.
_DIE_WITH_PARENT = ["setpriv", "--pdeathsig", "KILL"] if shutil.which("setpriv") else []


def tail(path: Path, lines: int = 30) -> str:
    with path.open("rb") as file:
        file.seek(max(0, path.stat().st_size - 16384))
        return "\n".join(file.read().decode(errors="replace").splitlines()[-lines:])


def run(command: Command, cwd: Path | None = None, env: Mapping[str, str] | None = None) -> str:
    """Runs a command to its end and returns its standard output. A failure carries all that it printed."""
    done = subprocess.run(
        command, cwd=cwd, env={**os.environ, **(env or {})}, stdin=subprocess.DEVNULL, capture_output=True, text=True
    )
    if done.returncode != 0:
        words = " ".join(map(str, command))
        raise RuntimeError(f"`{words}` ended with status {done.returncode}:\n{done.stdout}{done.stderr}")
    return done.stdout


class Process:
    """Writes to `STEM.out` and `STEM.err`, so that it never blocks on a test that is not reading."""

    def __init__(
        self, stem: Path, command: Command, env: Mapping[str, str] | None = None, stdin: Path | None = None
    ) -> None:
        self.name = stem.name
        self.stdout = Path(f"{stem}.out")
        self.stderr = Path(f"{stem}.err")
        self.began = time.time()
        with self.stdout.open("wb") as out, self.stderr.open("wb") as err, (stdin or Path(os.devnull)).open() as source:
            self._child = subprocess.Popen(
                [*_DIE_WITH_PARENT, *command],
                env={**os.environ, **(env or {})},
                stdin=source if stdin else subprocess.PIPE,
                stdout=out,
                stderr=err,
                bufsize=0,
            )

    @property
    def pid(self) -> int:
        return self._child.pid

    @property
    def running(self) -> bool:
        return self._child.poll() is None

    def lines(self) -> Iterator[str]:
        """The whole lines on standard output so far."""
        with self.stdout.open(errors="replace") as file:
            for line in file:
                if not line.endswith("\n"):
                    return
                yield line[:-1]

    def write(self, text: str) -> None:
        assert self._child.stdin, f"{self.name} reads from a file"
        self._child.stdin.write(text.encode())

    def close_stdin(self) -> None:
        if self._child.stdin:
            self._child.stdin.close()

    def check_running(self) -> None:
        assert self.running, self._obituary()

    def finish(self, seconds: float = PATIENCE_SECONDS, status: int = 0) -> None:
        """Waits for an exit with this status."""
        assert self._child.wait(seconds) == status, self._obituary()

    def stop(self, status: int = 0) -> None:
        """Sends SIGTERM and waits for an exit with this status."""
        self.check_running()
        self._child.terminate()
        assert self._child.wait(PATIENCE_SECONDS) == status, self._obituary()

    def kill(self) -> None:
        self._child.kill()
        self._child.wait()
        self.close_stdin()

    def _obituary(self) -> str:
        last_words = tail(self.stderr) or tail(self.stdout, lines=10)
        return f"{self.name} ended with status {self._child.returncode}:\n{last_words}"


class Processes:
    """Starts processes with their output in one directory, and kills those that are left at the end."""

    def __init__(self, directory: Path) -> None:
        self.directory = directory
        self.started: list[Process] = []

    def start(
        self, name: str, command: Command, env: Mapping[str, str] | None = None, stdin: Path | None = None
    ) -> Process:
        process = Process(self.directory / f"{name}-{len(self.started)}", command, env, stdin)
        self.started.append(process)
        return process

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        for process in self.started:
            process.kill()


def wait_for(
    what: str, probe: Callable[[], T | None], *needed: Process, seconds: float = PATIENCE_SECONDS, pause: float = 0.01
) -> T:
    """Returns the probe's first true value. Fails at once if a needed process ends first."""
    deadline = time.monotonic() + seconds
    while not (value := probe()):
        for process in needed:
            process.check_running()
        assert time.monotonic() < deadline, f"waited {seconds:.0f} s for {what}"
        time.sleep(pause)
        pause = min(pause * 1.5, 0.2)
    return value
