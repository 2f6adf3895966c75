"""Reads batch headers from a broker's files, for facts that clients hide."""

import struct
from collections.abc import Iterator
from typing import NamedTuple

from harness.brokers import Broker

CODECS = ("none", "gzip", "snappy", "lz4", "zstd")

# Length, attributes, producer id, producer epoch and record count, out of a batch's 61-byte header.
_HEADER = struct.Struct(">8xi9xh20xqh4xi")
_BYTES_OUTSIDE_LENGTH = 12
_CODEC_BITS = 0x07
_CONTROL_BIT = 0x20


class Batch(NamedTuple):
    codec: str
    is_marker: bool
    producer_id: int
    producer_epoch: int
    record_count: int


def stored_batches(broker: Broker, topic: str, partition: int) -> Iterator[Batch]:
    for segment in sorted((broker.data / f"{topic}-{partition}").glob("*.log")):
        with segment.open("rb") as file:
            while len(header := file.read(_HEADER.size)) == _HEADER.size:
                length, attributes, producer_id, epoch, count = _HEADER.unpack(header)
                if length == 0:  # The rest of a preallocated file.
                    break
                codec, is_marker = CODECS[attributes & _CODEC_BITS], bool(attributes & _CONTROL_BIT)
                yield Batch(codec, is_marker, producer_id, epoch, count)
                file.seek(_BYTES_OUTSIDE_LENGTH + length - _HEADER.size, 1)
