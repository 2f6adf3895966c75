"""Reads docs/compatibility.md, which says what the suite must cover and what it may let pass."""

import re
from functools import cache

from harness import install

_PAGE = install.TESTS.parent / "docs/compatibility.md"


@cache
def served() -> dict[str, tuple[int, range]]:
    """Each API's key and versions."""
    rows = re.findall(r"(?m)^\| (\w+) \| (\d+) \| (\d+)(?:-(\d+))? \|$", _PAGE.read_text())
    return {api: (int(key), range(int(low), int(high or low) + 1)) for api, key, low, high in rows}


def newest(api: str) -> int:
    return served()[api][1][-1]


@cache
def accepted_differences() -> frozenset[str]:
    return frozenset(re.findall(r"(?m)^\| `([a-z0-9-]+)` \|(?: [^|]+ \|){3}$", _PAGE.read_text()))
