"""The benchmarks run and fill their tables. What the figures are is not judged here."""

import sys

import pytest

from benchmarks import growth
from harness import install
from harness.process import run

pytestmark = [pytest.mark.full, pytest.mark.klamm_only]


def tables_of(benchmark, *options):
    output = run([sys.executable, "-m", f"benchmarks.{benchmark}", *options], cwd=install.TESTS)
    cells = [[line.split("|")[1:-1] for line in table.splitlines()] for table in output.split("\n\n")]
    return [[[cell.strip() for cell in line] for line in table] for table in cells]


def table_of(benchmark, *options):
    return tables_of(benchmark, "--runs=1", *options)[0]


def test_every_workload_is_measured_on_klamm_and_a_peer():
    header, _, *rows = table_of("peers", "--seconds=0.1", "--brokers", "klamm-sync", "kfake", "floor")
    assert header[2:] == ["Klamm, `sync`", "kfake", "Bare loop"]
    assert all(float(cell.replace(",", "")) > 0 for row in rows for cell in row[2:4])
    assert [row[1] for row in rows if row[4]] == ["CPU-s per GiB"] * 3


def test_a_cluster_and_the_workers_are_held_to_their_ratios():
    options = ["--runs=1", "--seconds=0.1", "--workloads", "many", "large"]
    *_, (_, _, *ratios) = tables_of(
        "peers", *options, "--brokers", "klamm-process", "klamm-3-process", "floor", "threads"
    )
    assert [row[1] for row in ratios] == ["Klamm, `process`", "Three bare loops", *["No worker"] * 3]
    assert all(float(row[5]) > 0 for row in ratios)


def test_every_case_of_growth_is_measured_at_two_sizes():
    [(_, _, *rows)] = tables_of("growth", "--scale=0.01")
    assert sum(bool(row[0]) for row in rows) == len(growth.CASES)
    assert all(float(cell.replace(",", "")) > 0 for row in rows for cell in row[2:4])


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
