"""The one file to which every client appends, and what the test needs to know from it."""

import json
import os
import subprocess
import time
from collections import Counter
from pathlib import Path


class History:
    def __init__(self, path: Path) -> None:
        self.path = path
        path.touch()
        self._read_bytes = 0
        self.counts: Counter[str] = Counter()
        """Of lines, by type."""
        self.successes: Counter[str] = Counter()
        """Of commits and plain acknowledgements, by the role that had them, such as `java-writer1`."""
        self.positions: dict[tuple[str, str, int], int] = {}
        """The latest offset that each role read from each topic and partition."""

    def write(self, type: str, **fields: object) -> None:
        with self.path.open("ab", buffering=0) as file:
            file.write(json.dumps({"type": type, "time": round(time.time(), 3)} | fields).encode() + b"\n")

    def catch_up(self) -> None:
        with self.path.open("rb") as file:
            file.seek(self._read_bytes)
            lines = [line for line in file if line.endswith(b"\n")]
        self._read_bytes += sum(map(len, lines))
        for event in map(json.loads, lines):
            self.counts[event["type"]] += 1
            if event["type"] == "read":
                self.positions[_role(event["client"]), event["topic"], event["partition"]] = event["offset"]
            elif event["type"] == "committed":
                self.successes[_role(event["transaction"])] += 1
            elif event["type"] == "ack" and _role(event["value"]).endswith("plain"):
                self.successes[_role(event["value"])] += 1

    def verdict(self) -> str:
        """All that `klamm check` prints."""
        command = [os.environ["KLAMM_BIN"], "check", str(self.path)]
        return subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True).stdout


def _role(name: str) -> str:
    """The names of clients, transactions and values begin with it."""
    return name.partition(".")[0]
