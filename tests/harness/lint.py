"""Lints and type-checks the Python of every suite, and lints every shell script of the project."""

import re
from pathlib import Path

from harness import install
from harness.process import run

ROOT = install.TESTS.parent


def shell_scripts() -> list[Path]:
    listed = run(["git", "ls-files", "-z", "--cached", "--others", "--exclude-standard"], cwd=ROOT).split("\0")
    files = (ROOT / name for name in listed)
    return [file for file in files if file.is_file() and re.match(rb"#!.*\b(ba)?sh\b", file.read_bytes())]


def main() -> None:
    run(["ruff", "check", "--no-cache"], cwd=install.TESTS)
    run(["ruff", "format", "--no-cache", "--diff"], cwd=install.TESTS)
    run(["mypy", "--cache-dir", install.CACHE / "mypy"], cwd=install.TESTS)
    run([install.program("shellcheck"), *shell_scripts()])
    print("Python and shell: no findings")


if __name__ == "__main__":
    main()
