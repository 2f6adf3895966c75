"""Starts `klamm cluster`, and reaches it through its HTTP listener."""

import json
import os
import subprocess
import tempfile
import time
from collections.abc import Sequence
from functools import cache
from http.client import HTTPConnection
from importlib import metadata
from pathlib import Path
from typing import Any

PATIENCE_SECONDS = 60


class KlammError(Exception):
    """A refusal or a failure, in the broker's own words."""


@cache
def binary() -> Path:
    """The `klamm` command that came with this module, whether or not it is on the PATH."""
    for file in metadata.files("klamm") or []:
        if file.name == "klamm" and (path := Path(file.locate())).is_file():
            return path.resolve()
    raise KlammError("the klamm command of this package is missing; install the wheel again")


def _environment() -> dict[str, str]:
    """Without the variables that were meant for another broker."""
    return {key: value for key, value in os.environ.items() if not key.startswith(("KAFKA_", "KLAMM_", "CLUSTER_ID"))}


class Process:
    def __init__(self, arguments: Sequence[str], token: str | None) -> None:
        """Returns once it serves. Its input is a pipe, and it ends when that closes, however this process ends."""
        self._token = token
        self._log = tempfile.TemporaryFile()  # noqa: SIM115
        self._last_log: str | None = None
        with tempfile.TemporaryDirectory(prefix="klamm-ready-") as directory:
            ready = Path(directory, "ready")
            lifetime = ["--ephemeral", "--port=0", "--until-stdin-closes", f"--ready-file={ready}"]
            self._child = subprocess.Popen(
                [binary(), "cluster", *lifetime, *arguments],
                stdin=subprocess.PIPE,
                stdout=self._log,
                stderr=self._log,
                env=_environment(),
                # Ctrl-C reaches only the test, which may still want the story.
                start_new_session=True,
            )
            try:
                addresses = [line.partition("://") for line in self._await(ready).split()]
            except BaseException:
                self.stop()
                raise
        self.bootstrap_servers = ",".join(address for scheme, _, address in addresses if scheme != "http")
        self.http = next((address for scheme, _, address in addresses if scheme == "http"), "")

    def _await(self, ready: Path) -> str:
        deadline = time.monotonic() + PATIENCE_SECONDS
        while not ready.exists():
            if self._child.poll() is not None:
                raise KlammError(self.log().strip() or f"klamm ended with status {self._child.returncode}")
            if time.monotonic() > deadline:
                raise KlammError(f"klamm was not ready within {PATIENCE_SECONDS} s:\n{self.log()}")
            time.sleep(0.001)
        return ready.read_text()

    def log(self) -> str:
        if self._last_log is not None:
            return self._last_log
        # The child shares this file's position, so the read must not move it.
        descriptor = self._log.fileno()
        return os.pread(descriptor, os.fstat(descriptor).st_size, 0).decode(errors="replace")

    def stop(self) -> None:
        if self._last_log is None:
            try:
                # A line ends it too, and a fork of this process may hold the pipe open.
                self._child.communicate(b"\n", PATIENCE_SECONDS)
            finally:
                self._child.kill()
                self._child.wait()
                self._last_log = self.log()
                self._log.close()

    def request(self, method: str, path: str, body: object = None) -> Any:
        headers = {"Content-Type": "application/json"}
        headers |= {"Authorization": f"Bearer {self._token}"} if self._token else {}
        connection = HTTPConnection(self._http_address(), timeout=PATIENCE_SECONDS)
        try:
            connection.request(method, path, None if body is None else json.dumps(body), headers)
            reply = connection.getresponse()
            answer = json.load(reply)
        except OSError as error:
            raise KlammError(f"klamm does not answer at {self.http}: {error}") from error
        finally:
            connection.close()
        if reply.status >= 400:
            raise KlammError(answer["error"])
        return answer

    def command(self, arguments: Sequence[str]) -> str:
        targets = {"KLAMM_BOOTSTRAP": self.bootstrap_servers, "KLAMM_HTTP": self._http_address()}
        targets |= {"KLAMM_HTTP_TOKEN": self._token} if self._token else {}
        done = subprocess.run(
            [binary(), *arguments],
            env=_environment() | targets,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            encoding="utf-8",
            errors="replace",
        )
        if done.returncode != 0:
            raise KlammError(done.stderr.strip() or done.stdout.strip())
        return done.stdout

    def _http_address(self) -> str:
        if self._last_log is not None:
            raise KlammError("this broker has been stopped")
        if not self.http:
            raise KlammError("this needs the HTTP listener, which klamm.http.listener has turned off")
        return self.http
