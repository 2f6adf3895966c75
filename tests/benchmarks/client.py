"""Runs the benchmark's Go program."""

import json
from pathlib import Path
from typing import Any

from harness import install
from harness.process import run

PROGRAMS = Path(__file__).parent / "programs"


def command(name: str, **options: object) -> list[str | Path]:
    flags = (f"-{key.replace('_', '-')}={value}" for key, value in options.items())
    return [install.go_binary(PROGRAMS / "go"), *flags, name]


def call(name: str, **options: object) -> Any:
    return json.loads(run(command(name, **options)))
