"""Which compressed bytes each broker takes. What Kafka takes decides, and not the format's specification."""

import gzip
import random
import struct
import zlib

import cramjam
import lz4.block
import lz4.frame
import pytest
import zstandard

from differential import build, steps
from differential.batches import GZIP, LZ4, SNAPPY, XERIAL_HEADER, ZSTD, Record, batch, uvarint
from differential.pair import error_codes

RECORDS = [Record(value=bytes(40) + b"compressible " * 8)] * 3
PLAIN = batch(RECORDS)["Payload"]
HEAD, TAIL = PLAIN[:100], PLAIN[100:]
# More than one block of any codec, and more than Kafka's buffers hold.
LARGE_RECORDS = [Record(value=random.Random(0).randbytes(300) * 200)] * 3
LARGE = batch(LARGE_RECORDS)["Payload"]
SKIPPABLE = struct.pack("<II", 0x184D2A50, 3) + b"abc"
NOISE = b"noise" * 8


def flip(data, at):
    changed = bytearray(data)
    changed[at] ^= 1
    return bytes(changed)


def member(data, flags=0, fields=b"", method=8, **options):
    header = bytes([0x1F, 0x8B, method, flags, 0, 0, 0, 0, 0, 3]) + fields
    if flags & 2:
        header += struct.pack("<H", zlib.crc32(header) & 0xFFFF)
    deflate = zlib.compressobj(wbits=-15, **options)
    return header + deflate.compress(data) + deflate.flush() + struct.pack("<II", zlib.crc32(data), len(data))


GZIP_BODIES = {
    "stored": member(PLAIN, level=0),
    "every field": member(PLAIN, 0x1F, b"\2\0xyname\0comment\0"),
    "a long name": member(PLAIN, 0x08, b"n" * 70_000 + b"\0"),
    "reserved flags": member(PLAIN, 0xE0),
    "a wrong header checksum": flip(member(PLAIN, 0x02), 10),
    "another method": member(PLAIN, method=7),
    "a wrong checksum": flip(member(PLAIN), -8),
    "a wrong size": flip(member(PLAIN), -4),
    "no trailer": member(PLAIN)[:-8],
    "a cut trailer": member(PLAIN)[:-1],
    "two members": member(HEAD) + member(TAIL),
    "empty members": member(b"") + member(HEAD) + member(b"") + member(TAIL) + member(b""),
    "a byte between members": member(HEAD) + b"\0" + member(TAIL),
    "a member too many": member(PLAIN) + member(b"x"),
    "a trailing byte": member(PLAIN) + b"\0",
    "trailing noise": member(PLAIN) + NOISE,
    "18 bytes of a second member": member(PLAIN) + member(b"")[:18],
    "19 bytes of a second member": member(PLAIN) + member(b"")[:19],
    "zlib": zlib.compress(PLAIN),
    "bare deflate": member(PLAIN)[10:-8],
    "a dictionary": member(PLAIN, zdict=PLAIN),
    "a dictionary of zeros": member(PLAIN, zdict=bytes(100)),
    "nothing": b"",
}


def bare(data):
    return bytes(cramjam.snappy.compress_raw(data))


def chunk(data):
    return struct.pack(">i", len(bare(data))) + bare(data)


def xerial(version, compatible):
    return XERIAL_HEADER[:8] + struct.pack(">ii", version, compatible)


def padded(number, size):
    """A varint that takes more bytes than it needs."""
    return bytes(it | 0x80 for it in uvarint(number)).ljust(size - 1, b"\x80") + b"\0"


