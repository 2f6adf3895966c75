"""The performance tools run to their end and move every record. Their figures are not judged."""

import re

import pytest

pytestmark = pytest.mark.full

RECORDS = 20_000


@pytest.mark.parametrize("transactional", [False, True], ids=["plain", "transactional"])
def test_the_perf_tests_write_and_read_every_record(tools, observer, name, transactional):
    observer.create_topic(name, 3)
    load = f"--topic {name} --num-records {RECORDS}"
    transactions = f"--transactional-id {name} --transaction-duration-ms 100" if transactional else ""
    produced = tools.run(f"producer-perf-test {load} --record-size 100 --throughput -1 {transactions}")
    assert produced.splitlines()[-1].startswith(f"{RECORDS} records sent, ")
    observer.wait_until_stable(name)
    assert [len(record.value) for record in observer.read(name)] == [100] * RECORDS

    header, figures = tools.run(f"consumer-perf-test {load} --timeout 120000").splitlines()
    assert dict(zip(header.split(", "), figures.split(", "), strict=True))["data.consumed.in.nMsg"] == str(RECORDS)


def test_e2e_latency_gets_each_record_back(tools, observer, name):
    observer.create_topic(name, 1)
    printed = tools.run(f"e2e-latency --topic {name} --num-records 200 --producer-acks all --record-size 100")
    assert re.search(r"(?m)^Percentiles: 50th = \d+, 99th = \d+", printed)
    assert observer.end_offsets(name) == {0: 200}
