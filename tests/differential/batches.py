"""Record batches as fields, so that a case can spoil any one of them and a comparison can name any one."""

import gzip
import struct
import time
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import cramjam
import zstandard
from crc32c import crc32c

Fields = dict[str, Any]

STARTED_MS = int(time.time() * 1000)
# Records are dated an hour back, so that a time read from a broker's clock is never taken for one of theirs.
PAST_MS = STARTED_MS - 3_600_000

GZIP, SNAPPY, LZ4, ZSTD = 1, 2, 3, 4
CODEC_BITS, LOG_APPEND_TIME, TRANSACTIONAL, CONTROL = 0x07, 0x08, 0x10, 0x20

_PREFIX = struct.Struct(">qiibI")
_CHECKED = struct.Struct(">hiqqqhii")
_CHECKED_FIELDS = (
    "Attributes",
    "LastOffsetDelta",
    "BaseTimestamp",
    "MaxTimestamp",
    "ProducerId",
    "ProducerEpoch",
    "BaseSequence",
    "RecordCount",
)
_BYTES_OUTSIDE_LENGTH = 12
XERIAL_HEADER = b"\x82SNAPPY\0" + struct.pack(">ii", 1, 1)


class Record(NamedTuple):
    key: bytes | None = b"key"
    value: bytes | None = b"value"
    timestamp: int = PAST_MS
    headers: Sequence[tuple[bytes | None, bytes | None]] = ()
    offset_delta: int | None = None
    """Its place in the batch, unless given."""


def batch(records: Sequence[Record] = (Record(),), codec: int = 0, flags: int = 0, **overrides: Any) -> Fields:
    """A valid batch, but for the overrides. `CrcError` is added to the CRC, and `MissingBytes` are cut off the end."""
    times = [record.timestamp for record in records] or [PAST_MS]
    payload = b"".join(_record(record, place, times[0]) for place, record in enumerate(records))
    valid = {
        "BaseOffset": 0,
        "LeaderEpoch": -1,
        "Magic": 2,
        "Attributes": codec | flags,
        "LastOffsetDelta": len(records) - 1,
        "BaseTimestamp": times[0],
        "MaxTimestamp": max(times),
        "ProducerId": -1,
        "ProducerEpoch": -1,
        "BaseSequence": -1,
        "RecordCount": len(records),
        "Payload": _COMPRESS[codec](payload),
        "CrcError": 0,
        "MissingBytes": 0,
    }
    assert valid.keys() >= overrides.keys(), f"no such fields: {overrides.keys() - valid.keys()}"
    return valid | overrides


def encode(batches: Sequence[Fields]) -> bytes:
    pieces = []
    for it in batches:
        checked = _CHECKED.pack(*(it[name] for name in _CHECKED_FIELDS)) + it["Payload"]
        length = _PREFIX.size - _BYTES_OUTSIDE_LENGTH + len(checked)
        crc = (crc32c(checked) + it["CrcError"]) % 2**32
        whole = _PREFIX.pack(it["BaseOffset"], length, it["LeaderEpoch"], it["Magic"], crc) + checked
        pieces.append(whole[: len(whole) - it["MissingBytes"]])
    return b"".join(pieces)


def decode(data: bytes) -> list[Fields]:
    """Checks each CRC and decompresses each payload. A cut-off batch at the end is given by its size."""
    found: list[Fields] = []
    while len(data) >= _PREFIX.size:
        base_offset, length, leader_epoch, magic, crc = _PREFIX.unpack_from(data)
        if len(data) < (size := _BYTES_OUTSIDE_LENGTH + length):
            break
        checked, data = data[_PREFIX.size : size], data[size:]
        assert crc32c(checked) == crc, f"the batch at offset {base_offset} has a wrong CRC"
        it = dict(zip(_CHECKED_FIELDS, _CHECKED.unpack_from(checked), strict=True))
        payload = _DECOMPRESS[it["Attributes"] & CODEC_BITS](checked[_CHECKED.size :])
        found.append({"BaseOffset": base_offset, "LeaderEpoch": leader_epoch, "Magic": magic, **it, "Payload": payload})
    return [*found, {"CutOffBytes": len(data)}] if data else found


def uvarint(value: int) -> bytes:
    encoded = bytearray()
    while value > 0x7F:
        encoded.append(value & 0x7F | 0x80)
        value >>= 7
    encoded.append(value)
    return bytes(encoded)


def _varint(value: int) -> bytes:
    return uvarint(value << 1 ^ value >> 63)


def _sized(data: bytes | None) -> bytes:
    return _varint(-1) if data is None else _varint(len(data)) + data


def _record(record: Record, place: int, base_timestamp: int) -> bytes:
    delta = place if record.offset_delta is None else record.offset_delta
    headers = _varint(len(record.headers)) + b"".join(_sized(key) + _sized(value) for key, value in record.headers)
    position = _varint(record.timestamp - base_timestamp) + _varint(delta)
    return _sized(b"\0" + position + _sized(record.key) + _sized(record.value) + headers)


def _snappy(data: bytes) -> bytes:
    block = bytes(cramjam.snappy.compress_raw(data))
    return XERIAL_HEADER + struct.pack(">i", len(block)) + block


def _unsnappy(data: bytes) -> bytes:
    assert data.startswith(XERIAL_HEADER), "snappy without the framing of Kafka's Java client"
    plain, rest = b"", data[len(XERIAL_HEADER) :]
    while rest:
        end = 4 + int.from_bytes(rest[:4])
        plain, rest = plain + bytes(cramjam.snappy.decompress_raw(rest[4:end])), rest[end:]
    return plain


def _lz4(data: bytes) -> bytes:
    # Kafka reads only independent blocks.
    compressor = cramjam.lz4.Compressor(block_linked=False)
    compressor.compress(data)
    return bytes(compressor.finish())


_COMPRESS: list[Callable[[bytes], bytes]] = [bytes, gzip.compress, _snappy, _lz4, zstandard.compress]
_DECOMPRESS: list[Callable[[bytes], bytes]] = [
    bytes,
    gzip.decompress,
    _unsnappy,
    lambda data: bytes(cramjam.lz4.decompress(data)),
    lambda data: bytes(cramjam.zstd.decompress(data)),
]