SNAPPY_BODIES = {
    "bare": bare(PLAIN),
    "bare, with a trailing byte": bare(PLAIN) + b"\0",
    "bare, twice": bare(HEAD) + bare(TAIL),
    "bare, and cut": bare(PLAIN)[:-1],
    "bare, with a wrong size": flip(bare(PLAIN), 0),
    "a size of five bytes": padded(len(PLAIN), 5) + bare(PLAIN)[2:],
    "a size of six bytes": padded(len(PLAIN), 6) + bare(PLAIN)[2:],
    "two chunks": XERIAL_HEADER + chunk(HEAD) + chunk(TAIL),
    "a chunk that holds nothing": XERIAL_HEADER + chunk(HEAD) + chunk(b"") + chunk(TAIL) + chunk(b""),
    "a chunk of no bytes": XERIAL_HEADER + bytes(4) + chunk(PLAIN),
    "a cut chunk": XERIAL_HEADER + chunk(PLAIN)[:-1],
    "a negative size": XERIAL_HEADER + chunk(PLAIN) + b"\xff" * 4,
    "version 0": xerial(0, 0) + chunk(PLAIN),
    "version 9": xerial(9, 9) + chunk(PLAIN),
    "two streams": XERIAL_HEADER + chunk(HEAD) + XERIAL_HEADER + chunk(TAIL),
    "a second stream of version 0": XERIAL_HEADER + chunk(HEAD) + xerial(0, 1) + chunk(TAIL),
    "a second stream of version 9": XERIAL_HEADER + chunk(HEAD) + xerial(9, 9) + chunk(TAIL),
    "a cut second header": XERIAL_HEADER + chunk(PLAIN) + XERIAL_HEADER[:15],
    "a wrong second header": XERIAL_HEADER + chunk(PLAIN) + flip(XERIAL_HEADER, 5) + NOISE,
    "a wrong second header, last": XERIAL_HEADER + chunk(PLAIN) + flip(XERIAL_HEADER, 5),
    "three trailing bytes": XERIAL_HEADER + chunk(PLAIN) + bytes(3),
    "four trailing bytes": XERIAL_HEADER + chunk(PLAIN) + bytes(4),
    "only a header": XERIAL_HEADER,
    "the framing of snappy's own specification": bytes(cramjam.snappy.compress(PLAIN)),
    "nothing": b"",
}

INDEPENDENT, END_MARK = 0x60, bytes(4)


def header(flags=INDEPENDENT, size=0x40, fields=b""):
    descriptor = bytes([flags, size]) + fields
    # The header's checksum is one byte of the hash that ends a frame.
    checksum = lz4.frame.compress(descriptor, content_checksum=True)[-3:-2]
    return b"\x04\x22\x4d\x18" + descriptor + checksum


def sized(data, flag=0):
    return struct.pack("<I", len(data) | flag) + data


def block(data):
    return sized(lz4.block.compress(data, store_size=False))


def stored(data):
    return sized(data, 1 << 31)


def frame(data, **options):
    return lz4.frame.compress(data, **{"block_linked": False, "store_size": False} | options)


def ending_in(literals, distance=1):
    """A frame in which a block has a match, and then only so many literals."""
    zeros = PLAIN.index(bytes(20))
    sequences = b"\x14\0" + struct.pack("<H", distance) + bytes([literals << 4]) + bytes(literals)
    return header() + stored(PLAIN[:zeros]) + sized(sequences) + stored(PLAIN[zeros + 9 + literals :]) + END_MARK


