"""The benchmarks run and fill their tables. What the figures are is not judged here."""

import sys

import pytest

from harness import install
from harness.process import run

pytestmark = [pytest.mark.full, pytest.mark.klamm_only]


def table_of(benchmark, *options):
    output = run([sys.executable, "-m", f"benchmarks.{benchmark}", "--runs=1", *options], cwd=install.TESTS)
    return [[cell.strip() for cell in line.split("|")[1:-1]] for line in output.splitlines()]


def test_every_workload_is_measured_on_klamm_and_a_peer():
    header, _, *rows = table_of("peers", "--seconds=0.1", "--brokers", "klamm-sync", "kfake", "floor")
    assert header[2:] == ["Klamm, `sync`", "kfake", "Bare loop"]
    assert all(float(cell.replace(",", "")) > 0 for row in rows for cell in row[2:4])
    assert [row[1] for row in rows if row[4]] == ["CPU-s per GiB"] * 3


def test_a_full_broker_is_measured_beside_an_empty_one():
    header, _, *rows = table_of("scale", "--topics=1", "--gib=0.01")
    assert header[2:] == ["Empty", "1,000 partitions, 0.01 GiB"]
    assert all(float(cell.replace(",", "")) > 0 for row in rows for cell in row[2:])


def test_a_cluster_is_started_and_its_nodes_are_killed():
    header, _, *rows = table_of("cluster", "--brokers", "klamm")
    assert header[2:] == ["Klamm"]
    assert {row[1] for row in rows} >= {"median, ms", "longest, ms", "idle, MB"}
    assert all(float(row[2].replace(",", "")) > 0 for row in rows)


def test_the_report_against_kafka_is_photographed(tmp_path):
    picture = tmp_path / "report.png"
    options = ["--runs=1", "--seconds=0.2", f"--picture={picture}"]
    output = run([sys.executable, "-m", "benchmarks.report", *options], cwd=install.TESTS)
    assert (output.count("Kafka"), output.count("PASS")) == (3, 10)
    assert picture.read_bytes().startswith(b"\x89PNG")
