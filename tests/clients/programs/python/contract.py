"""The parts of the contract in catalog.py that the two Python clients share."""

import signal
import sys
import threading
from collections.abc import Callable, Iterator

RECORDS_PER_POLL = 500

stopping = threading.Event()


def input_records() -> Iterator[tuple[bytes, bytes]]:
    for line in sys.stdin.buffer:
        key, _, value = line.rstrip(b"\n").partition(b" ")
        yield key, value


def print_record(partition: int, offset: int, key: bytes, value: bytes) -> None:
    sys.stdout.buffer.write(b"%d %d %s %s\n" % (partition, offset, key, value))


def await_leave_to_commit() -> None:
    print("pending", flush=True)
    sys.stdin.readline()


def main(*commands: Callable[..., None]) -> None:
    signal.signal(signal.SIGTERM, lambda *_: stopping.set())
    {command.__name__: command for command in commands}[sys.argv[1]](*sys.argv[2:])