LZ4_BODIES = {
    "every field": frame(PLAIN, store_size=True, content_checksum=True, block_checksum=True),
    "stored and compressed blocks": header() + stored(HEAD) + block(TAIL) + END_MARK,
    "one linked block": header(0x40) + block(PLAIN) + END_MARK,
    "a dictionary's id": header(INDEPENDENT | 1, fields=bytes(4)) + block(PLAIN) + END_MARK,
    "a dictionary": header() + sized(lz4.block.compress(PLAIN, store_size=False, dict=PLAIN)) + END_MARK,
    **{f"flags {it:#x}": header(it) + block(PLAIN) + END_MARK for it in (0x20, 0x62, 0xA0, 0xE0)},
    **{f"block size {it:#x}": header(size=it) + block(PLAIN) + END_MARK for it in (0x30, 0x41, 0x50, 0x60, 0x70, 0xC0)},
    "a wrong header checksum": flip(frame(PLAIN), 6),
    "a wrong block checksum": flip(frame(PLAIN, block_checksum=True), -5),
    "a wrong content checksum": flip(frame(PLAIN, content_checksum=True), -1),
    "a cut content checksum": frame(PLAIN, content_checksum=True)[:-1],
    "a wrong content size": header(INDEPENDENT | 8, fields=struct.pack("<Q", 1)) + block(PLAIN) + END_MARK,
    "no end mark": frame(PLAIN)[:-4],
    "a cut end mark": frame(PLAIN)[:-1],
    "an end mark that is flagged as stored": header() + block(PLAIN) + stored(b""),
    "an empty block first": header() + block(b"") + block(PLAIN) + END_MARK,
    "an empty block last": header() + block(PLAIN) + block(b""),
    "four literals at a block's end": ending_in(4),
    "five literals at a block's end": ending_in(5),
    "a match at distance 0": ending_in(12, distance=0),
    "a match before its block": ending_in(12, distance=2),
    "two frames": frame(HEAD) + frame(TAIL),
    "a frame too many": frame(PLAIN) + frame(b"x"),
    "trailing noise": frame(PLAIN) + NOISE,
    "a skippable frame first": SKIPPABLE + frame(PLAIN),
    "the legacy frame": b"\x02\x21\x4c\x18" + block(PLAIN),
    "a bare block": block(PLAIN)[4:],
    "nothing": b"",
}


def zstd(data, **options):
    return zstandard.ZstdCompressor(**options).compress(data)


def windowed(data, log, *, size=None, dictionary=b""):
    """A frame of raw blocks whose window has 2**log bytes."""
    descriptor = (0 if size is None else 0x80) | len(dictionary)
    head = zstandard.FRAME_HEADER + bytes([descriptor, (log - 10) << 3]) + dictionary
    head += b"" if size is None else struct.pack("<I", size)
    blocks = (data[at : at + 1000] for at in range(0, len(data), 1000))
    return head + b"".join((len(it) << 3).to_bytes(3, "little") + it for it in blocks) + b"\1\0\0"


ZSTD_BODIES = {
    "a checksum and no size": zstd(PLAIN, write_checksum=True, write_content_size=False),
    "a wrong checksum": flip(zstd(PLAIN, write_checksum=True), -1),
    "a cut checksum": zstd(PLAIN, write_checksum=True)[:-1],
    "a wrong size": windowed(PLAIN, 10, size=len(PLAIN) + 1),
    "a reserved bit": zstandard.FRAME_HEADER + b"\x08" + windowed(PLAIN, 10)[5:],
    "no last block": windowed(PLAIN, 10)[:-3],
    **{f"a window of 2**{it}": windowed(PLAIN, it) for it in (10, 27, 28, 32)},
    **{f"a window of 2**{it}, and a size": windowed(PLAIN, it, size=len(PLAIN)) for it in (27, 28, 31, 32)},
    "a dictionary's id": windowed(PLAIN, 10, dictionary=b"\7"),
    "the dictionary id 0": windowed(PLAIN, 10, dictionary=b"\0"),
    "a dictionary": zstd(PLAIN, dict_data=zstandard.ZstdCompressionDict(PLAIN)),
    "the format of zstd 0.7": b"\x27\xb5\x2f\xfd\0\0" + (1 << 22 | len(PLAIN)).to_bytes(3) + PLAIN + b"\xc0\0\0",
    "two frames": zstd(HEAD) + zstd(TAIL),
    "empty frames": zstd(b"") + zstd(PLAIN) + zstd(b""),
    "skippable frames": SKIPPABLE + zstd(HEAD) + SKIPPABLE + zstd(TAIL) + SKIPPABLE,
    "a frame too many": zstd(PLAIN) + zstd(b"x"),
    "a cut second frame": zstd(PLAIN) + zstd(b"x")[:6],
    "a second frame with no last block": zstd(HEAD) + windowed(TAIL, 10)[:-3],
    "a cut skippable frame": zstd(PLAIN) + SKIPPABLE[:-1],
    "a trailing byte": zstd(PLAIN) + b"\0",
    "trailing noise": zstd(PLAIN) + NOISE,
    "nothing": b"",
}

