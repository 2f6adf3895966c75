"""`klamm experiment` is a client too: of Apache Kafka, and of a broker that is killed under it."""

import json
import os

import pytest

from harness.process import run, wait_for

pytestmark = pytest.mark.klamm_only


def experiment(broker, *flags):
    return [os.environ["KLAMM_BIN"], "experiment", "--json", "--bootstrap", broker.address, *flags]


def test_apache_kafka_passes_under_both_protocols(kafka):
    output = run(experiment(kafka, "--protocol", "v1,v2", "--transactions", "15", "--abort-ratio", "0.3"))

    reports = [json.loads(line) for line in output.splitlines()]
    assert [(report["plan"]["protocol"], report["verdict"]) for report in reports] == [("V1", "PASS"), ("V2", "PASS")]
    for report in reports:
        assert report["committed"] + report["aborted"] == 60
        assert 0 < report["aborted"] < report["committed"]


@pytest.mark.full
def test_one_command_compares_klamm_with_apache_kafka(kafka, tmp_path):
    path = tmp_path / "report.html"
    sweep = ["--compression", "none,gzip,snappy,lz4,zstd", "--transactions", "10", "--repeat", "2"]
    against = ["--against", f"Kafka={kafka.address}", "--report", path]
    output = run([os.environ["KLAMM_BIN"], "experiment", "--json", *sweep, *against])

    reports = [json.loads(line) for line in output.splitlines()]
    assert [(report["broker"], report["verdict"]) for report in reports] == [("Klamm", "PASS"), ("Kafka", "PASS")] * 10
    for report in reports:
        assert [it["count"] for it in report["phases"] if it["phase"] == "visible"] == [report["committed"]]
    page = path.read_text()
    for text in ["Klamm against Kafka", "<svg", "<strong>PASS", "process.roles", "log.flush.interval.messages"]:
        assert text in page


@pytest.mark.parametrize("protocol", ["v1", "v2"])
def test_a_run_outlasts_a_killed_broker(start_broker, processes, protocol):
    # The pause keeps the run from ending before the kill, however fast it is.
    broker = start_broker({"klamm.faults.enable": "true", "klamm.faults.rules": "after-marker pause skip=40"})
    process = processes.start("experiment", experiment(broker, "--protocol", protocol, "--transactions", "20"))
    wait_for("the pause", lambda: broker.events("fault.fired"), process)
    del broker.settings["klamm.faults.rules"]
    broker.kill_and_restart()
    process.finish()

    report = json.loads(process.stdout.read_text())
    assert (report["verdict"], report["committed"] + report["aborted"] + report["in_doubt"]) == ("PASS", 80)
    assert report["retries"] > 0
