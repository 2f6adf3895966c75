"""Kafka's wire format, driven by the JSON schemas in Kafka's client jar, so that it shares nothing with Klamm's."""

import io
import json
import re
import struct
import zipfile
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

from differential import batches
from differential.batches import Fields, uvarint
from harness import install
from harness.brokers import kafka_classpath

NO_TOPIC_ID = "0" * 32

_NUMBERS = {"bool": "?", "int8": "b", "int16": "h", "uint16": "H", "int32": "i", "int64": "q", "float64": "d"}


class Codec(NamedTuple):
    write: Callable[[Any], bytes]
    read: Callable[[io.BytesIO], Any]


@dataclass(frozen=True)
class Exchange:
    """One version of one API. Error codes are read as their names, ids as hexadecimal, and records as batches."""

    key: int
    version: int
    request: Codec
    reply: Codec
    request_tags: bytes
    reply_has_tags: bool

    def encode(self, correlation_id: int, client_id: str, fields: Fields) -> bytes:
        header = struct.pack(">hhih", self.key, self.version, correlation_id, len(client_id)) + client_id.encode()
        return header + self.request_tags + self.request.write(fields)

    def decode(self, correlation_id: int, frame: bytes) -> Fields:
        source = io.BytesIO(frame)
        assert source.read(4) == struct.pack(">i", correlation_id), "the reply is to another request"
        assert not self.reply_has_tags or _read_uvarint(source) == 0, "the reply's header has tagged fields"
        reply: Fields = self.reply.read(source)
        assert not source.read(), "the reply has spare bytes"
        return reply


@cache
def exchange(api: str, version: int) -> Exchange:
    request, reply = _schema(f"{api}Request"), _schema(f"{api}Response")
    flexible = _covers(request["flexibleVersions"], version)
    return Exchange(
        request["apiKey"],
        version,
        _Layout(request, version, flexible).structure(request["fields"]),
        _Layout(reply, version, flexible).structure(reply["fields"]),
        request_tags=b"\0" if flexible else b"",
        reply_has_tags=flexible and api != "ApiVersions",
    )


@cache
def _schema(message: str) -> Fields:
    (jar,) = Path(kafka_classpath()).parent.glob("kafka-clients-*.jar")
    with zipfile.ZipFile(jar) as archive:
        text = archive.read(f"common/message/{message}.json").decode()
    schema: Fields = json.loads(re.sub(r"(?m)^\s*//.*$", "", text))
    return schema


@cache
def _error_names() -> dict[int, str]:
    """Only for reading: both brokers' codes go through the same table."""
    table = (install.TESTS.parent / "src/types/error_code.rs").read_text()
    return {int(code): name for name, code in re.findall(r"(?m)^\s+([A-Z_]+) = (-?\d+)", table)}


def _covers(versions: str, version: int) -> bool:
    if versions == "none":
        return False
    if versions.endswith("+"):
        return version >= int(versions[:-1])
    low, _, high = versions.partition("-")
    return int(low) <= version <= int(high or low)


def _read_uvarint(source: io.BytesIO) -> int:
    value = shift = 0
    while (byte := source.read(1)[0]) & 0x80:
        value |= (byte & 0x7F) << shift
        shift += 7
    return value | byte << shift


def _number(kind: str) -> Codec:
    layout = struct.Struct(">" + _NUMBERS[kind])
    return Codec(layout.pack, lambda source: layout.unpack(source.read(layout.size))[0])