LARGE_BODIES = {
    GZIP: {"one member": gzip.compress(LARGE), "stored, with noise": member(LARGE, level=0) + NOISE},
    SNAPPY: {"bare": bare(LARGE), "one chunk": XERIAL_HEADER + chunk(LARGE)},
    LZ4: {
        "independent blocks": frame(LARGE, block_size=lz4.frame.BLOCKSIZE_MAX64KB),
        "linked blocks": frame(LARGE, block_size=lz4.frame.BLOCKSIZE_MAX64KB, block_linked=True),
        "one block": header(size=0x50) + block(LARGE) + END_MARK,
        "a block that expands past its size": header() + block(LARGE) + END_MARK,
        "a stored block past its size": header() + stored(LARGE) + END_MARK,
    },
    ZSTD: {
        "level 19": zstd(LARGE, level=19),
        **{f"a window of 2**{it}, and a size": windowed(LARGE, it, size=len(LARGE)) for it in (27, 28)},
        "a skippable frame, and no last block": SKIPPABLE + windowed(LARGE, 20)[:-3],
    },
}
BODIES = {GZIP: GZIP_BODIES, SNAPPY: SNAPPY_BODIES, LZ4: LZ4_BODIES, ZSTD: ZSTD_BODIES}
CODECS = pytest.mark.parametrize("codec", BODIES, ids=["gzip", "snappy", "lz4", "zstd"])


def offer(pair, topic, name, sent):
    """Returns whether Kafka took the batch. Most refusals are exceptions there, and so have another code."""
    replies = pair.apart("kafka-fails", build.produce(12, topic, sent))
    kafka, klamm = (list(error_codes(it)) for it in replies)
    if kafka != klamm and not (kafka and klamm in (["CORRUPT_MESSAGE"], ["INVALID_RECORD"])):
        pair.failures.append(f"{name}: Kafka {kafka}, Klamm {klamm}")
    return not kafka


@CODECS
@pytest.mark.parametrize("stored_as", ["producer", "uncompressed"])
def test_framings(pair, codec, stored_as):
    topic = steps.create_topic(pair, settings={"compression.type": stored_as})
    taken = [
        offer(pair, topic, name, batch(records, Attributes=codec, Payload=body))
        for records, bodies in [(RECORDS, BODIES[codec]), (LARGE_RECORDS, LARGE_BODIES[codec])]
        for name, body in bodies.items()
    ]
    assert set(taken) == {False, True}
    if stored_as == "uncompressed" and not pair.failures:
        pair.ok(build.fetch(12, topic))


@CODECS
def test_every_cut_and_every_changed_byte(pair, codec):
    """The topic has them rewritten, so that Kafka reads each record as a consumer does."""
    topic = steps.create_topic(pair, settings={"compression.type": "uncompressed"})
    whole = batch(RECORDS, codec)
    body = whole["Payload"]
    for at in range(len(body)):
        offer(pair, topic, f"cut at {at}", whole | {"Payload": body[:at]})
        offer(pair, topic, f"changed at {at}", whole | {"Payload": flip(body, at)})


@pytest.mark.parametrize("codec", [0, GZIP], ids=["plain", "gzip"])
def test_varints_that_are_longer_than_they_need_be(pair, topic, codec):
    # The timestamp, the offset, the sizes of an empty key and value, and the count of headers.
    for field in range(5):
        for varint in (padded(0, 5), b"\x80\x80\x80\x80\x10", padded(0, 6), padded(0, 10), padded(0, 11)):
            if field or varint[-1] == 0:
                fields = bytes(1 + field) + varint + bytes(4 - field)
                plain = uvarint(2 * len(fields)) + fields
                sent = batch(Attributes=codec, Payload=member(plain) if codec else plain)
                offer(pair, topic, f"field {field} as {varint.hex()}", sent)


def test_a_compressed_record_whose_length_is_wrong(pair, topic):
    sent = build.produce(12, topic, batch(Attributes=GZIP, Payload=member(b"\2" + batch()["Payload"][1:])))
    pair.errors_apart("record-length", sent, kafka="NONE", klamm="INVALID_RECORD")
