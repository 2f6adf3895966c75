"""Writes the image that `image/Dockerfile` describes as an OCI archive, with no container engine.

The tools that need no engine drop the health check, which Docker and Podman read but the OCI format does not define.
"""

import gzip
import hashlib
import io
import json
import shlex
import tarfile
from pathlib import Path
from typing import Any

IMAGE = Path(__file__).resolve().parent / "image"
ARCHITECTURES = {"x64": "amd64", "arm64": "arm64"}
USER_ID = 1000
MEDIA = "application/vnd.oci.image"

Entry = tuple[str, bytes | None, int, int]
"""A path, its content or `None` for a directory, its mode and its owner."""


def tar_of(entries: list[Entry]) -> bytes:
    """No time is recorded, so that one binary always gives one digest."""
    output = io.BytesIO()
    with tarfile.open(fileobj=output, mode="w") as archive:
        for path, content, mode, owner in entries:
            entry = tarfile.TarInfo(path)
            entry.type = tarfile.DIRTYPE if content is None else tarfile.REGTYPE
            entry.size, entry.mode, entry.uid, entry.gid = len(content or b""), mode, owner, 0
            archive.addfile(entry, io.BytesIO(content or b""))
    return output.getvalue()


def root_of(binary: Path) -> list[Entry]:
    directories = ["etc", "etc/klamm", "usr", "usr/bin", "var", "var/lib", "var/lib/kafka"]
    return [
        *((path, None, 0o755, 0) for path in directories),
        ("etc/klamm/server.properties", (IMAGE / "server.properties").read_bytes(), 0o644, 0),
        ("tmp", None, 0o1777, 0),
        ("usr/bin/klamm", binary.read_bytes(), 0o755, 0),
        ("var/lib/kafka/data", None, 0o775, USER_ID),
    ]


def health_check(arguments: str) -> dict[str, Any]:
    flags, _, command = arguments.partition("CMD")
    check: dict[str, Any] = {"Test": ["CMD", *json.loads(command)]}
    for name, seconds in (flag.removeprefix("--").split("=") for flag in flags.split()):
        check[name.title().replace("-", "")] = int(seconds.removesuffix("s")) * 10**9
    return check


def settings_of_dockerfile() -> dict[str, Any]:
    last_stage = (IMAGE / "Dockerfile").read_text().rpartition("\nFROM ")[2]
    given = {word: rest for word, _, rest in (line.partition(" ") for line in last_stage.splitlines())}
    return {
        "User": given["USER"],
        "WorkingDir": given["WORKDIR"],
        "Env": shlex.split(given["ENV"]),
        "ExposedPorts": {f"{port}/tcp": {} for port in given["EXPOSE"].split()},
        "Volumes": {path: {} for path in given["VOLUME"].split()},
        "Healthcheck": health_check(given["HEALTHCHECK"]),
        "Entrypoint": json.loads(given["ENTRYPOINT"]),
        "Cmd": json.loads(given["CMD"]),
    }


def digest_of(content: bytes) -> str:
    return f"sha256:{hashlib.sha256(content).hexdigest()}"


def path_of(descriptor: dict[str, Any]) -> str:
    return f"blobs/{descriptor['digest'].replace(':', '/')}"


def write_archive(binary: Path, processor: str, version: str) -> Path:
    """Beside the binary."""
    files: dict[str, bytes] = {}

    def add_blob(kind: str, content: bytes) -> dict[str, Any]:
        descriptor = {"mediaType": f"{MEDIA}.{kind}", "digest": digest_of(content), "size": len(content)}
        files[path_of(descriptor)] = content
        return descriptor

    def add_json(kind: str, **fields: Any) -> dict[str, Any]:
        return add_blob(f"{kind}.v1+json", json.dumps(fields).encode())

    root, platform = tar_of(root_of(binary)), {"os": "linux", "architecture": ARCHITECTURES[processor]}
    layer = add_blob("layer.v1.tar+gzip", gzip.compress(root, mtime=0))
    settings = settings_of_dockerfile() | {"Labels": {"org.opencontainers.image.version": version}}
    config = add_json("config", **platform, config=settings, rootfs={"type": "layers", "diff_ids": [digest_of(root)]})
    manifest = add_json(
        "manifest", schemaVersion=2, mediaType=f"{MEDIA}.manifest.v1+json", config=config, layers=[layer]
    )

    tags = [f"klamm:{version}", "klamm:latest"]
    named = [manifest | {"platform": platform, "annotations": {"org.opencontainers.image.ref.name": it}} for it in tags]
    listings = {
        "oci-layout": {"imageLayoutVersion": "1.0.0"},
        "index.json": {"schemaVersion": 2, "manifests": named},
        # What `docker load` reads.
        "manifest.json": [{"Config": path_of(config), "RepoTags": tags, "Layers": [path_of(layer)]}],
    }
    files |= {name: json.dumps(listing).encode() for name, listing in listings.items()}
    archive = binary.with_name(f"{binary.name}.oci.tar")
    archive.write_bytes(tar_of([(name, content, 0o644, 0) for name, content in files.items()]))
    return archive