class _Layout:
    def __init__(self, schema: Fields, version: int, flexible: bool) -> None:
        self._shared = {shared["name"]: shared["fields"] for shared in schema.get("commonStructs", [])}
        self._version = version
        self._flexible = flexible

    def structure(self, fields: list[Fields]) -> Codec:
        """Writing ignores the fields of other versions, so that one request can be sent at every version."""
        known = {field["name"] for field in fields}
        plain, tagged = [], {}
        for field in self._present(fields):
            member = (field["name"], self._field(field), self._default(field))
            if _covers(field.get("taggedVersions", "none"), self._version):
                tagged[int(field["tag"])] = member
            else:
                plain.append(member)

        def write(value: Fields) -> bytes:
            assert known.issuperset(value), f"no such fields: {set(value) - known}"
            pieces = [codec.write(value.get(name, default)) for name, codec, default in plain]
            if self._flexible:
                given = [(tag, codec.write(value[name])) for tag, (name, codec, _) in tagged.items() if name in value]
                pieces.append(uvarint(len(given)))
                pieces += [uvarint(tag) + uvarint(len(body)) + body for tag, body in sorted(given)]
            return b"".join(pieces)

        def read(source: io.BytesIO) -> Fields:
            value = {name: codec.read(source) for name, codec, _ in plain}
            value.update((name, default) for name, _, default in tagged.values())
            for _ in range(_read_uvarint(source) if self._flexible else 0):
                name, codec, _ = tagged[_read_uvarint(source)]
                value[name] = codec.read(io.BytesIO(source.read(_read_uvarint(source))))
            return value

        return Codec(write, read)

    def _present(self, fields: list[Fields]) -> list[Fields]:
        return [field for field in fields if _covers(field["versions"], self._version)]

    def _members(self, field: Fields) -> list[Fields]:
        members: list[Fields] = field.get("fields") or self._shared[field["type"].removeprefix("[]")]
        return members

    def _default(self, field: Fields) -> Any:
        kind, default = field["type"], str(field.get("default", ""))
        if default == "null":
            return None
        if kind == "bool":
            return default.lower() == "true"
        if kind in _NUMBERS:
            return int(default or "0", 0)
        if kind.startswith("[]"):
            return []
        simple = {"string": default, "uuid": NO_TOPIC_ID, "bytes": b"", "records": []}
        if kind in simple:
            return simple[kind]
        return {member["name"]: self._default(member) for member in self._present(self._members(field))}

    def _field(self, field: Fields) -> Codec:
        nullable = _covers(field.get("nullableVersions", "none"), self._version)
        if field["name"].endswith("ErrorCode"):
            number, names = _number("int16"), _error_names()
            return Codec(number.write, lambda source: names.get(code := number.read(source), f"error {code}"))
        if not field["type"].startswith("[]"):
            return self._value(field, field["type"], nullable)
        item = self._value(field, field["type"][2:], nullable=False)
        count = self._length("int32", nullable)

        def write(items: list[Any] | None) -> bytes:
            return count.write(-1) if items is None else count.write(len(items)) + b"".join(map(item.write, items))

        def read(source: io.BytesIO) -> list[Any] | None:
            size = count.read(source)
            return None if size < 0 else [item.read(source) for _ in range(size)]

        return Codec(write, read)

    def _value(self, field: Fields, kind: str, nullable: bool) -> Codec:
        if kind in _NUMBERS:
            return _number(kind)
        if kind == "uuid":
            return Codec(bytes.fromhex, lambda source: source.read(16).hex())
        if kind == "string":
            return _sized(self._length("int16", nullable), str.encode, bytes.decode)
        if kind == "bytes":
            return _sized(self._length("int32", nullable), bytes, bytes)
        if kind == "records":
            return _sized(self._length("int32", nullable), batches.encode, batches.decode)
        inner = self.structure(self._members(field))
        if not nullable:
            return inner
        return Codec(
            lambda value: b"\xff" if value is None else b"\x01" + inner.write(value),
            lambda source: None if source.read(1) == b"\xff" else inner.read(source),
        )

    def _length(self, kind: str, nullable: bool) -> Codec:
        """A request may break the rule on nulls, to see what happens; a reply may not."""
        compact = Codec(lambda size: uvarint(size + 1), lambda source: _read_uvarint(source) - 1)
        length = compact if self._flexible else _number(kind)

        def read(source: io.BytesIO) -> int:
            size: int = length.read(source)
            assert size >= 0 or nullable, "the reply has a null in a field that takes none"
            return size

        return Codec(length.write, read)


def _sized(length: Codec, to_bytes: Callable[[Any], bytes], from_bytes: Callable[[bytes], Any]) -> Codec:
    def write(value: Any) -> bytes:
        if value is None:
            return length.write(-1)
        body = to_bytes(value)
        return length.write(len(body)) + body

    def read(source: io.BytesIO) -> Any:
        size = length.read(source)
        return None if size < 0 else from_bytes(source.read(size))

    return Codec(write, read)
