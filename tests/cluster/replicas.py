"""Compares the replicas of a partition by their segment files."""

import struct
from collections.abc import Sequence
from pathlib import Path

from harness.cluster import Node
from harness.process import wait_for

_PREFIX = struct.Struct(">qi")


def replica_directories(broker: Node, topic: str, partition: int) -> list[Path]:
    """In any of the broker's log directories."""
    return sorted(broker.data.parent.glob(f"*/{topic}-{partition}"))


def batches_of(broker: Node, topic: str, partition: int) -> dict[int, bytes]:
    """Every byte of each batch, by its base offset."""
    found = {}
    for directory in replica_directories(broker, topic, partition):
        for segment in sorted(directory.glob("*.log")):
            data, start = segment.read_bytes(), 0
            while start + _PREFIX.size <= len(data):
                offset, length = _PREFIX.unpack_from(data, start)
                if length == 0:  # The rest of a preallocated file.
                    break
                assert offset not in found, f"{broker} has two batches at offset {offset} of {topic}-{partition}"
                end = start + _PREFIX.size + length
                found[offset], start = data[start:end], end
    return found


def assert_same_batches(brokers: Sequence[Node], topic: str, partition: int, since: int = 0) -> None:
    """Waits for followers that are behind."""

    def differing_offsets() -> list[int]:
        logs = [batches_of(broker, topic, partition) for broker in brokers]
        offsets = sorted({offset for log in logs for offset in log if offset >= since})
        return [offset for offset in offsets if len({log.get(offset) for log in logs}) > 1]

    name = f"{topic}-{partition}"
    wait_for(f"{brokers} to have {name}", lambda: all(replica_directories(it, topic, partition) for it in brokers))
    try:
        wait_for(f"{brokers} to agree on {name}", lambda: not differing_offsets())
    except AssertionError as failure:
        failure.add_note(f"they differ at the offsets {differing_offsets()[:10]}")
        raise
