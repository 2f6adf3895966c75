"""Runs the comparison with Apache Kafka that docs/experiments.md shows, and takes a picture of its report."""

import argparse
import os
import shutil
import tempfile
from pathlib import Path

from playwright.sync_api import sync_playwright

from benchmarks.contenders import CONTENDERS, await_rest
from harness import install
from harness.process import run

KLAMM_SETTINGS = ["--override", "klamm.durability=process"]
# Kafka's rate triples in its first 45 seconds of load, while the JVM compiles.
KAFKA_WARM_UP_RUNS = 20


def experiment(*flags: str | Path) -> str:
    """Returns the table that ends a sweep."""
    return run([os.environ["KLAMM_BIN"], "experiment", *flags]).rpartition("\n\n")[2]


def photograph(report: Path, picture: Path) -> None:
    """From the title to the end of the plots."""
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which(install.program("chromium")))
        page = browser.new_page(viewport={"width": 1000, "height": 800})
        page.goto(report.as_uri())
        height = page.evaluate("document.querySelector('#results').offsetTop") - 16
        page.screenshot(path=picture, full_page=True, clip={"x": 0, "y": 0, "width": 1000, "height": height})


def main() -> None:
    parser = argparse.ArgumentParser(prog="tests/run --benchmark report", description=__doc__)
    parser.add_argument("--runs", default="3", help="each figure is the median of this many")
    parser.add_argument("--seconds", type=float, default=2, help="the length of one run")
    parser.add_argument("--picture", type=Path, default=install.TESTS.parent / "docs" / "images" / "report.png")
    options = parser.parse_args()
    run_ms = round(options.seconds * 1000)
    timing = ["--duration", f"{run_ms}ms", "--warmup", f"{run_ms // 4}ms", "--repeat", options.runs]

    with tempfile.TemporaryDirectory() as root:
        report = Path(root) / "report.html"
        with CONTENDERS["kafka"].create(Path(root)) as kafka:
            experiment("--bootstrap", kafka.address, "--duration", f"{KAFKA_WARM_UP_RUNS * run_ms}ms")
            await_rest([kafka])
            against: list[str | Path] = ["--against", f"Kafka={kafka.address}", "--report", report]
            print(experiment(*KLAMM_SETTINGS, "--producers", "1,4,16", *timing, *against))
        photograph(report, options.picture)
    print(
        experiment(
            *KLAMM_SETTINGS,
            "--producers",
            "1,16",
            "--reader",
            "on,off",
            "--duration",
            f"{run_ms // 2}ms",
            "--repeat",
            options.runs,
        ),
        end="",
    )


if __name__ == "__main__":
    main()
